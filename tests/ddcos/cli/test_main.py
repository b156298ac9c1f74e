"""The `ddcos` command itself: its version, its errors, and what it imports."""

import json
import subprocess
import sys
import tomllib

import pytest

from tests.lab.direct import DirectLab
from tests.support import REPO


@pytest.fixture
def ddcos(tmp_path):
    return lambda *words: DirectLab(tmp_path).ddcos(*words, check=False)


def test_version_is_the_projects(ddcos):
    version = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["version"]
    assert ddcos("--version").stdout == f"ddcos {version}\n"


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        (["status"], 1, "no lab is running"),
        (["plan", "absent.yaml"], 2, "absent.yaml"),
        (["rollback"], 2, "Example: ddcos rollback 41"),
        (["lab", "ping", "a", "b", "--count", "0"], 2, "--count"),
        (["verfy"], 2, "did you mean 'verify'?"),
        (["ping"], 2, "did you mean 'lab ping'?"),
    ],
)
def test_an_error_is_one_json_document_only_if_that_was_asked_for(ddcos, words, status, text):
    plain, as_json = ddcos(*words), ddcos(*words, "--json")
    assert (plain.returncode, plain.stdout) == (status, "") and text in plain.stderr
    assert (as_json.returncode, as_json.stderr) == (status, plain.stderr)
    message = plain.stderr.removeprefix("error: ").rstrip()
    assert json.loads(as_json.stdout) == {"ok": False, "error": message, "exit_status": status}


def test_a_programs_own_json_flag_is_not_ours(ddcos):
    refused = ddcos("lab", "exec", "ncp-1-1:eth1", "--", "true", "--json")
    assert (refused.returncode, refused.stdout) == (1, "")


def test_the_overview_imports_no_parser_and_no_command():
    script = "import sys, ddcos.cli.main as c\ntry: c.main()\nfinally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True
    )
    assert "rollback" in done.stdout
    assert not {"typer", "rich", "pydantic", "ddcos.fabric.cli"} & set(done.stderr.split())
