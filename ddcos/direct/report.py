"""How the result of a drain prints, whoever made it."""

from typing import Any

from typer import Exit

from ddcos.base.wording import counted, ranges, some
from ddcos.cli.terminal import print_json, print_table, print_warnings, printable, say, warn

_ROUTES_SHOWN = 10


def print_drain(result: dict[str, Any], force: bool, as_json: bool) -> None:
    dry_run = result["state"] == "dry-run"
    if not as_json:
        _print_foresight(result)
    print_result(result, "drain", as_json)
    if dry_run and result["objections"] and not force:
        warn(printable(f"This drain needs --force: {' and '.join(result['objections'])}."))
    if not dry_run and result.get("isolated") is False:
        raise Exit(1)


def _print_foresight(result: dict[str, Any]) -> None:
    floor = f"the floor is {result['min_capacity']:g}"
    if "box_ratio" in result:
        peer = result["worst_peer"]
        worst = f", and {result['worst_peer_ratio']:.3g} of those to {printable(peer)}" if peer else ""
        say(f"The box keeps {result['box_ratio']:.3g} of its links{worst}; {floor}.")
        return
    if result["worst_pair"]:
        pair, ratio = " to ".join(result["worst_pair"]), result["worst_pair_ratio"]
        say(
            f"Worst pair afterwards: {pair}, at {ratio:.3g} of"
            f" its bandwidth; {floor}.\nThat is {result['worst_pair_gbps']:,.0f} Gb/s after cell headers, a"
            f" speed-up of {result['speedup']:.2f}."
        )
    if jobs := result.get("jobs"):
        say(f"It touches {counted(len(jobs), 'job')}: {some(jobs)}.")
    hosts = result["hosts_cut_off"]
    say(f"Cut off: {counted(len(hosts), 'host port')}." if hosts else "No host is cut off.")
    if hosts:
        rows = [(each["port"], each["host"]) for each in hosts if each["host"]]
        unnamed = ranges(each["port"] for each in hosts if not each["host"])
        print_table(("port", "host"), [*rows, *((ports, None) for ports in unnamed.split())])
    _print_routes(result)


def _print_routes(result: dict[str, Any]) -> None:
    for each in result["sessions_lost"]:
        routes = counted(each["accepted"], "route")
        say(f"Out of use: the BGP session with {each['peer']} on {each['port']}, which gives {routes}.")
    if result["routes_moved"] or result["routes_lost"]:
        moved, unreachable = result["routes_moved"], result["routes_unreachable"]
        covered = result["routes_lost"] - unreachable
        say(
            f"Routes: {moved:,} {'keeps' if moved == 1 else 'keep'} another next hop,"
            f" {covered:,} {'falls' if covered == 1 else 'fall'} back to a shorter route,"
            f" and {unreachable:,} {'has' if unreachable == 1 else 'have'} no way left."
        )
    if lost := result["lost_routes"][:_ROUTES_SHOWN]:
        rows = ((each["prefix"], each["tenant"], each["falls_back_to"] or "nothing") for each in lost)
        print_table(("prefix", "tenant", "falls back to"), rows)
    if result["routes_unknown"]:
        say(f"The routes of {ranges(result['routes_unknown'])} cannot be read, and are not counted on.")


def print_result(result: dict[str, Any], verb: str, as_json: bool) -> None:
    print_warnings(result["warnings"])
    names = ranges(result["targets"])
    if as_json:
        print_json(result)
    elif result["state"] != "dry-run" and result.get("isolated") is False:
        say(f"The drain of {names} is recorded, but do not pull a cable yet; run this again to check.")
    elif not result["changed"]:
        say(f"Nothing to do: {names} is {'already' if verb == 'drain' else 'not'} drained.")
    elif result["state"] == "dry-run":
        say(f"This would {verb} {names}.")
    else:
        revision = f" (revision {result['revision']})" if "revision" in result else ""
        say(f"{verb.capitalize()}ed {names}{revision}.")
    if result.get("lagging") and not as_json:
        say(f"Unreachable, and left to catch up: {ranges(result['lagging'])}.")
