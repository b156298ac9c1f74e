"""Rewrites every generated part of the manual. Run `python -m tests.compatibility` first."""

from tests.manual import command_page, limits_page, reference_pages

for whole in (command_page, limits_page):
    whole.PAGE.write_text(whole.render())
for page in reference_pages.PAGES:
    page.write_text(reference_pages.render(page))
