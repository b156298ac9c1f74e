"""What holds for every route, and the API's guards."""

import asyncio
import json
import re
import subprocess

import httpx
import jsonschema
import pytest
import yaml
from fastapi.routing import iter_route_contexts

from ddcos_controller.access.audit import audited
from ddcos_controller.access.tokens import Caller
from ddcos_controller.api.app import create_app
from ddcos_controller.api.body_limit import MAX_BODY_BYTES
from tests.controller.running import ALL, TINY, api_client, ok, problem, running_controller, running_site
from tests.support import EXAMPLES, require

pytestmark = pytest.mark.usefixtures("slow_sampling")
OPEN = re.compile(r"/healthz|/openapi\.json|/|/web/\{name\}")
"""Health, and files that are the same on every controller."""


@pytest.fixture
async def site(tmp_path):
    async with running_controller(tmp_path) as running:
        yield running


def operations(site):
    """From the router, since the OpenAPI document leaves some routes out."""
    routes = iter_route_contexts(create_app(site.replica, None).routes)
    return [(method, route.path_format) for route in routes for method in route.methods or ()]


async def test_no_route_works_without_a_token_and_none_writes_with_a_read_only_one(site):
    found = operations(site)
    assert len(found) > 25 and {("QUERY", "/api/v1/diff"), ("QUERY", "/api/v1/cables/check")} < set(found)
    async with httpx.AsyncClient(base_url=site.url, trust_env=False) as client:
        for method, template in (each for each in found if not OPEN.fullmatch(each[1])):
            path = re.sub(r"\{\w+\}", "1", template)
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {site.token}"}):
                response = await client.request(method, path, headers=headers, content=b"{")
                assert response.status_code == 401, f"{method} {template}"
            reads = method in ("GET", "QUERY") or template.endswith(
                ("/diff", "/cables/check", "/preflight", "/placement", "/twin")
            )
            if not reads or template.endswith(("/backup", "/tokens")):
                response = await client.request(
                    method, path, headers={"Authorization": f"Bearer {site.read_token}"}
                )
                assert response.status_code in (401, 403), f"{method} {template}"
        assert ok(await client.get("/healthz"))["status"] == "ok"
    refusals = await site.get("audit", user="read")
    assert "PUT intent" in [entry["action"] for entry in refusals if entry["result"] == "refused"]


async def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(tmp_path):
    async with running_site(tmp_path) as site:
        described = await site.api.get(f"{site.url}/openapi.json")  # slow at first; schemathesis waits 10 s
        assert TINY["name"] not in described.text and site.url not in described.text, "anyone may read it"
        checks = (
            "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        )
        command = [require("schemathesis"), "run", f"{site.url}/openapi.json", "--checks", checks]
        command += [
            "--header",
            f"Authorization: Bearer {site.token}",
            "--request-timeout",
            "120",
            "--phases",
            "examples,fuzzing",
        ]
        command += ["--max-examples", "4", "--generation-deterministic", "--suppress-health-check", "all"]
        # No generated inventory entry holds a real certificate, so none is stored and no host is dialled.
        done = await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


async def test_tokens_are_stored_hashed_and_can_be_revoked(site):
    made = ok(await site.api.post("tokens", json={"name": "slurm", "role": "admin"}))
    assert "already" in problem(await site.api.post("tokens", json={"name": "slurm"}), 409)
    stored = b"".join(path.read_bytes() for path in site.folder.glob("controller.db*"))
    assert b"slurm" in stored and not any(token.encode() in stored for token in (made["token"], site.token))
    async with api_client(site.url, made["token"]) as api:
        ok(await api.delete("tokens/admin"))
        problem(await site.api.get("boxes"), 401)
        assert "last admin" in problem(await api.delete("tokens/slurm"), 409)


async def test_body_past_the_limit_is_refused_whether_declared_or_streamed(site):
    async def chunks():
        for _ in range(MAX_BODY_BYTES // 2**20 + 1):
            yield b" " * 2**20

    assert "16 MiB" in problem(await site.api.put("intent", content=b" " * (MAX_BODY_BYTES + 1)), 413)
    assert "16 MiB" in problem(await site.api.put("boxes", content=chunks()), 413)


async def test_unknown_route_and_method_are_problems(site):
    assert "openapi.json" in problem(await site.api.get("nothing"), 404)
    response = await site.api.delete("intent")
    assert problem(response, 405) and response.headers["Allow"] == "GET, PUT"
    problem(await site.api.get("intent"), 404)
    assert "7d" in problem(await site.api.get("audit", params={"since": "lately"}), 400)


async def test_job_that_crashes_is_a_server_error_and_not_a_refusal(site):
    async def crash(_job):
        raise KeyError("a bug")

    site.replica.jobs.register("apply", crash)
    assert "internal error" in problem(await site.put_intent(TINY), 500)


async def test_write_with_an_unknown_parameter_does_nothing(site):
    detail = problem(await site.api.put("intent?allow_unreachable=true&dry-run=true", json=TINY), 400)
    assert "'dry-run'" in detail and "dry_run" in detail
    assert "dry_run" in problem(await site.api.delete("boxes/ncp-1-1?dry_run=true"), 400)
    assert await site.get("history") == []


async def test_if_none_match_creates_the_intent_but_never_replaces_it(site):
    only_first = {"If-None-Match": "*"}
    ok(await site.put_intent(TINY, only_first, allow_unreachable=True))
    problem(await site.put_intent(TINY | {"name": "other"}, only_first, allow_unreachable=True), 412)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 14))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name: a\nname: b\n", r"site\.yaml:2: .*name"),
        ("name: a\ntopolgy: {}\n", r"site\.yaml:2: .*topology"),
        (BOMB, r"site\.yaml:\d+: "),
    ],
    ids=["duplicate key", "unknown key", "alias bomb"],
)
async def test_bad_intent_is_refused_with_its_line_and_audited(site, text, expected):
    assert re.match(expected, problem(await site.api.put("intent?source=site.yaml", content=text), 400))
    assert [entry["result"] for entry in await site.get("audit")] == ["refused"]
    assert await site.get("history") == []


async def test_intent_reads_the_same_however_it_was_saved(site):
    text = (EXAMPLES / "features.yaml").read_text()
    assert (await site.api.put("intent?allow_unreachable=true", content=text)).status_code == 200
    document = await site.get("intent")
    jsonschema.validate(document, await site.get("intent/schema"))
    for variant in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("100g", "100G").replace("9000", '"9000"').encode("utf-16"),
        json.dumps(yaml.safe_load(text)).encode(),
        json.dumps(document).encode(),
    ):
        assert ok(await site.api.put("intent", content=variant))["state"] == "unchanged"


async def test_job_can_be_followed_and_inventory_keeps_its_secrets(tmp_path):
    async with running_site(tmp_path, applied=False) as site:
        response = await site.put_intent(TINY, {"Prefer": "respond-async"})
        assert ok(response, 202)["result"] is None
        job = ok(await site.api.get(site.url + response.headers["Location"], params={"wait_s": 60}))
        assert (job["state"], job["result"]["changed"]) == ("done", ALL)
        assert job["progress"] == {"text": "confirming", "done": 3, "total": 3}

        entry = site.boxes["ncp-1-1"].inventory
        assert ok(await site.api.put("boxes/ncp-1-1", content=json.dumps(entry))) == {"changed": []}
        assert "ncp-1-1 and ncp-1-9" in problem(await site.api.put("boxes/ncp-1-9", json=entry), 409)
        assert "box name" in problem(await site.api.put("boxes/switch", json=entry), 400)
        for field, value in {
            "ca": "/etc/ca.crt",
            "host_key": "AAAA",
            "gnmi_port": 0,
            "host": "a/b",
            "serial": "",
        }.items():
            detail = problem(await site.api.put("boxes", json={"ncp-1-1": entry | {field: value}}), 422)
            assert field in detail and entry["password"] not in detail
        listed = await site.get("boxes")
        assert [(box["name"], box["revision"]) for box in listed] == [(name, 1) for name in ALL]
        assert "password" not in json.dumps(listed)


async def test_audit_keeps_the_newest_entries(site):
    for number in range(5):
        await site.replica.store.transact(audited(Caller("someone"), f"action {number}"))
    await site.replica.audit.trim(keep=3)
    assert [entry["action"] for entry in await site.get("audit", since="1h")] == [
        "action 2",
        "action 3",
        "action 4",
    ]
    assert [entry["action"] for entry in await site.get("audit", limit=1)] == ["action 4"]
    assert await site.get("audit", since="2999-01-01") == []
