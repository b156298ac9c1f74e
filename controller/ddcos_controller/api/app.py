"""Puts the routes and the parts behind them together into one application, described in OpenAPI."""

from importlib.metadata import version
from typing import Any, Literal

from fastapi import FastAPI
from pydantic import BaseModel

from ddcos.fabric.intent import Intent
from ddcos_controller.api import (
    boxes,
    cables,
    edits,
    explain,
    hosts,
    intent,
    jobs,
    maintenance,
    observe,
    proof,
    records,
    show,
    tokens,
    users,
    ztp,
)
from ddcos_controller.api.problems import Problem, install_problems
from ddcos_controller.controller import Controller
from ddcos_controller.operations.drain import floor_objections
from ddcos_controller.operations.restart import Restarts
from ddcos_controller.provisioning.part import Provisioning
from ddcos_controller.provisioning.registry import Registry
from ddcos_controller.provisioning.users import BoxUsers
from ddcos_controller.telemetry import part as telemetry
from ddcos_controller.web import routes as web


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    leader: bool
    store_reachable: bool


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the schemas that routes refer to without FastAPI's knowing."""
        if not self.openapi_schema:
            schemas = super().openapi()["components"]["schemas"]
            for model in (Intent, Problem):
                schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
                for name, part in (schema.pop("$defs", {}) | {model.__name__: schema}).items():
                    schemas.setdefault(name, part)
        return super().openapi()


def _box_users(controller: Controller, registry: Registry) -> BoxUsers:
    box_users = BoxUsers(
        controller.store,
        registry,
        controller.inventory,
        controller.leadership,
        controller.jobs,
        controller.rollouts,
        controller.boxes,
        controller.connect,
    )
    controller.leader_tasks.append(box_users.keep_settling)
    controller.drifts.given_users = lambda: registry.settings.users
    return box_users


def create_app(controller: Controller) -> FastAPI:
    """Call it before the controller starts: it adds the tasks, jobs and health checks of these parts."""
    # The stock documentation pages load their scripts from the internet.
    app = _App(title="ddcos", version=version("ddcos"), docs_url=None, redoc_url=None, redirect_slashes=False)
    telemetry.install(controller)
    controller.changes.guards.append(
        lambda old, new: floor_objections(telemetry.telemetry_of(controller), old, new)
    )
    app.state.controller = controller
    app.state.restarts = Restarts(controller)
    app.state.provisioning = Provisioning(controller)
    app.state.box_users = _box_users(controller, app.state.provisioning.registry)
    install_problems(app)

    @app.get("/healthz", tags=["health"])
    async def get_health() -> Health:
        """Needs no token. A replica serves reads with or without a quorum, so this is always 200."""
        return Health(leader=controller.leadership.is_leader, store_reachable=controller.mirror.reachable)

    change_control = intent, edits, boxes, jobs, records, tokens
    explaining = proof, explain, hosts
    for module in (*change_control, observe, show, *explaining, cables, maintenance, ztp, users, web):
        # Each route is whole already; `include_router` would work all of them out a second time.
        app.routes.extend(module.routes.routes)
    observe.install(app)
    web.install(app)
    return app
