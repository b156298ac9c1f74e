"""What a box holds of an isolated job, and the names of jobs' tenants."""

import msgspec

_PREFIX = "job:"
"""No intent can give a tenant such a name."""
ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,47}$"
STATE = "/ddcos-tenant:allocations"


class HeldAllocation(msgspec.Struct, frozen=True):
    """An entry of `allocation` in `ddcos-tenant`."""

    tenant: str
    started: str
    port: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()


def tenant_of(job: str, run: str) -> str:
    """Each run has a name of its own, so a box that missed the end of one never joins the next."""
    return f"{_PREFIX}{job}:{run}"


def job_and_run(tenant: str) -> tuple[str, str]:
    job, _, run = tenant.removeprefix(_PREFIX).partition(":")
    return job, run


def is_job(tenant: str) -> bool:
    return tenant.startswith(_PREFIX)
