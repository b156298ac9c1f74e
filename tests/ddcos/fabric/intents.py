"""Intents for tests: an example, changed a little."""

import json
from pathlib import Path

import pytest
import yaml

from ddcos.documents.problems import Unbuildable
from ddcos.fabric.loader import parse_fabric

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "examples"


def document(example="small", changes=None):
    """`changes` maps dotted keys to values."""
    root = yaml.safe_load((EXAMPLES / f"{example}.yaml").read_text())
    for path, value in (changes or {}).items():
        *parents, key = path.split(".")
        node = root
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = value
    return root


def planned(example="small", changes=None):
    return parse_fabric(json.dumps(document(example, changes), indent=1))


def refusal(example, changes, kind=Unbuildable):
    with pytest.raises(kind) as caught:
        planned(example, changes)
    assert caught.value.line
    return str(caught.value)
