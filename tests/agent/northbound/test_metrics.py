import asyncio
import ssl
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.agent.northbound.documents import fabric
from tests.agent.running import running_box, running_fabric
from tests.support import require


async def test_metrics_pass_promtool_and_follow_the_chip(tmp_path):
    async with running_fabric(tmp_path, names=["ncp-1-1", "ncp-1-2", "ncf-1-1"]) as lab:
        awkward = 'a "fabric"\\ with\na line break'
        for box in lab.boxes.values():
            await box.merge(fabric(name=awkward))
        await lab.converged()
        await lab.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", count=7, dscp=26)
        box = lab.boxes["ncp-1-1"]
        text = (await box.fetch("/metrics", (box.reader, box.reader_password))).text
        counted = box.chip.read_counters()
    checked = subprocess.run(
        [require("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def values(metric, **labels):
        return [
            s.value for s in samples if s.name == f"ddcos_{metric}" and labels.items() <= s.labels.items()
        ]

    assert values("box_info", name="ncp-1-1", fabric=awkward) == [1]
    assert values("fabric_capacity_ratio") == [0.5]
    assert values("port_receive_bytes_total", port="eth1") == [counted.ports["eth1"].in_bytes]
    assert values("pfc_pause_seconds_total", port="eth1", direction="sent") == [0, 0, 0]
    assert (
        sum(values("fabric_link_transmit_cells_total"))
        == sum(c.out_cells for c in counted.links.values())
        > 0
    )
    assert not any(label in ("job", "pod", "instance", "box", "role") for s in samples for label in s.labels)


async def test_metrics_need_a_password_and_health_does_not(tmp_path):
    async with running_box(tmp_path, configured=False) as box:
        assert (await box.fetch("/metrics")).status_code == 401
        assert (await box.fetch("/metrics", (box.username, "wrong"))).status_code == 401
        assert (await box.fetch("/healthz")).json() == {"status": "ok", "busy": False, "configured": False}


async def test_metrics_can_be_opened_by_name(tmp_path):
    async with running_box(tmp_path, configured=False, open_metrics=True) as box:
        assert "ddcos_chip_up 1\n" in (await box.fetch("/metrics")).text


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\xff\x00 nonsense\r\n\r\n", b"400"),
        (b"POST /metrics HTTP/1.1\r\nHost: box\r\n\r\n", b"405"),
        (b"GET /other HTTP/1.1\r\nHost: box\r\n\r\n", b"404"),
        (b"GET /metrics HTTP/1.1\r\nHost: box\r\nAuthorization: Basic \xe9!\r\n\r\n", b"401"),
        (b"GET /metrics HTTP/1.1\r\nX: " + b"x" * 17_000, b"431"),
        (b"GET /healthz HTTP/1.0\r\nX: " + b"x" * 17_000 + b"\r\n\r\n", b"431"),
        (b"GET /healthz HTTP/1.0\r\nX: " + b"x" * 16_000 + b"\r\n\r\n", b"200"),
        (b"HEAD /healthz HTTP/1.0\r\n\r\n", b"200"),
    ],
    ids=lambda value: value[:12].decode("latin-1"),
)
async def test_a_bad_request_gets_a_plain_answer(tmp_path, request_bytes, status):
    async with running_box(tmp_path, configured=False) as box:
        reader, writer = await asyncio.open_connection(
            box.host, box.metrics_port, ssl=ssl.create_default_context(cafile=box.ca)
        )
        writer.write(request_bytes)
        assert (await reader.readline()).split()[1] == status
        writer.close()
        assert (await box.fetch("/healthz")).status_code == 200
