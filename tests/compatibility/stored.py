"""What a release leaves on disk, made by running it: a lab's folder, a backup, and what they hold."""

import asyncio
import datetime
import io
import json
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import msgspec

from ddcos.gnmi.client import GnmiClient
from ddcos.labfolder import INVENTORY_FILE
from ddcos.security import pki
from ddcos.security.files import write_private
from ddcos_controller.telemetry.history import History
from ddcos_lab.state.folder import HOST, LOG_FILE, create
from tests.lab.direct import direct_lab
from tests.support import wait_until

STORED = Path(__file__).parent / "stored"
RELEASES = sorted(STORED.glob("*"))
PASSPHRASE = "a passphrase that only tests use"
_INTENT = {
    "name": "stored",
    "topology": {
        "ncp": {"platform": "ncp-36x200g", "per-pod": 2, "links-per-ncf": 4},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 1},
        "min-capacity": 0.25,
    },
    "hosts": {"ipv4-pool": "10.64.0.0/14", "ipv6-pool": "fd00:64::/48"},
    "qos": {"profile": "moe", "classes": [{"name": "storage", "ecn-max-percent": 10}]},
    "ports": [
        {"select": "ncp-1-2:eth36", "breakout": "2x100g"},
        {"select": "ncp-1-1:eth1", "speed": "100g", "cable-length-m": 7.5, "host": "gpu-001:nic0"},
    ],
    "tenants": [{"name": "red", "ports": ["ncp-1-[1-2]:eth[9-10]"]}],
    "routes": [{"prefix": "10.99.0.0/24", "via": "ncp-1-2:eth1"}],
    "timers": {"grace-s": 90},
}
_ROUTES = ("intent", "history", "history/1", "tokens", "tenants", "routes", "ztp/settings")
_DIRECT_EDITS = [
    ("/interfaces/interface[name=eth2]", {"description": "set on the box: größer"}),
    (
        "/system/authentication/user[name=noc]",
        {"password": "$0$a password that only tests use", "ddcos-system:role": "read-only"},
    ),
]
_CENTURY_DAYS = 36_500
_OF_ONE_RUN = (LOG_FILE, INVENTORY_FILE, "control.json", "url")


def lacks(recorded, found, place=""):
    """Where `found` differs from `recorded`. It may have more keys, as a later release's answers will."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        return [
            difference
            for key, value in recorded.items()
            for difference in (
                lacks(value, found[key], f"{place}/{key}") if key in found else [f"{place}/{key} is gone"]
            )
        ]
    if isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        pairs = enumerate(zip(recorded, found, strict=True))
        return [difference for index, pair in pairs for difference in lacks(*pair, f"{place}/{index}")]
    return [] if recorded == found else [f"{place} was {recorded!r}, and is {found!r}"]


def controller_holds(api):
    """What a backup keeps too, but for the inventory, whose ports change."""

    def get(route):
        return api.get(route).raise_for_status().json()

    serials = {box["name"]: box["serial"] for box in get("ztp/status")["boxes"]}
    audit = {f"{entry['time']} {entry['action']}": entry for entry in get("audit?limit=1000")}
    return {route: get(route) for route in _ROUTES} | {"serials": serials, "audit": audit}


def gnmi(inventory, box):
    login = {key: inventory[key] for key in ("username", "password")}
    return GnmiClient(box["host"], box["gnmi_port"], ca=Path(inventory["ca"]).read_bytes(), **login)


def boxes_hold(inventory):
    async def read(box):
        async with gnmi(inventory, box) as client:
            audit = (await client.get("/ddcos-system:audit"))["ddcos-system:entry"]
            return {
                "configuration": await client.get(data_type="config"),
                "audit": {str(entry["sequence"]): entry for entry in audit},
            }

    return {box["name"]: asyncio.run(read(box)) for box in inventory["boxes"]}


def history_holds(folder):
    """Read from the file, since a controller would at once prune what is so old."""
    history = History(folder / "controller" / "history.db", 0)
    try:
        held = {"alarms": history.cleared(0), "symptoms": list(history.windows(0))}
    finally:
        history.close(0)
    return json.loads(msgspec.json.encode(held))


def unpack(release, folder, name="data.tar.xz"):
    """Gives `folder` the lab and the backups, and returns what they hold."""
    with tarfile.open(release / name) as archive:
        for member in archive:
            write_private(folder / member.name, archive.extractfile(member).read())
    return json.loads((folder / "held.json").read_text())


def record(release):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        held = _run_lab(folder)
        pack(folder, held | {"history": history_holds(folder / "lab")}, release / "data.tar.xz")


def prepare_lab(folder):
    create(folder / "lab")
    with _ageless():
        pki.Authority.open(folder / "lab" / "pki")


def pack(folder, held, target):
    """The reverse of `unpack`, once the folder's lab has stopped."""
    _outlast(folder / "lab")
    _forget_the_host(folder / "lab" / "controller" / "controller.db")
    (folder / "held.json").write_text(json.dumps(held))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(target, "w:xz") as archive:
        for file in sorted(folder.rglob("*")):
            if file.is_file() and file.name not in _OF_ONE_RUN:
                _archive(archive, file, folder)


def _archive(archive, file, folder):
    """Without owners, times or anything else of the machine that records."""
    data, member = file.read_bytes(), tarfile.TarInfo(str(file.relative_to(folder)))
    assert bytes(folder) not in data, f"{member.name} names the folder that it was made in"
    member.size, member.mode = len(data), 0o600
    archive.addfile(member, io.BytesIO(data))


def _ageless():
    return mock.patch.object(pki, "_LIFETIME", datetime.timedelta(days=_CENTURY_DAYS))


def _outlast(lab):
    """Gives the boxes certificates that will not expire under the tests."""
    with _ageless():
        for box in (lab / "boxes").iterdir():
            credential = pki.Authority.open(lab / "pki").issue_server(box.name, [HOST, "localhost"])
            credential.save(box / "tls.crt", box / "tls.key")


def _forget_the_host(store):
    """A leader is named after its machine."""
    with closing(sqlite3.connect(store, isolation_level=None)) as database:
        assert database.execute("DELETE FROM entry WHERE key = 'live/leader/name'").rowcount
        database.execute("VACUUM")


def _run_lab(folder):
    prepare_lab(folder)
    (folder / "intent.json").write_text(json.dumps(_INTENT))
    (folder / "passphrase").write_text(PASSPHRASE)
    with direct_lab(folder / "lab", folder / "intent.json") as lab, lab.api() as api:
        inventory = lab.inventory

        async def edit_directly():
            async with gnmi(inventory, inventory["boxes"][0]) as client:
                await client.set(update=_DIRECT_EDITS)

        asyncio.run(edit_directly())
        lab.ddcos("port", "set", "ncp-1-1:eth3", "mtu=4200")
        lab.ddcos("rotate-key")
        lab.ddcos("drain", "ncp-1-2:fab4")
        token = api.post("tokens", json={"name": "prometheus"}).raise_for_status().json()["token"]
        lab.ddcos("ztp", "user", "noc", "--password-file", folder / "passphrase")
        serials = "serial,name\n000417,ncp-1-3\n"
        api.post("ztp/import?ahead=true", content=serials).raise_for_status()
        lab.ddcos("lab", "cut", "ncp-1-1:fab1")
        wait_until(lambda: lab.json("status")["alarms"])
        lab.ddcos("lab", "mend", "ncp-1-1:fab1")
        wait_until(lambda: not lab.json("status")["alarms"])
        lab.ddcos("lab", "flow", "ncp-1-1:eth4", "ncp-1-2:eth4", "--dscp", 0, "--packets", 10)
        wait_until(lambda: history_holds(lab.folder)["symptoms"])
        held = {"controller": controller_holds(api), "boxes": boxes_hold(inventory), "token": token}
        lab.ddcos("backup", folder / "sealed.backup", "--passphrase-file", folder / "passphrase")
    return held
