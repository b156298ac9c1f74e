"""A site's own CA: RSA, an intermediate, and changing it. OpenSSL makes the CAs and judges the boxes."""

import asyncio
import subprocess
from types import SimpleNamespace

import pytest

from ddcos.security.certificates import Certificate
from ddcos_controller.provisioning.certificates import service
from ddcos_controller.provisioning.certificates.renewal import Renewal
from ddcos_controller.southbound.driver import Unreachable
from ddcos_lab.runtime.controller import authority_body
from tests.agent.running import _shared, running_fabric
from tests.controller.provisioning.rig import running_depot
from tests.controller.running import TINY, ok, plan, problem, running_controller, with_mtu
from tests.support import eventually, require

CA = ("-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=keyCertSign")


@pytest.fixture(autouse=True)
def quick_rounds(monkeypatch):
    monkeypatch.setattr(service, "TICK_S", 0.05)
    monkeypatch.setattr(service, "SHORTEST_ROUND_S", 0.2)
    monkeypatch.setattr(service, "_LOOKS_PER_S", 20)


def made(folder, name, *options, parent=None):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    signer = ("-CA", parent.file, "-CAkey", parent.key) if parent else ()
    files = ("-out", certificate, "-keyout", key, "-nodes", "-days", "900", "-subj", f"/CN={name}")
    command = [require("openssl"), "req", "-x509", *files, *signer, *options]
    subprocess.run(command, check=True, capture_output=True)
    body = {"certificate": certificate.read_text(), "key": key.read_text()}
    return SimpleNamespace(file=certificate, key=key, body=body)


@pytest.fixture(scope="module")
def site_ca(tmp_path_factory):
    """An RSA intermediate, whose file begins with its root."""
    folder = tmp_path_factory.mktemp("ca")
    root = made(folder, "root", "-newkey", "rsa:2048", *CA)
    issuing = made(folder, "issuing", "-newkey", "rsa:2048", *CA, parent=root)
    issuing.body["certificate"] = root.body["certificate"] + issuing.body["certificate"]
    issuing.root = root
    return issuing


async def verifies(port, root):
    command = [require("openssl"), "s_client", "-connect", f"127.0.0.1:{port}", "-CAfile", root.file]
    command += ["-no-CApath", "-no-CAstore", "-verify_ip", "127.0.0.1", "-verify_return_error"]
    return not (await asyncio.to_thread(subprocess.run, command, input=b"", capture_output=True)).returncode


async def moved(site, ports, root):
    async def done():
        listed = await site.get("certificates")
        return not listed["on_former_ca"] and all([await verifies(port, root) for port in ports])

    await eventually(done)


async def test_provisioned_boxes_move_to_an_rsa_intermediate_and_new_ones_get_it(tmp_path, site_ca):
    async with running_depot(tmp_path) as depot:
        site, first = depot.site, depot.units["ncp-1-1"]
        await depot.list_serials()
        await first.boot().task
        assert not await verifies(first.box.listen.metrics_port, site_ca.root)
        assert "move the boxes" in ok(await site.api.put("ztp/ca", json=site_ca.body))["action"]
        await depot.provision()
        await moved(site, [unit.box.listen.metrics_port for unit in depot.units.values()], site_ca.root)
        for unit in depot.units.values():  # each box reports again, and every connection is made anew
            await unit.halt(power_off=False)
            await unit.boot().task
        await depot.in_service()
        assert len(Certificate.all_in((await site.get("certificates"))["ca"])) == 2


async def test_move_that_is_cut_short_is_finished_and_the_old_ca_then_opens_nothing(
    tmp_path, site_ca, monkeypatch
):
    call, cuts = Renewal._call, []

    async def cut_once_after_each_step(self, name, rpc, leaves):
        await call(self, name, rpc, leaves)
        if (step := (name, *leaves)) not in cuts:
            cuts.append(step)
            raise Unreachable(name, "cut")

    monkeypatch.setattr(Renewal, "_call", cut_once_after_each_step)
    old = _shared()[0]
    client = old.issue_client("nobody", lasting=True)
    login = {"client_cert": client.certificate.decode(), "client_key": client.key.decode()}
    async with (
        running_fabric(tmp_path, plan(TINY), configured=False, require_client_certificate=True) as fabric,
        running_controller(tmp_path / "controller", fabric, driver="gnmi") as site,
    ):
        boxes = fabric.boxes.values()
        ok(await site.api.put("certificates/cas", json=authority_body(old)))
        ok(await site.api.put("boxes", json={box.name: box.inventory | login for box in boxes}))
        ok(await site.api.put("ztp/ca?replace_all=true", json=site_ca.body))
        await moved(site, [box.metrics_port for box in boxes], site_ca.root)
        assert len(cuts) == 2 * len(boxes)
        for box in boxes:
            assert not any(map(old.is_in, Certificate.all_in(box.service.tls.ca)))
            await box.restart()
        await site.stop()
        await site.start()
        assert (await site.apply(with_mtu(4200)))["changed"]
        assert not any(map(old.is_in, Certificate.all_in((await site.get("certificates"))["ca"])))


async def test_what_cannot_sign_for_boxes_is_refused(tmp_path):
    curve = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    async with running_controller(tmp_path / "controller") as site:
        for cause, options in {
            "not a CA's": (*curve, "-addext", "basicConstraints=CA:FALSE"),
            "1024 bits": ("-newkey", "rsa:1024", *CA),
            "RSA or": ("-newkey", "ed25519", *CA),
        }.items():
            assert cause in problem(
                await site.api.put("ztp/ca", json=made(tmp_path, "x", *options).body), 400
            )
