"""Finds and isolates the uplinks through which an NCP's cells are lost, when only the far side could know.

Chips that learn reachability carry no messages between neighbours, so an NCF cannot tell an NCP of errors
that it receives, or of cells that it loses. The NCP finds out by experiment:

    watch     a few probes at each keepalive, to peers taken at random
    measure   after a loss, many, to a few witnesses. Loss on the way to a minority is those peers' business
    narrow    isolate a part of the uplinks; if the loss ends, go on with the parts of that part
    confirm   the loss must return with the suspects, and end without them again

The verdict holds for a time that doubles with each repeat, or until the link loses carrier, as in a repair.
The floor applies to trials and verdicts as it does to links with errors.

A chip that loses cells harms every NCP, but once the witnesses avoid it nobody else can measure it. So an NCP
that has isolated all its links to a chip accuses it before its pod, and all avoid a chip that two accuse.
"""

import math
from collections.abc import Generator, Iterator

from ddcos.base.masks import mask_of, members
from ddcos.sdk.tables import LinkSet
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.context import NEVER, Context
from ddcos_agent.core.fabric.health import capacity_floor
from ddcos_agent.core.fabric.links import Links
from ddcos_agent.core.fabric.probes import Measurement, PeerStanding, Probe, Prober
from ddcos_agent.core.fabric.roll_call import FRESH_S, RollCall
from ddcos_agent.core.fabric.side import ACTIVATION_S, FabricSide
from ddcos_agent.core.fabric.wiring import bundles
from ddcos_agent.core.programmer import Programmer

WATCHED_PEERS = 2
WATCH_BURST = 4
WITNESSES = 4
ROUND_S = 0.1
ROUND_PROBES = 32
MOST_PROBES = 1600
ENOUGH_LOST = 24
LEAST_LOST = 8
"""Of `MOST_PROBES`, which is one cell in 7,000. Less than that is left to alarms."""
EXPECTED_LOST = 20
"""A trial is clean after so many probes that this many would have been lost. Half the loss still shows."""
SILENT_ROUNDS = 10
HOLD_SOAKS = 3
MOST_DOUBLINGS = 3
YIELD_S = 1.0
ACCUSERS = 2
"""One alone may be wrong: the fault may be in its own cables."""

_Steps = Generator[float, None, None]
"""It yields the seconds until it wants to go on."""


class _Inconclusive(Exception):
    """The witnesses stopped answering."""


class LossSearch:
    def __init__(
        self, context: Context, programmer: Programmer, config: BoxConfig, fabric: FabricSide, link_count: int
    ) -> None:
        self._context = context
        self._programmer = programmer
        self._links: Links = fabric.links
        self._count = link_count
        self.prober = Prober(context, config, self._standing, self._questioned, self._answered)
        self._roll_call = RollCall(context, self._peers, self._call)
        fabric.vouches = lambda kept: self._roll_call.vouches(self._planes(kept))
        self._watch = Measurement()
        self._was_answered = False
        self._unfit: set[int] = set()
        """Peers that last said that they are impaired. They are asked only whether they still are."""
        self._steps: _Steps | None = None
        self._step_s = self._start_s = NEVER
        self._not_before_s = -NEVER
        self._experimenting = False
        self._avoided: dict[int, float] = {}
        """By link, until when."""
        self._verdict: LinkSet = 0
        """This NCP's own findings among `_avoided`."""
        self._last_verdict: LinkSet = 0
        self._repeats = self._failures = 0
        self._accusers: dict[int, dict[int, float]] = {}
        """By chip and by peer, until when."""
        self.configure(config)

    def configure(self, config: BoxConfig) -> None:
        self._config = self.prober.config = config
        self._chips = {each.switch_id: each.links for each in bundles(config, self._count) if each.above}

    @property
    def busy(self) -> bool:
        return self._steps is not None

    @property
    def due_s(self) -> float:
        own_s = self._step_s if self._steps else max(self._start_s, self._not_before_s)
        return min(own_s, self._roll_call.due_s, *self._avoided.values())

    def keepalive_timer(self) -> None:
        last, self._watch = self._watch, Measurement()
        if self._was_answered and not last.answers:
            self._start_in(0)
        self._was_answered = False
        if self._links.working and not (self._steps or self._impaired):
            for peer in self._some(self._peers(), WATCHED_PEERS):
                if peer in self._unfit:
                    self.prober.ask(peer)
                else:
                    self.prober.ask(peer, WATCH_BURST, self._watch)
                    self._was_answered = bool(last.answers)

    def process(self) -> None:
        links, now_s = self._links, self._context.now_s
        if self._avoided:
            self._release(now_s)
        if not self._steps and max(self._start_s, self._not_before_s) <= now_s:
            self._start_s = NEVER
            if links.working and not self._impaired:
                self._steps, self._step_s = self._search(), now_s
        if self._steps and self._step_s <= now_s:
            try:
                self._step_s = now_s + next(self._steps)
            except (StopIteration, _Inconclusive):
                self._stop()
        links.losing = mask_of(self._avoided)
        self._roll_call.process()

    def _release(self, now_s: float) -> None:
        lit = self._links.identified
        self._avoided = {link: at for link, at in self._avoided.items() if at > now_s and lit >> link & 1}
        if self._verdict & ~(avoided := mask_of(self._avoided)):
            self._verdict &= avoided
            self._start_in(ACTIVATION_S)

    def _start_in(self, delay_s: float) -> None:
        if not self._steps:
            self._start_s = min(self._start_s, self._context.now_s + delay_s)
            self._context.dirty = True

    def _stop(self) -> None:
        self._steps, self._experimenting, self._links.on_trial = None, False, 0
        self._context.dirty = True

    # What peers say and are told

    def _peers(self) -> list[int]:
        """The NCPs whose ports this chip knows."""
        own = self._config.switch_id
        return [key.owner for key in self._programmer.tables.system_ports if key.owner != own]

    def _pod(self) -> list[int]:
        size = self._config.plan.ncp_slots * self._config.plan.switch_ids_per_ncp
        return [peer for peer in self._peers() if peer // size == self._config.switch_id // size]

    def _some(self, peers: list[int], count: int) -> list[int]:
        return [peers.pop(int(self._context.fraction() * len(peers))) for _ in range(min(count, len(peers)))]

    def _call(self, peer: int) -> None:
        self.prober.ask(peer, copies=2, experimenting=self._experimenting)

    def _planes(self, links: LinkSet) -> int:
        return mask_of(place for place, own in enumerate(self._chips.values()) if own & links)

    @property
    def _impaired(self) -> bool:
        links = self._links
        return bool(links.working & (links.errored | links.losing))

    def _standing(self) -> PeerStanding:
        now_s = self._context.now_s
        accused = tuple((chip, math.ceil(max(0, at - now_s))) for chip, at in self._accused().items())
        planes = self._planes(self._links.working).to_bytes(len(self._chips) // 8 + 1, "little")
        return PeerStanding(planes, self._experimenting, self._impaired, accused)

    def _accused(self) -> dict[int, float]:
        usable = self._links.available & ~self._links.errored
        return {
            chip: max(self._avoided[link] for link in members(links & self._verdict))
            for chip, links in (self._chips.items() if self._verdict else ())
            if links & self._verdict and not links & usable & ~self._verdict
        }

    def _questioned(self, question: Probe, missed: int) -> None:
        if question.experimenting:
            self._yield_to(question.source)
        if question.news:
            self.prober.ask(question.source, copies=3)
        if missed and not question.experimenting:
            self._start_in(0)

    def _answered(self, peer: int, standing: PeerStanding) -> None:
        # It may be about to leave a plane too. The lower goes first, or each could leave the other's last.
        undecided = standing.impaired and peer < self._config.switch_id
        self._roll_call.heard(peer, 0 if undecided else int.from_bytes(standing.planes, "little"))
        (self._unfit.add if standing.impaired else self._unfit.discard)(peer)
        if standing.experimenting:
            self._yield_to(peer)
        if self._watch.lost.pop(peer, 0):
            self._start_in(0)
        now_s = self._context.now_s
        for chip, left_s in standing.accused:
            if chip in self._chips:
                accusers = self._accusers.setdefault(chip, {})
                new = accusers.get(peer, -NEVER) < now_s
                accusers[peer] = now_s + min(left_s, self._hold_s(MOST_DOUBLINGS))
                if new and not self._condemn(chip):
                    # One more is needed. The wait keeps a whole pod from trying at once.
                    self._start_in(0.25 * len(self._pod()) * self._context.fraction())

    def _yield_to(self, peer: int) -> None:
        """Of two that experiment at once, the lower goes on."""
        if self._experimenting and peer > self._config.switch_id:
            return
        if self._steps:
            self._stop()
            self._start_in(0)
        resume_s = self._context.now_s + YIELD_S * (1 + self._context.fraction())
        self._not_before_s = max(self._not_before_s, resume_s)

    def _live_accusers(self, chip: int) -> dict[int, float]:
        return {peer: at for peer, at in self._accusers.get(chip, {}).items() if at > self._context.now_s}

    def _condemn(self, chip: int) -> bool:
        ends = [*self._live_accusers(chip).values(), *filter(None, [self._accused().get(chip)])]
        if len(ends) < ACCUSERS:
            return False
        self._avoided |= dict.fromkeys(members(self._chips[chip] & self._links.identified), max(ends))
        self._stop()
        self._start_s = NEVER
        return True

    # The experiment

    def _hold_s(self, doublings: int) -> float:
        return HOLD_SOAKS * self._config.timers.soak_s * (1 << min(doublings, MOST_DOUBLINGS))

    def _search(self) -> _Steps:
        unfit = self._unfit | {peer for chip in self._accusers for peer in self._live_accusers(chip)}
        pod = self._pod()
        # Only cells for other pods cross the spines.
        for peers in (pod, sorted(set(self._peers()) - set(pod))):
            witnesses = self._some([peer for peer in peers if peer not in unfit], WITNESSES)
            seen = yield from self._measure(witnesses, MOST_PROBES, ENOUGH_LOST)
            lossy = [peer for peer in seen.sent if seen.lost[peer] > 1]
            if seen.lost.total() >= LEAST_LOST and 2 * len(lossy) > len(seen.sent):
                break
        else:
            self._not_before_s = self._context.now_s + self._config.timers.interval_s
            return
        share = sum(seen.lost[peer] for peer in lossy) / sum(seen.sent[peer] for peer in lossy)
        probes = math.ceil(EXPECTED_LOST / share)
        self._experimenting = True
        hints = [self._last_verdict, *(self._chips.get(chip, 0) for chip in self._accusers)]
        hints = [links for each in hints if (links := each & self._links.working)]
        found = yield from self._narrow([*hints, *self._parts(self._links.working)], lossy, probes)
        if (
            found
            and (yield from self._cures(0, lossy, probes)) is False
            and (yield from self._cures(found, lossy, probes))
        ):
            self._convict(found)
        else:
            self._not_before_s = self._context.now_s + self._hold_s(self._failures)
            self._failures += 1

    def _narrow(
        self, parts: list[LinkSet], witnesses: list[int], probes: int
    ) -> Generator[float, None, LinkSet]:
        """The smallest part without which nothing is lost, or 0."""
        for part in dict.fromkeys(parts):
            cured = yield from self._cures(part, witnesses, probes)
            if cured is not False:
                smaller = yield from self._narrow(list(self._parts(part)), witnesses, probes)
                if smaller or cured:
                    return smaller or part
        return 0

    def _parts(self, links: LinkSet) -> Iterator[LinkSet]:
        """Thirds of the boxes, so that most planes stay; within a box its chips, then cables and links."""
        chips = {chip: own & links for chip, own in self._chips.items() if own & links}
        boxes: dict[str, LinkSet] = {}
        for chip, own in chips.items():
            name = self._config.plan.box_name(chip)
            boxes[name] = boxes.get(name, 0) | own
        units = list(boxes.values())
        size = -(-len(units) // 3)
        if len(boxes) == 1:
            yield from chips.values() if len(chips) > 1 else ()
            units = [1 << link for link in members(links)]
            size = 1 << max(0, (len(units) - 1).bit_length() - 1)
        for first in range(0, len(units), size) if len(units) > 1 else ():
            yield sum(units[first : first + size])

    def _cures(self, part: LinkSet, witnesses: list[int], probes: int) -> Generator[float, None, bool | None]:
        """Whether nothing is lost without these links; None if the box cannot spare them."""
        links, context = self._links, self._context
        floor = capacity_floor(self._config.min_capacity, links.uplinks)
        if ((links.working | links.on_trial) & ~part).bit_count() < floor:
            return None
        links.on_trial = part
        deadline_s = context.now_s + FRESH_S + ACTIVATION_S
        while True:
            self._announce(witnesses)
            yield ROUND_S
            if not links.offered & part and not links.opening:
                break
            if context.now_s > deadline_s:
                links.on_trial = 0
                return None
        seen = yield from self._measure(witnesses, probes, 2)
        if seen.lost.total() < 2 and seen.sent.total() < probes:
            self._not_before_s = context.now_s + self._hold_s(0)
            raise _Inconclusive
        return seen.lost.total() < 2

    def _announce(self, witnesses: list[int]) -> None:
        for peer in witnesses:
            self._call(peer)

    def _measure(self, peers: list[int], probes: int, losses: int) -> Generator[float, None, Measurement]:
        """Until so many have been sent, or lost, or the answers stop."""
        seen, silent = Measurement(), 0
        while peers and seen.sent.total() < probes and seen.lost.total() < losses and silent < SILENT_ROUNDS:
            before = seen.sent.total()
            for peer in peers:
                self.prober.ask(peer, ROUND_PROBES // len(peers), seen, 3, self._experimenting)
            yield ROUND_S
            silent = 0 if seen.sent.total() > before else silent + 1
        return seen

    def _convict(self, found: LinkSet) -> None:
        self._repeats = self._repeats + 1 if found & self._last_verdict else 0
        self._failures, self._last_verdict = 0, found
        self._verdict |= found
        self._avoided |= dict.fromkeys(members(found), self._context.now_s + self._hold_s(self._repeats))
        if accused := [chip for chip in self._accused() if self._chips[chip] & found]:
            for chip in accused:
                self._condemn(chip)
            for peer in self._pod():
                self.prober.ask(peer, copies=3, news=True)
