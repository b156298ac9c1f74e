"""Runs `ddcos` commands in the test's own process: a new interpreter costs ten times what most do."""

import io
import os
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import pytest
from ncclient import manager

from ddcos.cli import main as cli
from ddcos_lab.scripting import ScriptedLab

_APART = (["lab", "up"], ["lab", "exec"], ["lab", "capture"])
"""These start the lab as their child, become another program, or take over signals."""


def run_here(arguments, environment):
    words = ["ddcos", *map(str, arguments)]
    status, out, errors = 0, io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(errors):
        # Key by key, since a test's other threads may be reading the environment.
        for key in os.environ.keys() - environment.keys():
            patch.delenv(key)
        for key, value in environment.items() - os.environ.items():
            patch.setenv(key, value)
        patch.setattr(sys, "argv", words)
        try:
            cli.main()
        except SystemExit as end:
            status = end.code or 0
    return subprocess.CompletedProcess(words, status, out.getvalue(), errors.getvalue())


class DirectLab(ScriptedLab):
    def ddcos(self, *arguments, check=True):
        if list(arguments[:2]) in _APART:
            return super().ddcos(*arguments, check=check)
        done = run_here(arguments, self.environment)
        assert not (check and done.returncode), (
            f"{done.args} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        return done


@contextmanager
def direct_lab(folder, intent, *options):
    lab = DirectLab(folder)
    try:
        lab.started = lab.ddcos("lab", "up", intent, "--detach", *options)
        yield lab
    finally:
        lab.ddcos("lab", "down")


def netconf(inventory, name):
    """A stock ncclient session with one of the lab's boxes."""
    box = next(box for box in inventory["boxes"] if box["name"] == name)
    return manager.connect(
        host=box["host"],
        port=box["netconf_port"],
        username=inventory["username"],
        password=inventory["password"],
        hostkey_verify=False,
        look_for_keys=False,
        allow_agent=False,
    )
