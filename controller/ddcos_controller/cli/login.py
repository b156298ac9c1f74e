"""Finds a box's address and credentials for `--direct`: in flags, the environment, or the running lab."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import hostnames
from ddcos.labfolder import lab_hostnames, running_inventory
from ddcos_controller.assurance.direct import Login, read_hostnames
from ddcos_controller.cli.secrets import read_secret

GNMI_PORT = 9339


def find_login(
    box: str | None,
    address: str | None,
    username: str | None,
    password_file: str | None,
    ca: str | None,
    cert: str | None,
    key: str | None,
) -> Login:
    """The lab's credentials go only to the lab's own boxes."""
    lab: dict[str, Any] = {}
    if address:
        host, port = _split(address)
    else:
        lab = running_inventory() or {}
        boxes = {each["name"]: each for each in lab.get("boxes", ())}
        if not boxes:
            raise BadInput(
                "--direct needs --address HOST[:PORT] (or DDCOS_BOX_ADDRESS), since no lab is running"
            )
        box = box and lab_hostnames(lab).slot(box)
        if box not in boxes:
            raise BadInput(f"--direct reads one box; name one of the lab's, such as {next(iter(boxes))}")
        host, port = boxes[box]["host"], boxes[box]["gnmi_port"]
    ca, username = ca or lab.get("ca"), username or lab.get("username")
    password = os.environ.get("DDCOS_BOX_PASSWORD") or lab.get("password")
    if password_file:
        password = read_secret(Path(password_file))
    if not ca:
        raise BadInput("--direct needs --ca FILE (or DDCOS_BOX_CA) to check the box's certificate")
    if bool(cert) != bool(key):
        raise BadInput("--cert and --key go together")
    if not (cert or (username and password)):
        raise BadInput(
            "--direct needs --username and DDCOS_BOX_PASSWORD (or --password-file), or --cert and --key"
        )
    pair = (_pem("--cert", cert), _pem("--key", key)) if cert and key else (None, None)
    return Login(host, port, _pem("--ca", ca), username or "", password or "", *pair)


def environment_login(box: str | None, address: str | None) -> Login:
    settings = (
        os.environ.get(f"DDCOS_BOX_{key}") for key in ("USERNAME", "PASSWORD_FILE", "CA", "CERT", "KEY")
    )
    return find_login(box, address, *settings)


def by_slot(login: Login, targets: Iterable[str]) -> list[str]:
    """Asks the box what it is called, for these targets and for all that the command will print."""
    hostnames.set(names := read_hostnames(login))
    return list(map(names.with_slot, targets))


def _split(address: str) -> tuple[str, int]:
    bare_ipv6 = address.count(":") > 1 and "[" not in address
    try:
        parts = urlsplit(f"//[{address}]" if bare_ipv6 else f"//{address}")
        if not parts.hostname or parts.path or parts.username:
            raise ValueError
        return parts.hostname, parts.port or GNMI_PORT
    except ValueError:
        raise BadInput(f"--address is '{address}'; write HOST or HOST:PORT") from None


def _pem(flag: str, path: str) -> bytes:
    data = read_secret(Path(path)).encode() + b"\n"
    if b"-----BEGIN " not in data:
        raise BadInput(f"{flag}: {path} is not a PEM file; it should have a line '-----BEGIN ...'")
    return data[data.index(b"-----BEGIN ") :]
