"""Holds the attribute table against SAI's headers, and the double against a session with a real syncd."""

import asyncio
import itertools
import json

import pytest

from ddcos.sdk.syncd import sai
from tests.ddcos.sdk.syncd.double import metadata
from tests.ddcos.sdk.syncd.double.daemon import DOORBELL, REPLIES, REQUESTS, running_syncd
from tests.ddcos.sdk.syncd.double.library import OWN_ENCAP_INDEX, Layout
from tests.support import REPO, eventually

REFERENCE = REPO.parent / "shared" / "reference" / "sai"
NOT_IN_THE_DATA = ("VLAN", "VLAN_MEMBER", "BRIDGE", "BRIDGE_PORT")
pytestmark = pytest.mark.skipif(not REFERENCE.is_dir(), reason="the SAI reference files are not installed")


@pytest.fixture(scope="module")
def headers():
    return json.loads((REFERENCE / "attributes.json").read_text())


def release(text):
    return tuple(map(int, text.split(".")[:2])) if text else (1, 9)


def test_every_attribute_agrees_with_the_headers(headers):
    for type, attributes in metadata.ATTRIBUTES.items():
        if type in NOT_IN_THE_DATA:
            assert headers["object_type_ids"][f"SAI_OBJECT_TYPE_{type}"] == metadata.TYPES[type]
            continue
        theirs = headers["objects"][f"SAI_OBJECT_TYPE_{type}"]
        assert theirs["id"] == metadata.TYPES[type]
        assert (theirs["key"] != "oid") == (theirs["id"] in sai.ENTRIES)
        for name, ours in attributes.items():
            known = theirs["attributes"][f"SAI_{type}_ATTR_{name}"]
            mandatory, targets = "MANDATORY_ON_CREATE" in known["flags"], known.get("objects", [])
            assert ours.type == known["type"] and release(known.get("since")) <= sai.REQUIRED, name
            assert ours.access.name in known["flags"] and known.get("wire", True), name
            assert ours.mandatory == mandatory or (mandatory and "condition" in known), name
            assert {kind.wire for kind in ours.targets} <= set(targets) and bool(ours.targets) == bool(
                targets
            )
            assert known.get("allow_null") or not ours.nullable, name
            assert {ours.prefix + each for each in ours.names} <= set(
                headers["enums"].get(known.get("enum"), ())
            )


def test_every_attribute_that_a_creation_needs_is_in_the_table(headers):
    made = set(sai.SaiType) - {
        sai.SaiType[name] for name in ("QUEUE", "SCHEDULER_GROUP", "INGRESS_PRIORITY_GROUP", *NOT_IN_THE_DATA)
    }
    for kind in made:
        for name, known in headers["objects"][kind.wire]["attributes"].items():
            if "MANDATORY_ON_CREATE" in known["flags"] and "condition" not in known:
                assert name.removeprefix(kind.attribute("")) in sai.ATTRIBUTES[kind]


def test_every_counter_is_in_the_oldest_release_allowed(headers):
    for kind, names in sai.COUNTERS.items():
        for name in map(kind.counter, names):
            assert name in headers["stats"][kind.wire]
            assert release(headers["stats_since"].get(name)) <= sai.REQUIRED


class Replay:
    def __init__(self, syncd, subscription):
        self.syncd, self.redis, self._subscription = syncd, syncd.redis, subscription
        self.compared = 0

    async def push(self, request):
        await self.redis.lpush(REQUESTS, request["key"], request["value"], request["op"])

    async def ring(self):
        done = asyncio.Event()
        self.syncd.after_request = done.set
        await self.redis.publish(DOORBELL, "G")
        await done.wait()
        reply = await self.redis.rpop(REPLIES, 3)
        return reply and dict(zip(("key", "value", "op"), reply, strict=True))

    async def notifications(self):
        await self.syncd.flush()
        await self.redis.publish("NOTIFICATIONS", "end")
        heard = []
        while "end" not in heard:
            if message := await self._subscription.get_message(ignore_subscribe_messages=True, timeout=10):
                heard.append(message["data"])
        return heard[:-1]

    async def start(self, flags="-z", kept=False, links=4):
        ports = {f"eth{n}": tuple(range(4 * n - 3, 4 * n + 1)) for n in range(1, 5)}
        self.syncd.layout = Layout(
            ports, {f"fab{n}": 100 + n for n in range(1, links + 1)}, True, {"POLICER": 1}
        )
        self.syncd.options = {"sync": "-z" in flags}
        await self.syncd.restart(empty=not kept)

    async def prepare(self, lines):
        for line in lines:
            await self.push(line["request"])
            assert (await self.ring())["key"] == line["reply"]["key"]

    async def request(self, line):
        await self.push(line["request"])
        if line["scenario"] == "missing_publish":
            assert await self.redis.llen(REQUESTS) == 3 and not await self.redis.exists(REPLIES)
            reply = None
        else:
            reply = await self.ring()
        expected = line["reply"]
        if "replaces the supplied index" in line.get("note", ""):
            # The virtual switch draws it at random.
            expected["value"] = f'["SAI_NEIGHBOR_ENTRY_ATTR_ENCAP_INDEX","{OWN_ENCAP_INDEX}"]'
        assert (line["n"], reply) == (line["n"], expected)
        assert (line["n"], await self.notifications()) == (line["n"], line.get("notifications", []))
        assert self.syncd.core.dead != line.get("process_alive", True)
        self.compared += 1

    async def read(self, line):
        command, expected = line["redis"]["command"], line["result"]
        if line["redis"]["db"] == 2:
            await eventually(lambda: not self.syncd.silicon.busy)
        *_, result, _ = await (
            self.redis.pipeline().select(line["redis"]["db"]).execute_command(*command).select(1).execute()
        )
        assert result == expected if isinstance(expected, dict) else sorted(result) == sorted(expected)

    async def event(self, line, boot):
        syncd, event = self.syncd, line["event"]
        if event == "syncd_started":
            links = 0 if line["scenario"] == "syncd_warm_restart" else 4
            await self.start(line["flags"], line["asic_state_keys"] > 0, links)
        elif event in ("far_end_down", "far_end_up"):
            cabling = syncd.silicon.cabling
            (cabling.cut if event == "far_end_down" else cabling.mend)("ncp-1-1:eth1")
            assert await self.notifications() == line["notifications"]
        elif event == "counter_preset_in_virtual_switch":
            syncd.count(line["queue"], "SAI_QUEUE_STAT_PACKETS", line["SAI_QUEUE_STAT_PACKETS"])
        elif event.endswith("shutdown_requested"):
            await self.redis.publish(line["channel"], line["message"])
            await eventually(lambda: not syncd.running)
        elif event == "published_late":
            assert await self.ring() == line["reply"]
        elif event == "rids_for_that_vid":
            assert syncd.core.leaked == line["count"] - 1
        elif event == "state":
            routes = syncd.core.library.of_type("ROUTE_ENTRY")
            assert sorted(json.loads(key)["dest"] for key in routes) == line["routes"]
        elif event == "switch_created_and_programmed":
            fields = json.loads(boot["request"]["value"])
            at = fields.index("SAI_SWITCH_ATTR_SYSTEM_PORT_CONFIG_LIST") + 1
            config = json.loads(fields[at])["list"][-1] | {"num_voq": "1"}
            ports = [config | {"port_id": str(n)} for n in range(line["system_ports"])]
            fields[at] = json.dumps({"count": len(ports), "list": ports})
            await self.start()
            await self.prepare([boot | {"request": boot["request"] | {"value": json.dumps(fields)}}])


async def test_the_double_gives_the_replies_that_a_real_syncd_gave(tmp_path_factory):
    lines = [json.loads(line) for line in (REFERENCE / "syncd-transcript.jsonl").read_text().splitlines()]
    scenarios = {name: list(part) for name, part in itertools.groupby(lines, lambda line: line["scenario"])}
    boot, names = scenarios["pipelining"][1:4], list(scenarios)
    first_build = list(itertools.takewhile(lambda line: "request" in line, scenarios["view_replay"][1:]))
    single_faults = names[names.index("fatal_unknown_attribute") : names.index("missing_publish") + 1]
    socket = tmp_path_factory.mktemp("s") / "redis"
    async with running_syncd(socket, Layout({}, {})) as syncd, syncd.redis.pubsub() as subscription:
        await subscription.subscribe("NOTIFICATIONS")
        await subscription.get_message(timeout=10)
        replay = Replay(syncd, subscription)
        for name, scenario in scenarios.items():
            if name in single_faults:
                await replay.start()
                await replay.prepare(boot)
            for line in scenario:
                if "request" in line:
                    await replay.request(line)
                elif "redis" in line:
                    await replay.read(line)
                else:
                    await replay.event(line, boot[1])
                if line.get("event") == "syncd_started" and name.startswith(("view_changed", "view_dynamic")):
                    await replay.prepare(first_build)
    assert replay.compared == sum("request" in line for line in lines) > 250
