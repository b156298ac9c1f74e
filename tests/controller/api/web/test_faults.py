"""Each fault that the lab can inject is named by `status`, by `diagnose` and on the page."""

import shlex
from datetime import UTC, datetime
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from tests.controller.telemetry.servers import INTENT
from tests.support import wait_until


class Fault(NamedTuple):
    inject: str
    undo: str | None
    alarm: str
    resource: str
    cause: str | None
    """None where nothing is known to be wrong with the traffic."""
    says: str = ""
    traffic: str | None = None


PING = "ping ncp-1-1:eth9 ncp-1-3:eth9 --count 20 --size 4000"
HOST_SWAP, SWAP = "swap gpu-001:nic0 gpu-001:nic1", "swap ncf-1-1:fab1 ncf-1-1:fab9"
FAULTS = [
    Fault(
        "cut gpu-001:nic0", "mend gpu-001", "host-port-down", "ncp-1-1:eth1", "lost-carrier", "gpu-001:nic0"
    ),
    Fault("cut gpu-002", "mend gpu-002", "host-port-down", "ncp-1-1:eth2", "lost-carrier", "gpu-002 has"),
    Fault(HOST_SWAP, HOST_SWAP, "host-miscabled", "ncp-1-1:eth1", "wrong-host", "exchange ncp-1-1:eth1 and"),
    Fault("cut ncp-1-2:fab1", "mend ncp-1-2:fab1", "link-down", "ncp-1-2:fab1", "lost-capacity"),
    Fault(
        "unplug ncp-1-2:fab5", "plug ncp-1-2:fab5 ncf-1-2:fab5", "link-down", "ncp-1-2:fab5", "lost-capacity"
    ),
    Fault(SWAP, SWAP, "miscabled", "ncf-1-1:fab1", "lost-capacity", "exchange ncf-1-1:fab1 and ncf-1-1:fab9"),
    Fault("storm gpu-003:nic1", "storm gpu-003 --stop", "pfc-storm", "ncp-1-2:eth3", "pausing-nic"),
    Fault("stop management ncp-1-2", "start management ncp-1-2", "box-unreachable", "ncp-1-2", None),
    Fault("stop agent ncf-1-2", "start agent ncf-1-2", "box-unreachable", "ncf-1-2", None),
    Fault("power off ncf-1-2", "power on ncf-1-2", "box-down", "ncf-1-2", "lost-capacity"),
    # These alarms outlast their faults by half a minute, so they come last and are not waited out.
    Fault("lose ncf-1-1 --share 0.2", None, "packet-loss", "ncf-1-1", "packet-loss", "vanish", PING),
    Fault("corrupt ncf-1-2 reachability ncp-1-3", None, "packet-loss", "ncf-1-2", "packet-loss", "", PING),
    Fault("corrupt ncp-1-1 neighbors ncp-1-3", None, "packet-loss", "ncp-1-3", "packet-loss", "", PING),
    Fault("errors gpu-004:nic0 --ber 1e-7", None, "link-errors", "ncp-1-1:eth4", "bit-errors", "gpu-004"),
    Fault("errors ncp-1-2:fab3 --ber 1e-6", None, "link-errors", "ncp-1-2:fab3", "bit-errors"),
    Fault("replace ncp-1-3 --serial SPARE-1", None, "box-down", "ncp-1-3", "lost-capacity"),
]


@pytest.fixture(scope="module")
def intent():
    return INTENT


def run(lab, command):
    return lab.ddcos("lab", *shlex.split(command), check=command != PING)


def now():
    return datetime.now(UTC).isoformat()


def test_a_healthy_fabric_with_traffic_is_called_healthy(lab, page):
    wait_until(lambda: lab.json("diagnose", "--since", "1s")["verdict"] == "clean")
    since = now()
    assert run(lab, PING).returncode == 0
    run(lab, "flow ncp-1-1:eth1 ncp-1-2:eth2 --packets 200")
    page.goto(lab.link)
    expect(page.locator("#verdict strong")).to_have_text("Healthy")
    assert lab.json("diagnose", "--since", since)["verdict"] == "clean"
    assert lab.json("status")["alarms"] == lab.json("show", "alarms", "--since", "1h") == []


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.inject)
def test_the_fault_is_named(lab, page, fault):
    def raised():
        if fault.traffic:
            run(lab, fault.traffic)
        return [(each["kind"], each["resource"]) for each in lab.json("status")["alarms"]]

    page.goto(lab.link)
    since, named = now(), (fault.alarm, fault.resource)
    run(lab, fault.inject)
    wait_until(lambda: raised() == [named] if fault.undo else named in raised())
    assert fault.says in lab.ddcos("status").stdout

    found = lab.json("diagnose", "--since", since)
    if fault.cause:
        assert found["verdict"] == "faults"
        assert (fault.cause, fault.resource) in [
            (each["cause"], each["resource"]) for each in found["findings"]
        ]
    else:
        assert (found["verdict"], list(found["missing"])) == ("unknown", [fault.resource])

    item = page.locator("#alarms li", has=page.get_by_role("link", name=fault.resource, exact=True))
    expect(item.filter(has_text=fault.alarm)).to_contain_text(fault.says)
    expect(page.locator("#verdict strong")).not_to_have_text("Healthy")

    if fault.undo:
        run(lab, fault.undo)
        run(lab, "wait")
        wait_until(lambda: not raised() and lab.json("diagnose", "--since", now())["verdict"] == "clean")
