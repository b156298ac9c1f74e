"""What `verify` makes of FIBs with ECMP, a shared router, and routes that the intent does not have."""

from types import SimpleNamespace

import pytest
from typer import Exit

from ddcos.gnmi.client import GnmiClient
from ddcos.sdk.tables import Discard, Table, ToGroup, ToNextHop
from ddcos.views.routes import routes as show_routes
from ddcos_controller.assurance.verify.lookup import PrefixMap, fib_entries, network_of
from ddcos_controller.cli import proof
from tests.agent.northbound.documents import routes
from tests.controller.assurance.test_verify import corrupted, route, traced
from tests.controller.running import TINY, plan
from tests.controller.telemetry.rig import watched_fabric

pytestmark = pytest.mark.usefixtures("slow_sampling")

A, B = "ncp-1-1", "ncp-1-2"
INTENT = TINY | {
    "timers": {"audit-s": 3600},
    "tenants": [
        {"name": "service", "ports": [f"{B}:eth[3-4]"]},
        {"name": "red", "ports": [f"{A}:eth1"], "uses": ["service"]},
        {"name": "blue", "ports": [f"{B}:eth1"], "uses": ["service"]},
    ],
    "routes": [
        {"prefix": "0.0.0.0/0", "via": f"{B}:eth[3-4]"},
        {"prefix": "10.9.0.0/16", "drop": True},
    ],
}
BLUE = "10.64.0.72/31"


@pytest.fixture
async def lab(tmp_path):
    async with watched_fabric(tmp_path, plan(INTENT)) as watched:
        yield watched


def target(lab, prefix, vrf):
    pages = {key: page for key, page in lab.rack.chips[A].tables.fib.items() if key.vrf == vrf}
    return PrefixMap(fib_entries(pages)).entries[network_of(prefix)]


async def test_every_kind_of_wrong_route_is_named(lab):
    default = target(lab, "0.0.0.0/0", "red")
    assert isinstance(default, ToGroup) and target(lab, BLUE, "red") == Discard()
    one = ToNextHop(lab.rack.chips[A].tables.next_hop_groups[default.id].members[0])
    cases = {
        f"0.0.0.0/0 in tenant red: reaches {BLUE} of tenant blue by way of": route(lab, A, BLUE, None, "red"),
        f"{BLUE} in tenant red: should not be there": route(lab, A, BLUE, default, "red"),
        f"leads to 10.64.0.77 on {B}:eth3, but should lead to": route(lab, A, "0.0.0.0/0", one, "red"),
        "0.0.0.0/0: leads into another tenant": route(lab, A, "0.0.0.0/0", default),
        "10.9.0.0/16: is missing; it should discard": route(lab, A, "10.9.0.0/16", None),
        "10.8.0.0/16: should not be there; it discards": route(lab, A, "10.8.0.0/16", Discard()),
    }
    assert (await lab.verify()).verdict == "ok"
    for words, change in cases.items():
        with corrupted(lab, *change):
            (finding,) = (await lab.verify()).findings
        assert (finding.box, finding.table) == (A, Table.FIB) and words in finding.text


async def test_a_route_set_on_a_box_is_a_note_unless_it_takes_a_hosts_traffic(lab):
    await lab.boxes[A].merge(routes(["10.7.0.0/16"], **{"outgoing-interface": "eth9"}))
    await lab.converged()
    verdict = await lab.verify()
    assert verdict.ok and any(f"outside the intent: 10.7.0.0/16 on {A}" in note for note in verdict.notes)

    await lab.boxes[A].merge(routes(["10.64.0.11/32"], **{"outgoing-interface": "eth9"}))
    await lab.converged()
    assert f"takes the traffic for 10.64.0.11, the host on {A}:eth6" in (await lab.verify()).findings[0].text


async def test_routes_are_unknown_on_a_release_with_no_fib(lab, monkeypatch, capsys):
    get_all = GnmiClient.get_all

    async def as_released(client, paths, **options):
        found = await get_all(client, paths, **options)
        old = client.address == lab.client(B).address
        return {path: value for path, value in found.items() if not (old and path.key("name") == Table.FIB)}

    monkeypatch.setattr(GnmiClient, "get_all", as_released)
    verdict = await lab.verify()
    assert (verdict.findings, verdict.verdict, verdict.ok) == ([], "unknown", False)
    monkeypatch.setattr(proof, "connect", lambda: SimpleNamespace(gather=lambda *_: verdict.model_dump()))
    with pytest.raises(Exit) as ended:
        proof.verify()
    assert ended.value.exit_code == 1 and "UNKNOWN: no table is wrong" in capsys.readouterr().out
    assert (await traced(lab, f"{A}:eth9", f"{B}:eth9")).verdict == "unknown"
    assert list((await show_routes(lab.source())).missing) == [B]
