"""A NETCONF client that sends exactly the bytes a test gives it. It shares no code with the server."""

import asyncio
import itertools
import re

import asyncssh
from lxml import etree

BASE = "urn:ietf:params:xml:ns:netconf:base:1.0"
YANG = "urn:ietf:params:xml:ns:yang:"
IF, IP, SYSTEM = f"{YANG}ietf-interfaces", f"{YANG}ietf-ip", f"{YANG}ietf-system"
MONITORING = f"{YANG}ietf-netconf-monitoring"
NOTIFICATION = "urn:ietf:params:xml:ns:netconf:notification:1.0"
TENANT = "urn:ddcos:ddcos-tenant"
ETHERNET = f'<type xmlns:t="{YANG}iana-if-type">t:ethernetCsmacd</type>'
TIMEOUT_S = 60


def hello(*versions, extra=""):
    offered = "".join(f"<capability>urn:ietf:params:netconf:base:{v}</capability>" for v in versions)
    return f'<hello xmlns="{BASE}"><capabilities>{offered}</capabilities>{extra}</hello>'.encode()


def chunks(*parts):
    return b"".join(b"\n#%d\n%b" % (len(part), part) for part in parts) + b"\n##\n"


def rpc(operation, message_id=1, attributes=""):
    start = f'<rpc xmlns="{BASE}" xmlns:nc="{BASE}" message-id="{message_id}" {attributes}>'
    return f"{start}{operation}</rpc>".encode()


def interfaces(*entries):
    return f'<interfaces xmlns="{IF}">{"".join(entries)}</interfaces>'


def port(name, content="", attributes=""):
    return f"<interface {attributes}><name>{name}</name>{content}</interface>"


def mtu(value):
    return f'<ipv4 xmlns="{IP}"><mtu>{value}</mtu></ipv4>'


def described(text, name="eth1"):
    return interfaces(port(name, f"<description>{text}</description>"))


def tenant(name, operation="merge"):
    return (
        f'<tenants xmlns="{TENANT}"><tenant nc:operation="{operation}"><name>{name}</name></tenant></tenants>'
    )


def user(name, content):
    entry = f"<user><name>{name}</name>{content}</user>"
    return f'<system xmlns="{SYSTEM}"><authentication>{entry}</authentication></system>'


def edit_config(config, target="running", options=""):
    return f"<edit-config><target><{target}/></target>{options}<config>{config}</config></edit-config>"


def lock(target="running", verb="lock"):
    return f"<{verb}><target><{target}/></target></{verb}>"


def subscribe(parameters=""):
    return f'<create-subscription xmlns="{NOTIFICATION}">{parameters}</create-subscription>'


def texts(element, path):
    """The text of each descendant at `path`, whatever its namespace."""
    return [found.text for found in element.iterfind(".//" + "/".join("{*}" + n for n in path.split("/")))]


def names(element):
    return [etree.QName(child).localname for child in element]


def outcome(reply):
    """`ok`, `data` or the first error's tag."""
    return reply.findtext(f"{{{BASE}}}rpc-error/{{{BASE}}}error-tag") or names(reply)[0]


class Wire:
    def __init__(self, connection, writer, reader, complaints):
        self.connection, self.writer, self.reader, self.complaints = connection, writer, reader, complaints
        self.chunked = False
        self.notifications = []
        self._ids = itertools.count(1)

    @classmethod
    async def open(cls, box, version="1.1", window=2 << 20, **login):
        """With no version, the test sends the hello itself."""
        login = {"username": box.username, "password": box.password, "client_keys": None} | login
        connection = await asyncssh.connect(
            box.host, box.netconf_port, known_hosts=None, config=None, agent_path=None, gss_host=None, **login
        )
        try:
            wire = cls(
                connection, *await connection.open_session(subsystem="netconf", encoding=None, window=window)
            )
        except asyncssh.Error:
            connection.abort()
            raise
        wire.hello = await wire.receive()
        wire.id = texts(wire.hello, "session-id")[0]
        if version:
            wire.send(hello(version))
            wire.chunked = version == "1.1"
        return wire

    def send(self, message):
        self.writer.write(chunks(message) if self.chunked else message + b"]]>]]>")

    async def receive(self):
        async with asyncio.timeout(TIMEOUT_S):
            if not self.chunked:
                self.raw = (await self.reader.readuntil(b"]]>]]>"))[:-6]
                return etree.fromstring(self.raw)
            self.raw, self.chunk_sizes = b"", []
            while (header := await self.reader.readexactly(1) + await self.reader.readline()) != b"\n##\n":
                self.chunk_sizes.append(int(re.fullmatch(rb"\n#([1-9]\d*)\n", header)[1]))
                self.raw += await self.reader.readexactly(self.chunk_sizes[-1])
            return etree.fromstring(self.raw)

    async def exchange(self, message):
        self.send(message)
        while etree.QName(reply := await self.receive()).localname == "notification":
            self.notifications.append(reply)
        return reply

    async def call(self, operation, attributes=""):
        return await self.exchange(rpc(operation, next(self._ids), attributes))

    async def ask(self, operation, attributes=""):
        return outcome(await self.call(operation, attributes))

    async def edit(self, config, target="running", options=""):
        return await self.ask(edit_config(config, target, options))

    async def data(self, operation):
        reply = await self.call(operation)
        assert outcome(reply) == "data", self.raw
        return reply[0]

    async def get(self, subtree=None, options=""):
        return await self.data(f"<get>{_filter(subtree)}{options}</get>")

    async def config(self, subtree=None, source="running", options=""):
        return await self.data(
            f"<get-config><source><{source}/></source>{_filter(subtree)}{options}</get-config>"
        )

    async def snapshot(self, source="running"):
        return etree.tostring(await self.config(source=source))

    async def description(self, name="eth1", source="running"):
        return (await self.config(interfaces(port(name)), source)).findtext(".//{*}description")

    async def notification(self, name=None):
        """The next notification, or the next one called `name`."""
        while True:
            message = self.notifications.pop(0) if self.notifications else await self.receive()
            if name in (None, names(message)[1]):
                return message

    async def last_words(self):
        """Waits for the server to close the channel; gives what it wrote to standard error."""
        async with asyncio.timeout(TIMEOUT_S):
            assert await self.reader.read() == b""
            return (await self.complaints.read()).decode()


def _filter(subtree):
    return "" if subtree is None else f'<filter type="subtree">{subtree}</filter>'
