import math
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from ddcos.base.masks import lowest, mask_of, members
from ddcos.fabric.plan.balancing import grant
from ddcos_agent.core.fabric.adverts import LEAVING, make_advert
from ddcos_agent.core.fabric.reachability import classify

masks = st.integers(0, 2**12 - 1)


@given(st.integers(1, 48), st.integers(1, 96), st.integers(1, 20), st.integers(0, 39), st.data())
def test_grants_add_up_to_the_share_and_differ_by_one_at_most(planned, peers, parallel, number, data):
    preferred = data.draw(st.integers(0, planned))
    grants = [grant(preferred, planned, peers, parallel, index, number) for index in range(peers)]
    assert sum(grants) == math.ceil(Fraction(preferred, planned) * peers * parallel)
    assert max(grants) - min(grants) <= 1 and max(grants) <= parallel


@given(st.dictionaries(masks.filter(bool), st.tuples(masks, masks, masks), max_size=8))
def test_each_destination_is_in_one_class_with_the_union_of_its_offers(offers):
    expected = {}
    for destinations, paths in offers.items():
        for destination in members(destinations):
            old = expected.get(destination, (0, 0, 0))
            expected[destination] = tuple(a | b for a, b in zip(old, paths, strict=True))
    found = [(each, paths) for destinations, paths in classify(offers) for each in members(destinations)]
    assert sorted(found) == sorted(expected.items())


@given(st.sets(st.integers(0, 95)), st.integers(0, 97))
def test_lowest_takes_the_lowest_numbered_links(links, count):
    assert members(lowest(mask_of(links), count)) == sorted(links)[:count]


def test_only_a_destination_that_is_worse_off_makes_a_withdrawal():
    old = make_advert({2: 0b001, 0: 0b010})
    assert not make_advert({2: 0b011, 0: 0b100}).falls_short_of(old)
    assert make_advert({1: 0b011}).falls_short_of(old)
    assert make_advert({2: 0b001, LEAVING: 0b010}).falls_short_of(old)
    assert make_advert({2: 0b101}).falls_short_of(old)
