"""The oracle judges the agents, so it is itself checked against cases worked out by hand."""

from ddcos.platform.ids import Role, Slot
from ddcos_lab.chaos.oracle import Oracle


def ncp(pod, number):
    return Slot(Role.NCP, pod, number)


def ncf(pod, number):
    return Slot(Role.NCF, pod, number)


def first_stage(pod, ncps, ncfs, parallel):
    return [
        ((ncp(pod, n + 1), f * parallel + j), (ncf(pod, f + 1), n * parallel + j))
        for n in range(ncps)
        for f in range(ncfs)
        for j in range(parallel)
    ]


def without(cables, box, links):
    return {cable for cable in cables if not any(end[0] == box and end[1] in links for end in cable)}


def test_a_healthy_ncp_sprays_over_every_link_and_has_no_entry_for_itself():
    cables = first_stage(1, 3, 2, 2)
    tables = Oracle(cables).tables(set(cables))
    assert tables[ncp(1, 1)] == {ncp(1, 2): {0, 1, 2, 3}, ncp(1, 3): {0, 1, 2, 3}}
    assert tables[ncf(1, 2)][ncp(1, 3)] == {4, 5}


def test_an_ncf_grants_only_what_it_can_deliver():
    cables = first_stage(1, 4, 2, 20)
    left = without(cables, ncp(1, 1), range(8))
    assert Oracle(cables).tables(left)[ncp(1, 2)][ncp(1, 1)] == {*range(12), *range(20, 40)}
    assert Oracle(cables).tables(left, balanced=False)[ncp(1, 2)][ncp(1, 1)] == set(range(40))


def test_ncps_that_share_no_ncf_do_not_reach_each_other():
    cables = first_stage(1, 3, 2, 1)
    tables = Oracle(cables).tables(without(without(cables, ncp(1, 1), {0}), ncp(1, 2), {1}))
    assert tables[ncp(1, 1)] == {ncp(1, 3): {1}}


def two_pods():
    spine = Slot(Role.SPINE, 1, 1)
    uplinks = [((ncf(pod, 1), 2 + j), (spine, 2 * (pod - 1) + j)) for pod in (1, 2) for j in range(2)]
    return first_stage(1, 2, 1, 1) + first_stage(2, 2, 1, 1) + uplinks


def test_a_link_that_is_not_granted_is_still_a_last_resort():
    cables = two_pods()
    tables = Oracle(cables).tables(without(cables, ncf(1, 1), {2}))
    assert tables[ncp(1, 1)][ncp(2, 1)] == tables[ncp(1, 2)][ncp(2, 1)] == {0}
    assert tables[ncf(2, 1)][ncp(1, 1)] == {2}


def test_a_pod_never_reaches_its_own_ncp_through_a_spine():
    cables = two_pods()
    tables = Oracle(cables).tables(without(cables, ncp(1, 1), {0}))
    assert ncp(1, 1) not in tables[ncf(1, 1)]
