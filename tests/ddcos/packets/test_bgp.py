"""Messages are written out by hand from the RFCs, so that the encoder cannot hide a fault of the decoder."""

import pytest

from ddcos.packets import bgp
from ddcos.packets.ethernet import MalformedPacket

ORIGIN, PATH, NEXT_HOP = "400101 00", "400206 0201 0000fe4c", "400304 c0000200"
SOUND = ORIGIN + PATH + NEXT_HOP
NLRI = "18 c63364"
REACH = "800e1a 0002 01 10 20010db8000000000000000000000001 00 20 20010db8"


def body(attributes="", nlri="", withdrawn=""):
    parts = bytes.fromhex(withdrawn), bytes.fromhex(attributes)
    return b"".join(len(part).to_bytes(2) + part for part in parts) + bytes.fromhex(nlri)


def prefixes(runs, bits=32):
    return [each for nlri in runs for each in bgp.read_prefixes(nlri, bits)]


def test_an_update_gives_its_prefixes_and_what_ranks_them():
    path = "400214 0202 0000fe4c 00030d40 0102 00000001 00000002"
    update = bgp.parse_update(
        body(f"40010102 {path} {NEXT_HOP} 800404 00000007 c00804 ffff0000", NLRI, "080a"), 32
    )
    assert prefixes(update.withdrawn) == [(0x0A000000, 8)]
    assert prefixes(update.announced) == [(0xC6336400, 24)]
    assert update.attributes == ((65100, 200_000, 1, 2), 2, 7, (bgp.GRACEFUL_SHUTDOWN,), 1)


def test_bits_past_a_prefixs_length_are_ignored():
    assert prefixes([bytes.fromhex("00 090aff")]) == [(0, 0), (0x0A800000, 9)]


@pytest.mark.parametrize(("bits", "expected"), [(128, [(0x20010DB8 << 96, 32)]), (32, [])])
def test_only_the_sessions_family_is_read(bits, expected):
    assert prefixes(bgp.parse_update(body(REACH + ORIGIN + PATH), bits).announced, bits) == expected


@pytest.mark.parametrize(
    "attributes",
    [
        PATH + NEXT_HOP,
        ORIGIN + NEXT_HOP,
        ORIGIN + PATH,
        "400101 03" + PATH + NEXT_HOP,
        "c00101 00" + PATH + NEXT_HOP,
        ORIGIN + "400206 0202 0000fe4c" + NEXT_HOP,
        ORIGIN + "400206 0301 0000fe4c" + NEXT_HOP,
        ORIGIN + "400202 0200" + NEXT_HOP,
        ORIGIN + "400206 0201 00000000" + NEXT_HOP,
        SOUND + "800403 000007",
        SOUND + "c00800",
        SOUND + "c06309 00",
        SOUND + "c0",
    ],
)
def test_bad_attributes_withdraw_the_routes(attributes):
    update = bgp.parse_update(body(attributes, NLRI), 32)
    assert (prefixes(update.withdrawn), update.announced) == ([(0xC6336400, 24)], [])


@pytest.mark.parametrize("extra", ["c06302 abcd", "400101 07", "400601 00", "400502 0000"])
def test_unknown_repeated_and_unread_attributes_are_passed_over(extra):
    assert bgp.parse_update(body(SOUND + extra, NLRI), 32).attributes == bgp.PathAttributes((65100,))


@pytest.mark.parametrize(
    "update",
    [
        bytes.fromhex("0009 0000"),
        bytes.fromhex("0000 0009 40"),
        body(SOUND, "21 c633640000"),
        body(SOUND, "18 c633"),
        body(REACH + REACH + SOUND),
        body("800e05 0001 01 09 00" + SOUND),
        body(SOUND + "406301 00", NLRI),
        body(ORIGIN + "400209 02"),
    ],
)
def test_an_update_whose_prefixes_cannot_be_found_is_malformed(update):
    with pytest.raises(MalformedPacket):
        prefixes(bgp.parse_update(update, 32).announced)


@pytest.mark.parametrize(
    "header", ["00" * 16 + "001304", "ff" * 16 + "001202", "ff" * 16 + "100102", "ff" * 16 + "001309"]
)
def test_a_bad_header_is_malformed(header):
    with pytest.raises(MalformedPacket):
        list(bgp.MessageReader().read(bytes.fromhex(header)))


@pytest.mark.parametrize(("bits", "update"), [(32, body()), (128, body("800f03 000201"))])
def test_end_of_rib_is_that_of_the_sessions_family(bits, update):
    assert bgp.end_of_rib(bits) == bgp.message(bgp.UPDATE, update)
    assert [bgp.parse_update(update, each).end_of_rib for each in (bits, 160 - bits)] == [True, False]


@pytest.mark.parametrize("bits", [32, 128])
def test_many_prefixes_and_a_long_path_survive_any_cut_of_the_stream(bits):
    sent = [(number << bits - 23, 23) for number in range(3000)]
    attributes = bgp.PathAttributes((65100,) * 300, med=5, communities=(1,))
    stream, reader = b"".join(bgp.announcements(sent, attributes, bytes(bits // 8))), bgp.MessageReader()
    bodies = [each for at in range(0, len(stream), 7) for _, each in reader.read(stream[at : at + 7])]
    updates = [bgp.parse_update(each, bits) for each in bodies]
    assert [each for update in updates for each in prefixes(update.announced, bits)] == sent
    assert {update.attributes for update in updates} == {attributes}
