"""Names in a site's inventory, such as NetBox: its asset tags, and boxes of one name in several sites."""

import re
from collections.abc import Iterable

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted, some
from ddcos.platform.ids import Slot

_MISTYPED_BOX = re.compile(r"nc[pf][-_ ]*[0-9]\w{0,2}([-_ ]+\w{1,3})?", re.IGNORECASE)


def may_be_box(name: str) -> bool:
    """A slot or a near miss of one, which is not to be passed over as other equipment."""
    return bool(Slot.parse(name.lower()) or _MISTYPED_BOX.fullmatch(name))


def without_tag(text: str) -> str:
    """NetBox writes a device as `name (asset tag)`, and an interface as `name (label)`."""
    return text.partition(" (")[0].strip() if text.endswith(")") else text


def own_site(devices: Iterable[tuple[str, str]], chosen: str | None, fabric: str, source: str) -> str | None:
    """From each device's name and site, the site to keep to; None if there is no need to choose."""
    boxes = {(name.lower(), site) for name, site in devices if site and Slot.parse(name.lower())}
    sites = sorted({site for _, site in boxes})
    if not sites or (chosen is None and len(boxes) == len({name for name, _ in boxes})):
        return None
    for match in (str, _slug):
        if len(found := [site for site in sites if match(site) == match(chosen or fabric)]) == 1:
            return found[0]
    if chosen:
        raise BadInput(f"{source}: has no box in a site {quoted(chosen)}; its boxes are in {some(sites)}")
    raise BadInput(
        f"{source}: has boxes of the same name in {some(sites)}; say which is this one with --site"
    )


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.strip().casefold())
