"""Logs in to a running box: with OpenSSH's own client, or more cheaply with asyncssh."""

import asyncio
import json
import os
import subprocess

import asyncssh

from tests.support import require


async def openssh(box, *words, user=None, password=None, input=b"", options=()):
    """Returns the finished process, with bytes."""
    askpass, known = box.folder / "askpass", box.folder / "known_hosts"
    askpass.write_text('#!/bin/sh\nprintf "%s\\n" "$PASSWORD"\n')
    askpass.chmod(0o700)
    known.write_text(f"[{box.host}]:{box.netconf_port} {box.host_key}\n")
    environment = {"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force", "TERM": "xterm"}
    command = [require("ssh"), "-F", "none", "-p", str(box.netconf_port), *options]
    for option in (f"UserKnownHostsFile={known}", "PubkeyAuthentication=no", "NumberOfPasswordPrompts=1"):
        command += ["-o", option]
    return await asyncio.to_thread(
        subprocess.run,
        [*command, f"{user or box.username}@{box.host}", *words],
        input=input,
        capture_output=True,
        env=os.environ | environment | {"PASSWORD": password or box.password},
        timeout=60,
    )


def connect(box, reader=False):
    name, password = (box.reader, box.reader_password) if reader else (box.username, box.password)
    key = asyncssh.import_public_key(box.host_key)
    login = {"username": name, "password": password, "client_keys": None, "agent_path": None}
    return asyncssh.connect(box.host, box.netconf_port, known_hosts=([key], [], []), config=None, **login)


async def report(ssh, line):
    return json.loads((await ssh.run(f"{line} --json", check=True)).stdout)
