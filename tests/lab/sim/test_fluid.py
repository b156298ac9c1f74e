import subprocess
import sys

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from ddcos.fabric.loader import load_fabric
from ddcos_lab.sim.fluid import FlowModel
from ddcos_lab.sim.programming import SimFaults, program
from ddcos_lab.sim.snapshot import Snapshot
from tests.support import EXAMPLES

PORT_GBPS = 200 * 4096 / 4182
LINK_GBPS = 200 * 4096 / 4442


@pytest.fixture(scope="module")
def damaged():
    faults = SimFaults(cut=("ncp-1-1:fab[1-17]", "ncp-2-2:fab[3-9]"), dead=("spine-2-1", "spine-3-[1-2]"))
    return program(load_fabric(EXAMPLES / "two-stage.yaml"), faults)


def walk(snapshot, box, destination, share=1.0):
    """Each link's share of one flow, by following the tables cell by cell."""
    here = snapshot.boxes[box]
    if box == destination:
        return
    mask = here.reachability[snapshot.boxes[destination].switch_id]
    links = [link for link, far in enumerate(here.far_boxes) if mask >> link & 1 and far >= 0]
    for link in links:
        yield f"{here.name}:fab{link + 1}", share / len(links)
    for far in {here.far_boxes[link] for link in links}:
        onward = sum(here.far_boxes[link] == far for link in links) / len(links)
        yield from walk(snapshot, far, destination, share * onward)


def test_random_flows_on_a_damaged_fabric_are_max_min_fair(damaged):
    random = np.random.default_rng(1)
    sources = np.concatenate([np.arange(288), random.integers(288, size=60)])
    destinations = np.concatenate([(np.arange(288) + 144) % 288, random.integers(288, size=60)])
    model = FlowModel(damaged)
    rates = model.flows(sources, destinations)

    loads, users = {}, {}
    for flow, (source, destination) in enumerate(zip(sources, destinations, strict=True)):
        path = walk(damaged, damaged.ports[source].box, damaged.ports[destination].box)
        uses = [(name, share / LINK_GBPS) for name, share in path]
        for name, use in [*uses, (("in", source), 1 / PORT_GBPS), (("out", destination), 1 / PORT_GBPS)]:
            loads[name] = loads.get(name, 0) + use * rates.flow_gbps[flow]
            users.setdefault(name, []).append(flow)
    assert max(loads.values()) < 1.001
    full = [name for name, load in loads.items() if load > 0.99]
    assert any(isinstance(name, str) for name in full)
    bottlenecked = {
        flow
        for name in full
        for top in [rates.flow_gbps[users[name]].max()]
        for flow in users[name]
        if rates.flow_gbps[flow] > 0.99 * top
    }
    assert len(bottlenecked) == len(sources)
    expected = [200 * loads.get(model.sprays.name(link), 0) for link in range(len(rates.link_gbps))]
    assert rates.link_gbps == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_summed_all_to_all_equals_its_flows_one_by_one(damaged):
    model, ports = FlowModel(damaged), np.arange(288)
    source, destination = np.nonzero(ports[:, None] != ports)
    summed, spelled = model.all_to_all(), model.flows(source, destination)
    assert summed.flow_gbps.min() < 0.9 * PORT_GBPS / 287
    assert summed.sent_gbps == pytest.approx(spelled.sent_gbps, rel=1e-3)


def test_incast_oversubscribes_only_its_port_and_holds_back_only_its_senders(small):
    rates = FlowModel(small).flows([1, 2, 3, 50], [0, 0, 0, 90], [np.inf, np.inf, 10, np.inf])
    assert rates.flow_gbps == pytest.approx([(PORT_GBPS - 10) / 2] * 2 + [10, PORT_GBPS])
    assert np.flatnonzero(rates.oversubscribed).tolist() == [0]
    assert np.flatnonzero(rates.held_back).tolist() == [1, 2]


@pytest.mark.parametrize("change", [{"reachability": {}}, {"owners": frozenset()}])
def test_a_missing_table_entry_strands_the_flow(small, change):
    broken = replace(small, boxes=(replace(small.boxes[0], **change), *small.boxes[1:]))
    rates = FlowModel(broken).flows([0, 40], [40, 80])
    assert (rates.stranded, rates.flow_gbps.tolist()) == (1, [0, pytest.approx(PORT_GBPS)])


def test_tenants_exchange_nothing(features):
    numbers = features.port_numbers()
    rates = FlowModel(features).flows([numbers["ncp-1-1:eth1"]], [numbers["ncp-1-1:eth9"]])
    assert rates.stranded == 1


def test_a_snapshot_survives_json(features):
    assert msgspec.json.decode(msgspec.json.encode(features), type=Snapshot) == features


def test_without_the_extra_the_flow_model_runs_and_the_packet_engine_says_what_to_install():
    code = "import sys; sys.modules['numba'] = sys.modules['matplotlib'] = None; "
    code += "import ddcos.cli.main as c; c.main()"
    command = [sys.executable, "-c", code, "sim", str(EXAMPLES / "small.yaml"), "--workload", "incast"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1 and "-m pip install numba matplotlib" in refused.stderr
    assert "Completion" in subprocess.check_output([*command, "--model", "flow"], text=True)
