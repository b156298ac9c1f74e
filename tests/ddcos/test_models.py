import subprocess
from pathlib import Path

from ddcos.config.schema.sources import search_path
from ddcos.models import MODULES, box_schema
from ddcos_agent.core.views import LinkState
from tests.support import REPO, require


def test_our_modules_are_clean_under_lint():
    ours = sorted(map(str, (REPO / "yang").glob("*.yang")))
    search = ":".join(search_path())
    linted = subprocess.run([require("pyang"), "--lint", "-p", search, *ours], capture_output=True, text=True)
    assert (linted.returncode, linted.stderr) == (0, "")
    assert {Path(file).stem for file in ours} <= set(MODULES)


def test_our_modules_are_in_the_promised_namespaces():
    ours = [module for module in box_schema().modules.values() if module.name.startswith("ddcos-")]
    assert len(ours) >= 8
    assert all(module.namespace == f"urn:ddcos:{module.name}" for module in ours)


def test_the_model_names_every_state_that_a_link_can_be_in():
    state = box_schema().notifications["ddcos-fabric:link-changed"].child("state")
    assert [state.type.parse(str(each)) for each in LinkState] == list(LinkState)


def test_secrets_are_marked_and_the_old_state_trees_are_gone():
    root = box_schema().root
    assert root.child("ddcos-fabric:fabric").child("key").child("secret").deny_read
    assert root.child("ietf-system:system").child("authentication").child("user").child("password").deny_read
    assert root.child("ietf-interfaces:interfaces-state") is None
