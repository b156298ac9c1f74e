"""Where the lab keeps its files, and how operator commands find the lab that is running."""

import fcntl
import json
import os
from pathlib import Path
from typing import Any

from ddcos.base.hostnames import Hostnames

LOCK_FILE = "lock"
INVENTORY_FILE = "inventory.json"


def lab_folder() -> Path:
    return Path(os.environ.get("DDCOS_LAB") or ".lab").absolute()


def is_running(folder: Path) -> bool:
    """A lab holds its lock for as long as it lives, so a lab that was killed leaves no false sign."""
    try:
        with (folder / LOCK_FILE).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False


def running_inventory() -> dict[str, Any] | None:
    """What `ddcos lab inventory --json` prints, or None when no lab is running."""
    folder = lab_folder()
    if not is_running(folder) or not (folder / INVENTORY_FILE).exists():
        return None
    inventory: dict[str, Any] = json.loads((folder / INVENTORY_FILE).read_text())
    return inventory


def lab_hostnames(inventory: dict[str, Any] | None) -> Hostnames:
    boxes = (inventory or {}).get("boxes", ())
    return Hostnames(
        {box["name"]: box["hostname"] for box in boxes if box.get("hostname") not in (None, box["name"])}
    )
