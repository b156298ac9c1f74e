"""Stock clients, unmodified and with their own defaults, against a running agent."""

import asyncio
import os
import re

import pytest
from ncclient import manager
from ncclient.operations import RPCError
from scrapli_netconf.driver import NetconfDriver

from tests.ddcos.netconf.wire import IF, described, interfaces, mtu, port, texts
from tests.support import require


async def run(*command, home):
    process = await asyncio.create_subprocess_exec(
        *map(str, command),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        cwd=home,
        env={"HOME": str(home), "PATH": os.environ["PATH"], "USER": "nobody"},
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), 120)
    finally:
        if process.returncode is None:
            process.kill()
    return process.returncode, output.decode(errors="replace")


async def test_ncclient_edits_commits_reads_and_subscribes(box):
    def session():
        login = {
            "username": box.username,
            "password": box.password,
            "allow_agent": False,
            "look_for_keys": False,
        }
        with manager.connect(host=box.host, port=box.netconf_port, hostkey_verify=False, **login) as client:
            client.create_subscription()
            with client.locked("candidate"):
                client.edit_config(f"<config>{described('Zürich 机房')}</config>")
                client.validate()
                client.commit(confirmed=True, timeout="600", persist="42")
            client.commit(persist_id="42")
            events = [client.take_notification(timeout=60).notification_xml for _ in range(3)]
            assert sum("<netconf-config-change" in event for event in events) == 1
            for selection in (
                ("subtree", interfaces(port("eth1"))),
                ("xpath", ({"i": IF}, "//i:interface[i:name='eth1']")),
            ):
                data = client.get_config("running", selection, with_defaults="report-all").data_ele
                assert (texts(data, "description"), texts(data, "interface/enabled")) == (
                    ["Zürich 机房"],
                    ["true"],
                )
            assert "eth2" in texts(client.get().data_ele, "interface/name")
            assert client.get_schema("ietf-interfaces").data.startswith("module ietf-interfaces")
            with pytest.raises(RPCError, match="mtu") as refusal:
                client.edit_config(f"<config>{interfaces(port('eth1', mtu(70000)))}</config>")
            assert refusal.value.tag == "invalid-value"

    await asyncio.to_thread(session)


@pytest.mark.parametrize("transport", ["system", "paramiko"])
async def test_scrapli_edits_reads_and_sees_failures(box, transport):
    require("ssh")

    def session():
        login = {"auth_username": box.username, "auth_password": box.password, "auth_strict_key": False}
        with NetconfDriver(
            box.host, port=box.netconf_port, transport=transport, timeout_ops=120, timeout_socket=60, **login
        ) as client:
            assert not client.lock("candidate").failed
            assert not client.edit_config(f"<config>{described('by scrapli')}</config>", "candidate").failed
            assert not client.commit().failed
            assert client.edit_config(f"<config>{interfaces(port('eth1', mtu('abc')))}</config>").failed
            assert texts(client.get_config(filter_=interfaces(port("eth1"))).xml_result, "description") == [
                "by scrapli"
            ]
            everything = client.get(filter_=f'{interfaces()}<modules-state xmlns=""/>')
            assert not everything.failed and "eth2" in texts(everything.xml_result, "name")

    await asyncio.to_thread(session)


async def test_netconf_console_sets_reads_and_deletes(box, a, tmp_path):
    console = [
        require("netconf-console2"),
        "--host",
        box.host,
        "--port",
        box.netconf_port,
        "-u",
        box.username,
    ]
    console += ["-p", box.password, "-N", f"i={IF}"]
    leaf = "/i:interfaces/i:interface[i:name='eth1']/i:description"
    status, output = await run(*console, "--set", f"{leaf}=by console", home=tmp_path)
    assert (status, await a.description()) == (0, "by console"), output
    status, output = await run(*console, "--get-config", "-x", leaf, home=tmp_path)
    assert status == 0 and "by console" in output and "eth2" not in output, output
    status, output = await run(*console, "--delete", leaf, home=tmp_path)
    assert (status, await a.description()) == (0, None), output


async def test_yangcli_loads_the_schemas_and_commits_an_edit(box, a, tmp_path):
    script = tmp_path / "script"
    script.write_text(
        """merge /interfaces/interface[name='eth1']/description value="by yangcli"\n"""
        "commit\nxget-config --source=running /interfaces\nsget /interfaces\n"
    )
    status, output = await run(
        require("yangcli"),
        f"--server={box.host}",
        f"--ncport={box.netconf_port}",
        f"--user={box.username}",
        f"--password={box.password}",
        "--batch-mode",
        f"--run-script={script}",
        home=tmp_path,
    )
    assert (status, await a.description()) == (0, "by yangcli"), output
    assert "description 'by yangcli'" in output and "oper-status" in output, output
    # It never fetches the submodule of IPv6 routing, without which these two do not compile.
    unloaded = set(re.findall(r"Auto-load for module '(.*?)' failed", output))
    assert unloaded <= {"ietf-ipv6-unicast-routing", "ddcos-deviations"}, output
    assert "RPC Error" not in output, output
