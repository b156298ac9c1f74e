"""The YANG modules and features that a box implements, for agent and controller alike."""

from functools import cache

from ddcos.config import Schema, load_schema
from ddcos.config.schema.kept import kept_schema

MODULES: dict[str, tuple[str, ...]] = {
    "ddcos-alarms": (),
    "ddcos-bgp": (),
    "ddcos-bgp-state": (),
    "ddcos-chip": (),
    "ddcos-deviations": (),
    "ddcos-fabric": (),
    "ddcos-login": (),
    "ddcos-log": (),
    "ddcos-optics": (),
    "ddcos-port": (),
    "ddcos-qos": (),
    "ddcos-software": (),
    "ddcos-rib": (),
    "ddcos-system": (),
    "ddcos-tenant": (),
    "iana-crypt-hash": ("crypt-hash-md5", "crypt-hash-sha-256", "crypt-hash-sha-512"),
    "iana-hardware": (),
    "iana-if-type": (),
    "ietf-datastores": (),
    "ietf-hardware": ("hardware-sensor", "hardware-state"),
    "ietf-interfaces": ("if-mib",),
    "ietf-ip": (),
    "ietf-ipv4-unicast-routing": (),
    "ietf-ipv6-unicast-routing": (),
    "ietf-netconf": (
        "candidate",
        "confirmed-commit",
        "rollback-on-error",
        "validate",
        "writable-running",
        "xpath",
    ),
    "ietf-netconf-monitoring": (),
    "ietf-netconf-notifications": (),
    "ietf-netconf-with-defaults": (),
    "ietf-routing": (),
    "ietf-system": ("authentication", "local-users", "ntp", "ntp-udp-port", "radius"),
    "ietf-yang-library": (),
    "nc-notifications": (),
}
"""Each module, with those of its features that are on."""


HOST_PORT_TYPE = "iana-if-type:ethernetCsmacd"
FABRIC_PORT_TYPE = "ddcos-fabric:fabric-port"


@cache
def box_schema() -> Schema:
    """Loaded once for the process, however many boxes it runs."""
    return kept_schema(MODULES, lambda: load_schema(MODULES, features=MODULES))
