"""What a kind of box has and can do. Reading platform files is the job of `ddcos.platform.catalogue`."""

import re
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta

from ddcos.platform.port_names import CAGE_LANES, HALF_LANES, FabricLayout, fabric_layout

MODE_PATTERN = r"(?:([1248]) ?[xX×*] ?)?([1-9][0-9]{0,3}) ?(?:[gG](?:[bB](?:[eE]|ps|/s|it/s)?)?)?"

_Count = Annotated[int, Meta(ge=0, le=2**40)]
_Few = Annotated[int, Meta(ge=0, le=64)]
_NCP_FIGURES = (
    *("host_ports", "host_modes", "voqs", "system_ports", "routes", "neighbors"),
    *("hbm_bytes", "on_chip_buffer_bytes", "headroom_pool_bytes"),
)


class PortMode(NamedTuple):
    """How a cage is used: as one port, or broken out into several."""

    channels: int
    speed_gbps: int

    def __str__(self) -> str:
        return f"{self.channels}x{self.speed_gbps}g".removeprefix("1x")


@lru_cache(maxsize=256)
def parse_mode(text: str) -> PortMode:
    match = re.fullmatch(MODE_PATTERN, text.strip())
    if not match:
        raise ValueError("write a speed such as 100g, or a breakout into 2, 4 or 8 such as 2x100g")
    return PortMode(int(match[1] or 1), int(match[2]))


def check_lanes(lanes: tuple[int, ...], of_ncp: bool) -> None:
    """Whichever halves a split cable joins, it must lead to every chip alike."""
    if len(lanes) not in (1, CAGE_LANES):
        raise ValueError(f"a cage has one link or {CAGE_LANES}; list the chip of each in fabric-lanes")
    if of_ncp and set(lanes) != {1}:
        raise ValueError("an NCP has one chip; make every one of its fabric-lanes 1")
    shares = {lanes.count(chip) for chip in range(1, max(lanes) + 1)}
    if len(shares) > 1 or lanes[HALF_LANES:] not in ((), lanes[:HALF_LANES]):
        raise ValueError(
            "chips count from 1, and share each half of a cage equally and in the same order;"
            " write fabric-lanes such as [1, 1, 2, 2, 1, 1, 2, 2]"
        )


@lru_cache(maxsize=64)
def _layout(lanes: tuple[int, ...]) -> FabricLayout:
    return fabric_layout("".join(map(str, lanes)))


class Platform(
    msgspec.Struct,
    frozen=True,
    cache_hash=True,
    kw_only=True,
    rename="kebab",
    forbid_unknown_fields=True,
    omit_defaults=True,
):
    """A kind of box: its ports, and the limits of each of its chips."""

    name: Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9._-]*$", max_length=64)]
    kind: Literal["ncp", "ncf"]
    fabric_ports: Annotated[int, Meta(ge=1, le=1024)]
    """Cages."""
    fabric_lanes: tuple[Annotated[int, Meta(ge=1, le=HALF_LANES)], ...] = (1,)
    """The chip of each lane of a cage. A lane is a link."""
    fabric_speed_gbps: Annotated[int, Meta(ge=1, le=9999)]
    """Of one link."""
    learns_reachability: bool = False
    """No reachability can be written to its chips, so the lab's never take any."""
    rack_units: _Few
    fans: _Few
    psus: _Few
    power_watts: _Count | None = None
    switch_ids: Annotated[int, Meta(ge=1, le=16)] = 1
    switch_id_limit: Annotated[int, Meta(ge=2, le=4094)] = 2047
    host_ports: Annotated[int, Meta(ge=0, le=256)] = 0
    host_modes: tuple[str, ...] = ()
    planned_mode: str | None = None
    """The id plan keeps VOQs for every cage in this mode, and designs use it. By default the first."""
    host_cores: tuple[_Few, ...] = ()
    """The core that serves each cage, from 0. A core has a switch id of its own."""
    voqs: _Count = 0
    system_ports: _Count = 0
    routes: _Count = 0
    neighbors: _Count = 0
    ecmp_groups: _Count = 4096
    ecmp_members: _Count = 32768
    """Of all groups together."""
    hbm_bytes: _Count = 0
    on_chip_buffer_bytes: _Count = 0
    headroom_pool_bytes: _Count = 0
    min_cell_bytes: _Count = 64
    max_cell_bytes: _Count = 256
    cell_header_bytes: _Count = 16
    credit_bytes: Annotated[int, Meta(ge=1, le=2**20)] = 4096

    def __post_init__(self) -> None:
        missing = [name.replace("_", "-") for name in _NCP_FIGURES if not getattr(self, name)]
        if self.kind == "ncp" and missing:
            raise ValueError(f"an NCP platform also needs {', '.join(missing)}")
        if self.kind == "ncf" and self.host_ports:
            raise ValueError("an NCF platform has no host-ports; remove that key")
        check_lanes(self.fabric_lanes, self.kind == "ncp")
        if self.planned_mode and parse_mode(self.planned_mode) not in self.modes:
            raise ValueError(f"planned-mode {self.planned_mode} is not among the host-modes; add it there")
        if self.host_cores and (
            len(self.host_cores) != self.host_ports or max(self.host_cores) >= self.switch_ids
        ):
            cores = f"a core from 0 to {self.switch_ids - 1}"
            raise ValueError(f"host-cores must give {cores} for each of the {self.host_ports} host-ports")
        if self.modes and self.modes[0].channels != 1:
            raise ValueError("the first of host-modes is the default; put a plain speed such as 200g first")
        if not self.cell_header_bytes < self.min_cell_bytes <= self.max_cell_bytes:
            raise ValueError("set cell-header-bytes < min-cell-bytes <= max-cell-bytes")

    @property
    def layout(self) -> FabricLayout:
        return _layout(self.fabric_lanes)

    @property
    def chips(self) -> int:
        return max(self.fabric_lanes)

    @property
    def fabric_links(self) -> int:
        """Of the whole box."""
        return self.fabric_ports * len(self.fabric_lanes)

    @property
    def cage_mode(self) -> PortMode:
        """A fabric cage's links and their speed. Only boxes that agree on this can be cabled together."""
        return PortMode(len(self.fabric_lanes), self.fabric_speed_gbps)

    @property
    def chip_links(self) -> int:
        return self.fabric_links // self.chips

    def links(self, port: str) -> range:
        """The box links of a cage, a half or a link. Empty if the box has no such port."""
        links = self.layout.links(port)
        return links if links.stop <= self.fabric_links else range(0)

    def fabric_port_gbps(self, port: str) -> int:
        return len(self.layout.links(port)) * self.fabric_speed_gbps

    def core(self, cage: int) -> int:
        """Without `host_cores`, the cages are dealt to the cores in equal runs."""
        return (
            self.host_cores[cage - 1] if self.host_cores else (cage - 1) * self.switch_ids // self.host_ports
        )

    @property
    def planned(self) -> PortMode:
        return parse_mode(self.planned_mode or self.host_modes[0])

    @property
    def planned_ports(self) -> int:
        return self.host_ports * self.planned.channels

    @property
    def modes(self) -> tuple[PortMode, ...]:
        return tuple(map(parse_mode, self.host_modes))

    @property
    def host_speed_gbps(self) -> int:
        """The speed of a host port that nobody has configured."""
        return parse_mode(self.host_modes[0]).speed_gbps

    @property
    def top_speed_gbps(self) -> int:
        return max(mode.speed_gbps for mode in self.modes)
