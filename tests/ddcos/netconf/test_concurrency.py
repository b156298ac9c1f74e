"""Many writers at once, over both protocols, on one running agent."""

import asyncio
import contextlib

from ddcos.gnmi.errors import GnmiError
from tests.ddcos.netconf.wire import TENANT, lock, tenant, texts

EDITS = 10


async def test_twenty_writers_lose_no_acknowledged_edit_and_keep_no_refused_one(box, a, connect):
    acknowledged = set()

    async def over_gnmi(name, client):
        with contextlib.suppress(GnmiError):
            await client.set(update=[(f"/ddcos-tenant:tenants/tenant[name={name}]", {"name": name})])
            return True

    async def over_running(name, wire):
        return await wire.edit(tenant(name, "create")) == "ok"

    async def over_candidate(name, wire):
        if await wire.ask(lock("candidate")) == "ok":
            done = await wire.edit(tenant(name, "create"), "candidate") == await wire.ask("<commit/>") == "ok"
            assert await wire.ask(lock("candidate", "unlock")) == "ok"
            return done

    async def writer(number, write, client):
        """Each attempt has a name of its own, so a refused one that lands is seen too."""
        landed = attempt = 0
        while landed < EDITS:
            attempt += 1
            assert attempt < 2000
            if await write(name := f"w{number}-{attempt}", client):
                acknowledged.add(name)
                landed += 1

    async with contextlib.AsyncExitStack() as stack:
        writers = [(over_gnmi, await stack.enter_async_context(box.gnmi())) for _ in range(10)]
        writers += [(write, await connect(box)) for write in [over_running] * 7 + [over_candidate] * 3]
        await asyncio.gather(*(writer(number, *pair) for number, pair in enumerate(writers)))
    assert len(acknowledged) == 20 * EDITS
    assert set(texts(await a.config(f'<tenants xmlns="{TENANT}"/>'), "name")) == acknowledged
