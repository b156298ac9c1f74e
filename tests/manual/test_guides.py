"""Each guide's examples show what it says, on the lab that the manual's index has its reader start."""

import pytest

from tests.lab.realhosts.programs import require_namespaces
from tests.manual.pages import DOCS, FENCED, GUIDES
from tests.manual.sessions import follow, reader_in, run, steps

WITHOUT_THAT_LAB = ("grow", "plan", "provision", "simulate")


@pytest.mark.parametrize(
    "guide", [each for each in GUIDES if steps(each.read_text())], ids=lambda each: each.stem
)
def test_every_command_shows_what_the_guide_says(guide, tmp_path, monkeypatch):
    if guide.stem == "lab-hosts":
        require_namespaces()
    with reader_in(tmp_path, monkeypatch) as lab:
        if guide.stem not in WITHOUT_THAT_LAB:
            ((_, start),) = FENCED.findall((DOCS / "README.md").read_text())
            for line in start.splitlines():
                run(line, lab).check_returncode()
        for step in steps(guide.read_text()):
            follow(step, lab)
