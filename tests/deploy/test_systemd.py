import configparser
import re
import subprocess
from pathlib import Path

import pytest

from ddcos_controller.inventory import BoxAddress
from ddcos_lab.scripting import DDCOS
from tests.support import REPO, require

UNITS = REPO / "deploy/systemd"


@pytest.mark.parametrize("daemon", ["agent", "controller"])
def test_systemd_accepts_the_unit_and_the_daemon_its_options(daemon, tmp_path):
    unit = tmp_path / f"ddcos-{daemon}.service"
    unit.write_text((UNITS / unit.name).read_text().replace("/opt/ddcos/bin", str(Path(DDCOS).parent)))
    verified = subprocess.run([require("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    # A misspelt key is only a warning.
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr

    parsed = configparser.ConfigParser(interpolation=None)
    parsed.read(unit)
    variables = dict(re.findall(r"^(\w+)=(.*)", (UNITS / f"{daemon}.env").read_text(), re.MULTILINE))
    command = re.sub(r"\$\{?(\w+)\}?", lambda match: variables[match[1]], parsed["Service"]["ExecStart"])
    # An unknown option is refused before --help is honoured.
    assert subprocess.run([*command.split(), "--help"], capture_output=True).returncode == 0
    assert subprocess.run([*command.split(), "--no-such", "--help"], capture_output=True).returncode == 2


def test_an_inventory_entry_with_no_ports_reaches_an_agent_as_shipped():
    shipped = dict(re.findall(r"--(\w+)-port (\d+)", (UNITS / "agent.env").read_text()))
    defaults = {
        name: str(BoxAddress.model_fields[f"{name}_port"].default) for name in ("netconf", "gnmi", "metrics")
    }
    assert defaults == shipped


def test_systemd_accepts_the_unit_for_time_and_name_servers():
    unit = UNITS / "ddcos-system.service"
    verified = subprocess.run([require("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr
