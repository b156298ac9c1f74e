import json
import sys

import pytest
import yaml
from playwright.sync_api import sync_playwright

from ddcos.cli import main as cli
from ddcos_lab.sim import programming
from ddcos_lab.sim.programming import program
from tests.support import EXAMPLES, require

SMALL = str(EXAMPLES / "small.yaml")
PROGRAMMED = {}


def program_once(fabric, faults, report):
    """Agents program a fabric the same way each time, and that is most of what a short run costs."""
    key = json.dumps(fabric.intent.document()), faults
    if key not in PROGRAMMED:
        PROGRAMMED[key] = program(fabric, faults, report)
    return PROGRAMMED[key]


@pytest.fixture
def ddcos(monkeypatch, capsys, tmp_path):
    """In this process, so that the engine is loaded once."""
    monkeypatch.setenv("DDCOS_LAB", str(tmp_path / "no-lab"))
    monkeypatch.setattr(programming, "program", program_once)

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["ddcos", "sim", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        output = capsys.readouterr()
        assert ended.value.code == status, output.err
        return output.err if status else json.loads(output.out) if "--json" in arguments else output.out

    return call


@pytest.mark.parametrize("fabric", ["ddc", "ecmp"])
def test_json_has_the_fixed_fields(ddcos, fabric):
    found = ddcos(
        SMALL,
        "--workload",
        "incast",
        "--hosts",
        5,
        "--size",
        4096000,
        "--fabric",
        fabric,
        "--seed",
        3,
        "--json",
    )
    assert (found["simulated"], found["fabric"], found["packets"], found["drops"]) == (True, fabric, 4000, 0)
    assert found["completion_us"] == pytest.approx(4000 * 4182 / 25_000, rel=0.01)
    assert found["goodput_gbps"] == pytest.approx(195.9 / 4, rel=0.02)
    assert found["pause_us"] > 0 and found["ecn_marks"] > 0


def test_a_lost_plane_costs_gpu_time(ddcos):
    common = SMALL, "-w", "permutation", "--size", "2MB", "--compute", "0.5ms", "--json"
    whole, damaged = ddcos(*common), ddcos(*common, "--dead", "ncf-1-2")
    assert whole["gpu_utilisation"] == pytest.approx(500 / (500 + whole["completion_us"]))
    assert damaged["gpu_utilisation"] < whole["gpu_utilisation"] - 0.03


def test_compare_gives_both_fabrics(ddcos):
    found = ddcos(SMALL, "-w", "permutation,size=1MB", "-w", EXAMPLES / "flows.csv", "--compare", "--json")
    assert found["ecmp"]["jobs"][0]["goodput_gbps"] < found["ddc"]["jobs"][0]["goodput_gbps"]
    assert found["completion_us"] == found["ddc"]["completion_us"]


def test_the_running_lab_is_read_with_its_faults(ddcos, lab, monkeypatch):
    lab.ddcos("lab", "cut", "ncp-1-1:fab[1-25]")
    lab.ddcos("lab", "wait")
    common = "-w", "permutation", "--size", "1MB", "--json"
    planned = ddcos(SMALL, *common, "--cut", "ncp-1-1:fab[1-25]")
    monkeypatch.setenv("DDCOS_LAB", str(lab.folder))
    live, whole = ddcos(*common), ddcos(SMALL, *common)
    assert live | {"notes": planned["notes"]} == planned
    assert live["completion_us"] > whole["completion_us"]


def test_the_report_shows_offline_and_keeps_a_files_name_as_text(ddcos, tmp_path):
    flows = tmp_path / "<img src=x>.csv"
    flows.write_bytes((EXAMPLES / "flows.csv").read_bytes())
    text = ddcos(SMALL, "-w", flows, "--compare", "--report", tmp_path / "report.html")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=require("chromium")) as browser,
    ):
        page, fetched = browser.new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert fetched == [page.url] and page.locator("img").count() == 0
        assert flows.name in page.locator("h2").first.inner_text()
        assert page.locator("figure svg").count() == 6
        assert page.locator("tbody td").first.inner_text() in text


def test_the_tuned_fragment_gives_its_gain_when_the_agents_program_it(ddcos, tmp_path):
    common = "--workload", "incast", "--hosts", 5, "--size", "8MB"
    fragment = yaml.safe_load(ddcos("tune", SMALL, *common, "--goal", "delay"))
    claimed = ddcos("tune", SMALL, *common, "--goal", "delay", "--json")
    (tuned := tmp_path / "tuned.yaml").write_text(
        yaml.safe_dump(yaml.safe_load((EXAMPLES / "small.yaml").read_text()) | fragment)
    )
    before, after = (
        sum(
            ddcos(file, *common, "--dcqcn", "--seed", n, "--json")["queueing_delay_us"]["p99"]
            for n in (1, 2, 3)
        )
        for file in (SMALL, tuned)
    )
    assert claimed["gain"] == pytest.approx(1 - after / before) and claimed["gain"] > 0.2


def test_tune_claims_nothing_where_nothing_queues(ddcos):
    found = ddcos("tune", SMALL, "-w", "permutation", "--hosts", 4, "--size", "1MB", "--trials", 5, "--json")
    assert (found["gain"], found["fragment"], len(found["trials"])) == (0, None, 5)


def test_a_deadlock_fails_the_command(ddcos, tmp_path):
    intent = yaml.safe_load((EXAMPLES / "small.yaml").read_text())
    intent["topology"]["ncp"]["links-per-ncf"] = 1
    (file := tmp_path / "thin.yaml").write_text(yaml.safe_dump(intent))
    cuts = "--cut", "ncp-1-1:fab2", "--cut", "ncp-1-3:fab1"
    assert "deadlock" in ddcos(file, "-w", "permutation", "--fabric", "ecmp", *cuts, status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-w allreduce", "did you mean 'all-reduce'"),
        ("-w incast,sise=5", "did you mean 'size'"),
        ("-w incast --size 0", "out of range"),
        ("-w incast --size 900TB", "use a smaller --size"),
        ("-w incast --hosts 145", "only 144 are up"),
        ("-w incast,class=gold", "no class 'gold'"),
        ("-w incast --on ncp-1-9:eth1", "there is no box"),
        ("-w incast --dead ncf-1-9", "ncf-1-9"),
        ("-w incast --overlap nan", "--overlap"),
        ("-w incast --overlap 0.5", "add --compute"),
        ("-w incast --compute=", "cannot be read"),
        ("-w incast --compare --uplink-gbps 1500", "use 1600"),
        ("-w incast --model flow --queue-pairs 4", "no queue pairs"),
        ("-w incast,first=200", "lower first="),
        ("-w incast --spines 4", "--fabric ecmp"),
        ("-w incast --model flow --compare", "no ECMP"),
        ("-w incast --report missing/page.html", "folder that exists"),
        ("-w 3fs-read,chunk=1", "the limit is 5,000,000"),
        ("-w incast --size 100GB", "the limit is 2,000,000,000"),
        pytest.param("-w incast " * 65, "1 to 64 times", id="65 jobs"),
        ("-w incast --fabric ecmp --leaf-hosts 1 --spines 1000", "over 100,000 cables"),
        ("-w 3fs-checkpoint --hosts 4", "raise --hosts to 7"),
        ("-w missing.csv", "missing.csv"),
    ],
)
def test_bad_input_is_refused_with_the_fix(ddcos, arguments, message):
    assert message in ddcos(SMALL, *arguments.split(), status=2)


def test_a_flow_that_would_outlast_a_simulation_is_refused(ddcos, tmp_path):
    (flows := tmp_path / "flows.csv").write_text("source,destination,bytes,rate_gbps\n1,40,1GB,0.001\n")
    assert "over 3600 s" in ddcos(SMALL, "-w", flows, status=2)


def test_ports_that_make_no_whole_server_are_said_to_be_idle(ddcos):
    assert "first 16 of the 20 ports" in ddcos(SMALL, "-w", "deepep-normal,tokens=8", "--hosts", 20)


def test_a_misspelt_rate_column_shows_as_no_limit(ddcos, tmp_path):
    for heading, limited in (("rate_gbps", 1), ("rate_gpbs", 0)):
        (flows := tmp_path / "flows.csv").write_text(f"source,destination,bytes,{heading}\n1,40,1MB,10\n")
        assert f"Rows with a rate limit: {limited};" in ddcos(SMALL, "-w", flows)


def test_a_comparison_says_that_the_baseline_lacks_a_spines_fault(ddcos):
    arguments = "-w", "incast", "--hosts", 2, "--size", 1, "--dead", "spine-1-1", "--compare", "--json"
    assert "none of the faults" in ddcos(EXAMPLES / "two-stage.yaml", *arguments)["notes"][-1]


def test_a_script_is_warned_when_nothing_crosses_the_fabric(ddcos, monkeypatch):
    warnings = []
    monkeypatch.setattr("ddcos_lab.cli.sim.warn", warnings.append)
    assert ddcos(SMALL, "-w", "hccl", "--hosts", 16, "--json")["packets"] == 0
    assert "Nothing leaves the rack" in warnings[0]


def test_traffic_between_tenants_is_refused(ddcos):
    assert "--tenant" in ddcos(EXAMPLES / "features.yaml", "-w", "incast", "--hosts", 16, status=1)


def test_without_a_file_or_a_lab_it_says_what_to_give(ddcos):
    assert "no lab is running" in ddcos("-w", "incast", status=2)


def test_every_workload_is_listed_and_documented(ddcos):
    manual = (EXAMPLES.parent / "docs" / "reference" / "simulator.md").read_text()
    listed = ddcos("workloads", "--json")["workloads"]
    assert len(listed) == 14 and all(f"`{each['name']}`" in manual for each in listed)


def test_traffic_that_stays_in_one_box_is_pointed_out(ddcos):
    arguments = (SMALL, "--workload", "permutation", "--model", "flow", "--hosts")
    assert "No flow leaves its first box" in ddcos(*arguments, 16)
    assert "No flow leaves its first box" not in ddcos(*arguments, 72)
