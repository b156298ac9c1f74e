"""Two controller processes on three real etcd members, with faults in the middle of rollouts."""

import asyncio
import contextlib
import signal

import pytest
import pytest_asyncio

from tests.agent.running import running_fabric
from tests.controller.etcd import running_etcd
from tests.controller.processes import Daemon
from tests.controller.running import NCPS, TINY, api_client, mtu, ok, plan, problem, with_mtu
from tests.support import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")
TOKEN = "a token that only these tests use"


class Replicas:
    def __init__(self, etcd, fabric, daemons):
        self.etcd, self.fabric, self.daemons = etcd, fabric, daemons
        self.ncps = [fabric.boxes[name] for name in NCPS]

    async def call(self, daemon, method, path, **request):
        async with api_client(daemon.url, TOKEN) as api:
            return await api.request(method, path, **request)

    async def roles(self):
        """The leader and the other replica, once both agree and nothing is under way."""

        async def agreed():
            await asyncio.sleep(0.1)  # each look costs both replicas a round trip to etcd
            seen = [ok(await self.call(daemon, "GET", "rollout")) for daemon in self.daemons]
            quiet = (
                seen[0] == seen[1]
                and seen[0]["store_reachable"]
                and not (seen[0]["pending"] or seen[0]["lagging"])
            )
            return quiet and seen[0]["leader"]

        leader = await eventually(agreed, 60)
        return sorted(self.daemons, key=lambda daemon: not leader.endswith(f"/{daemon.process.pid}"))

    def mtus(self):
        return [mtu(box) for box in self.ncps]

    @contextlib.contextmanager
    def at_first_commit(self, fault):
        """Strikes while one box has committed and the controller has yet to hear of it."""
        struck = []

        def heard(_event):
            if not struck and any(box.store.pending for box in self.ncps):
                struck.append(True)
                fault()

        stops = [box.store.listen(heard) for box in self.ncps]
        yield
        for stop in stops:
            stop()
        assert struck


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    with running_etcd(folder / "etcd") as etcd, contextlib.ExitStack() as stack:
        async with running_fabric(folder, plan(TINY), configured=False) as fabric:
            daemons = [Daemon(folder / name, *etcd.arguments("site")) for name in "ab"]
            for daemon in daemons:
                daemon.folder.mkdir()
                (daemon.folder / "admin.token").write_text(TOKEN + "\r\n")
                (daemon.folder / "encryption.key").write_text(
                    "a-key-that-only-these-tests-use-for-the-store\n"
                )
                stack.callback(daemon.kill)
            await asyncio.gather(*(daemon.start() for daemon in daemons))
            site = Replicas(etcd, fabric, daemons)
            boxes = {name: box.inventory for name, box in fabric.boxes.items()}
            ok(await site.call(daemons[0], "PUT", "boxes", json=boxes))
            ok(await site.call(daemons[1], "PUT", "intent", json=TINY))
            yield site


@pytest.mark.parametrize(
    ("fault", "size"), [(signal.SIGSTOP, 4001), (signal.SIGKILL, 4002)], ids=["frozen", "killed"]
)
async def test_other_replica_finishes_what_the_leader_began(replicas, fault, size):
    leader, other = await replicas.roles()
    epoch = replicas.ncps[0].store.epoch
    with replicas.at_first_commit(lambda: leader.process.send_signal(fault)):
        applying = asyncio.create_task(replicas.call(other, "PUT", "intent", json=with_mtu(size)))
        await eventually(lambda: replicas.ncps[0].store.epoch > epoch)
        outcome = ok(await applying)
    assert outcome["state"] == "applied" and replicas.mtus() == [size, size]
    history = ok(await replicas.call(other, "GET", "history"))
    assert [entry["state"] for entry in history[-2:]] == ["reverted", "current"]

    if fault == signal.SIGSTOP:
        leader.process.send_signal(signal.SIGCONT)
        await eventually(lambda: "not leading" in leader.log)
    else:
        leader.process.wait()
        await leader.start()
    assert await replicas.roles() == [other, leader]
    assert ok(await replicas.call(leader, "GET", "history")) == history
    assert replicas.mtus() == [size, size] and not any(box.store.pending for box in replicas.ncps)


@pytest.mark.parametrize(("fault", "size"), [("freeze", 4003), ("kill", 4004)])
async def test_change_outlives_the_loss_of_etcds_own_leader(replicas, fault, size):
    _, other = await replicas.roles()
    member = await asyncio.to_thread(replicas.etcd.leader)
    with replicas.at_first_commit(lambda: getattr(replicas.etcd, fault)(member)):
        outcome = ok(await replicas.call(other, "PUT", "intent", json=with_mtu(size)))
    await asyncio.to_thread(replicas.etcd.heal)
    for daemon in await replicas.roles():
        assert (await replicas.call(daemon, "GET", "intent")).headers["ETag"] == f'"{outcome["revision"]}"'
    assert replicas.mtus() == [size, size]


async def test_token_made_on_one_replica_works_and_is_revoked_on_the_other(replicas):
    one, other = await replicas.roles()
    made = ok(await replicas.call(one, "POST", "tokens", json={"name": "brief"}))
    async with api_client(other.url, made["token"]) as api:
        ok(await api.get("intent"))
        ok(await replicas.call(one, "DELETE", "tokens/brief"))

        async def refused():
            return (await api.get("intent")).status_code == 401

        await eventually(refused)


async def test_without_a_quorum_writes_are_refused_and_the_fabric_is_untouched(replicas):
    leader, other = await replicas.roles()
    before, revision = replicas.mtus(), ok(await replicas.call(leader, "GET", "rollout"))["revision"]
    replicas.etcd.kill(0)
    replicas.etcd.kill(1)
    replies = await asyncio.gather(
        *(replicas.call(d, "PUT", "intent", json=with_mtu(5000)) for d in (leader, other))
    )
    assert all("quorum" in problem(reply, 503) for reply in replies)
    assert ok(await replicas.call(other, "GET", "intent"))["name"] == "tiny"
    assert not ok(await replicas.call(other, "GET", "rollout"))["store_reachable"]

    await asyncio.to_thread(replicas.etcd.heal)
    await replicas.roles()
    assert replicas.mtus() == before
    assert ok(await replicas.call(other, "PUT", "intent", json=with_mtu(5001)))["revision"] == revision + 1
    assert replicas.mtus() == [5001, 5001]
