"""A rehearsal in words: for a terminal, and as Markdown for a pull request."""

import re
from collections.abc import Callable, Iterator

from ddcos.base.wording import counted
from ddcos_lab.rehearsal.outcome import Rehearsal

HEADINGS = ("on the twin", "before", "after")
_MOST_LISTED = 50
"""In each list of the Markdown, since a comment on a pull request has a limit."""
_PLAIN_WORD = re.compile(r"\(?[A-Za-z0-9][A-Za-z0-9%',./-]*[).,:;]*")


def title(found: Rehearsal) -> str:
    return (
        f"Rehearsal on a twin of {found.fabric} at revision {found.revision}: {found.change or 'no change'}"
    )


def conclusion(found: Rehearsal) -> str:
    if found.verdict == "failed":
        return f"FAILED: {counted(len(found.findings), 'finding')}."
    if found.verdict == "unknown":
        return "UNKNOWN: nothing went wrong on the twin, but it may differ from the fabric."
    return "OK: verify finds nothing new on the twin, and no job stops."


def rows(found: Rehearsal) -> Iterator[list[str]]:
    both = found.before, found.after
    yield ["Links in service", *(f"{each.links_in_service:,}" for each in both)]
    ratios = (each.worst_pair_ratio for each in both)
    yield ["Bandwidth of the worst NCP pair", *("-" if each is None else f"{each:.1%}" for each in ratios)]
    yield ["Host ports that work", *(f"{each.host_ports:,}" for each in both)]
    if any(each.bgp_sessions for each in both):
        yield ["BGP sessions", *(f"{each.bgp_sessions:,}" for each in both)]
    yield ["verify", *(each.verify for each in both)]


def sections(found: Rehearsal) -> Iterator[tuple[str, list[str]]]:
    """The slowest job comes first."""
    running = sorted(
        (job for job in found.jobs if job.effect == "runs"), key=lambda job: -(job.slowdown or 0)
    )
    for heading, lines in (
        ("Findings", [each.text for each in found.findings]),
        ("Jobs", [job.text for job in running] if found.jobs else ["No job has an allocation."]),
        ("Unknown", found.unknown),
        ("Notes", found.notes),
    ):
        if lines:
            yield heading, lines


def markdown(found: Rehearsal, named: Callable[[str], str]) -> Iterator[str]:
    """`named` gives boxes their host names."""
    yield f"### {_literal(named(title(found)))}\n\n**{conclusion(found)}**\n"
    for row in (HEADINGS, ("---",) * len(HEADINGS), *rows(found)):
        yield f"| {' | '.join(row)} |"
    for heading, lines in sections(found):
        yield f"\n**{heading}**\n"
        yield from (f"- {_literal(named(line))}" for line in lines[:_MOST_LISTED])
        if len(lines) > _MOST_LISTED:
            yield f"- and {len(lines) - _MOST_LISTED:,} more"


def _literal(text: str) -> str:
    """Names are users' text, so a word that could be markup, a link or a mention becomes a code span."""
    return " ".join(word if _is_plain(word) else _code(word) for word in text.split())


def _is_plain(word: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(word)) and "www." not in word.lower()


def _code(word: str) -> str:
    name = word.rstrip(",.;") or word
    fence, pad = "`" * (1 + max(map(len, re.findall("`+", name)), default=0)), " " * ("`" in name)
    return f"{fence}{pad}{name}{pad}{fence}{word[len(name) :]}"
