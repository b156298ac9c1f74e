"""One search over everything that an operator may have a name or a number of."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_interface, ip_network
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from ddcos.allocated import is_job
from ddcos.base.errors import DdcosError
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.ids import Role
from ddcos.views.reading import ask
from ddcos_controller.assurance.selection import known_names
from ddcos_controller.provisioning.status import Standing
from ddcos_controller.scheduling.records import Allocation
from ddcos_controller.telemetry.hosts import HostWatch
from ddcos_controller.telemetry.service import Telemetry
from ddcos_controller.telemetry.view import FabricView

MOST_HITS = 100
_MACS = "/ddcos-port:hosts/neighbor[port=*][address=*]/mac"

HitKind = Literal["box", "port", "server", "job", "rack", "serial", "tenant"]


class SearchHit(BaseModel):
    kind: HitKind = Field(description="`serial` is a box that has no name yet.")
    name: str = Field(
        description="A slot, an endpoint, or the name of a server, job, rack, serial or tenant."
    )
    matched: str = Field(description="What was found, such as `address 10.64.0.1`.")
    exact: bool


class SearchResult(BaseModel):
    total: int
    hits: list[SearchHit] = Field(description=f"The first {MOST_HITS}, exact ones first.")


class Label(NamedTuple):
    """One of the texts that a thing goes by."""

    kind: HitKind
    name: str
    what: str
    text: str | None


def box_labels(plan: Fabric, standings: Iterable[Standing], addresses: Mapping[str, str]) -> Iterator[Label]:
    """`addresses` has those of the inventory."""
    for name in plan.boxes:
        plate = plan.topology.nameplates[name]
        yield Label("rack", plate.rack or "", "rack", plate.rack)
        yield Label("box", name, "slot", name)
        yield Label("box", name, "host name", plate.hostname)
        yield Label("box", name, "management address", plate.management_address or addresses.get(name))
    for row in standings:
        if row.name in plan.boxes and row.state != "retired":
            yield Label("box", row.name or "", "serial", row.serial)
        elif row.serial:
            yield Label("serial", row.serial, f"{row.state} serial", row.serial)


def host_labels(plan: Fabric, hosts: HostWatch) -> Iterator[Label]:
    named = (tenant.name for tenant in plan.intent.tenants if not is_job(tenant.name))
    yield from (Label("tenant", name, "tenant", name) for name in named)
    for planned in plan.all_host_ports():
        end, port = f"{planned.box}:{planned.name}", hosts.port(planned.endpoint)
        server, _, nic = (port.host if port else "").partition(":")
        yield Label("server", server, "server", server)
        if nic:
            yield Label("port", end, "NIC", f"{server}:{nic}")
        for family in filter(None, (planned.ipv4, planned.ipv6)):
            yield Label("port", end, "host's address", family.host)
            yield Label("port", end, "gateway", family.ncp)


def optic_labels(serials: Mapping[str, Mapping[str, str]]) -> Iterator[Label]:
    for box, cages in serials.items():
        yield from (Label("port", f"{box}:{cage}", "optic", serial) for cage, serial in cages.items())


def mac_address(query: str) -> str | None:
    """As boxes write it, if the query is a whole one in any usual notation."""
    digits = re.sub("[-:.]", "", query.strip().lower())
    return bytes.fromhex(digits).hex(":") if re.fullmatch("[0-9a-f]{12}", digits) else None


async def mac_labels(telemetry: Telemetry) -> list[Label]:
    """Hosts' MACs are not streamed, so the NCPs are read."""
    ncps = [name for name in telemetry.view.live if name.startswith(Role.NCP)]
    read = await ask(telemetry.connect, ncps, lambda _, client: client.get_all([_MACS], data_type="state"))
    return [
        Label("port", f"{box}:{path.key('port')}", "MAC address", mac)
        for box, macs in read.found.items()
        for path, mac in macs.items()
    ]


def job_labels(jobs: Iterable[Allocation]) -> Iterator[Label]:
    return (Label("job", job.id, "ended job" if job.ended else "job", job.id) for job in jobs)


def search(view: FabricView, plan: Fabric, labels: Iterable[Label], query: str) -> SearchResult:
    wanted, hits = query.strip().lower(), dict[tuple[str, str], tuple[Label, bool]]()
    with suppress(ValueError):
        wanted = str(ip_address(wanted))

    def note(label: Label, exact: bool) -> None:
        if not hits.get(label[:2], (label, False))[1] and (exact or label[:2] not in hits):
            hits[label[:2]] = label, exact

    for label in labels if wanted else ():
        if label.text and wanted in (text := label.text.lower()):
            note(label, wanted == text)
    if wanted and not any(exact for _, exact in hits.values()):
        for label in (*_selected(view, plan, wanted), *_in_subnets(plan, wanted)):
            note(label, True)
    found = sorted(hits.values(), key=lambda hit: (not hit[1], hit[0].kind == "port"))
    return SearchResult(
        total=len(found),
        hits=[
            SearchHit(kind=label.kind, name=label.name, matched=f"{label.what} {label.text}", exact=exact)
            for label, exact in found[:MOST_HITS]
        ],
    )


def _selected(view: FabricView, plan: Fabric, selector: str) -> Iterator[Label]:
    """What a command would take it for: a port, a chip's links, a host list, a name without its domain."""
    try:
        found = known_names(view, plan).select([selector])
    except DdcosError:
        return
    yield from (Label("box", name, "slot", name) for name in found.boxes)
    for end in plan.topology.shortest(found.fabric_ports):
        yield Label("port", str(end), "fabric port", end.port)
    for port in found.host_ports:
        if ":" not in selector and (server := (view.host_name(port.endpoint) or "").partition(":")[0]):
            yield Label("server", server, "server", server)
        else:
            yield Label("port", str(port.endpoint), "host port", port.name)


def _in_subnets(plan: Fabric, text: str) -> Iterator[Label]:
    """The ports whose subnets hold an address, or overlap a prefix."""
    try:
        sought = ip_network(text, strict=False)
    except ValueError:
        return
    for port in plan.all_host_ports():
        family = port.ipv4 if sought.version == 4 else port.ipv6
        # Both addresses of a point-to-point subnet are labels already.
        if family and ("/" in text or family.prefix_length < sought.max_prefixlen - 1):
            network = ip_interface(family.ncp_interface).network
            if network.overlaps(sought):
                yield Label("port", str(port.endpoint), "subnet", str(network))
