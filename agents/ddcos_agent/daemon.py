"""One box as a process of its own: the first run, signals, and restarts."""

import asyncio
import contextlib
import gc
import json
import logging
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from ipaddress import ip_address
from pathlib import Path

from ddcos.base.errors import BadInput
from ddcos.cli.terminal import say
from ddcos.config import get
from ddcos.sdk.backends import open_chips
from ddcos.security.certificates import Certificate
from ddcos.security.pki import new_host_key
from ddcos_agent.certificates.own_authority import (
    ADMIN,
    PASSWORD_FILE,
    new_admin,
    new_identity,
    renew_own,
    served_hosts,
)
from ddcos_agent.folder import Credentials, StateFolder, prepare_folder
from ddcos_agent.northbound.configuration.hostname import HOSTNAME
from ddcos_agent.provisioning.options import ZtpOptions
from ddcos_agent.repair import repair
from ddcos_agent.service import Box, Listen

LISTEN_FILE = "listen.json"
"""Holds the address and ports, and exists only while the agent serves."""

_CERTIFICATE_CHECK_S = 5.0

log = logging.getLogger(__name__)


async def run(
    sdk_urls: Sequence[str],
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
    tune_collector()
    with folder.lock():
        (path / LISTEN_FILE).unlink(missing_ok=True)
        box = None
        try:
            provisioning = ztp.client(path, sdk_urls, listen.host) if ztp else None
            if provisioning:
                await provisioning.obtain()
            if folder.prepared:  # before the wait for a chip
                folder.credentials()
                folder.require_configuration()
            chips = await open_chips(sdk_urls, patient=True)
            box = Box(
                path, chips, listen, restart.set, partial(_reboot, reboot_command) if reboot_command else None
            )
            if not folder.prepared:
                _first_run(folder, served_hosts(listen.host, tls_names))
            with contextlib.suppress(OSError):  # a full disk; it is tried again
                _require_names(folder, listen.host, tls_names)
            await box.start()
            _announce(box)
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(_keep_certificate(box, tls_names))]
                if provisioning:
                    serial = box.agent.description.serial
                    tasks.append(group.create_task(provisioning.report(box.listen, serial, restart.set)))
                await restart.wait()
                for each in tasks:
                    each.cancel()
            return box.listen
        except asyncio.CancelledError:
            return None
        finally:
            (path / LISTEN_FILE).unlink(missing_ok=True)
            if box:
                await box.stop()
            folder.hand_over()


def tune_collector() -> None:
    """Routes are many small objects with no cycles, which by default are walked again and again."""
    gc.set_threshold(20_000, 10, 10)


def _box_folder(path: Path) -> StateFolder:
    folder = StateFolder(path)
    if not folder.prepared:
        raise BadInput(f"{path} is not a box's folder; give --state the one that the agent runs with")
    return folder


def reset_admin(path: Path) -> Path:
    """Returns the file that holds the new password."""
    folder = _box_folder(path)
    folder.require_configuration()
    folder.add_users((new_admin(folder),))
    return path / PASSWORD_FILE


def repair_folder(path: Path) -> list[str]:
    folder = _box_folder(path)
    with folder.lock():
        return list(repair(folder))


def _first_run(folder: StateFolder, hosts: Sequence[str]) -> None:
    server, ca = new_identity(folder, hosts)
    users = (new_admin(folder),)
    prepare_folder(folder.path, Credentials(new_host_key(), server.certificate, server.key, ca, users))
    say(f"First run: log in as {ADMIN} with the password in {folder.path / PASSWORD_FILE}")
    say(f"Clients of gNMI and /metrics should trust {folder.ca}")


def _require_names(folder: StateFolder, host: str, tls_names: Sequence[str]) -> None:
    if not renew_own(folder, served_hosts(host, tls_names)):
        served = Certificate.read(folder.read_tls()[0]).hosts
        # No reason to stay down: the box forwards, and is managed under its other names.
        if lacking := [name for name in tls_names if name not in served]:
            log.warning(
                "--tls-name has no effect: %s lacks %s, and its CA's key is not in %s; get one from that CA",
                *(folder.tls_certificate, ", ".join(lacking), folder.ca_key),
            )


async def _keep_certificate(box: Box, tls_names: Sequence[str]) -> None:
    """DHCP may give the box its address long after the agent has started."""
    problem = ""
    while True:
        await asyncio.sleep(_CERTIFICATE_CHECK_S)
        try:
            names = [*tls_names, *filter(None, [get(box.store.running, HOSTNAME)])]
            if renew_own(box.folder, served_hosts(box.listen.host, names)):
                box.tls.follow_files()
        except (OSError, BadInput) as error:
            if str(error) != problem:
                log.warning("cannot renew the certificate: %s", problem := str(error))


def _announce(box: Box) -> None:
    listen, config, chip = box.listen, box.agent.config, box.agent.description
    name = config.slot.name if config else "A blank box"
    box.folder.write(box.folder.path / LISTEN_FILE, json.dumps(asdict(listen)))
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
