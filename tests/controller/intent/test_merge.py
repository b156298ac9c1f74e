"""What a file does to the port settings that small edits made."""

import pytest

from ddcos.base.errors import Refused
from ddcos_controller.intent import edits
from ddcos_controller.intent.ownership import merge
from tests.controller.running import TINY, intent, plan, with_ncps


def applied(file, select, **settings):
    """The plan and the merge, when `file` is applied after one `port set`."""
    document, entries = edits.set_port(plan(TINY), select, settings)
    merged = merge(plan(file), plan(document), set(entries))
    return plan(merged.document), merged


def values(fabric, field, select="ncp-1-1:eth[1-3]"):
    return [getattr(port, field) for port in fabric.names.ports([select])]


def test_file_that_names_other_settings_of_the_port_leaves_the_edit():
    file = intent(ports=[{"select": "ncp-1-1:eth[1-3]", "mtu": 4000}])
    fabric, merged = applied(file, "ncp-1-1:eth2", enabled=False)
    assert values(fabric, "enabled") == [None, False, None] and values(fabric, "mtu") == [4000] * 3
    assert (merged.edited, merged.taken) == ({"enabled of ncp-1-1:eth2"}, [])


@pytest.mark.parametrize(
    ("key", "edited", "named", "field", "expected"),
    [
        ("mtu", 1500, 4000, "mtu", [1500, 4000, 1500]),
        ("host", "gpu-[1-3]", "store-1", "host", ["gpu-1", "store-1", "gpu-3"]),
        ("speed", "100g", "200g", "speed_gbps", [100, 200, 100]),
    ],
)
def test_file_takes_only_the_ports_that_it_names(key, edited, named, field, expected):
    file = intent(ports=[{"select": "ncp-1-1:eth2", key: named}])
    fabric, merged = applied(file, "ncp-1-1:eth[1-3]", **{key: edited})
    assert values(fabric, field) == expected and merged.taken == [f"{key} of ncp-1-1:eth[1-3]"]
    # The port is the file's now, so it returns to the default when the file lets it go.
    later = plan(merge(plan(TINY), fabric, merged.edited).document)
    assert values(later, field) == [expected[0], values(plan(TINY), field)[1], expected[2]]


def test_speed_in_the_file_names_an_edits_breakout():
    fabric, _ = applied(
        intent(ports=[{"select": "ncp-1-1:eth1", "speed": "200g"}]), "ncp-1-1:eth1", breakout="2x100g"
    )
    assert values(fabric, "name", "ncp-1-1:eth1") == ["eth1"]


def test_settings_go_with_their_box():
    fabric, merged = applied(with_ncps(1), "ncp-1-[1-2]:eth1", mtu=1500)
    assert values(fabric, "mtu") == [1500, 9000, 9000] and merged.removed == ["mtu of ncp-1-[1-2]:eth1"]


def test_port_is_broken_out_and_joined_again_with_its_channels_edited():
    fabric, edited = plan(TINY), set()
    for select, settings in [
        ("eth5", {"breakout": "2x100g"}),
        ("eth5/2", {"mtu": 4200}),
        ("eth5", {"speed": "200g"}),
    ]:
        document, entries = edits.set_port(fabric, f"ncp-1-1:{select}", settings)
        fabric, edited = plan(document), edited.union(entries)
    assert values(plan(merge(plan(TINY), fabric, edited).document), "name", "ncp-1-1:eth5") == ["eth5"]


def test_removing_a_setting_that_a_wider_entry_made_is_refused():
    fabric = plan(intent(ports=[{"select": "ncp-1-1:eth[1-3]", "enabled": False}]))
    with pytest.raises(Refused, match=r"enabled is set for 'ncp-1-1:eth\[1-3\]'"):
        edits.set_port(fabric, "ncp-1-1:eth2", {"enabled": None})
