"""A real FreeRADIUS on loopback.

with freeradius(tmp_path) as port:     # knows SECRET, and USERS, whose password is PASSWORD
"""

import contextlib
import socket
import subprocess

from tests.support import require, wait_until

SECRET = "a shared sécret"
PASSWORD = "known only to the sérver"
USERS = {
    "alice": "Service-Type = Administrative-User",
    "bob": "Service-Type = NAS-Prompt-User",
    "plain": "",
    "cisco": 'Service-Type = NAS-Prompt-User, Cisco-AVPair = "shell:priv-lvl=15"',
    "level15": "Management-Privilege-Level = 15",
    "level7": "Service-Type = Administrative-User, Management-Privilege-Level = 7",
    "dialup": "Service-Type = Framed-User",
}
_CONFIG = """
libdir = /usr/lib/freeradius
confdir = {folder}
pidfile = {folder}/pid
security {{
    reject_delay = 0
}}
client box {{
    ipaddr = 127.0.0.1
    secret = "{secret}"
    require_message_authenticator = yes
}}
modules {{
    files {{
        filename = {folder}/users
    }}
    pap {{
    }}
}}
server default {{
    listen {{
        type = auth
        ipaddr = 127.0.0.1
        port = {port}
    }}
    authorize {{
        files
        pap
    }}
    authenticate {{
        pap
    }}
}}
"""


@contextlib.contextmanager
def freeradius(folder, users=USERS):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    entries = (f'{name} Cleartext-Password := "{PASSWORD}"\n\t{reply}\n\n' for name, reply in users.items())
    (folder / "users").write_text("".join(entries))
    (folder / "radiusd.conf").write_text(_CONFIG.format(folder=folder, secret=SECRET, port=port))
    log = folder / "radiusd.log"
    command = [require("freeradius"), "-f", "-d", folder, "-l", "stdout"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            wait_until(lambda: server.poll() is not None or "Ready to process" in log.read_text())
            assert server.poll() is None, log.read_text()
            yield port
        finally:
            server.kill()
