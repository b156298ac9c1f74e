"""One box as a process of its own: the first run, signals, and restarts."""

import asyncio
import json
import logging
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from ipaddress import ip_address
from pathlib import Path

from ddcos.errors import BadInput
from ddcos.sdk.backends import open_chip
from ddcos.security.files import write_private
from ddcos.security.passwords import hash_password, new_password
from ddcos.security.pki import Authority, new_host_key
from ddcos.security.users import Role, User
from ddcos.terminal import say
from ddcos_agent.folder import Credentials, StateFolder, prepare_folder
from ddcos_agent.provisioning.options import ZtpOptions
from ddcos_agent.service import Box, Listen

LISTEN_FILE = "listen.json"
"""Holds the address and ports, and exists only while the agent serves."""

_ADMIN = "admin"
_PASSWORD_FILE = "admin.password"

log = logging.getLogger(__name__)


async def run(
    sdk_url: str,
    path: Path,
    listen: Listen,
    tls_names: Sequence[str],
    reboot_command: Sequence[str],
    ztp: ZtpOptions | None = None,
) -> Listen | None:
    """Serves until it is told to stop. When asked to restart, returns where to listen again."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    try:
        ip_address(listen.host)
    except ValueError:
        raise BadInput(f"--listen takes an IP address, such as 127.0.0.1, not '{listen.host}'") from None
    folder, restart = StateFolder(path), asyncio.Event()
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with folder.lock():
        (path / LISTEN_FILE).unlink(missing_ok=True)
        box = None
        try:
            provisioning = ztp.client(path, sdk_url, listen.host) if ztp else None
            if provisioning:
                await provisioning.obtain()
            chip = await open_chip(sdk_url, patient=True)
            box = Box(
                path, chip, listen, restart.set, partial(_reboot, reboot_command) if reboot_command else None
            )
            if not folder.prepared:
                _first_run(path, listen.host, tls_names)
            await box.start()
            _announce(box)
            async with asyncio.TaskGroup() as group:
                if provisioning:
                    serial = box.agent.description.serial
                    reporting = group.create_task(provisioning.report(box.listen, serial, restart.set))
                await restart.wait()
                if provisioning:
                    reporting.cancel()
            return box.listen
        except asyncio.CancelledError:
            return None
        finally:
            (path / LISTEN_FILE).unlink(missing_ok=True)
            if box:
                await box.stop()


def reset_admin(path: Path) -> Path:
    """Returns the file that holds the new password."""
    folder = StateFolder(path)
    if not folder.prepared:
        raise BadInput(f"{path} is not a box's folder; give --state the one that the agent runs with")
    folder.add_users((_new_admin(path),))
    return path / _PASSWORD_FILE


def _new_admin(path: Path) -> User:
    password = new_password()
    write_private(path / _PASSWORD_FILE, password + "\n")
    return User(_ADMIN, Role.ADMIN, hash_password(password))


def _first_run(path: Path, host: str, tls_names: Sequence[str]) -> None:
    """A box that nobody has provisioned is its own certificate authority."""
    authority = Authority.open(path)
    hosts = {"localhost", "127.0.0.1", "::1", *tls_names} | (
        set() if ip_address(host).is_unspecified else {host}
    )
    server = authority.issue_server(socket.gethostname(), sorted(hosts))
    authority.issue_client(_ADMIN).save(path / "admin.crt", path / "admin.key")
    users = (_new_admin(path),)
    prepare_folder(
        path, Credentials(new_host_key(), server.certificate, server.key, authority.certificate, users)
    )
    say(f"First run: log in as {_ADMIN} with the password in {path / _PASSWORD_FILE}")
    say(f"gNMI clients should trust {path / 'ca.crt'}")


def _announce(box: Box) -> None:
    listen, config, chip = box.listen, box.agent.config, box.agent.description
    name = config.slot.name if config else "A blank box"
    write_private(box.folder.path / LISTEN_FILE, json.dumps(asdict(listen)))
    say(
        f"{name} ({chip.platform}, {chip.serial}) is on {listen.host}: "
        f"NETCONF {listen.netconf_port}, gNMI {listen.gnmi_port}, metrics {listen.metrics_port}"
    )
    sys.stdout.flush()


def _reboot(command: Sequence[str]) -> None:
    try:
        subprocess.Popen(command, stdin=subprocess.DEVNULL)
    except OSError as error:
        log.error("cannot run the reboot command %s: %s", command[0], error.strerror)
