from typing import Literal

import msgspec
import pytest

from ddcos.documents.problems import Malformed
from ddcos.documents.structs import to_struct


class Box(msgspec.Struct):
    kind: Literal["ncp", "ncf"]


@pytest.mark.parametrize(("given", "fix"), [("NCP", "did you mean 'ncp'?"), ("leaf", "use one of: ncp, ncf")])
def test_a_wrong_choice_is_answered_with_the_right_ones(given, fix):
    with pytest.raises(Malformed) as refusal:
        to_struct({"kind": given}, Box, "see the manual")
    assert (refusal.value.path, refusal.value.reason) == (("kind",), f"'{given}' is no choice here; {fix}")
