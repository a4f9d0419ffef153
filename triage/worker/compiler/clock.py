"""The CPU time of compiles."""

import os
import time

_saved_seconds = 0.0


def cpu_seconds() -> float:
    """With ptxas's, and without the time that other compiles took from this one."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system + _saved_seconds


def count_as_spent(seconds: float) -> None:
    """A compile that comes from the cache counts with the time that it took."""
    global _saved_seconds
    _saved_seconds += seconds
