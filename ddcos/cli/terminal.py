"""How commands print: JSON, tables and progress, with other people's text kept as text."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Annotated, Any, TextIO

import typer

from ddcos.base.errors import DdcosError
from ddcos.base.hostnames import Hostnames, Verbatim

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of text.")]
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]

Report = Callable[[str, int, int], None]
"""Shows progress: what is happening, how many are done, and of how many (0 when unknown)."""

streams: ContextVar[tuple[TextIO, TextIO] | None] = ContextVar("streams", default=None)
"""In place of standard output and error, for a command that runs in a box's console."""
hostnames: ContextVar[Hostnames | None] = ContextVar("hostnames", default=None)
"""Set by a command once it knows its fabric. From then on, all that is printed has the site's own names."""

# C0 and C1 controls, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line in which nothing can move the cursor or recolour the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], str(text))


def _print(text: str, error: bool = False) -> None:
    print(text, file=(streams.get() or (sys.stdout, sys.stderr))[error])


def _named(text: str) -> str:
    names = hostnames.get()
    return names.in_text(text) if names else text


def say(text: str = "") -> None:
    _print("\n".join(map(printable, _named(text).split("\n"))))


def warn(text: str) -> None:
    _print("\n".join(map(printable, _named(text).split("\n"))), error=True)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        warn(f"warning: {printable(warning)}")


def print_error(error: DdcosError, as_json: bool) -> None:
    """A command that has printed its own document ends with `typer.Exit` instead, so there is only one."""
    text = f"error: {error}"
    warn(Verbatim(text) if getattr(error, "file", None) else text)
    if as_json:
        print_json({"ok": False, "error": str(error), "exit_status": error.exit_status})


def print_json(document: object) -> None:
    names = hostnames.get()
    _print(json.dumps(names.in_json(document) if names else document, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, one row a line and never cut, so that grep works on 46,000 links."""
    lines = [[heading.upper() for heading in headings]]
    lines += [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        _print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_listing(
    items: list[Any], as_json: bool, headings: Sequence[str], row: Callable[[Any], Sequence[object]]
) -> None:
    print_json(items) if as_json else print_table(headings, map(row, items))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value == "":
        return "-"
    return printable(_named(value if isinstance(value, str) else str(value)))


@contextmanager
def progress() -> Iterator[Report]:
    """A progress bar on standard error, shown only on a terminal and gone when the work ends."""
    if not sys.stderr.isatty():
        yield lambda _text, _done, _total: None
        return

    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda text, done, total: bar.update(
            task, description=printable(_named(text)), completed=done, total=total or None
        )


def local_time(text: str) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M:%S}"
