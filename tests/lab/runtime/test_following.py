"""How a lab follows its controller's intent."""

import asyncio
from types import SimpleNamespace

from ddcos_lab.runtime.controller import LabController
from ddcos_lab.runtime.lab import Lab


def test_a_controller_that_has_no_token_yet_is_no_error(tmp_path, monkeypatch):
    monkeypatch.setattr(LabController, "pid", 1)
    controller = LabController(SimpleNamespace(controller=tmp_path), 0, "netconf")
    lab = SimpleNamespace(controller=controller, _following=asyncio.Lock(), _revision=None)
    asyncio.run(Lab.follow_intent(lab))
    assert lab._revision is None
