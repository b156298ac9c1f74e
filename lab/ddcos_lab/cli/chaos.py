"""`lab chaos`: seeded fault runs on virtual time. It needs no running lab."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ddcos.cli.terminal import JsonFlag, hostnames, print_json, progress, say

_SHOWN_VIOLATIONS = 10


def chaos(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="An intent file. Default: a small fabric.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same run.")] = 1,
    runs: Annotated[int, typer.Option(min=1, help="Run this many seeds, counting up.")] = 1,
    faults: Annotated[int, typer.Option(min=1, max=1000, help="Faults in each run.")] = 24,
    learning: Annotated[
        bool, typer.Option("--learning-chips", help="Chips learn reachability themselves.")
    ] = False,
    history: Annotated[bool, typer.Option("--history", help="Print every fault and repair.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Throw random overlapping faults at a simulated fabric, and check every invariant.

    Example: ddcos lab chaos examples/two-stage.yaml --seed 7
    """
    from ddcos.fabric.loader import load_fabric
    from ddcos_lab.chaos.runs import run
    from ddcos_lab.state.default import default_fabric

    fabric = load_fabric(file) if file else default_fabric()
    hostnames.set(fabric.hostnames)
    outcomes = []
    with progress() as report:
        for number in range(runs):
            report("Simulating", number, runs)
            outcomes.append(run(fabric, seed + number, faults, learning))

    def replay(seed: int) -> str:
        words = ["ddcos", "lab", "chaos", *([str(file)] if file else []), "--seed", str(seed)]
        return shlex.join([*words, "--faults", str(faults), *["--learning-chips"] * learning, "--history"])

    counts = sum((outcome.faults for outcome in outcomes), Counter[str]())
    failed = [outcome for outcome in outcomes if outcome.violations]
    if as_json:
        details = [
            {
                "seed": outcome.seed,
                "faults": outcome.faults,
                "most_at_once": outcome.most_at_once,
                "digest": outcome.digest,
                "violations": list(map(str, outcome.violations)),
                "replay": replay(outcome.seed),
            }
            | ({"history": outcome.history} if history else {})
            for outcome in outcomes
        ]
        print_json({"ok": not failed, "simulated": True, "faults": counts, "runs": details})
    else:
        for outcome in outcomes if history else failed:
            say("\n".join([f"Seed {outcome.seed}:", *(outcome.history if history else [])]))
            for violation in outcome.violations[:_SHOWN_VIOLATIONS]:
                say(f"  {violation}")
            if outcome.violations:
                say(f"  Replay: {replay(outcome.seed)}")
        say(f"Faults: {', '.join(f'{count} {kind}' for kind, count in sorted(counts.items()))}.")
        say(
            f"{runs - len(failed)} of {runs} simulated runs kept every invariant, with up to "
            f"{max(outcome.most_at_once for outcome in outcomes)} faults at once."
            + (f" Trace {outcomes[0].digest}." if runs == 1 else "")
        )
    if failed:
        raise typer.Exit(1)
