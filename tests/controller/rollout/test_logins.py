"""The intent's users and login servers, judged by logging in to the boxes."""

import asyncio
import contextlib

import asyncssh
import pytest

from ddcos.base.errors import BadInput
from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from ddcos.netconf.client import NetconfClient
from tests.controller.running import api_client, intent, leaf, ok, plan, problem, running_site
from tests.ddcos.security.central.freeradius import PASSWORD, SECRET, freeradius
from tests.ddcos.security.central.tacacs_double import tacacs_double
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")
KEY = asyncssh.generate_private_key("ssh-ed25519")
ANN = {"name": "ann", "role": "admin", "ssh-keys": [KEY.export_public_key().decode()]}
BOB = {"name": "bob", "role": "admin", "secret": "bob"}
USERS = "/ietf-system:system/authentication/user"


@contextlib.asynccontextmanager
async def site_with_secrets(folder, **settings):
    async with running_site(folder, **settings) as site:
        for name, value in {"bob": "local", "shared": SECRET}.items():
            ok(await site.api.put(f"secrets/{name}", json={"value": value}))
        site.box = site.boxes["ncp-1-1"]
        yield site


def having(*users, **servers):
    return intent(system={"users": list(users), **servers})


def names(box):
    return {name for (name,) in leaf(box, "/ietf-system:system/authentication")["user"]}


async def role(box, name, password):
    async with GnmiClient(
        box.host, box.gnmi_port, ca=box.ca.read_bytes(), username=name, password=password
    ) as client:
        try:
            await client.set(update=[("/ietf-system:system/contact", name)])
        except GnmiError as error:
            return {"UNAUTHENTICATED": None, "PERMISSION_DENIED": "read-only"}[error.code.name]
    return "admin"


async def add_on_box(box, name):
    async with box.gnmi() as client:
        await client.set(update=[(f"{USERS}[name={name}]", {"name": name, "password": "$0$mine"})])


@pytest.mark.parametrize("driver", ["netconf", "gnmi"])
async def test_list_is_every_boxs_and_a_leaver_is_thrown_out(tmp_path, driver):
    async with site_with_secrets(tmp_path, driver=driver) as site:
        box, outcome = site.box, await site.apply(having(ANN, BOB))
        assert "the user reader is removed" in str(outcome["disruptions"]).replace(box.reader, "reader")
        assert all(names(each) == {box.username, "ann", "bob"} for each in site.boxes.values())
        assert await role(box, "bob", "local") == "admin"
        login = {
            "username": "ann",
            "client_keys": [KEY],
            "known_hosts": None,
            "config": None,
            "agent_path": None,
        }
        async with asyncssh.connect(box.host, box.netconf_port, **login) as session:
            await add_on_box(box, "backdoor")
            await add_on_box(box, "bob")
            found = await site.get("drift")
            assert len(found["findings"]) == 2 and not found["unmanaged"] and "$6$" not in str(found)
            await site.apply(having(BOB))
            await asyncio.wait_for(session.wait_closed(), 30)
        assert names(box) == {box.username, "bob"} and await role(box, "bob", "local") == "admin"
        assert "login of ann" in problem(await site.api.post("rollback/2"), 409)
        await add_on_box(box, "backdoor")
        await site.apply(having(BOB), overwrite=True)
        assert (await site.get("drift"))["ok"]
        await site.apply(intent())
        assert names(box) == {box.username}


@pytest.mark.parametrize("driver", ["netconf", "gnmi"])
async def test_servers_decide_for_all_but_the_controller(tmp_path, driver):
    async with site_with_secrets(tmp_path, driver=driver) as site, tacacs_double() as tacacs_port:
        box = site.box
        with freeradius(tmp_path) as port:
            radius = [{"host": "127.0.0.1", "port": port, "secret": "shared"}]
            await site.apply(having(BOB, radius=radius))
            assert await role(box, "bob", PASSWORD) == "read-only" and not await role(box, "bob", "local")
            await box.restart()
            login = {"username": "alice", "password": PASSWORD, "host_key": box.host_key}
            session = await NetconfClient.connect(box.host, box.netconf_port, **login)
            await session.call("<discard-changes/>")
            session.close()
            assert (await site.get("drift"))["ok"]
            assert (await box.fetch("/metrics", ("bob", "local"))).status_code == 200
        assert await role(box, "bob", "local") == "admin" and not await role(box, "alice", PASSWORD)

        await site.apply(having(BOB, radius=radius, tacacs=[radius[0] | {"port": tacacs_port}]))
        assert await role(box, "optional", PASSWORD) == "admin"
        await site.apply(having(BOB))
        assert await role(box, "bob", "local") == "admin" and not await role(box, "optional", PASSWORD)


async def test_only_an_admin_changes_logins_and_never_the_controllers(tmp_path):
    async with site_with_secrets(tmp_path) as site:
        await site.apply(having(BOB))
        token = ok(await site.api.post("tokens", json={"name": "ci", "role": "operator"}))["token"]
        async with api_client(site.url, token) as api:
            assert "system.users" in problem(await api.put("intent", json=having(BOB, ANN)), 403)
            tried = ok(await api.put("intent", json=having(BOB, ANN), params={"dry_run": True}))
            assert tried["warnings"] == ["system.users would change, which needs the role admin"]
            problem(await api.post("rollback/1"), 403)
            ok(await api.put("intent", json=having(BOB) | {"timers": {"audit-s": 30}}))
        assert "own login" in problem(await site.put_intent(having(BOB | {"name": site.box.username})), 409)


async def test_ztp_user_edits_the_list(tmp_path):
    async with site_with_secrets(tmp_path) as site:
        box, away = site.box, site.boxes["ncp-1-2"]
        ok(await site.api.put("ztp/users/bob", json={"password": "given"}))
        await site.apply(having(BOB))
        ok(await site.api.put("ztp/users/noc", json={"password": "first", "ssh_keys": ANN["ssh-keys"]}))
        ok(await site.api.put("ztp/users/noc", json={"password": "second", "role": "admin"}))
        assert await role(box, "noc", "second") == "admin"
        assert (await site.apply(having(BOB)))["kept"] == ["user noc"]
        await away.stop()
        assert "ncp-1-2 cannot be changed now" in ok(await site.api.delete("ztp/users/bob"))["action"]
        assert names(box) == {box.username, "noc"} and not (await site.get("ztp/settings"))["users"]
        await away.start()
        await eventually(lambda: names(away) == names(box))


@pytest.mark.parametrize(
    ("user", "cause"),
    [({"name": "ann"}, "could not log in"), (ANN | {"ssh-keys": [ANN["ssh-keys"][0][:-9]]}, ".pub file")],
)
def test_user_who_could_not_log_in_is_refused(user, cause):
    with pytest.raises(BadInput, match=cause):
        plan(having(user))
