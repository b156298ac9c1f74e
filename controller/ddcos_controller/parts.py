"""The parts that build on change control. Each adds its routes, tasks, jobs and health checks."""

from collections.abc import Callable

from fastapi import FastAPI

from ddcos_controller.controller import Controller

PARTS: tuple[Callable[[Controller, FastAPI], None], ...] = ()
