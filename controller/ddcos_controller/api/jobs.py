"""Following jobs, and answering a request that became one."""

from typing import Annotated, Any

from fastapi import Query, Request
from fastapi.responses import JSONResponse

from ddcos_controller.api.access import PREFIX, This, router
from ddcos_controller.cluster.jobs import Job
from ddcos_controller.replica import Replica

routes = router("jobs")

ACCEPTED: dict[int | str, dict[str, Any]] = {
    202: {"model": Job, "description": "With `Prefer: respond-async`: the job to follow."}
}
"""The `responses` of a route that uses `answer`."""


async def answer(replica: Replica, request: Request, job: Job) -> Any:
    """The job's result; or the job itself, at once, if the client prefers that (RFC 7240 §4.1)."""
    if "respond-async" in request.headers.get("prefer", "").lower():
        headers = {"Location": f"{PREFIX}/jobs/{job.id}", "Preference-Applied": "respond-async"}
        return JSONResponse(job.model_dump(mode="json"), 202, headers)
    return await replica.jobs.result(job)


@routes.get("/jobs")
async def list_jobs(
    replica: This, unfinished: Annotated[bool, Query(description="Only those.")] = False
) -> list[Job]:
    """Unfinished and recent jobs, oldest first."""
    await replica.cache.refresh()
    jobs = (job for job in replica.jobs.all.values() if not (unfinished and job.finished))
    return sorted(jobs, key=lambda job: job.id)


@routes.get("/jobs/{job_id}")
async def get_job(replica: This, job_id: str, wait_s: Annotated[float, Query(ge=0, le=60)] = 0) -> Job:
    """One job, as soon as it has ended or `wait_s` has passed."""
    return await replica.jobs.find(job_id, wait_s)
