"""The lab as factory, DHCP server and operator for boxes that boot blank."""

import asyncio
import contextlib
import json
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.cli.terminal import Report
from ddcos.sdk.chip import Chip
from ddcos.security.files import write_private
from ddcos.security.pki import Authority
from ddcos_agent.provisioning.factory import has_factory, install_factory
from ddcos_agent.service import Listen
from ddcos_lab.runtime.agents import AgentHost, Sessions
from ddcos_lab.runtime.blank_box import BlankBox
from ddcos_lab.runtime.controller import LabController, authority_body
from ddcos_lab.state.credentials import LabCredentials, keep_client
from ddcos_lab.state.folder import HOST, USERNAME, LabFolder

_FACTORY = "factory"
_SPARE = "spare"
"""Marks a box that `lab replace` racked: it is on no list, so an operator must name it."""
_POLL_S = 0.2
_PATIENCE_S = 60
_CABLING_PATIENCE_S = 3


class LabProvisioning:
    def __init__(self, folder: LabFolder, credentials: LabCredentials, controller: LabController) -> None:
        self._folder = folder
        self._credentials = credentials
        self._controller = controller
        self.boxes: dict[str, BlankBox] = {}
        self.retired: set[str] = set()
        """Serials that the operator has replaced, which the lab must not register again."""
        self._unlisted: dict[str, str] = {}
        self._removed: list[str] = []
        self._url = ""
        self._asked_pid: int | None = None
        self._serving_pid: int | None = None
        self._offer = asyncio.Condition()

    @cached_property
    def _maker(self) -> Authority:
        folder = self._folder.pki / _FACTORY
        if not (folder / "ca.key").exists() and any(self._folder.boxes.glob(f"*/{_FACTORY}")):
            raise BadInput(
                f"{folder / 'ca.key'} is missing, and the lab's boxes have its certificates; "
                "restore it from a copy, or set DDCOS_LAB to a new folder"
            )
        return Authority.open(folder)

    def boots_blank(self, name: str) -> bool:
        return has_factory(self._folder.box(name) / _FACTORY)

    def manufacture(self, name: str, serial: str, spare: bool = False) -> None:
        """A box that has a folder already keeps it."""
        folder = self._folder.box(name)
        if not folder.exists():
            fresh = folder.with_name(f"new-{name}")
            install_factory(
                fresh / _FACTORY, self._maker.issue_client(serial, lasting=True), self._maker.certificate
            )
            if spare:
                write_private(fresh / _FACTORY / _SPARE, "")
            fresh.rename(folder)

    def remove(self, name: str, serial: str) -> None:
        """The box has left the lab for good."""
        self._unlisted.pop(name, None)
        if self.boxes.pop(name, None):
            self._removed.append(serial)

    def take_out(self, name: str, serial: str) -> Path:
        """Keeps the old box's folder, so that its credentials can be tried."""
        self.boxes.pop(name, None)
        self._unlisted.pop(name, None)
        kept = self._folder.box(f"old-{name}-{serial.replace('/', '_')}")
        shutil.rmtree(kept, ignore_errors=True)
        return self._folder.box(name).rename(kept)

    def host(
        self,
        name: str,
        serial: str,
        agent: AgentHost,
        sessions: Sessions,
        started: Callable[[Listen], None],
        restart: Callable[[], None],
    ) -> BlankBox:
        folder = self._folder.box(name)
        factory = folder / _FACTORY
        keep_client(self._maker, serial, factory / "device.crt", factory / "device.key")

        async def open_chips() -> list[Chip]:
            return [session() for session in sessions]

        from ddcos_agent.provisioning.client import Provisioning  # with httpx, which other labs do without

        def client(managed: asyncio.Event) -> Provisioning:
            return Provisioning(folder, folder / _FACTORY, partial(self._lease, managed), open_chips, HOST)

        box = self.boxes[name] = BlankBox(agent, client, serial, started, restart)
        if not box.client.installed and not self._is_spare(name):
            self._unlisted[name] = serial
        return box

    def _is_spare(self, name: str) -> bool:
        return (self._folder.box(name) / _FACTORY / _SPARE).exists()

    async def _lease(self, managed: asyncio.Event) -> Sequence[str]:
        """What DHCP would say, once the box's management link is up."""
        await managed.wait()
        async with self._offer:
            await self._offer.wait_for(
                lambda: self._serving_pid and self._serving_pid == self._controller.pid
            )
        return [self._url]

    async def _statuses(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = (await self._controller.get("ztp/status"))["boxes"]
        return rows

    async def meet_controller(self) -> None:
        """Once after each of its starts: learns what is retired, and gives it the lab's CA."""
        if (pid := self._controller.pid) not in (None, self._asked_pid):
            rows = await self._statuses()
            self.retired = {row["serial"] for row in rows if row["state"] == "retired"}
            await self._controller.call(
                "PUT", "certificates/cas", json=authority_body(self._credentials.authority)
            )
            self._asked_pid = pid

    def count_absent(self, racked: Iterable[str]) -> int:
        """Boxes that the controller cannot hear: blank ones, and those with a retired serial."""
        return sum(not box.client.installed for box in self.boxes.values()) + len(self.retired & set(racked))

    async def publish(self, first_intent: dict[str, Any] | None) -> None:
        """Does what an operator would: apply the intent, start provisioning, and import the serials."""
        pid = self._controller.pid
        if pid is None:
            return
        while self._removed:
            with contextlib.suppress(BadInput, Refused):  # it never asked, or was replaced
                await self._controller.call("POST", "ztp/forget", json={"serial": self._removed[-1]})
            self._removed.pop()
        if self.boxes and first_intent:
            await self._controller.make_up_secrets(first_intent)
            body = json.dumps(first_intent).encode()
            await self._controller.call("PUT", "intent", body=body, query={"allow_unreachable": True})
        if rows := [
            f"{serial},{name}" for name, serial in self._unlisted.items() if serial not in self.retired
        ]:
            table = "\n".join(["serial,name", *rows]).encode()
            await self._controller.call(
                "POST", "ztp/import", body=table, query={"source": "the lab", "ahead": True}
            )
        if self.boxes and pid != self._serving_pid:
            self._url = (await self._controller.get("ztp/settings"))["url"]
            if not self._url or await self._listener_expires():
                self._url = await self._set_up()
            async with self._offer:
                self._serving_pid = pid
                self._offer.notify_all()
        arriving, self._unlisted = {name for name in self._unlisted if self.boxes[name].managed}, {}
        if arriving and not first_intent:
            # Boxes that join a running lab must be in the inventory before they are applied.
            await self._await_none(
                lambda row: row["name"] in arriving and row["state"] in ("expected", "installing")
            )

    async def await_controller(self) -> bool:
        """Waits while the controller is bringing a box into service. True if it was."""
        return bool(self.boxes) and await self._await_none(lambda row: row["in_progress"])

    async def _await_none(self, pending: Callable[[dict[str, Any]], bool]) -> bool:
        waited = False
        # Lab commands work without a controller, so one that does not answer is no error.
        with contextlib.suppress(DdcosError, TimeoutError):
            async with asyncio.timeout(_PATIENCE_S):
                while self._controller.pid and any(map(pending, await self._statuses())):
                    waited = True
                    await asyncio.sleep(_POLL_S)
            return waited
        return False

    async def _listener_expires(self) -> bool:
        """Those that an earlier release made do."""
        rows = (await self._controller.get("certificates"))["certificates"]
        return any(row["use"] in ("provisioning", "device CA") and row["expires"] for row in rows)

    async def _set_up(self) -> str:
        server = self._maker.issue_server("controller", [HOST], lasting=True)
        await self._controller.call("PUT", "ztp/ca", json=authority_body(self._credentials.authority))
        admin = {"role": "admin", "password": self._credentials.password}
        await self._controller.call("PUT", f"ztp/users/{USERNAME}", json=admin)
        listener = {
            "listen": f"{HOST}:0",
            "certificate": server.certificate.decode(),
            "key": server.key.decode(),
            "device_ca": self._maker.certificate.decode(),
        }
        await self._controller.call("PUT", "ztp/listener", json=listener)
        return str((await self._controller.get("ztp/settings"))["url"])

    async def await_ready(self, planned: Sequence[str], report: Report) -> None:
        """Spares are left to the operator. It gives up only when no box has got further for a while."""
        names = {name for name in planned if name in self.boxes and not self._is_spare(name)}
        loop, before, deadline = asyncio.get_running_loop(), None, 0.0
        while names:
            status = await self._controller.get("ztp/status")
            names -= {row["name"] for row in status["boxes"] if row["state"] == "retired"}
            waiting = [row for row in status["boxes"] if row["name"] in names and row["state"] != "ready"]
            report("Provisioning", len(names) - len(waiting), len(names))
            if not waiting:
                return
            if status["counts"] != before:
                before, deadline = status["counts"], loop.time() + _PATIENCE_S
            if loop.time() > deadline:
                raise DdcosError(
                    f"{waiting[0]['name']} is not provisioned: it waits for {waiting[0]['waiting_for']}"
                )
            await asyncio.sleep(_POLL_S + len(names) / 300)

    async def await_rest(self, serial: str) -> str:
        """Follows a new box until it is in service or needs an operator, and says which."""
        loop = asyncio.get_running_loop()
        deadline, state, faulty_s = loop.time() + _PATIENCE_S, "it waits for the controller", 0.0
        while self._controller.pid is not None and loop.time() < deadline:
            for row in await self._statuses():
                if (row["serial"] or "").upper() != serial.upper():
                    continue
                if row["refusal"]:
                    return f"its claim is refused {row['refusal']}"
                state = f"it waits for {row['waiting_for']}" if row["waiting_for"] else "it is in service"
                faulty_s += _POLL_S * (row["state"] == "cabling")
                arrived = row["state"] == "ready" and row["address"]
                if arrived or row["state"] == "held" or faulty_s > _CABLING_PATIENCE_S:
                    return state
            await asyncio.sleep(_POLL_S)
        return state
