"""Operations that damage and repair the virtual hardware. All arguments are checked before any acts."""

from collections.abc import Sequence

from ddcos.base.errors import BadInput, Refused
from ddcos.base.wording import quoted
from ddcos.documents.problems import Malformed
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.platform.ids import IdPlan, Role
from ddcos.sdk.fib import make_page
from ddcos.sdk.forwarding import Forwarding
from ddcos.sdk.tables import BLOCK_TABLES, BlockKey, Table, Tables, Target, ToInterface, Write
from ddcos_agent.core.fabric.health import QUIET_S, START_UP_S
from ddcos_lab.control.server import LabCaller
from ddcos_lab.runtime.lab import Lab


def _resolve(lab: Lab, selector: str) -> list[Endpoint]:
    """Hosts are those of the intent. Boxes that are racked but not yet in it have fabric ports only."""
    try:
        return lab.fabric.names.ends([selector])
    except Malformed as error:
        try:
            ends = lab.hardware.names.ends([selector])
        except Malformed:
            raise error from None
        if not all(end.is_fabric for end in ends):
            raise
        return ends


def _ends(lab: Lab, selectors: list[str]) -> list[Endpoint]:
    """Host ports and fabric cables, or those parts of them that were named."""
    ends = list(dict.fromkeys(end for selector in selectors for end in _resolve(lab, selector)))
    return [*cabled(lab, [end for end in ends if end.is_fabric]), *(end for end in ends if not end.is_fabric)]


def _end(lab: Lab, selector: str) -> Endpoint:
    ends = _resolve(lab, selector)
    first, *others = lab.hardware.topology.shortest(ends) if all(end.is_fabric for end in ends) else ends
    if others:
        raise BadInput(f"{quoted(selector)} has {len(others) + 1:,} ports; name one, such as {first}")
    return first


def cabled(lab: Lab, links: Sequence[Endpoint]) -> dict[Endpoint, Endpoint]:
    """The near and far end of each cable that has these links. A split cage may have an empty half."""
    for port in lab.hardware.topology.shortest(links):
        if not lab.rack.cables([port]):
            raise BadInput(f"{port} has no cable; 'ddcos show links {port.box}' lists those that do")
    return lab.rack.cables(links)


def _cable(lab: Lab, end: Endpoint) -> str:
    far = lab.rack.far_end(end) if end.is_fabric else lab.rack.host(end).config.name or "its host"
    return f"{'link' if end.is_fabric and '.' in end.port else 'cable'} from {end} to {far}"


def _set_ber(lab: Lab, end: Endpoint, ber: float) -> None:
    """`lab wait` must outlast the time that an agent takes to notice that errors have begun or ended."""
    lab.rack.set_ber(end, ber)
    if end.is_fabric:
        lab.rack.stay_busy(QUIET_S + (START_UP_S if ber else 0.5))


async def cut(lab: Lab, _caller: LabCaller, ends: list[str], dry_run: bool) -> list[str]:
    found = _ends(lab, ends)
    for end in () if dry_run else found:
        lab.rack.cut(end)
    return [f"cut the {_cable(lab, end)}" for end in found]


async def mend(lab: Lab, _caller: LabCaller, ends: list[str], dry_run: bool) -> list[str]:
    found = _ends(lab, ends)
    for end in () if dry_run else found:
        if lab.rack.ber(end):
            _set_ber(lab, end, 0)
        lab.rack.mend(end)
    return [f"mend the {_cable(lab, end)}" for end in found]


async def swap(lab: Lab, _caller: LabCaller, first: str, second: str, dry_run: bool) -> list[str]:
    one, other = _end(lab, first), _end(lab, second)
    if one == other:
        raise BadInput(f"both ends are {one}; name two different ports")
    if one.is_fabric != other.is_fabric:
        raise BadInput(f"the plugs in {one} and {other} differ; name two fabric ports, or two host ports")
    if one.is_fabric:
        lab.rack.check_alike(one, other)
    if not dry_run:
        lab.rack.swap(one, other)
    return [f"exchange the plugs in {one} and {other}"]


async def errors(lab: Lab, _caller: LabCaller, end: str, ber: float, dry_run: bool) -> list[str]:
    ends = _ends(lab, [end])
    for each in () if dry_run else ends:
        _set_ber(lab, each, ber)
    return [f"set a bit error rate of {ber:g} on the {_cable(lab, each)}" for each in ends]


async def age(lab: Lab, _caller: LabCaller, end: str, db: float, over_s: float, dry_run: bool) -> list[str]:
    ends = _ends(lab, [end])
    for each in () if dry_run else ends:
        lab.rack.age(each, db, over_s)
    places = (str(each) if each.is_fabric else f"the host on {each}" for each in ends)
    return [f"fade the light that {each} sends to {db:g} dB below new, over {over_s:g} s" for each in places]


async def lose(lab: Lab, _caller: LabCaller, place: str, share: float, dry_run: bool) -> list[str]:
    named = lab.hardware.names.select([place])
    if named.host_ports or any(lab.hardware.boxes[box].role is Role.NCP for box in named.boxes):
        raise BadInput(
            f"no cell crosses {quoted(place)}; name an NCF, a spine, or a port such as ncp-1-1:fab1"
        )
    places = {box: f"in {box}" for box in named.boxes}
    places |= {str(end): f"on the {_cable(lab, end)}" for end in cabled(lab, named.fabric_ports)}
    for each in () if dry_run else places:
        lab.rack.set_silent_loss(each, share)
    return [f"lose {100 * share:g}% of the cells {where}, with no report" for where in places.values()]


async def storm(lab: Lab, _caller: LabCaller, end: str, stop: bool, dry_run: bool) -> list[str]:
    ends = [port.endpoint for port in lab.fabric.names.ports([end])]
    for host in () if dry_run else map(lab.rack.host, ends):
        host.storm([] if stop else [spec.index for spec in lab.fabric.qos.classes if spec.lossless])
    return [f"{'end' if stop else 'start'} a pause storm from the host on {each}" for each in ends]


async def corrupt(lab: Lab, _caller: LabCaller, box: str, table: str, ncp: str, dry_run: bool) -> list[str]:
    """Erases what one chip holds about one NCP, behind its agent's back."""
    chips = lab.rack.boxes[lab.hardware.names.box(box).name].chips
    owner = lab.hardware.names.box(ncp)
    if owner.role is not Role.NCP:
        raise BadInput(f"{owner.name} is not an NCP; table entries are about NCPs")
    erased = ((chip, _erasing(chip.tables, table, owner.switch_id, lab.fabric.ids)) for chip in chips)
    chip, writes = next((each for each in erased if each[1]), (None, []))
    if chip is None:
        raise Refused(f"{box} has no programmed {table} entry for {ncp}; see 'ddcos lab tables {box}'")
    for write in () if dry_run else writes:
        chip.corrupt(write)
    return [f"erase the {table} entry for {ncp} from the chip of {box}"]


def _erasing(tables: Tables, table: str, ncp: int, ids: IdPlan) -> list[Write]:
    if table != "routes":
        chosen = Table(table.replace("-", "_"))
        key = BlockKey(ncp) if chosen in BLOCK_TABLES else ncp
        return [Write(chosen, key, None)] if key in tables[chosen] else []
    forwarding, writes = Forwarding(tables), []

    def leads_there(target: Target) -> bool:
        ways = [target] if isinstance(target, ToInterface) else forwarding.next_hops(target)
        return any(ids.owner(way.system_port) == ncp for way in ways)

    for place, page in tables.fib.items():
        kept = make_page({target: mask for target, mask in page.routes if not leads_there(target)})
        writes += [Write(Table.FIB, place, kept)] if kept != page else []
    return writes
