"""Halves a range in which every position can be tested."""

from collections.abc import Callable


def first_showing(count: int, shows: Callable[[int], bool]) -> int | None:
    """A limit at which it shows, and one below which it does not. It shows at `count`."""
    low, high = 0, count
    if not count or shows(low):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        if shows(middle):
            high = middle
        else:
            low = middle
    return high
