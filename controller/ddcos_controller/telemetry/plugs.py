"""What is plugged in where, from what the boxes see. `cables check` and the alarms share it."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ddcos.base.wording import natural
from ddcos.fabric.cabling.repair import Pair, Plugs, RepairStep, repair
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.planner import Fabric
from ddcos.views.lldp import HostMap, LldpCheck, LldpMatch, server_of, speaker_name
from ddcos.views.state import BoxState, LinkReading

_STEPS_TOLD = 3


def heard_on(plan: Fabric, link: LinkReading | None) -> Endpoint | None:
    """The far end of one link, as its chip sees it."""
    if not link or not link.carrier or link.peer_switch_id is None:
        return None
    far_port = link.peer_port or plan.ids.port_name(link.peer_switch_id, link.peer_link or 0)
    return Endpoint(plan.ids.box_name(link.peer_switch_id), far_port)


def fabric_plugs(
    plan: Fabric, links: Mapping[Endpoint, LinkReading], states: Mapping[str, BoxState]
) -> tuple[Plugs, set[Endpoint]]:
    """From links to cables: what is plugged in, and the ends that are heard but hear nothing.

    One end's word is enough, and a cable leads where most of its links do.
    """
    topology = plan.topology
    lit: dict[Endpoint, bool] = {}
    votes: defaultdict[Endpoint, Counter[Endpoint]] = defaultdict(Counter)
    for near, link in links.items():
        end = topology.cable_end(near)
        lit[end] = lit.get(end) or link.carrier
        if far := heard_on(plan, link):
            votes[end][_cable_end(plan, far)] += 1
    claims = {end: max(fars, key=fars.__getitem__) for end, fars in votes.items()}
    plugs, rx_silent = Plugs(), set()
    for end, far in claims.items():
        if far.box not in plan.boxes:
            plugs.join(end, plugs.add_outside(str(far)))
        elif far != end and claims.get(far) == end:
            plugs.join(end, far)
        elif far not in claims and far not in plugs.far and lit.get(far, True):
            plugs.join(end, far)
            # A blank box has no id to be heard by.
            if far in lit and states[end.box].about.box:
                rx_silent.add(far)
        else:
            plugs.join(
                end,
                plugs.add_outside(
                    str(far) if far != end and end in votes.get(far, ()) else f"a second {far}"
                ),
            )
    plugs.unknown.update(end for end, has_light in lit.items() if has_light and end not in plugs.far)
    for box in plan.boxes.keys() - states.keys():
        plugs.unknown.update(end for end in topology.cable_ends(box) if end not in plugs.far)
    return plugs, rx_silent


def _cable_end(plan: Fabric, link: Endpoint) -> Endpoint:
    if link.box in plan.boxes:
        return plan.topology.cable_end(link)
    return Endpoint(link.box, link.port.partition(".")[0])


def host_plugs(
    roster: HostMap,
    listed: Iterable[Endpoint],
    judged: Mapping[Endpoint, LldpCheck],
    dark: Container[Endpoint],
) -> tuple[list[Pair], Plugs]:
    """The cables that these listed ports should have, and what is known to be plugged in."""
    plugs = Plugs()
    hosts = {port: plugs.add_outside(roster.hosts[port]) for port in listed}
    for port, (verdict, _) in judged.items():
        if verdict in (LldpMatch.RIGHT, LldpMatch.SHARED):
            plugs.join(port, hosts[port])
    for fit in (LldpMatch.RIGHT, LldpMatch.UNSURE, None):
        for port, (verdict, speaker) in judged.items():
            if verdict is not LldpMatch.WRONG or speaker is None or port in plugs.far:
                continue
            homes = [
                home
                for home in roster.ports.get(server_of(speaker), ())
                if hosts[home] not in plugs.far and roster.fit(home, speaker) is fit
                if home not in judged or judged[home].verdict is not LldpMatch.UNSURE
            ]
            if homes:
                # Servers that change places keep their rails, as a rule.
                nic = roster.parts[port].nic if port in hosts else ""
                plugs.join(port, hosts[next((h for h in homes if roster.parts[h].nic == nic), homes[0])])
            elif fit is None and port in hosts:
                plugs.join(port, plugs.add_outside(speaker_name(speaker)))
    for port, host in hosts.items():
        plugs.unknown.update(
            end for end in ((host,) if port in dark else (port, host)) if end not in plugs.far
        )
    return list(hosts.items()), plugs


def shared_port(port: Endpoint, roster: HostMap, other: str) -> RepairStep:
    why = (
        f"both {roster.hosts[port]} and {other} are heard on {port}: there is a switch, or a wrong host name"
    )
    return RepairStep("remove", (str(port), other), why)


class Miscabling(NamedTuple):
    """Wrong cables that are put right together."""

    ports: list[Endpoint]
    """Those at which a plug is moved come first."""
    steps: list[RepairStep]

    @property
    def fix(self) -> str:
        if len(self.steps) > _STEPS_TOLD:
            return f"'ddcos cables check' gives the {len(self.steps):,} steps that put it right"
        return ", then ".join(step.fix for step in self.steps)


def tangles(wanted: Sequence[Pair], plugs: Plugs) -> Iterator[Miscabling]:
    """Wanted and plugged cables form paths and rings. Each that has a wrong cable in it is one tangle."""
    cables = {end: pair for pair in wanted if plugs.far.get(pair[0]) != pair[1] for end in pair}
    joined = defaultdict(list, {end: list(pair) for end, pair in cables.items()})
    for end, far in plugs.far.items():
        joined[end].append(far)
    done: set[Endpoint] = set()
    for start in cables:
        if start in done or start not in plugs.far:
            continue
        ends, waiting = {start}, [start]
        while waiting:
            for end in set(joined[waiting.pop()]) - ends:
                ends.add(end)
                waiting.append(end)
        done |= ends
        ordered = sorted(ends, key=lambda end: natural(str(end)))
        own = Plugs({e: plugs.far[e] for e in ordered if e in plugs.far}, plugs.unknown & ends, plugs.outside)
        steps = repair(list(dict.fromkeys(cables[end] for end in ordered if end in cables)), own).steps
        ports = {str(end): end for end in ordered if end not in plugs.outside}
        moved = [ports[name] for step in steps for name in step.ends if name in ports]
        if steps:
            yield Miscabling(list(dict.fromkeys([*moved, *ports.values()])), steps)
