"""Doubles with board files and sessions, for the tests of the syncd back end."""

import json
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache

import yaml

from ddcos.platform.catalogue import find_platform
from ddcos.sdk.syncd.backend import connect
from ddcos.sdk.syncd.board import load_board
from ddcos_agent.northbound import configuration
from ddcos_controller.intent.compile import compile_box
from tests.agent.running import KEYS
from tests.ddcos.sdk.syncd.double.daemon import running_syncd
from tests.ddcos.sdk.syncd.double.library import Layout
from tests.ddcos.sdk.syncd.double.silicon import Cabling
from tests.support import EXAMPLES

_LAYOUT_OPTIONS = (
    "limits",
    "lacks",
    "picks_encap_indexes",
    "virtual_switch",
    "claims_everything",
    "hardware_info",
)


@cache
def example_board(role):
    return yaml.safe_load((EXAMPLES / "boards" / f"{role}.yaml").read_text())


def write_board(path, role="ncp", ports=None, lanes=1, **keys):
    """The example, cut down to its first `ports` host ports, and the first `lanes` of each link."""
    board = example_board(role) | {
        "fabric-lanes": [each[:lanes] for each in example_board(role)["fabric-lanes"]]
    }
    board |= {key.replace("_", "-"): value for key, value in keys.items()}
    if ports and role == "ncp":
        board["ports"] = dict(list(board["ports"].items())[:ports])
    path.write_text(json.dumps(board))
    return path


class Bench:
    def __init__(self, folder, fabric, stack, lanes):
        self.folder, self._stack, self.lanes = folder, stack, lanes
        self.cabling = Cabling(fabric)
        self.syncds = {}

    async def start(self, box, ports=4, board=None, **options):
        path = write_board(
            self.folder / f"{box}.yaml", box[:3], ports, self.lanes, serial=box.upper(), **board or {}
        )
        layout = Layout.of(
            load_board(str(path)), **{key: options.pop(key) for key in _LAYOUT_OPTIONS if key in options}
        )
        double = running_syncd(self.folder / f"{box}.sock", layout, name=box, cabling=self.cabling, **options)
        self.syncds[box] = await self._stack.enter_async_context(double)
        return self.syncds[box]

    async def start_chips(self, box, platform):
        """A double for each chip of a fabric box, under one board file."""
        found, path = find_platform(platform), self.folder / f"{box}.yaml"
        chips = [
            {"switch-index": n, "fabric-lanes": list(range(found.chip_links))} for n in range(found.chips)
        ]
        path.write_text(
            json.dumps({"platform": platform, "serial": box, "sai-version": "1.17.5", "chips": chips})
        )
        names = {chip: f"{box}:chip{chip}" for chip in range(1, found.chips + 1)}
        for chip, name in names.items():
            double = running_syncd(
                self.folder / f"{box}{chip}.sock", Layout.of(load_board(str(path), chip)), name=name
            )
            self.syncds[name] = await self._stack.enter_async_context(double)
        return [self.syncds[name] for name in names.values()]

    def url(self, box, poll_s=0.1, timeout_s=60, chip=""):
        options = f"board={self.folder}/{box}.yaml&chip={chip or 1}&poll={poll_s}&timeout={timeout_s}"
        return f"syncd://{self.folder}/{box}{chip}.sock?{options}"

    async def open(self, box, **options):
        if box not in self.syncds:
            await self.start(box)
        chip = await connect(self.url(box, **options), self.syncds[box].silicon.open_netdev)
        self._stack.push_async_callback(chip.close)
        return chip


@asynccontextmanager
async def bench(folder, fabric=None, lanes=1):
    """Fails if a double was sent a fatal request or the same id twice, or was made to log a warning."""
    async with AsyncExitStack() as stack:
        made = Bench(folder, fabric, stack, lanes)
        yield made
        for syncd in made.syncds.values():
            # A slow machine may make the probe for sync mode ask twice.
            assert (syncd.fatal, syncd.core.leaked, set(syncd.core.log) - {"expected 2 arguments"}) == (
                [],
                0,
                set(),
            )


def box_config(fabric, name):
    return configuration.box_config(compile_box(fabric, KEYS, name), fabric.boxes[name].platform)
