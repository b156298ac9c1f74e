"""A controller with its API on a real socket, alone or over real agents, in the test's event loop.

async with running_site(tmp_path) as site:     # three configured boxes
    site.api (httpx, admin), site.replica, site.boxes[name], site.rack, await site.apply(document)
"""

import asyncio
import contextlib
import copy

import httpx

from ddcos.config import get, parse_path
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.models import box_schema
from ddcos_controller import daemon
from ddcos_controller.replica import Replica, ReplicaSettings
from ddcos_controller.rollout.transaction import RolloutSettings
from ddcos_controller.store import StoreSettings, open_store
from tests.agent.running import running_fabric
from tests.support import eventually

TINY = {
    "name": "tiny",
    "topology": {
        "ncp": {"platform": "ncp-36x200g", "per-pod": 2, "links-per-ncf": 2},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 1},
    },
    "hosts": {"ipv4-pool": "10.64.0.0/14"},
}
PASSPHRASE = {"Backup-Passphrase": "caf%C3%A9"}
NCPS = ["ncp-1-1", "ncp-1-2"]
ALL = [*NCPS, "ncf-1-1"]


def intent(**sections):
    """TINY with some sections replaced."""
    return copy.deepcopy(TINY) | sections


def with_mtu(mtu):
    return intent(hosts=TINY["hosts"] | {"mtu": mtu})


def with_ncps(count):
    document = intent()
    document["topology"]["ncp"]["per-pod"] = count
    return document


def plan(document):
    return Fabric(parse_intent(document))


def leaf(box, path):
    """Read from the box's own datastore."""
    return get(box.store.running, parse_path(box_schema(), path))


def port_leaf(box, port, rest):
    return leaf(box, f"/ietf-interfaces:interfaces/interface[name='{port}']/{rest}")


def mtu(box, port="eth1"):
    return port_leaf(box, port, "ietf-ip:ipv4/mtu")


async def edit_port(box, port, **members):
    """A direct edit, as an operator would make it."""
    async with box.gnmi() as client:
        await client.set(update=[(f"/interfaces/interface[name={port}]", members)])


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def problem(response, status):
    assert response.headers["content-type"] == "application/problem+json", response.text
    return ok(response, status)["detail"]


def api_client(url, token):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.AsyncClient(
        base_url=f"{url}/api/v1", headers=headers, timeout=120, trust_env=False, verify=False
    )


class Site:
    def __init__(self, folder, fabric=None, driver="gnmi", **rollout):
        self.folder, self.driver, self.rollout = folder, driver, rollout
        self.fabric = fabric
        self.boxes, self.rack = (fabric.boxes, fabric.rack) if fabric else ({}, None)
        self._running = contextlib.AsyncExitStack()

    async def start(self, prepare=None):
        """`prepare(replica)` may tamper with the replica before it runs."""
        self.folder.mkdir(exist_ok=True)
        (self.folder / "url").unlink(missing_ok=True)
        store = await open_store(StoreSettings(), self.folder)
        self._running.push_async_callback(store.close)
        settings = ReplicaSettings(self.folder, self.driver, rollout=RolloutSettings(**self.rollout))
        self.replica = Replica(store, settings)
        if prepare:
            prepare(self.replica)
        listen = daemon.ApiListen("127.0.0.1:0")
        server_socket, self.url = daemon.bind(listen)
        self._running.enter_context(server_socket)
        task = asyncio.create_task(daemon.serve(self.replica, listen, server_socket, self.url))
        self._running.push_async_callback(asyncio.wait, [task])
        self._running.callback(task.cancel)
        await eventually(lambda: (task.done() and task.result()) or (self.folder / "url").exists())
        self.token, self.read_token = (
            (self.folder / f"{n}.token").read_text().strip() for n in ("admin", "read")
        )
        self.api = await self._running.enter_async_context(api_client(self.url, self.token))

    async def stop(self):
        """Abrupt: no rollout is finished, and no box is told."""
        await self._running.aclose()

    async def get(self, path, **query):
        return ok(await self.api.get(path, params=query))

    async def put_intent(self, document, headers=None, **query):
        return await self.api.put("intent", json=document, params=query, headers=headers)

    async def apply(self, document, **query):
        return ok(await self.put_intent(document, **query))

    async def backup(self):
        return (await self.api.get("backup", headers=PASSPHRASE)).raise_for_status().content

    async def put_tenant(self, name, *ports, **query):
        return await self.api.put(f"tenants/{name}", json={"ports": ports}, params=query)

    async def reaches(self, source, destination):
        """By a real frame."""
        await self.fabric.converged()
        return (await self.rack.ping(source, destination)).received == 1

    async def register(self):
        ok(await self.api.put("boxes", json={name: box.inventory for name, box in self.boxes.items()}))

    async def states(self):
        return [entry["state"] for entry in await self.get("history")]

    async def settled(self):
        async def quiet():
            rollout, jobs = await self.get("rollout"), await self.get("jobs")
            ended = all(job["state"] in ("done", "failed") for job in jobs)
            return ended and rollout["leader"] and not rollout["pending"] and not rollout["lagging"]

        await eventually(quiet, 60)

    def configurations(self):
        return {name: box.store.running for name, box in self.boxes.items()}


@contextlib.asynccontextmanager
async def running_controller(folder, fabric=None, prepare=None, **settings):
    site = Site(folder, fabric, **settings)
    try:
        await site.start(prepare)
        yield site
    finally:
        await site.stop()


@contextlib.asynccontextmanager
async def running_site(folder, document=TINY, hardware=None, applied=True, **settings):
    """`hardware` is the intent that the boxes are cabled by, if that is not `document`."""
    async with (
        running_fabric(folder, plan(hardware or document), configured=False) as fabric,
        running_controller(folder / "controller", fabric, **settings) as site,
    ):
        await site.register()
        if applied:
            await site.apply(document)
        yield site


@contextlib.asynccontextmanager
async def restored_controller(folder, old, backup):
    """A new controller in place of `old`, filled from what `Site.backup` gave. `restored` is its answer."""
    await old.stop()
    async with running_controller(folder, old.fabric, driver=old.driver) as site:
        site.restored = ok(await site.api.post("restore", content=backup, headers=PASSPHRASE))
        await site.settled()
        yield site
