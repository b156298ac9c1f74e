"""Callers who bring a JWT from the site's OpenID Connect provider, in place of a token of ours.

Most controllers have no provider, so PyJWT and httpx are imported where they are used.
"""

import asyncio
import ipaddress
import logging
import math
import ssl
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ddcos.base.errors import BadInput
from ddcos_controller.access.roles import TokenRole
from ddcos_controller.access.tokens import Caller
from ddcos_controller.errors import Forbidden, Unauthenticated, Unavailable

_KEYS_FRESH_S = 300
"""So long may a key that the provider has withdrawn still be honoured, while the provider answers."""
_ASK_AGAIN_S = 5
"""Tokens that name unknown keys make us ask the provider no more often than this."""
_TIMEOUT_S = 5
_CLOCK_SKEW_S = 30
# No HMAC: its key would be whatever the provider publishes.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class OidcSettings:
    issuer: str
    audience: str
    role_claim: str
    user_claim: str
    roles: Mapping[str, TokenRole]
    """The role that each value of `role_claim` gives."""
    trust: ssl.SSLContext


def oidc_settings(
    issuer: str, audience: str | None, role_claim: str, user_claim: str, roles: Sequence[str], ca: Path | None
) -> OidcSettings:
    if not _is_protected(issuer):
        raise BadInput(f"--oidc-issuer {issuer}: write the provider's https:// URL, as in its tokens' `iss`")
    if not audience:
        raise BadInput(
            "--oidc-issuer needs --oidc-audience, or a token for any other service would work here"
        )
    named = {}
    for each in roles:
        value, _, role = each.rpartition("=")
        if not value or role not in list(TokenRole):
            raise BadInput(f"--oidc-role {each}: write VALUE=ROLE, with reader, scheduler, operator or admin")
        named[value] = TokenRole(role)
    try:
        trust = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise BadInput(f"--oidc-ca: cannot use {ca}: {error.strerror}") from None
    return OidcSettings(issuer, audience, role_claim, user_claim, named or {r: r for r in TokenRole}, trust)


def _is_protected(url: str) -> bool:
    try:
        parts = urlsplit(url)
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname or "").is_loopback
        return parts.scheme == "https" and bool(parts.hostname)
    except ValueError:
        return False


def is_jwt(secret: str) -> bool:
    return secret.startswith("eyJ") and secret.count(".") == 2


class OidcProvider:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self._keys: dict[str | None, dict[str, Any]] = {}
        self._asked_s = -math.inf
        self._trouble = ""
        self._asking = asyncio.Lock()

    async def identify(self, token: str, source: str) -> Caller:
        import jwt

        settings = self._settings
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in _ALGORITHMS:
                raise jwt.InvalidAlgorithmError("it must be signed with one of the provider's public keys")
            published = await self._key(header.get("kid"))
            claims = jwt.decode(
                token,
                jwt.PyJWK(published, published.get("alg", header["alg"])),
                _ALGORITHMS,
                audience=settings.audience,
                issuer=settings.issuer,
                leeway=_CLOCK_SKEW_S,
                options={"require": ["exp", settings.user_claim]},
            )
        except jwt.PyJWTError as error:
            raise Unauthenticated(f"the OIDC token is not accepted: {str(error)[:200]}") from None
        # No token of ours has a colon in its name, so the audit cannot mistake one for the other.
        name = "oidc:" + "".join(filter(str.isprintable, str(claims[settings.user_claim])[:200]))
        values = _values(claims, settings.role_claim)
        given = {role for value, role in settings.roles.items() if value in values}
        for role in reversed(TokenRole):
            if role in given:
                return Caller(name, role, source)
        raise Forbidden(f"{name} has no role here: nothing in the claim '{settings.role_claim}' gives one")

    async def _key(self, key_id: str | None) -> dict[str, Any]:
        """The keys last seen go on working while the provider is away."""
        import jwt

        known = key_id in self._keys
        if not (known and self._asking.locked()):
            async with self._asking:
                if time.monotonic() - self._asked_s > (_KEYS_FRESH_S if known else _ASK_AGAIN_S):
                    await self._fetch_keys()
        if key_id in self._keys:
            return self._keys[key_id]
        if self._trouble:
            raise Unavailable(f"cannot get the keys of {self._settings.issuer}: {self._trouble}")
        raise jwt.InvalidKeyError("the provider does not publish the key that signed it")

    async def _fetch_keys(self) -> None:
        import httpx

        issuer = self._settings.issuer
        try:
            async with (
                asyncio.timeout(_TIMEOUT_S),
                httpx.AsyncClient(verify=self._settings.trust, trust_env=False) as http,
            ):
                discovery = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
                about = (await http.get(discovery)).raise_for_status().json()
                if about["issuer"] != issuer:  # OpenID Connect Discovery 1.0 §4.3
                    raise ValueError(f"it calls itself {about['issuer']}, so give that as --oidc-issuer")
                if not _is_protected(about["jwks_uri"]):
                    raise ValueError("it serves them without TLS")
                keys = (await http.get(about["jwks_uri"])).raise_for_status().json()["keys"]
            signing = [key for key in keys if key.get("use", "sig") == "sig"]
            self._keys, self._trouble = {key.get("kid"): key for key in signing}, ""
            if len(signing) == 1:  # OpenID Connect Core 1.0 §10.1: then a token need not name it
                self._keys[None] = signing[0]
        except (LookupError, TypeError, AttributeError):
            self._trouble = "its answer is not an OpenID provider's"
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError) as error:
            self._trouble = str(error).partition("\n")[0] or f"no answer in {_TIMEOUT_S} s"
        self._asked_s = time.monotonic()
        if self._trouble:
            log.warning("cannot get the keys of %s: %s", issuer, self._trouble)


def _values(claims: Any, name: str) -> list[object]:
    """Dots lead into objects, as in Keycloak's `realm_access.roles`, unless a claim has that very name."""
    if not isinstance(claims, dict):
        return []
    if name in claims:
        return claims[name] if isinstance(claims[name], list) else [claims[name]]
    first, dot, rest = name.partition(".")
    return _values(claims.get(first), rest) if dot else []
