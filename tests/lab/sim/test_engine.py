import pytest
from msgspec.structs import replace

from benchmarks.studies import checks, congestion, rig
from benchmarks.studies.rig import build, flows, line_us, run, run_flow_model
from ddcos.base.errors import Refused
from ddcos.fabric.loader import load_fabric
from ddcos_lab.hardware.chip import egress, voq
from ddcos_lab.sim.engine import cells
from ddcos_lab.sim.programming import SimFaults, program
from ddcos_lab.sim.settings import Balance, ClosShape, FabricKind
from tests.support import EXAMPLES

DDC, ECMP = FabricKind


def test_closed_forms_hold_within_two_percent_in_both_models():
    for name, snapshot, work, expected_us in (*checks.closed_form_cases(), *checks.closed_form_cases_800g(2)):
        for result in run(snapshot, work), run_flow_model(snapshot, work):
            assert result.completion_us == pytest.approx(expected_us, rel=0.02), name


@pytest.mark.parametrize("work", ["permutation,size=16MB", "all-to-all,size=16MB"])
def test_the_models_agree_on_long_flows_through_damaged_spines(work):
    faults = SimFaults(dead=("spine-1-1", "spine-2-[1-2]"))
    snapshot = program(load_fabric(EXAMPLES / "two-stage.yaml"), faults)
    packets, fluid = run(snapshot, work), run_flow_model(snapshot, work)
    assert packets.completion_us == pytest.approx(fluid.completion_us, rel=0.05)
    assert packets.goodput_gbps == pytest.approx(fluid.goodput_gbps, rel=0.05)
    assert packets.uplink_utilisation.mean == pytest.approx(fluid.uplink_utilisation.mean, rel=0.05)
    assert not any(link.link.startswith("spine-2-") for link in packets.links)


def test_an_uneven_incast_ends_alike_in_both_models_but_only_the_chips_share_by_ncp(small):
    packets, fluid = run(small, checks.UNEVEN_INCAST), run_flow_model(small, checks.UNEVEN_INCAST)
    assert packets.completion_us == pytest.approx(fluid.completion_us, rel=0.01)
    port_gbps = 200 * rig.PAYLOAD_SHARE
    assert fluid.goodput_gbps == pytest.approx(port_gbps / 39, rel=0.01)
    assert packets.goodput_gbps == pytest.approx((port_gbps / 2 + 35 * port_gbps / 39) / 39, rel=0.02)


@pytest.mark.parametrize("fabric", FabricKind)
def test_one_packet_takes_the_fixed_delay_and_never_queues(small, fabric):
    result = run(small, flows(small, [("1:1", "2:1")], 4096), fabric=fabric)
    cable_us, chip_us, frame_us = 30 / 198, 0.3, 4182 / 25_000
    by_hand = {
        DDC: 2 * (cable_us + frame_us) + 3 * 2 * (cable_us + chip_us) + 2 * 256 / 25_000,
        ECMP: 4 * (cable_us + frame_us) + 3 * chip_us,
    }
    assert result.completion_us == pytest.approx(by_hand[fabric], rel=0.005)
    assert result.fixed_delay_us == pytest.approx(by_hand[fabric], rel=0.005)
    assert result.queueing_delay_us.max < 0.001


def test_cells_go_only_where_the_table_says(small):
    first = replace(small.boxes[0], reachability=dict.fromkeys(small.boxes[0].reachability, 0b101))
    snapshot = replace(small, boxes=(first, *small.boxes[1:]))
    result = run(snapshot, flows(snapshot, [("1:1", "2:1")], 100 * 4096))
    sent = {each.link: each.bytes for each in result.links if each.link.startswith("ncp")}
    assert sent == pytest.approx({"ncp-1-1:fab1": 50 * 4442, "ncp-1-1:fab3": 50 * 4442}, rel=0.002)


@pytest.mark.parametrize(
    "choices",
    [
        {"fabric": DDC, "pfc": False},
        {"fabric": DDC, "pfc": False, "dcqcn": True, "queue_pairs": 3},
        {"fabric": ECMP, "pfc": False},
        {"fabric": ECMP, "pfc": False, "balance": Balance.PACKET},
        {"fabric": ECMP, "pfc": False, "balance": Balance.FLOWLET, "reorder_packets": 8},
    ],
)
def test_every_byte_arrives_once_in_spite_of_loss(small, choices):
    result = run(small, "incast,hosts=60,size=500001,class=best-effort", **choices)
    ledger = result.ledger
    assert result.drops > 0 and result.retransmitted >= result.drops
    assert ledger.delivered == result.bytes == 59 * 500_001
    assert ledger.sent == ledger.delivered + ledger.dropped + ledger.discarded


def test_a_lost_last_packet_waits_for_the_timeout(small):
    work = "incast,hosts=100,size=50kB,class=best-effort"
    assert 5000 < run(small, work, fabric=ECMP, timeout_us=5000).completion_us < 5300


def test_a_seed_repeats_a_run_and_another_changes_it(small):
    first, again, other = (run(small, "permutation,size=1MB", fabric=ECMP, seed=n) for n in (5, 5, 6))
    assert first == again and first.completion_us != other.completion_us


@pytest.mark.parametrize("name", checks.incast_fabrics())
def test_a_small_incast_agrees_with_the_virtual_chips(name):
    chips, engine = checks.incast_on_both(checks.incast_fabrics()[name], senders=4, packets=700)
    assert chips.marks > 0 and (chips.drops > 0) != (chips.pause_us > 0)
    assert tuple(engine) == pytest.approx(tuple(chips), rel=0.03)


@pytest.mark.parametrize("cable_m", checks.CABLES_M)
def test_derived_headroom_is_enough_and_half_of_it_is_not(cable_m):
    _, derived = checks.worst_incast(cable_m)
    assert derived.drops == 0 and derived.pauses >= 36
    assert checks.worst_incast(cable_m, headroom_share=0.5)[1].drops > 0


def test_a_deep_voq_spills_to_hbm_and_drops_at_its_limit():
    snapshot = build(2, 2, qos={"classes": [{"name": "all", "index": 0, "limit-bytes": 3_000_000}]})
    result = run(snapshot, "incast,hosts=3,size=8MB")
    assert result.deepest_queue_bytes == pytest.approx(3_000_000, abs=4154) and result.drops > 0
    assert result.hbm_peak_bytes > 3_000_000 - 262_144 - 4154


def test_dcqcn_trades_pauses_and_delay_for_notifications(small):
    without, with_it = (run(small, "incast,hosts=5,size=32MB", dcqcn=on) for on in (False, True))
    assert without.congestion_notifications == 0 < with_it.congestion_notifications
    assert with_it.pause_us < without.pause_us / 10
    assert with_it.queueing_delay_us.mean < without.queueing_delay_us.mean / 4


@pytest.mark.parametrize("fabric", FabricKind)
def test_classes_share_a_port_by_their_weights(fabric):
    snapshot = build(3, 2, qos={"profile": "moe"})
    jobs = (f"incast,size=16MB,on=ncp-1-3:eth1+ncp-1-{n}:eth1,class={c}" for n, c in ((1, 4), (2, 3)))
    heavy, light = run(snapshot, *jobs, fabric=fabric).jobs
    assert heavy.completion_us == pytest.approx(line_us(16e6, 200) * (50 + 30) / 50, rel=0.02)
    assert light.completion_us == pytest.approx(line_us(32e6, 200), rel=0.02)


def test_a_rate_limit_and_a_late_start_are_kept(small):
    job = flows(small, [("1:1", "2:1")], 5e6, start_us=2_000_000, limit_gbps=10)
    for result in run(small, job, queue_pairs=4), run_flow_model(small, job):
        assert result.goodput_gbps == pytest.approx(10, rel=0.01)
        assert result.completion_us == pytest.approx(2_004_000, abs=40)


def test_ecmp_gives_about_six_tenths_of_the_ddc_and_wider_choices_give_more():
    snapshot, work = build(8, 4, platform=rig.NCP_400G), "permutation,hosts=128,size=8MB"
    one = checks.ecmp_share(snapshot, work, 16, seeds=2)
    assert 0.52 < one < 0.68
    assert checks.ecmp_share(snapshot, work, 16, seeds=2, queue_pairs=16) > one + 0.1


def test_spraying_reorders_and_plain_go_back_n_pays_for_it(small):
    choices = {"fabric": ECMP, "balance": Balance.PACKET, "shape": ClosShape(16, 16)}
    tolerant, strict = (run(small, "permutation,size=1MB", reorder_packets=n, **choices) for n in (None, 0))
    assert tolerant.out_of_order > 0 == tolerant.retransmitted == strict.drops
    assert strict.retransmitted > 0 and strict.completion_us > 1.5 * tolerant.completion_us
    assert run(small, "permutation,size=1MB").out_of_order == 0


def test_flowlets_move_only_after_a_gap(small):
    job = flows(small, [("1:1", "2:1")], 1e6, limit_gbps=4)  # a packet every 8 µs
    choices = {"fabric": ECMP, "balance": Balance.FLOWLET, "queue_pairs": 1}
    assert len(run(small, job, flowlet_gap_us=20, **choices).links) == 2
    assert len(run(small, job, flowlet_gap_us=5, **choices).links) > 60


def test_the_default_leaf_spine_has_the_ddcs_bandwidth_and_its_faults():
    snapshot = build(2, 4, platform=rig.NCP_400G, faults=SimFaults(dead=("ncf-1-1",)))
    result = run(snapshot, "permutation,size=1MB", fabric=ECMP)
    assert "15 × 400G" in result.description
    assert not any(link.link.startswith("spine-1>") for link in result.links)


def test_flows_of_70_30_and_70_can_collide_under_ecmp_but_not_on_the_ddc():
    snapshot = congestion.two_uplinks_of_100g(2)
    jobs = congestion.paced(snapshot, ("1:1", "2:1", 70), ("1:2", "2:2", 30), ("1:3", "2:3", 70))
    assert congestion.wire_gbps(run(snapshot, *jobs)) == (70, 30, 70)
    outcomes = {
        congestion.wire_gbps(run(snapshot, *jobs, fabric=ECMP, queue_pairs=1, seed=n)) for n in range(8)
    }
    assert (70, 30, 70) in outcomes and any(first <= 51 for first, _, _ in outcomes)


def test_pauses_spread_to_a_victim_only_in_the_leaf_spine():
    snapshot = build(3, 4, 1)
    ddc, ecmp = (congestion.victim_run(snapshot, "1:9", fabric) for fabric in FabricKind)
    assert ddc.jobs[0].goodput_gbps > 190 and ddc.pause_us == ddc.host_pause_us
    assert ecmp.jobs[0].goodput_gbps < 50 and ecmp.pause_us > ecmp.host_pause_us


def test_rerouting_deadlocks_the_leaf_spine_where_the_ddc_has_no_such_path():
    snapshot, odd, even = congestion.rerouted(cut=True)
    stuck = next(r for n in range(8) if (r := run(snapshot, odd, even, fabric=ECMP, seed=n)).stalled)
    assert "deadlock" in stuck.stalled and stuck.completion_us is None and stuck.drops == 0
    assert stuck.ledger.sent == stuck.ledger.delivered + stuck.ledger.stuck > stuck.ledger.delivered
    with pytest.raises(Refused, match="no way between them"):
        run(snapshot, odd, even)
    assert run(snapshot, even).stalled is None


def test_a_class_of_its_own_shields_low_latency_traffic_from_bulk():
    shared, apart = (
        congestion.beside_bulk(build(2, 2, platform=rig.NCP_400G, qos={"profile": name}), DDC, 512, ranks=16)
        for name in ("pfc-only", "moe")
    )
    assert apart.jobs[0].completion_us < shared.jobs[0].completion_us / 2


def test_the_engines_fixed_figures_are_the_virtual_chips():
    assert (
        voq._CREDIT_WINDOW_BYTES,
        egress._SHALLOW_QUEUE_BYTES,
        round(voq._FABRIC_QUEUE_S * 1e12),
    ) == (cells.CREDIT_WINDOW_BYTES, cells.SHALLOW_QUEUE_BYTES, cells.FABRIC_QUEUE_PS)
