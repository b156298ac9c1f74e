"""Certificates that end, against real boxes. Every date is read from what a box serves."""

import asyncio
import json
import os
import ssl
from datetime import UTC, datetime, timedelta
from unittest import mock

import httpx
import pytest
from cryptography import x509

from ddcos.security.pki import Authority
from ddcos_controller.provisioning.certificates import service
from ddcos_controller.provisioning.certificates.renewal import Renewal
from ddcos_controller.southbound.driver import Unreachable
from ddcos_lab.runtime.controller import authority_body
from tests.agent.running import running_fabric
from tests.clocks import YEAR, WallClock, dated, dated_authority, dated_credential
from tests.controller.processes import running_daemon
from tests.controller.provisioning.rig import listener, running_depot
from tests.controller.running import TINY, api_client, ok, plan, running_controller, with_mtu
from tests.support import eventually


@pytest.fixture(autouse=True)
def quick_rounds(monkeypatch):
    monkeypatch.setattr(service, "TICK_S", 0.05)
    monkeypatch.setattr(service, "SHORTEST_ROUND_S", 0.2)
    monkeypatch.setattr(service, "_LOOKS_PER_S", 20)


async def served(port):
    pem = await asyncio.to_thread(ssl.get_server_certificate, ("127.0.0.1", port))
    return x509.load_pem_x509_certificate(pem.encode())


async def lasts(port, now=None):
    now, certificate = now or datetime.now(UTC), await served(port)
    return certificate.not_valid_before_utc < now < certificate.not_valid_after_utc - timedelta(days=YEAR)


def give(box, authority, first_day=-1, last_day=825):
    made = authority.issue_server(box.name, [box.host])
    dated_credential(authority, made, first_day, last_day).save(
        box.folder / "tls.crt", box.folder / "tls.key"
    )
    box.ca.write_bytes(authority.certificate)
    box.service.tls.follow_files()


async def expiring(api):
    alarms = ok(await api.get("status"))["alarms"]
    return {alarm["resource"]: alarm["text"] for alarm in alarms if alarm["kind"] == "certificate-expiring"}


async def all_up(api):
    status = ok(await api.get("status"))
    # The test steps the controller's clock, so the boxes' are rightly reported as off.
    return status["boxes_up"] == 3 and {alarm["kind"] for alarm in status["alarms"]} <= {"clock-off"}


async def test_no_step_of_the_controllers_clock_locks_it_out(tmp_path):
    """The boxes have what release 0.1.0 gave them, and want client certificates."""
    clock, authority = WallClock(tmp_path / "clock"), dated_authority()
    client = dated_credential(authority, authority.issue_client("nobody"))
    login = {"client_cert": client.certificate.decode(), "client_key": client.key.decode()}
    async with running_fabric(
        tmp_path, plan(TINY), configured=False, require_client_certificate=True
    ) as fabric:
        boxes = fabric.boxes.values()
        for box in boxes:
            give(box, authority)
        with mock.patch.dict(os.environ, clock.environment):
            daemon = running_daemon(tmp_path / "controller")
            controller = await daemon.__aenter__()
        try:
            async with api_client(controller.url, controller.token) as api:
                ok(await api.put("certificates/cas", json=authority_body(authority)))
                ok(await api.put("boxes", json={box.name: box.inventory | login for box in boxes}))
                ok(await api.put("intent", json=TINY))
                agents = [box.service for box in boxes]
                for mtu, days in enumerate((-20 * YEAR, 830, 12 * YEAR, 0), 4000):
                    clock.set(days)
                    for box in boxes:
                        await eventually(lambda box=box: lasts(box.metrics_port, clock.now))
                    if days == -20 * YEAR:
                        metrics = (await api.get(f"{controller.url}/metrics")).text
                        assert "ddcos_collector_breaks_total 0.0" in metrics and await all_up(api)
                    for box in boxes:  # so that every connection is made anew
                        await box.service.stop_management()
                        await box.service.start_management()
                    await eventually(lambda: all_up(api))
                    assert ok(await api.put("intent", json=with_mtu(mtu)))["changed"]
                assert agents == [box.service for box in boxes]
        finally:
            await daemon.__aexit__(None, None, None)


async def test_a_controller_that_was_off_until_its_ca_and_the_boxes_certificates_expired_renews_them(
    tmp_path,
):
    authority = dated_authority(first_day=-11 * YEAR, last_day=-YEAR)
    async with (
        running_fabric(tmp_path, plan(TINY), configured=False) as fabric,
        running_controller(tmp_path / "controller", fabric) as site,
    ):
        for box in fabric.boxes.values():
            give(box, authority, -11 * YEAR, -9 * YEAR)
        await site.register()
        ok(await site.api.put("certificates/cas", json=authority_body(authority)))
        await eventually(
            lambda: all(box.service.tls.ca != authority.certificate for box in site.boxes.values())
        )
        await site.apply(TINY)
        await eventually(lambda: all_up(site.api))
        box = site.boxes["ncp-1-1"]
        box.ca.write_text((await site.get("certificates"))["ca"])
        assert (await box.fetch("/metrics", (box.reader, box.reader_password))).status_code == 200


async def age(depot, unit, days_left):
    """As if the box had been provisioned long ago."""
    controller, file = depot.site.replica, unit.folder / "tls.crt"
    key = (await controller.store.get("site/ztp/settings")).value
    file.write_bytes(dated(file.read_bytes(), json.loads(key)["ca"][1].encode(), -800, days_left))
    unit.box.tls.follow_files()


async def test_a_provisioned_box_is_renewed_with_no_break_in_its_telemetry(tmp_path, monkeypatch):
    async with running_depot(tmp_path) as depot:
        await depot.provision()
        unit, controller = depot.units["ncp-1-1"], depot.site.replica
        agent, watched = unit.box, controller.telemetry.collector.boxes["ncp-1-1"]
        writes, port = depot.rack.chips["ncp-1-1"].writes, agent.listen.gnmi_port
        call, cuts = Renewal._call, []

        async def cut_short_once(self, name, rpc, leaves):
            await call(self, name, rpc, leaves)
            if not cuts:
                cuts.append(rpc)
                raise Unreachable(name, "the reply was lost")

        monkeypatch.setattr(Renewal, "_call", cut_short_once)
        await age(depot, unit, days_left=5)
        await eventually(lambda: lasts(port))
        await eventually(lambda: controller.inventory.box("ncp-1-1").ca == agent.tls.certificate.decode())
        assert cuts == ["install-certificate"]
        async with controller.southbound.new_gnmi("ncp-1-1") as client:
            assert await client.get("/fabric-state/box") == "ncp-1-1"
        assert controller.telemetry.collector.boxes["ncp-1-1"] is watched and watched.live
        assert (unit.box, depot.rack.chips["ncp-1-1"].writes) == (agent, writes)

        certificate = agent.tls.certificate
        await unit.halt()
        await unit.boot().task
        assert unit.box.tls.certificate == certificate


async def test_a_certificate_of_another_ca_raises_an_alarm_until_its_files_are_replaced(tmp_path):
    authority = Authority.create("the site's CA")
    async with (
        running_fabric(tmp_path, plan(TINY), configured=False) as fabric,
        running_controller(tmp_path / "controller", fabric) as site,
    ):
        for box, days_left in zip(site.boxes.values(), (29, 31, 825), strict=True):
            give(box, authority, last_day=days_left)
        await site.register()
        box = site.boxes["ncp-1-1"]
        alarms, end = (
            await eventually(lambda: expiring(site.api)),
            (await served(box.gnmi_port)).not_valid_after_utc,
        )
        assert list(alarms) == ["ncp-1-1"] and f"expires on {end:%Y-%m-%d}" in alarms["ncp-1-1"]
        page = (await site.api.get(f"{site.url}/metrics")).text
        (line,) = [line for line in page.splitlines() if 'resource="ncp-1-1",use="box"}' in line]
        assert float(line.split()[1]) == end.timestamp()

        give(box, authority)

        async def cleared():
            return not await expiring(site.api)

        await eventually(cleared)


async def test_a_ca_that_many_boxes_share_is_one_alarm(tmp_path):
    authority = dated_authority("the site's CA", last_day=20)
    async with (
        running_fabric(tmp_path, plan(TINY), configured=False) as fabric,
        running_controller(tmp_path / "controller", fabric) as site,
    ):
        for box in site.boxes.values():
            give(box, authority)
        await site.register()

        async def all_seen():
            return not (await site.get("certificates"))["unknown"]

        await eventually(all_seen)
        (text,) = (await eventually(lambda: expiring(site.api))).values()
        assert text.startswith("the box CA certificate expires on")


async def test_the_provisioning_listeners_certificate_raises_an_alarm(tmp_path):
    maker = Authority.create("maker")
    body = listener(maker)
    body["certificate"] = dated(body["certificate"].encode(), maker.credential.key, -1, 10).decode()
    async with running_controller(tmp_path) as site:
        ok(await site.api.put("ztp/listener", json=body))
        assert "ztp serve" in (await eventually(lambda: expiring(site.api)))["controller"]


async def test_the_apis_certificate_raises_an_alarm_and_is_replaced_with_no_restart(tmp_path):
    authority, files = Authority.create("the site's CA"), (tmp_path / "api.crt", tmp_path / "api.key")
    dated_credential(authority, authority.issue_server("localhost"), last_day=10).save(*files)
    async with (
        running_daemon(tmp_path / "controller", "--tls-cert", files[0], "--tls-key", files[1]) as daemon,
        api_client(daemon.url, daemon.token) as api,
    ):
        assert str(files[0]) in (await eventually(lambda: expiring(api)))["controller"]
        new, port = authority.issue_server("localhost"), httpx.URL(daemon.url).port
        files[0].write_bytes(new.certificate)
        await eventually(lambda: "do not fit together" in daemon.log)
        assert not await lasts(port)
        files[1].write_bytes(new.key)
        await eventually(lambda: lasts(port))


async def test_a_renewal_that_the_box_refuses_raises_an_alarm_with_the_cause(tmp_path):
    authority = Authority.create()
    async with (
        running_fabric(tmp_path, plan(TINY), ["ncp-1-1"], configured=False) as fabric,
        running_controller(tmp_path / "controller", fabric) as site,
    ):
        box = site.boxes["ncp-1-1"]
        give(box, authority, last_day=10)
        del box.store.rpcs["ddcos-system:install-certificate"]
        ok(await site.api.put("certificates/cas", json=authority_body(authority)))
        await site.register()
        text = (await eventually(lambda: expiring(site.api)))["ncp-1-1"]
        assert "it cannot be renewed: there is no operation" in text
