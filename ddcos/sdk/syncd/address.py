"""The URL that leads to a syncd, and its options."""

from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from ddcos.base.errors import BadInput
from ddcos.sdk.syncd.board import DEFAULT_BOARD


@dataclass(frozen=True, slots=True)
class SyncdAddress:
    socket: str
    board: str = DEFAULT_BOARD
    timeout_s: float = 60.0
    poll_s: float = 1.0
    chip: int = 1

    @classmethod
    def parse(cls, url: str) -> "SyncdAddress":
        form = (
            "write syncd:///PATH/redis.sock, and then any of ?board=FILE&chip=N&timeout=SECONDS&poll=SECONDS"
        )
        try:
            parts = urlsplit(url)
            options = dict(parse_qsl(parts.query, keep_blank_values=True))
            board = options.pop("board", DEFAULT_BOARD)
            chip = int(options.pop("chip", 1))
            times_s = float(options.pop("timeout", 60)), float(options.pop("poll", 1))
        except ValueError as error:
            raise BadInput(f"the chip URL {url!r} is malformed ({error}); {form}") from error
        if parts.scheme != "syncd" or parts.netloc or not parts.path:
            raise BadInput(f"the chip URL {url!r} names no Redis socket; {form}")
        if options:
            raise BadInput(f"the chip URL has an unknown option {min(options)!r}; {form}")
        if not all(0.01 <= time_s <= 3600 for time_s in times_s):
            raise BadInput(f"timeout and poll must be between 0.01 and 3600 in the chip URL {url!r}")
        if chip < 1:
            raise BadInput(f"chips count from 1; correct chip={chip} in the chip URL {url!r}")
        return cls(unquote(parts.path), board, *times_s, chip)
