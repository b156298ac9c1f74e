import asyncio
from functools import partial

import pytest

from ddcos.errors import BadInput
from ddcos.sdk import events
from ddcos.sdk.backends import open_chip
from ddcos.sdk.chip import ChipUnavailable
from ddcos.sdk.remote import protocol
from ddcos.sdk.remote.server import serve
from ddcos_lab.hardware import Rack
from tests.ddcos.sdk.rigs import FABRIC, hear, secret_file
from tests.support import eventually

BOX = "ncp-1-1"


class Served:
    def __init__(self, folder):
        self.folder = folder
        self.rack = Rack.from_fabric(FABRIC)
        self.url = self.url_with(secret_file(folder))

    def url_with(self, secret):
        return f"unix://{self.folder}/chip?secret-file={secret}"

    async def start(self):
        self.server = await serve(partial(self.rack.session, BOX), self.url)
        self.chip = getattr(self, "chip", None) or await open_chip(self.url)


@pytest.fixture
async def served(tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("chip"))
    await served.start()
    yield served
    await served.chip.close()
    await served.server.close()
    served.rack.close()


def lost(event):
    return isinstance(event, events.ChipLost)


async def test_a_client_outlives_its_server_and_hears_everything_afresh(served):
    await served.chip.events()
    await served.server.close()
    await hear(served.chip, lost)
    with pytest.raises(ChipUnavailable, match="cannot reach"):
        await served.chip.counters()
    served.rack.cut(f"{BOX}:fab2")
    await served.start()
    first, *rest = await served.chip.events()
    assert (first, len(rest), rest[1]) == (events.ChipReturned(), 40, events.LinkChanged(1, False, None))
    assert (await served.chip.describe()).backend == "virtual, remote"


async def test_the_far_chips_own_loss_passes_through(served):
    served.rack.power_off(BOX)
    await hear(served.chip, lost)
    with pytest.raises(ChipUnavailable, match="powered off"):
        await served.chip.read_back()
    served.rack.power_on(BOX)
    assert events.ChipReturned() in await served.chip.events()


async def test_a_silent_server_is_taken_for_lost(served, monkeypatch):
    monkeypatch.setattr(protocol, "SILENCE_S", 0.05)
    await served.chip.describe()
    assert "silent" in next(filter(lost, await hear(served.chip, lost))).reason


async def test_a_replaced_client_does_not_take_the_chip_back(served):
    await served.chip.events()
    newer = await open_chip(served.url)
    with pytest.raises(ChipUnavailable, match="replaced"):
        await served.chip.events()
    assert (await newer.describe()).fabric_links == 40
    await newer.close()
    await eventually(lambda: served.rack.chips[BOX].session is None)


async def test_a_cancelled_call_does_not_shift_later_answers(served):
    call = asyncio.create_task(served.chip.counters())
    await asyncio.sleep(0)
    call.cancel()
    assert (await served.chip.describe()).host_cages == 36


async def test_a_wrong_secret_is_refused_and_disturbs_nobody(served):
    wrong = secret_file(served.folder, "another secret of enough bytes", "wrong")
    with pytest.raises(ChipUnavailable, match="same secret"):
        await open_chip(served.url_with(wrong))
    assert (await served.chip.describe()).host_cages == 36


async def test_a_client_of_another_protocol_is_hung_up_on(served):
    reader, writer = await asyncio.open_unix_connection(served.folder / "chip")
    writer.write(b"GET / HTTP/1.1\r\n\r\n")
    assert (await reader.read()).startswith(b"ddcos chip 1\n")
    writer.close()
    assert (await served.chip.describe()).host_cages == 36


async def test_a_secret_saved_by_a_windows_editor_is_the_same_secret(served):
    saved = secret_file(served.folder, "\ufeffa secret of enough bytes\r\n", "windows")
    chip = await open_chip(served.url_with(saved))
    assert (await chip.describe()).host_cages == 36
    await chip.close()


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("ftp://127.0.0.1", "begin it with one of unix://, tcp://"),
        ("tcp://127.0.0.1?secret-file={folder}/short", "names no socket"),
        ("tcp://127.0.0.1:99999", "malformed"),
        ("unix://{folder}/chip", "names no secret"),
        ("unix://{folder}/chip?secret-file={folder}/absent", "No such file"),
        ("unix://{folder}/chip?secret-file={folder}/short", "16 to 4096 bytes"),
    ],
)
async def test_a_bad_url_says_what_to_write(tmp_path, url, problem):
    secret_file(tmp_path, "short", "short")
    with pytest.raises(BadInput, match=problem):
        await open_chip(url.format(folder=tmp_path))


async def test_a_chip_that_nobody_serves_is_unavailable(tmp_path):
    with pytest.raises(ChipUnavailable, match="check that it is served there"):
        await open_chip(f"unix://{tmp_path}/chip?secret-file={secret_file(tmp_path)}")
