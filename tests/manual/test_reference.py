"""The reference names exactly what the code offers."""

import pytest

from tests.compatibility.surface import recorded
from tests.manual import command_page, reference_pages
from tests.manual.pages import rows, section, spans


def first_column(text):
    return {span for row in rows(text) for span in spans(row[0])}


def test_the_command_page_is_current():
    assert command_page.PAGE.read_text() == command_page.render(), "run: python -m tests.manual"


@pytest.mark.parametrize("page", reference_pages.PAGES, ids=lambda page: page.name)
def test_the_generated_tables_are_current(page):
    assert "<!-- end -->" in page.read_text()
    assert page.read_text() == reference_pages.render(page), "run: python -m tests.manual"


def test_the_views_are_those_of_the_api():
    views = {route.rpartition("/")[2] for route, *_ in recorded()["rest"] if "/show/" in route}
    assert first_column(section("guides/troubleshoot.md", "Look closer")) == views


def test_the_alarms_are_those_that_can_be_raised():
    assert first_column(section("reference/alarms.md", "Alarms")) == {
        kind for (kind,) in recorded()["alarms"]
    }
