"""Debian's netconfd as a peer: started behind an sshd of its own, on loopback, for this user alone."""

import asyncio
import contextlib
import getpass
import os
import socket
import subprocess
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from benchmarks.needs import program
from ddcos.base.errors import Refused
from ddcos.netconf.client import NetconfClient
from ddcos.netconf.failures import SessionFailed
from ddcos.security.files import write_private
from ddcos.security.pki import new_host_key, public_host_key

MODULES = ("iana-if-type", "ietf-interfaces", "ietf-routing", "ietf-ipv4-unicast-routing")
_START_TIMEOUT_S = 60


@contextlib.contextmanager
def _running(command: list[str], folder: Path) -> Iterator[None]:
    with (folder / "log").open("a") as log:
        environment = os.environ | {"HOME": str(folder)}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.asynccontextmanager
async def netconfd(folder: Path) -> AsyncIterator[NetconfClient]:
    """A session with a fresh netconfd that keeps its files in `folder`."""
    user, host_key, client_key = getpass.getuser(), new_host_key(), new_host_key()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    subsystem = program("netconf-subsystem", "netconfd")
    settings = [
        f"ListenAddress 127.0.0.1:{port}",
        f"HostKey {folder}/host_key",
        f"AuthorizedKeysFile {folder}/authorized_keys",
        f"AllowUsers {user}",
        "AuthenticationMethods publickey",
        "DisableForwarding yes",
        "StrictModes no",
        "PidFile none",
        f"Subsystem netconf {subsystem} --ncxserver-sockname={port}@{folder}/socket",
    ]
    write_private(folder / "sshd_config", "\n".join(settings) + "\n")
    write_private(folder / "host_key", host_key)
    write_private(folder / "client_key", client_key)
    write_private(folder / "authorized_keys", public_host_key(client_key) + "\n")
    write_private(folder / "startup.xml", '<config xmlns="urn:ietf:params:xml:ns:netconf:base:1.0"/>')
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # root's sshd needs it, and its service makes it
    server = [
        program("netconfd", "netconfd"),
        *(f"--module={module}" for module in MODULES),
        f"--port={port}",
        f"--ncxserver-sockname={folder}/socket",
        f"--startup={folder}/startup.xml",
        f"--superuser={user}",
        "--log-level=error",
    ]
    sshd = [program("sshd", "openssh-server"), "-D", "-e", "-f", f"{folder}/sshd_config"]
    with _running(server, folder), _running(sshd, folder):
        client = await _connect(folder, port, user, public_host_key(host_key))
        try:
            yield client
        finally:
            client.close()


async def _connect(folder: Path, port: int, user: str, host_key: str) -> NetconfClient:
    for _ in range(_START_TIMEOUT_S * 5):
        await asyncio.sleep(0.2)
        if (folder / "socket").exists():
            with contextlib.suppress(SessionFailed):
                key_file = folder / "client_key"
                return await NetconfClient.connect(
                    "127.0.0.1", port, username=user, key_file=key_file, host_key=host_key, timeout_s=600
                )
    raise Refused(f"netconfd did not start in {_START_TIMEOUT_S} s:\n{(folder / 'log').read_text()[-2000:]}")
