"""What the soak's actors share: the ways into the lab, which parts are down, and the count of all they do."""

import asyncio
import json
import math
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx

from ddcos.base.errors import DdcosError
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.gnmi.client import GnmiClient
from ddcos.labfolder import INVENTORY_FILE
from ddcos.netconf.client import NetconfClient
from ddcos_lab.control.client import CONTROL_FILE, encode
from ddcos_lab.scripting import ScriptedLab

CONTROLLER = "controller"
TIMEOUT_S = 120

_T = TypeVar("_T")


def deal(dice: random.Random, deck: Sequence[_T]) -> Iterator[_T]:
    """The deck without end, shuffled for each round, so that even a short run draws every card."""
    while True:
        yield from dice.sample(deck, len(deck))


class Site:
    def __init__(self, lab: ScriptedLab, api: httpx.AsyncClient, intent: Any, seed: int, pace: float) -> None:
        self.lab = lab
        self.api = api
        self.first_intent = intent
        self.fabric = Fabric(parse_intent(intent))
        self.ncps = [box.name for box in self.fabric.topology.ncps]
        self.counts: Counter[str] = Counter()
        self.surprises: list[str] = []
        """Requests that failed although no fault lay on the part that was asked."""
        self.ending = asyncio.Event()
        self._seed = seed
        self._pace = pace
        self._down_until: dict[str, float] = {}
        self._read_inventory()
        self._ca = Path(self.inventory["ca"]).read_bytes()

    @classmethod
    @asynccontextmanager
    async def open(cls, lab: ScriptedLab, seed: int, pace: float) -> AsyncIterator[Self]:
        headers = {"Authorization": f"Bearer {lab.inventory['controller']['token']}"}
        # A connection to a controller that was killed must not be used again after its return.
        limits = httpx.Limits(keepalive_expiry=1)
        with lab.api() as first:
            intent = first.get("intent").raise_for_status().json()
        async with httpx.AsyncClient(headers=headers, timeout=600, limits=limits, trust_env=False) as api:
            yield cls(lab, api, intent, seed, pace)

    def _read_inventory(self) -> None:
        """A part that returns takes new ports if its own have been taken meanwhile."""
        self.inventory = json.loads((self.lab.folder / INVENTORY_FILE).read_text())
        self.boxes = {box["name"]: box for box in self.inventory["boxes"]}
        self.login = {key: self.inventory[key] for key in ("username", "password")}
        self.api.base_url = httpx.URL(f"{self.inventory['controller']['url']}/api/v1")

    def dice(self, actor: str) -> random.Random:
        return random.Random(f"{self._seed} {actor}")

    def scaled_s(self, dice: random.Random, mean_s: float) -> float:
        return dice.uniform(0.5, 1.5) * mean_s / self._pace

    async def pause(self, dice: random.Random, mean_s: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.ending.wait(), self.scaled_s(dice, mean_s))

    async def repeat(self, dice: random.Random, mean_s: float, act: Callable[[], Awaitable[None]]) -> None:
        while not self.ending.is_set():
            await act()
            await self.pause(dice, mean_s)

    async def ddcos(self, *words: str) -> Any:
        return await asyncio.to_thread(self.lab.json, *words)

    async def control(self, operation: str, **arguments: Any) -> Any:
        """Asks what a `ddcos lab` command would, with no new process to take the CPU from the lab."""
        address = json.loads((self.lab.folder / CONTROL_FILE).read_text())
        reader, writer = await asyncio.open_connection(address["host"], address["port"], limit=1 << 28)
        with closing(writer):
            writer.write(encode(token=address["token"], operation=operation, arguments=arguments))
            async for line in reader:
                match json.loads(line):
                    case {"result": result}:
                        return result
                    case {"error": text}:
                        raise DdcosError(f"the lab refused {operation} {arguments}: {text}")
        raise DdcosError(f"the lab ended before it answered {operation}")

    async def ping(self, source: str, destination: str, count: int) -> int:
        """How many were answered."""
        result = await self.control("ping", source=source, destination=destination, count=count)
        return int(result["received"])

    async def get(self, path: str, **query: Any) -> Any:
        return (await self.api.get(path, params=query)).raise_for_status().json()

    async def netconf(self, name: str) -> NetconfClient:
        box = self.boxes[name]
        return await NetconfClient.connect(
            box["host"],
            box["netconf_port"],
            host_key=box["host_key"],
            timeout_s=TIMEOUT_S,
            connect_timeout_s=TIMEOUT_S,
            **self.login,
        )

    def gnmi(self, name: str, relay_port: int | None = None) -> GnmiClient:
        box = self.boxes[name]
        port = relay_port or box["gnmi_port"]
        return GnmiClient(box["host"], port, ca=self._ca, timeout_s=TIMEOUT_S, **self.login)

    @contextmanager
    def outage(self, part: str) -> Iterator[None]:
        self._down_until[part] = math.inf
        yield
        self._read_inventory()
        self._down_until[part] = time.monotonic()

    def is_up(self, part: str) -> bool:
        return self._down_until.get(part) != math.inf

    async def until_up(self, part: str) -> None:
        while not self.is_up(part):
            await asyncio.sleep(0.1)

    @contextmanager
    def asking(self, part: str, activity: str | None = None) -> Iterator[None]:
        """Counts what succeeds. A failure is excused only by an outage of that part during the request."""
        began = time.monotonic()
        try:
            yield
        except (DdcosError, httpx.HTTPError) as error:
            if self._down_until.get(part, -math.inf) >= began:
                self.counts["requests cut off by a fault"] += 1
            else:
                body = error.response.text[:300] if isinstance(error, httpx.HTTPStatusError) else ""
                self.surprises.append(f"{activity or 'a request'} on {part}: {error!r} {body}")
        else:
            if activity:
                self.counts[activity] += 1
