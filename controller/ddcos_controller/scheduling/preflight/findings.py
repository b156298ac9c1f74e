"""What `preflight` finds, and the servers that it is about."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from pydantic import BaseModel, Field

from ddcos.fabric.plan.ports import PlannedPort


class Unfitness(enum.StrEnum):
    """Where `diagnose` has the same cause, it has the same name."""

    UNKNOWN = "unknown"
    NCP_DOWN = "ncp-down"
    LOST_CAPACITY = "lost-capacity"
    PORT_DOWN = "port-down"
    WRONG_HOST = "wrong-host"
    WRONG_SPEED = "wrong-speed"
    WRONG_TENANT = "wrong-tenant"
    WRONG_MTU = "wrong-mtu"
    WRONG_DSCP = "wrong-dscp"
    PAUSING_NIC = "pausing-nic"
    BIT_ERRORS = "bit-errors"
    SILENT = "silent"
    CHIP_FAULT = "chip-fault"


class PreflightFinding(BaseModel):
    resource: str = Field(description="A host port, or a box.")
    host: str | None = Field(description="The server; null for a fault between NCPs.")
    nic: str | None
    cause: Unfitness
    text: str
    fix: str
    unfit: bool = Field(
        description="The server would fail with any others too, until it is mended. A scheduler takes it out."
    )


class Candidates:
    """The servers that are asked about, and what has been found of them."""

    def __init__(self, servers: Mapping[str, Sequence[PlannedPort]]) -> None:
        self.servers = servers
        self.findings: list[PreflightFinding] = []
        self.notes: list[str] = []
        self.doubts: list[str] = []
        """What could not be seen, though it is no reason to hold a job."""
        self._server = {port.endpoint: name for name, ports in servers.items() for port in ports}
        self.by_ncp: dict[str, list[PlannedPort]] = {}
        for port in chain(*servers.values()):
            self.by_ncp.setdefault(port.box, []).append(port)
        self.in_motion = False
        """Whether a job is starting or ending on one of them."""
        self._faulty: set[object] = set()

    def sound(self, box: str | None = None) -> list[PlannedPort]:
        """Ports with no finding so far. A port gets only its first, from which others would follow."""
        ports = chain(*self.by_ncp.values()) if box is None else self.by_ncp[box]
        return [port for port in ports if port.system_port not in self._faulty]

    def sound_ncps(self) -> Iterator[str]:
        return (box for box in self.by_ncp if self.sound(box))

    def of_port(self, port: PlannedPort, cause: Unfitness, what: str, fix: str, unfit: bool = True) -> None:
        if port.system_port not in self._faulty:
            self._faulty.add(port.system_port)
            text = f"{port.host} on {port.endpoint} {what}" if port.host else f"{port.endpoint} {what}"
            self._add(str(port.endpoint), self._server[port.endpoint], rail(port), cause, text, fix, unfit)

    def of_ncp(self, box: str, cause: Unfitness, what: str, fix: str, unfit: bool = True) -> None:
        """One for each of its servers."""
        ports = self.sound(box)
        self._faulty.update(port.system_port for port in ports)
        for server in dict.fromkeys(self._server[port.endpoint] for port in ports):
            self._add(box, server, "", cause, f"{server} is on {box}, which {what}", fix, unfit)

    def of_fabric(self, box: str, text: str, fix: str, cause: Unfitness = Unfitness.CHIP_FAULT) -> None:
        self._add(box, None, "", cause, text, fix, False)

    def _add(
        self, resource: str, host: str | None, nic: str, cause: Unfitness, text: str, fix: str, unfit: bool
    ) -> None:
        self.findings.append(
            PreflightFinding(
                resource=resource, host=host, nic=nic or None, cause=cause, text=text, fix=fix, unfit=unfit
            )
        )


def rail(port: PlannedPort) -> str:
    return (port.host or "").partition(":")[2]
