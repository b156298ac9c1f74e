import random

import pytest

from ddcos.base.masks import members
from ddcos_agent.core.routing.selection import alike


@pytest.mark.parametrize("count", [1, 5, 200])
def test_each_prefix_is_in_the_one_class_that_has_its_candidates(count):
    chance = random.Random(count)
    masks = {n: chance.getrandbits(300) & chance.getrandbits(300) for n in range(count)}
    found = sorted((bit, sorted(some)) for some, mask in alike(masks) for bit in members(mask))
    each_bit = ((bit, [n for n, mask in masks.items() if mask >> bit & 1]) for bit in range(300))
    assert found == [(bit, some) for bit, some in each_bit if some]
