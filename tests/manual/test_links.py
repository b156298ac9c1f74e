"""What the manual points at exists: files, headings, commands, flags and Python names."""

import pkgutil
import re
import subprocess
from collections import Counter

import pytest

from tests.compatibility.commands import is_option, parsers, spellings
from tests.manual.pages import DOCS, FENCED, GUIDES, PAGES, spans
from tests.support import REPO

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPO)))


def anchors(text):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", text), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in counts.items() for n in range(count)}


def links(text):
    return re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]+`", "code", FENCED.sub("", text)))


def broken_links(text, page):
    for link in links(text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            yield link


def shown_commands(text):
    """The words after each `ddcos`; between backticks also `lab up --detach` and its like."""
    blocks = [
        block.replace("\\\n", " ") for kind, block in FENCED.findall(text) if kind in ("", "sh", "console")
    ]
    lines = [line for block in blocks for line in block.splitlines()]
    for span in spans(text):
        first, _, rest = span.partition(" ")
        group = hasattr(parsers().get(first), "commands")
        lines.append(f"ddcos {span}" if first in parsers() and (" --" in span or (group and rest)) else span)
    for line in lines:
        line = re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", line).partition(" #")[0]
        for command in re.findall(r"(?:^|[\s(]|bin/)ddcos +(.*?)(?= [|>&;]| -- |\)|$)", line):
            yield command.split()


def fault(words):
    if words[0] in ("--help", "--version") or words[0].isupper():
        return None
    name, *rest = words
    if name not in parsers():
        return f"no command '{name}'"
    while subcommands := getattr(parsers()[name], "commands", None):
        if rest and rest[0] in subcommands:
            name = f"{name} {rest.pop(0)}"
        elif name == "sim":  # `sim run` is implied
            name = "sim run"
        elif rest and re.fullmatch("[a-z-]+", rest[0]) and rest[0] != "--help":
            return f"no command '{name} {rest[0]}'"
        else:
            break
    flags = {"--help"}.union(*map(spellings, filter(is_option, parsers()[name].params)))
    used = [match[1] for word in rest if (match := re.match(r"\[?(--?[a-z][\w-]*)", word))]
    return next((f"'{name}' has no {flag}" for flag in used if flag not in flags), None)


def faults(text):
    return [found for words in shown_commands(text) if words and (found := fault(words))]


@pytest.mark.parametrize("page", [*PAGES, REPO / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert list(broken_links(page.read_text(), page)) == []


@each_page
def test_commands_and_flags_exist(page):
    assert faults(page.read_text()) == []


@each_page
def test_files_of_the_repository_that_are_named_exist(page):
    folders = "agents|benchmarks|controller|ddcos|deploy|examples|lab|tests|yang"
    named = re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/.-]*\w", page.read_text())
    assert [name for name in named if not (REPO / name).exists()] == []


@each_page
def test_python_names_exist(page):
    text = page.read_text()
    names = [span for span in spans(text) if re.fullmatch(r"ddcos\w*(\.\w+)+", span)]
    for module, members in re.findall(r"^from (ddcos\S*) import (.*)", text, re.MULTILINE):
        names += [f"{module}.{member}" for member in members.split(", ")]
    for name in names:
        assert pkgutil.resolve_name(name), name


def test_the_index_leads_to_every_page():
    linked = {link.partition("#")[0] for link in links((DOCS / "README.md").read_text())}
    assert {str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md")} - linked == {"README.md"}


def test_pages_that_the_source_names_exist():
    folders = "agents benchmarks controller ddcos deploy examples lab tests yang .ci docker-compose.yml"
    search = ["grep", "-rIhoE", "--exclude-dir=stored", r"\bdocs/[a-z/-]+\.md", *folders.split()]
    named = set(subprocess.check_output(search, cwd=REPO, text=True).split())
    assert [name for name in named if not (REPO / name).exists()] == []


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_opens_with_an_example_and_its_output(guide):
    _, example = FENCED.findall(guide.read_text().partition("\n## ")[0])[0]
    assert example.startswith("$ ")
    assert any(not line.startswith(("$ ", "...")) for line in example.splitlines())


def test_the_manual_stays_short():
    written = [page for page in PAGES if page.name != "commands.md"]
    assert sum(len(page.read_text().split()) for page in written) < 35_000


def test_planted_mistakes_are_found():
    text = "[a](nowhere.md) [b](limits.md#nowhere) [c](limits.md#gnmi) [d](#nowhere) [e](https://example.net)"
    assert list(broken_links(text, DOCS / "design.md")) == ["nowhere.md", "limits.md#nowhere", "#nowhere"]
    text = (
        "`ddcos stats`, `lab cutt END`, `verify --fast`\n```sh\nddcos status && ddcos lab up \\\n --bg\n```"
    )
    assert sorted(faults(text)) == [
        "'lab up' has no --bg",
        "'verify' has no --fast",
        "no command 'lab cutt'",
        "no command 'stats'",
    ]
