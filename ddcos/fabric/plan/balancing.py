"""The arithmetic of input balancing, which agents apply and the controller forecasts."""


def grant(preferred: int, planned: int, peers: int, parallel: int, index: int, own_number: int) -> int:
    """How many links peer `index` may prefer, of a box whose share is `preferred` ÷ `planned`.

    The box grants T = ⌈share × peers × parallel⌉ links on a side. The remainder of T ÷ peers starts
    at a golden-ratio offset, so that different planes do not all withdraw from the same peer.
    """
    each, spare = divmod(-(-preferred * peers * parallel // planned), peers)
    offset = peers * (618 * own_number % 1000) // 1000
    return each + ((index + offset) % peers < spare)
