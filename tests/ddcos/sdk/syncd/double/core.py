"""syncd without its Redis: a request goes in; a reply, and changes to the stored hashes, come out."""

import copy
import json
import re
from collections import Counter

from ddcos.sdk.syncd.sai import Access
from tests.ddcos.sdk.syncd.double import metadata
from tests.ddcos.sdk.syncd.double.library import NULL, Library
from tests.ddcos.sdk.syncd.double.parsing import (
    OID,
    Crash,
    Fatal,
    NoBuffer,
    attribute,
    insist,
    key_ids,
    object_type,
)

ENTRIES = ("ROUTE_ENTRY", "NEIGHBOR_ENTRY")
DISCOVERY_LIMIT = 1024
_QUEUE_COUNTERS = "0,1,2,3,22,23,24,27,34,35,36,37,38,40,45,46,"


def pairs(flat):
    return list(zip(flat[::2], flat[1::2], strict=True))


def hash_name(type, key):
    return f"ASIC_STATE:SAI_OBJECT_TYPE_{type}:{key}"


def notification(name, payload):
    return json.dumps([name, json.dumps(payload, separators=(",", ":"))], separators=(",", ":"))


class Core:
    def __init__(self, layout, sync=True, release=202511):
        self.library = Library(layout)
        self.sync = sync
        self.release = release
        """SONiC's."""
        self.log = []
        """The warnings and errors that no failed call explains."""
        self.stopped = False
        self.dead = False
        self.fatal = []
        """What was wrong with each request that stopped it."""
        self.leaked = 0
        self.ops = Counter()
        self.fault = lambda verb, type, key: None
        """Gives the status with which a write is to fail."""
        self.counters = Counter()
        self.polled = {}
        self.stores = []
        self.notifications = []
        self._first_start = True
        self._outside_view = None
        self._began_view = False

    def handle(self, key, value, op):
        """The reply's three strings, or None."""
        self.ops[op] += 1
        if self.stopped:
            return ("SAI_STATUS_FAILURE", "[]", op) if op == "Snotify" and not self.dead else None
        try:
            handler = getattr(self, f"_op_{op}", None)
            insist(self.release >= 202405 or not re.search("poll|counter_group", op), "not in this release")
            insist(handler, f"unknown op {op}")
            fields = json.loads(value)
            insist(fields == {} or (isinstance(fields, list) and len(fields) % 2 == 0), f"bad value {value}")
            status, fields = handler(key, pairs(list(fields)))
            if not self.sync and re.search("create|set$|remove|poll|counter_group", op):
                insist(status == "SUCCESS", "a failure in async mode")
                return None
        except NoBuffer:
            status, fields = "INVALID_PARAMETER", []
        except (Fatal, ValueError) as error:
            self.stop(f"{op} {key}: {error}", self.library.switch or NULL, isinstance(error, Crash))
            return None
        if op.endswith("_query"):
            op = op.replace("_query", "_response")
        elif op != "Snotify":
            op = "Sgetresponse"
        return _status(status), json.dumps(fields, separators=(",", ":")), op

    def stop(self, reason, switch, dead=False):
        self.fatal.append(reason)
        self.stopped, self.dead = True, dead
        if not dead:
            self.notifications.append(notification("switch_shutdown_request", {"switch_id": switch}))

    def replay(self):
        """A cold start on a database that was kept."""
        self.stopped = self.dead = False
        self.polled.clear()
        if len(self.library.by_type["SYSTEM_PORT"]) > DISCOVERY_LIMIT:
            self.stop("the replay names system ports that were not discovered", NULL)

    def _known(self, *ids):
        for oid in ids:
            insist(oid == NULL or oid in self.library.things, f"unknown id {oid}")

    def _target(self, type, key, creating=False):
        if type in ENTRIES:
            self._known(*key_ids(type, key))
            return
        insist(OID.fullmatch(key) and int(key[4:], 16) >> 48 & 0xFF == metadata.TYPES[type], f"bad id {key}")
        if not creating:
            self._known(key)
        elif type != "SWITCH":
            insist(self.library.switch, "there is no switch")

    def _write(self, verb, type, key, fields):
        self._target(type, key, creating=verb == "create")
        insist((verb, type) != ("remove", "SWITCH"), "cannot remove a switch")
        fields = [pair for pair in fields if pair[0] != "NULL"]
        attributes = dict(attribute(type, *pair) for pair in fields)
        self._known(*(value for value in attributes.values() if value.startswith("oid:")))
        if status := self.fault(verb, type, key):
            return status
        library, twice = self.library, key in self.library.things
        if verb == "remove":
            polled = (
                {oid for oids in self.polled.values() for oid in oids} if type == "SYSTEM_PORT" else set()
            )
            voqs = OID.findall(library.things[key].innate.get("QOS_VOQ_LIST", "")) if polled else ()
            insist(polled.isdisjoint(voqs), "the VOQs of this system port are still polled")
            if (status := library.remove(key)) == "SUCCESS":
                self.stores += [["DEL", hash_name(type, key)], ["HDEL", "VIDTORID", key]]
            return status
        if verb == "set":
            fields = fields[:1]
            status = library.change(key, *next(iter(attributes.items())))
        elif type == "SWITCH" and self._outside_view and library.switch:
            library.things[key].written = attributes
            return "SUCCESS"
        else:
            status = library.create(type, key, attributes)
            insist(
                status == "SUCCESS" or type != "SWITCH" or not self._outside_view, "no switch for the view"
            )
        if status == "SUCCESS":
            self.leaked += verb == "create" and twice
            self._store(type, key, fields, new=verb == "create")
            while library.fresh:
                thing = library.things[oid := library.fresh.pop()]
                readable = metadata.ATTRIBUTES[thing.type]
                kept = [name for name in thing.innate if readable[name].access is not Access.READ_ONLY]
                innate = [(f"SAI_{thing.type}_ATTR_{name}", thing.innate[name]) for name in kept]
                self._store(thing.type, oid, [("NULL", "NULL"), *innate], new=True)
        return status

    def _store(self, type, key, fields, new):
        self.stores.append(
            ["HSET", hash_name(type, key), *(each for pair in fields or [("NULL",) * 2] for each in pair)]
        )
        if new and type not in ENTRIES:
            self.stores.append(["HSET", "VIDTORID", key, key])
        if new and type == "SWITCH":
            self.stores.append(["HSET", hash_name(type, key), "NULL", "NULL"])

    def _single(self, verb, key, fields):
        type, _, key = key.partition(":")
        return self._write(verb, object_type(type), key, fields), []

    def _op_Screate(self, key, fields):
        return self._single("create", key, fields)

    def _op_Sset(self, key, fields):
        insist(fields, "nothing to set")
        return self._single("set", key, fields)

    def _op_Dremove(self, key, fields):
        return self._single("remove", key, [])

    def _bulk(self, verb, key, fields):
        type, _, count = key.partition(":")
        type, results = object_type(type), []
        insist(int(count) == len(fields), "a bulk call's count differs from its objects")
        insist(verb != "get" or type not in ENTRIES, "a bulk get of entries")
        insist(self.release >= 202505 or (verb != "get" and type != "NEIGHBOR_ENTRY"), "not in this release")
        for key, joined in fields:
            items = [tuple(item.split("=", 1)) for item in joined.split("|") if item]
            if verb == "get":
                status, values = self._get(type, key, items)
                results += [f"SAI_STATUS_{status}", "|".join(map("=".join, pairs(values)))]
            else:
                results += [_status(self._write(verb, type, key, items)), ""]
        return "SUCCESS" if set(results[::2]) == {"SAI_STATUS_SUCCESS"} else "FAILURE", results

    def _op_Sbulkcreate(self, key, fields):
        return self._bulk("create", key, fields)

    def _op_Sbulkset(self, key, fields):
        return self._bulk("set", key, fields)

    def _op_Sbulkremove(self, key, fields):
        return self._bulk("remove", key, fields)

    def _op_Sbulkget(self, key, fields):
        return self._bulk("get", key, fields)

    def _op_Sget(self, key, fields):
        type, _, key = key.partition(":")
        return self._get(object_type(type), key, fields)

    def _get(self, type, key, fields):
        self._target(type, key)
        buffers = dict(attribute(type, *pair, True) for pair in fields)
        for name, text in buffers.items():
            if text == "0" and metadata.ATTRIBUTES[type][name].prefix in metadata.NO_ZERO:
                self.log.append(f"enum 0 not found for {name}")
        if key not in self.library.things:
            return "ITEM_NOT_FOUND", []
        if self._outside_view and key not in self._outside_view.things:
            return "INVALID_OBJECT_ID", []
        values = {name: self.library.read(key, name) for name in buffers}
        if None in values.values():
            return "NOT_IMPLEMENTED", []
        types = {name: metadata.ATTRIBUTES[type][name].type for name in values}
        sizes = {name: _size(value) for name, value in values.items() if types[name].endswith("_LIST")}
        overflow = any(size > _size(buffers[name]) for name, size in sizes.items())
        for name, value in values.items():
            if overflow and name in sizes:
                values[name] = (
                    f'{{"count":{sizes[name]},"list":null}}' if value[0] == "{" else str(sizes[name])
                )
            elif types[name] == "CHARDATA":
                values[name] = re.sub("[^A-Za-z0-9]", lambda match: f"\\x{ord(match[0]):02X}", value)
        flat = [each for name, value in values.items() for each in (f"SAI_{type}_ATTR_{name}", value)]
        return "BUFFER_OVERFLOW" if overflow else "SUCCESS", flat

    def _op_Snotify(self, key, fields):
        insist(key in ("INIT_VIEW", "APPLY_VIEW"), f"unknown notification {key}")
        library, outside = self.library, self._outside_view
        if key == "INIT_VIEW":
            self._first_start, self._began_view = self._first_start and not self._began_view, True
        if key == "INIT_VIEW" and not self._first_start:
            self._outside_view, self.library = library, copy.copy(library)
            self.library.things, self.library.by_type, self.library.uses = (
                {},
                copy.deepcopy(library.by_type),
                Counter(),
            )
            for type, things in self.library.by_type.items():
                for oid, thing in list(things.items()):
                    if thing.created and type != "SWITCH":
                        del things[oid]
                    else:
                        thing.written = {}
                self.library.things |= things
        elif key == "APPLY_VIEW":
            self._first_start, self._outside_view = False, None
            lists = {
                each.read(each.switch, "SYSTEM_PORT_CONFIG_LIST") for each in (library, outside) if outside
            }
            if len(lists) > 1:
                self.library = outside
                return "FAILURE", []
        return "SUCCESS", []

    def _counter_names(self, key, fields):
        type, _, oid = key.partition(":")
        self._target(object_type(type), oid)
        insist(all(name in metadata.COUNTER_NAMES for name, _ in fields), "unknown counter")
        return oid, [name for name, _ in fields]

    def _op_Sget_stats(self, key, fields):
        oid, names = self._counter_names(key, fields)
        return "SUCCESS", [each for name in names for each in (name, str(self.counters[oid, name]))]

    def _op_Sclear_stats(self, key, fields):
        oid, names = self._counter_names(key, fields)
        for name in names:
            self.counters[oid, name] = 0
        return "SUCCESS", []

    def _op_Sset_counter_group(self, key, fields):
        self.polled.setdefault(key, {})
        return "SUCCESS", []

    def _op_Sstart_poll(self, key, fields):
        group, _, ids = key.partition(":")
        [(field, names)] = fields
        insist(self.release >= 202505 or "," not in ids, "invalid oid")
        self._known(*ids.split(","))
        insist(field.endswith("_COUNTER_ID_LIST") and set(names.split(",")) <= metadata.COUNTER_NAMES, names)
        self.polled.setdefault(group, {}).update(dict.fromkeys(ids.split(","), names.split(",")))
        return "SUCCESS", []

    def _op_Dstop_poll(self, key, fields):
        group, _, ids = key.partition(":")
        self._known(*ids.split(","))
        for oid in ids.split(","):
            self.polled.get(group, {}).pop(oid, None)
        return "SUCCESS", []

    def _op_Ddel_counter_group(self, key, fields):
        self.polled.pop(key, None)
        return "SUCCESS", []

    def _query(self, key, fields):
        insist(key != NULL, "there is no switch")
        self._known(key)
        fields = dict(fields)
        object_type(fields["OBJECT_TYPE"])
        if "ATTR_ID" in fields:
            insist(
                fields["ATTR_ID"] in metadata.BY_FULL_NAME.keys() | metadata.NO_TEXT_FORM, "unknown attribute"
            )
        return fields

    def _op_Sattribute_capability_query(self, key, fields):
        if len(fields) != 2:
            self._known(key)
            self.log.append("expected 2 arguments")
            return "INVALID_PARAMETER", []
        name, layout = self._query(key, fields)["ATTR_ID"], self.library.layout
        has = str(layout.claims_everything or name not in layout.lacks).lower()
        return "SUCCESS", [each for call in ("CREATE", "SET", "GET") for each in (f"{call}_IMPLEMENTED", has)]

    def _op_Sattr_enum_values_capability_query(self, key, fields):
        if self._query(key, fields)["ATTR_ID"] != "SAI_NEXT_HOP_GROUP_ATTR_TYPE":
            return "NOT_SUPPORTED", []
        return "SUCCESS", ["ENUM_CAPABILITIES", "0,1,2,3,4,", "ENUM_COUNT", "5"]

    def _op_Sobject_type_get_availability_query(self, key, fields):
        qualified = len(self._query(key, fields)) > 1
        return ("SUCCESS", ["OBJECT_COUNT", "1000"]) if qualified else ("NOT_SUPPORTED", [])

    def _op_Sstats_capability_query(self, key, fields):
        count = _QUEUE_COUNTERS.count(",")
        if int(self._query(key, fields)["LIST_SIZE"]) < count:
            return "BUFFER_OVERFLOW", ["STAT_COUNT", str(count)]
        return "SUCCESS", ["STAT_ENUM", _QUEUE_COUNTERS, "STAT_MODES", "3," * count, "STAT_COUNT", str(count)]


def _status(name):
    """One that has no name goes as a number."""
    return name if name.startswith("-") else f"SAI_STATUS_{name}"


def _size(text):
    return json.loads(text)["count"] if text.startswith("{") else int(text.partition(":")[0])
