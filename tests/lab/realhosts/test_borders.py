"""Real FRR and GoBGP as the fabric's border routers, on chips that learn, with the controller stopped."""

import yaml

from benchmarks.routing import edges
from tests.lab.direct import direct_lab
from tests.lab.realhosts.programs import require_namespaces
from tests.support import require, wait_until

WIDE_MARGIN_S = 5
"""The benchmark holds the loss to a second."""


def test_a_ping_through_two_real_borders_outlasts_restarts_a_drain_and_a_power_cut(tmp_path):
    require_namespaces()
    for program in ("bird", "/usr/lib/frr/bgpd", "vtysh", "gobgpd", "ping"):
        require(program)
    intent = tmp_path / "border.yaml"
    intent.write_text(yaml.safe_dump(edges.INTENT))
    with direct_lab(tmp_path / "lab", intent, "--learning-chips") as lab, edges.real_borders(lab) as borders:
        for verb in ("stop", "start"):
            lab.ddcos("lab", verb, "agent", "ncp-1-[1-2]")
        lab.ddcos("lab", "wait")
        assert borders.lost() == 0

        lab.ddcos("drain", "ncp-1-1", "--direct", "--force")
        assert (borders.lost(), borders.hears_the_pool()) == (0, (False, True))
        lab.ddcos("undrain", "ncp-1-1", "--direct")
        borders.await_first()
        assert borders.lost() == 0

        lab.ddcos("lab", "power", "off", "ncp-1-2")
        assert 0 < borders.lost() < WIDE_MARGIN_S / edges.PING_S
        assert sorted(each.name() == "bird" for each in edges.bird_processes(lab)) == [False, True]
    wait_until(lambda: not edges.bird_processes(lab))
