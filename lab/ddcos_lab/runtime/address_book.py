"""Where each part of a lab listens: saved for its users, and told to its controller."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ddcos.base.hostnames import Hostnames
from ddcos.labfolder import INVENTORY_FILE
from ddcos.security.files import write_private
from ddcos_agent.service import Listen
from ddcos_lab.runtime.agents import AgentHost
from ddcos_lab.runtime.controller import LabController
from ddcos_lab.state.credentials import LabCredentials
from ddcos_lab.state.folder import HOST, USERNAME, BoxRecord, LabFolder, LabRecord


class AddressBook:
    def __init__(
        self, folder: LabFolder, record: LabRecord, credentials: LabCredentials, controller: LabController
    ) -> None:
        self._folder = folder
        self._record = record
        self._credentials = credentials
        self._controller = controller
        self.host_keys: dict[str, str] = {}
        self._registered: dict[str, dict[str, Any]] = {}

    def last_ports(self, name: str) -> Listen:
        box = self._record.boxes[name]
        return Listen(HOST, box.netconf_port, box.gnmi_port, box.metrics_port)

    def note_ports(self, name: str, listen: Listen) -> None:
        ports = listen.netconf_port, listen.gnmi_port, listen.metrics_port
        self._record.boxes[name] = BoxRecord(self._record.boxes[name].serial, *ports)

    def forget(self, name: str) -> None:
        self._registered.pop(name, None)

    def save(
        self, agents: Mapping[str, AgentHost], names: Hostnames, other_pids: Iterable[int | None]
    ) -> None:
        self._record.controller_port = self._controller.port
        self._folder.save(self._record)
        inventory = self._inventory(agents, other_pids)
        write_private(self._folder.path / INVENTORY_FILE, json.dumps(names.in_json(inventory), indent=2))

    async def register(self, names: Iterable[str]) -> None:
        """Tells the controller what it does not know yet of these boxes."""
        login = {
            "username": USERNAME,
            "password": self._credentials.password,
            "ca": self._credentials.authority.certificate.decode(),
        }
        entries = {name: self._address(name) | login for name in names}
        news = {name: entry for name, entry in entries.items() if self._registered.get(name) != entry}
        if news and self._controller.pid is not None:
            await self._controller.register(news)
            self._registered |= news

    def _inventory(self, agents: Mapping[str, AgentHost], other_pids: Iterable[int | None]) -> dict[str, Any]:
        controller, credentials = self._controller, self._credentials
        pids = [os.getpid(), controller.pid, *(agent.pid for agent in agents.values()), *other_pids]
        return {
            "controller": {
                "url": controller.url,
                "token": controller.token("admin"),
                "read_token": controller.token("read"),
            },
            "username": USERNAME,
            "password": credentials.password,
            "ca": str(credentials.ca),
            "client_cert": str(credentials.client_cert),
            "client_key": str(credentials.client_key),
            "pids": [pid for pid in pids if pid is not None],
            "boxes": [
                {"name": name, "role": name.partition("-")[0], **self._address(name), "pid": agent.pid}
                for name, agent in agents.items()
            ],
        }

    def _address(self, name: str) -> dict[str, Any]:
        box = self._record.boxes[name]
        return {
            "serial": box.serial,
            "host": HOST,
            "netconf_port": box.netconf_port,
            "gnmi_port": box.gnmi_port,
            "metrics_port": box.metrics_port,
            "host_key": self.host_keys[name],
        }
