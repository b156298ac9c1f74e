"""A fabric with two planes and parallel links, under a controller, on either kind of chip."""

import asyncio
import contextlib
from functools import partial

import pytest

from ddcos_agent.core.fabric import side as fabric
from ddcos_controller.assurance.direct import Login, drain_direct
from ddcos_lab.hardware import Rack
from tests.controller.running import intent, running_site

both_chips = pytest.mark.parametrize("learning", [False, True], ids=["programmed", "learning"])

TWO_PLANES = intent(
    topology={
        "ncp": {"platform": "ncp-36x200g", "per-pod": 2, "links-per-ncf": 4},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 2},
        "min-capacity": 0.3,
    }
)


@contextlib.asynccontextmanager
async def two_planes(folder, learning=False, drain_s=0.1):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rack, "from_fabric", partial(Rack.from_fabric, learning=learning))
        patch.setattr(fabric, "DRAIN_S", drain_s)
        patch.setattr(fabric, "ACTIVATION_S", 0.1)
        async with running_site(folder, TWO_PLANES) as site:
            await site.fabric.converged()
            yield site


async def drain_on_the_box(site, *targets, force=False, dry_run=False):
    box = site.boxes[targets[0].partition(":")[0]]
    login = Login(box.host, box.gnmi_port, box.ca.read_bytes(), box.username, box.password)
    result = await asyncio.to_thread(drain_direct, login, targets, True, force, dry_run)
    await site.fabric.converged()
    return result


def in_service(site, box):
    return site.rack.chips[box].in_service.bit_count()
