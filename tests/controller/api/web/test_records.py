"""What the page's routes work out, from plans and views with faults written into them."""

import pytest

from ddcos.fabric.loader import load_fabric
from ddcos_controller.api.web import revision_diff as diffs
from ddcos_controller.api.web.link_map import cables_between, link_map
from ddcos_controller.api.web.nic_grid import PORTS_PER_PAGE, NicRow, nic_grid
from ddcos_controller.api.web.reach import reach
from ddcos_controller.api.web.search import box_labels, host_labels, search
from ddcos_controller.api.web.work_orders import DONE_KEPT_S, MOST_DONE, repairs, work_orders
from ddcos_controller.telemetry.history import AlarmRecord
from ddcos_controller.telemetry.hosts import HostWatch
from tests.controller.api.web.planned import planned_view
from tests.support import EXAMPLES


def watched(view):
    hosts = HostWatch()
    hosts.refresh(view, 0)
    return hosts


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("GPU-003", ("server", "gpu-003")),
        ("gpu-003:nic1", ("port", "ncp-1-2:eth3")),
        ("192.0.2.3", ("port", "ncp-1-4:eth36")),
        ("ams1-leaf02", ("box", "ncp-1-2")),
        (" ams1-fabric01:fab9 ", ("port", "ncf-1-1:fab9")),
        ("r201", ("rack", "r201")),
        ("research", ("tenant", "research")),
        ("10.101.0.4/31", ("port", "ncp-1-2:eth3")),
    ],
)
def test_search_has_one_exact_hit(query, found):
    view = planned_view("site")
    labels = [*box_labels(view.plan, [], {}), *host_labels(view.plan, watched(view))]
    hits = search(view, view.plan, labels, query).hits
    assert [(hit.kind, hit.name) for hit in hits if hit.exact] == [found]


@pytest.mark.parametrize("query", ["", "gpu-[", "gpu-[1-999999999]", "\0", "ncp-9-9:eth1", "::"])
def test_search_finds_nothing_for_nonsense(query):
    view = planned_view("site")
    assert search(view, view.plan, host_labels(view.plan, watched(view)), query).hits == []


def test_pages_of_the_grid_hold_every_server_once():
    nics = {f"nic{rail}": ("ncp-1-1:eth1", "up") for rail in range(8)}
    rows = [NicRow("server", f"gpu-{number}", nics, True) for number in range(2304)]
    pages = [nic_grid(rows, "", page) for page in range(1, 18_432 // PORTS_PER_PAGE + 1)]
    assert [row.name for page in pages for row in page.groups[0].rows] == [row.name for row in rows]
    assert nic_grid(rows, "", 99) == pages[-1]


def test_a_tenant_reaches_those_that_it_uses_and_that_use_it():
    found = {row.name: (row.hosts, row.reaches) for row in reach(load_fabric(EXAMPLES / "site.yaml"))}
    assert found == {
        "default": ("edge-[1-2],gpu-[003-008]", []),
        "storage": ("store-[1-2]", ["research"]),
        "research": ("gpu-[001-002]", ["storage"]),
    }


@pytest.mark.parametrize(
    ("now", "age_s", "states"),
    [
        (None, 5, ["done"]),
        (None, DONE_KEPT_S + 5, []),
        ("drained", DONE_KEPT_S + 5, ["out-of-service"]),
        ("waiting", 5, []),
    ],
)
def test_an_order_is_done_only_when_its_cable_is_in_service(now, age_s, states):
    view = planned_view("site", {"ncp-1-2:fab5": now} if now else {})
    ended = AlarmRecord("link-errors", "ncp-1-2:fab5", "errors", ["ncf-1-1:fab25"], 1, 1, cleared_s=2)
    assert [each.state for each in repairs(view, view.plan, watched(view), [ended], 2 + age_s)] == states


@pytest.mark.parametrize(
    ("kind", "resource", "pulls", "in_service"),
    [
        ("link-down", "ncp-1-1:fab1.6", ["ncp-1-1:fab1/2"], 3),
        ("link-errors", "ncp-1-1:fab1.6", ["ncp-1-1:fab1"], 7),
        ("link-errors", "ncp-1-1:fab2.1", ["ncp-1-1:fab2", "ncf-1-1:fab2"], 11),
    ],
)
def test_an_order_names_all_that_its_work_unplugs(kind, resource, pulls, in_service):
    view = planned_view("lanes-800g", {resource: "down"})
    (order,) = repairs(view, view.plan, watched(view), [AlarmRecord(kind, resource, "", [], 2, 1)], 2)
    assert (order.pulls, order.in_service) == (pulls, in_service)


def test_only_the_latest_done_orders_are_listed():
    view = planned_view("site")
    ended = [AlarmRecord("link-down", f"ncp-1-1:fab{n}", "", [], 2, 0, cleared_s=n) for n in range(1, 41)]
    listed = work_orders(view.plan, repairs(view, view.plan, watched(view), ended, 50), None).orders
    assert [each.resource for each in listed] == [each.resource for each in ended[-MOST_DONE:]]


def test_a_split_cable_has_four_links_over_both_chips():
    view = planned_view("lanes-800g", {"ncp-1-1:fab1.6": "errors"})
    cables = cables_between(view, view.plan.topology, "ncp-1-1", "ncf-1-1")
    assert [cable.lower_port for cable in cables] == ["fab1/1", "fab1/2", "fab2/1"]
    assert all(sorted(link.chip for link in cable.links) == [1, 1, 2, 2] for cable in cables)
    ((out,),) = (bundle.out for bundle in link_map(view, 1).bundles)
    assert (out.index, out.links) == (1, ["up", "errors", "up", "up"])


def test_a_long_diff_says_that_it_is_cut():
    found = diffs.revision_diff(2, 1, {"name": "a"}, {"name": "a", "drained": list(range(diffs.MOST_LINES))})
    assert (found.lines[:3], found.whole) == (["@@ drained", "+drained:", "+- 0"], False)
