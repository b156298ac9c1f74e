"""Which of the offered wheels a box needs, and what it would still lack."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import distributions
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import sys_tags
from packaging.utils import canonicalize_name, parse_wheel_filename

from ddcos.base.errors import Refused
from ddcos.releases import PRODUCT, Wheel


class Package(NamedTuple):
    version: str
    requires: Sequence[str]


class Needs(NamedTuple):
    wheels: list[Wheel]
    missing: list[str]
    """Requirements that neither the box nor the offer meets."""


def installed(path: list[str]) -> dict[str, Package]:
    found: dict[str, Package] = {}
    for each in distributions(path=path):
        if "Name" in (metadata := each.metadata):
            package = Package(metadata["Version"], metadata.get_all("Requires-Dist") or ())
            found.setdefault(canonicalize_name(metadata["Name"]), package)
    return found


def this_platform() -> str:
    return f"Python {platform.python_version()} on {next(iter(sys_tags())).platform}"


def needs(offer: Iterable[Wheel], has: Mapping[str, Package]) -> Needs:
    """What the box has stays wherever it will do, so that most releases are one wheel."""
    tags, python = set(sys_tags()), platform.python_version()
    usable = [
        wheel
        for wheel in offer
        if tags & parse_wheel_filename(wheel.file)[3] and SpecifierSet(wheel.requires_python).contains(python)
    ]
    chosen = {wheel.name: wheel for wheel in usable if wheel.name == PRODUCT}
    if not chosen:
        raise Refused(f"that release is not for {this_platform()}")
    while True:
        packages = {**has, **{name: Package(each.version, each.requires) for name, each in chosen.items()}}
        demands = _demands(packages)
        unmet = {
            name: demand
            for name, demand in demands.items()
            if name not in packages or not demand.contains(packages[name].version, prereleases=True)
        }
        fitting = {
            wheel.name: wheel
            for wheel in usable
            if wheel.name in unmet.keys() - chosen.keys()
            and unmet[wheel.name].contains(wheel.version, prereleases=True)
        }
        if not fitting:
            return Needs(list(chosen.values()), sorted(f"{name}{demand}" for name, demand in unmet.items()))
        chosen |= fitting


def _demands(packages: Mapping[str, Package]) -> dict[str, SpecifierSet]:
    """All that ddcos requires of each package, directly or through another."""
    demands: dict[str, SpecifierSet] = {}
    reached = [(PRODUCT, "")]
    for name, extra in reached:
        for requirement in map(Requirement, packages[name].requires if name in packages else ()):
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                other = canonicalize_name(requirement.name)
                demands[other] = demands.get(other, SpecifierSet()) & requirement.specifier
                reached += [(other, e) for e in ("", *requirement.extras) if (other, e) not in reached]
    return demands
