"""A revision shares with the last whatever has the same inputs, and is the same as one made from nothing."""

import gc
import json
import random
import re
import weakref
from unittest import mock

import pytest

from ddcos.documents.problems import DocumentError
from ddcos.fabric import loader
from ddcos.fabric.intent import values
from ddcos.fabric.intent.model import Intent
from ddcos.fabric.loader import load_fabric, parse_fabric, replan
from ddcos.fabric.plan import ports, topology
from ddcos.fabric.plan.planner import Fabric
from ddcos_controller.intent import edits, revisions
from ddcos_controller.intent.compile import compile_box
from ddcos_controller.intent.revisions import Revision, changed_boxes
from ddcos_controller.intent.secrets import Secret
from tests.controller.running import intent, plan, running_site
from tests.support import EXAMPLES

KEYS = ((1, b"k" * 32),)
SECRETS = {name: Secret(name, name, f"$6${name}") for name in ("a", "b")}
FABRICS = {
    "two-stage": {
        "pods": 2,
        "ncp": {"platform": "ncp-36x200g", "per-pod": 3},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 4},
        "spine": {"platform": "ncf-96x200g", "per-plane": 1},
    },
    "800g": {
        "ncp": {"platform": "ncp-18x800g", "per-pod": 3, "links-per-ncf": 12},
        "ncf": {"platform": "ncf-128x800g", "per-pod": 2},
    },
}


def some_entries(rng, fabric):
    """For each key of the intent, a new value or a new entry."""
    pick, number = rng.choice, rng.randrange(1, 5)
    ncp, box = pick(fabric.topology.ncps).name, pick(list(fabric.boxes))
    port, other = (f"{pick([ncp, 'ncp-1-1'])}:eth{rng.randrange(1, 4)}" for _ in range(2))
    link = pick([f"{box}:fab{number}", f"{box}:fab{number}.{number}"])
    tenant, prefix = pick(["red", "blue"]), pick([f"10.9.{number}.0/24", f"fd00:9:{number}::/64"])
    document = fabric.intent.document()
    sized, modes = document["topology"], [str(mode) for mode in fabric.topology.ncp_platform.modes]
    return [
        ("name", f"fabric-{number}"),
        ("topology", sized | {"min-capacity": number / 10}),
        ("topology", sized | {"ncp": sized["ncp"] | {"per-pod": pick([3, 4])}}),
        (
            "hosts",
            document["hosts"] | pick([{"mtu": 2000 * number}, {"ipv4-pool": f"10.{32 * number}.0.0/12"}]),
        ),
        ("hosts", document["hosts"] | pick([{"cable-length-m": number}, {"breakout": pick(modes)}])),
        ("qos", {"profile": pick(["roce", "moe", "pfc-only"])}),
        ("timers", {"soak-s": number}),
        (
            "system",
            pick([{"ntp": [f"ntp{number}"]}, {"users": [{"name": "u", "role": "admin", "secret": "a"}]}]),
        ),
        ("system", {pick(["radius", "tacacs"]): [{"host": "aaa", "secret": "a"}]}),
        ("bgp", {"asn": number, "peers": [{"port": port, "asn": 9, "import": ["0.0.0.0/0"], "secret": "b"}]}),
        ("platforms", {"name": "spare"}),
        ("boxes", {"select": box, pick(["hostname", "rack"]): f"n{rng.randrange(99)}"}),
        ("boxes", {"select": ncp, "absent": True}),
        ("drained", pick([box, link])),
        ("drained", link),
        ("ports", {"select": link, **pick([{"enabled": False}, {"description": f"d{number}"}])}),
        ("ports", {"select": port, **pick([{"mtu": 1500}, {"enabled": False}, {"host": f"gpu-{number}"}])}),
        ("ports", {"select": port, **pick([{"breakout": pick(modes)}, {"ipv4": f"10.7.{number}.0/31"}])}),
        ("ports", {"select": [port, other], "ipv4-pool": pick(["10.8.0.0/24", "10.8.1.0/24"])}),
        ("tenants", {"name": tenant, "ports": pick([port, ncp]), "uses": pick([[], "default", "red"])}),
        ("routes", {"prefix": prefix, "via": pick([port, [port, other]])}),
        ("routes", {"prefix": prefix, "via": port}),
        ("routes", {"prefix": prefix, "drop": True, "tenant": pick([tenant, "default"])}),
    ]


def random_plans(seed, sized, count):
    rng = random.Random(seed)
    yield (
        fabric := plan(intent(topology=sized, hosts={"ipv4-pool": "10.64.0.0/12", "ipv6-pool": "fd00::/48"}))
    )
    while count:
        document, (key, value) = fabric.intent.document(), rng.choice(some_entries(rng, fabric))
        if isinstance(getattr(fabric.intent, key), tuple):
            entries = document.get(key, [])
            gone = rng.randrange(3 * len(entries) + 1)
            value = entries[:gone] + entries[gone + 1 :] if gone < len(entries) else [*entries, value]
        try:
            fabric = replan(document | {key: value}, fabric)
        except DocumentError as refusal:
            with pytest.raises(DocumentError, match=re.escape(str(refusal))):
                plan(document | {key: value})
            continue
        assert fabric.intent == Intent.model_validate(document | {key: value})
        count -= 1
        yield fabric


def compiled_from_nothing(revision):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ports, "_box_ports", ports.BoxPorts)
        patch.setattr(topology.Topology, "cabling", lambda self, box: topology.BoxCabling(wiring, box))
        fabric = Fabric(Intent.model_validate(revision.intent.document()))
        wiring = topology._Wiring(fabric.topology)
        return {box: compile_box(fabric, revision.keys, box, revision.secrets) for box in fabric.boxes}


def test_the_random_edits_cover_every_key_of_the_intent():
    assert dict(some_entries(random.Random(0), plan(intent()))).keys() == Intent.model_fields.keys()


@pytest.mark.parametrize("name", FABRICS)
def test_no_box_whose_configuration_differs_is_skipped(name):
    rng, old, before = random.Random(name), None, {}
    keys, secrets = KEYS, SECRETS
    for fabric in random_plans(name, FABRICS[name], 80):
        if rng.random() < 0.05:
            keys = ((1, rng.randbytes(32)),)
        if rng.random() < 0.3:
            secrets = secrets | {rng.choice("ab"): Secret(*(rng.randbytes(8).hex() for _ in range(3)))}
        new = Revision(0, fabric, keys, secrets=secrets)
        after = compiled_from_nothing(new)
        assert set(changed_boxes(old, new)) == {b for b in before | after if before.get(b) != after.get(b)}
        assert {box: new.compiled(box) for box in fabric.boxes} == after
        assert json.dumps(new.document) == json.dumps(fabric.intent.document())
        old, before = new, after


@pytest.fixture(scope="module")
def six_pods():
    return load_fabric(EXAMPLES / "six-pods.yaml")


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ({"drained": ["ncp-2-7:fab3"]}, 2),
        ({"drained": ["spine-3-1"]}, 1),
        ({"ports": [{"select": "ncp-2-7:eth3", "mtu": 1500}]}, 1),
        ({"tenants": [{"name": "red", "ports": "ncp-[1-3]-1"}]}, 3),
        ({"routes": [{"prefix": "10.9.0.0/24", "via": "ncp-2-7:eth3"}]}, 1),
        ({"boxes": [{"select": "ncf-2-7", "rack": "r1"}]}, 1),
        ({"boxes": [{"select": "ncp-2-7", "hostname": "leaf"}]}, 1 + 40),
        ({"boxes": [{"select": "ncp-2-7", "absent": True}]}, 1 + 40),
    ],
)
def test_a_small_change_to_six_pods_compiles_only_the_boxes_that_it_changes(
    six_pods, change, count, monkeypatch
):
    compiled, compile_one = set(), revisions.configuration
    monkeypatch.setattr(
        revisions, "configuration", lambda inputs: compiled.add(inputs.plan.box.name) or compile_one(inputs)
    )
    new = plan(six_pods.intent.document() | change)
    assert set(changed_boxes(Revision(1, six_pods, KEYS), Revision(2, new, KEYS))) == compiled
    assert len(compiled) == count


async def test_a_running_controller_plans_a_file_once_and_compiles_only_its_changes(tmp_path):
    async with running_site(tmp_path) as site:
        with (
            mock.patch.object(revisions, "configuration", wraps=revisions.configuration) as compiler,
            mock.patch.object(loader, "Fabric", wraps=Fabric) as planner,
        ):
            outcome = await site.apply(intent(drained=["ncp-1-1:fab1"]))
            await site.get("drift")
    assert (planner.call_count, compiler.call_count, outcome["changed"]) == (1, 2, ["ncp-1-1", "ncf-1-1"])


def with_routes(count):
    return intent(routes=[{"prefix": f"10.9.{n}.0/24", "via": "ncp-1-1:eth1"} for n in range(count)])


@pytest.mark.parametrize(
    "one_more",
    [
        lambda old: plan(edits.put_route(old, "10.9.200.0/24", ["ncp-1-1:eth1"], None).document),
        lambda old: parse_fabric(json.dumps(with_routes(201))),
    ],
    ids=["edit", "file"],
)
def test_one_more_route_is_the_only_one_to_be_validated(one_more, monkeypatch):
    old, seen, check = plan(with_routes(200)), [], values._network
    gc.collect()
    monkeypatch.setattr(values, "_network", lambda text, *pool: seen.append(text) or check(text, *pool))
    assert len(one_more(old).routes("ncp-1-1")) == 201
    assert [text for text in seen if text.startswith("10.9.")] == ["10.9.200.0/24"]


def test_what_plans_share_goes_with_the_last_that_has_it():
    fabric = plan(with_routes(3) | {"ports": [{"select": "ncp-1-1:eth1", "mtu": 4321}]})
    compile_box(fabric, KEYS, "ncp-1-1")
    parts = weakref.ref(fabric.intent.routes[2]), weakref.ref(fabric.box_plan("ncp-1-1").host_side.ports)
    del fabric
    gc.collect()
    assert [part() for part in parts] == [None, None]


def test_an_edit_leaves_the_shared_document_as_it_was():
    old = load_fabric(EXAMPLES / "features.yaml")
    edits.set_port(old, "ncp-1-3:eth1", {"description": None, "mtu": 1500})
    edits.put_tenant(old, "red", ["ncp-1-4:eth1"], ["blue"])
    edits.put_route(old, "10.99.0.0/24", ["ncp-1-3:eth2"], None)
    edits.remove_route(old, "10.99.0.0/24", None)
    assert old.intent.shared_document() == old.intent.document()
