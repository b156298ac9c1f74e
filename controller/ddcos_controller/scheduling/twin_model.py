"""All that a twin of the live fabric is built from. It has no secret, key or management address."""

from typing import Any

from pydantic import BaseModel, Field


class TwinJob(BaseModel):
    id: str
    ports: list[str] = Field(description="In the order of the job's servers.")
    tenant: str | None = Field(description="Its own, if it is isolated.")
    uses: list[str]


class TwinPaths(BaseModel):
    local_preference: int
    as_path_length: int
    origin: int
    med: int
    nlri: str = Field(description="The prefixes as RFC 4271 §4.3 packs them, in base64.")


class TwinPeer(BaseModel):
    port: str
    address: str
    asn: int
    filtered: int = Field(description="Routes that it sent and the NCP did not import. They are not known.")
    paths: list[TwinPaths]


class Conditions(BaseModel):
    """How the fabric differs from a sound one that runs its intent."""

    learning_chips: bool = False
    dead_boxes: list[str] = []
    links_down: list[str] = Field(
        default=[], description="One end of each link that is dark, or out of service for another reason."
    )
    links_with_errors: list[str] = []
    links_in_service: int = 0
    ports_down: list[str] = []
    silent_ports: list[str] = Field(default=[], description="Up, with no host heard.")
    silent_next_hops: dict[str, list[str]] = Field(default={}, description="By port.")
    peers: list[TwinPeer] = Field(default=[], description="The established BGP sessions.")
    verify_findings: list[str] = Field(default=[], description="What `verify` finds wrong in the chips.")
    unknown: list[str] = Field(default=[], description="What could not be seen, or cannot be copied.")


class TwinChange(BaseModel):
    intent: dict[str, Any] = Field(description="What `apply` would make of the file, with the small edits.")
    objections: list[str] = Field(description="Why `apply` would need `force`.")
    unset_secrets: list[str] = Field(description="The names that `apply` would ask for first.")


class TwinModel(BaseModel):
    revision: int
    intent: dict[str, Any]
    jobs: list[TwinJob]
    conditions: Conditions
    change: TwinChange | None = None
