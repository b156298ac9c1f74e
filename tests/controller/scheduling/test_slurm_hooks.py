"""Slurm's hooks and `sync` end only what a prolog started. The controller is real, and the queue empty."""

import asyncio
from contextlib import suppress

import pytest
import pytest_asyncio

from ddcos.base.errors import Refused
from ddcos_controller.scheduling import slurm
from tests.controller.running import ok
from tests.controller.scheduling.sites import ids, is_isolated, rails, start, tidy

pytestmark = pytest.mark.asyncio(loop_scope="module")
JOB = slurm.SlurmJob("4711", ["gpu-3", "gpu-4"])


class FromThread:
    def __init__(self, site):
        self._api, self._loop = site.api, asyncio.get_running_loop()

    def request(self, method, path, json=None, query=None, timeout_s=None):
        asked = self._api.request(method, path, json=json, params=query)
        return asyncio.run_coroutine_threadsafe(asked, self._loop).result()

    def run(self, method, path, **request):
        return ok(self.request(method, path, **request))

    def get(self, path):
        return self.run("GET", path)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory, slow_sampling):
    async with rails(tmp_path_factory.mktemp("hooks")) as site:
        yield site


@pytest_asyncio.fixture(loop_scope="module")
async def site(shared, monkeypatch):
    monkeypatch.setattr(slurm, "_command", lambda *words: "")
    yield shared
    await tidy(shared)


async def hook(site, step, *arguments):
    await asyncio.to_thread(step, FromThread(site), slurm.SlurmSite(), *arguments, False, print)


ENDINGS = [(slurm.sync,), (slurm.epilog, JOB)]


@pytest.mark.parametrize("step", [*ENDINGS, (slurm.prolog, JOB, None), (slurm.prolog, JOB, [])])
async def test_a_job_that_was_started_by_hand_under_a_number_stays_isolated(site, step):
    ok(await start(site, 4711, "gpu-[1-2]"))
    with suppress(Refused):
        await hook(site, *step)
    assert await ids(site) == ["4711"] and await is_isolated(site)


@pytest.mark.parametrize("step", ENDINGS)
async def test_what_a_prolog_started_is_ended(site, step):
    await hook(site, slurm.prolog, JOB, [])
    assert await is_isolated(site, 3, 4)
    await hook(site, *step)
    assert await ids(site) == []
