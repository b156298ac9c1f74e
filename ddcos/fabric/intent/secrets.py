"""Where an intent names secrets."""

from collections.abc import Iterator

from ddcos.fabric.intent.model import Intent

_SECTIONS = {"system", "bgp"}


def named_secrets(intent: Intent) -> dict[str, str]:
    """Each secret's name, with the first key that gives it, such as `bgp.peers[2].secret`."""
    found: dict[str, str] = {}
    for name, key in _walk(intent.model_dump(mode="json", by_alias=True, include=_SECTIONS), ""):
        found.setdefault(name, key.removeprefix("."))
    return found


def _walk(value: object, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _walk(inner, f"{key}.{name}")
    elif isinstance(value, list):
        for position, inner in enumerate(value):
            yield from _walk(inner, f"{key}[{position}]")
    elif isinstance(value, str) and key.endswith(".secret"):
        yield value, key
