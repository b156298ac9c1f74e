"""An NCP's `/ietf-routing:routing/ddcos-bgp:bgp`."""

from typing import Any

from ddcos.fabric.plan.bgp import BoxBgp
from ddcos_controller.intent.secrets import Secrets

BGP = "ddcos-bgp:bgp"


def bgp(planned: BoxBgp, secrets: Secrets) -> dict[str, Any]:
    peers = [
        {
            "port": each.port,
            "address": each.address,
            "asn": each.asn,
            "import": list(each.imports),
            "announce": list(each.announces),
            "protected": list(each.protected),
            "max-prefixes": each.max_prefixes,
            "secret": each.secret and secrets[each.secret].leaf,
            "bfd": each.bfd,
        }
        for each in planned.sessions
    ]
    set_leaves = [{name: value for name, value in peer.items() if value} for peer in peers]
    return {"asn": planned.asn, "protected": list(planned.protected), "peer": set_leaves}
