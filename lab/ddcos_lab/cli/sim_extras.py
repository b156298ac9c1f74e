"""`ddcos sim tune` and `ddcos sim workloads`."""

from typing import Annotated, Any

import msgspec
import typer
import yaml
from msgspec.structs import astuple

from ddcos.cli.terminal import JsonFlag, print_json, print_table, progress, say
from ddcos_lab.cli import sim_options as shared
from ddcos_lab.sim.placement import COMMON_KEYS, Placement, place, read_requests
from ddcos_lab.sim.settings import Goal, SimSettings
from ddcos_lab.sim.summary import amount
from ddcos_lab.sim.traffic import PlacedJob
from ddcos_lab.sim.workloads import WORKLOADS
from ddcos_lab.sim.workloads.options import Key, keys_of

_GOALS = {
    Goal.COMPLETION: "completion time",
    Goal.FLOWS: "mean flow time",
    Goal.DELAY: "99th-percentile queueing delay",
}
_EFFECTS = (*_GOALS.values(), "pause time")


def tune(
    workload: shared.Workloads,
    file: shared.File = None,
    hosts: shared.Hosts = None,
    size: shared.Size = None,
    goal: Annotated[Goal, typer.Option(help="What to lower, for the first workload.")] = Goal.COMPLETION,
    trials: Annotated[int, shared.option("The most settings to try. [default: 30]", least=2, most=1000)] = 30,
    seed: shared.Seed = 0,
    on: shared.On = None,
    tenant: shared.Tenant = None,
    ports_per_host: shared.PortsPerHost = None,
    cut: shared.Cut = None,
    dead: shared.Dead = None,
    dcqcn: Annotated[bool, typer.Option(help="Without DCQCN, only the PFC threshold is searched.")] = True,
    queue_pairs: shared.QueuePairs = None,
    as_json: JsonFlag = False,
) -> None:
    """Search for the ECN and PFC thresholds that suit a workload, and print them as intent. Changes nothing.

    Example: ddcos sim tune examples/small.yaml --workload incast --hosts 9
    """
    requests = read_requests(workload, size, ports_per_host)
    shared.need_extra("numba")
    from ddcos_lab.sim import tuning

    fabric, snapshot = shared.read_fabric(file, cut, dead)

    def jobs(seed: int) -> list[PlacedJob]:
        return place(snapshot, requests, Placement(hosts, on, tenant, seed))

    settings = SimSettings(seed=seed, dcqcn=dcqcn, queue_pairs=queue_pairs)
    with progress() as report:
        found = tuning.tune(fabric, snapshot, jobs, settings, goal, trials, report)
    if as_json:
        print_json(msgspec.to_builtins(found))
        return
    nics = "on" if dcqcn else "off"
    say(f"# Simulated: {len(found.trials)} settings of class {found.traffic_class}, with DCQCN {nics}.")
    if found.fragment is None:
        present = f"{_GOALS[goal]} of {amount(found.before.score_us(goal), 'µs')}"
        say(f"# None lowers the {present} by {tuning.LEAST_GAIN:.0%}; keep the present thresholds.")
        return
    say(f"# Gain: {found.gain:.1%} in {_GOALS[goal]}, on seeds that the search did not use.")
    for label, before, after in zip(_EFFECTS, astuple(found.before), astuple(found.after), strict=False):
        say(f"#   {label}: {amount(before, 'µs')} before, {amount(after, 'µs')} after")
    say("# Put this in place of the intent's qos:")
    say(yaml.safe_dump(found.fragment, sort_keys=False).rstrip())


def workloads(as_json: JsonFlag = False) -> None:
    """List the workloads and their keys.

    Example: ddcos sim workloads
    """
    listed: list[dict[str, Any]] = [
        {
            "name": name,
            "summary": each.generate.__doc__,
            "keys": list(map(_key, keys_of(each.generate).values())),
        }
        for name, each in WORKLOADS.items()
    ]
    common = list(map(_key, COMMON_KEYS.values()))
    if as_json:
        print_json({"workloads": listed, "common_keys": common})
        return
    for each in (
        *listed,
        {"name": "Any workload", "summary": "Write NAME,KEY=VALUE,KEY=VALUE", "keys": common},
    ):
        say(f"{each['name']}: {each['summary']}")
        print_table(
            ("  key", "default", "meaning"),
            ((f"  {k['key']}", k["default"], k["help"]) for k in each["keys"]),
        )
        say()


def _key(key: Key) -> dict[str, Any]:
    choices = f" ({', '.join(key.choices)})" if key.choices else ""
    return {"key": key.name, "default": key.default, "help": key.option.help + choices}
