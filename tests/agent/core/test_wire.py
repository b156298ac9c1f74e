import contextlib
import zlib
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddcos.platform.ids import IdPlan, Slot
from ddcos.sdk import fib
from ddcos.sdk.chip import Limits
from ddcos.sdk.events import InbandMessage
from ddcos.sdk.forwarding import Forwarding
from ddcos.sdk.tables import BlockKey, Neighbor, SystemPort, Tables
from ddcos_agent.core.config import BoxConfig, FabricKey
from ddcos_agent.core.context import Context
from ddcos_agent.core.directory.directory import Directory
from ddcos_agent.core.fabric.adverts import read_advert
from ddcos_agent.core.inband import wire
from ddcos_agent.core.inband.wire import SYNC, DecodeError, Keyring, Piece, Sync
from ddcos_agent.core.paths import Route
from ddcos_agent.core.programmer import Programmer
from ddcos_agent.core.records.chunks import Kind, digest, read_chunk
from ddcos_agent.core.records.record import Record
from ddcos_agent.core.routing.router import Router

KEY, OTHER_KEY = FabricKey(1, b"a key for tests"), FabricKey(2, b"another key")
PLAN = IdPlan(1, 4, 2, 0, 2, 36, 145, 8)
SENDER, RECEIVER = 2, 0
PORTS = (SystemPort(146, "eth1", 200, 9000, "", 8),)
HOSTS = (Neighbor("", "10.64.0.1", "02:00:00:00:00:01", 146, 0x200402),)
SUBNETS = (Route("", "10.64.0.0/31", 146),)
BLOCKS = {Kind.SYSTEM_PORTS: PORTS, Kind.NEIGHBORS: HOSTS, Kind.ROUTES: SUBNETS}
NONCE = 77


def chunks(blocks=BLOCKS, owner=SENDER):
    return [zlib.compress(msgspec.msgpack.encode((kind, owner, 0, each))) for kind, each in blocks.items()]


def learned(length=24, page=11 << 4, protocol=2, vrf="", port=146, mask=b"\1"):
    path = protocol, (vrf, port, "10.64.0.1"), (100, 1, 0, 0)
    packed = msgspec.msgpack.encode(("", 32, length, page.to_bytes(16, "little"), [(path, mask)]))
    return [zlib.compress(msgspec.msgpack.encode(("learned", SENDER, 0, [packed])))]


def update(data, sequence=1, incarnation=5, echo=NONCE):
    pieces = tuple(Piece(digest(each), len(each), 0, each) for each in data)
    manifest = b"".join(sorted(piece.name for piece in pieces))
    return Sync(SENDER, RECEIVER, incarnation, sequence, 0, echo, False, 1, manifest, b"", (), pieces)


class Receiver:
    """An NCP's directory that has just greeted its peer with `NONCE`; later nonces count on from it."""

    def __init__(self, keys=(KEY,)):
        self.draws = iter([1, *range(NONCE, 9999, 2)])
        self.context = Context(lambda bits: next(self.draws), 0.0)
        self.programmer = Programmer(self.context, Tables(), "ncp-1-1", PLAN.box_name)
        config = BoxConfig("test", Slot.parse("ncp-1-1"), PLAN, keys, {})
        self.router = Router(self.context, self.programmer, config, Limits(9, routes=999))
        self.directory = Directory(self.context, self.programmer, self.router, config)
        self.directory.reachable(1 << SENDER)
        self.refusals = self.context.counters.refusals

    def hear(self, message, key=KEY):
        payload = message if isinstance(message, bytes) else Keyring([key]).seal(message)
        self.directory.receive(InbandMessage(SENDER, payload))
        self.directory.process()
        self.router.process(-1)
        writes = self.programmer.take()
        self.programmer.written(writes, [None] * len(writes))
        return self

    @property
    def blocks(self):
        tables = self.programmer.tables
        routes = (each for page in tables.fib.items() for each in fib.prefixes(*page))
        found = {
            Kind.SYSTEM_PORTS: tables.system_ports.get(BlockKey(SENDER)),
            Kind.NEIGHBORS: tables.neighbors.get(BlockKey(SENDER)),
            Kind.ROUTES: tuple(Route(target.vrf, prefix, target.system_port) for prefix, target in routes),
        }
        return {kind: entries for kind, entries in found.items() if entries}


GOOD = Keyring([KEY]).seal(update(chunks()))


def test_message_of_the_first_release_is_still_understood():
    payload = bytes.fromhex((Path(__file__).parent / "update-v1.hex").read_text())
    receiver = Receiver().hear(payload)
    assert (receiver.blocks, receiver.refusals) == (BLOCKS, {})


@given(st.integers(0, len(GOOD) - 1))
def test_truncated_message_is_refused_and_counted(length):
    receiver = Receiver().hear(GOOD[:length])
    assert receiver.blocks == {} and sum(receiver.refusals.values()) == 1


@given(st.integers(0, 8 * len(GOOD) - 1))
def test_any_flipped_bit_is_refused_and_counted(bit):
    receiver = Receiver().hear((int.from_bytes(GOOD) ^ 1 << bit).to_bytes(len(GOOD)))
    assert receiver.blocks == {} and sum(receiver.refusals.values()) == 1


@given(st.integers(wire.MAX_MESSAGE_BYTES, 200_000))
def test_oversized_message_is_refused_though_rightly_signed(size):
    message = msgspec.structs.replace(update(chunks()), holds=bytes(size))
    assert Receiver().hear(message).refusals == {"oversized": 1}


@given(st.integers(2, 255))
def test_future_version_is_refused_and_counted(version):
    assert Receiver().hear(bytes([version]) + GOOD[1:]).refusals == {"unknown-version": 1}


@given(st.lists(st.integers(1, 9), min_size=1, max_size=20))
def test_replays_and_reordering_never_bring_an_older_record_back(order):
    receiver, newest, replays = Receiver(), 0, 0
    for sequence in order:
        ports = (msgspec.structs.replace(PORTS[0], mtu=1500 + sequence),)
        receiver.hear(update(chunks({Kind.SYSTEM_PORTS: ports}), sequence))
        replays += sequence <= newest
        newest = max(newest, sequence)
        assert receiver.blocks[Kind.SYSTEM_PORTS][0].mtu == 1500 + newest
    assert receiver.refusals.get("replayed", 0) == replays


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.binary(max_size=40)
    | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=4),
    max_leaves=8,
)


@given(st.integers(0, 12), values)
def test_signed_message_with_any_value_in_any_field_never_crashes(position, value):
    fields = msgspec.msgpack.decode(msgspec.msgpack.encode(update(chunks())))
    fields[position] = value
    receiver = Receiver().hear(Keyring([KEY]).sign(msgspec.msgpack.encode(fields)))
    assert receiver.blocks in ({}, BLOCKS)


@given(st.binary(min_size=1, max_size=200))
def test_signed_noise_is_refused_and_counted(body):
    assert Receiver().hear(Keyring([KEY]).sign(body)).refusals == {"malformed": 1}


@given(st.sampled_from([*BLOCKS, Kind.LEARNED, Kind.DISCARDS]), values)
def test_chunk_with_any_entries_is_refused_whole(table, entries):
    bad = zlib.compress(msgspec.msgpack.encode((table.value, SENDER, 0, entries)))
    receiver = Receiver().hear(update([*chunks({Kind.ROUTES: SUBNETS}), bad]))
    assert (receiver.blocks, receiver.refusals) == ({}, {"malformed-record": 1})


@given(st.binary(max_size=40) | values.map(msgspec.msgpack.encode))
def test_any_advert_is_read_or_refused(data):
    with contextlib.suppress(DecodeError):
        advert = read_advert(data)
        assert sum(destinations for _, destinations in advert.grants) == advert.reach


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (chunks(owner=4), "outside-id-block"),
        (chunks({Kind.ROUTES: (Route("", "10.0.0.0/8", 3),)}), "outside-id-block"),
        (chunks({Kind.ROUTES: (Route("", "10.0.0.0/8", 145),)}), "outside-id-block"),
        (chunks({Kind.ROUTES: (Route("", "10.0.0.1/8", 146),)}), "malformed-record"),
        (learned(port=3), "outside-id-block"),
        (learned(length=33), "malformed-record"),
        (learned(page=1 << 16), "malformed-record"),
        (learned(mask=b"\0" * 512 + b"\1"), "malformed-record"),
        (learned(mask=[4096]), "malformed-record"),
        (learned(mask=[]), "malformed-record"),
        (learned(protocol=0), "malformed-record"),
        (learned(vrf="red"), "malformed-record"),
        ([zlib.compress(bytes(9 << 20), 9)[:7000] + b"x"], "malformed-record"),
        ([b"not zlib"], "malformed-record"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_poison_record_is_refused_the_last_good_one_stays_and_its_owner_can_supersede_it(data, reason):
    receiver = Receiver().hear(GOOD).hear(update(data, 2)).hear(update(data, 3))
    assert (receiver.blocks, receiver.refusals) == (BLOCKS, {reason: 1})
    assert receiver.hear(update(chunks({Kind.SYSTEM_PORTS: PORTS}), 4)).blocks == {Kind.SYSTEM_PORTS: PORTS}


def test_a_packed_page_of_this_release_is_understood():
    tables = Receiver().hear(update(chunks() + learned())).programmer.tables
    assert Forwarding(tables).ways(Forwarding(tables).match("", "11.0.0.1").target, "")[0].via == "10.64.0.1"


def test_chunk_that_unpacks_past_the_limit_is_refused():
    with pytest.raises(DecodeError, match="oversized-record"):
        read_chunk(zlib.compress(bytes(9 << 20)))


def test_owner_supersedes_a_message_at_the_highest_sequence_number():
    receiver = Receiver().hear(update(chunks(), 2**64 - 1))
    smaller = {Kind.SYSTEM_PORTS: PORTS}
    assert receiver.hear(update(chunks(smaller), 2)).blocks == smaller


def test_owner_supersedes_a_message_numbered_far_ahead_by_answering_a_challenge():
    receiver = Receiver().hear(update(chunks(), 2**62))
    smaller = chunks({Kind.SYSTEM_PORTS: PORTS})
    assert receiver.hear(update(smaller, 0)).blocks == BLOCKS
    challenge = Keyring([KEY]).open(receiver.context.outbox[-1].payload, SYNC).challenge
    assert receiver.hear(update(smaller, 1, echo=challenge)).blocks == {Kind.SYSTEM_PORTS: PORTS}


def test_fields_and_chunks_of_newer_software_are_skipped():
    novel = zlib.compress(msgspec.msgpack.encode(("multicast", SENDER, 0, [[1, 2]])))
    fields = msgspec.msgpack.decode(msgspec.msgpack.encode(update([*chunks(), novel])))
    receiver = Receiver().hear(Keyring([KEY]).sign(msgspec.msgpack.encode([*fields, {"new": 1}])))
    assert (receiver.blocks, receiver.refusals) == (BLOCKS, {})


def test_incarnation_is_adopted_only_with_a_fresh_nonce_and_the_dead_stay_dead():
    assert Receiver().hear(update(chunks(), echo=NONCE + 1)).blocks == {}
    receiver = Receiver().hear(GOOD)
    reborn = chunks({Kind.SYSTEM_PORTS: PORTS})
    assert receiver.hear(update(reborn, incarnation=6)).blocks == BLOCKS
    assert receiver.hear(update(reborn, 2, incarnation=6, echo=NONCE + 2)).blocks == {
        Kind.SYSTEM_PORTS: PORTS
    }
    assert receiver.hear(update(chunks(), 900)).blocks == {Kind.SYSTEM_PORTS: PORTS}
    assert receiver.refusals == {"unproven-incarnation": 2}


def test_either_of_two_keys_is_accepted_and_no_other():
    assert Receiver((OTHER_KEY, KEY)).hear(GOOD).blocks == BLOCKS
    assert Receiver((OTHER_KEY,)).hear(GOOD).refusals == {"unknown-key": 1}
    assert Receiver((FabricKey(1, b"wrong"),)).hear(GOOD).refusals == {"bad-mac": 1}


def test_record_does_not_depend_on_the_order_of_its_chunks():
    parts = tuple(map(read_chunk, chunks()))
    assert Record(parts).digest == Record(parts[::-1]).digest != Record(parts[1:]).digest


def test_a_message_from_before_the_wrap_is_older_than_one_from_after_it():
    smaller = {Kind.SYSTEM_PORTS: PORTS}
    receiver = Receiver().hear(update(chunks(), 2**64 - 2))
    assert receiver.hear(update(chunks(smaller), 0)).blocks == smaller
    assert receiver.hear(update(chunks(), 2**64 - 1)).blocks == smaller
    assert receiver.refusals == {"replayed": 1}
