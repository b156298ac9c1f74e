"""The options of `log`, which the controller's command and the console share."""

from typing import Annotated

from typer import Option

from ddcos.events import Severity

Since = Annotated[str | None, Option(metavar="T", help="Such as 30m, 7d or 2026-01-31T09:00 (UTC).")]
Mildest = Annotated[Severity, Option("--severity", case_sensitive=False, help="Leave out milder events.")]
Kinds = Annotated[
    list[str] | None, Option("--kind", metavar="KIND", help="Such as pfc-storm, or port for all port-*.")
]
Limit = Annotated[int, Option(metavar="N", min=1, max=100_000, help="Show the newest N.")]
