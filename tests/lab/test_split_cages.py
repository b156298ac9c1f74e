"""A whole lab of 800G boxes: two stages, split cages, and a two-chip box in a process of its own."""

import csv
import json

import msgspec
import pytest
import yaml

from ddcos.platform.catalogue import find_platform
from tests.lab.direct import direct_lab
from tests.support import EXAMPLES

EXAMPLE = EXAMPLES / "split-800g.yaml"
NCF = "ncf-1-2"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The example, on NCFs and spines cut down to ten cages: their links are most of its cost."""
    folder = tmp_path_factory.mktemp("split")
    intent = yaml.safe_load(EXAMPLE.read_text().replace("ncf-128x800g", "ncf-10x800g"))
    platform = msgspec.to_builtins(find_platform("ncf-128x800g"))
    intent["platforms"] = [platform | {"name": "ncf-10x800g", "fabric-ports": 10}]
    (folder / "fabric.yaml").write_text(json.dumps(intent))
    with direct_lab(folder / "lab", folder / "fabric.yaml", "--own-process", NCF) as running:
        yield running


def links(*cages):
    return {f"fab{cage}.{lane}" for cage in cages for lane in range(1, 9)}


ALL = links(1, 2, 3, 4, 5)


def sprayed_over(lab):
    lab.ddcos("lab", "wait")
    cells = lab.json("lab", "ping", "ncp-1-1:eth1/1", "ncp-2-2:eth18/2", "--count", 10, "--size", 9000)[
        "cells"
    ]
    assert max(cells.values()) - min(cells.values()) <= 1
    assert lab.json("lab", "tables", "ncp-1-1")["ncp-1-1"]["reachability"]["ncp-2-2"] == list(cells)
    return set(cells)


def fixes(lab, *file):
    lab.ddcos("lab", "wait")
    return [finding["fix"] for finding in lab.json("cables", "check", *file, check=False)["findings"]]


def test_a_cut_takes_a_link_a_half_or_both_cables_of_a_cage(lab):
    ports = "ncp-1-1:fab1.3", "ncp-1-1:fab2/2", "ncp-1-1:fab3"
    assert sprayed_over(lab) == ALL
    assert lab.json("lab", "cut", *ports)["actions"] == [
        "cut the link from ncp-1-1:fab1.3 to ncf-1-1:fab1.3",
        "cut the cable from ncp-1-1:fab2/2 to ncf-1-1:fab2/2",
        "cut the cable from ncp-1-1:fab3/1 to ncf-1-1:fab3/1",
        "cut the cable from ncp-1-1:fab3/2 to ncf-1-2:fab1/1",
    ]
    assert sprayed_over(lab) == links(1, 4, 5) - {"fab1.3"} | {f"fab2.{lane}" for lane in (1, 2, 3, 4)}
    assert fixes(lab) == [
        "connect ncp-1-1:fab2/2 to ncf-1-1:fab2/2",
        "connect ncp-1-1:fab3/1 to ncf-1-1:fab3/1",
        "connect ncp-1-1:fab3/2 to ncf-1-2:fab1/1",
        "clean or replace the cable that is now between ncf-1-1:fab1/1 and ncp-1-1:fab1/1, or its optics",
    ]
    lab.ddcos("lab", "mend", *ports)
    assert fixes(lab) == []


def test_a_chip_that_is_off_takes_its_half_of_each_cable(lab):
    lab.ddcos("lab", "power", "off", NCF, "--chip", 2)
    to_chip_2 = {link for link in links(4, 5) if link[-1] in "3478"} | {"fab3.7", "fab3.8"}
    assert sprayed_over(lab) == ALL - to_chip_2
    assert fixes(lab) == [f"bring up {NCF}:chip2, then check again"]
    assert lab.json("lab", "tables", f"{NCF}:chip2")[NCF]["reachability"] == {}
    assert "fab1.1" in lab.json("lab", "tables", f"{NCF}:chip1")[NCF]["reachability"]["ncp-1-1"]
    lab.ddcos("lab", "power", "on", f"{NCF}:chip2")
    assert sprayed_over(lab) == ALL


@pytest.mark.parametrize(
    ("command", "error"),
    [
        (["power", "off", NCF, "--chip", 3], "has no chip 3; it has 2 chips"),
        (["swap", "ncp-1-1:fab1", "ncp-1-1:fab2/1"], "name two cages, two halves or two links"),
        (["cut", "ncp-1-1:fab9"], "ncp-1-1:fab9 has no cable"),
    ],
)
def test_what_a_box_lacks_is_bad_input(lab, command, error):
    done = lab.ddcos("lab", *command, check=False)
    assert (done.returncode, error in done.stderr) == (2, True)


def test_a_half_has_a_row_and_a_label_of_its_own(lab, tmp_path):
    lab.ddcos("cables", "export", listed := tmp_path / "cables.csv", "--intent", EXAMPLE)
    rows = {
        row["label"]: row["speed_gbps"] for row in csv.DictReader(listed.read_text("utf-8-sig").splitlines())
    }
    assert (len(rows), rows["ncp-1-1.fab3/2"], rows["ncf-1-1.fab65"]) == (296, "400", "800")


def test_swapped_halves_are_one_exchange_by_the_exported_list(lab, tmp_path):
    lab.ddcos("cables", "export", listed := tmp_path / "cables.csv")
    halves = "ncp-2-1:fab1/2", "ncp-2-1:fab5/1"
    lab.ddcos("lab", "swap", *halves)
    assert fixes(lab, listed) == ["exchange {} and {}".format(*halves)]
    lab.ddcos("lab", "swap", *halves)
    assert fixes(lab, listed) == []


def test_a_drain_takes_a_cage_a_half_or_a_link(lab):
    ports = "ncp-1-1:fab1", "ncp-1-1:fab4/1", f"{NCF}:fab1.1"
    lab.ddcos("drain", *ports)
    assert sprayed_over(lab) == ALL - links(1) - {"fab3.5", "fab4.1", "fab4.2", "fab4.3", "fab4.4"}
    lab.ddcos("undrain", *ports)
    assert sprayed_over(lab) == ALL
