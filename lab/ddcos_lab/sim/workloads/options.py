"""What a generator is given. Its keyword parameters, annotated with `Option`, are the keys that users set."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import numpy as np

from ddcos.base.errors import BadInput
from ddcos_lab.sim import quantities
from ddcos_lab.sim.traffic import MAX_BYTES, Traffic


@dataclass(frozen=True, slots=True)
class JobArgs:
    ports: int
    port_gbps: int
    """The slowest port's speed."""
    random: np.random.Generator
    summed: bool = False
    """The flow-level model needs only the bytes between each two hosts in each phase."""
    servers: tuple[int, ...] = ()
    """How many of the ports each of the intent's servers has, in order; empty unless some have several."""

    def widths(self, ports: int) -> list[int]:
        """Each host's number of ports. A host is a server, or with `ports` an even part of one."""
        if not self.servers or max(self.servers) % (ports or 1):
            return [ports or 1] * self.hosts(ports or 1)
        part = ports or max(self.servers)
        return [min(part, nics - first) for nics in self.servers for first in range(0, nics, part)]

    def hosts(self, width: int, multiple_of: int = 1) -> int:
        """How many hosts of so many ports there are; ports that are left over stay idle."""
        count = self.ports // width
        if count < 2:
            raise BadInput(
                f"it needs at least {2 * width} host ports and has {self.ports}; raise --hosts or use a"
                " larger fabric"
            )
        return count - count % multiple_of if count > multiple_of else count


class Option(NamedTuple):
    help: str
    least: float = 1
    most: float = 1_000_000
    parse: Callable[[str], Any] | None = None


def size(help: str, least: int = 1) -> Option:
    return Option(help, least, MAX_BYTES, quantities.parse_bytes)


Width = Annotated[int, Option("ports of each host; 0 for its server's NICs in the intent", 0, 64)]
Generator = Callable[..., Traffic]


class Key(NamedTuple):
    name: str
    kind: Any
    option: Option
    default: Any

    @property
    def choices(self) -> tuple[str, ...]:
        if self.kind is bool:
            return "yes", "no"
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    def read(self, text: str) -> Any:
        """Raises ValueError with the fix."""
        if self.choices:
            word = text.lower()
            word = {"true": "yes", "on": "yes", "false": "no", "off": "no"}.get(word, word)
            if word not in self.choices:
                raise ValueError(f"is not known; use {' or '.join(self.choices)}")
            return word == "yes" if self.kind is bool else word
        usual = quantities.parse_count if self.kind is int else quantities.parse_number
        value = (self.option.parse or usual)(text)
        if not self.option.least <= value <= self.option.most:
            raise ValueError(f"is out of range; use {self.option.least:,} to {self.option.most:,}")
        return value


def keys_of(generator: Generator) -> dict[str, Key]:
    keys = {}
    for parameter in list(inspect.signature(generator).parameters.values())[1:]:
        name = parameter.name.replace("_", "-")
        kind, option = get_args(parameter.annotation)
        keys[name] = Key(name, kind, option, parameter.default)
    return keys
