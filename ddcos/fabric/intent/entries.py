"""Validates each entry of an intent's long lists once, however many intents have it.

Intents share their equal entries, and the entries their documents. So comparing two revisions compares
pointers, and holding both costs little more than one. An entry goes with the last intent that has it.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from ddcos.base.shared import remade
from ddcos.fabric.intent.model import LISTS, Intent
from ddcos.fabric.intent.section import Section

_KNOWN: dict[str, WeakValueDictionary[bytes, Section]] = {key: WeakValueDictionary() for key in LISTS}
"""By their JSON text, both as it was given and as `document` gives it."""
_encode = msgspec.json.Encoder().encode


def validated(document: dict[str, Any], like: Intent | None) -> Intent:
    """As `Intent.model_validate`. `like` saves looking up the entries that are where it has them."""
    before = like.shared_document() if like else {}
    try:
        lists = {
            key: tuple(remade(partial(_entries, key), given, before.get(key, []), getattr(like, key, ())))
            for key in LISTS
            if isinstance(given := document.get(key), list)
        }
        return Intent.model_validate(document | dict.fromkeys(lists, ())).model_copy(update=lists)
    except (TypeError, ValueError):
        return Intent.model_validate(document)  # to list every error, each at its place


def _entries(key: str, given: Sequence[object]) -> Iterator[Section]:
    known = _KNOWN[key]
    for value, text in zip(given, map(_encode, given), strict=True):
        if (entry := known.get(text)) is None:
            entry = LISTS[key].model_validate(value)
            entry = known[text] = known.setdefault(_encode(entry.shared_document()), entry)
        yield entry
