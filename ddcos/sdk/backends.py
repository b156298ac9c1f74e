"""Opens a chip by URL: the only place that names back ends. Each is imported when it is asked for."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from importlib import import_module

from ddcos.base.errors import BadInput
from ddcos.sdk.chip import Chip
from ddcos.sdk.survey import CheckLine

_MODULES = {
    "unix": "ddcos.sdk.remote.client",
    "tcp": "ddcos.sdk.remote.client",
    "syncd": "ddcos.sdk.syncd.backend",
}
"""By URL scheme. Each has `async def connect(url) -> Chip`."""

_PATIENT = frozenset({"syncd"})
"""These describe their chip without reaching it, and their `connect` takes `patient`."""

_SURVEYS = {"syncd": "ddcos.sdk.syncd.survey"}
"""Each has `async def survey(url) -> list[Finding]`."""


def _scheme(url: str) -> str:
    scheme, separator, _ = url.partition("://")
    if not separator or scheme not in _MODULES:
        schemes = ", ".join(f"{each}://" for each in _MODULES)
        raise BadInput(f"no back end serves the chip URL {url!r}; begin it with one of {schemes}")
    return scheme


async def open_chip(url: str, patient: bool = False) -> Chip:
    """Raises `BadInput` for a URL that cannot work, and `ChipUnavailable` while the chip does not answer.

    With `patient`, a back end that can do so gives a session that begins with `ChipLost` instead.
    """
    scheme = _scheme(url)
    options = {"patient": patient} if scheme in _PATIENT else {}
    chip: Chip = await import_module(_MODULES[scheme]).connect(url, **options)
    return chip


async def open_chips(urls: Sequence[str], patient: bool = False) -> list[Chip]:
    """All the chips of one box, or none."""
    if len(set(urls)) < len(urls):
        raise BadInput("one chip's URL is given twice; each chip has a URL of its own")
    async with AsyncExitStack() as opened:
        chips = []
        for url in urls:
            chips.append(chip := await open_chip(url, patient))
            opened.push_async_callback(chip.close)
        opened.pop_all()
    return chips


async def survey_chip(url: str) -> list[CheckLine]:
    """What the back end offers. It writes nothing, and leaves a running agent alone."""
    scheme = _scheme(url)
    if scheme not in _SURVEYS:
        raise BadInput(
            f"a {scheme}:// chip cannot be checked without ending its agent's session; give a syncd:// URL"
        )
    findings: list[CheckLine] = await import_module(_SURVEYS[scheme]).survey(url)
    return findings
