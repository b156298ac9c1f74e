"""Change control through the API, judged by what the boxes hold."""

import asyncio
import base64
import contextlib

import pytest

from ddcos.base.errors import Refused
from ddcos.config import Commit, DataError, DatastoreId, Edit, Op, Writer, from_json
from ddcos.gnmi.errors import GnmiError
from ddcos_controller.access.tokens import Caller
from ddcos_controller.rollout.boxes import MAX_CONCURRENT, on_each
from ddcos_controller.southbound.driver import BoxRefused
from tests.agent.northbound.documents import interface
from tests.agent.running import RunningBox
from tests.controller.processes import ddcos
from tests.controller.running import (
    ALL,
    NCPS,
    TINY,
    edit_port,
    intent,
    leaf,
    mtu,
    ok,
    port_leaf,
    problem,
    running_site,
    with_mtu,
    with_ncps,
)
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")
BOTH = pytest.mark.parametrize("driver", ["netconf", "gnmi"])
MTU_1500 = {"ietf-ip:ipv4": {"mtu": 1500}}


def mtus(site):
    return [mtu(site.boxes[name]) for name in NCPS]


@BOTH
async def test_blank_boxes_come_to_forward_and_later_changes_touch_only_their_boxes(tmp_path, driver):
    async with running_site(tmp_path, applied=False, driver=driver) as site:
        order = []
        for name, box in site.boxes.items():
            box.store.listen(lambda event, name=name: isinstance(event, Commit) and order.append(name))
        first = await site.apply(TINY)
        assert order[0] == "ncf-1-1"
        assert (first["revision"], first["changed"], first["lagging"]) == (1, ALL, [])
        await site.fabric.converged()
        assert (await site.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1", count=3)).received == 3

        before = site.configurations()
        again = await site.apply(TINY)
        assert (again["revision"], again["changed"], again["state"]) == (1, [], "unchanged")
        assert all(site.configurations()[name] is before[name] for name in ALL)

        rich = intent(
            ports=[{"select": "ncp-1-2:eth36", "breakout": "2x100g", "description": "<a> & é"}],
            tenants=[{"name": "red", "ports": ["ncp-1-2:eth[1-2]"]}],
            routes=[{"prefix": "10.99.0.0/24", "via": "ncp-1-2:eth1"}],
        )
        assert (await site.apply(rich))["changed"] == ["ncp-1-2"]
        assert site.configurations()["ncp-1-1"] is before["ncp-1-1"]
        assert port_leaf(site.boxes["ncp-1-2"], "eth36/2", "description") == "<a> & é"
        await site.apply(rich | {"qos": {"profile": "moe"}})
        assert (await site.get("drift"))["ok"]

        assert ok(await site.api.post("rollback/1?force=true"))["revision"] == 4
        for name in ALL:
            assert {**site.configurations()[name], "ddcos-system:provenance": 0} == {
                **before[name],
                "ddcos-system:provenance": 0,
            }
        assert await site.states() == ["superseded"] * 3 + ["current"]
        assert not any(box.store.pending or box.store.locks for box in site.boxes.values())


@BOTH
async def test_direct_edits_survive_unless_overwritten(tmp_path, driver):
    async with running_site(tmp_path, driver=driver) as site:
        box = site.boxes["ncp-1-1"]
        users = leaf(box, "/ietf-system:system")
        await edit_port(box, "eth1", description="by hand")
        assert (await site.get("drift"))["ok"]
        await edit_port(box, "eth3", **MTU_1500)
        drift = {
            "box": "ncp-1-1",
            "hostname": "ncp-1-1",
            "path": "interfaces/interface[eth3]/ipv4/mtu",
            "actual": "1500",
            "intended": "9000",
        }
        assert (await site.get("drift"))["findings"] == [drift]

        await site.apply(intent(ports=[{"select": "ncp-1-1:eth1", "mtu": 4000}]))
        assert (mtu(box), mtu(box, "eth3")) == (4000, 1500)
        refusal = problem(await site.put_intent(with_mtu(4200)), 409)
        assert "ncp-1-1" in refusal and "eth3" in refusal and "--overwrite" in refusal
        assert mtus(site) == [4000, 9000]

        await site.apply(with_mtu(4200), overwrite=True)
        await edit_port(box, "eth3", **MTU_1500)
        assert (await site.apply(with_mtu(4200), overwrite=True))["changed"] == ["ncp-1-1"]
        assert (mtu(box, "eth3"), port_leaf(box, "eth1", "description")) == (4200, "by hand")
        assert leaf(box, "/ietf-system:system") == users

        entries = await site.get("audit")
        direct = [entry for entry in entries if entry["box"]]
        assert [
            (e["box"], e["user"], e["source"].split()[0]) for e in direct if e["source"].startswith("gnmi")
        ] == [("ncp-1-1", "admin", "gnmi")] * 3
        assert "by hand" in direct[-3]["detail"] and not any(
            e["source"].startswith("netconf") for e in direct
        )
        assert [e["result"] for e in entries if e["action"] == "apply"] == ["ok", "ok", "refused", "ok", "ok"]
        assert await site.get("audit") == entries


@BOTH
async def test_one_refusal_leaves_every_box_as_it_was(tmp_path, driver):
    async with running_site(tmp_path, driver=driver) as site:
        before, store = site.configurations(), site.boxes["ncp-1-2"].store
        operator = Writer(user="admin", protocol="netconf", session=store.new_session())
        await store.lock(DatastoreId.RUNNING, operator)
        refusal = problem(await site.put_intent(with_mtu(4200)), 409)
        assert "ncp-1-2" in refusal and "lock" in refusal
        assert site.configurations() == before
        await store.end_session(operator.session)

        commit = site.replica.boxes.driver.commit

        async def fail_late(box, timer):
            if box == "ncp-1-2":
                await eventually(lambda: mtus(site)[0] == 4200)
                await store.lock(DatastoreId.RUNNING, operator)
            await commit(box, timer)

        site.replica.boxes.driver.commit = fail_late
        refusal = problem(await site.put_intent(with_mtu(4200)), 409)
        assert "reverted" in refusal and "ncp-1-2" in refusal
        await store.end_session(operator.session)
        assert site.configurations() == before
        assert (await site.states())[-1] == "reverted"
        assert not any(box.store.pending or box.store.locks for box in site.boxes.values())


async def test_failed_health_check_reverts_all_and_says_why(tmp_path):
    async with running_site(tmp_path, health_patience_s=0) as site:
        seen = []

        async def baseline(trial):
            seen.append((mtus(site), list(trial.boxes)))

            async def check():
                seen.append(mtus(site))
                return ["ncp-1-2: fab1 went down"]

            return check

        site.replica.health_checks[:] = [baseline]
        assert "ncp-1-2: fab1 went down" in problem(await site.put_intent(with_mtu(4200)), 409)
        assert seen == [([9000, 9000], NCPS), [4200, 4200]] and mtus(site) == [9000, 9000]
        assert "fab1 went down" in (await site.get("history"))[-1]["reason"]


async def test_links_lost_during_a_change_revert_it(tmp_path):
    async with running_site(tmp_path, health_patience_s=0) as site:

        async def streaming():
            status = await site.get("status")
            return status["links_up"] == status["links_total"]

        def miscabled():
            return site.replica.telemetry.view.live["ncp-1-1"].links["fab1"].state == "miscabled"

        async def commit_and_miscable(box, timer, commit=site.replica.boxes.driver.commit):
            await commit(box, timer)
            if box == "ncp-1-2":
                site.rack.swap("ncp-1-1:fab1", "ncp-1-2:fab1")
                await eventually(miscabled)

        await eventually(streaming)
        site.replica.boxes.driver.commit = commit_and_miscable
        assert "was in service and is now miscabled" in problem(await site.put_intent(with_mtu(4200)), 409)
        assert mtus(site) == [9000, 9000] and await site.states() == ["current", "reverted"]


async def test_step_on_many_boxes_runs_on_a_bounded_number_at_a_time():
    running = set()

    async def step(box):
        running.add(box)
        await asyncio.sleep(0)
        together = len(running)
        running.remove(box)
        return together

    seen, _ = await on_each([f"ncp-1-{n}" for n in range(200)], step)
    assert len(seen) == 200 and max(seen.values()) == MAX_CONCURRENT


async def accepted(write):
    """A box refuses other writers until it has seen the committer's session end."""
    with contextlib.suppress(DataError):
        await write
        return True


async def test_operator_confirms_cancels_or_lets_time_run_out(tmp_path):
    async with running_site(tmp_path) as site:
        assert "no revision waits" in problem(await site.api.post("confirm"), 409)
        assert (await site.apply(with_mtu(4200), confirm_s=600))["state"] == "pending"
        assert mtus(site) == [4200, 4200]
        assert "ddcos confirm" in problem(await site.put_intent(with_mtu(5000)), 409)
        await site.stop()
        await site.start()
        locked, edited = (site.boxes[name] for name in NCPS)
        operator = Writer("operator", "netconf", session=999)
        await locked.store.lock(DatastoreId.CANDIDATE, operator)
        unfinished = Edit(
            Op.MERGE, (), from_json(edited.store.schema.root, interface("eth1", description="x"))
        )
        await eventually(lambda: accepted(edited.store.edit(DatastoreId.CANDIDATE, [unfinished], operator)))
        confirmed = ok(await site.api.post("confirm"))
        assert (confirmed["state"], confirmed["lagging"]) == ("applied", [])
        assert not any(box.store.pending for box in site.boxes.values())
        assert port_leaf(edited, "eth1", "description") is None and edited.store.candidate_dirty
        await locked.store.unlock(DatastoreId.CANDIDATE, operator)
        await edited.store.discard(operator)

        await site.apply(with_mtu(5000), confirm_s=600)
        assert ok(await site.api.post("confirm", params={"cancel": True}))["state"] == "reverted"
        assert mtus(site) == [4200, 4200]

        await site.put_intent(with_mtu(6000), confirm_s=1)
        await site.settled()
        assert mtus(site) == [4200, 4200]
        assert await site.states() == ["superseded", "current", "reverted", "reverted"]


@BOTH
async def test_unreachable_box_stops_a_change_or_catches_up_on_its_return(tmp_path, driver):
    async with running_site(tmp_path, driver=driver) as site:
        away = site.boxes["ncp-1-2"]
        await away.stop()
        refusal = problem(await site.put_intent(with_mtu(4200)), 409)
        assert "ncp-1-2" in refusal and "--allow-unreachable" in refusal and mtus(site)[0] == 9000

        described = intent(ports=[{"select": "ncp-1-[1-2]:eth2", "description": "gone again"}])
        await site.apply(described, allow_unreachable=True)
        assert (await site.apply(with_mtu(4200), allow_unreachable=True))["lagging"] == ["ncp-1-2"]
        assert (await site.get("rollout"))["lagging"] == {"ncp-1-2": 1}
        status = await ddcos("status", DDCOS_URL=site.url, DDCOS_TOKEN=site.token)
        assert "1 behind: ncp-1-2 (revision 1)" in status.stdout
        await away.start()
        await site.settled()
        assert mtus(site) == [4200, 4200] and (await site.get("drift"))["ok"]
        assert port_leaf(away, "eth2", "description") is None


async def test_replaced_box_is_configured_once_it_is_in_the_inventory(tmp_path):
    async with running_site(tmp_path) as site:
        old = site.boxes["ncf-1-1"]
        await old.stop()
        site.rack.replace_box("ncf-1-1", "NEW-1")
        new = RunningBox(tmp_path / "spare", site.rack, "ncf-1-1")
        await new.start()
        site.boxes["ncf-1-1"] = new
        try:
            ok(await site.api.put("boxes/ncf-1-1", json=new.inventory))
            await eventually(lambda: leaf(new, "/ddcos-fabric:fabric") == leaf(old, "/ddcos-fabric:fabric"))
            await site.settled()
            await site.fabric.converged()
            assert (await site.rack.ping("ncp-1-1:eth1", "ncp-1-2:eth1")).received == 1
            assert await site.states() == ["current"]
        finally:
            await new.stop()


@BOTH
async def test_boxes_join_and_are_withdrawn_but_the_id_plan_stays(tmp_path, driver):
    async with running_site(tmp_path, with_ncps(1), hardware=TINY, driver=driver) as site:
        assert (await site.apply(TINY))["changed"] == ["ncp-1-2", "ncf-1-1"]
        recabled = intent()
        recabled["topology"]["ncp"]["links-per-ncf"] = 4
        assert "links-per-ncf" in problem(await site.put_intent(recabled), 409)
        assert "not in the inventory" in problem(await site.put_intent(with_ncps(3)), 409)

        await site.apply(with_ncps(1))
        assert leaf(site.boxes["ncp-1-2"], "/ddcos-fabric:fabric") is None
        await site.apply(TINY)
        assert mtus(site) == [9000, 9000]
        await site.boxes["ncp-1-2"].stop()
        assert (await site.apply(with_ncps(1)))["lagging"] == ["ncp-1-2"]
        await site.boxes["ncp-1-2"].start()


async def test_dry_run_asks_the_boxes_and_changes_nothing(tmp_path):
    async with running_site(tmp_path) as site:
        before = site.configurations()
        outcome = await site.apply(with_mtu(4200), dry_run=True)
        assert (outcome["state"], outcome["changed"], outcome["revision"]) == ("dry-run", NCPS, 1)
        assert outcome["changes"] and site.configurations() == before and await site.states() == ["current"]

        async def refuse(box, _changes):
            raise BoxRefused(box, "table full")

        site.replica.boxes.driver.stage = refuse
        assert "ncp-1-[1-2]: table full" in problem(await site.put_intent(with_mtu(4200), dry_run=True), 409)


async def test_key_rotates_in_steps_that_peers_accept_and_is_never_shown(tmp_path):
    async with running_site(tmp_path) as site:
        steps = []

        def keys():
            fabric = leaf(site.boxes["ncp-1-1"], "/ddcos-fabric:fabric")
            return [entry["secret"] for entry in fabric["key"].values()], fabric["key"][
                fabric["signing-key"],
            ]["secret"]

        async def watch(_trial):
            async def check():
                steps.append(keys())
                return []

            return check

        (old,), _ = keys()
        site.replica.health_checks.append(watch)
        ok(await site.api.post("keys/rotate"))
        (new,), _ = keys()
        assert new != old and steps == [([old, new], old), ([old, new], new), ([new], new)]
        assert ok(await site.api.post("rollback/1"))["state"] == "unchanged"

        tampered = base64.b64encode(b"x" * 32).decode()
        await site.boxes["ncp-1-1"].merge(
            {"ddcos-fabric:fabric": {"key": [{"id": n, "secret": tampered} for n in (2, 7)]}}
        )
        pages = [
            (await site.api.get(path)).text
            for path in ("drift", "audit", "history", "intent", "jobs", "boxes")
        ]
        assert "(secret)" in pages[0]
        assert not any(
            secret in page for page in pages for secret in (old, new, tampered, RunningBox.password)
        )
        await site.apply(TINY, overwrite=True)
        assert keys() == ([new], new)


async def test_two_edits_cannot_both_pass_one_check(tmp_path):
    async with running_site(tmp_path) as site:
        calls = []

        def drain(end):
            async def change(current):
                calls.append(end)
                if len(calls) == 1:  # another replica's operator gets in between the check and the edit
                    await site.apply(intent(drained=["ncp-1-1:fab1"]))
                if current.intent.drained:
                    raise Refused("below the floor")
                return current.document | {"drained": [end]}

            return site.replica.changes.edit(Caller("test"), f"drain {end}", change)

        with pytest.raises(Refused, match="below the floor"):
            await drain("ncp-1-1:fab2")
        assert len(calls) == 2


async def test_small_edits_need_one_call_and_do_not_lose_each_other(tmp_path):
    cabled = intent(ports=[{"select": "ncp-1-2:eth[1-2]", "host": "gpu-[001-002]:nic0"}])
    async with running_site(tmp_path, cabled) as site:
        api, box = site.api, site.boxes["ncp-1-1"]
        replies = await asyncio.gather(
            api.put("tenants/red", json={"ports": ["ncp-1-1:eth[1-2]"], "hosts": ["gpu-002"]}),
            api.patch("ports/ncp-1-1:eth5", json={"speed": "100G", "mtu": "4000"}),
            api.put("routes/10.99.0.0/24", json={"via": "ncp-1-1:eth9"}),
        )
        assert sorted(ok(reply)["revision"] for reply in replies) == [2, 3, 4]
        assert (
            port_leaf(site.boxes["ncp-1-2"], "eth2", "ddcos-tenant:tenant") == "red"
            and mtu(box, "eth5") == 4000
        )
        assert "overlap" in problem(await api.put("tenants/blue", json={"ports": ["ncp-1-1:eth2"]}), 409)
        assert "eth99" in problem(await api.patch("ports/ncp-1-1:eth99", json={"mtu": 4000}), 400)
        assert "colour" in problem(await api.patch("ports/ncp-1-1:eth1", json={"colour": "red"}), 422)
        problem(await api.patch("ports/ncp-1-1:eth1", json={"mtu": 4000}, headers={"If-Match": '"1"'}), 412)

        ok(await api.put("routes/10.99.0.0/24", json={"via": "ncp-1-1:eth1"}))
        ok(await api.put("routes/10.99.0.0/24", json={"via": "ncp-1-1:eth8"}))
        assert [route["via"] for route in await site.get("routes")] == [["ncp-1-1:eth8"], ["ncp-1-1:eth1"]]
        ok(await api.delete("tenants/red"))
        ok(await api.delete("routes/10.99.0.0/24"))
        ok(await api.patch("ports/ncp-1-1:eth5", json={"speed": None, "mtu": None}))
        problem(await api.delete("tenants/red"), 404)
        assert (await site.apply(cabled))["state"] == "unchanged"


async def test_election_id_does_not_keep_a_direct_edit_out_of_the_audit(tmp_path):
    async with running_site(tmp_path) as site, site.boxes["ncp-1-1"].gnmi() as client:
        edit = [("/interfaces/interface[name=eth1]/description", "mine")]
        with pytest.raises(GnmiError, match="epoch"):
            await client.set(update=edit, election_id=1)
        await client.set(update=edit, election_id=2**62)
        refused, made = await site.get("audit", box="ncp-1-1")
        assert (refused["result"], made["result"]) == ("refused", "ok") and "mine" in made["detail"]


async def test_if_match_lets_only_one_of_two_operators_through(tmp_path):
    async with running_site(tmp_path) as site:
        headers = {"If-Match": (await site.api.get("intent")).headers["ETag"]}
        replies = await asyncio.gather(*(site.put_intent(with_mtu(size), headers) for size in (4000, 5000)))
        assert sorted(reply.status_code for reply in replies) == [200, 412]
        winner = next(reply for reply in replies if reply.status_code == 200)
        current = await site.api.get("intent")
        assert current.headers["ETag"] == winner.headers["ETag"]
        assert mtus(site) == [current.json()["hosts"]["mtu"]] * 2


@BOTH
async def test_breakout_replaces_a_blank_boxs_port_and_withdrawal_puts_it_back(tmp_path, driver):
    broken_out = intent(ports=[{"select": "ncp-1-2:eth33", "breakout": "2x100g"}])
    async with running_site(tmp_path, broken_out, applied=False, driver=driver) as site:
        box = site.boxes["ncp-1-2"]
        factory = leaf(box, "/ietf-interfaces:interfaces")
        await site.apply(broken_out)
        assert (mtu(box, "eth33/2"), port_leaf(box, "eth33", "name")) == (9000, None)
        await site.apply(with_ncps(1))
        assert leaf(box, "/ietf-interfaces:interfaces") == factory
