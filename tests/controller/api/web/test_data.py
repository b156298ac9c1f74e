from ddcos_controller.api.web.congestion import MOST_PORTS, congestion
from ddcos_controller.api.web.link_map import link_map
from ddcos_controller.telemetry.symptoms import Metric, Symptom, Window
from ddcos_controller.telemetry.view import FabricView, Wiring
from tests.controller.api.web.planned import planned_view


def test_a_cable_is_listed_once_at_its_place_among_its_parallels():
    # 10 cables join each NCP and NCF, and 24 each NCF and spine, from the NCF's fab49 on.
    found = link_map(planned_view("two-stage", {"ncf-2-3:fab14": "down", "ncf-2-3:fab75": "errors"}), 1)
    assert {
        (bundle.lower, cable.lower_port, bundle.upper, cable.upper_port, cable.index, cable.state)
        for bundle in found.bundles
        for cable in bundle.out
    } == {
        ("ncp-2-2", "fab24", "ncf-2-3", "fab14", 3, "down"),
        ("ncf-2-3", "fab75", "spine-3-2", "fab27", 2, "errors"),
    }
    assert found.pods[1].spines[2] == ["spine-3-1", "spine-3-2"]


def test_silent_boxes_are_named_and_their_unknown_cables_cost_nothing():
    names = planned_view("two-stage").names
    found = link_map(planned_view("two-stage", stale=names), 1)
    assert found.boxes == dict.fromkeys(names, "stale")
    assert found.bundles == []


def test_there_is_no_map_before_the_first_intent():
    assert link_map(FabricView(Wiring(None), {}), 7).pods == []


def window(box, port, **amounts):
    return Window(box, 0, 1, [Symptom(port, Metric[sign.upper()], n) for sign, n in amounts.items()])


def test_congestion_is_summed_by_egress_port_with_loss_first():
    windows = [
        window("ncp-1-2", "ncp-1-1:eth1", queued_bytes=900, ecn_marks=5),
        window("ncp-1-2", "ncp-1-1:eth1", queued_bytes=700, ecn_marks=6),
        window("ncp-1-3", "ncp-1-1:eth1", queued_bytes=800),
        window("ncp-1-4", "ncp-1-4:eth2", paused_ns=500_000_000, storm_drops=3),
        window("ncp-1-2", "ncp-1-2:eth9", held_back_ns=10**9),
        window("ncp-1-2", "ncp-1-2:fab1", crc_errors=4),
    ]
    stormy, incast = congestion(planned_view("small"), windows, 10).ports
    assert (stormy.port, stormy.drops, stormy.paused_s) == ("ncp-1-4:eth2", 3, 0.5)
    assert (incast.port, incast.peak_bytes, incast.ingress_ncps) == ("ncp-1-1:eth1", 900, 2)
    assert incast.ecn_marks == 11


def test_only_the_worst_ports_are_listed_but_all_are_counted():
    ports = [f"ncp-1-{ncp}:eth{port}" for ncp in (1, 2) for port in range(1, 37)]
    windows = [window("ncp-1-3", port, queued_bytes=size) for size, port in enumerate(ports, 1)]
    found = congestion(planned_view("small"), windows, 10)
    assert found.total == 72
    assert [row.port for row in found.ports] == ports[::-1][:MOST_PORTS]


def test_no_port_is_paused_for_longer_than_the_window():
    after_silence = Window("ncp-1-1", 0, 43, [Symptom("ncp-1-1:eth1", Metric.PAUSED_NS, 43 * 10**9)])
    samples = [window("ncp-1-1", "ncp-1-1:eth2", paused_ns=10**9)] * 11
    (port,) = congestion(planned_view("small"), [after_silence, *samples], 10).ports
    assert (port.port, port.paused_s) == ("ncp-1-1:eth2", 10)
