"""A controller that listens for boxes, and blank boxes with factory material, in the test's event loop."""

import asyncio
import contextlib
import shutil

from ddcos.gnmi.client import GnmiClient
from ddcos.releases import token_digest
from ddcos.security.pki import Authority
from ddcos_agent.provisioning.client import STATUS_FILE, Provisioning
from ddcos_agent.provisioning.factory import install_factory
from ddcos_agent.service import Box, Listen
from ddcos_lab.hardware import Rack
from tests.controller.running import TINY, ok, plan, running_controller
from tests.support import eventually

HOST = "127.0.0.1"
PASSWORD = "the operator's password"


def listener(maker, host=HOST, port=0):
    server = maker.issue_server("controller", [host])
    pems = {"certificate": server.certificate, "key": server.key, "device_ca": maker.certificate}
    return {"listen": f"{host}:{port}"} | {name: pem.decode() for name, pem in pems.items()}


class Unit:
    """A piece of hardware in the place `name`. It boots as `ddcos agent --factory` does."""

    def __init__(self, depot, name, serial, certified_as=None):
        self.depot, self.name, self.serial = depot, name, serial
        self.folder, self.factory = (
            depot.folder / f"{name}-{serial}-{part}" for part in ("state", "factory")
        )
        install_factory(
            self.factory, depot.maker.issue_client(certified_as or serial), depot.maker.certificate
        )
        self.listen, self.box, self.task = Listen(HOST), None, None
        self.link = asyncio.Event()
        self.link.set()

    async def _lease(self):
        await self.link.wait()
        return [self.depot.url]

    async def _chip(self):
        return self.depot.rack.sessions(self.name)

    async def _run(self):
        client = Provisioning(self.folder, self.factory, self._lease, self._chip, self.listen.host)
        await client.obtain()
        while True:
            self.box, restart = Box(self.folder, await self._chip(), self.listen), asyncio.Event()
            await self.box.start()
            await client.report(self.box.listen, self.serial, restart.set)
            if not restart.is_set():
                return
            await self.box.stop()

    def boot(self):
        if not self.depot.rack.chips[self.name].powered:
            self.depot.rack.power_on(self.name)
        self.task = asyncio.create_task(self._run())
        return self

    async def halt(self, power_off=True):
        if self.task:
            self.task.cancel()
            await asyncio.gather(self.task, return_exceptions=True)
        if self.box:
            await self.box.stop()
        self.box = self.task = None
        if power_off:
            self.depot.rack.power_off(self.name)

    async def obeys_controller(self):
        """Whether the controller's token is the one that may install software on it."""
        replica = self.depot.site.replica
        token = await replica.upgrades._installer.token(replica.inventory.box(self.name).host_key)
        return (self.folder / "software/controller").read_text() == token_digest(token)

    def wipe(self):
        shutil.rmtree(self.folder)

    async def shows(self, text):
        path = self.folder / STATUS_FILE
        await eventually(lambda: path.exists() and text in path.read_text(), 60)

    def gnmi(self, username, password, ca=None):
        ca = ca or (self.folder / "ca.crt").read_bytes()
        return GnmiClient(HOST, self.box.listen.gnmi_port, ca=ca, username=username, password=password)


class Depot:
    def __init__(self, folder, site, document):
        self.folder, self.site, self.maker = folder, site, Authority.create("maker")
        self.plan = plan(document)
        self.serials = {name: f"00{number}" for number, name in enumerate(self.plan.boxes, 1)}
        self.rack = Rack.from_fabric(self.plan, serials=self.serials)
        self.units = {name: Unit(self, name, serial) for name, serial in self.serials.items()}
        self.url = None

    async def find_url(self):
        self.url = (await self.site.get("ztp/settings"))["url"]

    async def list_serials(self, *names):
        rows = [f"{self.serials[name]},{name}" for name in names or self.serials]
        return ok(await self.site.api.post("ztp/import", content="\n".join(["serial,name", *rows])))

    async def row(self, serial, *states):
        async def found():
            rows = (await self.site.get("ztp/status"))["boxes"]
            match = next(
                (r for r in rows if r["serial"] == serial and (not states or r["state"] in states)), None
            )
            if not match:
                await asyncio.sleep(0.1)
            return match

        return await eventually(found, 90)

    async def provision(self):
        await self.list_serials()
        for unit in self.units.values():
            unit.task or unit.boot()
        await self.in_service()

    async def in_service(self):
        """By the chips, and then as the controller sees it."""
        cables = self.plan.topology.cable_count
        await eventually(lambda: self.rack.links_in_service() == cables and self.rack.idle, 90)
        for unit in self.units.values():
            await self.row(unit.serial, "ready")
        await eventually(
            lambda: self.rack.idle and not any(u.box and u.box.busy for u in self.units.values())
        )

        async def seen():
            return (await self.site.get("status"))["links_up"] == cables

        await eventually(seen)

    async def swap_in(self, name, serial):
        await self.units[name].halt(power_off=False)
        self.rack.replace_box(name, serial)
        self.units[name] = Unit(self, name, serial)
        return self.units[name]

    async def replace(self, name, serial, **query):
        return await self.site.api.post(f"boxes/{name}/replace", json={"serial": serial}, params=query)

    async def delivers(self):
        return (await self.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", count=3)).received == 3


@contextlib.asynccontextmanager
async def running_depot(folder, document=TINY, applied=True, **settings):
    async with running_controller(folder / "controller", **settings) as site:
        depot = Depot(folder, site, document)
        try:
            ok(await site.api.put("ztp/listener", json=listener(depot.maker)))
            ok(await site.api.put("ztp/users/noc", json={"role": "admin", "password": PASSWORD}))
            await depot.find_url()
            if applied:
                await site.apply(document, allow_unreachable=True)
            yield depot
        finally:
            for unit in depot.units.values():
                await unit.halt(power_off=False)
            depot.rack.close()
