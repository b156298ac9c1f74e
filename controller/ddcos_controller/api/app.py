"""Puts the routes together into one application, described in OpenAPI."""

from importlib.metadata import version
from typing import Any, Literal

from fastapi import FastAPI
from pydantic import BaseModel

from ddcos.fabric.intent.model import Intent
from ddcos_controller.api import (
    allocations,
    boxes,
    cables,
    edits,
    explain,
    hosts,
    intent,
    jobs,
    logs,
    maintenance,
    observe,
    proof,
    records,
    secrets,
    show,
    tokens,
    twin,
    upgrade,
    users,
    ztp,
)
from ddcos_controller.api.hostnames import describe_hostnames
from ddcos_controller.api.listener import ZtpServer
from ddcos_controller.api.problems import Problem, install_problems
from ddcos_controller.api.web import files as page
from ddcos_controller.api.web import routes as web
from ddcos_controller.replica import Replica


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
            describe_hostnames(schemas)
        return super().openapi()


def create_app(replica: Replica, listening: ZtpServer) -> FastAPI:
    # The stock documentation pages load their scripts from the internet.
    app = _App(title="ddcos", version=version("ddcos"), docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.replica, app.state.listening = replica, listening
    install_problems(app)

    @app.get("/healthz", tags=["health"])
    async def get_health() -> Health:
        """Needs no token. A replica serves reads with or without a quorum, so this is always 200."""
        return Health(leader=replica.leadership.is_leader, store_reachable=replica.cache.reachable)

    change_control = intent, allocations, edits, boxes, jobs, records, tokens, secrets
    explaining = proof, explain, twin, hosts, logs
    for module in (
        *change_control,
        observe,
        show,
        *explaining,
        cables,
        maintenance,
        upgrade,
        ztp,
        users,
        web,
    ):
        # Each route is whole already; `include_router` would work all of them out a second time.
        app.routes.extend(module.routes.routes)
    observe.install(app)
    page.install(app)
    return app
