"""The box's side of provisioning. Each step ends in one atomic write, and may be repeated.

make keys ─► find the controller ─► claim ─► install ─► (the agent starts) ─► report ready
"""

import asyncio
import random
import ssl
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path
from typing import TypeVar

import httpx
import msgspec

from ddcos.base.backoff import Backoff
from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.sdk.chip import Chip, ChipUnavailable
from ddcos.security.files import write_private
from ddcos.security.pki import new_host_key, public_host_key
from ddcos.ztp.messages import CLAIM_PATH, MAX_WAIT_S, READY_PATH, Claim, Grant, Held, Ready, SeenPeer
from ddcos_agent.box_agent import BoxAgent, BoxChips
from ddcos_agent.folder import Credentials, StateFolder, prepare_folder
from ddcos_agent.provisioning.factory import factory_tls
from ddcos_agent.provisioning.keys import CLAIM_AGAIN_FILE, KEYS_FILE, Keys, load_keys, save_keys
from ddcos_agent.service import Listen
from ddcos_agent.software.shelf import Shelf

STATUS_FILE = "ztp-status"
"""One line that says what the box waits for."""

_FIRST_RETRY_S = 0.25
_LAST_RETRY_S = 10.0
_TIMEOUT_S = MAX_WAIT_S + 25
_T = TypeVar("_T")


class _Final(Refused):
    """The controller does not accept this box, and asking again will not change that."""


class Provisioning:
    def __init__(
        self,
        folder: Path,
        factory: Path,
        find_controller: Callable[[], Awaitable[Sequence[str]]],
        open_chips: Callable[[], Awaitable[Sequence[Chip]]],
        host: str,
        tell: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`find_controller` gives URLs to try, or raises with what it waits for."""
        self._folder = StateFolder(folder)
        self._tls = factory_tls(factory)
        self._find_controller = find_controller
        self._open_chips = open_chips
        self._source = None if ip_address(host).is_unspecified else host
        self._tell = tell
        self._told = ""
        self._keys = self._own_keys()
        self._asked: Claim | None = None

    @property
    def installed(self) -> bool:
        """From then on the agent starts with or without a controller."""
        return self._folder.prepared and not (self._folder.path / CLAIM_AGAIN_FILE).exists()

    @property
    def host_key(self) -> str:
        return public_host_key(self._keys.host_key.encode())

    async def obtain(self) -> None:
        """Returns once the folder holds the box's credentials, however long that takes."""
        if not self.installed:
            self._install(await self._persist(self._claim_when_blank))

    async def report(self, listen: Listen, serial: str, restart: Callable[[], None]) -> None:
        """Tells the controller where the agent listens. `restart` is called if it has a new certificate."""
        claim = Claim(serial, self._keys.request, self.host_key)
        try:
            if await self._persist(partial(self._report, listen, claim)):
                restart()
        except _Final as error:
            self._show(f"The controller refuses this box: {error}")

    def _own_keys(self) -> Keys:
        folder = self._folder
        if not (folder.path / KEYS_FILE).exists():
            if not folder.prepared:
                save_keys(folder, new_host_key())
            elif (folder.path / STATUS_FILE).exists():  # only the copy is gone
                save_keys(folder, folder.read_host_key(), folder.read_tls()[1])
        keys = load_keys(folder) if (folder.path / KEYS_FILE).exists() else None
        if keys is None or (self.installed and folder.read_host_key() != keys.host_key.encode()):
            raise BadInput(
                f"{folder.path} holds credentials that provisioning did not give it; "
                "leave out --factory, or give --state a new folder"
            )
        return keys

    async def _persist(self, step: Callable[[], Awaitable[_T | None]]) -> _T:
        """Repeats a step until it has a result. A blank box has nothing better to do, even when refused."""
        backoff = Backoff(_FIRST_RETRY_S, _LAST_RETRY_S)
        while True:
            try:
                if (result := await step()) is not None:
                    return result
                backoff.reset()
            except _Final as error:
                if self.installed:
                    raise
                self._show(f"Refused: {error}")
            except (BadInput, ChipUnavailable) as error:
                self._show(f"Will try again: {error}")
            except DdcosError as error:
                self._show(f"Waiting for {error}")
            await asyncio.sleep(backoff.next_s())

    async def _claim_when_blank(self) -> Grant | None:
        urls = await self._find_controller()
        claim = await self._look()
        # News is answered at once, so that the box can show why it is held.
        waits, self._asked = claim == self._asked, claim
        return await self._claim(urls, msgspec.structs.replace(claim, wait_s=MAX_WAIT_S * waits))

    async def _look(self) -> Claim:
        async with AsyncExitStack() as opened:
            sessions = await self._open_chips()
            for chip in sessions:
                opened.push_async_callback(chip.close)
            agent = BoxAgent(await BoxChips.described(sessions), random.SystemRandom())
            opened.callback(agent.stop)
            await agent.start(None)
            seen = [SeenPeer(v.link, v.seen.switch_id, v.seen.link) for v in agent.links() if v.seen]
        about = agent.description
        return Claim(about.serial, self._keys.request, self.host_key, about.platform, tuple(seen))

    async def _claim(self, urls: Sequence[str], claim: Claim) -> Grant | None:
        response = await self._post(urls, CLAIM_PATH, claim)
        if response.status_code == HTTPStatus.ACCEPTED:
            self._show(f"Waiting for {_decoded(response, Held).waiting_for}")
            return None
        return _decoded(response, Grant)

    def _install(self, grant: Grant) -> None:
        # Users are given once: afterwards they belong to the box's configuration.
        folder = self._folder
        blank = not folder.prepared or (
            folder.blank_start.exists() and not folder.read_users(folder.new_users)
        )
        users = grant.users if blank else ()
        keys = self._keys
        parts = (keys.host_key, grant.certificate, keys.tls_key, grant.ca)
        host_key, certificate, key, ca = (part.encode() for part in parts)
        if grant.installer:
            write_private(Shelf(folder.path).token_digest, grant.installer)
        prepare_folder(self._folder.path, Credentials(host_key, certificate, key, ca, users))
        (folder.path / CLAIM_AGAIN_FILE).unlink(missing_ok=True)
        self._show(f"This box is {grant.name}; waiting for its agent to start")

    async def _report(self, listen: Listen, claim: Claim) -> bool | None:
        urls = await self._find_controller()
        certificate = self._folder.credentials().tls_certificate.decode()
        ports = listen.netconf_port, listen.gnmi_port, listen.metrics_port
        response = await self._post(
            urls, READY_PATH, Ready(certificate, *ports, listen.require_client_certificate)
        )
        if response.status_code != HTTPStatus.PRECONDITION_FAILED:
            self._show("In the inventory; 'ddcos ztp status' shows whether it is in service")
            return False
        if (grant := await self._claim(urls, claim)) is None:
            return None
        self._install(grant)
        return True

    async def _post(self, urls: Sequence[str], path: str, message: msgspec.Struct) -> httpx.Response:
        """The answer of the first controller that proves itself and has one to give."""
        transport = httpx.AsyncHTTPTransport(verify=self._tls, local_address=self._source)
        timeout = httpx.Timeout(_TIMEOUT_S, connect=15)
        reasons = []
        async with httpx.AsyncClient(transport=transport, timeout=timeout, trust_env=False) as client:
            for url in urls:
                try:
                    response = await client.post(url + path, content=msgspec.json.encode(message))
                except (httpx.HTTPError, ssl.SSLError) as error:
                    reasons.append(f"{url}: {_unanswered(error)}")
                    continue
                if response.is_success or response.status_code == HTTPStatus.PRECONDITION_FAILED:
                    return response
                if response.status_code in (HTTPStatus.FORBIDDEN, HTTPStatus.CONFLICT):
                    raise _Final(_detail(response))
                reasons.append(f"{url}: {_detail(response)}")
        raise DdcosError(f"the controller at {'; '.join(reasons)}")

    def _show(self, text: str) -> None:
        if text != self._told:
            self._told = text
            write_private(self._folder.path / STATUS_FILE, text + "\n")
            self._tell(text)


def _unanswered(error: Exception) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"its certificate is not one that this box trusts ({error})"
    if isinstance(error, httpx.ConnectError | httpx.TimeoutException):
        return "it does not answer"
    return "it ended the connection; if that lasts, it does not trust this box's device certificate"


def _detail(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        return f"status {response.status_code}"


def _decoded(response: httpx.Response, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(response.content, type=kind)
    except msgspec.DecodeError as error:
        raise DdcosError(f"an answer that it can read from {response.url}: {error}") from None
