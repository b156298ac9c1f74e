"""`ddcos sim`: predicts what traffic will do on the programmed fabric."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from typer.core import TyperGroup

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import JsonFlag, print_json, print_table, progress, say, warn
from ddcos.sheets import write_file
from ddcos_lab.cli import sim_options as shared
from ddcos_lab.cli.sim_extras import tune, workloads
from ddcos_lab.cli.sim_options import option, quantity
from ddcos_lab.sim import summary
from ddcos_lab.sim.estimate import estimate
from ddcos_lab.sim.network import byte_ps
from ddcos_lab.sim.placement import Placement, place, read_requests
from ddcos_lab.sim.quantities import parse_number, parse_us
from ddcos_lab.sim.results import Result
from ddcos_lab.sim.settings import Balance, ClosShape, FabricKind, Model, SimSettings
from ddcos_lab.sim.traffic import MAX_START_US


class _RunUnlessNamed(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = bool(args) and args[0] in self.commands
        return super().parse_args(ctx, args if named else ["run", *(args or ["--help"])])


def run(
    workload: shared.Workloads,
    file: shared.File = None,
    hosts: shared.Hosts = None,
    size: shared.Size = None,
    fabric: Annotated[
        FabricKind, typer.Option(help="The DDC, or a leaf-spine for its hosts.")
    ] = FabricKind.DDC,
    seed: shared.Seed = 0,
    compare: Annotated[bool, typer.Option("--compare", help="Run both fabrics, side by side.")] = False,
    report: Annotated[Path | None, option("Also write one page with plots.", "FILE.html")] = None,
    model: Annotated[Model, typer.Option(help="flow gives fair rates only, at any size.")] = Model.PACKET,
    on: shared.On = None,
    tenant: shared.Tenant = None,
    ports_per_host: shared.PortsPerHost = None,
    cut: shared.Cut = None,
    dead: shared.Dead = None,
    compute: Annotated[
        str | None, option("A step's compute time (µs, or 5ms): gives GPU utilisation.", "T")
    ] = None,
    overlap: Annotated[str, option("The share of it that hides communication. [default: 0]", "X")] = "0",
    dcqcn: Annotated[bool, typer.Option(help="Whether NICs slow down when packets are marked.")] = False,
    pfc: Annotated[bool, typer.Option(help="Whether lossless classes pause their senders.")] = True,
    queue_pairs: shared.QueuePairs = None,
    timeout: Annotated[str, option("The NICs' retransmission timeout. [default: 1ms]", "T")] = "1ms",
    balance: Annotated[Balance, typer.Option(help="How the leaf-spine spreads traffic.")] = Balance.FLOW,
    flowlet_gap: Annotated[str, option("The idle time that ends a flowlet. [default: 5us]", "T")] = "5us",
    reorder: Annotated[
        int | None,
        option("Packets that a NIC takes out of order; 0 is plain go-back-N.", least=0, most=65_536),
    ] = None,
    leaf_hosts: Annotated[int | None, option("Host ports of a leaf.", least=1, most=4096)] = None,
    spines: Annotated[
        int | None, option("Spines, each with a cable to each leaf.", least=1, most=1024)
    ] = None,
    uplink_gbps: Annotated[int | None, option("The speed of those cables.", least=1, most=1600)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Simulate traffic over the tables and thresholds that the agents program.

    'ddcos sim workloads' lists the workloads, and 'ddcos sim tune' searches for better thresholds.
    Exit status 1 means that the traffic never finishes.

    Example: ddcos sim examples/small.yaml --workload permutation --hosts 128 --compare
    """
    requests = read_requests(workload, size, ports_per_host)
    kinds = list(FabricKind) if compare else [fabric]
    shape = ClosShape(leaf_hosts, spines, uplink_gbps) if leaf_hosts or spines or uplink_gbps else None
    settings = SimSettings(
        seed=seed,
        pfc=pfc,
        dcqcn=dcqcn,
        queue_pairs=queue_pairs,
        timeout_us=quantity("--timeout", timeout, parse_us, 1, 10_000_000),
        balance=balance,
        flowlet_gap_us=quantity("--flowlet-gap", flowlet_gap, parse_us, 0, 1_000_000),
        reorder_packets=reorder,
        shape=shape,
    )
    compute_us = (
        quantity("--compute", compute, parse_us, 0.001, MAX_START_US) if compute is not None else None
    )
    hidden_share = quantity("--overlap", overlap, parse_number, 0, 1)
    if hidden_share and compute_us is None:
        raise BadInput("--overlap is a share of the compute time; add --compute, such as --compute 5ms")
    _check_choices(settings, kinds, model, report)

    _, snapshot = shared.read_fabric(file, cut, dead)
    jobs = place(snapshot, requests, Placement(hosts, on, tenant, seed, summed=model is Model.FLOW))
    with progress() as show:
        if model is Model.FLOW:
            results = [estimate(snapshot, jobs, seed, show)]
        else:
            from ddcos_lab.sim.packets import simulate

            results = [simulate(snapshot, jobs, dataclasses.replace(settings, fabric=k), show) for k in kinds]
    if compute_us:
        for result in results:
            result.add_gpu_utilisation(compute_us, hidden_share)

    title, notes = f"Simulated traffic on {snapshot.name}", _notes(settings, results, cut, dead)
    if report:
        from ddcos_lab.sim.report import page

        write_file(report, page(title, notes, results).encode(errors="replace"))
        warn(f"Wrote {report}.")
    if as_json:
        print_json(_document(results, notes))
        for job in (job for job in results[0].jobs if not job.bytes):
            warn(f"warning: {job.workload} sends nothing over the fabric. {' '.join(job.notes)}")
    else:
        _print(title, notes, results)
    for result in results:
        if result.stalled:
            warn(f"error: on the {result.fabric.upper()} fabric the traffic never finishes: {result.stalled}")
    if any(result.stalled for result in results):
        raise typer.Exit(1)


def _check_choices(settings: SimSettings, kinds: list[FabricKind], model: Model, report: Path | None) -> None:
    if FabricKind.ECMP not in kinds and (settings.shape or settings.balance is not Balance.FLOW):
        raise BadInput("--balance and the leaf-spine's shape need --fabric ecmp or --compare; add one")
    if settings.shape and (gbps := settings.shape.uplink_gbps):
        timed = 8000 / int(byte_ps(gbps))  # the engine counts whole picoseconds for each byte
        if abs(timed / gbps - 1) > 0.01:
            raise BadInput(f"--uplink-gbps {gbps} cannot be timed within 1%; use {timed:.0f}")
    if model is Model.FLOW and (settings.queue_pairs or settings.reorder_packets is not None):
        raise BadInput("--model flow has no queue pairs or packets; leave out --queue-pairs and --reorder")
    if model is Model.FLOW and (FabricKind.ECMP in kinds or settings.dcqcn or not settings.pfc):
        raise BadInput("--model flow knows only the DDC's fair rates: no ECMP, DCQCN or loss; leave it out")
    if report and (report.is_dir() or not report.parent.is_dir()):
        raise BadInput(f"cannot write {report}; name a file in a folder that exists")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"the report is a web page, so {report} must end in .html; rename it")
    shared.need_extra(*["numba"] * (model is Model.PACKET), *["matplotlib"] * bool(report))


def _notes(
    settings: SimSettings, results: Sequence[Result], cut: list[str] | None, dead: list[str] | None
) -> list[str]:
    if results[0].model == Model.FLOW:
        notes = [
            f"Flow-level model, seed {settings.seed}. It counts no drops, marks or pauses.",
            "Where flows meet at a port, trust its completion time, not its goodput or single flows' times.",
        ]
    else:
        pfc, dcqcn = ("on" if each else "off" for each in (settings.pfc, settings.dcqcn))
        notes = [f"Packet-level model, PFC {pfc}, DCQCN {dcqcn}, seed {settings.seed}."]
    notes += [f"ECMP: {result.description}." for result in results if result.fabric == FabricKind.ECMP]
    notes += [f"{label}: {', '.join(names)}." for label, names in (("Cut", cut), ("Dead", dead)) if names]
    if all(result.bytes and not result.links and not result.stalled for result in results):
        notes.append(
            "No flow leaves its first box. To load the fabric, raise --hosts or pick ports with --on."
        )
    if settings.shape and (cut or dead):
        notes.append("A leaf-spine of a shape of its own has none of the fabric's faults.")
    elif any(result.fabric == FabricKind.ECMP for result in results) and any(
        name.startswith("spine") for name in (*(cut or ()), *(dead or ()))
    ):
        notes.append("The leaf-spine has two tiers, and none of the faults of the DDC's second stage.")
    return notes


def _document(results: Sequence[Result], notes: list[str]) -> dict[str, Any]:
    """With two fabrics, each has its own document, and the DDC's main figures stand at the top as well."""
    documents = {result.fabric: msgspec.to_builtins(result) for result in results}
    for document in documents.values():
        del document["curves"]
    first: dict[str, Any] = next(iter(documents.values()))
    if len(documents) == 1:
        return first | {"notes": notes}
    main = {key: value for key, value in first.items() if not isinstance(value, list | dict)}
    return main | {"notes": notes} | documents


def _print(title: str, notes: list[str], results: Sequence[Result]) -> None:
    say("\n".join([f"{title}.", *notes]))
    headings = ["simulated", *(result.fabric for result in results)]
    fabric_rows = list(summary.fabric_rows(results))
    alone = len(results[0].jobs) == 1
    for jobs in zip(*(result.jobs for result in results), strict=True):
        say("\n".join(["", summary.job_heading(jobs[0]), *jobs[0].notes]))
        print_table(
            headings, [*summary.job_rows(jobs, results[0].model == Model.PACKET), *fabric_rows * alone]
        )
    if not alone:
        say("\nThe fabric")
        print_table(headings, fabric_rows)
    if verdict := summary.verdict(results):
        say(f"\n{verdict}")


app = typer.Typer(cls=_RunUnlessNamed, rich_markup_mode=None, help=run.__doc__)
for _command in (run, tune, workloads):
    app.command()(_command)
