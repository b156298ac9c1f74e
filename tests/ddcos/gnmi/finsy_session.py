"""Drives a box with finsy's client and its generated stubs, and prints what it read.

It is a program of its own because finsy and pygnmi cannot share a process.
"""

import asyncio
import json
import sys
from pathlib import Path

import grpc
from finsy import GNMIClient, GNMIPath
from finsy.proto import gnmi, gnmi_grpc

ETH1 = GNMIPath("interfaces/interface[name=eth1]")
DESCRIPTION = ETH1 / "description"


async def session(address, ca, username, password):
    login = (("username", username), ("password", password))
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(Path(ca).read_bytes()),
        grpc.metadata_call_credentials(lambda _, give: give(login, None)),
    )
    async with grpc.aio.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
        client, stub = GNMIClient(address), gnmi_grpc.gNMIStub(channel)
        await client.open(channel=channel)
        await client.set(update=[(DESCRIPTION, "first")])
        subscription = client.subscribe()
        subscription.on_change(DESCRIPTION)
        streamed = [update.value async for update in subscription.synchronize()]
        updates = subscription.updates()

        async def step(action, parameters, **edits):
            await stub.Set(gnmi.SetRequest(extension=[{"commit": {"id": "a", action: parameters}}], **edits))

        trial = [{"path": DESCRIPTION.path, "val": {"string_val": "on trial"}}]
        await step("commit", {}, union_replace=trial)
        streamed.append((await anext(updates)).value)
        await step("set_rollback_duration", {"rollback_duration": {"nanos": 1000}})
        streamed.append((await anext(updates)).value)
        subscription.cancel()
        await step("commit", {"rollback_duration": {"seconds": 60}}, update=trial)
        await step("confirm", {})
        shallow = await stub.Get(gnmi.GetRequest(path=[ETH1.path], extension=[{"depth": {"level": 1}}]))
        return {
            "version": (await client.capabilities()).gNMI_version,
            "streamed": [json.loads(value) for value in streamed],
            "kept": (await client.get(DESCRIPTION))[0].value,
            "shallow": json.loads(shallow.notification[0].update[0].val.json_val),
        }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(asyncio.wait_for(session(*sys.argv[1:]), 120))))
