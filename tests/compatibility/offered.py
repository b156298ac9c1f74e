"""Every surface that is promised, as today's code offers it."""

import asyncio
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import httpx
import msgspec
from prometheus_client.parser import text_string_to_metric_families

from ddcos.fabric.intent.model import Intent
from ddcos.models import box_schema
from ddcos.platform.model import Platform
from ddcos.sdk.events import LinkMessage
from ddcos.sdk.syncd.board import BoardFile
from ddcos.ztp import messages
from ddcos_agent.core.inband import wire
from ddcos_agent.core.views import AlarmKind
from ddcos_agent.northbound import alarms as box_alarms
from ddcos_controller.provisioning.registry import Device, ZtpListener
from ddcos_controller.telemetry import alarms as fabric_alarms
from tests.compatibility import commands, python, schemas, yang
from tests.controller.running import TINY, running_site
from tests.support import eventually

_PYTHON = {
    **dict.fromkeys(f"ddcos.sdk.{name}" for name in ("chip", "tables", "events", "counters")),
    "ddcos.sdk.backends": ["open_chip"],
    "ddcos.sdk.remote.server": ["serve"],
    "ddcos_lab.scripting": None,
}
_DOCUMENTS = {
    "platform file": Platform,
    "board file": BoardFile,
    **{
        f"provisioning {message.__name__.lower()}": message
        for message in (messages.Claim, messages.Held, messages.Grant, messages.Ready, messages.Enrolled)
    },
    **{f"message {kind.__name__.lower()}": kind for kind in wire.AgentMessage.__subclasses__()},
    # The stored lab has neither, since their certificates would expire.
    "stored device": Device,
    "stored listener": ZtpListener,
}


def _documents():
    documents = {name: msgspec.json.schema(kind) for name, kind in _DOCUMENTS.items()}
    return schemas.describe_schemas({"intent": Intent.model_json_schema(), **documents})


def _python():
    described = [python.describe(import_module(module), names) for module, names in _PYTHON.items()]
    return {path: facts for surface in described for path, facts in surface.items()}


SURFACES = {
    "alarms": lambda: {(kind,): {} for kind in _alarm_kinds()},
    "commands": lambda: commands.describe(commands.parsers()),
    "documents": _documents,
    "metrics": lambda: (
        describe_metrics("box", _served().box) | describe_metrics("controller", _served().controller)
    ),
    "python": _python,
    "rest": lambda: schemas.describe_openapi(_served().openapi),
    "yang": lambda: yang.describe(box_schema()),
}


def _alarm_kinds():
    constants = [item for module in (box_alarms, fabric_alarms) for item in vars(module).items()]
    named = {
        value for name, value in constants if name.isupper() and name[0] != "_" and isinstance(value, str)
    }
    return {kind.value for kind in AlarmKind} | named - {fabric_alarms.DRAINED, fabric_alarms.UP}


def describe_metrics(source, page):
    surface = {(source,): {}}
    for family in text_string_to_metric_families(page):
        if family.name.startswith("ddcos_"):
            surface[source, family.name + "_total" * (family.type == "counter")] = {
                "type": family.type,
                "has": sorted({label for sample in family.samples for label in sample.labels}) or None,
                "meaning": family.documentation,
            }
    return surface


class _Served(NamedTuple):
    openapi: dict
    box: str
    controller: str


@cache
def _served():
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_scrape(Path(folder)))


async def _scrape(folder):
    """Some metrics appear only with something to count: traffic, a drop, a refusal, a fault."""
    peer = {"port": "ncp-1-1:eth36", "asn": 65100}
    routes = [{"prefix": "10.99.0.0/24", "via": "ncp-1-1:eth2"}]
    intent = TINY | {"routes": routes, "bgp": {"asn": 65000, "peers": [peer]}}
    async with running_site(folder, intent) as site, httpx.AsyncClient(trust_env=False, timeout=60) as http:
        box = site.boxes["ncp-1-1"]
        await site.fabric.converged()
        await site.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", count=2, dscp=26)
        await site.rack.ping("ncp-1-1:eth1", "192.0.2.1", count=1)
        box.chip.session.offer(LinkMessage(0, b"not a message"))
        site.rack.cut("ncp-1-1:fab2")
        await site.fabric.converged()

        async def controller_page():
            text = (await site.api.get(f"{site.url}/metrics")).text
            return "ddcos_alarm_active{" in text and text

        controller = await eventually(controller_page)
        own = await box.fetch("/metrics", (box.username, box.password))
        return _Served((await http.get(f"{site.url}/openapi.json")).json(), own.text, controller)
