"""How `lab up` was asked to run the lab."""

from typing import Any

import msgspec


class LabOptions(msgspec.Struct, frozen=True):
    intent: dict[str, Any] | None = None
    """None resumes the lab in the folder, or starts the small default fabric."""
    own_process: tuple[str, ...] = ()
    """Selectors of the boxes whose agents each get a process."""
    learning: bool = False
    rate_scale: float = 1.0
    driver: str = "gnmi"
    ztp: bool = False
    """Boxes that the folder does not have yet boot blank."""
    repair: bool = False
    """Damaged files are set aside, and what is missing is made again."""
