"""Runs provisioning in a controller."""

from functools import partial
from typing import Annotated

from fastapi import Depends, Request

from ddcos_controller.certificates.service import Certificates
from ddcos_controller.controller import Controller
from ddcos_controller.provisioning.listener import Listening
from ddcos_controller.provisioning.registry import Registry
from ddcos_controller.provisioning.replacement import Replacement
from ddcos_controller.provisioning.service_hold import release_when_cabled


class Provisioning:
    def __init__(self, controller: Controller) -> None:
        self.registry = Registry(controller)
        self.listening = Listening(controller, self.registry)
        self.replacement = Replacement(controller, self.registry)
        controller.background.append(self.listening.run)
        self.certificates = certificates = Certificates(
            controller.inventory,
            controller.southbound,
            self.registry,
            lambda: controller.leadership.is_leader,
        )
        controller.background.append(certificates.run)
        controller.telemetry.alarm_sources.append(lambda: certificates.alarms)
        controller.telemetry.metric_sources.append(certificates.metrics)
        controller.leader_tasks.append(partial(release_when_cabled, controller, self.registry))


async def _of_request(request: Request) -> Provisioning:
    provisioning: Provisioning = request.app.state.provisioning
    return provisioning


Ztp = Annotated[Provisioning, Depends(_of_request)]
"""A route's parameter."""
