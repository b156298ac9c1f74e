"""One self-contained HTML page with a run's figures and plots."""

import io
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ddcos_lab.sim import summary
from ddcos_lab.sim.results import Curves, Result

_LINES = {"ddc": ("#0b62a4", "solid"), "ecmp": ("#c24e00", "dashed")}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2127; background: #fff; max-width: 64rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: .2rem } h2 { font-size: 1.1rem; margin-top: 2rem }
.note { color: #505a64 } .verdict { font-size: 1.15rem; font-weight: 600 }
table { border-collapse: collapse; width: 100%; max-width: 48rem; table-layout: fixed }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #dde2e7; text-align: right;
         font-variant-numeric: tabular-nums }
th:first-child { text-align: left; padding-left: 0 } tbody th { font-weight: normal }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 1.5rem }
figure { margin: 0 } figcaption { font-weight: 600 } svg { width: 100%; height: auto }
"""


class _Plot(NamedTuple):
    caption: str
    x_label: str
    y_label: str
    points: Callable[[Curves], tuple[ArrayLike, ArrayLike]]


def _cumulative(values: Sequence[float]) -> tuple[ArrayLike, ArrayLike]:
    return values, np.linspace(0, 100, len(values))


def _throughput(curves: Curves) -> tuple[ArrayLike, ArrayLike]:
    """Over a hundredth of the run or more, so that single packets do not show."""
    every = max(1, len(curves.time_us) // 100)
    time_us, delivered = np.array(curves.time_us[::every]), np.array(curves.delivered_bytes[::every])
    return time_us[1:], np.diff(delivered) / np.maximum(np.diff(time_us), 1e-6) / 125


_PLOTS = (
    _Plot("When flows finish", "Flow time (µs)", "Flows (%)", lambda c: _cumulative(c.flow_completion_us)),
    _Plot("Goodput of all hosts", "Time (µs)", "Gb/s", _throughput),
    _Plot(
        "Load on the uplinks, least to most",
        "Uplinks (%)",
        "Utilisation (%)",
        lambda c: _cumulative([100 * each for each in c.uplink_utilisation])[::-1],
    ),
    _Plot("Queueing delay", "Delay (µs)", "Packets (%)", lambda c: _cumulative(c.queueing_delay_us)),
    _Plot("Bytes in queues", "Time (µs)", "MB", lambda c: (c.time_us, np.array(c.queued_bytes) / 1e6)),
    _Plot("Ports paused by PFC", "Time (µs)", "Ports", lambda c: (c.time_us, c.paused_ports)),
)


def page(title: str, notes: Iterable[str], results: Sequence[Result]) -> str:
    parts = [f"<h1>{escape(title)}</h1>", *(f'<div class="note">{escape(note)}</div>' for note in notes)]
    for text in (summary.verdict(results), *(result.stalled for result in results)):
        parts += [f'<p class="verdict">{escape(text)}</p>'] if text else []
    for jobs in zip(*(result.jobs for result in results), strict=True):
        rows = summary.job_rows(jobs, results[0].model == "packet")
        parts.append(_table(summary.job_heading(jobs[0]), results, rows))
        parts += [f'<p class="note">{escape(note)}</p>' for note in jobs[0].notes]
    parts.append(_table("The fabric", results, summary.fabric_rows(results)))
    parts.append(
        f'<h2>Plots</h2><div class="plots">{"".join(_figure(plot, results) for plot in _PLOTS)}</div>'
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><main>{''.join(parts)}</main></html>\n"
    )


def _table(heading: str, results: Sequence[Result], rows: Iterable[summary.Row]) -> str:
    lines = [f"<h2>{escape(heading)}</h2><table><thead><tr><th>Simulated</th>"]
    lines += [*(f'<th scope="col">{result.fabric.upper()}</th>' for result in results), "</thead><tbody>"]
    for label, *cells in rows:
        lines += [f'<tr><th scope="row">{escape(label)}</th>', *(f"<td>{escape(c)}</td>" for c in cells)]
    return "".join([*lines, "</table>"])


def _figure(plot: _Plot, results: Sequence[Result]) -> str:
    series = [(result.fabric, *plot.points(result.curves)) for result in results]
    if not any(np.size(x) for _, x, _ in series):
        return ""
    # Text stays text, and the salt makes ids repeatable yet distinct between the plots of a page.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": plot.caption, "font.size": 9}):
        figure = Figure(figsize=(5, 2.9), layout="constrained")
        axes = figure.subplots()
        for fabric, x, y in series:
            colour, style = _LINES[fabric]
            axes.plot(x, y, color=colour, linestyle=style, label=fabric.upper(), clip_on=False)
        top = max(float(np.max(y, initial=0)) for _, _, y in series) or 1
        right = max(float(np.max(x, initial=0)) for _, x, _ in series) or 1
        axes.set(xlabel=plot.x_label, ylabel=plot.y_label, xlim=(0, 1.03 * right), ylim=(0, 1.05 * top))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e6eaee")
        axes.legend(frameon=False)
        drawn = io.StringIO()
        figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = f'<svg role="img" aria-label="{plot.caption}"{drawn.getvalue().partition("<svg")[2]}'
    return f"<figure><figcaption>{plot.caption}</figcaption>{svg}</figure>"
