"""Whether a running fabric can become another without renumbering a box or moving a cable."""

from ddcos.base.wording import counted
from ddcos.fabric.plan.planner import Fabric


def incompatibility(old: Fabric, new: Fabric) -> str | None:
    """Why `new` does not keep the id plan and cabling of `old`, or None when it does."""
    was, now = old.topology, new.topology
    if bool(was.spines_per_plane) != bool(now.spines_per_plane):
        return (
            "adding or removing the second stage changes what half of every NCF's ports are for, and"
            " renumbers every NCF; keep topology.spine as it was, or build a new fabric"
        )
    for role, before, after in (
        ("ncp", was.ncp_platform, now.ncp_platform),
        ("ncf", was.ncf_platform, now.ncf_platform),
        ("spine", was.spine_platform, now.spine_platform),
    ):
        if before and after and (before.name, before.fabric_ports) != (after.name, after.fabric_ports):
            return (
                f"topology.{role}.platform would change from {before.name} ({before.fabric_ports} fabric"
                f" ports) to {after.name} ({after.fabric_ports}), which means other boxes; keep it, or build"
                " a new fabric"
            )
    if was.links_per_ncf != now.links_per_ncf:
        return (
            f"each NCP would have {counted(now.links_per_ncf, 'link')} to an NCF instead of"
            f" {was.links_per_ncf}, which moves cables;"
            f" set topology.ncp.links-per-ncf to {was.links_per_ncf} (up to"
            f" {old.ids.plane_slots} NCFs and {old.ids.ncp_slots} NCPs per pod)"
        )
    if was.spines_per_plane != now.spines_per_plane:
        return (
            f"{now.spines_per_plane} spines per plane instead of {was.spines_per_plane} would renumber the"
            f" spines and recable them; keep topology.spine.per-plane at {was.spines_per_plane}"
        )
    changes = [
        f"{field.replace('_', ' ')} from {getattr(old.ids, field)} to {getattr(new.ids, field)}"
        for field in old.ids.__struct_fields__
        if getattr(old.ids, field) != getattr(new.ids, field)
    ]
    if changes:
        return (
            f"the id plan is fixed when a fabric is created, and this would change {', '.join(changes)};"
            " keep topology.max-pods and the platforms' limits as they were"
        )
    return None
