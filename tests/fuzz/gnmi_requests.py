"""Fuzzes Get and Set: python -m tests.fuzz.gnmi_requests -max_total_time=60 (needs atheris).

An input is spliced into a valid request, since random bytes would seldom get past protobuf.
"""

import asyncio
import sys
from contextlib import suppress

import atheris
from google.protobuf.message import DecodeError
from pygnmi.spec.v080 import gnmi_pb2 as pb

with atheris.instrument_imports(include=["ddcos"]):
    from ddcos.config import DataError, Writer
    from ddcos.gnmi.errors import GnmiError
    from ddcos.gnmi.get import get
    from ddcos.gnmi.requests import decode_request
    from ddcos.gnmi.set import set_
    from tests.ddcos.gnmi.rig import ETH1, path, sample_store

LEAVES = ["text", "signed", "wide", "ratio", "flag", "marker", "blob", "either", "tags", "switch"]
PATHS = ["/", ETH1, "/routes/route", "/routes/route[prefix=a][metric=1]", *(f"/values/{n}" for n in LEAVES)]
DRY_RUN = {"registered_ext": {"id": 999, "msg": b'{"validate-only":true}'}}
loop = asyncio.new_event_loop()
store = loop.run_until_complete(sample_store())


async def serve(where, form, data):
    if form == 0:
        encoded = pb.GetRequest(path=[where]).SerializeToString() + data
        await get(store, decode_request(pb.GetRequest, encoded), True)
        return
    if form == 1:
        request = decode_request(pb.SetRequest, pb.SetRequest(prefix=where).SerializeToString() + data)
    else:
        value = pb.TypedValue(json_val=data) if form == 2 else pb.TypedValue.FromString(data)
        request = pb.SetRequest(update=[{"path": where, "val": value}])
    request.extension.add(**DRY_RUN)
    await set_(store, request, Writer("fuzz", "gnmi", 0))


def one_input(data):
    if len(data) > 1:
        with suppress(GnmiError, DataError, DecodeError):
            loop.run_until_complete(serve(path(PATHS[data[0] % len(PATHS)]), data[1] % 4, data[2:]))


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
