"""Users' own flows, from a CSV file or a workbook."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from ddcos.base.errors import BadInput
from ddcos.base.wording import quoted
from ddcos.documents.problems import Malformed
from ddcos.sheets import Column, Row, read_file, read_table, refuse_rows
from ddcos_lab.sim import quantities
from ddcos_lab.sim.snapshot import Snapshot
from ddcos_lab.sim.sprays import Ints
from ddcos_lab.sim.traffic import JOBS_CLASS, MAX_BYTES, MAX_START_US, Traffic

_COLUMNS = (
    Column("source", ("src", "from", "sender", "source host", "source port")),
    Column("destination", ("dst", "dest", "to", "receiver", "destination host", "destination port")),
    Column("start_us", ("start", "start µs", "start time", "start time us"), required=False),
    Column(
        "rate_gbps", ("rate", "rate Gb/s", "rate limit", "rate limit gbps", "limit", "gbps"), required=False
    ),
    Column("dscp", required=False),
)
_UNITS = {
    "bytes": ("size", ("kB", "MB", "GB", "KiB", "MiB", "GiB")),
    "start_us": ("start", ("ns", "ms", "s")),
    "rate_gbps": ("rate", ("Mbps", "Mb/s")),
}
"""Headings may name another unit, as `Size (MB)` does."""
_OTHER_UNITS = [
    Column(f"{word} {unit}", (f"{word} time {unit}", f"{word} limit {unit}"), required=False)
    for word, units in (_UNITS["start_us"], _UNITS["rate_gbps"])
    for unit in units
]
_SIZES = (Column("bytes", ("size", "size bytes")), *(Column(f"size {unit}") for unit in _UNITS["bytes"][1]))
_LAYOUTS = [(*_COLUMNS, size, *_OTHER_UNITS) for size in _SIZES]
_NUMBER = re.compile(r"[0-9][0-9.,' ]*")
_NOTHING = {"", "-", "n/a", "na", "none", "null", "unlimited"}

_Value = TypeVar("_Value", int, float)


def read_flows(path: Path, snapshot: Snapshot, placed: Sequence[int]) -> tuple[Traffic, Ints]:
    """A host is a port or a NIC, or a number from 1 among the ports `placed`. Gives the ports used, too."""
    rows = read_table(read_file(path), str(path), *_LAYOUTS).rows
    if not rows:
        raise BadInput(f"{path}: lists no flow; add a row such as ncp-1-1:eth1,ncp-1-2:eth1,8MB")

    numbers = snapshot.port_numbers()

    @cache
    def host(text: str) -> int:
        if not _NUMBER.fullmatch(text):
            try:
                end = str(snapshot.plan.names.port(text).endpoint)
            except Malformed as problem:
                raise ValueError(f"is no host port: {problem}") from None
            if end in numbers:
                return numbers[end]
        elif 1 <= (number := quantities.parse_count(text)) <= len(placed):
            return placed[number - 1]
        raise ValueError(
            f"is no host port that is up; write one such as {next(iter(numbers))}, or 1 to {len(placed)}"
        )

    flows, problems = [], []
    for row in rows:
        try:
            flow = (
                _cell(row, "source", host),
                _cell(row, "destination", host),
                _cell(row, "bytes", _within(quantities.parse_bytes, 1, MAX_BYTES)),
                _cell(row, "start_us", _within(quantities.parse_us, 0, MAX_START_US), 0.0),
                _cell(row, "rate_gbps", _within(quantities.parse_gbps, 0.001, 100_000), math.inf),
                _cell(row, "dscp", _within(quantities.parse_count, 0, 63), JOBS_CLASS),
            )
            if flow[0] == flow[1]:
                raise ValueError("the source is the destination; name two ports")
            flows.append(flow)
        except ValueError as error:
            problems.append((row, str(error)))
    refuse_rows(problems)

    # Sorted, so that the order of the rows decides neither turns nor hashes.
    source, destination, size, start_us, limit_gbps, dscp = zip(*sorted(flows), strict=True)
    ports, ends = np.unique([source, destination], return_inverse=True)
    traffic = Traffic([1] * len(ports))
    # The reader passes over columns that it does not know, so a misspelt heading would go unseen.
    traffic.notes.append(
        f"Rows with a rate limit: {np.isfinite(limit_gbps).sum():,}; with a later start:"
        f" {np.count_nonzero(start_us):,}; with a DSCP: {len(dscp) - dscp.count(JOBS_CLASS):,}."
    )
    senders, receivers = ends.reshape(2, -1)
    streams = np.arange(len(flows))
    traffic.send(
        "flows", senders, receivers, size, delay_us=start_us, limit_gbps=limit_gbps, stream=streams, dscp=dscp
    )
    return traffic, ports


def _cell(row: Row, column: str, parse: Callable[[str], _Value], default: _Value | None = None) -> _Value:
    text = row.cells.get(column, "")
    word, units = _UNITS.get(column, ("", ()))
    for unit in units:
        if other := row.cells.get(f"{word} {unit}"):
            text = f"{other} {unit}" if other[-1].isdigit() else other
    if default is not None and text.lower() in _NOTHING:
        return default
    if not text:
        raise ValueError(f"{column} is empty; fill it in")
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"{column} {quoted(text)} {error}") from None


def _within(parse: Callable[[str], _Value], least: float, most: float) -> Callable[[str], _Value]:
    def checked(text: str) -> _Value:
        if not least <= (value := parse(text)) <= most:
            raise ValueError(f"is out of range; use {least:,} to {most:,}")
        return value

    return checked
