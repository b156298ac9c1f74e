"""Which figure stands in which cell of the manual's tables."""

from collections.abc import Mapping, Sequence

Rows = Mapping[str, Sequence[str | None]]
"""By a row's first cell, the source of each other: `PART/FIGURE` with wildcards, or None for text."""
PEER = "@peer"
"""Ends a source that means the peer's figure."""


def _pods(figure: str) -> list[str | None]:
    return [f"pod/pod{figure}", f"six_pods/six pods{figure}"]


def _zones(figure: str) -> list[str | None]:
    return [f"zones/zone{figure}", f"zones/four zones{figure}"]


def _modes(part: str, figure: str) -> list[str | None]:
    return [f"{part}/{figure.format(chips)}" for chips in ("learning", "programmed")]


def _beside_frr(side: str, figure: str) -> list[str | None]:
    return [f"frr/{side}, programmed chips: {figure}{PEER}", *_modes("frr", f"{side}, {{}} chips: {figure}")]


def _repair(event: str) -> list[str | None]:
    return _modes("repairs", f"pod, {{}} chips: {event}")


def _routes(figure: str) -> list[str | None]:
    return [f"routing/* scattered routes, {figure}", f"routing/* scattered routes, {figure}{PEER}"]


_PERFORMANCE: Rows = {
    "Ready": _pods(": ready"),
    "Memory": _pods(": memory"),
    "Threads": _pods(": threads"),
    "Idle CPU": _pods(": idle CPU"),
    "Changing one port": _pods(": a change to one port"),
    "Changing every NCP": _pods(": a change to every NCP"),
    "The same by NETCONF": ["rollout/*: a change to every NCP", None],
    "Cut link, programmed chips": _pods(", programmed chips: cut link"),
    "Lost NCF, programmed chips": _pods(", programmed chips: lost NCF, worst"),
    "One NCP's agent alone": [None, "six_pods/*, one agent alone: memory"],
    "800G, ready": _zones(": ready"),
    "800G, memory": _zones(": memory"),
    "800G, `verify`": _zones(": verify"),
    "A link with errors is isolated": _repair("a link with errors is isolated"),
    "An NCF is drained": _repair("an NCF is drained"),
    "A host moves": _repair("a host moves"),
    "A BGP route moves": _repair("a BGP route moves"),
    "A route's NCP loses power": _repair("a route's NCP loses power"),
    "Apart: cold start, CPU": _beside_frr("agents apart", "cold start, CPU"),
    "Of that, Python's imports": [None, *_modes("frr", "agents apart, {} chips: of that, *")],
    "Apart: memory": _beside_frr("agents apart", "memory (PSS)"),
    "Apart: cut link": [
        f"frr/agents apart, programmed chips: cut link, wall time{PEER}",
        None,
        "frr/agents apart, programmed chips: cut link, wall time",
    ],
    "Lab: cold start, CPU": [None, *_modes("frr", "whole lab, {} chips: cold start, CPU")],
    "Lab: memory": [None, *_modes("frr", "whole lab, {} chips: memory (PSS)")],
    "Border NCP, user CPU": _routes("border: user CPU"),
    "Border NCP, memory": _routes("border: memory"),
    "Each other NCP, more memory": ["routing/* scattered routes, another NCP: more memory", None],
    "Writing them through syncd, CPU": ["syncd/*0 routes: the agent's CPU", None],
    "Onto a pod's lab": ["routing/*, pod's lab: time", None],
    "Losing their next hop, pod": ["routing/a next hop *: repair", None],
    "A million, onto four NCPs": ["routing/*, small.yaml: time", None],
    "Start-up per box, 136 boxes against 14": ["pod/growth: start-up per box, * ÷ *"],
    "One more route, among 10,000 against 1,000": ["growth/growth: one more route, * ÷ *"],
    "Compiled to drain one link of six pods": ["growth/six pods: compiled to drain one link"],
    "Loading 1,000 routes over NETCONF": ["netconf/NETCONF load and commit, 1,000 routes"],
    "The same into Debian's netconfd": [f"netconf/NETCONF load and commit, 1,000 routes{PEER}"],
    "Programming a pod's ports through syncd": ["syncd/* system ports: requests"],
    "Pings lost with a border, learning chips": ["routing/*, learning chips: lost at power-off"],
    "Controller failover, leader killed": ["failover/failover: killed leader *"],
    "Provisioning a blank pod": ["ztp/blank pod: provisioned and verified"],
    "`preflight` of 128 servers": ["jobs/preflight of 128 servers, median *"],
    "Isolating 128 servers": ["jobs/isolating 128 servers, median *"],
    "Rehearsing a drain": ["jobs/rehearse of one drain"],
    "Collecting telemetry": ["telemetry/collector, * streams"],
    "TCP between real hosts, MTU 9,000": ["real_hosts/*: TCP, MTU 9,000"],
    "Simulating packets, two stages": ["sim/*: two-stage DDC, permutation"],
    "Flow model, six pods, all-to-all": ["sim/*: all-to-all, *"],
    "Soak: the controller's growth": ["soak/*: controller memory, growth*"],
    "Soak: the lab's growth": ["soak/*: lab memory, growth*"],
}
_README: Rows = {
    "Ready after": _PERFORMANCE["Ready"],
    "A change to every NCP": _PERFORMANCE["Changing every NCP"],
    "A cut link": (None, _PERFORMANCE["Cut link, programmed chips"][0]),
    **{row: _PERFORMANCE[row] for row in ("A link with errors is isolated", "A BGP route moves")},
}
PAGES = {"docs/performance.md": _PERFORMANCE, "README.md": _README}
