"""`ddcos agent` as a person runs it, on a virtual chip that is served over a socket."""

import asyncio
import json
import os
import signal
import ssl
import stat
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import httpx
import pytest
from lxml import etree
from ncclient import manager

from ddcos.base.errors import DdcosError
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.gnmi.extension import CommitOptions
from ddcos.sdk.remote.server import serve
from ddcos.security.certificates import Certificate
from ddcos.security.passwords import verify_password
from ddcos.security.pki import public_host_key
from ddcos.security.users import User, UserRole
from ddcos_agent.cli.agent import agent
from ddcos_agent.folder import Credentials, StateFolder, prepare_folder
from ddcos_controller.intent.compile import compile_box
from ddcos_lab.hardware import Rack
from tests.agent.running import KEYS, example
from tests.clocks import YEAR, WallClock
from tests.controller.running import ok, running_controller
from tests.support import eventually, require

ANY_PORTS = ("--netconf-port=0", "--gnmi-port=0", "--metrics-port=0")


class Bench:
    def __init__(self, state, url, chip):
        self.state, self.url, self.chip = state, url, chip
        self.processes, self.environment = [], {}

    async def spawn(self, *options):
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(
            require("ddcos"), "agent", *map(str, options), **pipes, env=os.environ | self.environment
        )
        self.processes.append(process)
        return process

    async def start(self, *options):
        process = await self.spawn("--sdk", self.url, "--state", self.state, *ANY_PORTS, *options)
        await self.serving(process)
        return process

    async def serving(self, process):
        while b"NETCONF" not in (line := await process.stdout.readline()):
            assert line, (await process.stderr.read()).decode()
        self.listen = json.loads((self.state / "listen.json").read_text())

    @property
    def password(self):
        return (self.state / "admin.password").read_text().strip()

    def gnmi(self, **login):
        login = login or {"username": "admin", "password": self.password}
        return GnmiClient(
            "127.0.0.1", self.listen["gnmi_port"], ca=(self.state / "ca.crt").read_bytes(), **login
        )

    async def rpc(self, tag):
        def call():
            login = {
                "username": "admin",
                "password": self.password,
                "allow_agent": False,
                "look_for_keys": False,
            }
            session = manager.connect(
                host="127.0.0.1", port=self.listen["netconf_port"], hostkey_verify=False, **login
            )
            assert session.dispatch(etree.Element(tag)).ok

        await asyncio.to_thread(call)

    async def settled(self):
        async with httpx.AsyncClient(trust_env=False) as http:
            health = await http.get(f"http://127.0.0.1:{self.listen['metrics_port']}/healthz")
        return not health.json()["busy"]


@pytest.fixture
async def bench(tmp_path):
    rack = Rack.from_fabric(example("small"))
    with tempfile.TemporaryDirectory() as short:  # a socket's path has a length limit
        url = f"unix://{short}/chip"
        server = await serve(lambda: rack.session("ncp-1-1"), url)
        bench = Bench(tmp_path / "box", url, rack.chips["ncp-1-1"])
        yield bench
        for process in bench.processes:
            if process.returncode is None:
                process.kill()
                await process.wait()
        await server.close()
    rack.close()


async def test_a_box_runs_by_itself_from_first_run_through_a_kill_and_a_restart(bench):
    process = await bench.start()
    assert bench.listen["host"] == "127.0.0.1"
    for name in ("admin.password", "ssh_host_key", "tls.key", "running.db"):
        assert stat.S_IMODE((bench.state / name).stat().st_mode) == 0o600
    async with bench.gnmi() as client:
        await client.set(update=[("/", compile_box(example("small"), KEYS, "ncp-1-1"))])
    assert len(bench.chip.tables.ports) == 36

    await eventually(bench.settled)
    process.kill()
    await process.wait()
    writes = bench.chip.writes
    process = await bench.start()
    listen = bench.listen
    await bench.rpc("{urn:ddcos:ddcos-system}restart-agent")
    await bench.serving(process)
    await eventually(bench.settled)
    async with bench.gnmi() as client:
        assert await client.get("/fabric-state/box") == "ncp-1-1"
    assert (bench.listen, bench.chip.writes) == (listen, writes)

    process.terminate()
    assert (await process.communicate())[1] == b""
    assert process.returncode == 0 and not (bench.state / "listen.json").exists()


async def test_a_lost_password_is_reset_and_client_certificates_can_be_required(bench, tmp_path):
    process = await bench.start()
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 0
    lost = bench.password
    agent(bench.state, reset_admin=True)
    assert bench.password != lost

    await bench.start("--require-client-cert", "--reboot-command", f"touch '{tmp_path / 're booted'}'")
    files = {"certificate": bench.state / "admin.crt", "key": bench.state / "admin.key"}
    async with bench.gnmi(**{name: file.read_bytes() for name, file in files.items()}) as client:
        assert await client.get("/audit/entry[sequence=1]/operation") == "set-users"
    async with bench.gnmi() as client:
        with pytest.raises(GnmiError):
            await client.get("/chip/platform")
    await bench.rpc("{urn:ietf:params:xml:ns:yang:ietf-system}system-restart")
    await eventually((tmp_path / "re booted").exists)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({}, 2, "--sdk is missing"),
        ({"sdk": "chip.sock"}, 2, "begin it with one of"),
        ({"sdk": "unix://{here}/absent"}, 1, "cannot reach the chip"),
        ({"sdk": "unix://absent", "listen": "my host"}, 2, "--listen takes an IP address"),
        ({"sdk": "unix://absent", "state": Path("a-file")}, 1, "give --state a folder"),
        ({"sdk": "unix://absent", "reboot_command": "reboot 'now"}, 2, "check its quotes"),
        ({"reset_admin": True}, 2, "is not a box's folder"),
    ],
)
def test_a_mistake_is_explained_and_makes_no_credentials(tmp_path, monkeypatch, options, status, message):
    monkeypatch.chdir(tmp_path)
    Path("a-file").touch()
    options = options | {"sdk": options.get("sdk", "").format(here=tmp_path).split()}
    with pytest.raises(DdcosError, match=message) as error:
        agent(**{"state": Path("box")} | options)
    assert error.value.exit_status == status
    assert not Path("box/admin.password").exists()


def test_resetting_admin_keeps_the_other_users_that_wait_for_the_first_start(tmp_path):
    waiting = User("controller", UserRole.ADMIN, "$6$one"), User("admin", UserRole.READ_ONLY, "$6$two")
    prepare_folder(tmp_path, Credentials(b"host key", b"certificate", b"key", b"ca", waiting))
    agent(tmp_path, reset_admin=True)
    controller, admin = StateFolder(tmp_path).read_users(tmp_path / "new-users.json")
    password = (tmp_path / "admin.password").read_text().strip()
    assert controller == waiting[0] and admin.is_admin and verify_password(password, admin.password_hash)


def test_a_second_agent_is_kept_out_of_a_folder(tmp_path):
    with StateFolder(tmp_path).lock(), pytest.raises(DdcosError, match="another agent is using"):
        agent(tmp_path, sdk=["unix://absent"])


def served_hosts(port):
    return Certificate.read(ssl.get_server_certificate(("127.0.0.1", port))).hosts


async def test_a_name_that_is_given_later_joins_those_in_the_certificate(bench):
    process = await bench.start("--tls-name", "first.example")
    process.terminate()
    await process.wait()
    await bench.start("--tls-name", "later.example")
    assert {"first.example", "later.example"} <= set(served_hosts(bench.listen["gnmi_port"]))
    async with bench.gnmi() as client:
        assert await client.get("/chip/platform")


async def test_a_box_that_lost_its_host_key_has_no_second_first_run(bench):
    process = await bench.start()
    process.terminate()
    await process.wait()
    password = bench.password
    (bench.state / "ssh_host_key").unlink()
    process = await bench.spawn("--sdk", bench.url, "--state", bench.state, *ANY_PORTS)
    assert b"ssh_host_key is missing" in (await process.communicate())[1]
    assert (process.returncode, bench.password) == (2, password)


async def test_a_box_that_first_ran_with_a_wrong_clock_can_be_managed_and_its_waits_ignore_steps(
    bench, tmp_path
):
    clock = WallClock(tmp_path / "clock", -40 * YEAR)
    bench.environment = clock.environment
    await bench.start()
    entry = {name: bench.listen[name] for name in ("host", "netconf_port", "gnmi_port", "metrics_port")} | {
        "serial": bench.chip.serial,
        "host_key": public_host_key((bench.state / "ssh_host_key").read_bytes()),
        "username": "admin",
        "password": bench.password,
        "ca": (bench.state / "ca.crt").read_text(),
    }
    async with running_controller(tmp_path / "controller") as site:
        ok(await site.api.put("boxes/ncp-1-1", json=entry))
        collector = site.replica.telemetry.collector
        await eventually(lambda: "ncp-1-1" in collector.boxes and collector.boxes["ncp-1-1"].live)

    leaf = "/interfaces/interface[name=eth1]/description"
    async with bench.gnmi() as client:

        async def step(days):
            clock.set(days)

            async def taken():
                shown = datetime.fromisoformat(await client.get("/system-state/clock/current-datetime"))
                return abs((shown - clock.now).total_seconds()) < 3600

            await eventually(taken)

        async def undone():
            return await client.get(leaf) is None

        await client.set(
            update=[(leaf, "on trial")], commit=CommitOptions(confirm_timeout_s=600, persist="a")
        )
        await step(30 * YEAR)
        assert not await undone()
        await client.set(commit=CommitOptions(cancel="a"))
        await client.set(update=[(leaf, "again")], commit=CommitOptions(confirm_timeout_s=3, persist="b"))
        await step(-30 * YEAR)
        await eventually(undone)


def test_an_agent_loads_no_library_of_the_planner_or_of_provisioning():
    script = "import sys, ddcos_agent.cli.agent, ddcos_agent.daemon; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "httpx", "rich"} & set(loaded)
