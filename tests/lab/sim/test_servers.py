"""The simulator takes servers and rails from the intent."""

import pytest

from ddcos.base.errors import BadInput, Refused
from ddcos.fabric.loader import parse_fabric
from ddcos_lab.sim.estimate import estimate
from ddcos_lab.sim.placement import Placement, place, read_requests
from ddcos_lab.sim.programming import SimFaults, program

NIC_GB_PER_S = 25 * 4096 / (4096 + 86)
RAILS = parse_fabric("""
name: rails
topology: {ncp: {platform: ncp-36x200g, per-pod: 4}, ncf: {platform: ncf-96x200g, per-pod: 2}}
hosts: {ipv4-pool: 10.64.0.0/14}
ports:
  - {select: "ncp-1-[1-2]:eth[1-2]", host: "store-[1-2]:p[0-1]"}
  - {select: "ncp-1-1:eth[3-8]", host: "gpu-[001-006]:nic0"}
  - {select: "ncp-1-2:eth[3-8]", host: "gpu-[001-006]:nic1"}
  - {select: "ncp-1-3:eth[3-8]", host: "gpu-[001-006]:nic2"}
  - {select: "ncp-1-4:eth[3-8]", host: "gpu-[001-006]:nic3"}
""")


@pytest.fixture(scope="module")
def rails():
    return program(RAILS)


@pytest.fixture(scope="module")
def nic_down():
    return program(RAILS, SimFaults(cut=("gpu-002:nic1",)))


def run(snapshot, work, summed=True, **placement):
    jobs = place(snapshot, read_requests([f"{work},size=48MB"]), Placement(summed=summed, **placement))
    return estimate(snapshot, jobs)


@pytest.mark.parametrize("work", ["all-reduce", "all-reduce,ports=4", "all-to-all"])
def test_a_server_is_one_host_whose_traffic_stays_on_its_rails(rails, work):
    result = run(rails, work)
    assert (result.hosts, result.links) == (6, [])
    assert result.jobs[0].busbw_gb_per_s == pytest.approx(4 * NIC_GB_PER_S, rel=0.01)


def test_a_host_list_chooses_servers(rails):
    (job,) = place(rails, read_requests(["incast"]), Placement(on="gpu-[005,001-002],store-1"))
    assert job.traffic.widths == [4, 4, 4, 2]
    assert [rails.ports[port].endpoint for port in job.ports[:4]] == [f"ncp-1-{n}:eth7" for n in (1, 2, 3, 4)]


def test_a_server_with_a_nic_down_holds_the_ring_back(nic_down):
    result = run(nic_down, "all-reduce")
    assert result.hosts == 6 and "3 or 4 NICs" in result.jobs[0].notes[0]
    assert result.jobs[0].busbw_gb_per_s == pytest.approx(3 * NIC_GB_PER_S, rel=0.01)


def test_a_count_of_ports_takes_whole_servers(rails):
    (job,) = run(rails, "all-reduce", hosts=10).jobs
    assert job.hosts == 2 and "8 of the 10 ports" in job.notes[-1]


def test_summed_all_to_all_equals_its_flows_spelled_out(rails):
    summed, spelled = (run(rails, "all-to-all,ports=2", each) for each in (True, False))
    assert summed.hosts == spelled.hosts == 12
    assert summed.completion_us == pytest.approx(spelled.completion_us, rel=0.01)
    assert summed.goodput_gbps == pytest.approx(spelled.goodput_gbps, rel=0.01)
    assert sum(each.bytes for each in summed.links) == pytest.approx(
        sum(each.bytes for each in spelled.links), rel=0.01
    )


def test_deepep_crosses_only_between_nics_of_one_rail(rails):
    result = run(rails, "deepep-normal")
    assert (result.hosts, result.links) == (24, []) and result.bytes


def test_deepep_refuses_servers_that_differ(nic_down):
    with pytest.raises(BadInput, match="have 3 or 4 that are up"):
        run(nic_down, "deepep-normal")


@pytest.fixture(scope="module")
def sharing():
    return program(
        parse_fabric("""
        name: sharing
        topology: {ncp: {platform: ncp-36x200g, per-pod: 2}, ncf: {platform: ncf-96x200g, per-pod: 2}}
        hosts: {ipv4-pool: 10.64.0.0/14}
        ports:
          - {select: "ncp-1-1:eth[1-2]", host: "gpu-[1-2]:p0"}
          - {select: "ncp-1-2:eth1", host: "store:p0"}
        tenants:
          - {name: storage, hosts: [store]}
          - {name: red, hosts: [gpu-1], uses: [storage]}
          - {name: blue, hosts: [gpu-2], uses: [storage]}
        """)
    )


@pytest.mark.parametrize("work", ["all-reduce", "all-to-all"])
def test_traffic_reaches_a_tenant_that_is_used_and_not_its_other_users(sharing, work):
    result = run(sharing, work, on="gpu-1,store")
    assert result.jobs[0].busbw_gb_per_s == pytest.approx(NIC_GB_PER_S, rel=0.01)
    with pytest.raises(Refused, match="--tenant"):
        run(sharing, work, on="gpu-[1-2],store")
