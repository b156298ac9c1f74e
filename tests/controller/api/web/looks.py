"""Checks that every view must pass."""

import re

from tests.support import TOOLS, missing

_AXE = TOOLS / "npm/node_modules/axe-core/axe.min.js"
_SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(each => ["serious", "critical"].includes(each.impact))
    .map(each => `${each.id}: ${each.nodes[0].html.slice(0, 300)} ${each.nodes[0].failureSummary}`)"""
_CLIPPED = """[...document.querySelectorAll("html, dialog, #map, .card, .banner, dd")]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.outerHTML.slice(0, 100))"""


def assert_usable(page, dark_too=False):
    """Nothing is cut off on a phone or at a desk, and axe finds nothing serious.

    Axe is slow and the views share their colours, so only some ask for it on the phone, which is dark.
    """
    if not _AXE.exists():
        missing("npm's axe-core is not installed where .ci/run puts it")
    if not page.evaluate("'axe' in window"):
        page.evaluate(_AXE.read_text())
    for width, scheme in ((390, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(_CLIPPED) == [], width
        if dark_too or scheme == "light":
            assert page.evaluate(_SERIOUS) == [], scheme


def forgive(page, expected):
    """Chromium itself logs every request that fails."""
    page.goto("about:blank")
    assert page.errors
    page.errors[:] = [error for error in page.errors if not re.search(expected, error)]
