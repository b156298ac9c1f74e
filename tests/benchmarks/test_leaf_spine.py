from benchmarks.frr.leaf_spine import LeafSpine
from benchmarks.frr.trial import Faults
from benchmarks.labs import EXAMPLES
from ddcos.fabric.loader import load_fabric


def test_routes_due_follow_the_cut_link():
    fabric = load_fabric(EXAMPLES / "thin.yaml")
    plan, faults = LeafSpine(fabric), Faults(fabric)

    def paths(working, box):
        return sorted(map(len, plan.routes(working)[box].values()))

    assert paths(faults.at_start, "ncp-1-2") == [8] * 31 * 36
    assert paths(faults.at_start, "ncf-1-1") == [1] * 32 * 36
    assert paths(faults.after_cut, "ncp-1-1") == [7] * 31 * 36
    assert paths(faults.after_cut, "ncf-1-1") == [1] * 31 * 36
    assert paths(faults.after_cut, "ncp-1-2") == [7] * 36 + [8] * 30 * 36
