"""Login servers as `ietf-system` and `ddcos-login` hold them."""

from collections.abc import Iterator

from ddcos.config import Tree, revealed
from ddcos.security.central.radius import RadiusServer
from ddcos.security.central.servers import LoginServer
from ddcos.security.central.tacacs import TacacsServer


def configured_servers(system: Tree) -> Iterator[LoginServer]:
    """In the order in which they are asked. The defaults are the models'."""
    radius, tacacs = system.get("radius", {}), system.get("ddcos-login:tacacs", {})
    options = radius.get("options", {})
    for entry in radius.get("server", {}).values():
        udp, patience = entry["udp"], (options.get("timeout", 5), options.get("attempts", 2))
        port = udp.get("authentication-port", 1812)
        yield RadiusServer(udp["address"], port, revealed(udp["shared-secret"]).encode(), *patience)
    for entry in tacacs.get("server", {}).values():
        secret = revealed(entry["shared-secret"]).encode()
        yield TacacsServer(entry["address"], entry.get("port", 49), secret, tacacs.get("timeout", 5), 1)
