"""A user that is changed or removed on the controller, judged by logging in to the boxes."""

import pytest

from ddcos.gnmi.client import GnmiClient
from ddcos.gnmi.errors import GnmiError
from tests.agent.running import RunningBox
from tests.controller.provisioning.rig import running_depot
from tests.controller.running import (
    ALL,
    PASSPHRASE,
    leaf,
    ok,
    problem,
    running_controller,
    running_site,
    with_mtu,
)
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")
USER = f"ztp/users/{RunningBox.reader}"
ENTRY = f"/ietf-system:system/authentication/user[name='{RunningBox.reader}']"


async def admits(box, password=RunningBox.reader_password):
    login = {"username": box.reader, "password": password}
    async with GnmiClient(box.host, box.gnmi_port, ca=box.ca.read_bytes(), **login) as client:
        try:
            return bool(await client.get("/ddcos-system:provenance"))
        except GnmiError as error:
            assert error.code.name == "UNAUTHENTICATED"
            return False


async def test_removed_user_leaves_every_box_also_one_that_was_away_or_busy(tmp_path):
    async with running_site(tmp_path) as site:
        busy, away, other = (site.boxes[name] for name in ALL)
        assert (
            "remove it from ncp-1-[1-2] ncf-1-1"
            in ok(await site.api.delete(f"{USER}?dry_run=true"))["action"]
        )
        assert await admits(other)
        await away.stop()
        await site.apply(with_mtu(4200), confirm_s=600, allow_unreachable=True)
        removed = ok(await site.api.delete(USER))
        assert "remove it from ncf-1-1; ncp-1-[1-2] cannot be changed now" in removed["action"]
        assert not await admits(other)

        await site.stop()
        await away.start()
        await site.start()
        ok(await site.api.post("confirm"))
        await eventually(lambda: not any(leaf(box, ENTRY) for box in (busy, away)))
        assert not await admits(busy) and not await admits(away)
        assert "no box has" in problem(await site.api.delete(USER), 404)
        assert "own login" in problem(await site.api.delete(f"ztp/users/{RunningBox.username}"), 400)


async def test_new_password_replaces_the_one_that_the_controller_gave(tmp_path):
    async with running_site(tmp_path) as site:
        box = site.boxes["ncp-1-1"]
        ok(await site.api.put(USER, json={"password": "the first one"}))
        assert await admits(box)
        assert "changed on the box" in (await site.get("drift"))["unmanaged"][0]["actual"]
        ok(await site.api.put(USER, json={"password": "the second one"}))
        assert await admits(box, "the second one") and not await admits(box)
        assert (await site.get("drift"))["unmanaged"] == []


async def test_user_that_was_removed_after_the_backup_is_not_given_to_new_boxes(tmp_path):
    async with running_depot(tmp_path) as depot:
        old, leaver = depot.site, {"url": "ztp/users/leaver", "json": {"password": "the leaver's password"}}
        ok(await old.api.put(**leaver))
        await depot.list_serials()
        await depot.units["ncp-1-1"].boot().task
        backup = await old.backup()
        ok(await old.api.delete(leaver["url"]))
        await old.stop()
        async with running_controller(tmp_path / "new") as depot.site:
            restored = ok(await depot.site.api.post("restore", content=backup, headers=PASSPHRASE))
            assert restored["withheld"] == ["leaver"]
            await depot.find_url()
            await depot.units["ncp-1-2"].boot().task
            users = depot.units["ncp-1-2"].box.store.running["ietf-system:system"]["authentication"]["user"]
            assert ("leaver",) not in users and len(users) == 2
            ok(await depot.site.api.put(**leaver))
            assert (await depot.site.get("ztp/settings"))["withheld"] == []
