import csv
import json
import math
import subprocess

import msgspec
import pytest

from ddcos.base.errors import BadInput, Refused
from ddcos.fabric.cabling.cables import planned_cables
from ddcos.fabric.design.from_gpus import design
from ddcos.fabric.design.materials import materials_document
from ddcos.fabric.loader import load_fabric, parse_intent
from ddcos.fabric.plan.growth import incompatibility
from ddcos.fabric.plan.planner import Fabric
from ddcos.platform.catalogue import find_platform
from tests.support import require

NCP, NCF = find_platform("ncp-36x200g"), find_platform("ncf-96x200g")


def plan(*arguments, cwd):
    return subprocess.run([require("ddcos"), "plan", *arguments], cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("gpus", "boxes", "cables", "rack_units"),
    [(64, (2, 2, 0), 80, 12), (3456, (96, 40, 0), 3840, 352), (10368, (288, 240, 120), 23040, 2016)],
)
def test_known_sizes_come_out_as_the_reference_designs(gpus, boxes, cables, rack_units):
    summary = design(gpus, None, NCP, NCF).summary()
    assert (summary["ncp"], summary["ncf"], summary["spine"]) == boxes
    assert (summary["fabric_cables"], summary["rack_units"]) == (cables, rack_units)
    assert summary["optics"] == 2 * (cables + gpus)
    assert any("cannot take a second pod" in each for each in summary["warnings"]) == (gpus == 3456)


@pytest.mark.parametrize("ncp", ["ncp-36x200g", "ncp-18x400g"])
@pytest.mark.parametrize("gpus", [1, 33, 100, 288, 289, 1024, 3457])
def test_every_gpu_has_one_port_at_line_rate_on_its_rail(gpus, ncp):
    fabric = design(gpus, None, find_platform(ncp), NCF).fabric
    servers, width = math.ceil(gpus / 8), fabric.ids.host_cages
    named = [(port.host, port.box) for port in fabric.all_host_ports() if port.host]
    boxes = dict(named)
    assert len(named) == 8 * servers
    assert boxes.keys() == {f"gpu-{n + 1:03}:nic{rail}" for n in range(servers) for rail in range(8)}
    for n in range(servers):
        first = n - n % width
        assert all(boxes[f"gpu-{n + 1:03}:nic{r}"] == boxes[f"gpu-{first + 1:03}:nic{r}"] for r in range(8))
    assert fabric.speedup > 1.1
    assert fabric.topology.ncfs_per_pod > 1


@pytest.mark.parametrize(("gpus", "goal"), [(8, 64), (64, 1024), (300, 330), (512, 5000), (2000, 4000)])
def test_growing_to_the_goal_moves_no_cable(gpus, goal):
    small, large = (design(count, goal, NCP, NCF).fabric for count in (gpus, goal))
    assert incompatibility(small, large) is None
    before, after = planned_cables(small), planned_cables(large)
    assert set(before.fabric) <= set(after.fabric)
    assert before.hosts.items() <= after.hosts.items()


def test_power_is_totalled_only_where_every_platform_gives_it():
    document = design(64, None, NCP, NCF).fabric.intent.document()
    document["platforms"] = []
    for key, platform, watts, total in (("ncp", NCP, 900, None), ("ncf", NCF, 2000, 5800)):
        own = msgspec.structs.replace(platform, name=f"own-{key}", power_watts=watts)
        document["platforms"].append(json.loads(msgspec.json.encode(own)))
        document["topology"][key]["platform"] = own.name
        materials = materials_document(Fabric(parse_intent(document)))
        assert (materials["materials"][0]["power_watts"], materials["power_watts"]) == (1800, total)


def test_impossible_requests_say_what_would_do():
    with pytest.raises(Refused, match="the most that fits is 20,736"):
        design(100_000, None, NCP, NCF)
    for arguments in (
        (0, None, NCP, NCF),
        (64, 8, NCP, NCF),
        (8, None, NCF, NCF),
        (8, None, NCP, NCF, "a\nb"),
    ):
        with pytest.raises(BadInput):
            design(*arguments)


def test_the_command_writes_an_intent_that_plans_and_overwrites_nothing(tmp_path):
    made = plan("--gpus", "64", "-o", "f.yaml", "--bom", "bom.csv", "--json", cwd=tmp_path)
    text = (tmp_path / "f.yaml").read_text()
    assert json.loads(made.stdout)["intent"] == text
    assert len(load_fabric(tmp_path / "f.yaml").boxes) == 4
    rows = csv.DictReader((tmp_path / "bom.csv").read_text().splitlines())
    assert {row["item"]: row["quantity"] for row in rows}["fabric cable"] == "80"
    again = plan("--gpus", "128", "f.yaml", cwd=tmp_path)
    assert (again.returncode, (tmp_path / "f.yaml").read_text()) == (1, text)
    assert "--force" in again.stderr


def test_the_command_says_where_it_wrote_the_bill_of_materials(tmp_path):
    made = plan("--gpus", "64", "-o", "f.yaml", "--bom", "bom.csv", cwd=tmp_path)
    assert "Wrote the bill of materials to bom.csv." in made.stdout


@pytest.mark.parametrize(
    ("gpus", "goal", "ncp", "count"),
    [(1024, 2048, "ncp-18x400g", 64), (3500, 10000, "ncp-36x200g", 104), (4000, None, "ncp-36x200g", 112)],
)
def test_a_design_buys_no_ncp_without_a_host(gpus, goal, ncp, count):
    designed = design(gpus, goal, find_platform(ncp), NCF)
    with_hosts = {port.box for port in designed.fabric.all_host_ports() if port.host}
    summary = designed.summary()
    assert summary["ncp"] == summary["materials"][0]["quantity"] == len(with_hosts) == count
    assert summary["fabric_cables"] == len(planned_cables(designed.fabric).fabric)
