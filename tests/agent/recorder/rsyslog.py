"""Debian's rsyslog on loopback. It writes what it parsed, so a message that breaks RFC 5424 shows."""

import contextlib
import socket
import subprocess
from typing import NamedTuple

from tests.support import require, wait_until

_FIELDS = (
    "protocol-version",
    "hostname",
    "app-name",
    "syslogfacility-text",
    "syslogseverity-text",
    "msgid",
    "inputname",
    "msg",
)
_CONFIG = """
global(workDirectory="{folder}" preserveFQDN="on" {tls})
module(load="imudp")
module(load="imtcp")
template(name="fields" type="string" string="{template}\\n")
ruleset(name="boxes") {{ action(type="omfile" file="{folder}/messages" template="fields") }}
input(type="imudp" address="127.0.0.1" port="{udp}" name="udp" ruleset="boxes")
input(type="imtcp" address="127.0.0.1" port="{tcp}" name="tcp" ruleset="boxes")
"""
_TLS = 'defaultNetstreamDriverCertFile="{0}/server.crt" defaultNetstreamDriverKeyFile="{0}/server.key"'
_TLS_INPUT = """input(type="imtcp" address="127.0.0.1" port="{}" name="tls" ruleset="boxes"
  streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="anon")"""


class Message(NamedTuple):
    version: str
    host: str
    app: str
    facility: str
    severity: str
    kind: str
    transport: str
    text: str


def _free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Rsyslog:
    def __init__(self, folder, identity=None):
        """With an `identity` it also listens for TLS."""
        self.folder, self._identity = folder, identity
        self.ports = {"udp": _free_port(socket.SOCK_DGRAM), "tcp": _free_port(socket.SOCK_STREAM)}
        folder.mkdir()
        template, tls = "|".join(f"%{field}%" for field in _FIELDS), _TLS.format(folder) if identity else ""
        config = _CONFIG.format(folder=folder, template=template, tls=tls, **self.ports)
        if identity:
            identity.save(folder / "server.crt", folder / "server.key")
            self.ports["tls"] = _free_port(socket.SOCK_STREAM)
            config += _TLS_INPUT.format(self.ports["tls"])
        (folder / "rsyslog.conf").write_text(config)

    def server(self, transport):
        return {"host": "127.0.0.1", "port": self.ports[transport], "transport": transport}

    @contextlib.contextmanager
    def running(self):
        def listens():
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", self.ports["tcp"]))

        command = [require("rsyslogd"), "-n", "-f", self.folder / "rsyslog.conf", "-iNONE"]
        with subprocess.Popen(command) as process:
            try:
                wait_until(listens)
                yield
            finally:
                process.terminate()

    def messages(self, **wanted):
        file = self.folder / "messages"
        lines = file.read_text().split("\n")[:-1] if file.exists() else ()
        found = (Message(*line.split("|", len(_FIELDS) - 1)) for line in lines)
        return [each for each in found if wanted.items() <= each._asdict().items()]
