"""Fuzzes the BGP codec and feed. Needs atheris: python -m tests.fuzz.bgp_feed -max_total_time=60"""

import sys

import atheris

with atheris.instrument_imports(include=["ddcos", "ddcos_agent"]):
    from ddcos.packets import bgp
    from ddcos.packets.ethernet import MalformedPacket
    from ddcos.sdk.fib import whole_page
    from ddcos.sdk.tables import FibKey
    from ddcos_agent.core.bgp.received import ReceivedRoutes, page_of, prefixes_in

OWN_ASN = 0x01010101


def framed(data):
    """Each part becomes an UPDATE, since chance would seldom find a marker and a length."""
    return b"".join(bgp.message(bgp.UPDATE, part[:4000]) for part in data.split(b"\xfe\xfd"))


def prefixes(nlri, bits, path_ids):
    plain, at = b"", 0
    while path_ids and at < len(nlri):
        if at + 4 >= len(nlri):
            raise MalformedPacket("a path identifier has no prefix")
        start, at = at + 4, at + 5 + (nlri[at + 4] + 7) // 8
        plain += nlri[start:at]
    return bgp.read_prefixes(plain if path_ids else nlri, bits)


def one_by_one(stream, bits, path_ids):
    held = set()
    for kind, body in bgp.MessageReader().read(stream):
        if kind == bgp.UPDATE:
            update = bgp.parse_update(body, bits)
            held -= {each for nlri in update.withdrawn for each in prefixes(nlri, bits, path_ids)}
            new = {each for nlri in update.announced for each in prefixes(nlri, bits, path_ids)}
            held = held - new if new and OWN_ASN in update.attributes.as_path else held | new
    return held


def by_pages(stream, bits, path_ids, read_bytes):
    routes = ReceivedRoutes(OWN_ASN, bits)
    routes.restart(path_ids)
    for at in range(0, len(stream), read_bytes):
        routes.feed(stream[at : at + read_bytes], sys.maxsize)
    held = []
    for page_id, page in routes.pages.items():
        for mask in page.values():
            assert mask and not mask & ~whole_page(FibKey("", bits, *page_of(page_id)))
            held += prefixes_in(page_id, mask, bits)
    assert len(held) == len(set(held)) == routes.count
    return set(held)


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except MalformedPacket:
        return "malformed"


def check(data):
    if len(data) > 2:
        bits, stream = (32, 128)[data[0] & 1], framed(data[2:]) if data[0] & 6 else data[2:]
        feed = stream, bits, bool(data[0] & 8)
        assert outcome(by_pages, *feed, data[1] + 1) == outcome(one_by_one, *feed)


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-timeout=5"], check)
    atheris.Fuzz()
