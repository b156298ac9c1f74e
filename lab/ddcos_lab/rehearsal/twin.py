"""The real agents on virtual hardware, in the condition of a live fabric.

It has no management servers, recorder or BIRD, and its clock's loop never polls, so it can contact nothing.
"""

import asyncio
import base64
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from ddcos.allocated import HeldAllocation
from ddcos.base.errors import DdcosError
from ddcos.config import DataError
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.names import NamedTargets
from ddcos.fabric.plan.planner import Fabric, JobTenant
from ddcos.packets import bgp
from ddcos_agent.core.config import BoxConfig
from ddcos_agent.core.fabric.health import QUIET_S, START_UP_S
from ddcos_agent.northbound.configuration import box_config
from ddcos_agent.northbound.configuration.allocations import with_allocations
from ddcos_controller.intent.compile import compile_box
from ddcos_controller.intent.secrets import made_up_secrets
from ddcos_controller.scheduling.twin_model import Conditions, TwinJob, TwinPeer
from ddcos_lab.chaos.world import KEYS, ChaosFabric
from ddcos_lab.peering.peer import ModelledPeer

_BER = 1e-5
"""Stands for any errors that a live link has: enough for an agent to isolate it, if it can spare it."""
_NOTICE_S = 2.0
"""For agents to miss an NCP that was their next hop."""


class _SilentHost:
    def receive(self, frame: bytes) -> None:
        pass

    def carrier_changed(self, up: bool) -> None:
        pass


class Twin(ChaosFabric):
    def __init__(self, fabric: Fabric, conditions: Conditions, jobs: Sequence[TwinJob]) -> None:
        super().__init__(fabric, learning=conditions.learning_chips)
        self._conditions = conditions
        self._peers: list[tuple[Endpoint, ModelledPeer]] = []
        self._tenants = [JobTenant(job.tenant, _by_box(job.ports), job.uses) for job in jobs if job.tenant]
        self.configs = {name: self._with_jobs(name, config) for name, config in self.configs.items()}

    @property
    def plan(self) -> Fabric:
        """With the jobs' tenants."""
        return self.fabric.with_job_tenants(self._tenants) if self._tenants else self.fabric

    async def __aenter__(self) -> Self:
        conditions, rack = self._conditions, self.rack
        for name in conditions.dead_boxes:
            rack.power_off(name)
        for end in (*conditions.links_down, *conditions.ports_down):
            rack.cut(end)
        for end in conditions.links_with_errors:
            rack.set_ber(end, _BER)
        for end in conditions.silent_ports:
            rack.attach(end, _SilentHost())
        self._silence_next_hops()
        for name in self.configs:
            if name not in conditions.dead_boxes:
                await self.start_agent(name)
        await self.settle()
        for peer in conditions.peers:
            self._announce(peer)
        await self.settle()
        if conditions.links_with_errors:
            await self.converge()
        return self

    async def converge(self) -> None:
        await asyncio.sleep(START_UP_S + QUIET_S if self._conditions.links_with_errors else _NOTICE_S)
        await self.settle()

    async def apply(self, new: Fabric) -> list[str]:
        """New boxes are racked and cabled as planned. Returns what boxes have refused."""
        for port, peer in self._peers:
            # A modelled session would take any number, where a real one would not come up.
            sessions = planned.sessions if (planned := new.bgp(port.box)) else ()
            if (port.port, peer.address, peer.asn) not in {(s.port, s.address, s.asn) for s in sessions}:
                peer.stop()
        old, secrets, refusals = self.fabric, made_up_secrets(new.intent), []
        before = {**made_up_secrets(old.intent), **secrets}
        for name in [name for name in old.boxes if name not in new.boxes]:
            await self.stop_agent(name)
            self.rack.remove_box(name)
            del self.configs[name]
        self.fabric = new
        self.rack.extend(new)
        self._silence_next_hops()
        for name in (name for name in new.boxes_unlike(old) if name in new.boxes):
            document = compile_box(new, KEYS, name, secrets)
            if name in old.boxes and document == compile_box(old, KEYS, name, before):
                continue
            try:
                self.configs[name] = self._with_jobs(name, box_config(document, new.boxes[name].platform))
                if name not in old.boxes:
                    await self.start_agent(name)
                elif name in self.running:
                    await self.running[name].configure(self.configs[name])
            except (DataError, DdcosError) as error:
                refusals.append(f"{name} refuses its new configuration: {error}")
        if old.boxes.keys() - new.boxes.keys():  # until the others have forgotten them
            await asyncio.sleep(2 * new.intent.timers.grace_s)
        return refusals

    async def fail(self, targets: NamedTargets) -> None:
        for end in targets.ends:
            if not end.is_fabric or self.fabric.topology.peer(end):
                self.rack.cut(end)
        for name in targets.boxes:
            await self.power_off(name)

    def _with_jobs(self, box: str, config: BoxConfig) -> BoxConfig:
        jobs = (job for job in self._tenants if box in job.ports)
        held = [HeldAllocation(job.name, "", tuple(job.ports[box]), tuple(job.uses)) for job in jobs]
        return with_allocations(config, held) or config

    def _silence_next_hops(self) -> None:
        for text, addresses in self._conditions.silent_next_hops.items():
            end = Endpoint.parse(text)
            if end.box in self.fabric.boxes and end.port in self.fabric.host_ports(end.box):
                host = self.rack.host(end)
                own = {
                    version: each for version, each in host.config.addresses.items() if each not in addresses
                }
                host.reconfigure(
                    replace(host.config, addresses=own, aliases=host.config.aliases - {*addresses})
                )

    def _announce(self, live: TwinPeer) -> None:
        """Each path gets the rank that it has in the live fabric, since nothing else of it counts."""
        peer = ModelledPeer.on(self.rack.host(live.port), live.address, live.asn)
        self._peers.append((Endpoint.parse(live.port), peer))
        for paths in live.paths:
            leaving = (bgp.GRACEFUL_SHUTDOWN,) * (paths.local_preference == 0)
            attributes = bgp.PathAttributes(
                (live.asn,) * paths.as_path_length, paths.origin, paths.med, leaving
            )
            peer.announce(bgp.unpack_prefixes(base64.b64decode(paths.nlri), peer.address_bits), attributes)


def _by_box(ends: Iterable[str]) -> dict[str, list[str]]:
    ports = defaultdict(list)
    for box, port in map(Endpoint.parse, ends):
        ports[box].append(port)
    return dict(ports)
