"""`ddcos agent --check`, board files and URLs."""

import asyncio
import json
import subprocess

import pytest

from ddcos.base.errors import BadInput
from ddcos.sdk.backends import open_chip, survey_chip
from ddcos.sdk.syncd.board import load_board
from tests.ddcos.sdk.syncd.boards import example_board, write_board
from tests.ddcos.sdk.syncd.entries import programmed
from tests.ddcos.sdk.test_contract import NCF, NCP, identity, program
from tests.support import EXAMPLES, require

EXAMPLE = (EXAMPLES / "boards" / "ncp.yaml").read_text()


async def verdicts(url):
    findings = await survey_chip(url)
    return {finding.subject: finding.verdict for finding in findings if finding.subject != "packet sockets"}


async def test_the_command_names_what_is_missing_and_writes_nothing(doubles):
    lacks = frozenset({"SAI_PORT_ATTR_PFC_TC_DLD_INTERVAL", "SAI_PORT_ATTR_FEC_MODE"})
    syncd, chip = await programmed(doubles, [identity(NCP)], lacks=lacks)
    await chip.close()
    write_board(doubles.folder / f"{NCP}.yaml", ports=5)
    before = syncd.writes, set(await syncd.redis.keys()), await syncd.redis.get("DDCOS_SESSION")
    command = [require("ddcos"), "agent", "--sdk", doubles.url(NCP), "--check", "--json"]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True)
    report = json.loads(done.stdout)
    found = {each["subject"]: each for each in report["findings"] if each["subject"] != "packet sockets"}
    assert (done.returncode, report["ok"], done.stderr) == (1, False, b"")
    assert {name for name, each in found.items() if each["verdict"] == "missing"} == {
        "SAI_PORT_ATTR_FEC_MODE",
        "host ports",
    }
    assert "eth5" in found["host ports"]["detail"] and found["free IPv4 routes"]["detail"] == "100000"
    assert found["programmed-reachability"]["verdict"] == found["pfc-watchdog"]["verdict"] == "absent"
    assert (syncd.writes, set(await syncd.redis.keys()), await syncd.redis.get("DDCOS_SESSION")) == before


async def test_syncd_is_asked_nothing_without_a_switch_or_beside_an_agent(doubles):
    syncd = await doubles.start(NCF)
    assert (await verdicts(doubles.url(NCF)))["switch"] == "unknown" and not syncd.core.ops
    chip = await doubles.open(NCF, poll_s=600)
    await program(chip, [identity(NCF)])
    before = syncd.core.ops.total()
    assert (await verdicts(doubles.url(NCF)))["SAI library"] == "unknown" and syncd.core.ops.total() == before
    await chip.close()
    assert set((await verdicts(doubles.url(NCF))).values()) == {"ok", "absent"}


async def test_a_missing_board_and_a_missing_redis_are_both_reported(tmp_path):
    found = await verdicts(f"syncd://{tmp_path}/none?board={tmp_path}/none.yaml")
    assert (found["board file"], found["syncd"]) == ("missing", "missing")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sai-version", "sai-verison", "sai-version"),
        ("1.17.5", "1.15.1", "SAI 1.16 or later"),
        ("1.17.5", "new", "such as 1.17.5"),
        ("ncp-36x200g", "ncp-36x200", "no platform"),
        ("256, 257,", "256, 260,", "40 fabric links"),
        ("eth2:", "eth37:", "eth1 to eth36"),
        ("eth2:", "eth1/1:", "another port has this channel"),
        ("[4, 5, 6, 7]", "[3, 4]", "lanes that no other port has"),
        ("core: 0, core-port: 2,", "core: 2, core-port: 2,", "core below 2"),
        ("core: 0, core-port: 2,", "core: 0,", "core-port"),
    ],
)
def test_a_mistake_in_a_board_file_is_named_with_its_line(tmp_path, old, new, message):
    path = tmp_path / "board.yaml"
    path.write_text(EXAMPLE.replace(old, new, 1))
    line = EXAMPLE[: EXAMPLE.index(old)].count("\n") + (not old.startswith("256"))
    with pytest.raises(BadInput, match=message) as caught:
        load_board(str(path))
    assert caught.value.line == line


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_board_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "board.yaml").write_bytes(EXAMPLE.replace("\n", "\r\n").encode(encoding))
    assert list(load_board(str(tmp_path / "board.yaml")).file.ports) == list(example_board("ncp")["ports"])


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("syncd://var/run/redis.sock", "names no Redis socket"),
        ("syncd:///redis.sock?bord=x", "unknown option 'bord'"),
        ("syncd:///redis.sock?poll=fast", "malformed"),
        ("syncd:///redis.sock?timeout=nan", "between"),
    ],
)
async def test_a_bad_url_is_refused(url, message):
    with pytest.raises(BadInput, match=message):
        await open_chip(url)
