"""The figures in docs/limits.md and docs/reference/compatibility.md are current."""

from pkgutil import resolve_name

from tests.manual import limits_page
from tests.manual.pages import rows, section

FORMATS = {
    "A box's `running.db`": "ddcos.config.datastore.storage:FORMAT_VERSION",
    "The controller's store": "ddcos_controller.store:FORMAT",
    "A backup": "ddcos_controller.maintenance.backup.file:FORMAT",
    "A lab's folder": "ddcos_lab.state.folder:FORMAT",
    "A message between agents": "ddcos_agent.core.inband.wire:VERSION",
    "The connection to a remote chip": "ddcos.sdk.remote.channel:VERSION",
}


def test_the_page_of_limits_is_current():
    assert limits_page.PAGE.read_text() == limits_page.render(), "run: python -m tests.manual"


def test_the_stated_formats_are_those_that_are_written():
    stated = {row[0]: int(row[1]) for row in rows(section("reference/compatibility.md", "Formats"))}
    assert stated == {data: resolve_name(name) for data, name in FORMATS.items()}
