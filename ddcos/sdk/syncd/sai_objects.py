"""What translators make: SAI objects that should exist, known by names that outlive their ids."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ddcos.sdk.syncd import sai, values
from ddcos.sdk.syncd.sai import SaiType

VARIANT = "#"
"""Two objects whose names differ only after this sign cannot be in the chip together."""


@dataclass(frozen=True, slots=True)
class DefaultObject:
    """An object known by its name alone: the chip made it, or another translator wants it."""

    name: str


@dataclass(frozen=True, slots=True, eq=False)
class SaiObject:
    kind: SaiType
    name: str
    attributes: Mapping[str, "str | Reference"]
    created: bool = True
    """False for settings of an object that the chip made."""
    entry: "tuple[str, Reference] | None" = None
    """A route's prefix and virtual router, or a neighbour's address and router interface."""
    after: tuple["Reference", ...] = ()
    """What must be entirely in place first, or gone if nobody wants it."""

    @property
    def references(self) -> list["Reference"]:
        named = [value for value in self.attributes.values() if not isinstance(value, str)]
        return [*named, self.entry[1]] if self.entry else named


Reference = SaiObject | DefaultObject
Value = str | int | Reference | None


def _attributes(kind: SaiType, given: Mapping[str, Value]) -> dict[str, str | Reference]:
    table = sai.ATTRIBUTES[kind]
    return {
        name: values.text(table[name], value) if isinstance(value, str | int) else value
        for name, value in given.items()
        if value is not None
    }


def create(kind: SaiType, name: str, after: Iterable[SaiObject] = (), /, **attributes: Value) -> SaiObject:
    return SaiObject(kind, name, _attributes(kind, attributes), after=tuple(after))


def adjust(kind: SaiType, name: str, after: Iterable[Reference] = (), /, **attributes: Value) -> SaiObject:
    return SaiObject(kind, name, _attributes(kind, attributes), created=False, after=tuple(after))


def entry(
    kind: SaiType, address: str, parent: Reference, after: Iterable[SaiObject] = (), /, **attributes: Value
) -> SaiObject:
    name = entry_name(kind, address, parent.name)
    return SaiObject(kind, name, _attributes(kind, attributes), entry=(address, parent), after=tuple(after))


def entry_name(kind: SaiType, address: str, parent: str) -> str:
    return (
        f"route {address} in {parent}" if kind is SaiType.ROUTE_ENTRY else f"neighbor {address} on {parent}"
    )


def with_dependencies(objects: Iterable[SaiObject]) -> dict[str, SaiObject]:
    """These, and all that they need."""
    found: dict[str, SaiObject] = {}
    rest = list(objects)
    while rest:
        obj = rest.pop()
        if obj.name not in found:
            found[obj.name] = obj
            rest += [each for each in (*obj.references, *obj.after) if isinstance(each, SaiObject)]
    return found
