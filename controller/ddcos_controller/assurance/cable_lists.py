"""Checks the cabling against a site's list, and moves no plug on the word of what the list left unsure."""

from dataclasses import replace

from ddcos.base.wording import some
from ddcos.fabric.cabling.cables import CableList
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.plan.places import HostName
from ddcos.fabric.plan.planner import Fabric
from ddcos.views.reading import Answers
from ddcos.views.state import BoxState
from ddcos_controller.assurance.cabling import CableCheck, CableFinding, check_cables


def check_list(plan: Fabric, wanted: CableList, read: Answers[BoxState]) -> CableCheck:
    check = check_cables(plan, wanted, read)
    ports = {str(port): port for port in wanted.hosts}
    doubted = {
        end: None
        for finding in check.findings
        for end in finding.ends
        if end in ports and _is_doubtful(plan, wanted, ports[end], finding)
    }
    if doubted:
        hosts = {port: host for port, host in wanted.hosts.items() if str(port) not in doubted}
        check = check_cables(plan, replace(wanted, hosts=hosts), read)
        check.hosts.total += len(doubted)
        check.hosts.unknown += len(doubted)
        check.unknown += doubted
        check.warnings.append(
            f"the host heard at {some(list(doubted))} is not the one that the list seems to give, but a"
            " panel, a fan-out cable or another name for the NIC may explain it; name it in the intent"
        )
    check.warnings += wanted.notes
    return check


def _is_doubtful(plan: Fabric, wanted: CableList, port: Endpoint, finding: CableFinding) -> bool:
    if finding.kind not in ("exchange", "remove"):
        return False
    if port in wanted.inferred:
        return True
    # The right server under another NIC's name: the list and the server may name one NIC differently.
    listed, planned = wanted.hosts[port], plan.host_ports(port.box)[port.port].host
    heard = (HostName.parse(end) for end in finding.ends)
    return listed != planned and any(map(HostName.parse(listed).is_on, heard))
