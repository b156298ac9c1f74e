"""Real agents on virtual chips, with credentials and open ports, for any test to talk to.

    async with running_box(tmp_path) as box:               # ncp-1-1 of small.yaml, configured, alone
    async with running_fabric(tmp_path, fabric) as lab:    # lab.boxes[name], lab.rack

They run in the test's event loop, so call blocking clients with `asyncio.to_thread`.
"""

import asyncio
import contextlib
import ssl
from dataclasses import dataclass
from functools import cache

import httpx

from ddcos.config import DatastoreId, Edit, Op, Writer, from_json, parse_path
from ddcos.fabric.loader import load_fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.models import box_schema
from ddcos.security.passwords import hash_password
from ddcos.security.pki import Authority, new_host_key, public_host_key
from ddcos.security.users import User, UserRole
from ddcos_agent.folder import Credentials, prepare_folder
from ddcos_agent.service import Box, Listen
from ddcos_controller.intent.compile import compile_box
from ddcos_lab.hardware import Rack
from ddcos_lab.peering.speaker import LabSpeaker
from tests.support import EXAMPLES, eventually

KEYS = ((1, b"a fabric key that only tests use"),)
TESTER = Writer(user="admin", protocol="test")


@cache
def example(name):
    return load_fabric(EXAMPLES / f"{name}.yaml")


@cache
def _shared():
    users = (
        User(RunningBox.username, UserRole.ADMIN, hash_password(RunningBox.password)),
        User(RunningBox.reader, UserRole.READ_ONLY, hash_password(RunningBox.reader_password)),
    )
    return Authority.create(), users


class RunningBox:
    host = "127.0.0.1"
    username, password = "admin", "the admin's password"
    reader, reader_password = "reader", "the reader's password"

    def __init__(self, folder, rack, name, **listen):
        """`ca`, `client_cert` and `client_key` are paths; `host_key` is the public key as text."""
        self.name, self.folder, self.rack = name, folder, rack
        authority, users = _shared()
        server, host_key = authority.issue_server(name, [self.host, "localhost"]), new_host_key()
        prepare_folder(
            folder, Credentials(host_key, server.certificate, server.key, authority.certificate, users)
        )
        self.host_key = public_host_key(host_key)
        self.ca, self.client_cert, self.client_key = (
            folder / n for n in ("ca.crt", "admin.crt", "admin.key")
        )
        authority.issue_client(self.username).save(self.client_cert, self.client_key)
        self._listen = Listen(self.host, **listen)
        self._restarting = None
        self.speaker = LabSpeaker()
        """It serves modelled peers, and starts no BIRD."""

    async def start(self):
        chips = self.rack.sessions(self.name)
        self.service = Box(self.folder, chips, self._listen, self._restart_soon, speaker=self.speaker)
        await self.service.start()
        self._listen, self.store = self.service.listen, self.service.store
        self.netconf_port, self.gnmi_port = self._listen.netconf_port, self._listen.gnmi_port
        self.metrics_port = self._listen.metrics_port

    async def stop(self):
        await self.service.stop()

    async def restart(self):
        await self.stop()
        await self.start()

    def _restart_soon(self):
        self._restarting = asyncio.create_task(self.restart())

    @property
    def chip(self):
        return self.rack.boxes[self.name].chips[0]

    @property
    def inventory(self):
        """The body of the controller's `PUT boxes/NAME`."""
        names = ("host", "netconf_port", "gnmi_port", "metrics_port", "host_key", "username", "password")
        return {"serial": self.chip.serial, "ca": self.ca.read_text(), **{n: getattr(self, n) for n in names}}

    async def fetch(self, path, auth=None, scheme="https"):
        """From the metrics port."""
        tls = ssl.create_default_context(cafile=self.ca)
        async with httpx.AsyncClient(verify=tls, trust_env=False) as http:
            return await http.get(f"{scheme}://{self.host}:{self.metrics_port}{path}", auth=auth)

    def gnmi(self, reader=False):
        name, password = (self.reader, self.reader_password) if reader else (self.username, self.password)
        return GnmiClient(
            self.host, self.gnmi_port, ca=self.ca.read_bytes(), username=name, password=password
        )

    async def merge(self, document, remove=()):
        """Commits RFC 7951 JSON, after removing these paths, straight to the datastore."""
        edits = [Edit(Op.REMOVE, parse_path(box_schema(), path)) for path in remove]
        edits.append(Edit(Op.MERGE, (), from_json(box_schema().root, document)))
        await self.store.edit(DatastoreId.RUNNING, edits, TESTER)

    async def configure(self, fabric):
        document = compile_box(fabric, KEYS, self.name)
        # The box's users are under `system` too.
        await self.merge(document, remove=[f"/{node}" for node in document if node != "ietf-system:system"])


@dataclass
class RunningFabric:
    rack: Rack
    boxes: dict

    async def converged(self):
        await eventually(lambda: self.rack.idle and not any(b.service.busy for b in self.boxes.values()))


@contextlib.asynccontextmanager
async def running_fabric(folder, fabric=None, names=None, configured=True, **listen):
    """Runs the agents of `names`, by default all. With `configured=False` they are blank."""
    fabric = fabric or example("small")
    async with contextlib.AsyncExitStack() as stack:
        lab = RunningFabric(Rack.from_fabric(fabric), {})
        stack.callback(lab.rack.close)
        for name in names or fabric.boxes:
            box = lab.boxes[name] = RunningBox(folder / name, lab.rack, name, **listen)
            await box.start()
            stack.push_async_callback(box.stop)
            if configured:
                await box.configure(fabric)
        yield lab


@contextlib.asynccontextmanager
async def running_box(folder, name="ncp-1-1", fabric=None, configured=True, **listen):
    async with running_fabric(folder, fabric, [name], configured, **listen) as lab:
        yield lab.boxes[name]
