import random
import re

import pytest

from ddcos.config.schema.lexical import matcher, matches

OCTET = "([0-9]|[1-9][0-9]|1[0-9][0-9]|2[0-4][0-9]|25[0-5])"
PREFIX = rf"({OCTET}\.){{3}}{OCTET}/(([0-9])|([1-2][0-9])|(3[0-2]))"


@pytest.mark.parametrize("pattern", [PREFIX, "[1-2]x|1:?(0|)"])
def test_a_plain_pattern_matches_in_python_what_it_does_in_libxml2(pattern):
    rng, parts = random.Random(1), ["0", "1", "01", "32", "33", "255", "256", "", "x", ":", "1\n", "\u0661"]
    texts = ["{}.{}.{}.{}/{}".format(*rng.choices(parts, [9, 9, *[1] * 10], k=5)) for _ in range(500)]
    texts += [one + other for one in parts for other in parts]
    assert isinstance(matcher(pattern).__self__, re.Pattern)
    assert [bool(matcher(pattern)(text)) for text in texts] == [matches(pattern, text) for text in texts]


@pytest.mark.parametrize(
    ("pattern", "text"), [("^a$", "^a$"), ("[a-z-[b]]", "a"), (r"\p{L}", "é"), ("(a|b)*", "ab"), (r"\w", "+")]
)
def test_any_other_pattern_is_left_to_libxml2(pattern, text):
    assert matcher(pattern).func is matches
    assert matcher(pattern)(text)
