import json
import sys

import pytest
from msgspec.structs import astuple

from ddcos.config import from_json, to_json
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from ddcos.models import box_schema
from ddcos.platform.ids import Role
from ddcos_agent.northbound.configuration import box_config
from ddcos_controller.intent.compile import compile_box
from ddcos_controller.intent.compile.interfaces import host_interface
from tests.agent.running import KEYS, example, running_box
from tests.support import EXAMPLES


def edited(fabric, **keys):
    return Fabric(parse_intent(fabric.intent.document() | keys))


def changed_boxes(old, new):
    return {
        n for n in new.boxes if n not in old.boxes or compile_box(old, KEYS, n) != compile_box(new, KEYS, n)
    }


def config_of(fabric, name, keys=KEYS):
    return box_config(compile_box(fabric, keys, name), fabric.boxes[name].platform)


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.yaml")))
async def test_every_example_reaches_the_chip_as_planned(name, tmp_path):
    fabric = example(name)
    last_of_each_role = {box.role: box for box in fabric.boxes.values()}
    for planned in last_of_each_role.values():
        async with running_box(tmp_path, planned.name, fabric) as box:
            tables, config = box.chip.tables, box.service.agent.config
            assert (tables.identity[0].switch_id, tables.identity[0].plan) == (planned.switch_id, fabric.ids)
            assert {
                n: (p.system_port, p.speed_gbps, p.mtu, routed.vrf, set(routed.addresses))
                for n, p in tables.ports.items()
                if (routed := tables.router_interfaces[n])
            } == {
                n: (
                    p.system_port,
                    p.speed_gbps,
                    p.mtu,
                    p.tenant,
                    {a.ncp_interface for a in (p.ipv4, p.ipv6) if a},
                )
                for n, p in fabric.host_ports(planned.name).items()
            }
            assert {
                planned.layout.name(n): Endpoint.parse(fabric.ids.end_name(*astuple(link.expected)))
                for n, link in config.links.items()
                if link.expected
            } == fabric.topology.expected_peers(planned.name)
            if planned.role is Role.NCP:
                assert [each.name for each in tables.qos[0].classes] == [c.name for c in fabric.qos.classes]


def test_what_is_compiled_is_what_a_box_would_send_back():
    root = box_schema().root
    for name in ("ncp-1-1", "ncp-1-3", "ncp-1-4", "ncf-1-1"):
        document = compile_box(example("features"), KEYS, name)
        sent_back = to_json(root, from_json(root, json.loads(json.dumps(document))))
        document["ddcos-qos:qos"] = sent_back["ddcos-qos:qos"] = None  # code points come back in any order
        assert sent_back == document


def test_adding_an_ncp_changes_only_it_and_its_ncfs():
    old = example("small")
    topology = old.intent.document()["topology"]
    fewer = edited(old, topology=topology | {"ncp": topology["ncp"] | {"per-pod": 3}})
    assert changed_boxes(fewer, old) == {"ncp-1-4", "ncf-1-1", "ncf-1-2"}


def test_description_and_enabled_are_set_only_where_the_intent_sets_them():
    ports = [{"select": "ncp-1-1:eth2", "enabled": False}, {"select": "ncp-1-1:fab3", "description": "row B"}]
    fabric = edited(example("small"), ports=ports)
    entries = compile_box(fabric, KEYS, "ncp-1-1")["ietf-interfaces:interfaces"]["interface"]
    assert {
        (e["name"], leaf): e[leaf] for e in entries for leaf in ("description", "enabled") if leaf in e
    } == {
        ("eth2", "enabled"): False,
        ("fab3", "description"): "row B",
    }
    assert changed_boxes(example("small"), fabric) == {"ncp-1-1"}


def test_drains_timers_and_the_signing_key_reach_the_core():
    fabric = edited(example("small"), drained=["ncf-1-1", "ncf-1-2:fab7"], timers={"soak-s": 2.5})
    assert config_of(fabric, "ncf-1-1").drained
    config = config_of(fabric, "ncf-1-2", keys=((9, b"n" * 32), (8, b"o" * 32)))
    assert not config.drained and [n for n, link in config.links.items() if link.drained] == [6]
    assert config.timers.soak_s == 2.5
    assert [(key.id, key.secret) for key in config.keys] == [(9, b"n" * 32), (8, b"o" * 32)]


def test_a_drained_link_is_drained_at_both_ends_whichever_is_named():
    for end in ("ncf-1-2:fab7", "ncp-1-1:fab27"):
        fabric = edited(example("small"), drained=[end])
        drained = {
            f"{box}:fab{n + 1}"
            for box in changed_boxes(example("small"), fabric)
            for n, link in config_of(fabric, box).links.items()
            if link.drained
        }
        assert drained == {"ncf-1-2:fab7", "ncp-1-1:fab27"}


def test_routes_keep_their_tenant_and_every_next_hop():
    routes = [
        {"prefix": "10.99.0.0/24", "via": ["ncp-1-1:eth1", "ncp-1-1:eth2"], "tenant": "red"},
        {"prefix": "fd00:99::/64", "via": "ncp-1-1:eth20"},
    ]
    fabric = edited(example("features"), routes=routes)
    ports = fabric.host_ports("ncp-1-1")
    found = [route for part in config_of(fabric, "ncp-1-1").static_routes.values() for route in part]
    assert {(r.vrf, r.prefix, r.system_port, r.via) for r in found} == {
        ("red", "10.99.0.0/24", ports["eth1"].system_port, ports["eth1"].ipv4.host),
        ("red", "10.99.0.0/24", ports["eth2"].system_port, ports["eth2"].ipv4.host),
        ("", "fd00:99::/64", ports["eth20"].system_port, ports["eth20"].ipv6.host),
    }


@pytest.mark.parametrize(
    "change",
    [
        {"ports": []},
        {"ports": [{"select": "ncp-1-3:eth1", "mtu": 1500}, {"select": "ncf-1-2:fab1", "enabled": False}]},
        {"ports": [{"select": "ncp-1-2:eth30", "breakout": "4x25g"}]},
        {"tenants": [{"name": "red", "ports": ["ncp-1-2:eth[1-8]", "ncp-1-4:eth1"]}]},
        {"routes": [{"prefix": "10.99.0.0/24", "via": "ncp-1-1:eth30"}]},
    ],
)
def test_the_plans_name_the_boxes_that_a_local_edit_changes_without_compiling_any(change):
    old = example("features")
    new = edited(old, **change)
    assert set(new.boxes_unlike(old)) == set(old.boxes_unlike(new)) == changed_boxes(old, new)


def test_compiling_keeps_nothing_of_the_host_ports_of_an_old_plan():
    fabric = example("small")
    port = edited(fabric, ports=[{"select": "ncp-1-1:eth1", "mtu": 4321}]).host_port("ncp-1-1:eth1")
    holders = sys.getrefcount(port)
    host_interface(port)
    assert sys.getrefcount(port) == holders


def test_an_ncf_stops_expecting_an_ncp_that_becomes_absent():
    def expected(fabric):
        return sum(link.expected is not None for link in config_of(fabric, "ncf-1-1").links.values())

    small = example("small")
    assert (expected(small), expected(edited(small, boxes=[{"select": "ncp-1-2", "absent": True}]))) == (
        80,
        60,
    )
