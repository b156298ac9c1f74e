from dataclasses import replace

import pytest

from ddcos.base.errors import DdcosError
from ddcos.gnmi import service
from ddcos.gnmi.client import Subscription
from ddcos.gnmi.server import MAX_REQUEST_BYTES
from ddcos.security.passwords import hash_password
from ddcos.security.pki import Authority
from ddcos.security.users import User, UserRole
from tests.ddcos.gnmi.rig import ETH1, authority, fails, next_values, running_rig, until_sync, users, watch
from tests.support import eventually


async def test_every_call_needs_credentials(rig):
    nobody = rig.callers.caller("admin", "")
    for call in (nobody.capabilities(), nobody.get("/"), nobody.set(delete=["/"])):
        await fails("UNAUTHENTICATED", call)
    await fails("UNAUTHENTICATED", anext(rig.callers.client(password="").subscribe([Subscription("/")])))


async def test_a_wrong_password_is_reported_with_its_source(rig):
    failures = []
    rig.authenticator.on_failure = lambda *failure: failures.append(failure)
    await fails("UNAUTHENTICATED", rig.callers.caller("admin", "wrong").capabilities())
    assert failures == [("admin", "127.0.0.1", "gnmi", "wrong name or password")]


async def test_a_password_may_be_any_text(rig):
    rig.authenticator.set_users([User("admin", UserRole.ADMIN, hash_password("Zürich 机房"))])
    assert await rig.callers.client(password="Zürich 机房").get(f"{ETH1}/description") == "first"


async def test_a_read_only_user_cannot_write_and_the_attempt_is_audited(rig):
    await fails("PERMISSION_DENIED", rig.callers.caller("viewer").set(update=[("/values/secret", "s3")]))
    [entry] = rig.audit.entries()
    assert (entry.user, entry.protocol, entry.result, entry.detail) == ("viewer", "gnmi", "access-denied", "")


async def test_secrets_are_hidden_from_a_read_only_user(rig):
    await rig.admin.set(update=[("/values", {"secret": "s3", "text": "a"})])
    assert await rig.admin.read("/values/secret") == {"/values/secret": "s3"}
    viewer = rig.callers.caller("viewer")
    assert "s3" not in str(await viewer.read("/", "/values", "/.../*"))
    await fails("NOT_FOUND", viewer.get("/values/secret"))
    call = await viewer.subscribe("/values")
    assert await until_sync(call) == {"/values/text": "a"}
    await rig.admin.set(update=[("/values", {"secret": "s4", "text": "b"})])
    assert await next_values(call) == {"/values/text": "b"}


async def test_a_demoted_users_stream_ends_before_it_shows_a_secret(rig):
    admin, viewer = users()
    rig.authenticator.set_users([admin, replace(viewer, role=UserRole.ADMIN)])
    call = await rig.callers.caller("viewer").synced("/values")
    rig.authenticator.set_users([admin, viewer])
    await rig.admin.set(update=[("/values/secret", "s3")])
    await fails("UNAUTHENTICATED", call.read())


async def test_a_removed_users_idle_stream_ends(rig):
    call = await rig.callers.caller("viewer").synced("/values")
    rig.authenticator.set_users(users()[:1])
    await fails("UNAUTHENTICATED", call.read())


async def test_with_mutual_tls_the_certificate_names_the_user():
    async with running_rig(client_ca=authority().certificate) as rig:
        caller, viewer = rig.callers.caller, authority().issue_client("viewer")
        await caller("", "", authority().issue_client("admin")).set(delete=[f"{ETH1}/description"])
        await caller("viewer", "", viewer).get(ETH1)
        await caller("admin", credential=viewer).set()
        await fails("PERMISSION_DENIED", caller("", "", viewer).set())
        await fails("UNAUTHENTICATED", caller("admin", "", viewer).get(ETH1))
        await fails("UNAUTHENTICATED", caller("viewer", "wrong", viewer).get(ETH1))
        await fails("UNAUTHENTICATED", caller("", "", authority().issue_client("stranger")).get(ETH1))
        await fails("UNAVAILABLE", caller().get(ETH1))
        await fails("UNAVAILABLE", caller("", "", Authority.create().issue_client("admin")).get(ETH1))


async def test_without_mutual_tls_a_certificate_proves_nothing(rig):
    await fails("UNAUTHENTICATED", rig.callers.caller("", "", authority().issue_client("admin")).get(ETH1))


async def test_our_client_verifies_the_servers_authority_and_name(rig):
    assert await rig.callers.client(server_name="box").get(f"{ETH1}/description") == "first"
    await fails("UNAVAILABLE", rig.callers.client(server_name="other").get(ETH1))
    await fails("UNAVAILABLE", rig.callers.client(ca=Authority.create().certificate).get(ETH1))


async def test_a_stopped_server_starts_again_on_its_port(rig):
    port, call = rig.server.port, await rig.admin.synced(ETH1)
    await rig.server.stop()
    await fails("UNAVAILABLE", call.read())
    refused = await fails("UNAVAILABLE", rig.callers.client(server_name="box").get(ETH1))
    assert refused.endswith(f":{port}: cannot connect: Connection refused")
    assert await rig.server.start() == port
    assert await rig.callers.client().get(f"{ETH1}/description") == "first"


async def test_a_port_in_use_is_refused(rig):
    with pytest.raises(DdcosError, match=f"127.0.0.1:{rig.server.port}"):
        async with running_rig(port=rig.server.port):
            pass


async def test_one_users_subscriptions_are_limited_and_freed(rig):
    viewer = rig.callers.caller("viewer")
    calls = [await viewer.synced("/values") for _ in range(service.MAX_SUBSCRIPTIONS_PER_USER)]
    client = rig.callers.client(username="viewer")
    assert "limit" in await fails("RESOURCE_EXHAUSTED", anext(client.subscribe([Subscription("/values")])))
    await rig.admin.synced("/values")
    calls[0].cancel()

    async def admitted():
        try:
            return [batch async for batch in client.subscribe([Subscription("/values")], once=True)]
        except DdcosError:
            return False

    await eventually(admitted)


async def test_connections_are_limited():
    async with running_rig(max_connections=2) as rig:
        await rig.admin.capabilities()
        await rig.callers.caller().capabilities()
        await fails("UNAVAILABLE", rig.callers.caller().capabilities())
        await rig.admin.capabilities()


async def test_oversized_requests_are_refused_and_the_connection_lives(rig):
    await fails("RESOURCE_EXHAUSTED", rig.admin.set(update=[("/values/text", "x" * MAX_REQUEST_BYTES)]))
    await fails("RESOURCE_EXHAUSTED", rig.admin.get(*["/values"] * 1025))
    await fails("RESOURCE_EXHAUSTED", (await rig.admin.subscribe(*[watch("/*/*/*")] * 1000)).read())
    garbage = rig.admin.channel.unary_unary("/gnmi.gNMI/Get")(b"\xff\xff", **rig.admin.options)
    await fails("INVALID_ARGUMENT", garbage)
    assert await rig.admin.read(f"{ETH1}/description") == {f"{ETH1}/description": "first"}
