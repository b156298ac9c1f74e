"""What each job's collectives get when all jobs send at once, by the flow-level model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ddcos.base.wording import natural
from ddcos.fabric.plan.places import HostName
from ddcos.fabric.plan.planner import Fabric
from ddcos_lab.rehearsal.observation import Observation
from ddcos_lab.sim.fluid import FlowModel

Rails = list[list[str]]
"""For each rail of a job, its ports in the order of its servers."""


class JobRates(NamedTuple):
    """The Gb/s of the slowest flow, which sets a collective's time. 0 if one has no way."""

    all_reduce: float
    all_to_all: float


def rails_of(plan: Fabric, ends: Sequence[str], working: set[str]) -> Rails:
    """The nth NIC of each server is on the nth rail. A rail with one working port carries nothing."""
    servers: defaultdict[object, list[tuple[str, str]]] = defaultdict(list)
    for end in ends:
        box, _, port = end.partition(":")
        host = plan.host_ports(box)[port].host
        name = HostName.parse(host) if host else HostName(end, "", "")
        servers[name[:2]].append((name.nic, end))
    rails: defaultdict[int, list[str]] = defaultdict(list)
    for nics in servers.values():
        for rail, (_, end) in enumerate(sorted(nics, key=lambda each: natural(each[0]))):
            rails[rail] += [end] * (end in working)
    return [ports for ports in rails.values() if len(ports) > 1]


def job_rates(seen: Observation, jobs: Mapping[str, Rails]) -> dict[str, JobRates]:
    """Every port of `jobs` must be up."""
    numbers, ports = seen.snapshot.port_numbers(), seen.snapshot.ports
    rails = [(job, [numbers[end] for end in rail]) for job, own in jobs.items() for rail in own]
    apart = {job for job, rail in rails if not _joined(seen.plan, {ports[port].vrf for port in rail})}
    rates = dict.fromkeys(apart, JobRates(0, 0))
    if not (rails := [(job, rail) for job, rail in rails if job not in apart]):
        return rates
    # The model knows nothing of tenants that use others, and those that do not are left out by now.
    snapshot = replace(seen.snapshot, ports=tuple(replace(port, vrf="") for port in ports))
    members = np.array([port for _, rail in rails for port in rail])
    owners = np.array([job for job, rail in rails for _ in rail])
    rail_numbers = np.repeat(np.arange(len(rails)), [len(rail) for _, rail in rails])
    model = FlowModel(snapshot, min(ports[port].mtu for port in members))
    ring = model.flows(members, np.concatenate([np.roll(rail, -1) for _, rail in rails])).flow_gbps
    mesh = model.all_to_all(members.tolist(), rails=rail_numbers).slowest_gbps[members]
    for job in dict(rails):
        rates[job] = JobRates(float(ring[owners == job].min()), float(mesh[owners == job].min()))
    return rates


def _joined(plan: Fabric, tenants: set[str]) -> bool:
    return all(plan.sharing.joins(one, other) for one in tenants for other in tenants)
