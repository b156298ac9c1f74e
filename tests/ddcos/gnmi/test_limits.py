"""Each documented limit refuses with its cause, and the connection goes on."""

import asyncio

import pytest

from ddcos.config import MAX_DEPTH
from ddcos.config.codec.parsing import MAX_JSON_ITEMS
from ddcos.gnmi import get, service
from ddcos.gnmi import set as gnmi_set
from ddcos.gnmi.leaves import Leaves
from ddcos.gnmi.path import MAX_ELEMENTS
from ddcos.gnmi.stubs import gnmi_pb2 as pb
from tests.ddcos.gnmi.rig import ETH1, fails
from tests.support import eventually

DESCRIPTION = f"{ETH1}/description"


@pytest.fixture(autouse=True)
async def unharmed(rig):
    yield
    assert await rig.admin.read(DESCRIPTION) == {DESCRIPTION: "first"}


async def test_too_many_operations(rig):
    everything = [pb.Path()] * (gnmi_set.MAX_OPERATIONS + 1)
    assert "50000 operations" in await fails("RESOURCE_EXHAUSTED", rig.admin.set(delete=everything))


async def test_wildcard_deletes_that_match_too_much(rig, monkeypatch):
    monkeypatch.setattr(gnmi_set, "MAX_EDITS", 3)
    both_ports = "/interfaces/interface[name=*]"
    assert "wildcards" in await fails("RESOURCE_EXHAUSTED", rig.admin.set(delete=[both_ports] * 2))


async def test_too_large_a_reply(rig, monkeypatch):
    monkeypatch.setattr(get, "MAX_REPLY_BYTES", 1000)
    await rig.admin.get(DESCRIPTION)
    assert "Subscribe ONCE" in await fails("RESOURCE_EXHAUSTED", rig.admin.get(*[DESCRIPTION] * 100))


async def test_too_long_a_path(rig):
    long = pb.Path(elem=[{"name": "..."}] * (MAX_ELEMENTS + 1))
    assert "64 elements" in await fails("INVALID_ARGUMENT", rig.admin.get(long))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"[" * (MAX_DEPTH + 2) + b"]" * (MAX_DEPTH + 2), "deep"),
        (b"[" + b"1," * MAX_JSON_ITEMS + b"1]", "items"),
    ],
    ids=["deep", "wide"],
)
async def test_json_too_deep_or_too_wide(rig, text, cause):
    update = ("/values", pb.TypedValue(json_ietf_val=text))
    assert cause in await fails("RESOURCE_EXHAUSTED", rig.admin.set(update=[update]))


async def test_call_that_sends_no_request(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(service, "FIRST_REQUEST_TIMEOUT_S", 0.05)
        silent = rig.admin.stub.Subscribe(**rig.admin.options)
        assert "no request" in await fails("DEADLINE_EXCEEDED", silent.read())


async def test_one_users_open_calls_are_limited_and_another_is_served(rig, monkeypatch):
    monkeypatch.setattr(service, "MAX_CALLS_PER_USER", 2)
    viewer, waiting, release = rig.callers.caller("viewer"), [], asyncio.Event()

    async def slow(_wanted):
        waiting.append(1)
        await release.wait()

    withdraw = rig.store.provide("/sample:values", slow)
    calls = [asyncio.create_task(viewer.get("/")) for _ in range(2)]
    await eventually(lambda: len(waiting) == 2)
    assert "2 calls" in await fails("RESOURCE_EXHAUSTED", viewer.get(DESCRIPTION))
    await rig.admin.get(DESCRIPTION)
    withdraw()
    release.set()
    await asyncio.gather(*calls)
    await viewer.get(DESCRIPTION)


async def test_wildcards_that_match_too_many_schema_nodes(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("ddcos.gnmi.reader.MAX_PATTERNS", 2)
        assert "over 2 schema nodes" in await fails("RESOURCE_EXHAUSTED", rig.admin.get(f"{ETH1}/*"))


def test_large_leaves_are_spread_over_messages():
    leaves = Leaves(pb.JSON_IETF, per_message=1000)
    leaves.items = [bytes([n]) * 300_000 for n in range(9)]
    sent = leaves.items.copy()
    bundles = list(leaves.bundles())
    assert max(sum(map(len, bundle)) for bundle in bundles) <= 2**20
    assert [leaf for bundle in bundles for leaf in bundle] == sent
