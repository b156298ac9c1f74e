from ddcos.views.state import BoxState
from ddcos_controller.telemetry import history
from ddcos_controller.telemetry.alarms import Alarm
from ddcos_controller.telemetry.history import History, Suppression
from ddcos_controller.telemetry.symptoms import Metric, Sample, Symptom, Window, sample, symptoms


def test_history_is_bounded_and_admits_what_it_forgot(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MAX_ALARM_RECORDS", 5)
    monkeypatch.setattr(history, "MAX_WINDOW_BYTES", 1000)
    kept = History(tmp_path / "history.db", 1000)
    for second in range(1000, 1100):
        kept.reconcile([Alarm("link-down", f"ncp-1-1:fab{second}", "")], second, may_clear=True)
        kept.record([Window("ncp-1-1", second - 1, second, [Symptom("ncp-1-1:fab1", Metric.CRC_ERRORS, 1)])])
    kept.prune(1100)
    assert [record.cleared_s for record in kept.cleared(0)] == [1095, 1096, 1097, 1098, 1099]
    assert kept.unwatched(1000, 1100) == [(1000, 1094)]
    assert len(list(kept.windows(0))) > 5, "alarms do not push symptoms out"
    monkeypatch.setattr(history, "MAX_WINDOW_BYTES", 100)
    kept.prune(1100)
    assert 0 < len(list(kept.windows(0))) < 4
    assert len(kept.cleared(0)) == 5, "symptoms do not push alarms out"
    assert kept.unwatched(1000, 1100)[0][1] > 1094
    kept.close(1100)


def test_time_without_a_controller_is_unwatched(tmp_path):
    History(tmp_path / "history.db", 100).close(200)
    kept = History(tmp_path / "history.db", 300)
    assert kept.unwatched(150, 400) == [(200, 300)]
    assert kept.unwatched(310, 400) == []
    kept.close(400)


def test_damaged_history_is_set_aside(tmp_path):
    (tmp_path / "history.db").write_bytes(b"not a database" * 100)
    kept = History(tmp_path / "history.db", 100)
    assert kept.cleared(0) == [] and (tmp_path / "history.damaged").read_bytes().startswith(b"not a")
    kept.close(100)


def test_counter_that_was_reset_counts_from_zero():
    state, before, grown = BoxState(), Sample(), []
    for count in (1000, 1500, 30, 30):
        state.link_counts["fab1"].crc_errors = count
        after = sample(state, before)
        grown.append(sum(each.amount for each in symptoms("ncp-1-1", before, after, {})))
        before = after
    assert grown == [1000, 500, 30, 0]


def test_remembered_watermark_does_not_make_later_traffic_look_congested():
    ingress, egress, before, congested = BoxState(), BoxState(), Sample(), []
    egress.ports["eth1"].speed = 200 * 10**9
    voq = ingress.worst_voqs["ncp-1-2", "3", "eth1"]
    for depth_bytes in (0, 5_000_000, 8_000):
        voq.depth_bytes, voq.watermark_bytes = depth_bytes, 5_000_000
        voq.packets += 1000
        after = sample(ingress, before)
        congested.append(bool(list(symptoms("ncp-1-1", before, after, {"ncp-1-2": egress}))))
        before = after
    assert congested == [True, True, False]


def test_an_older_cut_is_not_forgotten_with_the_first_signs_of_a_dead_box(tmp_path):
    kept = History(tmp_path / "history.db", 100)
    cut, *flood = (Alarm("link-down", f"ncp-1-1:fab{n}", "") for n in range(1, 21))
    kept.reconcile([cut], 100, True)
    kept.reconcile([cut, *flood], 103, True)
    kept.reconcile([Alarm("box-down", "ncf-1-1", "")], 105, True, lambda _: Suppression("ncf-1-1", 40), 0.75)
    assert [(each.resource, each.under) for each in kept.active.values()] == [
        (cut.resource, "ncf-1-1"),
        ("ncf-1-1", ""),
    ]
    assert kept.cleared(0) == []
    kept.close(105)
