"""The lab's controller: a process of its own, which the lab reaches only through the REST API."""

import asyncio
import json
from asyncio.subprocess import Process
from typing import Any

import msgspec

from ddcos.base.errors import DdcosError
from ddcos.cli.terminal import Report
from ddcos.security.pki import Authority
from ddcos_controller.cli.client import RestClient
from ddcos_lab.runtime import children
from ddcos_lab.runtime.secrets import make_up_secrets
from ddcos_lab.state.folder import HOST, LabFolder

_REPLY_WAIT_S = 600


def authority_body(authority: Authority) -> dict[str, str]:
    """A CA with its key, as the controller takes one."""
    return {"certificate": authority.certificate.decode(), "key": authority.credential.key.decode()}


class LabController:
    def __init__(self, folder: LabFolder, port: int, driver: str) -> None:
        self._folder = folder
        self._driver = driver
        self._process: Process | None = None
        self.port = port
        self.made_up_secrets: list[str] = []

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.returncode is None else None

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def token(self, kind: str) -> str:
        return (self._folder.controller / f"{kind}.token").read_text().strip()

    async def start(self) -> None:
        """Returns once it serves: on its last port, or on a new one if that has been taken meanwhile."""
        logged = self._folder.log_size()
        if self.pid is None and not await self._start(self.port) and not (self.port and await self._start(0)):
            raise DdcosError(f"the controller did not start: {self._folder.last_error(logged)}")

    async def _start(self, port: int) -> bool:
        url = self._folder.controller / "url"
        url.unlink(missing_ok=True)
        self._process = await children.spawn(
            children.__name__,
            *("controller", "--state", str(self._folder.controller)),
            *("--listen", f"{HOST}:{port}", "--driver", self._driver),
        )
        while not url.exists():
            if self._process.returncode is not None:
                return False
            await asyncio.sleep(0.02)
        self.port = int(url.read_text().strip().rpartition(":")[2])
        return True

    async def stop(self) -> None:
        await children.kill(self._process)

    def _client(self) -> RestClient:
        return RestClient(self.url, self.token("admin"))

    async def get(self, path: str, timeout_s: float = _REPLY_WAIT_S) -> Any:
        return (await asyncio.to_thread(self._client().request, "GET", path, timeout_s=timeout_s)).json()

    async def intent(self, timeout_s: float) -> object:
        """As `get`, with a decoder that is quick enough for ten thousand routes after every change."""
        reply = await asyncio.to_thread(self._client().request, "GET", "intent", timeout_s=timeout_s)
        try:
            return msgspec.json.decode(reply.body)
        except ValueError:
            return reply.json()  # which says what is wrong

    async def call(self, method: str, path: str, **request: Any) -> Any:
        """Follows the request to its end if it becomes a job, and shows no progress."""
        return await asyncio.to_thread(self._client().run, method, path, report=lambda *_: None, **request)

    async def register(self, boxes: dict[str, dict[str, Any]]) -> None:
        await self.call("PUT", "boxes", json=boxes)

    async def forget(self, box: str) -> None:
        await self.call("DELETE", f"boxes/{box}")

    async def make_up_secrets(self, intent: dict[str, Any]) -> None:
        self.made_up_secrets += await asyncio.to_thread(make_up_secrets, self._client(), intent)

    async def apply(self, intent: dict[str, Any], report: Report) -> Any:
        """Returns the outcome."""
        loop = asyncio.get_running_loop()

        def relay(text: str, done: int, total: int) -> None:
            loop.call_soon_threadsafe(report, text, done, total)

        await self.make_up_secrets(intent)
        body = json.dumps(intent).encode()
        # The lab's hosts follow the intent, so a new pool harms none.
        request: dict[str, Any] = {"body": body, "query": {"force": True}, "report": relay}
        return await asyncio.to_thread(lambda: self._client().run("PUT", "intent", **request))
