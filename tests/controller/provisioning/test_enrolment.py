"""Blank boxes against a real controller, over HTTPS."""

import asyncio
import dataclasses
import ssl

import httpx
import pytest

from ddcos.gnmi.errors import GnmiError
from ddcos.security.files import write_private
from ddcos.security.pki import Authority
from ddcos.ztp.messages import CLAIM_PATH, READY_PATH
from ddcos_agent import folder as folder_module
from ddcos_agent.provisioning import client as client_module
from ddcos_agent.provisioning.factory import factory_tls, install_factory
from ddcos_controller.provisioning.enrolment import Enrolment
from tests.controller.provisioning.rig import PASSWORD, Unit, listener, running_depot
from tests.controller.running import TINY, ok, problem, running_controller, with_ncps
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")


async def test_blank_boxes_get_names_configuration_and_logins_of_their_own(tmp_path):
    async with running_depot(tmp_path, applied=False) as depot:
        await depot.list_serials()
        assert (await depot.site.get("ztp/status"))["counts"] == {"expected": 3}
        for unit in depot.units.values():
            unit.boot()
        for serial in depot.serials.values():
            assert "ddcos apply" in (await depot.row(serial, "configuring"))["waiting_for"]
        await depot.site.apply(TINY)
        await depot.in_service()
        assert await depot.delivers() and (await depot.site.get("verify"))["ok"]
        assert (await depot.site.get("rollout"))["revision"] == 1
        assert (await depot.site.get("drift"))["findings"] == []

        entries = depot.site.replica.inventory.boxes
        assert len({entry.password for entry in entries.values()}) == 3
        assert len({entry.host_key for entry in entries.values()}) == 3
        unit, ca = depot.units["ncp-1-1"], (await depot.site.get("ztp/settings"))["ca"].encode()
        async with unit.gnmi("noc", PASSWORD, ca) as client:
            assert await client.get("/ddcos-fabric:fabric/box") == "ncp-1-1"
        async with unit.gnmi("controller", entries["ncp-1-2"].password) as client:
            with pytest.raises(GnmiError):
                await client.get("/ddcos-fabric:fabric/box")
        on_disk = b"".join(path.read_bytes() for path in unit.folder.rglob("*") if path.is_file())
        assert entries["ncp-1-1"].password.encode() not in on_disk


async def test_unknown_serial_is_held_until_approved_and_its_place_is_proposed(tmp_path):
    async with running_depot(tmp_path, driver="gnmi") as depot:
        await depot.list_serials("ncp-1-1", "ncf-1-1")
        for name in ("ncp-1-1", "ncf-1-1"):
            depot.units[name].boot()
        await depot.row("003", "ready")
        stranger = depot.units["ncp-1-2"].boot()
        row = await depot.row("002", "held")
        assert (row["name"], row["replaces"]) == (None, "ncp-1-2")
        assert "ddcos ztp approve 002 ncp-1-2" in row["waiting_for"]
        assert (await depot.row(None))["name"] == "ncp-1-2"
        await stranger.shows("approval")
        assert "ncp-1-2" not in depot.site.replica.inventory.boxes
        assert not (stranger.folder / "tls.crt").exists()

        async def approve(name, **query):
            return await depot.site.api.post(
                "ztp/approve", json={"serial": "002", "name": name}, params=query
            )

        assert "ddcos replace ncp-1-1" in problem(await approve("ncp-1-1"), 409)
        ok(await approve("ncp-1-2", dry_run=True))
        await depot.row("002", "held")
        ok(await approve("ncp-1-2"))
        await depot.in_service()
        assert await depot.delivers()


async def test_box_of_the_wrong_platform_is_held(tmp_path):
    async with running_depot(tmp_path) as depot:
        ok(await depot.site.api.post("ztp/approve", json={"serial": "003", "name": "ncp-1-1"}))
        await depot.units["ncf-1-1"].boot().shows("it is an ncf-96x200g, but ncp-1-1 must be an ncp-36x200g")


async def test_box_carries_nothing_until_its_cabling_checks_out(tmp_path):
    async with running_depot(tmp_path, with_ncps(3)) as depot:
        await depot.list_serials()
        for name in ("ncp-1-1", "ncp-1-3", "ncf-1-1"):
            depot.units[name].boot()
        await eventually(lambda: depot.rack.links_in_service() == 4, 90)
        depot.rack.cut("ncp-1-2:fab2")
        unit = depot.units["ncp-1-2"].boot()

        async def waits_for_the_cut():
            row = await depot.row("002", "cabling")
            return (
                row["cable_faults"] == ["ncp-1-2:fab2 to ncf-1-1:fab4: no carrier"]
                and row["cables_verified"] == 1
            )

        await eventually(waits_for_the_cut)
        await unit.halt()
        await unit.boot().task
        await eventually(lambda: depot.rack.idle and not unit.box.busy)
        assert depot.rack.links_in_service() == 4 and not await depot.delivers()

        depot.rack.mend("ncp-1-2:fab2")
        await depot.in_service()
        assert await depot.delivers()
        assert "not waiting" in problem(await depot.site.api.post("ztp/release/ncp-1-2"), 409)

        depot.rack.swap("ncp-1-3:fab1", "ncp-1-3:fab5")
        (await depot.swap_in("ncp-1-3", "NEW")).boot()
        await depot.row("NEW", "held")
        result = ok(await depot.replace("ncp-1-3", "NEW"))
        assert (result["state"], result["cables_verified"]) == ("cabling", 1)
        assert depot.rack.links_in_service() == 4
        ok(await depot.site.api.post("ztp/release/ncp-1-3"))
        await eventually(lambda: depot.rack.links_in_service() == 5)


class PowerCut(BaseException):
    pass


async def test_every_step_resumes_after_a_power_cut(tmp_path, monkeypatch):
    """The power fails after each write to the box's disk, and after each answer that the controller gives."""
    async with running_depot(tmp_path) as depot:
        await depot.list_serials()
        for name in ("ncp-1-1", "ncf-1-1"):
            depot.units[name].boot()
            await depot.units[name].task
        unit, cuts = depot.units["ncp-1-2"], []

        def cut_once(step):
            if step not in cuts:
                cuts.append(step)
                raise PowerCut

        def writing(path, content):
            write_private(path, content)
            cut_once(path.name)

        post = client_module.Provisioning._post

        async def posting(self, urls, path, message):
            response = await post(self, urls, path, message)
            cut_once(path)
            return response

        for module in (client_module, folder_module):
            monkeypatch.setattr(module, "write_private", writing)
        monkeypatch.setattr(client_module.Provisioning, "_post", posting)
        states = set()
        while True:
            try:
                await unit.boot().task
                break
            except PowerCut:
                await unit.halt()
                states.add((await depot.row("002"))["state"])
        files = ["controller", "new-users.json", "ca.crt", "tls.crt", "tls.key", "ssh_host_key"]
        assert cuts == ["ztp-keys.json", CLAIM_PATH, *files, READY_PATH, "ztp-status"]
        assert {"expected", "installing"} <= states
        await depot.in_service()
        assert await depot.delivers() and await unit.obeys_controller()
        audit = await depot.site.get("audit", user="serial 002")
        assert [entry["action"] for entry in audit].count("claim ncp-1-2") == 1
        assert {entry["result"] for entry in audit} == {"ok"}


async def test_box_whose_link_returns_late_after_a_reboot_goes_on_and_so_does_a_restarted_controller(
    tmp_path, monkeypatch
):
    waits, claim = [], Enrolment.claim

    def noted(self, serial, address, message, hung_up):
        waits.append(message.wait_s)
        return claim(self, serial, address, message, hung_up)

    monkeypatch.setattr(Enrolment, "claim", noted)
    async with running_depot(tmp_path) as depot:
        unit = depot.units["ncp-1-2"].boot()
        await eventually(lambda: any(waits))  # it loses power while the controller holds its request
        await depot.row("002", "held")
        await unit.halt()
        unit.link.clear()
        unit.boot()
        await depot.list_serials()
        assert "ask again" in (await depot.row("002", "expected"))["waiting_for"]

        await depot.site.stop()
        unit.link.set()
        await unit.shows("it does not answer")
        await depot.site.start()
        await depot.find_url()
        assert "its neighbours: 0 of 2" in (await depot.row("002", "cabling"))["waiting_for"]
        assert all(link.isolated for link in depot.rack.chips["ncp-1-2"].tables.fabric_links.values())
        await depot.provision()
        assert await depot.delivers()


async def test_box_with_a_new_address_gets_a_new_certificate(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.list_serials()
        unit = depot.units["ncp-1-1"]
        unit.listen = dataclasses.replace(unit.listen, require_client_certificate=True)
        await unit.boot().task
        await unit.halt()
        unit.listen = dataclasses.replace(unit.listen, host="127.0.0.2")
        await unit.boot().task
        assert (await depot.site.get("boxes/ncp-1-1"))["host"] == "127.0.0.2"
        await depot.row("001", "cabling")


async def test_claimed_serial_is_refused_and_reported(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.list_serials()
        await depot.units["ncp-1-1"].boot().task
        before = depot.site.replica.inventory.boxes["ncp-1-1"]
        twin = (await depot.swap_in("ncp-1-2", "001")).boot()
        await twin.shows("Refused: serial 001 is already claimed by ncp-1-1")
        assert "already claimed" in (await depot.row("001"))["refusal"]
        await twin.halt()
        refused = [entry for entry in await depot.site.get("audit") if entry["result"] == "refused"]
        assert [entry["action"] for entry in refused] == ["claim serial 001"]
        assert depot.site.replica.inventory.boxes["ncp-1-1"] == before
        ok(await depot.site.api.post("ztp/forget", json={"serial": "001"}))
        assert (await depot.row("001"))["refusal"] is None
        assert "claimed by" in problem(await depot.site.api.post("ztp/forget", json={"serial": "001"}), 409)


async def test_box_that_was_removed_from_the_inventory_returns_only_when_approved_again(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.list_serials()
        unit = depot.units["ncp-1-1"]
        await unit.boot().task
        ok(await depot.site.api.post("ztp/release/ncp-1-1"))
        await depot.row("001", "ready")
        ok(await depot.site.api.delete("boxes/ncp-1-1"))
        await unit.halt()
        await unit.boot().shows("was removed from the inventory")
        await depot.row("001", "removed")
        ok(await depot.site.api.post("ztp/forget", json={"serial": "001"}))
        await unit.halt()
        unit.wipe()
        unit.boot()
        await depot.row("001", "held")
        await depot.list_serials()
        await depot.row("001", "cabling")


async def test_each_side_must_prove_itself(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.list_serials()
        stranger, maker = Authority.create("another maker"), depot.maker
        bare = ssl.create_default_context(cadata=maker.certificate.decode())
        async with httpx.AsyncClient(base_url=depot.url, verify=bare, trust_env=False) as client:
            for path in (CLAIM_PATH, READY_PATH):
                with pytest.raises((httpx.TransportError, ssl.SSLError)):
                    await client.post(path, json={})

        foreign, wary = depot.units["ncp-1-1"], depot.units["ncp-1-2"]
        install_factory(foreign.factory, stranger.issue_client("001"), maker.certificate)
        install_factory(wary.factory, maker.issue_client("002"), stranger.certificate)
        mixed_up = depot.units["ncf-1-1"] = Unit(depot, "ncf-1-1", "003", certified_as="009")
        await asyncio.gather(
            foreign.boot().shows("does not trust this box's device certificate"),
            wary.boot().shows("not one that this box trusts"),
            mixed_up.boot().shows("is for serial 009, but the box says '003'"),
        )
        assert (await depot.site.get("ztp/status"))["counts"] == {"expected": 3, "refused": 1}

        tls = factory_tls(mixed_up.factory)
        async with httpx.AsyncClient(base_url=depot.url, verify=tls, trust_env=False) as client:
            assert "cannot be read" in problem(await client.post(CLAIM_PATH, content=b"{"), 400)
            claim = {"serial": "009", "request": "", "host_key": ""}
            assert "PKCS #10" in problem(await client.post(CLAIM_PATH, json=claim), 400)
            ready = {"certificate": "", "netconf_port": 1, "gnmi_port": 1, "metrics_port": 1}
            assert "claim again" in problem(await client.post(READY_PATH, json=ready), 412)
            problem(await client.get("/api/v1/boxes"), 404)
        assert await depot.site.get("boxes") == []


async def test_bad_settings_are_refused_and_change_nothing(tmp_path):
    async with running_depot(tmp_path, applied=False) as depot:
        api, good, before = depot.site.api, listener(depot.maker), await depot.site.get("ztp/settings")
        for field, value, expected in (
            ("listen", "8444", "ADDRESS:PORT"),
            ("device_ca", "/etc/maker.crt", "device CA"),
            ("key", listener(depot.maker)["key"], "its own"),
        ):
            assert expected in problem(await api.put("ztp/listener", json=good | {field: value}), 400)
        taken = good | {"listen": depot.site.url.removeprefix("http://")}
        assert "cannot listen" in problem(await api.put("ztp/listener", json=taken), 409)
        assert "controller's own" in problem(
            await api.put("ztp/users/controller", json={"password": "x"}), 400
        )
        assert ".pub" in problem(await api.put("ztp/users/a", json={"ssh_keys": ["ssh-rsa AAAA"]}), 400)
        assert "could not log in" in problem(await api.put("ztp/users/a", json={}), 400)
        after = await depot.site.get("ztp/settings")
        assert after["url"] and after | {"url": None} == before | {"url": None}
        ok(await api.delete("ztp/listener"))
        assert "ztp serve" in problem(await api.get("ztp/dhcp?server=kea"), 409)


async def test_backup_holds_serials_claims_and_settings(tmp_path):
    async with running_depot(tmp_path) as depot:
        await depot.list_serials()
        await depot.units["ncp-1-1"].boot().task
        backup = (await depot.site.api.get("backup", headers={"Backup-Passphrase": "secret"})).content
        ca = (await depot.site.get("ztp/settings"))["ca"]
        await depot.site.stop()
        async with running_controller(tmp_path / "second") as depot.site:
            ok(await depot.site.api.post("restore", content=backup, headers={"Backup-Passphrase": "secret"}))
            assert (await depot.site.get("ztp/settings"))["ca"] == ca
            await depot.find_url()
            await depot.provision()
