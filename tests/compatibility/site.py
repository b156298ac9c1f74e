"""What a release stores of the example site in use: a border, a secret, a running job and the logs."""

import io
import tempfile
from pathlib import Path
from unittest import mock

import yaml

from tests.compatibility import stored
from tests.lab.direct import direct_lab
from tests.support import REPO

ARCHIVE = "site.tar.xz"
RELEASES = [release for release in stored.RELEASES if (release / ARCHIVE).exists()]
JOB = "4711"
LOGIN = {"username": "noc", "password": "a password that only tests use"}


def holds(lab):
    with lab.api() as api:
        return {
            "controller": stored.controller_holds(api),
            "boxes": stored.boxes_hold(lab.inventory),
            "jobs": lab.json("allocation", "list"),
            "secrets": lab.json("secret", "list"),
            "log": {f"{event['box']} {event['sequence']}": event for event in lab.json("log")},
        }


def record(release):
    intent = yaml.safe_load((REPO / "examples" / "site.yaml").read_text())
    intent["system"]["users"] = [{"name": LOGIN["username"], "secret": "noc-password"}]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stored.prepare_lab(folder)
        with direct_lab(folder / "lab", REPO / "examples" / "site.yaml") as lab, lab.api() as api:
            with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(LOGIN["password"].encode()))):
                lab.ddcos("secret", "set", "noc-password")
            api.put("intent", json=intent).raise_for_status()
            lab.ddcos(
                "allocation", "start", JOB, "--hosts", "gpu-[003-004]", "--isolate", "--uses", "storage"
            )
            held = holds(lab)
        stored.pack(folder, held, release / ARCHIVE)
