"""The soak's verdicts can fail: each kind of loss and growth is planted here, and must be found."""

import pytest

from benchmarks.soak import usage
from benchmarks.soak.ledger import FABRIC_MTU, Change, Ledger, read_settings

FIRST = {FABRIC_MTU: 9000}
ROUTE = {("route", "10.200.1.0/24"): "ncp-1-1:eth9"}
MTU = {("mtu", "ncp-1-1:eth17"): 4200}


def test_settings_are_read_from_an_intent():
    intent = {
        "name": "small",
        "topology": {
            "ncp": {"platform": "ncp-36x200g", "per-pod": 4},
            "ncf": {"platform": "ncf-96x200g", "per-pod": 2},
        },
        "hosts": {"ipv4-pool": "10.64.0.0/14"},
        "ports": [{"select": "ncp-1-1:eth17", "mtu": 4200}],
        "tenants": [{"name": "red", "ports": ["ncp-1-1:eth1"]}],
        "routes": [{"prefix": "10.200.1.0/24", "via": "ncp-1-1:eth9"}],
    }
    assert read_settings(intent) == FIRST | MTU | ROUTE | {("tenant", "red"): ("ncp-1-1:eth1",)}


def test_changes_are_replayed_by_revision_whatever_the_order_of_their_answers():
    ledger = Ledger(FIRST, applied=[(5, Change(back_to=2)), (4, Change(MTU)), (2, Change(ROUTE))])
    history = {1: FIRST, 2: FIRST | ROUTE, 4: FIRST | ROUTE | MTU, 5: FIRST | ROUTE}
    assert ledger.replay(history) == (FIRST | ROUTE, [])


@pytest.mark.parametrize(
    ("history", "problem"),
    [
        ({2: FIRST | ROUTE}, "revision 3 was acknowledged, and is not in the history"),
        ({2: FIRST | ROUTE, 3: FIRST | MTU}, "in revision 3, route 10.200.1.0/24 is None, not ncp-1-1:eth9"),
        (
            {2: FIRST | ROUTE, 3: FIRST | ROUTE | MTU, 4: FIRST},
            "revision 4 landed, but was refused or never asked for",
        ),
    ],
)
def test_a_lost_or_refused_change_is_found(history, problem):
    ledger = Ledger(FIRST, applied=[(2, Change(ROUTE)), (3, Change(MTU))])
    assert ledger.replay(history) == (FIRST | ROUTE | MTU, [problem])


def test_an_unanswered_change_may_land_once_or_never():
    ledger = Ledger(FIRST, unanswered=[Change(MTU)])
    assert ledger.replay({}) == (FIRST, [])
    assert ledger.replay({2: FIRST | MTU}) == (FIRST | MTU, [])
    assert len(ledger.replay({2: FIRST | MTU, 3: FIRST | MTU})[1]) == 1


def test_a_change_wrongly_called_unchanged_is_found():
    assert not Ledger(FIRST, unchanged=[(1, Change(FIRST))]).replay({})[1]
    assert Ledger(FIRST, unchanged=[(1, Change(MTU))]).replay({})[1]


def test_a_lost_direct_edit_is_found():
    ledger = Ledger(FIRST)
    ledger.descriptions["ncp-1-1:eth36"] = {"second"}
    ledger.saw_description("ncp-1-1:eth36", "second")
    assert not ledger.lost_edits
    ledger.saw_description("ncp-1-1:eth36", "first")
    assert len(ledger.lost_edits) == 1


@pytest.mark.parametrize("resource", [usage.MEMORY, usage.HANDLES, usage.THREADS])
def test_a_slope_is_growth_but_warming_up_and_spikes_are_not(resource):
    def flat(series):
        samples = [{("lab", resource): value} for value in series]
        return all(figure.met for figure in usage.figures("soak", samples))

    assert flat([min(2 * n, 100) + 50 * (n % 10 == 9) for n in range(100)])
    assert not flat([100 + max(0, n - 50) / 3 for n in range(100)])
