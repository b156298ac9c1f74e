"""What each role of a caller may do."""

from enum import StrEnum


class TokenRole(StrEnum):
    """In rising order: each may do all that those before it may."""

    READ_ONLY = "read-only"
    """The same rights as `reader`, by the name that boxes use."""
    READER = "reader"
    SCHEDULER = "scheduler"
    OPERATOR = "operator"
    ADMIN = "admin"

    def covers(self, other: "TokenRole") -> bool:
        order = list(TokenRole)
        return order.index(self) >= order.index(other)


_CHANGED_BY = {
    # These only compare what they are sent.
    "twin": TokenRole.READ_ONLY,
    "diff": TokenRole.READ_ONLY,
    "cables": TokenRole.READ_ONLY,
    # And these two only read, but a host list can be too long for a URL.
    "preflight": TokenRole.READ_ONLY,
    "placement": TokenRole.READ_ONLY,
    "allocations": TokenRole.SCHEDULER,
    "intent": TokenRole.OPERATOR,
    "confirm": TokenRole.OPERATOR,
    "rollback": TokenRole.OPERATOR,
    "ports": TokenRole.OPERATOR,
    "tenants": TokenRole.OPERATOR,
    "routes": TokenRole.OPERATOR,
    "drain": TokenRole.OPERATOR,
    "undrain": TokenRole.OPERATOR,
    "restart": TokenRole.OPERATOR,
}
"""By the first word of a route. Whatever is not here, such as credentials and software, is an admin's."""


def role_to_change(resource: str, dry_run: bool) -> TokenRole:
    """Anyone may ask what a change would do, unless that change is an admin's."""
    needed = _CHANGED_BY.get(resource, TokenRole.ADMIN)
    return TokenRole.READ_ONLY if dry_run and needed is not TokenRole.ADMIN else needed
