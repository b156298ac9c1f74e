"""What a release stores of a site that small edits have changed: a lab's folder, and its store in etcd."""

import asyncio
import contextlib
import json
import tempfile
from pathlib import Path

from tests.compatibility import stored
from tests.controller.etcd import running_etcd
from tests.controller.processes import running_daemon
from tests.controller.running import TINY, api_client, ok
from tests.lab.direct import direct_lab

ARCHIVE = "edited.tar.xz"
FILE = TINY | {
    "ports": [{"select": "ncp-1-1:eth[1-2]", "mtu": 4000}],
    "tenants": [{"name": "red", "ports": ["ncp-1-[1-2]:eth9"]}],
    "routes": [{"prefix": "10.98.0.0/24", "via": ["ncp-1-2:eth1"]}],
}
_STEPS = (
    "tenant set undone ncp-1-1:eth20",
    "apply fabric.json --prune",
    "tenant set job7 ncp-1-[1-2]:eth[5-6]",
    "route set 10.99.0.0/24 ncp-1-2:eth5",
    "port set ncp-1-1:eth3 mtu=4200",
    "port set ncp-1-1:eth4 mtu=1500",
    "rollback 6",
    "drain ncp-1-2:fab2",
    "rotate-key",
)


def record(release):
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        folder = Path(name)
        stored.prepare_lab(folder)
        (folder / "fabric.json").write_text(json.dumps(FILE))
        with direct_lab(folder / "lab", folder / "fabric.json") as lab, lab.api() as api:
            for step in _STEPS:
                lab.ddcos(*step.split())
            held = stored.controller_holds(api)
            backup = api.get("backup", headers={"Backup-Passphrase": "recording"}).content
            lab.ddcos("lab", "stop", "controller")
            with tempfile.TemporaryDirectory() as scratch:
                asyncio.run(_snapshot(backup, Path(scratch), folder))
        stored.pack(folder, held, release / ARCHIVE)


async def _snapshot(backup, scratch, folder):
    with running_etcd(scratch / "etcd", size=1) as etcd:
        async with running_daemon(folder / "replica", *etcd.arguments("site")) as daemon:
            async with api_client(daemon.url, daemon.token) as api:
                ok(await api.post("restore", content=backup, headers={"Backup-Passphrase": "recording"}))
            daemon.process.terminate()  # which gives up the lead, whose record names this machine
            await asyncio.to_thread(daemon.process.wait)
        (folder / "replica" / "log").unlink()
        revision = json.loads(etcd.control("get", "none", "--write-out=json"))["header"]["revision"]
        for words in (
            ["compact", revision, "--physical"],
            ["defrag"],
            ["snapshot", "save", folder / "etcd.snapshot"],
        ):
            etcd.control(*words)
