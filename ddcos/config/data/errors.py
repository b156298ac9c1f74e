"""The errors of the data layer, in the terms of RFC 6241 Appendix A."""

from collections.abc import Mapping

from ddcos.base.errors import BadInput, Refused
from ddcos.config.data.tree import Path


class SchemaError(BadInput):
    """A YANG module is missing or wrong, or uses something that this layer does not support."""


class DataError(Refused):
    """A request was refused. `where` is `path` as text, once a schema has named its keys."""

    def __init__(
        self,
        tag: str,
        message: str,
        *,
        path: Path | None = None,
        app_tag: str | None = None,
        info: Mapping[str, str] | None = None,
        type: str = "application",
    ) -> None:
        super().__init__(tag, message)
        self.tag = tag
        self.message = message
        self.path = path
        self.app_tag = app_tag
        self.info = dict(info or {})
        self.type = type
        self.where: str | None = None

    def __str__(self) -> str:
        if not self.path:
            return self.message
        where = self.where or "".join(f"/{name}{list(key) if key else ''}" for name, key in self.path)
        return f"{where}: {self.message}"
