"""The commands' client of the REST API. It uses the standard library alone, so that commands start fast."""

import http.client
import json as jsonlib
import os
import ssl
import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from typing import IO, Any, NamedTuple, NoReturn
from urllib.parse import quote, urlencode, urlsplit

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.base.hostnames import Hostnames
from ddcos.cli.terminal import Report, hostnames, progress
from ddcos.labfolder import lab_folder, running_inventory

_CONNECT_TIMEOUT_S = 10
_REPLY_TIMEOUT_S = 600
_CHUNK_BYTES = 1 << 20
_POLL_S = 0.25
_PATIENCE_S = 30
"""How long a job is followed through a controller that does not answer, or that has no leader."""
_BAD_INPUT = (400, 413, 422)


class NoAnswer(DdcosError):
    """The controller could not be reached, or went away before it answered."""


class NotThere(BadInput):
    """The controller has no such thing."""


class _Fields(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise DdcosError(
            f"the controller's answer has no '{name}', so it runs an older release; "
            "until it is upgraded, use the command of that release, or --json"
        )


class RestReply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        try:
            return jsonlib.loads(self.body, object_pairs_hook=_Fields)
        except ValueError:
            raise DdcosError(
                f"the answer (HTTP {self.status}) is not a ddcos controller's; check DDCOS_URL"
            ) from None


def _error(status: int, detail: str) -> DdcosError:
    if status == 404:
        return NotThere(detail)
    return BadInput(detail) if status in _BAD_INPUT else Refused(detail)


def _write(file: IO[bytes], chunk: bytes) -> None:
    try:
        file.write(chunk)
    except OSError as error:
        raise DdcosError(f"cannot write {file.name}: {error.strerror}") from None


class RestClient:
    """`url` may list several replicas, separated by commas; the first that accepts a connection is used."""

    def __init__(self, url: str, token: str, ca_file: str | None = None, of_lab: bool = False) -> None:
        self.names_output = False
        """Whether to fetch the fabric's host names for the terminal, at the first reply that has any."""
        self._fix = "run 'ddcos lab start controller'" if of_lab else "start it, or correct DDCOS_URL"
        self._urls = [each.strip().rstrip("/").removesuffix("/api/v1") for each in url.split(",")]
        self._token = token.strip()
        self._ca_file = ca_file
        if not (self._token.isascii() and self._token.isprintable()):
            raise BadInput(
                "DDCOS_TOKEN is not a token; it is one line of ASCII, as in the controller's admin.token"
            )

    def _open(self, url: str) -> http.client.HTTPConnection:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError
            if parts.scheme == "http":
                return http.client.HTTPConnection(parts.hostname, parts.port, _CONNECT_TIMEOUT_S)
            context = ssl.create_default_context(cafile=self._ca_file)
            return http.client.HTTPSConnection(
                parts.hostname, parts.port, timeout=_CONNECT_TIMEOUT_S, context=context
            )
        except (ValueError, http.client.InvalidURL):
            raise BadInput(f"DDCOS_URL is '{url}'; write it as https://HOST:PORT") from None
        except OSError as error:
            raise BadInput(f"DDCOS_CA: cannot use {self._ca_file}: {error.strerror}") from None

    def _connect(self) -> http.client.HTTPConnection:
        failures = []
        for _ in self._urls:
            connection = self._open(self._urls[0])
            try:
                connection.connect()
                return connection
            except OSError as error:
                hint = "; name its CA in DDCOS_CA" if isinstance(error, ssl.SSLCertVerificationError) else ""
                failures.append(f"{self._urls[0]} ({error.strerror or error}{hint})")
                self._next_replica()
        raise NoAnswer(f"cannot reach the controller at {' or '.join(failures)}; {self._fix}")

    def _next_replica(self) -> None:
        self._urls = [*self._urls[1:], self._urls[0]]

    def request(
        self,
        method: str,
        path: str,
        *,
        json: object = None,
        body: bytes | Iterable[bytes] | None = None,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_s: float = _REPLY_TIMEOUT_S,
        into: IO[bytes] | None = None,
    ) -> RestReply:
        """`path` is under /api/v1, and is quoted here. Parameters that are None or False are left out.

        With `into`, a successful reply's body is written there as it comes.
        """
        sent = {"Authorization": f"Bearer {self._token}", **(headers or {})}
        if json is not None:
            body, sent["Content-Type"] = jsonlib.dumps(json).encode(), "application/json"
        given = {
            name: value for name, value in (query or {}).items() if value is not None and value is not False
        }
        connection = self._connect()
        url = self._urls[0]
        target = f"{urlsplit(url).path}/api/v1/{quote(path, errors='replace')}"
        try:
            connection.sock.settimeout(timeout_s)
            connection.request(
                method, f"{target}?{urlencode(given, doseq=True, errors='replace')}", body, sent
            )
            response = connection.getresponse()
            while into and response.status == 200 and (chunk := response.read(_CHUNK_BYTES)):
                _write(into, chunk)
            reply = RestReply(response.status, response.headers, response.read())
        except (OSError, http.client.HTTPException) as error:
            self._next_replica()
            hint = "" if method in ("GET", "QUERY") else "; see 'ddcos history' for whether anything changed"
            raise NoAnswer(f"the controller at {url} did not answer ({error}){hint}") from None
        finally:
            connection.close()
        if reply.status >= 300:
            problem = reply.json()
            raise _error(
                reply.status, str(problem.get("detail", problem) if isinstance(problem, dict) else problem)
            )
        if self.names_output and "Named-Boxes" in reply.headers:
            self.names_output = False
            with suppress(NoAnswer):  # the reply is worth more than its wording
                hostnames.set(Hostnames(self.get("hostnames")))
        return reply

    def get(self, path: str, **query: object) -> Any:
        return self.request("GET", path, query=query).json()

    def send(self, method: str, path: str, json: object = None, **query: object) -> Any:
        return self.request(method, path, json=json, query=query).json()

    def gather(self, doing: str, path: str, **query: object) -> Any:
        """`get` for an answer that the controller must collect from the boxes: it says what it waits for."""
        with progress() as report:
            report(doing, 0, 0)
            return self.get(path, **query)

    def run(
        self,
        method: str,
        path: str,
        *,
        report: Report | None = None,
        headers: Mapping[str, str] | None = None,
        **request: Any,
    ) -> Any:
        """Makes a request that may become a job, follows it with a progress bar, and returns its result."""
        reply = self.request(method, path, headers={"Prefer": "respond-async", **(headers or {})}, **request)
        if reply.status != 202:
            return reply.json()
        with nullcontext(report) if report else progress() as show:
            return self.follow(reply.json(), show)

    def follow(self, job: dict[str, Any], report: Report) -> Any:
        alive_at = time.monotonic()
        while job["state"] not in ("done", "failed"):
            before = job["progress"]
            report(before["text"], before["done"], before["total"])
            try:
                job = self.request(
                    "GET", f"jobs/{job['id']}", query={"wait_s": _POLL_S}, timeout_s=_CONNECT_TIMEOUT_S
                ).json()
                if job["progress"] != before or (
                    time.monotonic() - alive_at > _PATIENCE_S and self._is_led()
                ):
                    alive_at = time.monotonic()
            except NoAnswer:
                time.sleep(_POLL_S)
            if time.monotonic() - alive_at > _PATIENCE_S + 1 and job["state"] not in ("done", "failed"):
                raise NoAnswer(
                    f"no controller has worked on job {job['id']} for {_PATIENCE_S} s. Boxes undo an "
                    "unconfirmed change by themselves; later, 'ddcos history' says how it ended"
                )
        if job["error"]:
            raise _error(job["error"]["status"], job["error"]["detail"])
        return job["result"]

    def _is_led(self) -> bool:
        rollout = self.get("rollout")
        return bool(rollout["leader"] and rollout["store_reachable"])


def connect() -> RestClient:
    """The controller that DDCOS_URL and DDCOS_TOKEN name; for whichever is unset, the running lab's."""
    url, token = os.environ.get("DDCOS_URL"), os.environ.get("DDCOS_TOKEN")
    lab = (running_inventory() or {}).get("controller") if not (url and token) else None
    if lab and (not url or url.rstrip("/") == lab["url"]):  # the lab's token goes to no other controller
        url, token = lab["url"], token or lab["token"]
    if not url:
        raise Refused(
            f"no lab is running in {lab_folder()}, and DDCOS_URL is unset; "
            "start one with 'ddcos lab up --detach', or set DDCOS_URL and DDCOS_TOKEN"
        )
    if not token:
        raise BadInput(
            "DDCOS_URL is set and DDCOS_TOKEN is not; the controller's first token is in admin.token"
        )
    client = RestClient(url, token, os.environ.get("DDCOS_CA") or None, bool(lab and url == lab["url"]))
    client.names_output = True
    return client
