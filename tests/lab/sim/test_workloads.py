import numpy as np
import pytest

from benchmarks.studies.rig import NCP_400G, build, line_us, run, run_flow_model
from ddcos.base.errors import BadInput
from ddcos_lab.sim import quantities
from ddcos_lab.sim.placement import Placement, place, read_requests
from ddcos_lab.sim.results import gpu_utilisation
from ddcos_lab.sim.workloads import WORKLOADS


def job_of(snapshot, text, **placement):
    (job,) = place(snapshot, read_requests([text]), Placement(**placement))
    return job


def sent_by_host(job, phase=None):
    flows = job.traffic.flows()
    flows = flows[flows["phase"] == job.traffic.phases.index(phase)] if phase else flows
    return np.bincount(flows["source"], flows["bytes"], len(job.traffic.widths))


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workload_delivers_its_bytes_and_the_flow_model_is_near_a_floor(small, name):
    work = f"{name},hosts=48,size=2MB"
    packets, fluid = run(small, work), run_flow_model(small, work)
    assert packets.ledger.delivered == packets.bytes == fluid.bytes > 0 == packets.drops
    assert 0.9 * fluid.completion_us < packets.completion_us < 3.5 * fluid.completion_us


@pytest.mark.parametrize(
    ("name", "factor"),
    [("all-reduce", 14 / 8), ("all-gather", 7 / 8), ("reduce-scatter", 7 / 8), ("all-to-all", 7 / 8)],
)
def test_algbw_and_busbw_are_those_of_nccl_tests(small, name, factor):
    (job,) = run(small, f"{name},hosts=8,size=32MB").jobs
    assert job.bytes == 8 * 32e6 * factor
    assert job.algbw_gb_per_s == pytest.approx(0.032 / (job.completion_us / 1e6))
    assert job.busbw_gb_per_s == pytest.approx(job.algbw_gb_per_s * factor) == pytest.approx(24.49, rel=0.01)


def test_a_ring_step_waits_for_the_one_before(small):
    result = run(small, "all-reduce,hosts=8,size=8000,slices=1")
    assert result.completion_us == pytest.approx(14 * result.fixed_delay_us, rel=0.01)


def test_a_host_with_two_ports_is_twice_as_fast(small):
    result = run(small, "permutation,hosts=16,ports=2,size=16MB")
    assert (result.hosts, result.completion_us) == (8, pytest.approx(line_us(16e6, 400), rel=0.02))


@pytest.mark.parametrize(("ranks", "copies"), [(16, 1.00), (32, 2.71), (64, 3.48)])
def test_deepep_normal_sends_a_token_once_to_each_server_on_its_own_rail(small, ranks, copies):
    job = job_of(small, f"deepep-normal,hosts={ranks},tokens=1024")
    assert sent_by_host(job, "dispatch").mean() == pytest.approx(copies * 1024 * 7392, rel=0.01)
    assert sent_by_host(job, "combine").sum() * 7392 == sent_by_host(job, "dispatch").sum() * 14336
    flows = job.traffic.flows()
    assert (flows["source"] % 8 == flows["destination"] % 8).all()


@pytest.mark.parametrize(("nvlink", "leaving"), [("yes", 1 - 8 / 32), ("no", 1 - 1 / 32)])
def test_deepep_low_latency_sends_a_message_for_each_token_and_expert(small, nvlink, leaving):
    job = job_of(small, f"deepep-low-latency,hosts=32,nvlink={nvlink}")
    assert set(job.traffic.flows()["bytes"]) == {0, 7408, 14336}
    assert sent_by_host(job, "dispatch").mean() == pytest.approx(7_585_792 * leaving, rel=0.01)
    assert sent_by_host(job, "combine").mean() == pytest.approx(14_680_064 * leaving, rel=0.01)


def test_a_checkpoint_chunk_goes_along_three_distinct_nodes_one_after_another(small):
    work = "3fs-checkpoint,hosts=8,storage=7,storage-ports=1,size=1MiB"
    flows = job_of(small, work).traffic.flows()
    assert flows["source"].tolist() == [7, *flows["destination"][:2]] and len(set(flows["destination"])) == 3
    assert run(small, work).completion_us == pytest.approx(3 * line_us(2**20, 200), rel=0.04)


def test_a_clients_depth_bounds_what_queues_for_it(small):
    work = "3fs-read,hosts=33,storage=16,size=32MiB,chunk=128KiB,depth="
    assert (
        run(small, f"{work}4").deepest_queue_bytes
        < 4 * 131_072 * 1.02
        < run(small, f"{work}64").deepest_queue_bytes
    )


@pytest.mark.parametrize(
    ("collective", "megabytes"),
    [("all-reduce", 93.75), ("all-gather", 46.875), ("reduce-scatter", 46.875), ("all-to-all", 750)],
)
def test_hccl_sends_between_four_racks_what_the_formula_says(collective, megabytes):
    job = job_of(build(16, 8, platform=NCP_400G), f"hccl,hosts=256,size=1GB,collective={collective}")
    flows = job.traffic.flows()
    assert job.traffic.widths == [4] * 64 and set(sent_by_host(job)) == {megabytes * 1e6}
    assert ((flows["source"] // 16 != flows["destination"] // 16) == (flows["bytes"] > 0)).all()


def test_a_dlrm_step_runs_its_phases_in_turn(small):
    (job,) = run(small, "hccl,collective=dlrm,size=8MB,dense=8MB").jobs
    assert len(job.phases) == 5 and job.notes
    assert sum(phase.duration_us for phase in job.phases) == pytest.approx(job.completion_us)


def test_gpu_utilisation_counts_only_communication_that_is_not_hidden():
    assert [gpu_utilisation(300, 100, overlap) for overlap in (0, 0.25, 1)] == [0.75, 300 / 325, 1]


def test_jobs_are_placed_on_the_ports_and_classes_named(features):
    job = job_of(features, "incast,on=ncp-1-4:eth[33,34]+ncp-1-3:eth1,class=storage,start=2ms")
    names = [features.ports[port].endpoint.removeprefix("ncp-1-") for port in job.ports]
    assert names == ["4:eth33/1", "4:eth33/2", "4:eth34/1", "4:eth34/2", "3:eth1"]
    assert (job.traffic_class, job.start_us) == (2, 2000)
    assert job_of(features, "deepep-low-latency").traffic_class == 4
    assert {features.ports[port].vrf for port in job_of(features, "incast", tenant="blue").ports} == {"blue"}


def test_a_table_as_a_spreadsheet_saves_it_reads_like_a_clean_one(small, tmp_path):
    (tmp_path / "clean.csv").write_text("source,destination,bytes,rate_gbps\n1,37,8000000,12.5\n2,37,4096,\n")
    saved = "Job 7;;;\r\n\r\nRate (Gb/s);Size;From;To\r\n"
    saved += ";4 KiB;NCP-1-1:ETH2 ;37\r\n12,5;8.000.000;1;ncp-1-2:eth1\r\n"
    (tmp_path / "saved.csv").write_text(saved, encoding="utf-16")
    clean, other = (job_of(small, str(tmp_path / name)) for name in ("clean.csv", "saved.csv"))
    assert clean.ports.tolist() == other.ports.tolist() == [0, 1, 36]
    assert (clean.traffic.flows() == other.traffic.flows()).all()
    assert clean.traffic.flows()[["bytes", "limit_gbps"]].tolist() == [(8_000_000, 12.5), (4096, np.inf)]


def test_bad_rows_are_named_together(small, tmp_path):
    (path := tmp_path / "flows.csv").write_text(
        "source,destination,bytes\n1,1,5\n1,ncp-9-9:eth1,5\n1,2,\n1,2,-4\n"
    )
    with pytest.raises(
        BadInput, match=r"(?s)csv:2: the source is.*:3: destination.*:4: bytes is empty.*:5: bytes '-4'"
    ):
        job_of(small, str(path))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("8MB", 8e6),
        ("8 mib", 2**23),
        ("8M", 2**23),
        ("8E+06", 8e6),
        ("250,000", 250e3),
        ("1,5 GB", 15e8),
        ("1 024.00", 1024),
    ],
)
def test_sizes_are_read_as_people_write_them(text, value):
    assert quantities.parse_bytes(text) == value


@pytest.mark.parametrize(
    "text", ["", "nan", "inf", "1e999", "250.000", "1,500 MB", "0.5", "8 Gbit", "1..2", "9" * 5000]
)
def test_a_size_that_is_ambiguous_or_none_is_refused(text):
    with pytest.raises(ValueError, match="write"):
        quantities.parse_bytes(text)


def test_a_heading_may_name_another_unit(small, tmp_path):
    (path := tmp_path / "flows.csv").write_text("src,dst,Size (MiB),Start (ms),rate_mbps\n1,2,1.5,2,500\n")
    flows = job_of(small, str(path)).traffic.flows()
    assert flows[["bytes", "delay_us", "limit_gbps"]].tolist() == [(1.5 * 2**20, 2000, 0.5)]


def test_a_job_is_placed_on_a_list_of_servers_and_ports(features):
    job = job_of(features, "incast,on=store-001,ncp-1-4:eth[1-2],size=1MB")
    store = str(features.plan.host_port("store-001:nic0").endpoint)
    assert [features.ports[port].endpoint for port in job.ports] == [store, "ncp-1-4:eth1", "ncp-1-4:eth2"]


def test_a_file_of_flows_may_name_a_nic(features, tmp_path):
    (path := tmp_path / "flows.csv").write_text("source,destination,bytes\nstore-001:nic0,ncp-1-4:eth1,1MB")
    ends = {features.ports[port].endpoint for port in job_of(features, str(path)).ports}
    assert ends == {str(features.plan.host_port("store-001").endpoint), "ncp-1-4:eth1"}
