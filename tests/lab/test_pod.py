"""A full pod of 136 boxes, through the real controller and the real protocols."""

from tests.lab.direct import direct_lab
from tests.support import EXAMPLES


def test_a_pod_programs_itself_verifies_and_sprays_evenly(tmp_path):
    with direct_lab(tmp_path / "lab", EXAMPLES / "pod.yaml") as lab:
        assert lab.json("verify")["ok"]
        ncps = [box for name, box in lab.json("lab", "tables", "--all").items() if name.startswith("ncp")]
        assert [box["system_ports"] for box in ncps] == [3456] * 96
        assert {box["voqs"] for box in ncps} == {lab.json("plan", EXAMPLES / "pod.yaml")["voqs_per_ncp"]}

        ping = lab.json("lab", "ping", "ncp-1-1:eth1", "ncp-1-96:eth36", "--count", 400, "--size", 4000)
        cells = ping["cells"].values()
        assert (ping["received"], len(cells)) == (400, 40)
        assert max(cells) <= 1.01 * min(cells)
