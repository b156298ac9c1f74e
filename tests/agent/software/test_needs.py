"""Checking a wheel, and choosing what a box needs."""

import zipfile

import pytest

from ddcos.base.errors import BadInput, Refused
from ddcos.releases import Wheel, checked_wheel
from ddcos_agent.software.needs import Package, needs
from tests.wheels import wheel

HAS = {
    "ddcos": Package("1", ["gone"]),
    "rpc": Package("1", ["proto<7", "speedy; extra == 'fast'"]),
    "proto": Package("6", []),
}


def offered(name, *requires, tag="py3-none-any", python=""):
    return Wheel(f"{name}-{tag}.whl", "0" * 64, python, requires)


def outcome(*offer):
    found = needs(offer, HAS)
    return [f"{each.name}-{each.version}" for each in found.wheels], found.missing


def test_what_the_box_has_is_not_sent_again():
    product = offered("ddcos-2", "rpc>=1", "pytest; extra == 'dev'", "win; sys_platform == 'win32'")
    assert outcome(product, offered("rpc-2"), offered("unused-1")) == (["ddcos-2"], [])


def test_dependencies_of_a_new_dependency_are_followed():
    product = offered("ddcos-2", "New_One", "rpc[fast]")
    assert outcome(product) == (["ddcos-2"], ["new-one", "speedy"])
    assert outcome(product, offered("new_one-1", "deep>=2"), offered("deep-1"))[1] == ["deep>=2", "speedy"]


def test_newer_dependency_must_suit_those_that_stay():
    assert outcome(offered("ddcos-2", "rpc", "proto>=7"), offered("proto-7"))[1] == ["proto<7,>=7"]
    both = offered("ddcos-2", "rpc>=2", "proto>=7"), offered("proto-7"), offered("rpc-2", "proto")
    assert outcome(*both) == (["ddcos-2", "rpc-2", "proto-7"], [])


def test_wheel_for_another_platform_does_not_count():
    assert outcome(offered("ddcos-2", "c"), offered("c-1", tag="cp311-cp311-win_amd64"))[1] == ["c"]
    with pytest.raises(Refused, match="not for Python 3"):
        outcome(offered("ddcos-2", python=">=4"))


def test_damaged_or_foreign_file_is_refused_with_its_cause(tmp_path):
    def refusal(path, name=None):
        with pytest.raises(BadInput) as caught:
            checked_wheel(name or path.name, path.read_bytes())
        return str(caught.value)

    sound = wheel(tmp_path, "a", "1", {"a.py": b""}, ["b>=1"])
    assert checked_wheel(sound.name, sound.read_bytes()).requires == ("b>=1",)
    assert "not named like a wheel" in refusal(sound, "a.tar.gz")
    assert "not named like a wheel" in refusal(sound, "a-1-py3-none-any (1).whl")
    assert "not a sound wheel" in refusal(sound, "b-1-py3-none-any.whl")
    assert "holds version 1" in refusal(sound, "a-2-py3-none-any.whl")
    assert "outside its folder" in refusal(wheel(tmp_path, "c", "1", {"../c.py": b""}))
    assert "cannot be installed this way" in refusal(wheel(tmp_path, "ddcos", "0.1.0", {}))
    with zipfile.ZipFile(sound, "a") as archive:
        archive.writestr("added.py", "")
    assert "added.py" in refusal(sound)
    sound.write_bytes(sound.read_bytes()[:-30])
    assert "not a sound wheel" in refusal(sound)
