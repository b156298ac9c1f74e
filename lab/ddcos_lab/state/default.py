"""The small fabric that the lab runs when it is given no file."""

from importlib import resources

from ddcos.fabric.loader import parse_fabric
from ddcos.fabric.plan.planner import Fabric


def default_fabric() -> Fabric:
    return parse_fabric(
        resources.files("ddcos_lab.state").joinpath("default.yaml").read_text(), "the default fabric"
    )
