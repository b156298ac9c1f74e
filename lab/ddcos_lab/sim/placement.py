"""Turns `NAME,key=value,...` into jobs on a snapshot's ports."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted, suggest
from ddcos.fabric.intent.selectors import expand_all
from ddcos_lab.sim import quantities
from ddcos_lab.sim.framing import first_ncp
from ddcos_lab.sim.messages import class_of_dscp
from ddcos_lab.sim.servers import SiteServers
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.traffic import MAX_START_US, PlacedJob, Traffic
from ddcos_lab.sim.workloads import WORKLOADS
from ddcos_lab.sim.workloads.listed import read_flows
from ddcos_lab.sim.workloads.options import JobArgs, Key, Option, keys_of

ROCE_DSCP = 26
MAX_JOBS = 64

COMMON_KEYS = {
    key.name: key
    for key in (
        Key("hosts", int, Option("how many ports it takes", 2), None),
        Key("first", int, Option("the first of them, counted from 1"), 1),
        Key("on", str, Option("the ports or servers, in order, such as ncp-1-[1-2]:eth[1-8],gpu-009"), None),
        Key("class", str, Option("a traffic class, by name or index"), None),
        Key("start", float, Option("when it begins, in µs", 0, MAX_START_US, quantities.parse_us), 0),
        Key(
            "rate",
            float,
            Option("a limit for each flow, in Gb/s", 0.001, 100_000, quantities.parse_gbps),
            None,
        ),
    )
}
_COMMA_BEFORE_KEY = re.compile(r",\s*(?=[A-Za-z][\w-]*\s*=)")


@dataclass(frozen=True, slots=True)
class JobSpec:
    """One `--workload`, read but not yet placed."""

    name: str
    """A workload's, or a file's path."""
    common: dict[str, Any]
    own: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Placement:
    """What holds for every job that does not say otherwise."""

    hosts: int | None = None
    on: str | None = None
    tenant: str | None = None
    seed: int = 0
    summed: bool = False


def read_requests(texts: Sequence[str], size: str | None = None, ports: int | None = None) -> list[JobSpec]:
    """`size` and `ports` go to each workload that has such a key and does not set it."""
    if not 1 <= len(texts) <= MAX_JOBS:
        raise BadInput(f"give --workload 1 to {MAX_JOBS} times; 'ddcos sim workloads' lists them")
    shared = {key: str(value) for key, value in (("size", size), ("ports", ports)) if value is not None}
    requests = [_read_request(text, shared) for text in texts]
    for key, flag in (("size", "--size"), ("ports", "--ports-per-host")):
        if key in shared and not any(key in request.own for request in requests):
            raise BadInput(
                f"{flag} means nothing to {requests[0].name}; see its keys in 'ddcos sim workloads'"
            )
    return requests


def _read_request(text: str, shared: dict[str, str]) -> JobSpec:
    name, *pairs = (part.strip() for part in _COMMA_BEFORE_KEY.split(text))
    own_keys = {}
    if (known := name.lower().replace("_", "-")) in WORKLOADS:
        name, own_keys = known, keys_of(WORKLOADS[known].generate)
    elif not (name == "-" or "." in name or "/" in name):
        raise BadInput(
            f"there is no workload {quoted(name)}; {suggest(name, WORKLOADS)} (or name a CSV file)"
        )
    given = {key: value for key, value in shared.items() if key in own_keys}
    for pair in pairs:
        key, _, value = pair.partition("=")
        given[key.strip().lower().replace("_", "-")] = value.strip()
    keys, request = COMMON_KEYS | own_keys, JobSpec(name, {}, {})
    for key, value in given.items():
        if key not in keys:
            raise BadInput(f"{name} has no key {quoted(key)}; {suggest(key, keys)}")
        try:
            read = value if keys[key].kind is str else keys[key].read(value)
        except ValueError as error:
            raise BadInput(f"{name}: {key} {quoted(value)} {error}") from None
        (request.own if key in own_keys else request.common)[key] = read
    return request


def place(snapshot: Snapshot, requests: Sequence[JobSpec], placement: Placement) -> list[PlacedJob]:
    first_ncp(snapshot)
    jobs, site = [], SiteServers(snapshot)
    for number, request in enumerate(requests):
        ports, servers = _choose_ports(snapshot, site, request, placement)
        if request.name in WORKLOADS:
            slowest = min(snapshot.ports[port].speed_gbps for port in ports)
            whole = [port for own in servers for port in own] or ports
            random = np.random.default_rng([placement.seed, 0, number])
            ask = JobArgs(len(whole), slowest, random, placement.summed, tuple(map(len, servers)))
            options = {key.replace("-", "_"): value for key, value in request.own.items()}
            try:
                traffic = WORKLOADS[request.name].generate(ask, **options)
            except BadInput as error:
                raise BadInput(f"{request.name}: {error}") from None
            used = np.array(whole[: sum(traffic.widths)])
            if servers:
                nics = " or ".join(map(str, sorted(set(ask.servers))))
                traffic.notes.append(f"The intent has {len(servers):,} servers there, with {nics} NICs up.")
            elif len(site.group(ports)) < len(ports):
                traffic.notes.append("These ports are not two whole servers, so the servers play no part.")
            chosen = placement.hosts or placement.on or {"hosts", "on"} & request.common.keys()
            if not chosen and len(used) < len(snapshot.ports):
                ends = " to ".join(snapshot.ports[port].endpoint for port in used[[0, -1]])
                traffic.notes.append(
                    f"On {len(used):,} ports, {ends}; --hosts, --on and --tenant choose others."
                )
            elif chosen and len(used) < len(ports):
                traffic.notes.append(
                    f"Only the first {len(used):,} of the {len(ports):,} ports make whole hosts or servers;"
                    " the rest stay idle."
                )
        else:
            traffic, used = read_flows(Path(request.name), snapshot, ports)
        common, traffic_class = request.common, _choose_class(snapshot, request, traffic)
        jobs.append(
            PlacedJob(
                request.name, traffic, used, traffic_class, common.get("start", 0), common.get("rate", np.inf)
            )
        )
    return jobs


def _choose_ports(
    snapshot: Snapshot, site: SiteServers, request: JobSpec, placement: Placement
) -> tuple[list[int], list[list[int]]]:
    """Also the whole servers among them, if there are two and one has several NICs."""
    on, count = request.common.get("on", placement.on), request.common.get("hosts", placement.hosts)
    ports = _select(snapshot, on) if on else list(range(len(snapshot.ports)))
    tenants = Counter(snapshot.ports[port].vrf or "default" for port in ports)
    tenant = placement.tenant
    if tenant and tenant not in tenants:
        raise BadInput(f"none of those ports is in a tenant {quoted(tenant)}; {suggest(tenant, tenants)}")
    generated = request.name in WORKLOADS
    if tenants and generated and not (tenant or on or count):
        tenant = tenants.most_common(1)[0][0]
    if tenant:
        ports = [port for port in ports if (snapshot.ports[port].vrf or "default") == tenant]
    servers = site.group(ports) if generated else []
    if not on and (usual := site.usual_kind(servers)):
        taken = {own[0] for own in usual}
        servers = [*usual, *(own for own in servers if count and own[0] not in taken)]
    ports = [port for own in servers for port in own] or ports
    ports = ports[request.common.get("first", 1) - 1 :]
    if len(ports) < (count or 2):
        raise BadInput(
            f"{request.name} asks for {count or 2:,} host ports, but only {len(ports):,} are up there; lower"
            f" {'first= or ' * ('first' in request.common)}--hosts, or use a larger fabric"
        )
    if generated and not (count or on or (placement.summed and WORKLOADS[request.name].sums)):
        count = WORKLOADS[request.name].usual_ports
    chosen = set(ports[:count])
    whole = [own for own in servers if chosen.issuperset(own)]
    return ports[:count], whole if 1 < len(whole) < sum(map(len, whole)) else []


def _select(snapshot: Snapshot, selectors: str) -> list[int]:
    """A box or a server stands for those of its ports that are up."""
    numbers, ports = snapshot.port_numbers(), []
    for name in expand_all(selectors.split("+")):
        ends = (str(port.endpoint) for port in snapshot.plan.names.ports([name]))
        if not (up := [numbers[end] for end in ends if end in numbers]):
            raise BadInput(f"{quoted(name)} has no host port that is up; leave it out")
        ports += up
    return list(dict.fromkeys(ports))


def _choose_class(snapshot: Snapshot, request: JobSpec, traffic: Traffic) -> int:
    qos = first_ncp(snapshot)[1]
    indexes = {each.name: each.index for each in qos.classes}
    if (wanted := request.common.get("class")) is None:
        return indexes.get(traffic.usual_class or "", class_of_dscp(qos, ROCE_DSCP))
    for each in qos.classes:
        if wanted in (each.name, str(each.index)):
            return each.index
    raise BadInput(f"{request.name}: the fabric has no class {quoted(wanted)}; {suggest(wanted, indexes)}")
