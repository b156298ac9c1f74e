"""A box's console, over real SSH, with no controller."""

import asyncio
import base64
import io
import json
import subprocess
import sys
import tarfile

import pytest
import pytest_asyncio

from ddcos.views.catalogue import VIEWS
from ddcos_agent.console import prompt
from ddcos_agent.core.fabric import side
from ddcos_controller.assurance.direct import Login, show_direct
from tests.agent.console.clients import connect, openssh, report
from tests.agent.running import KEYS, running_fabric
from tests.controller.running import TINY, intent, plan, port_leaf
from tests.support import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")
NAMED = intent(
    topology=TINY["topology"] | {"ncp": TINY["topology"]["ncp"] | {"links-per-ncf": 4}},
    boxes=[{"select": "ncp-1-1", "hostname": "leaf01"}, {"select": "ncf-1-1", "hostname": "fabric01"}],
    ports=[{"select": "ncp-1-1:eth[1-2]", "host": "gpu-001:nic[0-1]"}],
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def lab(tmp_path_factory):
    async with running_fabric(tmp_path_factory.mktemp("console"), plan(NAMED)) as running:
        await running.converged()
        yield running


@pytest.fixture
def box(lab):
    return lab.boxes["ncp-1-1"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def ssh(lab):
    async with connect(lab.boxes["ncp-1-1"]) as connection:
        yield connection


async def test_status_names_the_box_and_counts_its_links(box):
    done = await openssh(box, "status")
    assert done.returncode == 0
    assert b"leaf01 in slot ncp-1-1" in done.stdout and b"4 of 4 in service" in done.stdout


@pytest.mark.parametrize("view", sorted(VIEWS.keys() - {"hardware", "links", "voqs"}))
async def test_a_view_has_the_rows_that_gnmi_gives(box, ssh, view):
    login = Login(box.host, box.gnmi_port, box.ca.read_bytes(), box.username, box.password)
    expected = (await asyncio.to_thread(show_direct, view, None, (), login))["items"]
    rows = await report(ssh, f"show {view}")
    assert [row | {"hostname": None} for row in rows] == [row | {"hostname": None} for row in expected]


async def test_a_view_prints_the_neighbours_host_names(ssh):
    assert "fabric01:fab2 " in (await ssh.run("show links fab2")).stdout


@pytest.mark.parametrize("name", ["eth2", "ETH2", "ncp-1-1:eth2", "leaf01:eth2", "gpu-001:nic1", "eth[2]"])
async def test_a_port_goes_by_any_of_its_names(ssh, name):
    assert [row["port"] for row in await report(ssh, f"show ports {name}")] == ["eth2"]


async def test_a_shut_port_carries_nothing_until_it_is_enabled(lab, ssh):
    for enabled, received in (("false", 0), ("true", 1)):
        assert (
            await ssh.run(f"port set eth5 enabled={enabled}")
        ).stdout == f"Set enabled={enabled} on leaf01:eth5.\n"
        await lab.converged()
        assert (await lab.rack.ping("ncp-1-2:eth1", "ncp-1-1:eth5")).received == received


async def test_a_setting_that_the_intent_manages_is_called_drift(box, ssh):
    done = await ssh.run("port set eth6 mtu=4200 description=1")
    assert "drift" in done.stderr and "description=1" in done.stdout
    assert port_leaf(box, "eth6", "ietf-ip:ipv4/mtu") == 4200


async def test_a_drain_isolates_the_link_on_the_chip(lab, box, ssh, monkeypatch):
    monkeypatch.setattr(side, "DRAIN_S", 0.1)
    for command, links in (("drain", 3), ("undrain", 4)):
        await ssh.run(f"{command} fab2", check=True)
        await lab.converged()
        assert box.chip.in_service.bit_count() == links
    assert "is not drained" in (await ssh.run("undrain fab2", check=True)).stdout


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("drain 'fab[1-3]'", 1, "--force"),
        ("port set 'fab[1-3]' enabled=false", 1, "below min-capacity"),
        ("port set eth1 mtu=4200 speed=7g", 1, "7g"),
        ("port set eth1 enabled=false --dry-run", 0, "This would set"),
        ("drain eth1", 2, "port set eth1 enabled=false"),
        ("port set eth99 enabled=false", 2, "no port or host 'eth99'"),
        ("port set ncp-1-2:eth1 enabled=false", 2, "other boxes"),
        ("port set eth1 enabled=maybe", 2, "true or false"),
        ("port set eth1 enable=false", 2, "did you mean 'enabled'"),
        ("port set eth1 enabled=false --help", 0, "Example: port set"),
        ("port eth1", 2, "write 'port set'"),
        ("show", 2, "help show"),
        ("show prots", 2, "did you mean 'ports'"),
        ("log --since yesterday", 2, "is not a time"),
        ("show 'ports", 2, "no closing quotation"),
        ("x" * 5000, 2, "4,096 characters"),
        ("/bin/sh -c id", 2, "no command"),
        ("status | sh", 2, "no shell"),
        ("status $(id)", 2, "unexpected extra"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_command_that_is_not_carried_out_says_why(box, ssh, line, status, words):
    before, done = box.store.running, await ssh.run(line)
    assert (done.exit_status, box.store.running) == (status, before)
    assert words in (done.stderr if status else done.stdout)


async def test_a_reader_changes_nothing_and_the_audit_has_the_attempt(box):
    before = box.store.running
    async with connect(box, reader=True) as reader, box.gnmi() as client:
        lines = "status", "drain fab1 --dry-run", "drain fab1", "undrain fab1", "port set eth1 enabled=false"
        assert [(await reader.run(line)).exit_status for line in lines] == [0, 0, 1, 1, 1]
        entries = (await client.get_all(["/ddcos-system:audit/entry[sequence=*]"])).values()
    audited = [json.dumps(entry) for entry in entries if '"reader"' in json.dumps(entry)]
    assert box.store.running is before
    assert [[line in entry for entry in audited if "denied" in entry] for line in lines[3:]] == [
        [False, True, False],
        [False, False, True],
    ]
    assert any('"status"' in entry for entry in audited)


async def test_a_failed_login_is_logged_as_ssh_since_no_service_has_been_asked_for_yet(box):
    await openssh(box, "status", user="stranger", password="wrong")
    assert {each.protocol for each in box.service._audit.entries() if each.user == "stranger"} == {"ssh"}


async def test_not_even_an_admin_is_shown_a_secret(box, ssh):
    await openssh(box, "status", user="typed-too-early", password="wrong")
    with tarfile.open(fileobj=io.BytesIO((await ssh.run("support-bundle", encoding=None)).stdout)) as bundle:
        files = {each.name.rpartition("/")[2]: bundle.extractfile(each).read().decode() for each in bundle}
    shown = (await ssh.run("show running-config")).stdout
    assert (
        "hostname: leaf01" in shown and "login-failed" in files["log.jsonl"] and "fab1" in files["state.json"]
    )
    for secret in ("$6$", base64.b64encode(KEYS[0][1]).decode(), "PRIVATE KEY", "typed-too-early"):
        assert secret not in shown + "".join(files.values())


async def test_a_script_on_standard_input_runs_each_line(box):
    script = "\ufeff# saved on Windows\r\n\r\nshow ports eth3\r\nexit\r\nstatus".encode()
    done = await openssh(box, input=script, options=["-T"])
    assert done.returncode == 0 and b"eth3" in done.stdout and b"Software" not in done.stdout


async def test_a_script_ends_at_the_first_line_that_fails(box):
    done = await openssh(box, input=b"bogus\nstatus\n", options=["-T"])
    assert (done.returncode, done.stdout) == (2, b"")


async def test_the_prompt_completes_a_servers_name(box):
    done = await openssh(box, input=b"show ports gp\t1\rexit\r", options=["-tt"])
    assert b"leaf01  eth2  up" in done.stdout


async def test_the_prompt_completes_and_remembers(box):
    first = await openssh(
        box, input=b"sh\tpor\teth36\rstat\x03\x18\x05\x1b!\x03help\rexit\r", options=["-tt"]
    )
    again = await openssh(box, input=b"\x1b[A\x1b[A\x1b[A\r\x04", options=["-tt"])
    assert first.returncode == again.returncode == 0
    assert b"admin@leaf01#" in first.stdout and b"Commands:\r\n" in first.stdout
    assert all(b"leaf01  eth36  up" in done.stdout for done in (first, again))


async def test_an_idle_prompt_logs_out(ssh, monkeypatch):
    monkeypatch.setattr(prompt, "IDLE_S", 0.2)
    async with ssh.create_process(term_type="xterm") as shell:
        assert "idle" in (await shell.wait()).stdout


async def test_an_agent_loads_no_prompt_before_a_login():
    check = "import sys, ddcos_agent.service; sys.exit('prompt_toolkit' in sys.modules)"
    assert (await asyncio.to_thread(subprocess.run, [sys.executable, "-c", check])).returncode == 0


async def test_a_mistyped_kind_is_not_taken_for_a_quiet_log(ssh):
    assert "did you mean 'port-up'" in (await ssh.run("log --kind port_up")).stderr


async def test_a_users_gnmi_calls_are_one_login_in_the_log(box, ssh):
    for _ in range(3):
        async with box.gnmi(reader=True) as client:
            await client.get("/ddcos-log:log/last-sequence")
    texts = [row["text"] for row in json.loads((await ssh.run("log --kind login --json")).stdout)]
    over_gnmi = [text for text in texts if "over gnmi" in text and "admin" not in text]
    assert len(over_gnmi) == 1


async def test_a_removed_user_loses_the_prompt(box):
    """It comes last, since the others need that user."""
    async with connect(box, reader=True) as reader, reader.create_process(term_type="xterm") as shell:
        await shell.stdout.readuntil("reader@leaf01>")
        await box.merge({}, remove=["/ietf-system:system/authentication/user[name='reader']"])
        await reader.wait_closed()
    await eventually(lambda: box.service.recorder.log.entries(limit=1)[0].kind == "logout")
