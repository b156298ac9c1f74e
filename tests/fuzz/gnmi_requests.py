"""Fuzzes Get and Set: python -m tests.fuzz.gnmi_requests -max_total_time=60 (needs atheris).

An input is spliced into a valid request, since random bytes would seldom get past protobuf.
"""

import asyncio
import sys
from contextlib import suppress

import atheris
from google.protobuf.message import DecodeError

with atheris.instrument_imports(include=["ddcos"]):
    from ddcos.config import DataError, Writer
    from ddcos.gnmi.errors import GnmiError
    from ddcos.gnmi.get import get
    from ddcos.gnmi.requests import decode_request
    from ddcos.gnmi.set import set_
    from ddcos.gnmi.stubs import gnmi_ext_pb2
    from ddcos.gnmi.stubs import gnmi_pb2 as pb
    from tests.ddcos.gnmi.rig import ETH1, path, sample_store

LEAVES = ["text", "signed", "wide", "ratio", "flag", "marker", "blob", "either", "tags", "switch"]
PATHS = [
    *("/", ETH1, "/routes/route", "/routes/route[prefix=a][metric=1]"),
    *("/shelf", "/shelf/crate", "/shelf/crate[name=a]", "/shelf/lamp", "/shelf/candle", "/shelf/alarm"),
    *(f"/values/{name}" for name in LEAVES),
]
DRY_RUN = {"registered_ext": {"id": 999, "msg": b'{"validate-only":true}'}}
WRITER = Writer("fuzz", "gnmi", 0)
loop = asyncio.new_event_loop()
store = loop.run_until_complete(sample_store())


def path_for(byte):
    return path(PATHS[byte % len(PATHS)])


async def dry_run(request):
    request.extension.add(**DRY_RUN)
    await set_(store, request, WRITER)


async def raw_get(where, data):
    await get(
        store, decode_request(pb.GetRequest, pb.GetRequest(path=[where]).SerializeToString() + data), True
    )


async def shallow_get(where, data):
    await raw_get(
        where, pb.GetRequest(extension=[{"depth": {"level": data[0]}}]).SerializeToString() + data[1:]
    )


async def raw_set(where, data):
    await dry_run(decode_request(pb.SetRequest, pb.SetRequest(prefix=where).SerializeToString() + data))


async def json_value(where, data):
    await dry_run(pb.SetRequest(update=[{"path": where, "val": {"json_val": data}}]))


async def typed_value(where, data):
    await dry_run(pb.SetRequest(update=[{"path": where, "val": pb.TypedValue.FromString(data)}]))


async def union(_, data):
    """Each line is a byte that picks a path, and then its value."""
    parts = [{"path": path_for(line[0]), "val": {"json_val": line[1:]}} for line in data.split(b"\n") if line]
    await dry_run(pb.SetRequest(union_replace=parts))


async def commit_steps(_, data):
    """Each line is a step. Whatever they are, a cancel must leave no commit pending."""
    for line in data.split(b"\n"):
        with suppress(GnmiError, DataError, DecodeError):
            commit = gnmi_ext_pb2.Commit.FromString(line)
            commit.id = commit.id or "a"
            await set_(store, pb.SetRequest(extension=[{"commit": commit}]), WRITER)
    if store.pending:
        with suppress(DataError):  # its deadline may come first
            await store.cancel_commit(WRITER, store.pending.persist)
    assert store.pending is None


FORMS = [raw_get, shallow_get, raw_set, json_value, typed_value, union, commit_steps]


def one_input(data):
    if len(data) > 2:
        with suppress(GnmiError, DataError, DecodeError):
            loop.run_until_complete(FORMS[data[1] % len(FORMS)](path_for(data[0]), data[2:]))


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
