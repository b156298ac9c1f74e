"""Drives a lab through the `ddcos` command, as an operator's script would. For tests and benchmarks."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from ddcos.base.errors import DdcosError

DDCOS = str(Path(sys.executable).with_name("ddcos"))


class ScriptedLab:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        inherited = {
            key: value for key, value in os.environ.items() if key not in ("DDCOS_URL", "DDCOS_TOKEN")
        }
        self.environment = inherited | {"DDCOS_LAB": str(folder)}

    def ddcos(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        words = [str(argument) for argument in arguments]
        done = subprocess.run(
            [DDCOS, *words], env=self.environment, capture_output=True, text=True, timeout=600
        )
        if check and done.returncode:
            raise DdcosError(
                f"ddcos {' '.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
            )
        return done

    def json(self, *arguments: object, check: bool = True) -> Any:
        return json.loads(self.ddcos(*arguments, "--json", check=check).stdout)

    @property
    def inventory(self) -> Any:
        return self.json("lab", "inventory")

    def api(self) -> httpx.Client:
        controller = self.inventory["controller"]
        headers = {"Authorization": f"Bearer {controller['token']}"}
        return httpx.Client(
            base_url=f"{controller['url']}/api/v1", headers=headers, timeout=600, trust_env=False
        )


@contextmanager
def running_lab(folder: Path, intent: Path, *options: str) -> Iterator[ScriptedLab]:
    lab = ScriptedLab(folder)
    try:
        lab.ddcos("lab", "up", intent, "--detach", *options)
        yield lab
    finally:
        lab.ddcos("lab", "down")
