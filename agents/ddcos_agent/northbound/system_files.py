"""The box's time and name servers, as the files that chrony and the resolver read.

The agent has no privilege, and writes only in its own folder. On a real box `deploy/systemd/apply-system.sh`
puts the files in place. Nothing does that in a lab, which so leaves its machine alone.
"""

import logging

from ddcos.config import Tree
from ddcos_agent.folder import StateFolder
from ddcos_agent.northbound.configuration.hostname import SYSTEM

log = logging.getLogger(__name__)


def chrony_sources(ntp: Tree) -> list[str]:
    """chrony.conf(5): a file in a `sourcedir`."""
    lines = []
    for server in ntp.get("server", {}).values() if ntp.get("enabled", True) else ():
        words = [server.get("association-type", "server"), server["udp"]["address"]]
        words += [flag for flag in ("iburst", "prefer") if server.get(flag)]
        words += ["port", str(server["udp"]["port"])] if "port" in server["udp"] else []
        lines.append(" ".join(words))
    return lines


def resolv_conf(resolver: Tree) -> list[str]:
    """resolv.conf(5). Without a server there is no file, since it would replace the one that has some."""
    lines = [f"nameserver {each['udp-and-tcp']['address']}" for each in resolver.get("server", {}).values()]
    if lines and (domains := resolver.get("search")):
        lines.append(f"search {' '.join(domains)}")
    if lines and (options := resolver.get("options")):
        lines.append(f"options {' '.join(f'{name}:{value}' for name, value in options.items())}")
    return lines


class SystemFiles:
    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._written: Tree | None = None
        self._problem = ""

    def follow(self, running: Tree) -> None:
        """After each commit, and now and then, so that a full disk only delays it."""
        system = running.get(SYSTEM, {})
        if system == self._written:
            return
        try:
            self._write("chrony.sources", chrony_sources(system.get("ntp", {})))
            self._write("resolv.conf", resolv_conf(system.get("dns-resolver", {})))
        except OSError as error:
            if str(error) != self._problem:
                log.warning("cannot write the time and name servers: %s", error)
            self._problem = str(error)
        else:
            self._written, self._problem = system, ""

    def _write(self, name: str, lines: list[str]) -> None:
        file, content = self._folder.path / name, "".join(f"{line}\n" for line in lines).encode()
        if not content:
            file.unlink(missing_ok=True)
        elif not file.exists() or file.read_bytes() != content:
            self._folder.write(file, content)
