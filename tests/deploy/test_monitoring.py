"""The shipped Prometheus configuration, rules and dashboards, against a lab that has one of every fault."""

import json
import re
import shutil
import ssl
import subprocess
import time

import httpx
import pytest
import yaml

from tests.deploy.local import LocalCompose, ask_prometheus, targets_up
from tests.lab.direct import direct_lab
from tests.support import EXAMPLES, REPO, require, wait_until

RULES = REPO / "deploy/prometheus"
DASHBOARDS = [json.loads(path.read_text()) for path in sorted(REPO.glob("deploy/grafana/dashboards/*.json"))]
VARIABLES = {
    "$__rate_interval": "1m",
    "$__range": "2m",
    "$__interval": "1s",
    "$pod": ".*",
    "$box": "ncp-1-1",
    "$job": "7",
}


def test_the_rules_pass_their_unit_tests_and_every_alert_has_one():
    done = subprocess.run(
        [require("promtool"), "test", "rules", RULES / "alerts.test.yml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    groups = yaml.safe_load((RULES / "alerts.yml").read_text())["groups"]
    cases = yaml.safe_load((RULES / "alerts.test.yml").read_text())["tests"]
    fired = {
        test["alertname"] for case in cases for test in case.get("alert_rule_test", []) if test["exp_alerts"]
    }
    assert fired == {rule["alert"] for group in groups for rule in group["rules"]}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitoring")
    intent = yaml.safe_load((EXAMPLES / "small.yaml").read_text())
    intent["ports"] = [{"select": "ncp-1-[2-3]:eth20", "host": "gpu-001:nic[0-1]"}]
    intent["bgp"] = {"asn": 65000, "peers": [{"port": "ncp-1-4:eth36", "asn": 65100, "import": "11.0.0.0/8"}]}
    (folder / "intent.yaml").write_text(yaml.safe_dump(intent))
    with direct_lab(folder / "lab", folder / "intent.yaml") as lab, LocalCompose(folder) as site:
        lab.ddcos("lab", "announce", "ncp-1-4:eth36", "--count", 3)
        inventory, config = lab.inventory, folder / "prometheus/prometheus.yml"
        (site.state / "prometheus/read.token").write_text(inventory["controller"]["read_token"])
        (site.state / "prometheus/box.password").write_text(inventory["password"])
        shutil.copy(inventory["ca"], site.state / "prometheus/box-ca.crt")
        text = config.read_text().replace("username: prometheus", f"username: {inventory['username']}")
        for replica in ("controller-1", "controller-2"):
            address = site.url(replica, 8080).removeprefix("http://")
            text = text.replace(address, inventory["controller"]["url"].removeprefix("http://"))
        config.write_text(text)
        site.start("prometheus")
        url = site.url("prometheus", 9090)
        wanted = sorted(["ddcos-controller", *(box["name"] for box in inventory["boxes"])])
        wait_until(lambda: targets_up(url) == wanted, 90)
        yield lab, url


def firing(url):
    alerts = ask_prometheus(url, "alerts")["alerts"]
    return {
        (each["labels"]["alertname"], each["labels"].get("resource"))
        for each in alerts
        if each["state"] == "firing"
    }


def has_data(url, target):
    expr = target["expr"]
    for name, value in VARIABLES.items():
        expr = expr.replace(name, value)
    if target["instant"]:
        return ask_prometheus(url, "query", query=expr)["result"]
    now = int(time.time())
    return ask_prometheus(url, "query_range", query=expr, start=now - 120, end=now, step=1)["result"]


def test_a_dead_nic_fires_one_alert_with_its_servers_name(watched):
    lab, url = watched
    wait_until(lambda: not ask_prometheus(url, "alerts")["alerts"], 60)
    lab.ddcos("lab", "cut", "gpu-001:nic1")
    wait_until(lambda: firing(url), 60)
    (alert,) = ask_prometheus(url, "alerts")["alerts"]
    assert (alert["labels"]["alertname"], alert["labels"]["host"]) == ("DdcosHostPortDown", "gpu-001")
    assert alert["annotations"]["summary"].startswith("gpu-001 (nic1) has no carrier at ncp-1-3:eth20")
    lab.ddcos("lab", "mend", "gpu-001:nic1")
    wait_until(lambda: not firing(url), 60)


def test_every_panel_gets_data_and_promtool_finds_the_metrics_clean(watched):
    lab, url = watched
    lab.ddcos("allocation", "start", "7", "--hosts", "gpu-001,ncp-1-[1-3]:eth[1-9]")
    lab.ddcos("lab", "flow", "ncp-1-1:eth9", "ncp-1-2:eth9", "--dscp", "0", "--packets", "20")
    lab.ddcos("lab", "traffic", "incast", "ncp-1-[1-3]:eth[2-5]", "--to", "ncp-1-1:eth1", "--load", "1")
    lab.ddcos("lab", "errors", "ncp-1-1:fab2", "--ber", "1e-5")
    lab.ddcos("lab", "storm", "ncp-1-1:eth8")
    lab.ddcos("lab", "flow", "ncp-1-1:eth9", "ncp-1-1:eth8", "--packets", "20", check=False)
    lab.ddcos("lab", "cut", "ncp-1-1:fab1", "gpu-001:nic1")
    lab.ddcos("lab", "errors", "gpu-001:nic0", "--ber", "1e-7")
    lab.ddcos("lab", "ping", "ncp-1-1:eth9", "192.0.2.1", "--count", "1", check=False)
    waiting = {
        (page["title"], panel["title"], target["refId"]): target
        for page in DASHBOARDS
        for panel in page["panels"]
        for target in panel["targets"]
    }
    assert len(DASHBOARDS) == 6 and len(waiting) > 50
    deadline = time.monotonic() + 60

    def all_have_data():
        for key in [key for key, target in waiting.items() if has_data(url, target)]:
            del waiting[key]
        return not waiting or time.monotonic() > deadline

    wait_until(all_have_data, 120)
    assert list(waiting) == []

    for variable in (each for page in DASHBOARDS for each in page["templating"]["list"][1:]):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        assert ask_prometheus(url, f"label/{label}/values", **{"match[]": series})

    inventory = lab.inventory
    controller, ncp, ncf = inventory["controller"], inventory["boxes"][0], inventory["boxes"][-1]
    pages = [(controller["url"], {"headers": {"Authorization": f"Bearer {controller['read_token']}"}})]
    login = {
        "auth": (inventory["username"], inventory["password"]),
        "verify": ssl.create_default_context(cafile=inventory["ca"]),
    }
    pages += [(f"https://{box['host']}:{box['metrics_port']}", login) for box in (ncp, ncf)]
    for base, credentials in pages:
        text = (
            httpx.get(f"{base}/metrics", **credentials, trust_env=False, timeout=60).raise_for_status().text
        )
        done = subprocess.run(
            [require("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_a_dead_box_fires_one_alert_which_ends_when_it_returns(watched):
    lab, url = watched
    lab.ddcos("lab", "storm", "ncp-1-1:eth8")
    storm, down = ("DdcosPfcStorm", "ncp-1-1:eth8"), ("DdcosBoxDown", "ncp-1-4")
    wait_until(lambda: storm in firing(url), 60)
    lab.ddcos("lab", "power", "off", "ncp-1-4")
    wait_until(lambda: down in firing(url), 60)
    assert {alert for alert in firing(url) if alert[1].startswith(("ncp-1-4", storm[1]))} == {storm, down}
    assert not ask_prometheus(url, "query", query='ALERTS{resource=~"ncp-1-4:.*", alertstate="firing"}')[
        "result"
    ]
    lab.ddcos("lab", "power", "on", "ncp-1-4")
    wait_until(lambda: down not in firing(url), 60)
