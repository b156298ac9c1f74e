"""`ddcos agent`: its options."""

import asyncio
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from ddcos.base.errors import BadInput, DdcosError
from ddcos.cli.terminal import print_json, print_table, say
from ddcos_agent.software.launcher import DEFAULT_STATE, base_environment


def _port(protocol: str) -> object:
    return typer.Option(min=0, max=65535, metavar="PORT", help=f"For {protocol}; 0 picks a free one.")


def agent(
    state: Annotated[
        Path, typer.Option(metavar="DIR", help="The box's folder, made on the first run.")
    ] = DEFAULT_STATE,
    sdk: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="The back end of a chip; once for each, in order.")
    ] = None,
    listen: Annotated[str, typer.Option(metavar="ADDRESS", help="The management address.")] = "127.0.0.1",
    netconf_port: Annotated[int, _port("NETCONF over SSH")] = 8300,
    gnmi_port: Annotated[int, _port("gNMI over TLS")] = 9339,
    metrics_port: Annotated[int, _port("/metrics over TLS, and /healthz")] = 9830,
    tls_name: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another name or address for the box's own certificate."),
    ] = None,
    require_client_cert: Annotated[
        bool, typer.Option("--require-client-cert", help="gNMI clients need a certificate from DIR/ca.crt.")
    ] = False,
    open_metrics: Annotated[
        bool, typer.Option("--open-metrics", help="Serve /metrics without a password.")
    ] = False,
    reboot_command: Annotated[
        str, typer.Option(metavar="COMMAND", help="What the system-restart RPC runs.")
    ] = "",
    factory: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Be provisioned, with the device certificate and anchor in DIR."),
    ] = None,
    dhcp_lease: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --factory: dhclient's lease has the URL.")
    ] = None,
    ztp_url: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="With --factory: the URL, without DHCP.")
    ] = None,
    reset_admin: Annotated[
        bool,
        typer.Option("--reset-admin", help="Give the user admin a new password at the next start, and exit."),
    ] = False,
    repair: Annotated[
        bool,
        typer.Option("--repair", help="Set damaged files aside, make what the box needs to start, and exit."),
    ] = False,
    check: Annotated[
        bool,
        typer.Option("--check", help="Say what the chip's syncd offers and lacks, write nothing, and exit."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --check, print one JSON document.")] = False,
) -> None:
    """Run one box: program its chips, and serve NETCONF, gNMI and metrics. It needs no controller.

    The first run makes the box's keys and certificate, and a user admin with a random password in
    DIR/admin.password. SIGTERM or Ctrl-C stops the agent; the chip keeps forwarding. With --factory
    the box gets its name and credentials from a controller instead.

    Example: ddcos agent --state box --sdk unix:///run/ddcos/chip.sock

    Example: ddcos agent --sdk URL --listen 0.0.0.0 --factory /etc/ddcos/factory --dhcp-lease FILE

    Example: ddcos agent --sdk syncd:///var/run/redis/redis.sock --check
    """
    if check:
        _check(sdk or [], as_json)
        return
    if as_json:
        raise BadInput("--json reports a check; add --check")
    # Imported here so that --help need not load gRPC, SSH and the YANG compiler.
    from ddcos_agent import daemon
    from ddcos_agent.provisioning.options import ztp_options
    from ddcos_agent.service import Listen

    ztp = ztp_options(factory, dhcp_lease, ztp_url or [])
    where = Listen(listen, netconf_port, gnmi_port, metrics_port, require_client_cert, open_metrics)
    try:
        reboot = shlex.split(reboot_command)
    except ValueError as error:
        raise BadInput(f"cannot read --reboot-command: {error}; check its quotes") from None
    if not (sdk or reset_admin or repair):
        raise BadInput("--sdk is missing; give the chip's URL, such as unix:///PATH")
    try:
        if repair:
            say("\n".join(daemon.repair_folder(state)) or f"Nothing in {state} is damaged.")
        if reset_admin:
            say(f"From the agent's next start, admin's password is the one in {daemon.reset_admin(state)}")
        if repair or reset_admin:
            return
        again = asyncio.run(daemon.run(sdk or [], state, where, tls_name or [], reboot, ztp))
    except OSError as error:
        place = error.filename or state
        raise DdcosError(
            f"cannot use {place}: {error.strerror}; "
            "the agent's user must own it, or give --state a folder of its own"
        ) from None
    if again:
        # A new process, so that a restart also picks up newly installed software. The last option wins.
        ports = {"netconf": again.netconf_port, "gnmi": again.gnmi_port, "metrics": again.metrics_port}
        options = [f"--{protocol}-port={port}" for protocol, port in ports.items()]
        earlier = [argument for argument in sys.orig_argv[1:] if argument not in options]
        os.execve(sys.executable, [sys.executable, *earlier, *options], base_environment())


def _check(sdk: list[str], as_json: bool) -> None:
    from ddcos.sdk.backends import survey_chip
    from ddcos.sdk.survey import Support

    if not sdk:
        raise BadInput("--sdk is missing; give the chip's URL, such as syncd:///var/run/redis/redis.sock")
    findings = [
        finding._replace(subject=f"chip {number}: {finding.subject}") if len(sdk) > 1 else finding
        for number, url in enumerate(sdk, 1)
        for finding in asyncio.run(survey_chip(url))
    ]
    ok = all(finding.verdict is not Support.MISSING for finding in findings)
    if as_json:
        print_json({"ok": ok, "findings": [finding._asdict() for finding in findings]})
    else:
        print_table(["subject", "verdict", "detail"], findings)
    if not ok:
        raise typer.Exit(1)
