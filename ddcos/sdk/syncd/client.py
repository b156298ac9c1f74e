"""SAI calls: id allocation, bulk calls, list sizing, polling and queries. Everything passes the guard."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from ddcos.sdk.syncd import sai, values
from ddcos.sdk.syncd.database import Database, OutOfStep, batches
from ddcos.sdk.syncd.sai import SUCCESS, SaiType
from ddcos.sdk.syncd.transport import SyncdReply, SyncdRequest, SyncdTransport
from ddcos.sdk.syncd.validation import BadSaiCall, RequestValidator

BULK_SIZE = 1000
SWITCH_CREATION_S = 600
"""What SONiC allows a fabric chip."""

_OVERFLOW = "SAI_STATUS_BUFFER_OVERFLOW"
_NO_BULK = (SaiType.SWITCH, SaiType.VIRTUAL_ROUTER, SaiType.VLAN_MEMBER, SaiType.BRIDGE_PORT)
"""The bulk forms of these have never been seen to work."""
_POLLED_LISTS = {SaiType.PORT: "PORT", SaiType.QUEUE: "QUEUE", SaiType.INGRESS_PRIORITY_GROUP: "PG"}


class SaiOperation(NamedTuple):
    verb: str
    """`create`, `set` (of one attribute) or `remove`."""
    kind: SaiType
    key: str
    attributes: Mapping[str, str] = {}


class PollGroup(NamedTuple):
    name: str
    kind: SaiType
    counters: tuple[str, ...]
    interval_ms: int
    clears: bool = False


class SaiClient:
    def __init__(self, database: Database, switch_index: int, timeout_s: float) -> None:
        self.database = database
        self._switch_index = switch_index
        self.switch = values.object_id(SaiType.SWITCH, switch_index, switch_index)
        self.transport = SyncdTransport(database, self.switch, timeout_s)
        self.validator = RequestValidator(self.switch)

    async def has_switch(self) -> bool:
        return bool(await self.database.asic.exists(f"ASIC_STATE:{SaiType.SWITCH.wire}:{self.switch}"))

    async def learn_ids(self) -> None:
        self.validator.alive = set((await self.database.asic.eval(_IDS, 0)).split())

    async def allocate(self, kinds: Sequence[SaiType]) -> list[str]:
        """syncd draws from the same counter."""
        if not kinds:
            return []
        [last] = await self.database.run([("INCRBY", "VIDCOUNTER", str(len(kinds)))])
        return [
            values.object_id(kind, self._switch_index, n)
            for n, kind in enumerate(kinds, last - len(kinds) + 1)
        ]

    async def create_switch(self, attributes: Mapping[str, str]) -> str:
        """In no view: a creation that fails inside one stops syncd, and outside it can be tried again."""
        self.validator.create(SaiType.SWITCH, self.switch, attributes)
        create = _single(SaiOperation("create", SaiType.SWITCH, self.switch, attributes))
        [reply] = await self.transport.exchange([create], SWITCH_CREATION_S, marked=False)
        if reply.status == SUCCESS:
            self.validator.alive.add(self.switch)
            # syncd stores the switch just after it replies.
            await self.transport.find_place(has_switch=True)
        return reply.status

    async def write(self, changes: Sequence[SaiOperation]) -> list[str | BadSaiCall]:
        """Gives each change's status. One object's sets keep their order; nothing else does."""
        results: list[str | BadSaiCall] = [SUCCESS] * len(changes)
        groups: dict[tuple[bool, int, str, SaiType, str], list[int]] = defaultdict(list)
        turns: dict[str, int] = defaultdict(int)
        ends: set[str] = set()
        for n, change in enumerate(changes):
            try:
                self._check(change, ends)
            except BadSaiCall as error:
                results[n] = error
                continue
            name = next(iter(change.attributes)) if change.verb == "set" else ""
            # Removals go last, so that no request in the batch names an id that is gone.
            groups[change.verb == "remove", turns[change.key], change.verb, change.kind, name].append(n)
            turns[change.key] += 1
        sent = [
            batch
            for _, group in sorted(groups.items())
            for batch in batches(group, 1 if changes[group[0]].kind in _NO_BULK else BULK_SIZE)
        ]
        requests = [
            _bulk([changes[n] for n in batch]) if batch[1:] else _single(changes[batch[0]]) for batch in sent
        ]
        for batch, reply in zip(sent, await self.transport.exchange(requests), strict=True):
            for n, (status, _) in zip(batch, _per_object(reply, len(batch)), strict=True):
                results[n], (verb, kind, key, _) = status, changes[n]
                if status == SUCCESS and verb != "set" and kind not in sai.ENTRIES:
                    (self.validator.alive.add if verb == "create" else self.validator.alive.discard)(key)
        return results

    def _check(self, change: SaiOperation, ends: set[str]) -> None:
        verb, kind, key, attributes = change
        if verb == "set":
            [(name, value)] = attributes.items()
            self.validator.change(kind, key, name, value)
            return
        if key in ends:
            raise BadSaiCall(f"{key} is created or removed twice in one batch")
        ends.add(key)
        if verb == "create":
            self.validator.create(kind, key, attributes)
        else:
            self.validator.remove(kind, key)

    async def get(
        self, kind: SaiType, keys: Iterable[str], *names: str, size: int = 8
    ) -> dict[str, dict[str, str]]:
        """The attributes of each object that has them all. `size` is a guess at the length of lists."""
        attributes = {name: self.validator.attribute(kind, name) for name in names}
        sizes = dict.fromkeys(keys, size)
        for key in sizes:
            self.validator.exists(kind, key)
        bulk = kind not in sai.ENTRIES
        found: dict[str, dict[str, str]] = {}
        while sizes:
            sent = list(batches(sizes, BULK_SIZE if bulk else 1))
            blanks = {
                size: {name: values.placeholder(attribute, size) for name, attribute in attributes.items()}
                for size in set(sizes.values())
            }
            gets = [[SaiOperation("get", kind, key, blanks[sizes[key]]) for key in batch] for batch in sent]
            replies = await self.transport.exchange(
                [_bulk(each) if each[1:] else _single(each[0]) for each in gets]
            )
            results = chain.from_iterable(map(_per_object, replies, map(len, sent)))
            tried, sizes = sizes, {}
            for key, (status, fields) in zip(tried, results, strict=True):
                if status in (SUCCESS, _OVERFLOW) and tuple(fields) != names:
                    raise OutOfStep("syncd answered a get with other attributes")
                if status == SUCCESS:
                    found[key] = fields
                elif status == _OVERFLOW:
                    lists = (fields[name] for name in names if attributes[name].type.endswith("_LIST"))
                    needed = max((int(value.partition(":")[0]) for value in lists), default=0)
                    if needed > tried[key]:
                        sizes[key] = needed
        for name, attribute in attributes.items():
            if attribute.targets:
                for fields in found.values():
                    listed = attribute.type == "OBJECT_LIST"
                    self.validator.alive.update(values.list_items(fields[name]) if listed else [fields[name]])
        self.validator.alive.discard(sai.NULL)
        return found

    async def get_switch(self, name: str) -> str | None:
        return (await self.get(SaiType.SWITCH, [self.switch], name)).get(self.switch, {}).get(name)

    async def read_counters(self, kind: SaiType, key: str, names: Sequence[str]) -> dict[str, int]:
        """Those that the chip has. Each is asked for alone, since one that it lacks fails the whole read."""
        self.validator.exists(kind, key)
        self.validator.counters(kind, names)
        requests = [
            SyncdRequest("Sget_stats", f"{kind.wire}:{key}", (kind.counter(name), "")) for name in names
        ]
        replies = zip(names, await self.transport.exchange(requests), strict=True)
        return {name: int(reply.fields[1]) for name, reply in replies if reply.status == SUCCESS}

    async def start_polling(self, group: PollGroup, keys: Iterable[str]) -> None:
        self.validator.counters(group.kind, group.counters)
        mode = "STATS_MODE_READ_AND_CLEAR" if group.clears else "STATS_MODE_READ"
        settings = (
            "POLL_INTERVAL",
            str(group.interval_ms),
            "STATS_MODE",
            mode,
            "FLEX_COUNTER_STATUS",
            "enable",
        )
        names = ",".join(map(group.kind.counter, group.counters))
        fields = (f"{_POLLED_LISTS[group.kind]}_COUNTER_ID_LIST", names)
        if starts := [SyncdRequest("Sstart_poll", key, fields) for key in self._poll_keys(group, keys)]:
            await self.transport.exchange([SyncdRequest("Sset_counter_group", group.name, settings), *starts])

    async def stop_polling(self, group: PollGroup, keys: Iterable[str]) -> None:
        await self.transport.exchange(
            [SyncdRequest("Dstop_poll", key) for key in self._poll_keys(group, keys)]
        )

    def _poll_keys(self, group: PollGroup, keys: Iterable[str]) -> list[str]:
        ordered = sorted(keys)
        for key in ordered:
            self.validator.exists(group.kind, key)
        return [f"{group.name}:{','.join(batch)}" for batch in batches(ordered, BULK_SIZE)]

    async def capabilities(self, attributes: Sequence[tuple[SaiType, str]]) -> list[frozenset[str] | None]:
        """Which of `CREATE`, `SET` and `GET` the library claims for each; None where it does not say."""
        self.validator.exists(SaiType.SWITCH, self.switch)
        requests = []
        for kind, name in attributes:
            self.validator.attribute(kind, name)
            fields = ("OBJECT_TYPE", kind.wire, "ATTR_ID", kind.attribute(name))
            requests.append(SyncdRequest("Sattribute_capability_query", self.switch, fields))
        return [
            frozenset(name.partition("_")[0] for name, value in _pairs(fields) if value == "true")
            if status == SUCCESS
            else None
            for status, fields in await self.transport.exchange(requests)
        ]


_IDS = "return table.concat(redis.call('HKEYS', 'VIDTORID'), ' ')"


def _pairs(flat: Sequence[str]) -> Iterable[tuple[str, str]]:
    return zip(flat[::2], flat[1::2], strict=False)


def _single(change: SaiOperation) -> SyncdRequest:
    verb, kind, key, attributes = change
    fields = [item for name, value in attributes.items() for item in (kind.attribute(name), value)]
    return SyncdRequest(
        "Dremove" if verb == "remove" else f"S{verb}", f"{kind.wire}:{key}", fields or ("NULL", "NULL")
    )


def _bulk(changes: Sequence[SaiOperation]) -> SyncdRequest:
    verb, kind = changes[0][:2]
    prefix, fields = kind.attribute(""), []
    for change in changes:
        fields += [
            change.key,
            "|".join(f"{prefix}{name}={value}" for name, value in change.attributes.items()),
        ]
    return SyncdRequest(f"Sbulk{verb}", f"{kind.wire}:{len(changes)}", fields)


def _per_object(reply: SyncdReply, count: int) -> list[tuple[str, dict[str, str]]]:
    """Each object's status, and its attributes by short name."""
    if count == 1:
        return [(reply.status, {name.partition("_ATTR_")[2]: value for name, value in _pairs(reply.fields)})]
    if not reply.fields and reply.status != SUCCESS:
        return [(reply.status, {})] * count
    if len(reply.fields) != 2 * count:
        raise OutOfStep("syncd answered a bulk call for another number of objects")
    results = []
    for status, joined in _pairs(reply.fields):
        items = (item.partition("_ATTR_")[2].partition("=") for item in joined.split("|") if item)
        results.append((status, {name: value for name, _, value in items}))
    return results
