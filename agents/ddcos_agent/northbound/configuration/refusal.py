"""How a check that YANG cannot express says no."""

from ddcos.config import DataError, Path


def refusal(path: Path, message: str) -> DataError:
    return DataError("invalid-value", message, path=path)
