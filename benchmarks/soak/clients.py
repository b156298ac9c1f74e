"""Clients that come and go: an operator's reads, Prometheus, NETCONF sessions, gNMI subscribers and pings."""

import asyncio
import itertools
import random
import ssl
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, aclosing, closing, suppress
from functools import partial

import httpx

from benchmarks.soak.ledger import Ledger
from benchmarks.soak.relay import Relay
from benchmarks.soak.site import CONTROLLER, TIMEOUT_S, Site, deal
from ddcos.gnmi.client import Mode, Subscription
from ddcos.gnmi.errors import GnmiError
from ddcos.netconf.client import NetconfClient
from ddcos.netconf.failures import RpcRefused

_INTERFACES = "urn:ietf:params:xml:ns:yang:ietf-interfaces"
_NOTIFICATIONS = "urn:ietf:params:xml:ns:netconf:notification:1.0"
_SUBSCRIBERS = 4
_STAY_S = 8
_PING_COUNT = 5
_SCRAPE_S = 15
_BUSY_TAGS = ("in-use", "lock-denied")

_POLLS = "polls of status, diagnosis and the controller's metrics"
_READS = "other REST reads"
_SCRAPES = "scrapes of a box"
_SESSIONS = "NETCONF sessions"
_ABANDONED = "NETCONF sessions dropped with a lock and an edit"
_NETCONF_EDITS = "direct edits over NETCONF"
_GNMI_EDITS = "direct edits over gNMI"
_LEFT = "gNMI subscribers that left"
_RESET = "gNMI subscribers that stalled and were cut off"
_PINGS = "pings answered"
ACTIVITIES = (
    _POLLS,
    _READS,
    _SCRAPES,
    _SESSIONS,
    _ABANDONED,
    _NETCONF_EDITS,
    _GNMI_EDITS,
    _LEFT,
    _RESET,
    _PINGS,
)

_SUBSCRIPTIONS = (
    Subscription("/interfaces/interface[name=*]/oper-status", Mode.ON_CHANGE),
    Subscription("/interfaces/interface[name=*]/statistics", Mode.SAMPLE, interval_s=2),
    Subscription("/interfaces/interface[name=*]/state/counters/in-octets", Mode.SAMPLE, interval_s=1),
    Subscription("/hardware"),
)


def _interface(port: str, content: str = "") -> str:
    return (
        f'<interfaces xmlns="{_INTERFACES}"><interface><name>{port}</name>{content}</interface></interfaces>'
    )


def _describe(target: str, port: str, text: str) -> str:
    config = _interface(port, f"<description>{text}</description>")
    return f"<edit-config><target><{target}/></target><config>{config}</config></edit-config>"


class _Clients:
    def __init__(self, site: Site, ledger: Ledger) -> None:
        self._site = site
        self._ledger = ledger
        self._notes = (f"direct edit {serial}" for serial in itertools.count(1))

    async def poll(self, _dice: random.Random) -> None:
        site = self._site
        if site.is_up(CONTROLLER):
            with site.asking(CONTROLLER, _POLLS):
                await site.get("status")
                await site.get("diagnose")
                (await site.api.get(site.api.base_url.copy_with(path="/metrics"))).raise_for_status()

    async def browse(self) -> None:
        site, dice = self._site, self._site.dice("browser")
        whole = ("verify", "drift", "audit", "history", "jobs", "map", "congestion", "cables/check")
        of_a_box = ("ports", "links", "voqs", "qos", "routes", "neighbors", "reachability", "alarms")
        paths = deal(dice, (*whole, *(f"show/{table}" for table in of_a_box)))

        async def one() -> None:
            path, box = next(paths), dice.choice(site.ncps)
            if site.is_up(CONTROLLER):
                with site.asking(CONTROLLER, _READS):
                    response = await site.api.get(path, params={} if path in whole else {"box": box})
                    # A box that is away, or has only just returned, cannot be shown.
                    if path in whole or response.status_code != httpx.codes.CONFLICT:
                        response.raise_for_status()

        await site.repeat(dice, 3, one)

    async def scrape(self) -> None:
        """Each box in turn, spread over the interval as Prometheus does, on connections that stay open."""
        site, dice = self._site, self._site.dice("scraper")
        names, login = itertools.cycle(site.boxes), httpx.BasicAuth(**site.login)
        tls = ssl.create_default_context(cafile=site.inventory["ca"])
        async with httpx.AsyncClient(auth=login, verify=tls, timeout=TIMEOUT_S, trust_env=False) as scraper:

            async def one() -> None:
                if site.is_up(name := next(names)):
                    with site.asking(name, _SCRAPES):
                        url = "https://{host}:{metrics_port}/metrics".format(**site.boxes[name])
                        (await scraper.get(url)).raise_for_status()

            await site.repeat(dice, _SCRAPE_S / len(site.boxes), one)

    async def _edit(self, end: str, activity: str, write: Callable[[str], Awaitable[object]]) -> None:
        note, allowed = next(self._notes), self._ledger.descriptions
        allowed[end].add(note)
        try:
            await write(note)
        except (RpcRefused, GnmiError) as error:
            if error.tag not in _BUSY_TAGS:
                raise
            allowed[end].remove(note)
            self._site.counts["direct edits refused during a rollout"] += 1
        else:
            allowed[end] = {note}
            self._site.counts[activity] += 1

    async def netconf(self, dice: random.Random) -> None:
        """Checks the last edit of a port before making the next, so that every one is checked."""
        site, box, port, abandon = self._site, dice.choice(self._site.ncps), "eth36", dice.random() < 0.3
        if not site.is_up(box):
            return
        with site.asking(box, _SESSIONS), closing(await site.netconf(box)) as session:
            await session.call(f'<create-subscription xmlns="{_NOTIFICATIONS}"/>')
            reply = await session.call(f'<get><filter type="subtree">{_interface(port)}</filter></get>')
            self._ledger.saw_description(f"{box}:{port}", reply.findtext(f".//{{{_INTERFACES}}}description"))
            await self._edit(
                f"{box}:{port}", _NETCONF_EDITS, lambda note: session.call(_describe("running", port, note))
            )
            await site.pause(dice, 2)
            await (self._abandon(session, port) if abandon else session.call("<close-session/>"))

    async def _abandon(self, session: NetconfClient, port: str) -> None:
        """The ledger does not allow this edit, so it is found if a later commit takes it along."""
        try:
            await session.call("<lock><target><candidate/></target></lock>")
            await session.call(_describe("candidate", port, "abandoned"))
        except RpcRefused as error:
            if error.tag not in _BUSY_TAGS:
                raise
        else:
            self._site.counts[_ABANDONED] += 1

    async def gnmi_set(self, dice: random.Random) -> None:
        site, box, port = self._site, dice.choice(self._site.ncps), "eth35"
        path = f"/interfaces/interface[name={port}]/description"
        if site.is_up(box):
            with site.asking(box):
                async with site.gnmi(box) as client:
                    self._ledger.saw_description(f"{box}:{port}", await client.get(path))
                    await self._edit(
                        f"{box}:{port}", _GNMI_EDITS, lambda note: client.set(update=[(path, note)])
                    )

    async def subscribe(self, dice: random.Random) -> None:
        site, box, abrupt = self._site, dice.choice(list(self._site.boxes)), dice.random() < 0.4
        wanted = [dice.choice(_SUBSCRIPTIONS)]
        if not site.is_up(box):
            return
        with site.asking(box, _RESET if abrupt else _LEFT):
            async with AsyncExitStack() as stack:
                relay = Relay(site.boxes[box]["host"], site.boxes[box]["gnmi_port"])
                client = await stack.enter_async_context(
                    site.gnmi(box, await relay.open() if abrupt else None)
                )
                stream = await stack.enter_async_context(aclosing(client.subscribe(wanted)))
                stack.callback(relay.cut)
                await anext(stream)
                relay.stall()
                if abrupt:
                    await site.pause(dice, _STAY_S)
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(site.scaled_s(dice, _STAY_S)):
                        async for _ in stream:
                            pass

    async def ping(self, dice: random.Random) -> None:
        """Faults lose some, so only the pings at the end must all arrive."""
        source, destination = (f"{ncp}:eth34" for ncp in dice.sample(self._site.ncps, 2))
        answered = await self._site.ping(source, destination, _PING_COUNT)
        self._site.counts[_PINGS] += answered
        self._site.counts["pings lost"] += _PING_COUNT - answered


def actors(site: Site, ledger: Ledger) -> Iterator[Coroutine[None, None, None]]:
    clients = _Clients(site, ledger)
    yield clients.browse()
    yield clients.scrape()
    repeated = [(clients.poll, 5), (clients.netconf, 1), (clients.gnmi_set, 3), (clients.ping, 10)]
    for number, (act, gap_s) in enumerate(repeated + [(clients.subscribe, 2)] * _SUBSCRIBERS):
        dice = site.dice(f"client {number}")
        yield site.repeat(dice, gap_s, partial(act, dice))
