"""Whatever a release has stored or sent, this version opens whole."""

import asyncio
import contextlib
import json
import socket

import httpx
import pytest

from ddcos_agent.core.inband import wire
from ddcos_controller.inventory import Inventory
from ddcos_controller.store import StoreSettings, open_store
from ddcos_controller.store.watch_cache import WatchCache
from tests.compatibility import edited, inband, site, stored
from tests.compatibility.stored import RELEASES, lacks
from tests.controller.etcd import running_etcd
from tests.controller.processes import running_daemon
from tests.controller.running import ok, running_controller
from tests.lab.direct import DirectLab
from tests.support import wait_until

_PORTS = ("netconf_port", "gnmi_port", "metrics_port")
_NUMBER = (int, float)
_FIXED_FIELDS = {
    "plan intent.json": {
        **dict.fromkeys(("ncp", "ncf", "spine", "host_ports", "fabric_cables", "voqs_per_ncp"), int),
        "speedup": _NUMBER,
    },
    "lab inventory": {
        "controller": dict.fromkeys(("url", "token", "read_token"), str),
        **dict.fromkeys(("username", "password", "ca", "client_cert", "client_key"), str),
        "pids": [int],
        "boxes": [{**dict.fromkeys(("name", "role", "serial", "host"), str), **dict.fromkeys(_PORTS, int)}],
    },
    "lab tables ncp-1-1": {
        "ncp-1-1": {"reachability": {"ncp-1-2": [str]}, "system_ports": int, "voqs": int, "writes": int}
    },
    "lab ping ncp-1-1:eth1 ncp-1-2:eth1": {"sent": int, "received": int, "cells": {"fab3": int}},
    "lab swap ncp-1-1:fab1 ncp-1-1:fab2": {},
    "lab wait": {"convergence_s": _NUMBER},
    "cables check": {"ok": bool, "findings": [{"ends": [str], "fix": str}]},
    "status": {
        **dict.fromkeys(("revision", "boxes_up", "boxes_total", "links_up", "links_total"), int),
        "alarms": [dict.fromkeys(("kind", "resource", "text"), str)],
    },
    "diagnose": {"findings": [{"resource": str, "cause": str}]},
    "verify": {"ok": bool, "findings": list},
    **{f"show {view}": [dict] for view in ("boxes", "ports", "links", "reachability", "voqs", "qos")},
    **{f"show {view}": [dict] for view in ("neighbors", "routes")},
    "drain ncp-1-2:fab3 --dry-run": {"worst_pair_ratio": _NUMBER},
    "apply intent.json --prune --dry-run": {"revision": int, "changed": [str]},
}
"""Of `--json`, in an order that gives each list a member. The routes' fields are in the REST snapshot."""


def _move_to_free_ports(lab):
    """The recorded ports may belong to another program by now, and the controller must not call those."""
    record = json.loads((lab / "lab.json").read_text())
    with contextlib.ExitStack() as sockets:

        def free_port():
            return sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]

        ports = {name: {port: free_port() for port in _PORTS} for name in record["boxes"]}
    boxes = {name: box | ports[name] for name, box in record["boxes"].items()}
    (lab / "lab.json").write_text(json.dumps(record | {"controller_port": 0, "boxes": boxes}))
    return asyncio.run(_tell_the_store(StoreSettings(), lab / "controller", ports))


async def _tell_the_store(settings, folder, ports):
    store = await open_store(settings, folder)
    inventory = Inventory(cache := WatchCache(store))
    await cache.sync()
    entries = {name: inventory.box(name).model_copy(update=ports[name]) for name in ports}
    await inventory.put(entries)
    await store.close()
    return {name: json.loads(entry.model_dump_json()) for name, entry in entries.items()}


def _restore(folder, backup, passphrase, entries):
    async def run():
        async with running_controller(folder) as controller:
            api = controller.api
            ok(await api.put("boxes", json=entries))
            headers = {"Backup-Passphrase": passphrase} if passphrase else {}
            restored = ok(await api.post("restore", content=backup.read_bytes(), headers=headers))
            with httpx.Client(base_url=api.base_url, headers=api.headers, trust_env=False) as client:
                return restored, await asyncio.to_thread(stored.controller_holds, client)

    return asyncio.run(run())


def _misfits(shape, value, place):
    if isinstance(shape, dict) and isinstance(value, dict):
        return [each for key in shape for each in _misfits(shape[key], value.get(key), f"{place} {key}")]
    if isinstance(shape, list) and isinstance(value, list) and value:
        return _misfits(shape[0], value[0], place)
    fits = not isinstance(shape, dict | list) and isinstance(value, shape)
    return [] if fits else [f"{place} is {value!r}"]


def _check_fields(lab, command, shape):
    def misfits():
        return _misfits(shape, lab.json(*command.split(), check=False), command)

    try:
        wait_until(lambda: not misfits())  # alarms and findings take a moment
    except AssertionError:
        assert misfits() == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_lab_resumes_and_its_backups_restore_with_all_that_they_held(release, tmp_path, monkeypatch):
    held, lab = stored.unpack(release, tmp_path), DirectLab(tmp_path / "lab")
    assert held["history"]["alarms"] and held["history"]["symptoms"]
    assert lacks(held["history"], stored.history_holds(lab.folder)) == []
    entries = _move_to_free_ports(lab.folder)
    try:
        lab.ddcos("lab", "up", "--detach")
        assert lacks(held["boxes"], stored.boxes_hold(lab.inventory)) == []
        with lab.api() as api:
            api.get("status", headers={"Authorization": f"Bearer {held['token']}"}).raise_for_status()
            assert lacks(held["controller"], stored.controller_holds(api)) == []
        lab.ddcos("verify")
        lab.ddcos("drift")
        if release == RELEASES[-1]:  # here, since starting a lab costs more than all the rest
            monkeypatch.chdir(tmp_path)
            for command, shape in _FIXED_FIELDS.items():
                _check_fields(lab, command, shape)
        lab.ddcos("lab", "stop", "controller")
        # A new controller keeps its own two tokens, and suspends the others that it restores.
        held["controller"]["tokens"] = [
            {"name": each["name"]} if each["name"] in ("admin", "read") else each | {"suspended": True}
            for each in held["controller"]["tokens"]
        ]
        backups = {file.stem: file for file in tmp_path.glob("*.backup")}
        assert "sealed" in backups
        for name, backup in backups.items():  # 0.1.0 could also write a plain one
            passphrase = stored.PASSPHRASE if name == "sealed" else None
            restored, holds = _restore(tmp_path / name, backup, passphrase, entries)
            assert (restored["boxes"], restored["adopted"], restored["drift"]) == (3, 3, [])
            assert lacks(held["controller"], holds) == []
    finally:
        lab.ddcos("lab", "down")


@pytest.mark.parametrize("release", site.RELEASES, ids=lambda release: release.name)
def test_a_site_resumes_with_its_border_its_secrets_its_logs_and_a_running_job(release, tmp_path):
    held, lab = stored.unpack(release, tmp_path, site.ARCHIVE), DirectLab(tmp_path / "lab")
    assert held["jobs"] and held["secrets"] and held["log"]
    _move_to_free_ports(lab.folder)

    def answers(target):
        return lab.json("lab", "ping", "gpu-003:nic0", target, "--count", 1, check=False)["received"]

    async def log_in():
        async with stored.gnmi(lab.inventory | site.LOGIN, lab.inventory["boxes"][0]) as client:
            return await client.get("/system/hostname")

    try:
        lab.ddcos("lab", "up", "--detach")
        assert lacks(held, site.holds(lab)) == []
        lab.ddcos("drift")
        assert "ams1-" in str(asyncio.run(log_in()))
        assert list(map(answers, ("gpu-004:nic1", "store-1", "gpu-005:nic0"))) == [1, 1, 0]
        lab.ddcos("allocation", "end", site.JOB)
        lab.ddcos("lab", "announce", "edge-1", "0.0.0.0/0")
        lab.ddcos("lab", "wait")
        assert list(map(answers, ("gpu-005:nic0", "198.51.100.7"))) == [1, 1]
    finally:
        lab.ddcos("lab", "down")


_SMALL_EDITS = [
    "drain of ncp-1-2:fab2",
    "mtu of ncp-1-1:eth3",
    "route 10.99.0.0/24 in tenant job7",
    "tenant job7",
]


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_the_next_apply_keeps_what_small_edits_made_in_a_lab(release, tmp_path):
    held, lab = stored.unpack(release, tmp_path, edited.ARCHIVE), DirectLab(tmp_path / "lab")
    _move_to_free_ports(lab.folder)
    try:
        lab.ddcos("lab", "up", "--detach")
        with lab.api() as api:
            assert lacks(held, stored.controller_holds(api)) == []
        outcome = lab.json("apply", tmp_path / "fabric.json")
        assert (outcome["changed"], outcome["kept"]) == ([], _SMALL_EDITS)
        (tmp_path / "less.json").write_text(json.dumps(edited.FILE | {"tenants": [], "routes": []}))
        assert lab.json("apply", tmp_path / "less.json")["kept"] == _SMALL_EDITS
        assert [tenant["name"] for tenant in lab.json("tenant", "list")] == ["job7"]
        pings = [
            lab.json("lab", "ping", f"ncp-1-1:eth{n}", "ncp-1-2:eth6", "--count", 1, check=False)
            for n in (5, 9)
        ]
        assert [ping["received"] for ping in pings] == [1, 0]
    finally:
        lab.ddcos("lab", "down")
    password = json.loads((lab.folder / "lab.json").read_text())["password"].encode()
    assert not any(password in file.read_bytes() for file in (lab.folder / "controller").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
async def test_a_snapshot_of_etcd_opens_with_all_that_it_held(release, tmp_path):
    held, folder = stored.unpack(release, tmp_path, edited.ARCHIVE), tmp_path / "replica"
    with running_etcd(tmp_path / "etcd", size=1) as etcd, socket.socket() as closed:
        await asyncio.to_thread(etcd.restore, tmp_path / "etcd.snapshot")
        # The recorded ports may belong to another program by now. Nothing listens on this one.
        closed.bind(("127.0.0.1", 0))
        ports = dict.fromkeys(_PORTS, closed.getsockname()[1])
        moved = await _tell_the_store(etcd.settings("site"), folder, dict.fromkeys(held["serials"], ports))
        assert moved["ncp-1-1"]["password"].encode() not in etcd.control("get", "--prefix", "/site/")
        async with running_daemon(folder, *etcd.arguments("site")) as daemon:
            login = {"Authorization": f"Bearer {daemon.token}"}
            with httpx.Client(base_url=f"{daemon.url}/api/v1", headers=login, trust_env=False) as api:
                held["tokens"] = [{"name": token["name"]} for token in held["tokens"]]
                assert lacks(held, stored.controller_holds(api)) == []
                assert ok(api.post("diff", json=edited.FILE))["kept"] == _SMALL_EDITS


def heard(release):
    return json.loads((release / "heard.json").read_text())


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_an_agent_learns_the_same_from_the_messages_of_a_release(release):
    recording = heard(release)
    learned, meant, refusals = inband.play(recording)
    assert refusals == {}
    assert lacks([message["means"] for message in recording["heard"]], meant) == []
    assert lacks(recording["learned"], learned) == []


def test_every_kind_of_message_is_recorded():
    kinds = {message["means"]["kind"] for release in RELEASES for message in heard(release)["heard"]}
    assert kinds == {kind.__struct_config__.tag for kind in wire.AgentMessage.__subclasses__()}


def test_an_agent_that_cannot_read_the_messages_is_found_out(monkeypatch):
    monkeypatch.setattr(wire, "VERSION", 200)
    recording = heard(RELEASES[-1])
    learned, _, refusals = inband.play(recording)
    assert "unknown-version" in refusals
    assert all(lacks(recording["learned"][part], learned[part]) for part in learned)


def test_only_new_keys_pass_for_the_same_data():
    recorded = {"a": [{"b": 1}], "c": "d"}
    assert lacks(recorded, {"a": [{"b": 1, "new": 2}], "c": "d", "new": 3}) == []
    assert lacks(recorded, {"a": [{"b": 2}]}) == ["/a/0/b was 1, and is 2", "/c is gone"]
    assert lacks(recorded, {"a": [], "c": "d"}) == ["/a was [{'b': 1}], and is []"]
