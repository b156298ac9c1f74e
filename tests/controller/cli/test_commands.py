"""The daemon as a process, and the commands."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest
import yaml

from ddcos.base.errors import BadInput, DdcosError, Refused
from ddcos.security.pki import Authority
from ddcos_controller.cli import COMMANDS
from ddcos_controller.cli.client import RestReply, connect
from ddcos_controller.cli.outcome import print_outcome
from ddcos_controller.daemon import ApiListen, bind
from ddcos_controller.rollout.outcome import Outcome
from tests.agent.running import running_fabric
from tests.controller.processes import ddcos, running_daemon
from tests.controller.running import (
    ALL,
    TINY,
    api_client,
    edit_port,
    mtu,
    ok,
    plan,
    running_site,
    with_mtu,
)
from tests.lab.direct import run_here
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")


async def test_operators_day(tmp_path):
    async with running_site(tmp_path, applied=False) as site:

        async def run(*arguments, status=0, token=site.token):
            environment = os.environ | {"DDCOS_URL": site.url, "DDCOS_TOKEN": token}
            done = await asyncio.to_thread(run_here, arguments, environment)
            assert done.returncode == status, done.stderr
            return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

        file = tmp_path / "my fabric.yaml"
        file.write_text(yaml.safe_dump(TINY))
        assert (await run("apply", file, "--json"))["changed"] == ALL
        file.write_text(yaml.safe_dump(with_mtu(4200)))
        shown = await run("diff", file, token=site.read_token)
        assert "ncp-1-[1-2]" in shown and "interface[eth[1-36]]/ipv4/mtu" in shown and "Disrupts" in shown
        assert "read-only" in await run("apply", file, status=1, token=site.read_token)
        assert "ddcos confirm" in await run("apply", file, "--confirm", 600)
        assert "Revision 2 is applied" in await run("confirm")
        assert "If-Match" in await run("apply", file, "--if-revision", 1, status=1)
        assert "Revision 3" in await run("rollback", 1)
        assert "no revision 9" in await run("rollback", 9, status=2)
        assert "rollback to 1" in await run("history")

        await run("port", "set", "ncp-1-1:eth1", "mtu=4000")
        await run("tenant", "set", "red", "ncp-1-1:eth[1-2]")
        await run("route", "set", "10.99.0.0/24", "ncp-1-1:eth1")
        file.write_text(await run("intent"))
        assert "Nothing to do" in await run("apply", file)

        await edit_port(
            site.boxes["ncp-1-1"], "eth3", **{"ietf-ip:ipv4": {"mtu": 1500}, "description": "\u202eevil"}
        )
        assert "eth3" in await run("drift", status=1)
        audit = await run("audit", "--since", "1h")
        assert "1500" in audit and "\u202e" not in audit

        backup = tmp_path / "site.backup"
        assert "no folder" in await run("backup", tmp_path / "mistyped" / backup.name, status=2)
        assert "Its passphrase is in" in await run("backup", backup)
        assert backup.stat().st_mode & 0o777 == 0o600
        assert "2 adopted, 0 changed" in await run("restore", backup)

        file.write_text("name: tiny\ntopolgy: {}\n")
        assert f"{file}:2" in await run("apply", file, status=2)
        assert "cannot be read" in await run("apply", tmp_path / "absent.yaml", status=2)
        await site.stop()
        assert "cannot reach" in await run("history", status=1)


def test_operator_commands_import_nothing_heavy():
    modules = sorted({command.target.partition(":")[0] for command in COMMANDS})
    script = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"fastapi", "pydantic", "grpc", "paramiko", "httpx", "cryptography", "pyang"} & set(loaded)


def test_commands_say_how_to_find_a_controller(monkeypatch, tmp_path):
    monkeypatch.setenv("DDCOS_LAB", str(tmp_path))
    monkeypatch.delenv("DDCOS_URL", raising=False)
    monkeypatch.delenv("DDCOS_TOKEN", raising=False)
    with pytest.raises(Refused, match="ddcos lab up"):
        connect()
    monkeypatch.setenv("DDCOS_URL", "127.0.0.1:1")
    with pytest.raises(BadInput, match="DDCOS_TOKEN"):
        connect()
    monkeypatch.setenv("DDCOS_TOKEN", "x")
    with pytest.raises(BadInput, match="https://HOST:PORT"):
        connect().get("boxes")


def test_plain_http_off_loopback_is_refused_before_anything_listens():
    with pytest.raises(BadInput, match="--insecure-http"):
        bind(ApiListen("0.0.0.0:0"))
    with pytest.raises(BadInput, match="HOST:PORT"):
        bind(ApiListen("8080"))
    taken, url = bind(ApiListen("127.0.0.1:0"))
    with taken, pytest.raises(Refused, match="in use"):
        bind(ApiListen(url.removeprefix("http://")))


async def test_daemon_serves_tls_and_ends_at_a_signal(tmp_path):
    authority, ca, certificate, key = Authority.create(), tmp_path / "ca", tmp_path / "crt", tmp_path / "key"
    ca.write_bytes(authority.certificate)
    authority.issue_server("controller", ["127.0.0.1"]).save(certificate, key)
    async with running_daemon(tmp_path / "state", "--tls-cert", certificate, "--tls-key", key) as daemon:
        assert (daemon.folder / "admin.token").stat().st_mode & 0o777 == 0o600
        settings = {"DDCOS_URL": daemon.url, "DDCOS_TOKEN": daemon.token}
        assert "DDCOS_CA" in (await ddcos("history", **settings)).stderr
        assert (await ddcos("history", "--json", DDCOS_CA=ca, **settings)).stdout.strip() == "[]"
        daemon.process.send_signal(signal.SIGINT)
        assert await asyncio.to_thread(daemon.process.wait, 30) == 0
        assert "Traceback" not in daemon.log and daemon.token not in daemon.log


async def test_boxes_revert_by_themselves_when_the_controller_dies_undecided(tmp_path):
    async with (
        running_fabric(tmp_path, plan(TINY), configured=False) as fabric,
        running_daemon(tmp_path / "state", "--revert-after", "1") as daemon,
        api_client(daemon.url, daemon.token) as api,
    ):
        ok(await api.put("boxes", json={name: box.inventory for name, box in fabric.boxes.items()}))
        ok(await api.put("intent?confirm_s=600", json=TINY))
        ok(await api.post("confirm"))
        box, seen = fabric.boxes["ncp-1-1"], []

        def strike(_event):
            if box.store.pending:
                seen.append(mtu(box))
                daemon.process.kill()

        box.store.listen(strike)
        await api.put("intent", json=with_mtu(4200), headers={"Prefer": "respond-async"})
        await eventually(
            lambda: 4200 in seen and not any(each.store.pending for each in fabric.boxes.values())
        )
        assert [mtu(fabric.boxes[name]) for name in ALL[:2]] == [9000, 9000]


def test_answer_of_an_older_controller_is_named_as_that():
    with pytest.raises(DdcosError, match="no 'unmanaged', so it runs an older release"):
        RestReply(200, None, b'{"rows": [{}]}').json()["rows"][0]["unmanaged"]


def test_a_box_that_is_left_to_catch_up_is_not_said_to_have_changed(capsys):
    outcome = Outcome(revision=2, state="applied", changed=["ncp-1-1", "ncp-1-2"], lagging=["ncp-1-2"])
    print_outcome(outcome.model_dump(mode="json"), as_json=False)
    assert capsys.readouterr().out.splitlines() == [
        "Revision 2 is applied; it changed ncp-1-1.",
        "Unreachable, and left to catch up: ncp-1-2.",
    ]
