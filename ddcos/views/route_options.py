"""The options of `show routes`, which the controller's command and the console share."""

from typing import Annotated

from typer import Option

from ddcos.base.errors import BadInput

Prefix = Annotated[
    str | None, Option(metavar="P", help="routes: only this prefix, or an address's longest match.")
]
UnusedPaths = Annotated[bool, Option("--all", help="routes: also the paths that lost, or cannot be used.")]


def check_route_options(view: str, prefix: str | None, unused: bool) -> None:
    if view != "routes" and (prefix is not None or unused):
        raise BadInput("--prefix and --all are for 'show routes'")
