"""The box's side alone. With a controller, it is tested in tests/controller/provisioning."""

import asyncio
from functools import partial

import pytest

from ddcos.base.errors import BadInput
from ddcos.sdk.backends import open_chips
from ddcos.security.pki import Authority, new_host_key
from ddcos_agent.folder import Credentials, prepare_folder
from ddcos_agent.provisioning.client import Provisioning
from ddcos_agent.provisioning.factory import install_factory
from tests.support import eventually


@pytest.fixture
def client(tmp_path):
    maker = Authority.create("maker")
    install_factory(tmp_path / "factory", maker.issue_client("0042"), maker.certificate)

    async def find_controller():
        return []

    def make(url="", tell=print):
        chip = partial(open_chips, [url.format(here=tmp_path)])
        return Provisioning(tmp_path / "box", tmp_path / "factory", find_controller, chip, "127.0.0.1", tell)

    return make


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("unix://{here}/absent", "Will try again: cannot reach the chip at"),
        ("tcp://127.0.0.1:0?cert=c&key=k&peer-cert={here}/absent", "Will try again: cannot read "),
    ],
)
async def test_a_box_that_cannot_use_its_chip_says_so_and_keeps_trying(client, url, status):
    told = []
    obtaining = asyncio.create_task(client(url, told.append).obtain())
    await eventually(lambda: told)
    assert obtaining.cancel() and told[0].startswith(status)


@pytest.mark.parametrize("tried_before", [False, True])
def test_a_folder_that_made_its_own_credentials_is_not_taken_for_provisioned(client, tmp_path, tried_before):
    if tried_before:
        client()
    prepare_folder(tmp_path / "box", Credentials(new_host_key(), b"certificate", b"key", b"ca"))
    with pytest.raises(BadInput, match="credentials that provisioning did not give it"):
        client()
