"""A small fabric with four servers of two NICs, one rail to an NCP."""

from tests.controller.running import plan

INTENT = {
    "name": "servers",
    "topology": {
        "ncp": {"platform": "ncp-36x200g", "per-pod": 3, "links-per-ncf": 4},
        "ncf": {"platform": "ncf-96x200g", "per-pod": 2},
    },
    "hosts": {"ipv4-pool": "10.64.0.0/14"},
    "ports": [
        {"select": "ncp-1-1:eth[1-4]", "host": "gpu-[001-004]:nic0"},
        {"select": "ncp-1-2:eth[1-4]", "host": "gpu-[001-004]:nic1"},
    ],
}
SERVERS = plan(INTENT)
