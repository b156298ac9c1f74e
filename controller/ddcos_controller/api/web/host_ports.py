"""What is planned for some host ports and what was last heard of them, with no box asked."""

from collections.abc import Iterable

from pydantic import BaseModel, Field

from ddcos.fabric.plan.ports import PlannedPort
from ddcos.views.lldp import speaker_name
from ddcos_controller.scheduling.impact import JobMap
from ddcos_controller.telemetry.hosts import HostWatch, PortState


class PortSummary(BaseModel):
    box: str
    port: str
    state: PortState
    host: str | None = Field(description="As the intent names it, or else as it names itself.")
    host_addresses: list[str] = Field(description="The host's end of each of the port's subnets.")
    heard: list[str] = Field(description="Who speaks LLDP on it.")
    speed_gbps: int
    tenant: str | None
    description: str | None
    jobs: list[str]


def summaries(ports: Iterable[PlannedPort], hosts: HostWatch, jobs: JobMap) -> list[PortSummary]:
    return [
        PortSummary(
            box=planned.box,
            port=planned.name,
            state=port.state,
            host=port.host or None,
            host_addresses=[family.host for family in (planned.ipv4, planned.ipv6) if family],
            heard=list(map(speaker_name, port.speakers)),
            speed_gbps=planned.speed_gbps,
            tenant=planned.tenant or None,
            description=planned.description,
            jobs=jobs.ids([str(port.end)]),
        )
        for planned in ports
        if (port := hosts.port(planned.endpoint))
    ]
