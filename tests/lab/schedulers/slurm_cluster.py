"""Debian's Slurm on loopback: munged, slurmctld, and one slurmd for each node, with the shipped hooks."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ddcos_lab.scripting import DDCOS
from tests.controller.etcd import free_ports
from tests.support import REPO, missing, require, wait_until

# Told not to bind every address, the daemons bind that of the host's name.
_ON_LOOPBACK = ("unshare", "--uts", "sh", "-c", 'echo localhost >/proc/sys/kernel/hostname && exec "$@"', "-")
_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/linear
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
"""


class SlurmCluster:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}

    def run(self, program, *words):
        done = subprocess.run(
            [require(program), *map(str, words)],
            env=os.environ | self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def submit(self, script, *options):
        return self.run("sbatch", "--parsable", *options, "--wrap", script)

    def job(self, job, field):
        return self.run("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={field}:200")

    def node(self, name):
        """Its state and its reason."""
        return tuple(
            self.run("sinfo", "--noheader", f"--nodes={name}", "--format=%T|%E").splitlines()[0].split("|")
        )

    def output(self, job):
        file = self.folder / f"slurm-{job}.out"
        return file.read_text() if file.exists() else ""


@contextlib.contextmanager
def running_slurm(nodes, partitions, topology, settings):
    """`settings` go into the hooks' slurm.env."""
    programs = {name: require(name) for name in ("munged", "mungekey", "slurmctld", "slurmd")}
    if os.geteuid() or subprocess.run([*_ON_LOOPBACK, "true"], capture_output=True).returncode:
        missing("Slurm's daemons need root, and a namespace for the host's name")
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as running:
        cluster = SlurmCluster(folder := Path(name))

        def start(log, *words):
            file = running.enter_context((folder / f"{log}.log").open("w"))
            environment = os.environ | cluster.environment
            process = subprocess.Popen(
                [*_ON_LOOPBACK, *map(str, words)], env=environment, stdout=file, stderr=file
            )
            running.callback(process.wait)
            running.callback(process.kill)

        hooks = shutil.copytree(REPO / "deploy/slurm", folder / "hooks")
        settings = settings | cluster.environment | {"PATH": f"{Path(DDCOS).parent}:/usr/bin:/bin"}
        (hooks / "slurm.env").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        port, *ports = free_ports(1 + len(nodes))
        lines = [
            _CONF.format(folder=folder, port=port),
            (hooks / "slurm.conf").read_text().replace("/etc/ddcos/slurm", str(hooks)),
            *(
                f"NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 Port={own} CPUs=1"
                for node, own in zip(nodes, ports, strict=True)
            ),
            *(f"PartitionName={each} Nodes=ALL OverSubscribe=EXCLUSIVE" for each in partitions),
        ]
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
        (folder / "topology.conf").write_text(topology)
        subprocess.run([programs["mungekey"], "--keyfile", folder / "munge.key"], check=True)
        files = {
            "socket": "munge.socket",
            "key-file": "munge.key",
            "pid-file": "munge.pid",
            "seed-file": "seed",
        }
        start(
            "munged", programs["munged"], "-F", "--force", *(f"--{k}={folder / v}" for k, v in files.items())
        )
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", programs["slurmctld"], "-D")
        for node in nodes:
            start(node, programs["slurmd"], "-D", "-N", node)
        wait_until(lambda: "Running as primary" in (folder / "slurmctld.log").read_text())
        wait_until(lambda: set(cluster.run("sinfo", "--noheader", "--format=%T").split()) == {"idle"}, 60)
        try:
            yield cluster
        finally:
            cluster.run("scancel", "--user=root")
            wait_until(lambda: not cluster.run("squeue", "--noheader"), 60)
