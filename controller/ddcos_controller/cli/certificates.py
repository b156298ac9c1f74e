"""`certificates`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import DryRunFlag, JsonFlag, print_json, print_table, say
from ddcos_controller.cli.act import act
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import names_or_count
from ddcos_controller.cli.secrets import read_secret


def certificates(
    ca: Annotated[
        bool, Option("--ca", help="Print what a client of the boxes should trust, in PEM.")
    ] = False,
    ca_cert: Annotated[Path | None, Option(help="Have the controller renew what this CA has signed.")] = None,
    ca_key: Annotated[Path | None, Option(help="Its key, RSA or elliptic-curve.")] = None,
    replace: Annotated[
        bool,
        Option("--replace", help="With --ca-cert: move the boxes of all the controller's CAs to this one."),
    ] = False,
    forget_cas: Annotated[bool, Option("--forget-cas", help="Take back every CA given so.")] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """List the certificates that the controller depends on, the first to expire first.

    Example: ddcos certificates

    Example: ddcos certificates --ca > box-ca.crt
    """
    if forget_cas:
        return act("DELETE", "certificates/cas", None, dry_run, as_json)
    if ca_cert and ca_key:
        body = {"certificate": read_secret(ca_cert) + "\n", "key": read_secret(ca_key) + "\n"}
        if replace:
            return act("PUT", "ztp/ca", body, dry_run, as_json, replace_all=True)
        return act("PUT", "certificates/cas", body, dry_run, as_json)
    if ca_cert or ca_key or replace:
        raise BadInput("--ca-cert and --ca-key go together, and --replace needs them")
    found = connect().get("certificates")
    if as_json:
        return print_json(found)
    if ca:
        return say("\n".join(found["ca"].splitlines()))
    rows = [
        (row["resource"], row["use"], row["expires"][:10], "yes" if row["renews"] else "no")
        for row in found["certificates"]
        if row["expires"]
    ]
    if rows:
        print_table(
            ["of", "use", "expires", "renewed by the controller"], sorted(rows, key=lambda row: row[2])
        )
    else:
        say("No certificate that is known will expire.")
    if found["on_former_ca"]:
        say(f"Still on a CA that was replaced: {names_or_count(found['on_former_ca'])}.")
    if found["unknown"]:
        say(f"Unknown, for lack of an answer: {names_or_count(found['unknown'])}.")
