"""Whatever decides who reaches whom is managed, however a box came to differ."""

import asyncio
import contextlib
import itertools
import random

import pytest

from ddcos.config import DatastoreId, Edit, Op, Writer, from_json
from tests.agent.northbound.documents import interface
from tests.controller.running import (
    TINY,
    edit_port,
    intent,
    leaf,
    ok,
    port_leaf,
    problem,
    restored_controller,
    running_site,
)
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("slow_sampling")
BOTH = pytest.mark.parametrize("driver", ["netconf", "gnmi"])
TENANT = "ddcos-tenant:tenant"


async def put_in_tenant(site, port, tenant):
    """Directly on the box."""
    box, _, name = port.partition(":")
    if tenant is None:
        return await site.boxes[box].merge(
            {}, [f"/ietf-interfaces:interfaces/interface[name='{name}']/{TENANT}"]
        )
    declared = {"ddcos-tenant:tenants": {"tenant": [{"name": tenant}]}}
    await site.boxes[box].merge(declared | interface(name, **{TENANT: tenant}))


def found(findings):
    return {(each["box"], each["path"], each["actual"], each["intended"]) for each in findings}


@BOTH
async def test_tenant_made_after_the_backup_is_reported_kept_apart_and_overwritten(tmp_path, driver):
    async with running_site(tmp_path, driver=driver) as old:
        backup = await old.backup()
        ok(await old.put_tenant("job8", "ncp-1-1:eth[5-6]"))
        ok(await old.api.put("routes/0.0.0.0/0", json={"via": "ncp-1-1:eth5"}))
        ok(await old.api.patch("ports/ncp-1-1:eth36", json={"breakout": "2x100g"}))
        async with restored_controller(tmp_path / "new", old, backup) as site:
            assert found(site.restored["drift"]) == found((await site.get("drift"))["findings"])
            assert found(site.restored["drift"]) >= {
                ("ncp-1-1", "interfaces/interface[eth5]/tenant", "job8", None),
                ("ncp-1-1", "interfaces/interface[eth36/1]", "present", None),
                ("ncp-1-1", "tenants/tenant[job8]", "present", None),
                (
                    "ncp-1-1",
                    "routing/control-plane-protocols/control-plane-protocol[intent-job8]",
                    "present",
                    None,
                ),
            }
            refusal = problem(await site.put_tenant("job8", "ncp-1-2:eth5"), 409)
            assert "ncp-1-1:eth[5-6] is still in an earlier tenant job8" in refusal

            await site.apply(TINY, overwrite=True)
            assert (await site.get("drift"))["ok"] and leaf(
                site.boxes["ncp-1-1"], "/ietf-routing:routing"
            ) is None
            assert await site.reaches("ncp-1-2:eth1", "ncp-1-1:eth5")


async def test_new_tenant_does_not_join_the_one_that_a_silent_box_still_has(tmp_path):
    async with running_site(tmp_path) as site:
        ok(await site.put_tenant("job8", "ncp-1-1:eth5"))
        await site.boxes["ncp-1-1"].stop()
        moved = await site.put_tenant("job8", "ncp-1-2:eth5", allow_unreachable=True)
        assert "earlier tenant job8" in problem(moved, 409)
        ok(await site.api.delete("tenants/job8?allow_unreachable=true"))
        assert "earlier tenant job8" in problem(await site.put_tenant("job8", "ncp-1-2:eth5"), 409)
        await site.boxes["ncp-1-1"].start()
        await site.settled()
        ok(await site.put_tenant("job8", "ncp-1-2:eth5"))


async def test_box_that_is_away_at_a_restore_joins_no_tenant_and_is_overwritten_on_its_return(tmp_path):
    async with running_site(tmp_path) as old:
        backup = await old.backup()
        ok(await old.put_tenant("job8", "ncp-1-1:eth5"))
        await old.boxes["ncp-1-1"].stop()
        async with restored_controller(tmp_path / "new", old, backup) as site:
            assert "ncp-1-1 does not answer" in problem(await site.put_tenant("job8", "ncp-1-2:eth5"), 409)
            # This revision has the number that the box carries from the lost one.
            outcome = await site.apply(TINY, overwrite=True, allow_unreachable=True)
            assert (outcome["revision"], outcome["lagging"]) == (2, ["ncp-1-1"])
            await site.boxes["ncp-1-1"].start()
            await site.settled()
            assert await site.reaches("ncp-1-2:eth1", "ncp-1-1:eth5")
            await site.boxes["ncp-1-1"].stop()
            ok(await site.put_tenant("job8", "ncp-1-2:eth5"))
            await site.boxes["ncp-1-1"].start()


async def test_drift_lists_shut_ports_and_strange_users_and_overwrite_leaves_them(tmp_path):
    async with running_site(tmp_path) as site:
        box = site.boxes["ncp-1-2"]
        await edit_port(box, "eth7", enabled=False)
        await site.apply(TINY, overwrite=True)
        report = await site.get("drift", box="ncp-1-2")
        assert report["ok"] and {(each["path"], each["actual"]) for each in report["unmanaged"]} == {
            ("interfaces/interface[eth7]/enabled", "shut on the box"),
            (f"system/authentication/user[{box.reader}]", "read-only user, not given by the controller"),
        }


@BOTH
async def test_abandoned_candidate_is_shown_and_blocks_no_change(tmp_path, driver):
    async with running_site(tmp_path, driver=driver) as site:
        box = site.boxes["ncf-1-1"]
        leaver = Writer("napalm", "netconf", box.store.new_session())
        left = Edit(Op.MERGE, (), from_json(box.store.schema.root, interface("fab9", description="left")))
        await box.store.edit(DatastoreId.CANDIDATE, [left], leaver)
        await box.store.end_session(leaver.session)

        async def alarms():
            return [alarm for alarm in (await site.get("status"))["alarms"] if "napalm" in alarm["text"]]

        assert (await eventually(alarms))[0]["kind"] == "candidate-abandoned"
        assert [each["path"] for each in (await site.get("drift"))["findings"]] == ["candidate"]
        ok(await site.api.post("drain", json={"targets": ["ncf-1-1:fab1"], "force": True}))
        assert port_leaf(box, "fab1", "ddcos-fabric:fabric-link/drained") and box.store.candidate_dirty
        await site.apply(TINY, overwrite=True)
        assert (await site.get("drift"))["ok"] and port_leaf(box, "fab9", "description") is None


PORTS = [f"ncp-1-{box}:eth{port}" for box in (1, 2) for port in (1, 2, 3)]


class OpChain:
    """Acts at random, and keeps its own account of each port's tenant from what was acknowledged."""

    def __init__(self, seed, site, folder, stack):
        self.random, self.site, self.folder, self.stack = random.Random(seed), site, folder, stack
        self.intended, self.by_edit, self.actual = {}, set(), {}
        self.history, self.file, self.saved = {1: ({}, set())}, {}, None
        self.count, self.accepted = itertools.count(), set()

    def _members(self, name):
        return dict.fromkeys(self.random.sample(PORTS, 2), name)

    def _without(self, *names):
        return {port: name for port, name in self.intended.items() if name not in names}

    def _record(self, step, reply, intended, by_edit, overwrite=False):
        if reply.status_code != 200:
            assert reply.status_code in (404, 409), reply.text
            return
        self.accepted.add(step)
        for port in PORTS:
            if overwrite or intended.get(port) != self.intended.get(port):
                self.actual[port] = intended.get(port)
        self.intended, self.by_edit = intended, by_edit
        self.history.setdefault(reply.json()["revision"], (intended, by_edit))

    async def set_tenant(self):
        name = self.random.choice(["job7", "job8"])
        members = self._members(name)
        reply = await self.site.put_tenant(name, *members)
        self._record("set", reply, self._without(name) | members, self.by_edit | {name})

    async def remove_tenant(self):
        name = self.random.choice(["job7", "job8", "red"])
        reply = await self.site.api.delete(f"tenants/{name}")
        self._record("remove", reply, self._without(name), self.by_edit - {name})

    async def apply(self, overwrite=False):
        self.file = self.random.choice([{}, self.file, self._members("red")])
        document = intent(tenants=[{"name": "red", "ports": list(self.file)}] if self.file else [])
        document["hosts"]["cable-length-m"] = self.random.randrange(1, 60)
        reply = await self.site.put_intent(document, overwrite=overwrite)
        self._record("apply", reply, self._without("red") | self.file, self.by_edit, overwrite)

    async def overwrite(self):
        await self.apply(overwrite=True)

    async def rollback(self):
        number, force = self.random.choice(list(self.history)), self.random.random() < 0.3
        reply = await self.site.api.post(f"rollback/{number}", params={"force": force})
        intended, by_edit = self.history[number]
        assert force or reply.status_code != 200 or self.intended.items() <= intended.items()
        self._record("rollback", reply, intended, by_edit)

    async def edit_directly(self):
        port, name = self.random.choice(PORTS), self.random.choice([None, "job8", "rogue"])
        await put_in_tenant(self.site, port, name)
        self.actual[port] = name

    async def back_up(self):
        self.saved = await self.site.backup(), self.intended, self.by_edit, dict(self.history)

    async def restore(self):
        backup, self.intended, self.by_edit, history = self.saved
        self.history = dict(history)
        new = restored_controller(self.folder / f"new-{next(self.count)}", self.site, backup)
        self.site = await self.stack.enter_async_context(new)

    async def check(self):
        await self.site.fabric.converged()
        pairs = {
            pair: self.actual.get(pair[0]) == self.actual.get(pair[1])
            for pair in itertools.combinations(PORTS, 2)
        }
        # Those that must fail go last, when the others have shown that the fabric has settled.
        for together, timeout_s in ((True, 5), (False, 0.05)):
            chosen = [pair for pair in pairs if pairs[pair] == together]
            results = await asyncio.gather(
                *(self.site.rack.ping(*pair, timeout_s=timeout_s) for pair in chosen)
            )
            assert [
                pair for pair, result in zip(chosen, results, strict=True) if result.received != together
            ] == []
        differing = {port for port in PORTS if self.actual.get(port) != self.intended.get(port)}
        paths = {(each["box"], each["path"]) for each in (await self.site.get("drift"))["findings"]}
        ends = {tuple(port.split(":")) for port in differing}
        assert {each for each in paths if "interface[" in each[1]} == {
            (box, f"interfaces/interface[{name}]/tenant") for box, name in ends
        }


@pytest.mark.parametrize("seed", [2])
async def test_no_tenants_meet_and_none_ends_unless_someone_ended_it(tmp_path, seed):
    async with running_site(tmp_path) as site, contextlib.AsyncExitStack() as stack:
        them = OpChain(seed, site, tmp_path, stack)
        await them.back_up()
        steps = [them.set_tenant, them.apply] * 4 + [them.remove_tenant, them.rollback] * 3
        steps += [them.edit_directly, them.overwrite, them.back_up, them.restore] * 2
        them.random.shuffle(steps)
        for step in steps:
            before, was_intended = dict(them.actual), them.intended
            await step()
            await them.check()
            # A tenant that was new to the intent has none of an earlier one's ports.
            for name in set(them.intended.values()) - set(was_intended.values()):
                if step != them.restore:
                    assert all(them.intended.get(p) == name for p in before if them.actual[p] == name)
        assert them.accepted >= {"set", "apply"}
