"""Where a box listens, and what its metrics port gives to whom."""

import asyncio
import gc
import socket
import ssl
import subprocess
import sys

import pytest

from ddcos_agent.northbound.http import MetricsServer
from tests.agent.running import running_box
from tests.support import REPO, missing, require


async def test_metrics_are_given_over_tls_only(tmp_path):
    async with running_box(tmp_path, configured=False) as box:
        login = box.reader, box.reader_password
        assert "ddcos_chip_up 1" in (await box.fetch("/metrics", login)).text
        for auth in (None, login):
            plain = await box.fetch("/metrics", auth, scheme="http")
            assert plain.status_code == 400 and "www-authenticate" not in plain.headers
        assert (await box.fetch("/healthz", scheme="http")).json()["status"] == "ok"


async def test_files_that_do_not_fit_leave_the_last_certificate_in_use(tmp_path):
    async with running_box(tmp_path, configured=False) as box:
        (box.folder / "tls.key").write_bytes(box.client_key.read_bytes())
        box.service.tls.follow_files()
        async with box.gnmi() as client:
            assert await client.get("/chip/platform")
        assert (await box.fetch("/healthz")).status_code == 200


@pytest.mark.parametrize("encrypted", [False, True])
async def test_a_page_larger_than_the_sockets_buffers_arrives_with_no_error(tmp_path, caplog, encrypted):
    async def page():
        return "x" * 300_000

    def scrape(port):
        with socket.socket() as plain:
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            plain.connect((box.host, port))
            tls = ssl.create_default_context(cafile=box.ca)
            with tls.wrap_socket(plain, server_hostname=box.host) if encrypted else plain as connection:
                connection.sendall(b"GET /metrics HTTP/1.1\r\nHost: box\r\n\r\n")
                return b"".join(iter(lambda: connection.recv(4096), b""))

    async with running_box(tmp_path, configured=False) as box:
        server = MetricsServer(page, dict, None, lambda: box.service.tls.context)
        port = await server.start(box.host, 0)
        server._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        assert (await asyncio.to_thread(scrape, port)).endswith(b"\r\n" + b"x" * 300_000)
        await server.stop()
        gc.collect()
    assert not caplog.records


async def listen_everywhere(folder):
    """Run in a network namespace of its own, whose one address comes after the box has started."""
    from dataclasses import replace

    from ddcos.gnmi.client import GnmiClient
    from ddcos.security.pki import Authority
    from ddcos_agent.certificates.own_authority import renew_own, served_hosts

    subprocess.run([require("ip"), "link", "set", "lo", "up"], check=True)
    async with running_box(folder, configured=False) as box:
        for host in ("0.0.0.0", "::"):
            await box.service.stop_management()
            box.service.listen = listen = replace(box.service.listen, host=host)
            await box.service.start_management()
            for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
                for port in (listen.netconf_port, listen.gnmi_port, listen.metrics_port):
                    with socket.socket(family) as client:
                        print(host, address, client.connect_ex((address, port)) == 0)
        box.ca.unlink()
        Authority.open(box.folder).issue_server("box").save(box.folder / "tls.crt", box.folder / "tls.key")
        subprocess.run([require("ip"), "address", "add", "192.0.2.7/32", "dev", "lo"], check=True)
        renew_own(box.service.folder, served_hosts("0.0.0.0", []))
        box.service.tls.follow_files()
        login = {"ca": box.ca.read_bytes(), "username": box.username, "password": box.password}
        async with GnmiClient("192.0.2.7", listen.gnmi_port, **login) as client:
            print(await client.get("/chip/platform"))


def test_a_wildcard_address_means_the_same_for_every_protocol_and_the_certificate_has_each_address(tmp_path):
    apart = [require("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*apart, "true"]).returncode:
        missing("network namespaces are not allowed")
    code = "import asyncio, pathlib, sys, tests.agent.test_listening as t; "
    code += "asyncio.run(t.listen_everywhere(pathlib.Path(sys.argv[1])))"
    done = subprocess.run(
        [*apart, sys.executable, "-c", code, tmp_path], cwd=REPO, capture_output=True, text=True
    )
    assert set(done.stdout.splitlines()) == {
        *("0.0.0.0 127.0.0.1 True", "0.0.0.0 ::1 False", ":: 127.0.0.1 True", ":: ::1 True"),
        "ncp-36x200g",
    }, done.stderr
