"""Operations that damage and repair the virtual hardware. All arguments are checked before any acts."""

from ddcos.errors import BadInput, Refused
from ddcos.fabric.ids import Role
from ddcos.fabric.selectors import expand
from ddcos.sdk.tables import BLOCK_TABLES, BlockKey, Table, Write
from ddcos_agent.core.health import QUIET_S, START_UP_S
from ddcos_lab.control_server import Caller
from ddcos_lab.lab import Lab


def _ends(lab: Lab, selectors: list[str]) -> list[str]:
    texts = [text for selector in selectors for text in expand(selector)]
    return [_cabled(lab, text) for text in dict.fromkeys(texts)]


def _cabled(lab: Lab, text: str) -> str:
    fabric = lab.hardware if ":fab" in text else lab.fabric
    end = fabric.endpoint(text)
    if end.is_fabric and fabric.topology.peer(end) is None and lab.rack.far_end(str(end)) is None:
        raise BadInput(f"{end} has no cable; 'ddcos show links {end.box}' lists those that do")
    return str(end)


def _fibre(lab: Lab, text: str) -> str:
    return _cabled(lab, str(lab.hardware.topology.fabric_endpoint(text)))


def _cable(lab: Lab, end: str) -> str:
    far = lab.rack.far_end(end) if ":fab" in end else "its host"
    return f"{end} to {far}" if far else end


def _set_ber(lab: Lab, end: str, ber: float) -> None:
    """`lab wait` must outlast the time that an agent takes to notice that errors have begun or ended."""
    lab.rack.set_ber(end, ber)
    lab.rack.stay_busy(QUIET_S + (START_UP_S if ber else 0.5))


async def cut(lab: Lab, _caller: Caller, ends: list[str], dry_run: bool) -> list[str]:
    await lab.follow_intent()
    ends = _ends(lab, ends)
    done = [f"cut the cable from {_cable(lab, end)}" for end in ends]
    for end in () if dry_run else ends:
        lab.rack.cut(end)
    return done


async def mend(lab: Lab, _caller: Caller, ends: list[str], dry_run: bool) -> list[str]:
    ends = _ends(lab, ends)
    for end in () if dry_run else ends:
        if ":fab" in end and lab.rack.ber(end):
            _set_ber(lab, end, 0)
        lab.rack.mend(end)
    return [f"mend the cable from {_cable(lab, end)}" for end in ends]


async def swap(lab: Lab, _caller: Caller, first: str, second: str, dry_run: bool) -> list[str]:
    await lab.follow_intent()
    if ":fab" in first or ":fab" in second:
        first, second = (str(lab.hardware.topology.fabric_endpoint(end)) for end in (first, second))
    else:
        first, second = (str(lab.fabric.host_port(end).endpoint) for end in (first, second))
    if first == second:
        raise BadInput(f"both ends are {first}; name two different ports")
    if not dry_run:
        lab.rack.swap(first, second)
    return [f"exchange the plugs in {first} and {second}"]


async def errors(lab: Lab, _caller: Caller, end: str, ber: float, dry_run: bool) -> list[str]:
    end = _fibre(lab, end)
    if not dry_run:
        _set_ber(lab, end, ber)
    return [f"set a bit error rate of {ber:g} on the fibre from {_cable(lab, end)}"]


async def storm(lab: Lab, _caller: Caller, end: str, stop: bool, dry_run: bool) -> list[str]:
    await lab.follow_intent()
    end = str(lab.fabric.host_port(end).endpoint)
    if not dry_run:
        host = lab.rack.host(end)
        if stop:
            host.stop_storm()
        else:
            host.storm([spec.index for spec in lab.fabric.qos.classes if spec.lossless])
    return [f"{'end' if stop else 'start'} a pause storm from the host on {end}"]


async def corrupt(lab: Lab, _caller: Caller, box: str, table: str, ncp: str, dry_run: bool) -> list[str]:
    """Erases what one chip holds about one NCP, behind its agent's back."""
    chip = lab.rack.chips[lab.hardware.topology.box(box).name]
    owner = lab.hardware.topology.box(ncp)
    if owner.role is not Role.NCP:
        raise BadInput(f"{owner.name} is not an NCP; table entries are about NCPs")
    chosen = Table(table.replace("-", "_"))
    key = BlockKey(owner.switch_id) if chosen in BLOCK_TABLES else owner.switch_id
    if key not in chip.tables[chosen]:
        raise Refused(f"{box} has no programmed {table} entry for {ncp}; see 'ddcos lab tables {box}'")
    if not dry_run:
        chip.corrupt(Write(chosen, key, None))
    return [f"erase the {table} entry for {ncp} from the chip of {box}"]
