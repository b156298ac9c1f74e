"""A storm at 3 a.m. on examples/site.yaml, with no controller: real FreeRADIUS, OpenSSH and rsyslog."""

import io
import json
import tarfile
import time
from datetime import datetime

import pytest
import yaml

from tests.agent.console.clients import openssh
from tests.agent.recorder.rsyslog import Rsyslog
from tests.controller.running import ok, running_site
from tests.ddcos.security.central.freeradius import PASSWORD, SECRET, freeradius
from tests.support import EXAMPLES, eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")
PORT = "ncp-1-1:eth3"


async def test_a_radius_user_finds_a_storm_and_shuts_its_port_while_the_controller_is_away(tmp_path):
    document, syslog = yaml.safe_load((EXAMPLES / "site.yaml").read_text()), Rsyslog(tmp_path / "rsyslog")
    document["topology"]["ncp"]["links-per-ncf"] = 2  # a tenth of the cables
    with freeradius(tmp_path) as radius_port, syslog.running():
        radius = {"host": "127.0.0.1", "port": radius_port, "secret": "radius"}
        document["system"] |= {"syslog": [syslog.server("udp")], "radius": [radius]}
        async with running_site(tmp_path, document, applied=False) as site:
            ok(await site.api.put("secrets/radius", json={"value": SECRET}))
            await site.apply(document)
            await site.fabric.converged()
            await site.get("diagnose")
            await site.stop()

            async def alice(*words):
                done = await openssh(site.boxes["ncp-1-1"], *words, user="alice", password=PASSWORD)
                assert done.returncode == 0, done.stderr
                return done.stdout

            site.rack.host(PORT).storm([3])
            await eventually(lambda: syslog.messages(kind="pfc-storm"))
            (storm,) = json.loads(await alice("log --severity error --kind pfc-storm --json"))
            assert (storm["resource"], storm["hostname"]) == (PORT, "ams1-leaf01")
            await alice("port set", storm["resource"], "enabled=false")
            site.rack.host(PORT).stop_storm()
            await site.fabric.converged()
            assert not await site.reaches("ncp-1-1:eth4", PORT) and await site.reaches(
                "ncp-1-1:eth4", "ncp-1-1:eth5"
            )

            await eventually(
                lambda: syslog.messages(kind="port-shut") and syslog.messages(kind="alarm-cleared")
            )
            told = [each.text for each in syslog.messages(host="ams1-leaf01")]
            for words in (
                "pfc-storm ams1-leaf01:eth3",
                "login by alice",
                "commit by alice",
                "port-shut ams1-leaf01:eth3",
            ):
                assert any(words in text for text in told), words

            back_s = time.time()
            await site.start()
            await eventually(lambda: site.replica.telemetry.view.live.keys() == site.boxes.keys())
            alarms = (await site.get("show/alarms", since="1h", box="gpu-003:nic0"))["items"]
            (past,) = [each for each in alarms if each["kind"] == "pfc-storm"]
            assert (
                abs(seconds(past["raised"]) - seconds(storm["time"])) < 1
                and seconds(past["cleared"]) < back_s
            )
            causes = {each["cause"] for each in (await site.get("diagnose", end=PORT))["findings"]}
            assert {"pausing-nic", "port-down"} <= causes
            audit = await site.get("audit", user="alice")
            assert [each["action"] for each in audit] == ["login", "read", "login", "command", "commit"]
            assert storm in (await site.get("log", box="ams1-leaf01"))["items"]

            path, enable = f"ports/{PORT}", {"enabled": True}
            for dry_run in (True, False):
                done = ok(await site.api.patch(path, json=enable, params={"dry_run": dry_run}))
                await site.fabric.converged()
                assert done["enabled"] == [PORT] and await site.reaches("ncp-1-1:eth4", PORT) != dry_run
            assert ok(await site.api.patch(path, json={"enabled": False}))["state"] == "applied"

            await site.boxes["ncf-1-2"].service.stop_management()
            bundle = (await site.api.get("support-bundle")).raise_for_status().content
            with tarfile.open(fileobj=io.BytesIO(bundle)) as archive:
                files = {each.name.partition("/")[2]: archive.extractfile(each).read() for each in archive}
            assert list(json.loads(files["manifest.json"])["missing"]) == ["ncf-1-2"]
            assert (
                b"pfc-storm" in files["boxes/ncp-1-1/log.jsonl"]
                and b"alice" in files["controller/audit.json"]
            )
            key = site.boxes["ncp-1-1"].store.running["ddcos-fabric:fabric"]["key"][1,]["secret"]
            for secret in (
                SECRET,
                PASSWORD,
                key,
                site.token,
                site.boxes["ncp-1-1"].password,
                "$6$",
                "PRIVATE KEY",
            ):
                for spelling in (secret, json.dumps(secret)[1:-1]):
                    assert spelling.encode() not in b"".join(files.values())


def seconds(text):
    return datetime.fromisoformat(text).timestamp()
