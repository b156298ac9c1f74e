import itertools
import random

import pytest

from ddcos.base.errors import BadInput
from ddcos.fabric.cabling.cables import planned_cables
from ddcos.fabric.cabling.export import export_cables
from ddcos.fabric.cabling.formats import Format
from ddcos.fabric.cabling.reading import read_cables
from ddcos.fabric.cabling.repair import Plugs, repair
from ddcos.fabric.intent.selectors import Endpoint
from ddcos.fabric.loader import parse_fabric

INTENT = r"""
name: cabled
topology:
  pods: 2
  ncp: {platform: ncp-36x200g, per-pod: 2, links-per-ncf: 2}
  ncf: {platform: ncf-96x200g, per-pod: 2}
  spine: {platform: ncf-96x200g, per-plane: 1}
hosts: {ipv4-pool: 10.64.0.0/14}
ports:
  - {select: "ncp-1-1:eth[1-2]", host: "gpu-00[1-2]:nic0"}
  - {select: "ncp-1-2:eth1", breakout: 2x100g}
  - {select: "ncp-1-2:eth1/2", host: '=cmd|"x" \ --:@nic'}
"""
FABRIC = parse_fabric(INTENT)
ONE = [(Endpoint("ncp-1-1", "fab1"), Endpoint("ncf-1-1", "fab1"))]


def read(text):
    return read_cables(text.encode(), "list", FABRIC)


@pytest.mark.parametrize("chosen", [Format.CSV, Format.XLSX, Format.DOT])
def test_every_export_reads_back_as_the_plan(chosen):
    assert read_cables(export_cables(FABRIC, chosen).data, "list", FABRIC) == planned_cables(FABRIC)


@pytest.mark.parametrize(
    "text",
    [
        "ID,Label,Termination A,Termination B,Device A,Device B,Rack A,Rack B,Status,Type\n"
        "7,,fab1 (left),fab1,NCF-1-1,ncp-1-1,R1,R2,Connected,MMF\n"
        "8,,PSU1,Outlet 4,ncp-1-1,pdu-1,R1,R1,Connected,Power\n"
        "9,,xe-0/0/1,eth0,core-1,db-1,R1,R1,Connected,\n"
        "10,,fab1,fab1,ncp-9-1,ncf-9-1,R1,R1,Planned,\n",
        "Cables from hall A to hall B\nTermination A, Termination B, Device A, Device B\n"
        "fab1, fab1, ncp-1-1, ncf-1-1\n",
        "ID;Side A;Termination A;Side B;Termination B\n7;ncp-1-1;fab1;ncf-1-1;fab1\n",
        "from,to\nncp-1-1:fab1,ncf-1-1:fab1\nncf-1-1:fab1,ncp-1-1:fab1\n",
        '// site\ngraph G { "ncp-1-1":"fab1" -- "ncf-1-1":"fab1"; }',
        'strict graph "a b" {\n graph [hostidtype="hostname", label="x -- y"];\n node [shape=box]\n'
        ' /* "a":"b" -- "c":"d" */\n ncp-1-1:fab1--ncf-1-1:fab1 [color=red]\n'
        ' "ncp-1-1":"eth0" -- "oob":"swp1"\n}',
    ],
)
def test_lists_that_sites_keep_are_read(text):
    assert read(text).fabric == ONE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nncp-1-1:fab1,ncf-1-1:fab1\nncp-1-9:fab1,ncf-1-1:fab2", "list:3: there is no box 'ncp-1-9'"),
        ("a,b\nncp-1-1:fab41,ncf-1-1:fab1", "list:2: ncp-1-1 has no fabric port 'fab41'"),
        ("a,b\nncp-1-1:fab1,ncf-1-1:fab1\nncp-1-1:fab2,ncf-1-1:fab1", r"list:3: .* already goes to .*list:2"),
        ("a,b\nncp-1-1:eth1,ncf-1-1:fab1", "list:2: no cable can join"),
        ('a,b\n"ncp-1-1:fab1\nleft",ncf-1-1:fab1', "list:2: ncp-1-1 has no port 'fab1.nleft'"),
        ("a,b\nncp-1-1:et1,gpu-001:nic0", "list:2: ncp-1-1 has no port 'et1'"),
        ("a,b\nncp1-1:fab1,ncf1-1:fab1", "list:2: there is no box 'ncp1-1'"),
        ("a,b\nncp-1-1:fab1,", "list:2: an end lacks"),
        ("a_box,a_port,b_box,b_port\n,eth1,gpu-001,nic0", "list:2: an end lacks"),
        ("ID,Termination A,Termination B\n1,fab1,fab1", "add the columns Device A and Device B"),
        ("a,b\ncore:1,db:2", "lists no cable of this fabric"),
        ('graph G {\n"ncp-1-1":"fab1" -- ;\n}', "list:2: an edge is incomplete"),
        ('graph G {\n\n"ncp-1-1" -- "ncf-1-1";\n}', "list:3: an end lacks"),
        ('graph G {\n"ncp-1-1":"fab1" -- "ncf-1-1":"fab1";\n', "may be cut short"),
    ],
)
def test_a_bad_row_is_named(text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


def after(cables, action, one, other):
    """What hands do, on a set of cables."""
    if action == "exchange":
        return frozenset(frozenset({one: other, other: one}.get(end, end) for end in each) for each in cables)
    pair = frozenset((one, other))
    if action == "remove":
        return cables - {pair} if pair in cables else None
    return None if any(pair & each for each in cables) else cables | {pair}


def test_fixes_are_right_and_no_shorter_list_exists():
    ports = [Endpoint(box, f"fab{n}") for box in ("ncp-1-1", "ncf-1-1") for n in (1, 2, 3, 4)]
    wanted = list(zip(ports[:3], ports[4:7], strict=True))
    goal = frozenset(map(frozenset, wanted))
    moves = list(itertools.product(("exchange", "remove", "connect"), itertools.combinations(ports, 2)))
    distances, frontier = {goal: 0}, [goal]
    for cables in frontier:  # every step can be undone by one step, so search outwards from the goal
        for action, pair in moves:
            if (reached := after(cables, action, *pair)) is not None and reached not in distances:
                distances[reached] = distances[cables] + 1
                frontier.append(reached)
    spare = frozenset((ports[3], ports[7]))
    assert len(distances) == 764
    for cables, distance in distances.items():
        plugs = Plugs()
        for pair in random.Random(len(cables)).sample(sorted(map(sorted, cables)), len(cables)):
            plugs.join(*pair)
        steps, left_alone = repair(wanted, plugs).steps, spare in cables
        for step in steps:
            cables = after(cables, step.action, *map(Endpoint.parse, step.ends))
        assert cables == (goal | {spare} if left_alone else goal)
        assert len(steps) == distance - left_alone


def test_an_exchange_stays_within_one_box_where_it_can():
    def end(text):
        return Endpoint.parse(text)

    wanted = [(end("ncp-1-1:fab1"), end("ncf-1-1:fab1")), (end("ncp-1-2:fab1"), end("ncf-1-1:fab2"))]
    plugs = Plugs()
    plugs.join(wanted[0][0], wanted[1][1])
    plugs.join(wanted[1][0], wanted[0][1])
    assert [step.fix for step in repair(wanted, plugs).steps] == ["exchange ncf-1-1:fab1 and ncf-1-1:fab2"]
