"""Six servers on two rails, with storage on a third NCP."""

import contextlib

from tests.controller.running import intent, ok, running_site, with_ncps
from tests.support import eventually

RAILS = intent(
    topology=with_ncps(3)["topology"],
    ports=[
        {"select": "ncp-1-1:eth[1-6]", "host": "gpu-[1-6]:nic0"},
        {"select": "ncp-1-2:eth[1-6]", "host": "gpu-[1-6]:nic1"},
        {"select": "ncp-1-3:eth1", "host": "store-1:p0"},
    ],
    tenants=[{"name": "storage", "hosts": ["store-1"]}],
)
STORE = "ncp-1-3:eth1"


def nic(server, rail=0):
    return f"ncp-1-{rail + 1}:eth{server}"


async def start(site, job, hosts, isolate=True, uses=(), **query):
    body = {"hosts": [hosts], "isolate": isolate, "uses": uses}
    return await site.api.put(f"allocations/{job}", json=body, params=query)


async def end(site, job, **query):
    return await site.api.delete(f"allocations/{job}", params=query)


async def ids(site):
    return [each["id"] for each in await site.get("allocations")]


async def delivers(site, source, destination):
    """By a real frame, sent at once: nothing is given time to settle."""
    return (await site.rack.ping(source, destination, timeout_s=0.2)).received == 1


async def is_isolated(site, one=1, other=2, outsider=6):
    """Two servers reach each other across rails, and neither rail meets a third server's."""
    leaks = [
        await delivers(site, *pair)
        for rail in (0, 1)
        for pair in ((nic(one, rail), nic(outsider, 1 - rail)), (nic(outsider, rail), nic(one, rail)))
    ]
    return await delivers(site, nic(one), nic(other, 1)) and not any(leaks)


async def watched(site):
    await site.fabric.converged()
    await eventually(lambda: len(site.replica.telemetry.view.live) == len(site.boxes))


@contextlib.asynccontextmanager
async def rails(folder, **settings):
    async with running_site(folder, RAILS, **settings) as site:
        await watched(site)
        yield site


async def tidy(site):
    """Leaves a shared site as it was."""
    if (await site.get("rollout"))["pending"]:
        await site.api.post("confirm", json={"cancel": True})
    for job in await ids(site):
        ok(await end(site, job))
    await site.apply(RAILS, prune=True, force=True)
