"""etcd is restored from a snapshot under a running controller."""

import asyncio
import contextlib

import httpx

from tests.agent.running import running_fabric
from tests.controller.etcd import running_etcd
from tests.controller.processes import running_daemon
from tests.controller.running import TINY, api_client, mtu, ok, plan, problem, with_mtu
from tests.support import eventually


async def test_controller_serves_what_the_store_now_has_and_revives_no_token(tmp_path):
    with running_etcd(tmp_path / "etcd", size=1) as etcd:
        async with (
            running_fabric(tmp_path, plan(TINY), configured=False) as fabric,
            running_daemon(tmp_path / "controller", *etcd.arguments("site"), "--lease", "2") as daemon,
            api_client(daemon.url, daemon.token) as api,
        ):
            ok(await api.put("boxes", json={name: box.inventory for name, box in fabric.boxes.items()}))
            ok(await api.put("intent", json=TINY))
            leaver = ok(await api.post("tokens", json={"name": "leaver", "role": "admin"}))["token"]
            await asyncio.to_thread(etcd.control, "snapshot", "save", tmp_path / "snapshot")
            ok(await api.put("intent", json=with_mtu(4200)))
            ok(await api.delete("tokens/leaver"))
            await asyncio.to_thread(etcd.restore, tmp_path / "snapshot")

            async def went_back():
                with contextlib.suppress(httpx.TransportError):
                    return (await api.get("intent")).json() == TINY and "not in the history" in daemon.log

            await eventually(went_back)
            async with api_client(daemon.url, leaver) as revived:
                assert "suspended" in problem(await revived.get("intent"), 401)
            assert mtu(fabric.boxes["ncp-1-1"]) == 4200 and not ok(await api.get("drift"))["ok"]
            assert ok(await api.put("intent?overwrite=true", json=with_mtu(5000)))["revision"] == 3
            assert "Traceback" not in daemon.log
