import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ddcos.config import Edit, Op, apply_edits, from_json
from ddcos.fabric.intent.selectors import expand
from ddcos.models import box_schema
from ddcos_controller.intent.compile import compile_box
from ddcos_controller.intent.revisions import Revision, changed_boxes
from ddcos_controller.rollout.delta import reconcile, trees
from ddcos_controller.rollout.preview import preview
from ddcos_controller.rollout.wording import as_selectors
from tests.agent.running import KEYS
from tests.controller.running import TINY, intent, plan, with_ncps
from tests.support import EXAMPLES


def compare(old, new):
    before, after = Revision(1, plan(old), KEYS), Revision(2, plan(new), KEYS)
    return preview(box_schema(), before, after, changed_boxes(before, after))


def test_96_boxes_that_change_alike_are_one_line():
    pod = yaml.safe_load((EXAMPLES / "pod.yaml").read_text())
    pod["hosts"] = {"ipv4-pool": "10.64.0.0/14"}
    seen = compare(pod, pod | {"hosts": pod["hosts"] | {"mtu": 4200}})
    assert [(c.where, c.path, c.entries, c.old, c.new) for c in seen.changes] == [
        ("ncp-1-[1-96]", "interfaces/interface[*]/ipv4/mtu", "eth[1-36]", "9000", "4200")
    ]
    assert [(each.where, each.ports) for each in seen.disruptions] == [("ncp-1-[1-96]", "eth[1-36]")]


@pytest.mark.parametrize(
    ("new", "effect"),
    [
        (intent(ports=[{"select": "ncp-1-1:eth1", "description": "x"}]), None),
        (intent(routes=[{"prefix": "10.9.0.0/24", "via": "ncp-1-1:eth1"}]), None),
        (intent(ports=[{"select": "ncp-1-1:eth1", "speed": "100g"}]), "new speed"),
        (intent(ports=[{"select": "ncp-1-1:eth1", "enabled": False}]), "shut down"),
        (intent(ports=[{"select": "ncp-1-1:eth1", "breakout": "2x100g"}]), "goes away"),
        (intent(tenants=[{"name": "red", "ports": "ncp-1-1:eth1"}]), "another routing table"),
        (intent(hosts={"ipv4-pool": "10.128.0.0/14"}), "renumbered"),
        (intent(qos={"profile": "moe"}), "queues"),
        (with_ncps(1), "hosts are cut off"),
    ],
)
def test_disruption_is_named_only_where_traffic_would_notice(new, effect):
    seen = compare(TINY, new)
    assert 0 < len(seen.changes) < 15
    assert any(effect in each.effect for each in seen.disruptions) if effect else not seen.disruptions


@settings(max_examples=50)
@given(st.sets(st.tuples(st.integers(1, 3), st.integers(1, 12)), min_size=1))
def test_ranges_expand_to_the_boxes_they_stand_for(slots):
    names = {f"ncp-{pod}-{number}" for pod, number in slots}
    assert sorted(name for part in as_selectors(names).split() for name in expand(part)) == sorted(names)


_SETTINGS = [
    {"mtu": 4000},
    {"breakout": "2x100g"},
    {"description": "x"},
    {"enabled": False},
    {"ipv6": "fd00::/127"},
]
_INTENTS = st.builds(
    lambda ports, red, hops, profile: intent(
        ports=[{"select": "ncp-1-1:eth1"} | each for each in ports if "ipv6" not in each]
        + [{"select": "ncp-1-1:eth2"} | each for each in ports if "ipv6" in each],
        tenants=[{"name": "red", "ports": "ncp-1-1:eth[3-5]"}] * red,
        routes=[{"prefix": "10.9.0.0/24", "via": [f"ncp-1-1:eth{n}" for n in sorted(hops)]}] if hops else [],
        qos={"profile": profile},
    ),
    st.lists(st.sampled_from(_SETTINGS), max_size=3, unique_by=str),
    st.booleans(),
    st.sets(st.integers(3, 5)),
    st.sampled_from(["roce", "moe", "pfc-only"]),
)


@settings(max_examples=30)
@given(_INTENTS, _INTENTS)
def test_differences_sent_make_a_box_equal_to_one_configured_afresh(old, new):
    schema, plans = box_schema(), [plan(old), plan(new)]
    held, wanted = (from_json(schema.root, compile_box(each, KEYS, "ncp-1-1")) for each in plans)
    before, after = trees(schema.root, *(Revision(1, each, KEYS).compiled("ncp-1-1") for each in plans))
    delta = reconcile(schema.root, before, after, held)
    edits = [Edit(Op.REMOVE if c.new is None else Op.REPLACE, c.path, c.new) for c in delta.changes]
    assert not delta.conflicts and apply_edits(schema, held, edits) == wanted
