import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddcos.netconf.framing import CHUNK_BYTES, Deframer, FramingError, Oversize, frame

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
# Bodies made of the bytes that framing itself uses, since those are the ones that can confuse it.
tricky = st.lists(
    st.sampled_from([b"\n", b"#", b"##", b"1", b"0", b"]", b"]]>", b"<a/>", b" ", b"\xe6"])
).map(b"".join)
cuts = st.lists(st.integers(1, 9), min_size=1, max_size=5)


def pieces(data, sizes):
    at = turn = 0
    while at < len(data):
        size = sizes[turn % len(sizes)]
        yield data[at : at + size]
        at, turn = at + size, turn + 1


def read(deframer, stream, sizes=(1 << 30,)):
    found = []
    for piece in pieces(stream, sizes):
        deframer.feed(piece)
        found += iter(deframer.next, None)
    return found


def chunked(message, sizes):
    return b"".join(b"\n#%d\n%b" % (len(piece), piece) for piece in pieces(message, sizes)) + b"\n##\n"


@quick
@given(st.lists(tricky.filter(bool), max_size=4), cuts, cuts, st.integers(1, 40))
def test_chunked_messages_survive_any_chunking_and_any_reads(messages, chunks, reads, limit):
    found = read(Deframer(limit, chunked=True), b"".join(chunked(m, chunks) for m in messages), reads)
    assert [None if isinstance(m, Oversize) else m for m in found] == [
        m if len(m) <= limit else None for m in messages
    ]


@quick
@given(
    st.lists(tricky.map(lambda m: b"<" + m.replace(b"]]>]]>", b"x") + b"/>"), max_size=4),
    cuts,
    st.integers(1, 40),
)
def test_delimited_messages_survive_any_reads(messages, reads, limit):
    found = read(Deframer(limit, chunked=False), b"".join(frame(m, False) for m in messages), reads)
    assert [None if isinstance(m, Oversize) else m for m in found] == [
        m if len(m) <= limit else None for m in messages
    ]


@quick
@given(tricky, cuts)
def test_verdict_on_any_stream_does_not_depend_on_its_reads(stream, reads):
    def verdict(sizes):
        try:
            return read(Deframer(1 << 40, chunked=True), b"\n#" + stream, sizes)
        except FramingError:
            return "broken"

    assert verdict(reads) == verdict([1 << 30])


@pytest.mark.parametrize(
    "stream",
    [
        b"\n#0\n",
        b"\n#007\n",
        b"\n#x\n",
        b"\n#4294967296\n",
        b"\n#-1\n",
        b"\n##\n",
        b"<rpc/>",
        b"\n#1\nab",
        b"\n#11111111111",
    ],
)
def test_bad_chunk_header_is_an_error_at_once(stream):
    with pytest.raises(FramingError):
        read(Deframer(100, chunked=True), stream)


def test_oversize_chunk_is_reported_from_its_header_and_not_stored():
    deframer = Deframer(100, chunked=True)
    assert read(deframer, b"\n#4294967295\n<rpc") == [Oversize(b"<rpc")]
    assert read(deframer, bytes(1 << 20)) == []
    assert deframer.unread_bytes == 0


def test_long_replies_go_in_16_kb_chunks():
    message = bytes(2 * CHUNK_BYTES + 1)
    assert frame(message, True) == chunked(message, [16384])
