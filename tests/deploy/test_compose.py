import json
import re
import shutil
import subprocess

import pytest

from ddcos.fabric.loader import load_fabric
from ddcos_agent.folder import StateFolder
from tests.deploy.local import COMPOSE, SERVICES, LocalCompose, ask_prometheus, targets_up
from tests.lab.direct import DirectLab
from tests.support import EXAMPLES, REPO, require, wait_until

BOXES = sorted(load_fabric(EXAMPLES / "small.yaml").boxes)
DOCKERFILE = (REPO / "Dockerfile").read_text()


def test_docker_compose_accepts_the_file_and_everything_is_confined():
    command = [require("docker-compose"), "config", "--format", "json"]
    services = json.loads(subprocess.run(command, cwd=REPO, capture_output=True, check=True).stdout)[
        "services"
    ]
    assert set(BOXES) < services.keys()
    for name, service in services.items():
        assert service["user"] == "10001:10001" and service["cap_drop"] == ["ALL"], name
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}, name
        assert "healthcheck" in service or service["restart"] == "no", name


def test_each_service_mounts_what_it_uses_and_no_agent_sees_anothers_secrets():
    for name, service in SERVICES.items():
        mounts = dict(volume.split(":")[:2] for volume in service["volumes"])
        used = re.findall(r"/state/([\w-]+)", f"{service.get('command')} {service.get('healthcheck')}")
        assert set(used) <= mounts.keys(), name
        for source, target in mounts.items():
            assert (REPO / source).exists() if "/" in source else target == f"/state/{source}"
        if name in BOXES:
            assert mounts.keys() == {name, f"{name}-chip"}


def test_the_dockerfile_copies_what_exists_and_gives_every_volume_to_its_user():
    allowed = re.findall(r"^!(.+)", (REPO / ".dockerignore").read_text(), re.MULTILINE)
    copied = [
        path for line in re.findall(r"^COPY ([^-].*)", DOCKERFILE, re.MULTILINE) for path in line.split()[:-1]
    ]
    assert sorted(copied) == sorted(allowed) and all((REPO / path).exists() for path in copied)
    owned = re.search(r"install -d -o ddcos .*?\nENV", DOCKERFILE, re.DOTALL).group().split()
    assert COMPOSE["volumes"].keys() <= set(owned)
    for target in {service["build"]["target"] for service in SERVICES.values() if "build" in service}:
        assert "\nUSER 10001:10001\n" in DOCKERFILE.split(f" AS {target}\n")[1].split("\nFROM ")[0]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with LocalCompose(tmp_path_factory.mktemp("compose")) as site:
        site.up("prometheus")
        yield site


def ddcos(site, command):
    return site.operator("hardware").json(*command.split())


def ping(site):
    ddcos(site, "lab wait")
    return ddcos(site, "lab ping ncp-1-1:eth1 ncp-1-4:eth36 --count 20 --size 4000")


def test_the_services_own_commands_make_a_fabric_that_forwards(site):
    assert site.processes.keys() == SERVICES.keys() - {"grafana"}
    whole = ping(site)
    assert (whole["received"], len(whole["cells"])) == (20, 40)
    ddcos(site, "lab cut ncp-1-1:fab1")
    after = ping(site)
    assert after["received"] == 20 and "fab1" not in after["cells"]
    assert [alarm["resource"] for alarm in ddcos(site, "status")["alarms"]] == ["ncp-1-1:fab1"]


def test_prometheus_scrapes_every_box_once_and_both_replicas_with_the_generated_secrets(site):
    wanted = ["ddcos-controller", "ddcos-controller", *BOXES]
    wait_until(lambda: targets_up(site.url("prometheus", 9090)) == wanted, 90)
    targets = ask_prometheus(site.url("prometheus", 9090), "targets")["activeTargets"]
    assert {each["scrapeUrl"][:6] for each in targets if "box" in each["labels"]} == {"https:"}


def test_every_certificate_of_the_site_is_renewed_or_never_expires(site):
    wait_until(lambda: not ddcos(site, "certificates")["unknown"])
    rows = ddcos(site, "certificates")["certificates"]
    assert {"box", "etcd CA", "etcd client"} <= {row["use"] for row in rows}
    assert [row for row in rows if row["expires"] and not row["renews"]] == []


def test_secrets_are_private_and_a_second_up_changes_nothing(site):
    secrets = [
        path for kind in ("key", "token", "password", "secret") for path in site.state.rglob(f"*.{kind}")
    ]
    before = [path.read_bytes() for path in secrets]
    assert site.state / "grafana/admin.password" in secrets
    assert {path.stat().st_mode & 0o777 for path in secrets} == {0o600}
    assert "kept" in site.exec("prepare", SERVICES["prepare"]["command"]).stdout
    assert "at revision 1" in site.exec("enrol", SERVICES["enrol"]["command"]).stdout
    assert [path.read_bytes() for path in secrets] == before


def test_what_the_hardware_alone_cannot_do_is_refused_with_the_way_to_do_it(site):
    stopped = site.operator("hardware").ddcos("lab", "stop", "agent", "ncp-1-1", check=False)
    assert stopped.returncode == 1 and "docker compose stop" in stopped.stderr
    words = "lab", "compose", "prepare", EXAMPLES / "two-stage.yaml"
    other = site.operator("prepare").ddcos(*words, check=False)
    assert other.returncode == 2 and "down --volumes" in other.stderr


def test_the_agents_program_blank_chips_again_when_the_hardware_restarts(site):
    site.restart("hardware")
    operator, words = site.operator("hardware"), ("lab", "ping", "ncp-1-1:eth1", "ncp-1-4:eth36")
    wait_until(lambda: operator.ddcos(*words, check=False).returncode == 0, 90)
    assert ping(site)["received"] == 20


def test_a_lost_part_of_a_site_is_not_taken_for_a_new_one(tmp_path):
    operator, words = DirectLab(tmp_path / "lab"), ("lab", "compose", "prepare", EXAMPLES / "small.yaml")
    operator.ddcos(*words)
    shutil.rmtree(tmp_path / "ncp-1-1")
    assert "ncp-1-1 is empty" in operator.ddcos(*words, check=False).stderr
    operator.ddcos(*words, "--repair")
    assert StateFolder(tmp_path / "ncp-1-1").credentials().ca == (tmp_path / "lab/pki/ca.crt").read_bytes()

    (tmp_path / "ncp-1-1/running.db").touch()
    (tmp_path / "lab/site.json").unlink()
    assert "site.json is missing" in operator.ddcos(*words, check=False).stderr
