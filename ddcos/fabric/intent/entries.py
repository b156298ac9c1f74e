"""Validates each entry of an intent's long lists once, however many intents have it.

Intents share their equal entries, and the entries their documents. So comparing two revisions compares
pointers, and holding both costs little more than one. An entry goes with the last intent that has it.
"""

from typing import Any
from weakref import WeakValueDictionary

import msgspec

from ddcos.fabric.intent.model import LISTS, Intent
from ddcos.fabric.intent.section import Section

_KNOWN: dict[str, WeakValueDictionary[bytes, Section]] = {key: WeakValueDictionary() for key in LISTS}
"""By their JSON text, both as it was given and as `document` gives it."""
_encode = msgspec.json.Encoder().encode


def validated(document: dict[str, Any]) -> Intent:
    """As `Intent.model_validate`, which passes over the entries that are objects already."""
    texts = {key: _texts(document.get(key)) for key in LISTS}
    found = {key: list(map(_KNOWN[key].get, own)) for key, own in texts.items() if own}
    new = {key: [at for at, entry in enumerate(entries) if entry is None] for key, entries in found.items()}
    for key, positions in new.items():
        for position in positions:
            found[key][position] = document[key][position]
    intent = Intent.model_validate(document | found)
    lists = {key: list(getattr(intent, key)) for key in new if new[key]}
    for key, entries in lists.items():
        known = _KNOWN[key]
        for position in new[key]:
            entry = known.setdefault(_encode(entries[position].shared_document()), entries[position])
            entries[position] = known[texts[key][position]] = entry
    return intent.model_copy(update={key: tuple(entries) for key, entries in lists.items()})


def _texts(entries: object) -> list[bytes]:
    """None for what is not a list of JSON values, so that validation says what is wrong with it."""
    try:
        return list(map(_encode, entries)) if isinstance(entries, list) else []
    except (TypeError, ValueError):
        return []
