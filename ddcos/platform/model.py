"""What a kind of box has and can do. Reading platform files is the job of `ddcos.platform.catalogue`."""

import re
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta

MODE_PATTERN = r"(?:([124]) ?[xX×*] ?)?([1-9][0-9]{0,3}) ?(?:[gG](?:[bB](?:[eE]|ps|/s|it/s)?)?)?"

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
        raise ValueError("write a speed such as 100g, or a breakout into 2 or 4 such as 2x100g")
    return PortMode(int(match[1] or 1), int(match[2]))


class Platform(
    msgspec.Struct, frozen=True, cache_hash=True, kw_only=True, rename="kebab", forbid_unknown_fields=True
):
    """A kind of box: its ports, and the limits of its chip."""

    name: Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9._-]*$", max_length=64)]
    kind: Literal["ncp", "ncf"]
    fabric_ports: Annotated[int, Meta(ge=1, le=1024)]
    fabric_speed_gbps: Annotated[int, Meta(ge=1, le=9999)]
    rack_units: _Few
    fans: _Few
    psus: _Few
    power_watts: _Count | None = None
    switch_ids: Annotated[int, Meta(ge=1, le=16)] = 1
    switch_id_limit: Annotated[int, Meta(ge=2, le=4094)] = 2047
    host_ports: Annotated[int, Meta(ge=0, le=256)] = 0
    host_modes: tuple[str, ...] = ()
    voqs: _Count = 0
    system_ports: _Count = 0
    routes: _Count = 0
    neighbors: _Count = 0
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
        if self.kind == "ncf" and (self.host_ports or self.switch_ids != 1):
            raise ValueError("an NCF platform has no host-ports and one switch id; remove those keys")
        if self.modes and self.modes[0].channels != 1:
            raise ValueError("the first of host-modes is the default; put a plain speed such as 200g first")
        if not self.cell_header_bytes < self.min_cell_bytes <= self.max_cell_bytes:
            raise ValueError("set cell-header-bytes < min-cell-bytes <= max-cell-bytes")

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
