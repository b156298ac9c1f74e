import random
from functools import cache

import pytest

from ddcos.config import DataError, Edit, Op, add_defaults, apply_edits, from_json, parse_path, validate
from ddcos.models import FABRIC_PORT_TYPE, box_schema
from ddcos_agent.core.paths import route_part
from ddcos_agent.northbound.configuration import TranslatedConfig
from ddcos_agent.northbound.configuration.ports import DEFAULT_CABLE_LENGTH_M
from ddcos_controller.intent.compile import compile_box
from tests.agent.northbound.documents import address, fabric, host_port, interface, routes, traffic_class
from tests.agent.running import KEYS, example

ROUTE = (
    "/routing/control-plane-protocols/control-plane-protocol[type='ietf-routing:static'][name='mine']"
    "/static-routes/ietf-ipv4-unicast-routing:ipv4/route[destination-prefix='{}']"
)
VIA_ETH1 = {"outgoing-interface": "eth1"}


def edit(translation, document, remove=()):
    schema = box_schema()
    edits = [Edit(Op.REMOVE, parse_path(schema, path)) for path in remove]
    edits.append(Edit(Op.MERGE, (), from_json(schema.root, document)))
    tree = apply_edits(schema, translation.tree, edits)
    validate(schema, tree)
    return translation.after(tree)


@cache
def compiled(name="ncp-1-1", intent="small"):
    planned = example(intent)
    return edit(TranslatedConfig(planned.boxes[name].platform), compile_box(planned, KEYS, name))


def all_routes(translation):
    return [route for part in translation.config.static_routes.values() for route in part]


def test_what_only_people_read_never_reaches_the_core():
    for document in (
        interface("eth1", description="rack 4"),
        interface("eth1", enabled=True),
        host_port("eth1", **{"expected-host": "gpu-001"}),
        {"ddcos-system:provenance": {"revision": 9}},
    ):
        assert edit(compiled(), document).config is compiled().config


def test_one_route_among_many_rebuilds_one_part():
    many = edit(compiled(), routes([f"10.200.{n // 256}.{n % 256}/32" for n in range(1000)], **VIA_ETH1))
    after = edit(many, routes(["10.200.1.7/32"], **{"outgoing-interface": "eth2"}))
    old, new = many.config.static_routes, after.config.static_routes
    assert [part for part in new if new[part] is not old[part]] == [route_part("10.200.1.7/32")]
    assert after.config.ports is many.config.ports
    assert len(all_routes(after)) == 1000


def test_edit_by_edit_gives_what_a_fresh_start_would():
    chance, translation = random.Random(7), compiled()
    for step in range(120):
        prefix, port = f"10.200.{chance.randrange(6)}.0/24", f"eth{chance.randint(1, 3)}"
        own = f"/interfaces/interface[name='{port}']/ipv4/address"
        document, remove = chance.choice(
            [
                (routes([prefix], **{"outgoing-interface": port}), []),
                ({}, [ROUTE.format(prefix)]),
                (address(port, f"10.1.{step}.0", 31), [own]),
                (interface(port, enabled=chance.random() < 0.5), []),
            ]
        )
        translation = edit(translation, document, remove)
        assert translation.config == TranslatedConfig(translation.platform).after(translation.tree).config


def test_a_next_hop_needs_only_its_address_or_only_its_point_to_point_port():
    port = example("small").host_port("ncp-1-1:eth5")
    for hop in ({"next-hop-address": port.ipv4.host}, {"outgoing-interface": "eth5"}):
        (route,) = all_routes(edit(compiled(), routes(["10.9.0.0/16"], **hop)))
        assert (route.system_port, route.via) == (port.system_port, port.ipv4.host)


def test_a_longer_cable_gets_more_headroom_and_other_ports_keep_theirs():
    before, after = (
        compiled().config.ports,
        edit(compiled(), host_port("eth1", **{"cable-length-m": "300"})).config.ports,
    )
    # 270 m more, there and back, at 200 Gb/s and about 5 ns a metre.
    assert after["eth1"].pfc[0].headroom_bytes - before["eth1"].pfc[0].headroom_bytes >= 2 * 270 * 5 * 25
    assert [name for name in after if after[name] != before[name]] == ["eth1"]


def test_a_breakout_renumbers_no_other_port():
    first = edit(compiled(), host_port("eth3/1", breakout="2x100g"), ["/interfaces/interface[name='eth3']"])
    before, after = compiled().config.ports, edit(first, host_port("eth3/2", breakout="2x100g")).config.ports
    assert (after["eth3/2"].channel, after["eth3/2"].channels, after["eth3/2"].speed_gbps) == (2, 2, 100)
    assert all(after[name] == port for name, port in before.items() if name != "eth3")
    assert len({port.system_port for port in after.values()}) == 37


def test_the_models_defaults_are_the_ones_that_the_box_uses():
    bare = edit(
        compiled(),
        {"ddcos-qos:qos": {"class": [{"index": 0, "name": "all"}]}},
        ["/qos", "/fabric/timers", "/fabric/min-capacity", "/interfaces/interface[name='eth1']/host-port"],
    )
    spelt_out = TranslatedConfig(bare.platform).after(add_defaults(box_schema(), bare.tree))
    assert (spelt_out.config, spelt_out.qos, spelt_out.wires) == (bare.config, bare.qos, bare.wires)
    assert bare.wires["eth1"].cable_length_m == DEFAULT_CABLE_LENGTH_M


def peer(box):
    return interface("fab1", **{"fabric-link": {"expected-peer": {"box": box}}})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (host_port("eth37"), "no such port; it has eth1 to eth36 and fab1 to fab40"),
        (interface("fab41", type=FABRIC_PORT_TYPE), "no such port"),
        (interface("fab1", ipv4={"mtu": 9000}), "a fabric port carries cells"),
        (host_port("eth1", speed="400g"), "cannot run as 400g; use one of: 200g"),
        (host_port("eth1", breakout="2x100g"), "replace it with eth1/1"),
        (host_port("eth1/1", breakout="2x100g"), "share a cage"),
        (host_port("eth1/3", breakout="2x100g"), "gives only eth1/1 to eth1/2"),
        (host_port("eth1/2"), "set its host-port/breakout"),
        (host_port("eth1", **{"cable-length-m": "100000"}), r"headroom is .* = [\d,]+ B, but the pool holds"),
        (address("eth2", "10.64.0.1", 24), "overlaps"),
        (address("eth2", "198.19.240.4", 31), "keeps for itself"),
        (address("eth2", "224.0.0.2", 31), "not a unicast address"),
        (peer("ncp-1-2"), "cannot be cabled to ncp-1-2"),
        (peer("ncf-1-3"), "no slot for ncf-1-3"),
        (fabric(box="ncf-1-1"), "cannot be ncf-1-1"),
        (fabric(**{"id-plan": {"host-cages": 12}}), "for ncp-36x200g it is 36"),
        (fabric(**{"id-plan": {"pod-slots": 600}}), "switch ids, but"),
        (traffic_class(3, **{"headroom-bytes": "1000"}), r"less than what is in flight.*3 frames × 9,042"),
        (traffic_class(3, **{"xoff-bytes": "2000"}), "PFC would act before ECN"),
        (traffic_class(5, name="twin", dscp=[26]), "dscp 26 already belongs to class roce"),
        ({"ddcos-qos:qos": {"pfc-detect-ms": 400}}, "credit watchdog"),
        (routes(["10.9.0.0/16"], **{"next-hop-address": "192.0.2.1"}), "192.0.2.1 is not a host in"),
        (routes(["10.9.0.0/16"], **{"outgoing-interface": "fab1"}), "cannot leave by fab1"),
    ],
)
def test_what_the_box_cannot_do_is_refused_with_the_place_and_the_reason(document, message):
    with pytest.raises(DataError, match=message) as refused:
        edit(compiled(), document)
    assert refused.value.path[0].name in (*document, "ddcos-qos:qos")


def test_a_route_cannot_cross_into_a_tenant():
    with pytest.raises(DataError, match="the default table, but eth1 is in tenant red"):
        edit(compiled(intent="features"), routes(["10.9.0.0/16"], **VIA_ETH1))


def test_an_ncf_refuses_traffic_classes():
    with pytest.raises(DataError, match="has no VOQs"):
        edit(compiled("ncf-1-1"), traffic_class(0, name="all"))
