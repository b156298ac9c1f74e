"""Writes docs/commands.md from the commands' own help: `python -m tests.manual.command_page`."""

import inspect
import re
import textwrap

from ddcos.cli.catalogue import GROUPS, catalogue
from tests.compatibility.commands import default_of, is_option, parsers, repeats, type_and_choices
from tests.manual.pages import DOCS

PAGE = DOCS / "commands.md"
_COMMON = ("--json", "--dry-run")
_OPENING = """\
# Commands

`ddcos COMMAND --help` says the same. `python -m tests.manual.command_page` writes this page from the code.

| Convention | |
|---|---|
| `--json` | Prints one JSON document on standard output, and nothing else there. |
| An error | Goes to standard error. With `--json` the document is `ok` (false), `error`, `exit_status`. |
| `--dry-run` | Says what would happen, and changes nothing. |
| Exit status | 0: done, or check passed. 1: check failed, or change refused. 2: bad usage or input. |
| `DDCOS_URL`, `DDCOS_TOKEN`, `DDCOS_CA` | The controller, a token and its CA; by default the running lab's. |
| `DDCOS_LAB` | The lab's folder; by default `.lab`. |
| Names | A box is `ncp-POD-N`, `ncf-POD-N` or `spine-PLANE-N`. An end is `BOX:PORT`. |
| Lists | Servers, NICs and Slurm lists work too: `gpu-[001-004],db:p0`. |

The reference has [all kinds of name](reference/intent.md#names).
"""


def render():
    # Packages are found in no fixed order.
    entries = sorted(catalogue().values(), key=lambda entry: re.match(r"\w+", entry.target)[0])
    groups = {group: [entry.name for entry in entries if entry.group == group] for group in GROUPS}
    index = [
        f"| {group} | {', '.join(f'[{n}](#ddcos-{n})' for n in names)} |" for group, names in groups.items()
    ]
    parts = [_OPENING.rstrip(), "\n".join(["| Group | Commands |", "|---|---|", *index])]
    for group, names in groups.items():
        parts.append(f"## {group}")
        for top in names:
            members = {name: each for name, each in parsers().items() if name.split()[0] == top}
            for name, parser in members.items():
                if name != top and parser.help == members[top].help:  # what the group runs if none is named
                    parts += _parameters(parser)
                elif not parser.hidden:
                    parts += _about(name, parser) + _parameters(parser)
    return "\n\n".join(parts) + "\n"


def _about(name, parser):
    text = inspect.cleandoc(parser.help or "").replace("\b\n", "")
    about, *examples = re.split(r"Examples?:", text)
    parts = [f"### ddcos {name}", _prose(about.strip())]
    if examples:
        lines = [line.strip() for line in "".join(examples).splitlines() if line.strip()]
        parts.append("\n".join(["```sh", *lines, "```"]))
    return parts


def _parameters(parser):
    parts = []
    shown = [each for each in parser.params if not each.hidden]
    if own := [_row(each) for each in shown if each.opts[0] not in _COMMON]:
        parts.append("\n".join(["| Parameter | Default | Meaning |", "|---|---|---|", *own]))
    if common := [f"`{each.opts[0]}`" for each in shown if each.opts[0] in _COMMON]:
        parts.append(f"Takes {' and '.join(common)}.")
    return parts


def _prose(text):
    """Help quotes commands as 'ddcos ...'. Indented lines are laid out by hand."""
    paragraphs = []
    for paragraph in text.split("\n\n"):
        if re.search(r"^ +\S|\S {2,}\S", paragraph, re.MULTILINE):
            paragraphs.append(f"```text\n{textwrap.dedent(paragraph)}\n```")
        else:
            paragraphs.append(re.sub(r"(?<!\w)'([^'\n]+)'(?!\w)", r"`\1`", paragraph))
    return "\n\n".join(paragraphs)


def _row(parameter):
    kind, choices = type_and_choices(parameter)
    value = parameter.metavar or "|".join(choices or ())
    if is_option(parameter):
        value = (
            "" if parameter.is_flag else value or {"int": "N", "float": "X", "str": "TEXT"}.get(kind, "PATH")
        )
        name = f"{', '.join(parameter.opts + parameter.secondary_opts)} {value}".strip()
    else:
        name = value or parameter.name.upper()
    about = " ".join((parameter.help or "").split())
    default = default_of(parameter)
    notes = [_prose(about.removesuffix(f" [default: {default}]"))]
    if choices and parameter.metavar and not all(choice in about + name for choice in choices):
        notes.append(f"One of {', '.join(f'`{choice}`' for choice in choices)}.")
    if parameter.min is not None or parameter.max is not None:
        ends = (("at least", parameter.min), ("at most", parameter.max))
        notes.append(", ".join(f"{word} {end:,}" for word, end in ends if end is not None).capitalize() + ".")
    if repeats(parameter) and "..." not in name and "repeat" not in about.lower():
        notes.append("May be repeated.")
    if parameter.envvar:
        notes.append(f"Also from `{parameter.envvar}`.")
    default = (
        "required"
        if parameter.required
        else ""
        if default is None
        else "on"
        if default is True
        else f"`{default}`"
    )
    cells = (f"`{name}`", default, " ".join(filter(None, notes)))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(render())
