"""The objects that are desired, the objects that syncd stores, and which of them differ. It does no I/O."""

from collections import Counter
from collections.abc import Iterable, Mapping

from ddcos.sdk.syncd import sai, values
from ddcos.sdk.syncd.inventory import Place
from ddcos.sdk.syncd.sai import SaiType
from ddcos.sdk.syncd.sai_objects import Reference, SaiObject, entry_name

_UNRESOLVED = "?"


class SaiStore:
    def __init__(self, switch: str, found: dict[str, Place]) -> None:
        self.switch = switch
        self.found = found
        self.made: dict[str, Place] = {}
        """The objects that this back end created, and every route and neighbour, whoever did."""
        self.stored: dict[str, dict[str, str]] = {}
        self.desired: dict[str, SaiObject] = {}
        self.pending: set[str] = set()
        """The names whose object is not as it is desired."""
        self._holders: Counter[str] = Counter()
        self._uses: Counter[str] = Counter()

    def load(self, objects: Mapping[str, dict[str, str]], ids: Mapping[str, str]) -> None:
        """Takes syncd's word for what exists. `objects` is keyed by `TYPE:id`."""
        self.stored, self.made, self._uses = {}, {}, Counter()
        names = {key: name for name, key in ids.items()}
        parents = {
            place.key: name for name, place in self.found.items() if place.kind is SaiType.VIRTUAL_ROUTER
        }
        parents |= names
        for typed_key, attributes in objects.items():
            type_name, _, key = typed_key.partition(":")
            if (kind := SaiType.__members__.get(type_name)) is None:
                continue
            self.stored[key] = attributes
            self._uses.update(self._held(kind, key))
            if kind in sai.ENTRIES:
                address, parent = values.entry_parts(kind, key)
                self.made[entry_name(kind, address, parents.get(parent, parent))] = Place(kind, key)
            elif key in names:
                self.made[names[key]] = Place(kind, key)
        self.pending = set()
        self.compare({*self.desired, *self.made, *self.found})

    def hold(self, objects: Mapping[str, SaiObject]) -> None:
        self._holders.update(objects.keys())
        self.desired.update(objects)

    def release(self, names: Iterable[str]) -> None:
        for name in names:
            self._holders[name] -= 1
            if not self._holders[name]:
                del self._holders[name], self.desired[name]

    def compare(self, names: Iterable[str]) -> None:
        for name in names:
            wanted, exists = name in self.desired, name in self.made or name in self.found
            differs = (
                bool(self.differences(name))
                if exists and (wanted or name in self.found)
                else wanted or exists
            )
            (self.pending.add if differs else self.pending.discard)(name)

    def place(self, name: str) -> Place | None:
        return self.made.get(name) or self.found.get(name)

    def resolve(self, value: str | Reference) -> str:
        if isinstance(value, str):
            return value
        place = self.place(value.name)
        return place.key if place else _UNRESOLVED

    def differences(self, name: str) -> dict[str, str]:
        """The sets that an existing object needs."""
        place, obj = self.made.get(name) or self.found[name], self.desired.get(name)
        have, wanted = self.stored.get(place.key, {}), obj.attributes if obj else {}
        needed = {
            attribute: value
            for attribute, value in place.resets.items()
            if attribute not in wanted and have.get(attribute, value) != value
        }
        for attribute, given in wanted.items():
            if have.get(attribute) != (value := self.resolve(given)):
                needed[attribute] = value
        return needed

    def attributes(self, name: str) -> Mapping[str, str]:
        place = self.place(name)
        return self.stored.get(place.key, {}) if place else {}

    def record(self, kind: SaiType, key: str, attributes: Mapping[str, str] | None) -> None:
        """Notes a write that succeeded; None is a removal."""
        if key in self.stored:
            self._uses.subtract(self._held(kind, key))
        if attributes is None:
            self.stored.pop(key, None)
            self._uses.pop(key, None)
        else:
            self.stored.setdefault(key, {}).update(attributes)
            self._uses.update(self._held(kind, key))

    def in_use(self, place: Place) -> bool:
        return self._uses[place.key] > 0

    def routed_to(self, group: str) -> bool:
        return self._uses[f"routes to {group}"] > 0

    def members(self, group: str) -> int:
        return self._uses[group] - self._uses[f"routes to {group}"]

    def _held(self, kind: SaiType, key: str) -> list[str]:
        """What cannot be removed while this object exists."""
        attributes = self.stored[key]
        held = [value for value in attributes.values() if value.startswith("oid:")]
        if kind is SaiType.ROUTE_ENTRY:
            held += [f"routes to {oid}" for oid in held if values.type_number(oid) == SaiType.NEXT_HOP_GROUP]
        if kind in sai.ENTRIES:
            held.append(values.entry_parts(kind, key)[1])
        elif kind is SaiType.NEXT_HOP:
            address, interface = attributes.get("IP", ""), attributes.get("ROUTER_INTERFACE_ID", "")
            held.append(values.entry_key(SaiType.NEIGHBOR_ENTRY, address, interface, self.switch))
        return held
