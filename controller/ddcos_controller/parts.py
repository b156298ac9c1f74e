"""The parts that build on change control. Each adds its routes, tasks, jobs and health checks."""

from collections.abc import Callable

from fastapi import FastAPI

from ddcos_controller.api import cables, explain, maintenance, observe, show, ztp
from ddcos_controller.controller import Controller
from ddcos_controller.telemetry import part as telemetry
from ddcos_controller.web import routes as web

PARTS: tuple[Callable[[Controller, FastAPI], None], ...] = (
    telemetry.install,
    observe.install,
    show.install,
    explain.install,
    cables.install,
    maintenance.install,
    ztp.install,
    web.install,
)
