"""The intent's `boxes`: what the site calls each box, and where it stands."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from ddcos.fabric.intent import values as v
from ddcos.fabric.intent.section import Section
from ddcos.fabric.intent.selectors import MAX_SELECTOR_LENGTH


def _joined(value: object) -> object:
    """YAML reads `[40-43]` without quotes as a list, whose ranges then lack their brackets."""
    if isinstance(value, list) and all(isinstance(each, str | int) for each in value):
        return ",".join(map(str, value))
    return str(value) if isinstance(value, int) else value


_ForEachBox = Annotated[
    str,
    Field(max_length=MAX_SELECTOR_LENGTH),
    AfterValidator(str.strip),
    BeforeValidator(_joined, json_schema_input_type=str | int | list[str | int]),
]


class BoxIntent(Section):
    """Facts about some boxes; a later entry wins. A list or ranges give a value each; `none` clears."""

    select: v.Selectors
    """Slots, such as `ncp-1-[1-4]`."""
    hostname: _ForEachBox | None = None
    """Works wherever the slot does, and is what people are shown."""
    rack: _ForEachBox | None = None
    rack_unit: _ForEachBox | None = None
    """The lowest unit that the box takes up."""
    management_address: _ForEachBox | None = None
    """What `ztp dhcp` reserves for the box."""
    absent: bool | None = None
    """These NCPs' slots are empty: nothing is planned, cabled or expected there."""
