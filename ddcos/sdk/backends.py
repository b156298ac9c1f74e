"""Opens a chip by URL: the only place that names back ends. Each is imported when it is asked for."""

from importlib import import_module

from ddcos.errors import BadInput
from ddcos.sdk.chip import Chip

_MODULES = {
    "unix": "ddcos.sdk.remote.client",
    "tcp": "ddcos.sdk.remote.client",
}
"""By URL scheme. Each has `async def connect(url) -> Chip`."""


async def open_chip(url: str) -> Chip:
    """Raises `BadInput` for a URL that cannot work, and `ChipUnavailable` while the chip does not answer."""
    scheme, separator, _ = url.partition("://")
    if not separator or scheme not in _MODULES:
        schemes = ", ".join(f"{each}://" for each in _MODULES)
        raise BadInput(f"no back end serves the chip URL {url!r}; begin it with one of {schemes}")
    chip: Chip = await import_module(_MODULES[scheme]).connect(url)
    return chip
