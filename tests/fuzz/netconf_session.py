"""Fuzzes whole sessions: every request must get one well-formed reply, and never an internal error.

Needs atheris: python -m tests.fuzz.netconf_session -max_total_time=60
"""

import asyncio
import copy
import sys

import atheris
from lxml import etree

with atheris.instrument_imports(include=["ddcos"]):
    from ddcos.config import Datastore
    from ddcos.models import box_schema
    from ddcos.netconf.limits import NetconfLimits
    from ddcos.netconf.service import NetconfService
    from ddcos.netconf.session import NetconfSession
    from ddcos.security.audit import AuditLog
    from ddcos.security.users import Authenticator, User, UserRole

from tests.ddcos.netconf import wire

CONFIG = wire.interfaces(
    wire.port("eth1", wire.ETHERNET + wire.mtu(9000), 'nc:operation="merge"')
) + wire.tenant("t")
XPATH = f"""<filter type="xpath" xmlns:i="{wire.IF}" select="/i:interfaces/i:interface[i:name='eth1']"/>"""
REPLAY = "<startTime>2000-01-01T00:00:00Z</startTime>"
SEEDS = [
    wire.rpc(operation, attributes='xmlns:e="urn:ddcos:epoch" e:epoch="1"')
    for operation in (
        wire.edit_config(CONFIG, "candidate", "<error-option>continue-on-error</error-option>"),
        wire.edit_config(CONFIG, "running", "<default-operation>replace</default-operation>"),
        f"<get><filter>{CONFIG.replace('nc:operation', 'xmlns:x')}</filter>"
        "<with-defaults>report-all-tagged</with-defaults></get>",
        f"<get-config><source><candidate/></source>{XPATH}</get-config>",
        f"<copy-config><target><running/></target><source><config>{CONFIG}</config></source></copy-config>",
        "<commit><confirmed/><confirm-timeout>600</confirm-timeout></commit>",
        "<kill-session><session-id>9</session-id></kill-session>",
        f'<get-schema xmlns="{wire.MONITORING}"><identifier>nc-notifications</identifier></get-schema>',
        wire.subscribe(XPATH + REPLAY),
        wire.subscribe(
            "<filter><netconf-config-change><edit><operation>create</operation></edit></netconf-config-change></filter>"
            + REPLAY
        ),
    )
]
ELEMENTS = [element for seed in SEEDS for element in etree.fromstring(seed).iterdescendants()]


class Recorder:
    def __init__(self):
        self.written = []
        self.write = self.written.append
        self.pause_reading = self.resume_reading = self.close = self.abort = lambda *_: None


def request_from(data):
    """A seed changed mostly element by element, since few random bytes are well-formed XML."""
    source = atheris.FuzzedDataProvider(data)
    root = etree.fromstring(source.PickValueInList(SEEDS))
    for _ in range(source.ConsumeIntInRange(0, 4)):
        element, other = source.PickValueInList(list(root.iter())), source.PickValueInList(ELEMENTS)
        text = "".join(
            c for c in source.ConsumeUnicodeNoSurrogates(source.ConsumeIntInRange(0, 12)) if c.isprintable()
        )
        match source.ConsumeIntInRange(0, 4):
            case 0:
                element.text = text
            case 1:
                element.append(copy.deepcopy(other))
            case 2:
                element.tag = other.tag
            case 3:
                del element[:1]
            case 4:
                for name, value in element.items()[-1:]:
                    at = source.ConsumeIntInRange(0, len(value))
                    element.set(name, value[:at] + text + value[at + 1 :])
    message = etree.tostring(root)
    at = source.ConsumeIntInRange(0, 8 * len(message))
    return message[:at] + source.ConsumeBytes(8) + message[at:] if at < len(message) else message


async def converse(request):
    store, channel = await Datastore.open(box_schema(), None), Recorder()
    service = NetconfService(
        store, Authenticator([User("admin", UserRole.ADMIN)]), AuditLog(), NetconfLimits()
    )
    service.attach()
    session = NetconfSession(service, channel, "admin", "127.0.0.1")
    session.received(
        wire.hello("1.1") + b"]]>]]>" + wire.chunks(wire.rpc(wire.edit_config(CONFIG))) + wire.chunks(request)
    )
    session.received_eof()
    await session.run()
    await store.close()
    tags = []
    for framed in channel.written[1:]:
        message, rest = b"", framed
        while rest != b"\n##\n":
            _, size, rest = rest.split(b"\n", 2)
            message, rest = message + rest[: int(size[1:])], rest[int(size[1:]) :]
        assert b"internal error" not in message, request
        tags.append(etree.QName(etree.fromstring(message)).localname)
    assert tags.count("rpc-reply") == 2, request


if __name__ == "__main__":
    with asyncio.Runner() as runner:
        atheris.Setup(
            [*sys.argv, "-timeout=20", "-len_control=0", "-max_len=128"],
            lambda data: runner.run(converse(request_from(data))),
        )
        atheris.Fuzz()
