"""The arithmetic of input balancing, which agents apply and the controller forecasts."""


def grant(preferred: int, planned: int, neighbours: int, parallel: int, index: int, own_number: int) -> int:
    """How many links neighbour `index` may prefer, of a box whose share is `preferred` ÷ `planned`.

    The box grants T = ⌈share × neighbours × parallel⌉ links on a side. The remainder of T ÷ neighbours starts
    at a golden-ratio offset, so that different planes do not all withdraw from the same neighbour.
    """
    each, spare = divmod(-(-preferred * neighbours * parallel // planned), neighbours)
    offset = neighbours * (618 * own_number % 1000) // 1000
    return each + ((index + offset) % neighbours < spare)
