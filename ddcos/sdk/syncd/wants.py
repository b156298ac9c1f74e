"""What translators make: SAI objects that should exist, known by names that outlive their ids."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ddcos.sdk.syncd import sai, values
from ddcos.sdk.syncd.sai import Kind

VARIANT = "#"
"""Two objects whose names differ only after this sign cannot be in the chip together."""


@dataclass(frozen=True, slots=True)
class Found:
    """An object that the chip made itself."""

    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Want:
    kind: Kind
    name: str
    attributes: Mapping[str, "str | Reference"]
    created: bool = True
    """False for settings of an object that the chip made."""
    entry: "tuple[str, Reference] | None" = None
    """A route's prefix and virtual router, or a neighbour's address and router interface."""
    after: tuple["Want", ...] = ()
    """What must be entirely in place first."""

    @property
    def references(self) -> list["Reference"]:
        named = [value for value in self.attributes.values() if not isinstance(value, str)]
        return [*named, self.entry[1]] if self.entry else named


Reference = Want | Found
Value = str | int | Reference | None


def _attributes(kind: Kind, given: Mapping[str, Value]) -> dict[str, str | Reference]:
    table = sai.ATTRIBUTES[kind]
    return {
        name: values.text(table[name], value) if isinstance(value, str | int) else value
        for name, value in given.items()
        if value is not None
    }


def create(kind: Kind, name: str, after: Iterable[Want] = (), /, **attributes: Value) -> Want:
    return Want(kind, name, _attributes(kind, attributes), after=tuple(after))


def adjust(kind: Kind, name: str, after: Iterable[Want] = (), /, **attributes: Value) -> Want:
    return Want(kind, name, _attributes(kind, attributes), created=False, after=tuple(after))


def entry(
    kind: Kind, address: str, parent: Reference, after: Iterable[Want] = (), /, **attributes: Value
) -> Want:
    name = entry_name(kind, address, parent.name)
    return Want(kind, name, _attributes(kind, attributes), entry=(address, parent), after=tuple(after))


def entry_name(kind: Kind, address: str, parent: str) -> str:
    return f"route {address} in {parent}" if kind is Kind.ROUTE_ENTRY else f"neighbor {address} on {parent}"


def with_needs(wants: Iterable[Want]) -> dict[str, Want]:
    """These, and all that they need."""
    found: dict[str, Want] = {}
    rest = list(wants)
    while rest:
        want = rest.pop()
        if want.name not in found:
            found[want.name] = want
            rest += [each for each in (*want.references, *want.after) if isinstance(each, Want)]
    return found
