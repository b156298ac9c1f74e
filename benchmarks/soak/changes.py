"""Operators who change the intent at the same time, and note each answer in the ledger.

They draw on a fixed number of ports, tenants and prefixes, so that the intent itself stays flat.
"""

import itertools
from collections.abc import Coroutine, Iterator
from typing import Any

import httpx

from benchmarks.soak import layout
from benchmarks.soak.ledger import FABRIC_MTU, Change, Ledger
from benchmarks.soak.site import CONTROLLER, Site, deal

_OPERATORS = 2
_GAP_S = 5
_PORTS = 32
_TENANTS = len(layout.TENANT_PORTS) // 2
_PREFIXES = 32
_MTUS = range(4200, 9000)
_CONFIRM_S = 30
_STALE_ATTEMPTS = 5
_REFUSALS = (400, 404, 409, 412, 422)

_PORT = "port edits applied"
_TENANT = "tenant edits applied"
_ROUTE = "route edits applied"
_FABRIC = "whole-fabric changes applied"
_ROLLBACK = "rollbacks applied"
_CONFIRMED = "trial changes confirmed"
_CANCELLED = "trial changes cancelled"
_REFUSED = "changes refused"
ACTIVITIES = (_PORT, _TENANT, _ROUTE, _FABRIC, _ROLLBACK, _CONFIRMED, _CANCELLED, _REFUSED)


class _Operator:
    def __init__(self, site: Site, ledger: Ledger, number: int) -> None:
        self._site = site
        self._ledger = ledger
        self._dice = site.dice(f"operator {number}")
        self._notes = (f"operator {number}, edit {serial}" for serial in itertools.count(1))
        ends = [f"{ncp}:eth{port}" for ncp in site.ncps for port in layout.EDITED_PORTS]
        self._ports = site.dice("ports").sample(ends, min(_PORTS, len(ends)))
        self._cancels = deal(self._dice, (False, True))

    async def work(self) -> None:
        small = (self._edit_port, self._edit_tenant, self._edit_route)
        rare = (self._edit_fabric, self._roll_back, self._try_out, self._ask_too_much)
        deck = deal(self._dice, (*small, *small, *rare))

        async def one() -> None:
            if self._site.is_up(CONTROLLER):
                with self._site.asking(CONTROLLER):
                    await next(deck)()

        await self._site.repeat(self._dice, _GAP_S, one)

    async def _send(self, activity: str, change: Change, method: str, path: str, **request: Any) -> Any:
        """Notes the answer, and returns its outcome or its problem."""
        counts = self._site.counts
        request.setdefault("params", {"allow_unreachable": self._dice.random() < 0.8})
        try:
            response = await self._site.api.request(method, path, **request)
            if response.status_code not in _REFUSALS:
                response.raise_for_status()
        except httpx.HTTPError:
            self._ledger.unanswered.append(change)
            counts["changes left unanswered"] += 1
            raise
        answer = response.json()
        match answer.get("state"):
            case None:
                counts[_REFUSED] += 1
            case "applied":
                self._ledger.applied.append((answer["revision"], change))
                counts[activity] += 1
                if answer["lagging"]:
                    counts["changes that a box had to catch up on"] += 1
            case "unchanged":
                self._ledger.unchanged.append((answer["revision"], change))
            case "reverted":
                counts[_CANCELLED] += 1
        return answer

    def _port_edit(self) -> tuple[Change, str, dict[str, object]]:
        end = self._dice.choice(self._ports)
        body = {"mtu": self._dice.choice(_MTUS), "description": next(self._notes)}
        return Change({(setting, end): value for setting, value in body.items()}), f"ports/{end}", body

    async def _edit_port(self) -> None:
        change, path, body = self._port_edit()
        await self._send(_PORT, change, "PATCH", path, json=body)

    async def _ask_too_much(self) -> None:
        change, path, body = self._port_edit()
        await self._send(_PORT, change, "PATCH", path, json=body | {"speed": "800g"})

    async def _try_out(self) -> None:
        change, path, body = self._port_edit()
        answer = await self._send(_PORT, change, "PATCH", path, json=body, params={"confirm_s": _CONFIRM_S})
        if answer.get("state") == "pending":
            decision = {"revision": answer["revision"], "cancel": next(self._cancels)}
            await self._send(_CONFIRMED, change, "POST", "confirm", params=decision)

    async def _edit_tenant(self) -> None:
        number = self._dice.randrange(_TENANTS)
        name, members = f"tenant-{number}", self._dice.sample(self._site.ncps, 2)
        if self._dice.random() < 0.25:
            await self._send(_TENANT, Change({("tenant", name): None}), "DELETE", f"tenants/{name}")
        else:
            ports = tuple(f"{ncp}:eth{2 * number + self._dice.randint(1, 2)}" for ncp in members)
            change = Change({("tenant", name): ports})
            await self._send(_TENANT, change, "PUT", f"tenants/{name}", json={"ports": ports})

    async def _edit_route(self) -> None:
        prefix = f"10.200.{self._dice.randrange(_PREFIXES)}.0/24"
        if self._dice.random() < 0.25:
            await self._send(_ROUTE, Change({("route", prefix): None}), "DELETE", f"routes/{prefix}")
        else:
            via = f"{self._dice.choice(self._site.ncps)}:eth{self._dice.choice(layout.ROUTE_PORTS)}"
            change = Change({("route", prefix): via})
            await self._send(_ROUTE, change, "PUT", f"routes/{prefix}", json={"via": [via]})

    async def _edit_fabric(self) -> None:
        mtu = self._dice.choice(_MTUS)
        options = {"allow_unreachable": True}
        for _ in range(_STALE_ATTEMPTS):
            read = (await self._site.api.get("intent")).raise_for_status()
            intent, base = read.json(), {"If-Match": read.headers["ETag"]}
            intent["hosts"]["mtu"] = mtu
            change = Change({FABRIC_MTU: mtu})
            answer = await self._send(
                _FABRIC, change, "PUT", "intent", json=intent, headers=base, params=options
            )
            if answer.get("status") != httpx.codes.PRECONDITION_FAILED:
                return

    async def _roll_back(self) -> None:
        recent, steps = [1, *(revision for revision, _ in self._ledger.applied)], self._dice.randint(2, 5)
        revision = recent[-steps:][0]
        options = {"allow_unreachable": self._dice.random() < 0.8, "force": True}
        await self._send(_ROLLBACK, Change(back_to=revision), "POST", f"rollback/{revision}", params=options)


def actors(site: Site, ledger: Ledger) -> Iterator[Coroutine[None, None, None]]:
    for number in range(_OPERATORS):
        yield _Operator(site, ledger, number).work()
