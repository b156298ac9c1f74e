"""A box's login servers, and going through them until one answers."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

ADMIN_LEVEL = 15
"""The privilege level that makes an admin, in either protocol."""
MAX_NAME_BYTES = 253


class LoginAttempt(NamedTuple):
    name: bytes
    password: bytes
    source: str
    """The address that the user comes from."""
    protocol: str


class LoginVerdict(NamedTuple):
    admin: bool = False
    refusal: str = ""


class NoVerdict(Exception):
    """What came back says nothing about the user."""


@dataclass(frozen=True, slots=True)
class LoginServer(ABC):
    PROTOCOL: ClassVar[str]

    host: str
    port: int
    secret: bytes = field(repr=False)
    timeout_s: float
    attempts: int

    def __str__(self) -> str:
        return f"{self.PROTOCOL} server {self.host} port {self.port}"

    @abstractmethod
    async def ask(self, attempt: LoginAttempt) -> LoginVerdict:
        """Raises NoVerdict, OSError or EOFError. The caller bounds the wait."""


async def first_verdict(
    servers: tuple[LoginServer, ...], attempt: LoginAttempt
) -> tuple[LoginServer | None, LoginVerdict, list[str]]:
    """The first server that answers, if any; what it said; and what was wrong with those before it."""
    troubles: dict[LoginServer, str] = {}
    for round_number in range(max(server.attempts for server in servers)):
        for server in (each for each in servers if round_number < each.attempts):
            try:
                async with asyncio.timeout(server.timeout_s):
                    return server, await server.ask(attempt), list(troubles.values())
            except TimeoutError:
                cause = f"no answer in {server.timeout_s:g} s; it is down, or has another secret"
            except EOFError:
                cause = "it closed the connection; it may have another secret"
            except (OSError, UnicodeError, NoVerdict) as error:
                cause = getattr(error, "strerror", None) or str(error)
            troubles[server] = f"{server}: {cause}"
    return None, LoginVerdict(), list(troubles.values())
