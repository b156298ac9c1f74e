"""What every part of the intent is made of."""

from collections.abc import Sequence
from typing import Any, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, GetJsonSchemaHandler

Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class _Listed(BeforeValidator):
    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]} if handler.mode == "validation" else many


Listed = _Listed(lambda value: [value] if isinstance(value, str) else value)
"""A list of one may be written as its entry alone."""
"""Lets one value stand for a list of one."""


class Section(BaseModel):
    __slots__ = ("_shared",)  # a slot is neither compared nor copied

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
    )

    def document(self) -> dict[str, Any]:
        """As JSON values, without defaults. Equal intents give equal documents, which read back equal."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def shared_document(self) -> dict[str, Any]:
        """The same, made once and of its parts' own. Never change it or anything in it."""
        try:
            return cast(dict[str, Any], _SHARED.__get__(self))
        except AttributeError:
            _SHARED.__set__(self, document := self._compose())
            return document

    def _compose(self) -> dict[str, Any]:
        return self.document()


_SHARED = vars(Section)["_shared"]


def shared_documents(sections: Sequence[Section]) -> list[dict[str, Any]]:
    try:
        return list(map(_SHARED.__get__, sections))
    except AttributeError:
        return [each.shared_document() for each in sections]
