import asyncio
import ssl
import subprocess
from contextlib import suppress
from functools import partial

import pytest

from ddcos.base.errors import BadInput
from ddcos.sdk import events
from ddcos.sdk.backends import open_chip
from ddcos.sdk.chip import ChipUnavailable
from ddcos.sdk.remote import channel, protocol
from ddcos.sdk.remote.server import serve
from ddcos.security.pki import Authority, Credential
from ddcos_lab.hardware import Rack
from tests.ddcos.sdk.rigs import FABRIC, hear, tls_options
from tests.manual.pages import section
from tests.support import eventually, require

BOX = "ncp-1-1"


class Served:
    def __init__(self, folder, tcp):
        self.folder, self.tcp, self.port = folder, tcp, 0
        self.rack = Rack.from_fabric(FABRIC)

    def url(self, own="agent", peer="chip"):
        if self.tcp:
            return f"tcp://127.0.0.1:{self.port}{tls_options(self.folder, own, peer)}"
        return f"unix://{self.folder}/chip"

    async def start(self):
        self.server = await serve(partial(self.rack.session, BOX), self.url("chip", "agent"))
        self.port = self.server.port
        self.chip = getattr(self, "chip", None) or await open_chip(self.url())


on_tcp = pytest.mark.parametrize("served", ["tcp"], indirect=True)
on_unix = pytest.mark.parametrize("served", ["unix"], indirect=True)


@pytest.fixture(params=["unix", "tcp"])
async def served(request, tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("chip"), request.param == "tcp")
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
    newer = await open_chip(served.url())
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


@on_tcp
@pytest.mark.parametrize("ends", [("stranger", "chip"), ("agent", "stranger"), ("chip", "chip")])
async def test_an_end_with_the_wrong_certificate_is_refused_and_disturbs_nobody(served, ends):
    with pytest.raises(ChipUnavailable, match="each end has the other's certificate"):
        await open_chip(served.url(*ends))
    assert (await served.chip.describe()).host_cages == 36


@on_tcp
async def test_a_certificate_that_the_peer_signed_is_not_the_peer(served):
    folder = served.folder
    signer = Authority(Credential.load(folder / "agent.crt", folder / "agent.key"))
    signer.issue_client("user").save(folder / "user.crt", folder / "user.key")
    with pytest.raises(ChipUnavailable):
        await open_chip(served.url("user"))
    assert (await served.chip.describe()).host_cages == 36


@on_tcp
async def test_a_client_with_no_certificate_hears_nothing(served):
    tls = ssl.create_default_context(cafile=served.folder / "chip.crt")
    tls.check_hostname, heard = False, b""
    reader, writer = await asyncio.open_connection("127.0.0.1", served.port, ssl=tls)
    with suppress(OSError):
        heard = await reader.read(1)
    writer.close()
    assert heard == b""


@on_tcp
async def test_keys_made_as_the_manual_says_open_the_chip(served):
    require("openssl")
    for line in section("reference/shim.md", "Remote chips").splitlines():
        if line.startswith("openssl"):
            subprocess.run(line.split(), cwd=served.folder, check=True, capture_output=True)
    await served.chip.close()
    await served.server.close()
    served.chip = None
    await served.start()
    assert b"ED25519" in subprocess.check_output(
        ["openssl", "pkey", "-text", "-in", served.folder / "chip.key"]
    )
    assert (await served.chip.describe()).host_cages == 36


@on_unix
async def test_a_socket_is_open_to_its_owner_alone(served):
    assert (served.folder / "chip").stat().st_mode & 0o777 == 0o600


@on_unix
@pytest.mark.parametrize(
    "sent",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"ddcos chip 1\n",
        b"ddcos chip 3\n" + (channel.MAX_MESSAGE_BYTES + 1).to_bytes(4),
    ],
    ids=["another protocol", "another version", "too long a message"],
)
async def test_a_client_that_breaks_the_protocol_is_hung_up_on(served, sent):
    reader, writer = await asyncio.open_unix_connection(served.folder / "chip")
    writer.write(sent)
    assert (await asyncio.wait_for(reader.read(), 10)).startswith(b"ddcos chip 3\n")
    writer.close()
    if not sent.startswith(b"ddcos chip 3"):
        assert (await served.chip.describe()).host_cages == 36


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("ftp://127.0.0.1", "begin it with one of unix://, tcp://"),
        ("tcp://127.0.0.1", "names no socket"),
        ("unix://%00chip", "names no socket"),
        ("tcp://127.0.0.1:99999", "malformed"),
        ("unix://{folder}/chip?secret-file=secret", "takes no options"),
        ("tcp://127.0.0.1:0", "three files for TLS"),
        ("tcp://127.0.0.1:0?cert=a.crt&key=a.key", "three files for TLS"),
        ("tcp://127.0.0.1:0?cert=a.crt&key=a.key&peer-cert=absent", "absent .* No such file"),
        ("tcp://127.0.0.1:0?cert=a.crt&key=a.key&peer-cert=b.key", "cannot use b.key"),
        ("tcp://127.0.0.1:0?cert=a.crt&key=b.key&peer-cert=b.crt", "cannot use a.crt with b.key"),
    ],
)
async def test_a_bad_url_says_what_to_write(tmp_path, monkeypatch, url, problem):
    monkeypatch.chdir(tmp_path)
    tls_options(tmp_path, "a", "b")
    with pytest.raises(BadInput, match=problem):
        await open_chip(url.format(folder=tmp_path))


async def test_a_chip_that_nobody_serves_is_unavailable(tmp_path):
    with pytest.raises(ChipUnavailable, match="check that it is served there"):
        await open_chip(f"unix://{tmp_path}/chip")
