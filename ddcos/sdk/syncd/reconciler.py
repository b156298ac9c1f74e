"""Makes syncd's objects equal the desired ones, in waves: a wave names only ids that are confirmed.

What nothing uses any more goes first, to make room. What is still in use goes after its replacement is in.
"""

from collections import defaultdict
from collections.abc import Mapping, Set

from ddcos.sdk.chip import Cause, Failure
from ddcos.sdk.syncd import values
from ddcos.sdk.syncd.client import SaiClient, SaiOperation
from ddcos.sdk.syncd.features import Feature, needing
from ddcos.sdk.syncd.inventory import Place, find_voqs
from ddcos.sdk.syncd.notes import Notes
from ddcos.sdk.syncd.polling import Polling
from ddcos.sdk.syncd.sai import SUCCESS, SaiType
from ddcos.sdk.syncd.sai_objects import VARIANT, SaiObject
from ddcos.sdk.syncd.statuses import blamed, failure
from ddcos.sdk.syncd.store import SaiStore


class Reconciler:
    def __init__(self, client: SaiClient, notes: Notes, store: SaiStore, polling: Polling) -> None:
        self._client = client
        self._notes = notes
        self._store = store
        self._polling = polling
        self._voqs: dict[str, list[str]] = {}
        """The names of the VOQs of each system port that was added after boot."""
        self.failures: dict[str, Failure] = {}
        """Of the last run. A name that only waited for another is pending, and not here."""
        self.refused: set[Feature] = set()
        """Those whose attributes the library did not know, in the last run."""

    async def run(self) -> None:
        store, self.failures, self.refused = self._store, {}, set()
        while store.pending:
            await self.find_voqs()
            removed = False
            while await self._remove(self._removable()):
                removed = True
            if not (await self._make() or removed or await self._evict()):
                return

    async def find_voqs(self) -> None:
        store = self._store
        ports = {
            name: place.key
            for name in store.pending | self._voqs.keys()
            if (place := store.made.get(name))
            and place.kind is SaiType.SYSTEM_PORT
            and not self._voqs.get(name)
        }
        for name, voqs in (await find_voqs(self._client, ports)).items():
            self._voqs[name] = list(voqs)
            store.found.update(voqs)
            store.compare(voqs)

    def adopt(self) -> None:
        """After a load: added system ports may have come, or gone with their VOQs."""
        store = self._store
        ports = {name for name, place in store.made.items() if place.kind is SaiType.SYSTEM_PORT}
        for name in self._voqs.keys() - ports:
            self._bury(name)
        self._voqs = {name: self._voqs.get(name, []) for name in ports}

    def _bury(self, system_port: str) -> None:
        """syncd goes on listing the VOQs of a removed system port, but they are dead."""
        voqs = self._voqs.pop(system_port, [])
        keys = [self._store.found.pop(name).key for name in voqs]
        self._client.validator.alive.difference_update(keys)
        self._polling.forget(keys)
        self._store.compare(voqs)

    def _filling(self) -> set[str]:
        """The names of the groups that wait for a member."""
        store = self._store
        wanted = (store.desired.get(name) for name in store.pending if name not in store.made)
        return {obj.references[0].name for obj in wanted if obj and obj.kind is SaiType.NEXT_HOP_GROUP_MEMBER}

    def _removable(self) -> list[str]:
        store = self._store
        names: list[str] = []
        members: defaultdict[str, list[str]] = defaultdict(list)
        for name in store.pending:
            place = store.made.get(name)
            if place is None or name in store.desired or name in self.failures or store.in_use(place):
                continue
            if place.kind is SaiType.NEXT_HOP_GROUP_MEMBER:
                members[store.attributes(name)["NEXT_HOP_GROUP_ID"]].append(name)
            elif store.pending.isdisjoint(self._voqs.get(name, ())):
                names.append(name)
        if not members:
            return names
        # A group that routes still use is not emptied before its new members, or their new group, are in.
        leaving = (name for name in store.pending if name not in store.desired)
        awaited = {store.made[name].key for name in (*self._filling(), *leaving) if name in store.made}
        for group, old in members.items():
            if not (store.routed_to(group) and group in awaited and store.members(group) == len(old)):
                names += old
        return names

    async def _remove(self, names: list[str]) -> bool:
        store, names = self._store, sorted(names)
        await self._polling.stop([store.found[voq].key for name in names for voq in self._voqs.get(name, ())])
        changes = [SaiOperation("remove", *store.made[name][:2]) for name in names]
        gone = []
        for name, change, status in zip(names, changes, await self._client.write(changes), strict=True):
            if status == SUCCESS:
                store.record(change.kind, change.key, None)
                del store.made[name]
                self._bury(name)
                gone.append(name)
            else:
                self.failures[name] = failure(f"remove {name}", status)
        store.compare(gone)
        await self._notes.forget(gone)
        return bool(gone)

    def _occupied(self) -> set[str]:
        store = self._store
        leaving = (name for name in store.pending if name in store.made and name not in store.desired)
        return {name.partition(VARIANT)[0] for name in leaving if VARIANT in name}

    async def _evict(self) -> bool:
        """What keeps an old object alive goes for a moment, if its own new target needs that place."""
        store, occupied = self._store, self._occupied()
        if self.failures or not any(
            name.partition(VARIANT)[0] in occupied and name not in store.made for name in store.pending
        ):
            return False
        places = [(name, store.made.get(name)) for name in store.pending]
        for kind in (SaiType.NEXT_HOP_GROUP_MEMBER, SaiType.ROUTE_ENTRY):
            if names := [name for name, place in places if place and place.kind is kind]:
                return await self._remove(names)
        return False

    def _ready(self, obj: SaiObject, empty_groups: Set[str]) -> bool:
        store, names = self._store, [each.name for each in obj.references]
        if obj.kind is SaiType.ROUTE_ENTRY and not empty_groups.isdisjoint(names):
            return False
        return all(map(store.place, names)) and not any(each.name in store.pending for each in obj.after)

    async def _make(self) -> bool:
        store, occupied = self._store, self._occupied()
        empty_groups = {
            name for name in self._filling() & store.made.keys() if not store.members(store.made[name].key)
        }
        new: list[SaiObject] = []
        steps: list[tuple[str, SaiOperation]] = []
        for name in sorted(store.pending - self.failures.keys()):
            obj, place = store.desired.get(name), store.place(name)
            if not (self._ready(obj, empty_groups) if obj else name in store.found):
                continue
            if place:
                sets = store.differences(name).items()
                steps += [(name, SaiOperation("set", place.kind, place.key, dict([each]))) for each in sets]
            elif obj and obj.created and name.partition(VARIANT)[0] not in occupied:
                new.append(obj)
        keys = await self._keys(new)
        for obj in new:
            attributes = {name: store.resolve(value) for name, value in obj.attributes.items()}
            steps.append((obj.name, SaiOperation("create", obj.kind, keys[obj.name], attributes)))
        statuses = await self._client.write([change for _, change in steps])
        for (name, (verb, kind, key, given)), status in zip(steps, statuses, strict=True):
            if status != SUCCESS:
                action = f"create {name}" if verb == "create" else f"set {next(iter(given))} of {name}"
                refusal = failure(action, status, list(given))
                self.failures.setdefault(name, refusal)
                if refusal.cause is Cause.UNSUPPORTED and (
                    verb == "set" or kind is SaiType.WRED or "ATTR" in refusal.detail
                ):
                    self.refused |= needing(kind, blamed(status, list(given)))
                continue
            store.record(kind, key, given)
            if verb == "create":
                store.made[name] = Place(kind, key)
                if kind is SaiType.SYSTEM_PORT:
                    self._voqs[name] = []
        await self._notes.forget(obj.name for obj in new if obj.name in self.failures)
        await self._confirm_encap_indexes(new)
        store.compare({name for name, _ in steps})
        return SUCCESS in statuses

    async def _keys(self, new: list[SaiObject]) -> Mapping[str, str]:
        store, plain = self._store, [obj for obj in new if not obj.entry]
        ids = await self._client.allocate([obj.kind for obj in plain])
        keys = dict(zip((obj.name for obj in plain), ids, strict=True))
        await self._notes.name(keys)
        for obj in new:
            if obj.entry:
                address, parent = obj.entry
                keys[obj.name] = values.entry_key(obj.kind, address, store.resolve(parent), store.switch)
        return keys

    async def _confirm_encap_indexes(self, new: list[SaiObject]) -> None:
        """A library may pick its own index for a local neighbour, and the other NCPs are sent ours."""
        store = self._store
        local = (obj.name for obj in new if obj.attributes.get("IS_LOCAL") == "true")
        keys = [store.made[name].key for name in local if name in store.made]
        for key, attributes in (await self._client.get(SaiType.NEIGHBOR_ENTRY, keys, "ENCAP_INDEX")).items():
            store.record(SaiType.NEIGHBOR_ENTRY, key, attributes)
