"""The lab's folder: its lock, what it remembers between runs, and the credentials that it generates."""

import fcntl
import json
import os
import re
import time
from pathlib import Path
from typing import Any

import msgspec

from ddcos.base.errors import BadInput, Refused
from ddcos.labfolder import LOCK_FILE
from ddcos.security.files import write_private

FORMAT = 1
HOST = "127.0.0.1"
USERNAME = "admin"
LOG_FILE = "lab.log"
_RECORD_FILE = "lab.json"
_PREVIOUS = "previous"
_LOCK_WAIT_S = 1.0


def lab_serial(switch_id: int) -> str:
    return f"LAB{switch_id:05d}"


class BoxRecord(msgspec.Struct):
    serial: str
    netconf_port: int = 0
    gnmi_port: int = 0
    metrics_port: int = 0


class LabRecord(msgspec.Struct):
    format: int
    intent: dict[str, Any]
    """What the hardware was built for. The controller keeps the intent that is in force."""
    password: str
    applied: bool = False
    """Whether the controller has been given this intent."""
    controller_port: int = 0
    boxes: dict[str, BoxRecord] = {}


class LabFolder:
    """Holding one of these means holding the folder's lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.controller = path / "controller"
        self.boxes = path / "boxes"
        self.pki = path / "pki"
        self.log = path / LOG_FILE
        self._lock = os.open(path / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
        # A command that asks whether a lab is running holds the lock for an instant.
        deadline = time.monotonic() + _LOCK_WAIT_S
        while not self._try_lock():
            if time.monotonic() > deadline:
                raise Refused(
                    f"a lab is already running in {path}; stop it with 'ddcos lab down', "
                    "or set DDCOS_LAB to another folder to run a second one"
                )
            time.sleep(0.02)

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def box(self, name: str) -> Path:
        return self.boxes / name

    def load(self) -> LabRecord | None:
        path = self.path / _RECORD_FILE
        remedy = "restore it from a copy, or set DDCOS_LAB to a new folder"
        if not path.exists():
            if self.boxes.exists() or self.controller.exists():
                raise BadInput(f"{path} is missing, though a lab has run here; {remedy}")
            return None
        try:
            document = json.loads(path.read_bytes())
            if document["format"] > FORMAT:
                raise Refused(f"{path} was written by a newer ddcos; upgrade, or set DDCOS_LAB elsewhere")
            return msgspec.convert(document, LabRecord)
        except (ValueError, KeyError, TypeError) as error:
            raise BadInput(f"{path} is damaged ({error}); {remedy}") from None

    def save(self, record: LabRecord) -> None:
        write_private(self.path / _RECORD_FILE, msgspec.json.encode(record))

    def log_size(self) -> int:
        return self.log.stat().st_size if self.log.exists() else 0

    def last_error(self, since: int) -> str:
        """What a child process that could not start wrote to the log after it had this size."""
        text = self.log.read_bytes()[since:].decode(errors="replace") if self.log.exists() else ""
        found = re.findall(r"^error: (.*)", text, re.MULTILINE)
        return found[-1] if found else f"{self.log} says why"

    def set_aside(self, name: str) -> Path:
        """Moves the lab to a folder of its own, from which it can be resumed, to make room for another."""
        number = 1
        while (target := self.path / _PREVIOUS / f"{name}-{number}").exists():
            number += 1
        target.mkdir(mode=0o700, parents=True)
        (target / LOCK_FILE).touch(0o600)
        for part in (self.boxes, self.controller, self.pki, self.path / _RECORD_FILE):
            if part.exists():
                part.rename(target / part.name)
        return target


def create(path: Path) -> None:
    """Makes the folder, but never takes over one that holds something else."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (path / LOCK_FILE).exists() and any(path.iterdir()):
            raise BadInput(f"{path} is not empty and is not a lab's folder; set DDCOS_LAB to a new folder")
        (path / LOCK_FILE).touch(0o600)
    except OSError as error:
        raise BadInput(f"cannot use {path} for the lab: {error.strerror}; set DDCOS_LAB elsewhere") from None
