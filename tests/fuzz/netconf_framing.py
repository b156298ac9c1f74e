"""Fuzzes RFC 6242 framing. Needs atheris: python -m tests.fuzz.netconf_framing -max_total_time=60"""

import sys

import atheris

with atheris.instrument_imports(include=["ddcos"]):
    from ddcos.netconf.framing import Deframer, FramingError, Oversize

MAX_BYTES = 64


def read(stream, chunked, read_bytes):
    deframer, found = Deframer(MAX_BYTES, chunked), []
    try:
        for at in range(0, len(stream), read_bytes):
            deframer.feed(stream[at : at + read_bytes])
            for message in iter(deframer.next, None):
                assert isinstance(message, Oversize) or len(message) <= MAX_BYTES
                found.append("too big" if isinstance(message, Oversize) else message)
            assert deframer.unread_bytes <= len(b"\n#4294967295")
    except FramingError:
        found.append("broken")
    return found


def check(data):
    if len(data) > 2:
        chunked, stream = (None, True, False)[data[0] % 3], data[2:]
        assert read(stream, chunked, data[1] % 16 + 1) == read(stream, chunked, len(stream))


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-timeout=5"], check)
    atheris.Fuzz()
