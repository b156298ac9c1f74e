"""A real Slurm and a real Kubernetes against a lab."""

import json
import subprocess

import pytest
import yaml

from ddcos_lab.scripting import DDCOS
from tests.controller.etcd import free_ports
from tests.controller.scheduling.sites import RAILS
from tests.lab.direct import direct_lab, run_here
from tests.lab.schedulers.kubernetes_cluster import running_kubernetes
from tests.lab.schedulers.slurm_cluster import running_slurm
from tests.support import REPO, wait_until

NODES = [f"gpu-{number}" for number in range(1, 5)]
LEAF = "fabric.topograph.run/tier-0"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedulers")
    (folder / "intent.yaml").write_text(yaml.safe_dump(RAILS))
    with direct_lab(folder / "lab", folder / "intent.yaml", "--learning-chips") as running:
        yield running


@pytest.fixture(scope="module")
def login(lab):
    token = lab.json("token", "create", "slurm", "--role", "scheduler")["token"]
    return {"DDCOS_URL": lab.inventory["controller"]["url"], "DDCOS_TOKEN": token}


@pytest.fixture(scope="module")
def slurm(lab, login):
    topology = lab.ddcos("slurm", "topology", "--hosts", ",".join(NODES)).stdout
    settings = login | {"DDCOS_SLURM_ISOLATE_PARTITIONS": "secure", "DDCOS_SLURM_USES": "storage"}
    with running_slurm(NODES, ["open", "secure"], topology, settings) as cluster:
        yield cluster


@pytest.fixture
def hook(lab, login):
    def run(*words, job=1, nodes="gpu-[5-6]", **variables):
        slurms = {"SLURM_JOB_ID": str(job), "SLURM_JOB_NODELIST": nodes, "SLURM_JOB_PARTITION": "open"}
        return run_here(["slurm", *words], lab.environment | login | slurms | variables)

    yield run
    for job in allocations(lab):
        lab.ddcos("allocation", "end", job)


def allocations(lab):
    return {row["id"]: (row["hosts"], row["isolated"]) for row in lab.json("allocation", "list")}


def test_slurm_reads_the_topology(slurm):
    assert "SwitchName=ncp-1-1 Level=0 LinkSpeed=1 Nodes=gpu-[1-4]" in slurm.run(
        "scontrol", "show", "topology"
    )


def test_two_isolated_jobs_reach_storage_and_not_each_other(lab, slurm):
    def script(own, other):
        ping = f"DDCOS_LAB={lab.folder} {DDCOS} lab ping --count 1 gpu-{own}"
        return (
            f"touch up-{own}; until [ -e up-{other} ]; do sleep 0.1; done; "
            f"for to in gpu-{own + 1} store-1 gpu-{other}; do {ping} $to >/dev/null; echo $to $?; done; "
            "until [ -e over ]; do sleep 0.1; done"
        )

    first = slurm.submit(script(1, 3), "--partition=secure", "--nodelist=gpu-[1-2]")
    second = slurm.submit(script(3, 1), "--partition=secure", "--nodelist=gpu-[3-4]")
    wait_until(lambda: all(slurm.output(job).count("\n") >= 3 for job in (first, second)), 120)
    assert slurm.output(first).splitlines() == ["gpu-2 0", "store-1 0", "gpu-3 1"]
    assert slurm.output(second).splitlines() == ["gpu-4 0", "store-1 0", "gpu-1 1"]
    assert allocations(lab) == {first: (NODES[:2], True), second: (NODES[2:], True)}
    (slurm.folder / "over").touch()
    wait_until(lambda: not allocations(lab) and not slurm.run("squeue", "--noheader"), 60)
    lab.ddcos("lab", "ping", "gpu-1", "gpu-3", "--count", "1")


def test_a_job_given_a_cut_rail_is_requeued_and_the_node_returns_by_itself(lab, login, slurm):
    environment = lab.environment | login | slurm.environment
    with subprocess.Popen([DDCOS, "slurm", "sync", "--every", "0.5"], env=environment) as sync:
        try:
            slurm.run("scontrol", "update", "NodeName=gpu-4", "State=DRAIN", "Reason=an admin's own")
            lab.ddcos("lab", "cut", "gpu-1:nic1")
            job = slurm.submit(
                "echo $SLURM_JOB_NODELIST $SLURM_RESTART_COUNT", "--partition=open", "--nodes=2"
            )
            assert wait_until(lambda: slurm.output(job), 120) == "gpu-[2-3] 1\n"
            state, reason = slurm.node("gpu-1")
            assert state == "drained" and reason.startswith(
                "ddcos: gpu-1:nic1 on ncp-1-2:eth1 has no carrier"
            )
            lab.ddcos("lab", "mend", "gpu-1:nic1")
            wait_until(lambda: slurm.node("gpu-1")[0] == "idle", 60)
            assert slurm.node("gpu-4") == ("drained", "an admin's own")
        finally:
            sync.kill()
    wait_until(lambda: not allocations(lab), 60)
    assert lab.json("diagnose", "--job", job)["host_ports"] == 4


def test_sync_ends_lost_allocations_and_spares_running_jobs_and_others(lab, slurm, hook):
    job = slurm.submit("sleep 600", "--partition=open", "--nodes=1")
    wait_until(lambda: allocations(lab), 60)
    hook("prolog", job=999, nodes="gpu-5")
    hook("prolog", "--prefix", "east-", job=998, nodes="gpu-5")
    lab.ddcos("allocation", "start", "997", "--hosts", "gpu-5")
    done = hook("sync", "--json", SQUEUE_USERS="nobody", **slurm.environment)
    assert [(each["action"], each["target"]) for each in json.loads(done.stdout)["actions"]] == [
        ("end", "999")
    ]
    assert allocations(lab).keys() == {job, "997", "east-998"}
    slurm.run("scancel", job)


def test_a_prolog_ends_the_lost_allocation_that_has_its_nodes(lab, slurm, hook):
    hook("prolog", "--isolate", job=999, nodes="gpu-6")
    assert hook("prolog", job=1000, **slurm.environment).returncode == 0
    assert allocations(lab)["1000"] == (["gpu-5", "gpu-6"], False) and "999" not in allocations(lab)


def test_no_job_runs_on_the_servers_of_an_isolated_one(lab, hook):
    lab.ddcos("allocation", "start", "by-hand", "--hosts", "gpu-6", "--isolate")
    done = hook("prolog")
    assert done.returncode == 1 and "job by-hand has gpu-6" in done.stderr


def test_what_a_user_writes_chooses_no_isolation_and_no_tenant(lab, hook):
    written = dict.fromkeys(
        ("SLURM_JOB_NAME", "SLURM_JOB_COMMENT", "SLURM_JOB_ACCOUNT"), "secure --uses storage"
    )
    hook("prolog", "--isolate-partition", "secure", job=50, nodes="gpu-5", **written)
    hook("prolog", "--isolate", job=51, nodes="gpu-6", **written)
    rows = {row["id"]: (row["isolated"], row["uses"]) for row in lab.json("allocation", "list")}
    assert (rows["50"], rows["51"]) == ((False, []), (True, []))


def test_a_node_off_the_fabric_stops_only_a_job_that_needs_isolation(lab, hook):
    assert hook("prolog", "--isolate", job=50, nodes="gpu-5,cpu-1").returncode != 0
    assert hook("prolog", job=50, nodes="gpu-5,cpu-1").returncode == 0
    assert allocations(lab)["50"] == (["gpu-5"], False)
    assert [hook(step, job=51, nodes="cpu-1").returncode for step in ("prolog", "epilog")] == [0, 0]


def test_with_no_controller_a_job_that_needs_isolation_is_held_and_others_run(hook):
    away = {"DDCOS_URL": f"http://127.0.0.1:{free_ports(1)[0]}", "DDCOS_SLURM_ISOLATE_PARTITIONS": "secure"}
    plain, secure = (hook("prolog", SLURM_JOB_PARTITION=name, **away) for name in ("open", "secure"))
    assert (plain.returncode, secure.returncode) == (0, 1) and "runs unchecked" in plain.stderr


def test_a_job_that_needs_isolation_waits_for_the_controller(lab, login, hook, monkeypatch):
    def controller_returns(_):
        monkeypatch.setenv("DDCOS_URL", login["DDCOS_URL"])

    monkeypatch.setattr("ddcos_controller.cli.schedulers.sleep", controller_returns)
    away = f"http://127.0.0.1:{free_ports(1)[0]}"
    assert hook("prolog", "--isolate", "--wait", "60", job=50, DDCOS_URL=away).returncode == 0
    assert allocations(lab)["50"][1]


def test_a_hook_that_slurm_did_not_run_says_so(hook):
    done = hook("prolog", job="")
    assert done.returncode == 2 and "SLURM_JOB_ID" in done.stderr


def test_kubernetes_keeps_a_pod_off_a_node_with_a_cut_rail(lab, tmp_path):
    with running_kubernetes(tmp_path) as cluster:
        for file in ("rbac.yaml", "sync.yaml"):
            for document in yaml.safe_load_all((REPO / "deploy/kubernetes" / file).read_text()):
                cluster.create(document)
        another = {"key": "site/own", "effect": "PreferNoSchedule"}
        cluster.add_node("gpu-5.example.net", [another])
        cluster.add_node("gpu-6")
        cluster.add_node("cpu-1")
        environment = lab.environment | {
            "KUBECONFIG": str(cluster.service_account_config("ddcos-sync")),
            "DDCOS_TOKEN": lab.inventory["controller"]["read_token"],
        }

        def sync(*options):
            done = run_here(["k8s", "sync", "--json", *options], environment)
            assert done.returncode == 0, done.stderr
            return [(each["action"], each["target"][:5]) for each in json.loads(done.stdout)["actions"]]

        lab.ddcos("lab", "cut", "gpu-5:nic1")
        lab.ddcos("lab", "wait")
        assert sync("--dry-run") == sync() == [("label", "gpu-5"), ("taint", "gpu-5"), ("label", "gpu-6")]
        assert sync() == []
        cluster.add_pod("anywhere", {LEAF: "ncp-1-1"})
        cluster.add_pod("there", {"kubernetes.io/hostname": "gpu-5.example.net"})
        assert wait_until(lambda: cluster.pod("anywhere")["spec"].get("nodeName"), 120) == "gpu-6"
        (condition,) = wait_until(lambda: cluster.pod("there")["status"].get("conditions"), 60)
        assert condition["reason"] == "Unschedulable" and "untolerated taint" in condition["message"]

        lab.ddcos("lab", "mend", "gpu-5:nic1")
        lab.ddcos("lab", "wait")
        assert sync() == [("untaint", "gpu-5")]
        assert wait_until(lambda: cluster.pod("there")["spec"].get("nodeName"), 60) == "gpu-5.example.net"
        assert cluster.get("nodes/gpu-5.example.net")["spec"]["taints"] == [another]

        sync("--leaf-label", "example.com/leaf")
        labels = cluster.get("nodes/gpu-6")["metadata"]["labels"]
        assert labels["example.com/leaf"] == "ncp-1-1" and LEAF not in labels
        assert cluster.get("nodes/cpu-1")["metadata"]["labels"].keys() == {"kubernetes.io/hostname"}
