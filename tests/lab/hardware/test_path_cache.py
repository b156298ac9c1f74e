import pytest

from ddcos.platform.ids import Role
from ddcos.sdk.tables import FabricLink, Identity, Table
from ddcos_lab.hardware.fabric.cells import follow
from ddcos_lab.hardware.fabric.path_cache import QUIET_CELLS
from ddcos_lab.hardware.faults import Grey
from tests.lab.hardware.bench import A, B, Bench, on_virtual_time, plan

FAR = "ncp-2-1"

FAULTS = {
    "cut": lambda bench: bench.rack.cut(f"{FAR}:fab1"),
    "one way": lambda bench: bench.rack.fail_one_way(f"{A}:fab1"),
    "bit errors": lambda bench: bench.rack.set_ber(f"{FAR}:fab1", 1e-3),
    "dead box": lambda bench: bench.rack.power_off(FAR),
    "grey chip": lambda bench: setattr(bench.chips["spine-1-1"].faults, "grey", Grey(drop=0.5)),
    "erased entry": lambda bench: bench.write("spine-1-1", Table.REACHABILITY, bench.id(FAR), None),
    "wrong entry": lambda bench: bench.write("ncf-1-1", Table.REACHABILITY, bench.id(FAR), 1),
    "loop": lambda bench: bench.write("spine-1-1", Table.REACHABILITY, bench.id(FAR), 1),
    "disabled links": lambda bench: [
        bench.write(FAR, Table.FABRIC_LINKS, link, FabricLink(enabled=False)) for link in range(40)
    ],
    "another's id": lambda bench: bench.write(
        FAR, Table.IDENTITY, 0, Identity(bench.id(B), Role.NCP, bench.fabric.ids)
    ),
}


def sure(bench):
    """The pairs of NCPs for which the rack does not follow a cell, and where it says that it arrives."""
    ncps = [box.name for box in bench.fabric.topology.ncps]
    paths = bench.chips[A].world.path_cache
    found = {(a, b): paths.arrival(bench.chips[a], bench.id(b)) for a in ncps for b in ncps if a != b}
    return {pair: chip for pair, chip in found.items() if chip}


def wait_out_the_change(bench):
    for _ in range(QUIET_CELLS):
        bench.chips[A].world.path_cache.arrival(bench.chips[A], bench.id(B))


@pytest.mark.parametrize("fault", FAULTS)
@on_virtual_time
async def test_a_path_is_sure_only_while_every_cell_on_it_arrives(fault):
    bench = Bench(plan("two-stage", ncps=2))
    ncps = len(bench.fabric.topology.ncps)
    wait_out_the_change(bench)
    assert len(sure(bench)) == ncps * (ncps - 1)

    FAULTS[fault](bench)
    assert sure(bench) == {}
    wait_out_the_change(bench)
    found = sure(bench)

    assert found
    assert ((A, FAR) in found) == (fault == "cut")
    for (source, destination), chip in found.items():
        arrivals = [follow(bench.chips[source], bench.id(destination)) for _ in range(100)]
        assert {arrival and arrival[0] for arrival in arrivals} == {chip}
