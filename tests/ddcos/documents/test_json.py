"""JSON is read without the YAML parser, and must come out as if it had been read by it."""

import json
import random

import pytest

from ddcos.documents import reader
from ddcos.documents.problems import Malformed
from ddcos.documents.reader import ParsedDocument

SCALARS = [None, True, False, 0, -1.5, 1e30, float("inf"), "", "null", "a\tb\n", "é", "😀", "\ud800", "[:{,"]


def random_json(rng, depth):
    """As text, since a mapping may have a key twice."""
    members = (random_json(rng, depth - 1) for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 2])))
    if depth < 0:
        return json.dumps(rng.choice(SCALARS))
    if rng.random() < 0.5:
        return f"[{','.join(members)}]"
    return "{" + ",\n\t".join(f'"{rng.choice([*"abcdefg", "<<", ""])}":{each}' for each in members) + "}"


def read(text):
    try:
        return ParsedDocument(text, "file").value
    except Malformed as problem:
        return str(problem)


def test_json_reads_the_same_with_either_parser(monkeypatch):
    rng = random.Random(1)
    texts = [f'{{"k": {random_json(rng, rng.choice([0, 1, 2, 14, 15]))}}}' for _ in range(1000)]
    quick = list(map(read, texts))
    monkeypatch.setattr(reader, "_plain_json", lambda text: None)
    assert quick == list(map(read, texts))


def test_a_problem_in_json_has_its_line():
    document = ParsedDocument('{"a": 1,\n"b": [null, 2,\n3]}', "file")
    with pytest.raises(Malformed, match=r"^file:3: b\[1\]: wrong$"), document.locating():
        raise Malformed("wrong", ("b", 1))
