"""Fuzzes the gNMI path parser: python -m tests.fuzz.gnmi_path -max_total_time=60 (needs atheris)."""

import sys

import atheris

with atheris.instrument_imports(include=["ddcos"]):
    from ddcos.gnmi.errors import GnmiError
    from ddcos.gnmi.path import parse_path
    from ddcos.gnmi.reader import patterns_of
    from tests.ddcos.gnmi.rig import schema

# Bytes above 127 stand for whole names, so that the fuzzer gets into the schema.
WORDS = [
    "interfaces",
    "interface",
    "name",
    "state",
    "routes",
    "route",
    "metric",
    "...",
    "openconfig",
    "sample",
]


def one_input(data):
    text = "".join(chr(byte) if byte < 128 else WORDS[byte % len(WORDS)] for byte in data)
    try:
        path = parse_path(text)
    except GnmiError:
        return
    assert parse_path(str(path)) == path
    try:
        patterns = patterns_of(schema(), path)
    except GnmiError:
        return
    assert len(set(patterns)) == len(patterns)


if __name__ == "__main__":
    schema()
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
