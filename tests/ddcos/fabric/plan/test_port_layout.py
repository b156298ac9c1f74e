import pytest

from ddcos.documents.problems import Malformed
from ddcos.fabric.loader import parse_intent
from ddcos.fabric.plan.planner import Fabric
from tests.ddcos.fabric.intents import document, planned, refusal


def entry(ports, **keys):
    return {"select": f"ncp-1-1:eth{ports}", **keys}


def stored(*entries):
    return Fabric(parse_intent(document("small", {"ports": list(entries)})))


def hosts(fabric):
    return " ".join(f"{port.name[3:]}={port.host}" for port in fabric.all_host_ports() if port.host)


def split(ports, mode="2x100g"):
    return entry(ports, breakout=mode)


def whole(ports):
    return entry(ports, speed="200g")


THREE = entry("[1-3]", host="g[1-3]:n")
FOUR = entry("[1-2]", host="g[1-4]:n")


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([THREE, split(2)], "1=g1:n 2/1=g2:n 3=g3:n"),
        ([split(2), THREE], "1=g1:n 2/1=g2:n 3=g3:n"),
        ([THREE, split(2), whole(2)], "1=g1:n 2=g2:n 3=g3:n"),
        ([THREE, split(2), entry("2/2", host="x:n")], "1=g1:n 2/1=g2:n 2/2=x:n 3=g3:n"),
        ([FOUR, split("[1-2]")], "1/1=g1:n 1/2=g2:n 2/1=g3:n 2/2=g4:n"),
        ([FOUR, split("[1-2]"), split(1, "4x50g")], "1/1=g1:n 1/2=g2:n 2/1=g3:n 2/2=g4:n"),
        ([FOUR, entry("2/1", host="x:n"), split("[1-2]")], "1/1=g1:n 1/2=g2:n 2/1=x:n 2/2=g4:n"),
        ([split("[1-2]"), FOUR, whole(1)], "1=g1:n 2/1=g3:n 2/2=g4:n"),
        ([entry(1, host="g:n"), split(1)], "1/1=g:n"),
        ([entry(1, host="g:n", breakout="2x100g")], "1/1=g:n"),
        ([entry(1, host="store"), split(1)], "1/1=store 1/2=store"),
        ([entry(1, host="store"), entry(1, host="g:n"), split(1)], "1/1=g:n"),
        ([THREE, entry(2, host="none"), entry(9, host="g2:n")], "1=g1:n 3=g3:n 9=g2:n"),
    ],
)
def test_a_change_of_breakout_moves_no_host(entries, expected):
    assert hosts(planned("small", {"ports": entries})) == expected


def test_the_first_channel_keeps_the_address_that_its_cage_was_given():
    ports = planned("small", {"ports": [entry(1, ipv4="10.9.0.0/31"), split(1)]}).host_ports("ncp-1-1")
    assert ports["eth1/1"].ipv4.ncp == "10.9.0.0"
    assert ports["eth1/2"].ipv4.ncp.startswith("10.64.")


def test_a_channels_settings_go_when_a_later_entry_takes_it_away():
    fabric = planned("small", {"ports": [split(1), entry("1/2", mtu=4200), whole(1)]})
    assert fabric.host_port("ncp-1-1:eth1").mtu == 9000


def test_a_channel_that_is_already_gone_cannot_be_set():
    entries = [split(1), whole(1), entry("1/2", mtu=4200)]
    assert "is not broken out" in refusal("small", {"ports": entries}, Malformed)


@pytest.mark.parametrize(
    "entries",
    [
        [entry("[1-2]", host="g1:n")],
        [entry(1, host="g1:n"), entry(2, host="G1:N")],
        [entry(1, host="g1.example.net:n"), entry(2, host="g1:n")],
        [entry("[1-2]", host="g[1,1]:n")],
    ],
)
def test_one_nic_on_two_ports_is_refused_naming_both(entries):
    assert "on both ncp-1-1:eth1 and ncp-1-1:eth2" in refusal("small", {"ports": entries}, Malformed)


def test_a_stored_intent_with_one_nic_on_two_ports_opens():
    assert hosts(stored(entry("[1-2]", host="g1:n"))) == "1=g1:n 2=g1:n"


def test_a_stored_host_name_with_a_comma_opens():
    assert hosts(stored(entry(1, host="row B, shelf 2"))) == "1=row B, shelf 2"


def test_a_new_list_of_hosts_must_fit_its_ports():
    assert "2 host names for 1 port;" in refusal("small", {"ports": [entry(1, host="a,b")]}, Malformed)


def test_an_edit_is_refused_only_for_the_flaws_that_it_adds():
    twice = entry("[1-2]", host="g1:n")
    stored(twice, entry(5, mtu=4200)).check_new(stored(twice))
    with pytest.raises(Malformed, match="ncp-1-1:eth5"):
        stored(twice, entry(5, host="g1:n")).check_new(stored(twice))


def test_an_entry_keeps_its_ports_when_later_ones_rename_or_rejoin_them():
    chosen = {"select": "g1:n,ncp-1-1:eth3/[1-2]", "mtu": 4200}
    fabric = stored(THREE, split(3), chosen, entry(1, host="none"), whole(3))
    assert [end.port for end in fabric.entry_ends(2)] == ["eth1", "eth3"]
