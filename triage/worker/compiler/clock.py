"""The CPU time of compiles."""

import os
import time

_saved_seconds = 0.0


def spent_seconds() -> float:
    """By this process and its ptxas, so without the time that other compiles took from it."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def cpu_seconds() -> float:
    """As if nothing had come from a cache."""
    return spent_seconds() + _saved_seconds


def count_as_spent(seconds: float) -> None:
    """A compile that comes from the cache counts with the time that it took."""
    global _saved_seconds
    _saved_seconds += seconds
