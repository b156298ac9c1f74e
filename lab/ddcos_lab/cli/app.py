"""`ddcos lab`: its subcommands, in the order in which the help lists them."""

import typer

from ddcos_lab.cli import chaos, compose, faults, growth, hosts, inspection, lifecycle, peers, traffic

app = typer.Typer(
    help="Run real agents and a real controller on virtual chips. DDCOS_LAB names the lab's folder "
    "(default .lab).\n\nExample: ddcos lab up examples/small.yaml --detach",
    rich_markup_mode=None,
)

for command in (
    lifecycle.up,
    lifecycle.down,
    lifecycle.inventory,
    inspection.wait,
    inspection.tables,
    inspection.ping,
    traffic.flow,
    traffic.traffic,
    hosts.capture,
    peers.announce,
    faults.cut,
    faults.mend,
    faults.swap,
    growth.plug,
    growth.unplug,
    faults.errors,
    faults.age,
    faults.lose,
    faults.storm,
    faults.corrupt,
    faults.power,
    growth.replace,
    faults.stop,
    faults.start,
    growth.add,
    growth.remove,
    chaos.chaos,
):
    app.command()(command)
app.command("exec", context_settings=hosts.EXEC_SETTINGS)(hosts.run_program)
app.add_typer(compose.app, name="compose")
