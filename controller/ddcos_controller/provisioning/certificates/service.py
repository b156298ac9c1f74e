"""Looks at each box's certificate in turn, has it renewed when due, and tells of those that will end."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from prometheus_client.core import GaugeMetricFamily, Metric

from ddcos.base.backoff import Backoff
from ddcos.base.errors import DdcosError
from ddcos.base.hostnames import Hostnames
from ddcos.security.pki import Authority
from ddcos_controller.inventory import Inventory, InventoryEntry, in_order
from ddcos_controller.provisioning.certificates.expiry import Expiry, expiry_alarms
from ddcos_controller.provisioning.certificates.own import OwnCertificates
from ddcos_controller.provisioning.certificates.probe import shown_certificates
from ddcos_controller.provisioning.certificates.renewal import Renewal, TrustChain
from ddcos_controller.provisioning.registry import Registry
from ddcos_controller.southbound.connections import Southbound
from ddcos_controller.southbound.driver import BoxRefused
from ddcos_controller.telemetry.alarms import Alarm

TICK_S = 1.0
SHORTEST_ROUND_S = 10.0
_LOOKS_PER_S = 2
_AT_ONCE = 16
_CLOCK_STEP_S = 60
_REFUSED_RETRY_S = 3600
"""Each refusal is an entry in the box's audit log."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Watched:
    entry: InventoryEntry
    hostname: str = ""
    chain: TrustChain | None = None
    expiries: tuple[Expiry, ...] = ()
    near: tuple[Expiry, ...] = ()
    """Those of `expiries` that were near at the last look."""
    problem: str = ""
    """Why the last renewal failed."""
    look_at_s: float = -math.inf
    retry_at_s: float = -math.inf
    """After a refusal, no renewal is tried before this."""
    after_refusal: Backoff = field(default_factory=lambda: Backoff(SHORTEST_ROUND_S, _REFUSED_RETRY_S))
    after_silence: Backoff = field(default_factory=lambda: Backoff(2 * TICK_S, _REFUSED_RETRY_S))
    looking: bool = False


class Certificates:
    def __init__(
        self,
        inventory: Inventory,
        southbound: Southbound,
        registry: Registry,
        leads: Callable[[], bool],
        hostnames: Callable[[], Hostnames],
    ) -> None:
        self.own = OwnCertificates(registry)
        self.alarms: list[Alarm] = []
        self._inventory = inventory
        self._leads = leads
        self._hostnames = hostnames
        self._renewal = Renewal(inventory, southbound, self.own.note_installed)
        self._boxes: dict[str, _Watched] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    def expiries(self) -> Iterator[Expiry]:
        """A box that has not answered since this replica started has none."""
        yield from self.own.expiries()
        for name in in_order(self._boxes):
            yield from self._boxes[name].expiries

    def not_moved(self) -> list[str]:
        """Boxes that were last seen to rest on a CA that has been replaced."""
        former = self.own.former
        return in_order(name for name, box in self._boxes.items() if box.chain and box.chain.rests_on(former))

    def metrics(self) -> Iterator[Metric]:
        family = GaugeMetricFamily(
            "ddcos_certificate_expiry_timestamp_seconds",
            "When a certificate that the controller depends on ends.",
            labels=["resource", "use"],
        )
        for each in self.expiries():
            family.add_metric([each.resource, each.use], each.certificate.expires.timestamp())
        yield family

    async def run(self) -> None:
        offset_s, authorities = time.time() - time.monotonic(), self.own.authorities
        self._boxes = {}
        async with asyncio.TaskGroup() as group:
            while True:
                before_s, offset_s = offset_s, time.time() - time.monotonic()
                afresh = abs(offset_s - before_s) > _CLOCK_STEP_S or authorities != self.own.authorities
                authorities = self.own.authorities
                for name, box in self._follow_inventory(afresh):
                    box.looking = True
                    group.create_task(self._look(name, box))
                self.own.follow_files()
                with contextlib.suppress(DdcosError):  # the store is away, or another replica was first
                    await self.own.renew(datetime.now(UTC))
                self._judge()
                await asyncio.sleep(TICK_S)

    def _follow_inventory(self, afresh: bool) -> Iterator[tuple[str, _Watched]]:
        """Yields the boxes whose turn has come."""
        entries, now_s = self._inventory.boxes, time.monotonic()
        self._boxes = {
            name: box
            if (box := self._boxes.get(name)) and box.entry.login == entry.login
            else _Watched(entry)
            for name, entry in entries.items()
        }
        for name, box in self._boxes.items():
            hostname = self._hostnames().of(name)
            if afresh or box.entry is not entries[name] or box.hostname != hostname:
                box.hostname = hostname
                box.entry, box.look_at_s, box.retry_at_s = entries[name], -math.inf, -math.inf
            if box.look_at_s <= now_s and not box.looking:
                yield name, box

    def _judge(self) -> None:
        """A box counts as of its last look, so that one which is about to be renewed raises nothing."""
        near = {name: box.near for name, box in self._boxes.items() if box.near}
        of_boxes = [each for name in in_order(near) for each in near[name]]
        self.alarms = list(expiry_alarms([*self.own.expiries(), *of_boxes], datetime.now(UTC)))

    async def _look(self, name: str, box: _Watched) -> None:
        round_s = max(SHORTEST_ROUND_S, len(self._boxes) / _LOOKS_PER_S)
        box.look_at_s = time.monotonic() + round_s
        try:
            async with self._turns:
                now = datetime.now(UTC)
                settled = await self._look_and_renew(name, box, now)
        finally:
            box.looking = False
        if box.chain:
            box.expiries = tuple(self._expiries(name, box.chain, box.problem))
            box.near = tuple(each for each in box.expiries if each.is_near(now))
        if settled:
            box.after_silence.reset()
        else:
            box.look_at_s = min(box.look_at_s, time.monotonic() + box.after_silence.next_s())

    async def _look_and_renew(self, name: str, box: _Watched, now: datetime) -> bool:
        """False if it is worth trying again soon."""
        entry, hostname = box.entry, box.hostname
        try:
            served, *rest = await shown_certificates(entry.host, entry.gnmi_port)
            chain = TrustChain(entry, served, tuple(rest))
        except (OSError, DdcosError, UnicodeError):
            box.problem = "the box does not answer"
            return False
        if not box.chain or box.chain.served != chain.served or box.retry_at_s == -math.inf:
            box.problem, box.retry_at_s = "", -math.inf
        box.chain, authority = chain, self._authority_of(chain)

        def is_due(chain: TrustChain) -> bool:
            misnamed = chain.is_signed_by(authority) and chain.served.is_misnamed(name, hostname)
            return misnamed or chain.needs_renewal(authority, now)

        former = self.own.former
        successor = self.own.authority if chain.rests_on(former) else None
        if not (successor or is_due(chain)):
            box.problem = ""
            return True
        # The leader renews in good time; any replica does when its own clock says that time is short.
        if not (self._leads() or any(each.is_near(now) for each in self._expiries(name, chain, ""))):
            return False
        if time.monotonic() < box.retry_at_s:
            return True
        try:
            if successor:
                box.chain = await self._renewal.move(name, entry, former, successor, now)
            else:
                box.chain = await self._renewal.renew(name, hostname, entry, authority, now)
        except DdcosError as error:
            if not isinstance(error, BoxRefused):
                box.problem = getattr(error, "reason", str(error))
                return False
            box.problem = error.reason
        if box.chain.rests_on(former) or (not successor and is_due(box.chain)):
            box.retry_at_s = time.monotonic() + box.after_refusal.next_s()
        else:
            box.problem = ""
            box.after_refusal.reset()
            log.info("the certificate of %s is valid until %s", name, box.chain.served.expires.date())
        return True

    def _authority_of(self, chain: TrustChain) -> Authority | None:
        return self.own.issuer_of(chain.served) or self.own.issuer_of(chain.client)

    def _expiries(self, name: str, chain: TrustChain, problem: str) -> Iterator[Expiry]:
        authority = self._authority_of(chain)
        failed = f"it cannot be renewed: {problem}"
        in_entry = "put a new one in the box's inventory entry"
        if renews := chain.is_signed_by(authority) or any(map(chain.served.is_signed_by, self.own.former)):
            remedy = failed
        else:
            remedy = (
                "put a new tls.crt and tls.key in the box's state folder, "
                "or give the controller its CA with 'ddcos certificates --ca-cert --ca-key'"
            )
        yield Expiry(name, "box", chain.served, remedy, renews)
        if anchor := chain.anchor:
            renews = bool(authority and authority.is_in(anchor))
            yield Expiry(name, "box CA", anchor, failed if renews else f"{in_entry}, as `ca`", renews)
        if client := chain.client:
            renews = bool(authority and authority.issued(client))
            yield Expiry(
                name, "client", client, failed if renews else f"{in_entry}, as `client_cert`", renews
            )
