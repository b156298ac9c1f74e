import sys
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from ddcos.base.errors import BadInput
from ddcos.fabric.loader import load_fabric
from ddcos_lab.control.operations.hosts import attach
from tests.support import EXAMPLES


@pytest.mark.skipif(sys.platform != "linux", reason="real hosts need Linux")
async def test_a_real_host_with_too_many_nics_is_refused():
    lab = SimpleNamespace(fabric=load_fabric(EXAMPLES / "pod.yaml"), follow_intent=AsyncMock())
    with pytest.raises(BadInput, match="at most 253 NICs, not 254"):
        await attach(lab, None, "ncp-1-[1-7]:eth[1-36],ncp-1-8:eth[1-2]", pid=0)
