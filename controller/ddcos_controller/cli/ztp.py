"""`ztp`."""

import enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ddcos.base.errors import BadInput, Refused
from ddcos.base.hostnames import Verbatim
from ddcos.base.wording import counted
from ddcos.cli.terminal import DryRunFlag, JsonFlag, print_json, print_table, print_warnings, printable, say
from ddcos.sheets import read_file
from ddcos_controller.cli.act import act
from ddcos_controller.cli.client import connect
from ddcos_controller.cli.outcome import names_or_count
from ddcos_controller.cli.secrets import read_secret
from ddcos_controller.cli.users import user

ztp = Typer(help="Provision blank boxes by their serial numbers.\n\nExample: ddcos ztp import serials.csv")

_Serial = Annotated[str, Argument(metavar="SERIAL", help="As on the box's label.")]
_Box = Annotated[str, Argument(metavar="BOX")]
_Ahead = Annotated[bool, Option("--ahead", help="Accept names that the intent does not have yet.")]


class Server(enum.StrEnum):
    DNSMASQ = "dnsmasq"
    KEA = "kea"


def _pem(path: Path) -> str:
    return read_secret(path) + "\n"


@ztp.command("import")
def import_serials(
    file: Annotated[Path, Argument(metavar="FILE", help="CSV or xlsx with the columns serial and name.")],
    site: Annotated[
        str | None, Option(help="The fabric's site in the list; by default the fabric's name.")
    ] = None,
    ahead: _Ahead = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Say which serial gets which name. A bad row is named, and then nothing is imported.

    The columns hostname, rack, rack-unit and management-address go into the intent.

    Example: ddcos ztp import serials.csv
    """
    data = read_file(file)
    query = {"source": file.name[:256], "ahead": ahead, "dry_run": dry_run, "site": site}
    result = connect().request("POST", "ztp/import", body=data, query=query).json()
    if as_json:
        return print_json(result)
    print_warnings(result["warnings"])
    read, changed = len(result["serials"]), result["changed"]
    news = (
        f"new for {names_or_count(changed)}"
        if changed
        else "no serial is new"
        if result.get("described")
        else "nothing is new"
    )
    say(f"{'Would import' if dry_run else 'Imported'} {counted(read, 'serial')}; {news}.")
    if described := result.get("described"):
        verb = "would get" if dry_run else "has"
        say(f"The intent {verb} a new host name, rack or address for {names_or_count(described)}.")


@ztp.command()
def status(
    every: Annotated[bool, Option("--all", help="Also list boxes that are ready or retired.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what each box waits for, and which box a held one seems to replace.

    Example: ddcos ztp status
    """
    found = connect().get("ztp/status")
    if as_json:
        return print_json(found)
    say(", ".join(f"{count:,} {state}" for state, count in found["counts"].items()) or "No box is known.")
    if not found["url"]:
        why = found["problem"] or "'ddcos ztp serve' starts that; in a lab, 'ddcos lab replace' does"
        say(f"Not listening for blank boxes: {why}.")
    if rows := [box for box in found["boxes"] if every or box["waiting_for"]]:
        say()
        columns = ("name", "serial", "state", "address", "waiting_for")
        print_table(["box", *columns[1:-1], "waits for"], ([box[c] for c in columns] for box in rows))
    for box in found["boxes"]:
        if box["refusal"]:
            say(f"Refused a claim {printable(box['refusal'])}.")


@ztp.command()
def approve(
    serial: _Serial,
    box: Annotated[
        str | None, Argument(metavar="BOX", help="By default, the one whose cables it has.")
    ] = None,
    ahead: _Ahead = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Give a held serial a name that no box has taken. For one that is taken, see 'ddcos replace'.

    Example: ddcos ztp approve FX0042 ncp-1-7
    """
    api = connect()
    if box is None:
        rows = api.get("ztp/status")["boxes"]
        box = next((row["replaces"] for row in rows if (row["serial"] or "").upper() == serial.upper()), None)
        if box is None:
            raise Refused(f"no cabling shows where {serial} is; name the box: ddcos ztp approve {serial} BOX")
    result = api.send("POST", "ztp/approve", {"serial": serial, "name": box}, ahead=ahead, dry_run=dry_run)
    verb = "would be" if dry_run else "is"
    print_json(result) if as_json else say(f"Serial {serial} {verb} approved as {box}.")


@ztp.command()
def forget(serial: _Serial, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Clear a serial's refused claim, or drop a serial that no box has claimed.

    Example: ddcos ztp forget FX0042
    """
    act("POST", "ztp/forget", {"serial": serial}, dry_run, as_json)


@ztp.command()
def release(box: _Box, dry_run: DryRunFlag = False, as_json: JsonFlag = False) -> None:
    """Let a new box into service although its cabling does not check out. Wrong links stay isolated.

    Example: ddcos ztp release ncp-1-7
    """
    act("POST", f"ztp/release/{box}", None, dry_run, as_json)


@ztp.command()
def dhcp(
    server: Annotated[Server, Argument(metavar="SERVER")],
    url: Annotated[list[str] | None, Option(help="The URL that boxes call; one for each replica.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print what to add to the DHCP server's configuration: options 67 and 143, and reservations.

    Example: ddcos ztp dhcp dnsmasq > /etc/dnsmasq.d/ddcos.conf
    """
    made = connect().get("ztp/dhcp", server=server.value, url=url or None)
    print_warnings(made.get("warnings", ()))
    print_json(made) if as_json else say(Verbatim(made["text"].rstrip()))


@ztp.command()
def serve(
    listen: Annotated[str | None, Option(metavar="ADDRESS:PORT", help="Where every replica listens.")] = None,
    tls_cert: Annotated[Path | None, Option(help="Signed by the boxes' controller-ca.crt.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its key.")] = None,
    device_ca: Annotated[
        Path | None, Option(help="The CA that signed the boxes' device certificates.")
    ] = None,
    stop: Annotated[bool, Option("--stop", help="Stop listening.")] = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make the controller listen for blank boxes, from now on and after restarts.

    Example: ddcos ztp serve --listen 0.0.0.0:8444 --tls-cert ztp.crt --tls-key ztp.key --device-ca maker.crt
    """
    if stop:
        return act("DELETE", "ztp/listener", None, dry_run, as_json)
    if not (listen and tls_cert and tls_key and device_ca):
        raise BadInput("give all of --listen, --tls-cert, --tls-key and --device-ca; or --stop")
    files = {"certificate": tls_cert, "key": tls_key, "device_ca": device_ca}
    body = {"listen": listen} | {name: _pem(path) for name, path in files.items()}
    act("PUT", "ztp/listener", body, dry_run, as_json)


ztp.command()(user)


@ztp.command()
def ca(
    cert: Annotated[Path | None, Option(help="Sign with this CA of your own instead.")] = None,
    key: Annotated[Path | None, Option(help="Its key, RSA or elliptic-curve.")] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the CA that signs and renews boxes' certificates, or set it.

    Example: ddcos ztp ca > fabric-ca.crt
    """
    if cert and key:
        return act("PUT", "ztp/ca", {"certificate": _pem(cert), "key": _pem(key)}, dry_run, as_json)
    if cert or key:
        raise BadInput("--cert and --key go together")
    if not (text := connect().get("ztp/settings")["ca"]):
        raise Refused("there is no CA yet; 'ddcos ztp serve' makes one, or give --cert and --key")
    print_json({"ca": text}) if as_json else say("\n".join(text.splitlines()))


@ztp.command()
def settings(as_json: JsonFlag = False) -> None:
    """Show where the controller listens for boxes, and the users that they get.

    Example: ddcos ztp settings
    """
    found = connect().get("ztp/settings")
    if as_json:
        return print_json(found)
    say(f"listen  {found['listen'] or 'nowhere'}")
    say(f"url     {found['url'] or found['problem'] or 'none'}")
    say(f"users   {', '.join(f'{name} ({role})' for name, role in found['users'].items()) or 'none'}")
