"""JWTs from a real OpenID provider, npm's oidc-provider, on the REST API."""

import json
import socket
import subprocess
import time
from pathlib import Path

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from ddcos.base.errors import BadInput
from ddcos_controller.access.oidc import OidcProvider, oidc_settings
from ddcos_controller.errors import Forbidden, Unauthenticated, Unavailable
from tests.controller.running import api_client, ok, problem, running_controller
from tests.support import TOOLS, missing, require

AUDIENCE = "urn:ddcos:ams1"
KEY = rsa.generate_private_key(65537, 2048)


@pytest.fixture(scope="module")
def issuer():
    if not (package := TOOLS / "npm/node_modules/oidc-provider").is_dir():
        missing("npm's oidc-provider is not installed where .ci/run puts it")
    key = jwt.algorithms.RSAAlgorithm.to_jwk(KEY, as_dict=True) | {"kid": "first"}
    del key["key_ops"]
    command = [require("node"), Path(__file__).with_name("provider.mjs"), package, json.dumps(key)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as node:
        try:
            yield next(line.split()[1] for line in node.stderr if line.startswith("issuer "))
        finally:
            node.kill()


def issued(issuer, audience=AUDIENCE, **claims):
    form, asked = {"grant_type": "client_credentials", "resource": audience}, {"claims": json.dumps(claims)}
    reply = httpx.post(f"{issuer}/token", data=form, headers=asked, auth=("ci", "test"), trust_env=False)
    return ok(reply)["access_token"]


def provider(issuer, claim="role", roles=()):
    return OidcProvider(oidc_settings(issuer, AUDIENCE, claim, "sub", roles, None))


async def test_claim_gives_the_role_on_rest(issuer, tmp_path):
    async with running_controller(tmp_path, prepare=lambda r: setattr(r, "oidc", provider(issuer))) as site:
        async with api_client(site.url, issued(issuer, role="reader")) as reader:
            ok(await reader.get("boxes"))
            problem(await reader.post("tokens", json={"name": "x"}), 403)
        async with api_client(site.url, issued(issuer, role="admin")) as admin:
            ok(await admin.post("tokens", json={"name": "x"}))
        assert [entry["result"] for entry in await site.get("audit", user="oidc:ci")] == ["refused", "ok"]


async def test_groups_give_their_highest_role(issuer):
    site = provider(issuer, "realm.groups", ["noc=reader", "cn=net,ou=it=operator"])
    token = issued(issuer, realm={"groups": ["noc", "cn=net,ou=it", "admin"]})
    assert (await site.identify(token, "")).role == "operator"


@pytest.mark.parametrize("claims", [{}, {"role": "root"}, {"role": {"admin": True}}, {"role": "not-admin"}])
async def test_token_with_no_role_may_not_even_read(issuer, claims):
    with pytest.raises(Forbidden, match="no role"):
        await provider(issuer).identify(issued(issuer, **claims), "")


async def test_token_that_is_not_the_providers_for_us_now_is_refused(issuer):
    site, good = provider(issuer), {"iss": issuer, "aud": AUDIENCE, "sub": "a", "role": "admin"}
    ends, first = {"exp": time.time() + 600}, {"kid": "first"}
    assert (await site.identify(jwt.encode(good | ends, KEY, "RS256", first), "")).role == "admin"
    for token in (
        issued(issuer, "urn:another", role="admin"),
        jwt.encode(good | {"exp": time.time() - 600}, KEY, "RS256", first),
        jwt.encode(good, KEY, "RS256", first),
        jwt.encode(good | ends | {"iss": issuer + "/other"}, KEY, "RS256", first),
        jwt.encode(good | ends, rsa.generate_private_key(65537, 2048), "RS256", first),
        jwt.encode(good | ends, KEY, "RS256", {"kid": "unknown"}),
        jwt.encode(good | ends, "s" * 32, "HS256", first),
        jwt.encode(good | ends, None, "none", first),
        "eyJ.x.y",
    ):
        with pytest.raises(Unauthenticated):
            await site.identify(token, "")


async def test_provider_that_is_away_is_named_as_the_cause(issuer):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        away = provider(f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(Unavailable, match="cannot get the keys"):
            await away.identify(issued(issuer, role="admin"), "")


@pytest.mark.parametrize(
    ("url", "audience", "roles", "cause"),
    [
        ("http://sso.example", "a", [], "https://"),
        ("https://sso.example", None, [], "--oidc-audience"),
        ("https://sso.example", "a", ["noc=root"], "VALUE=ROLE"),
    ],
)
def test_unsafe_settings_are_refused(url, audience, roles, cause):
    with pytest.raises(BadInput, match=cause):
        oidc_settings(url, audience, "role", "sub", roles, None)
