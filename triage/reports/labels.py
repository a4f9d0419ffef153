"""Shortens names for a plot's axis, and keeps what tells them apart."""

from collections import Counter
from collections.abc import Sequence

from triage.reports.text import one_line

_GAP = "\N{HORIZONTAL ELLIPSIS}"


def distinct_labels(names: Sequence[str], width: int) -> list[str]:
    """Each has about `width` characters at most, and no two are equal."""
    whole = [one_line(name) for name in names]
    labels = [_shortened(name, whole, width) for name in whole]
    seen: Counter[str] = Counter()
    for place, label in enumerate(labels):
        seen[label] += 1
        if seen[label] > 1:
            labels[place] = f"{label} ({seen[label]})"
    return labels


def _shortened(name: str, others: Sequence[str], width: int) -> str:
    """Its start, its end, and between them the place where it parts from the name most like it."""
    if len(name) <= width:
        return name
    part = width // 3
    shared = max((_shared_length(name, other) for other in others if other != name), default=0)
    if shared < 2 * part - 4 or shared >= len(name) - part:
        return name[: 2 * part] + _GAP + name[-part:]
    start = shared - 4
    if start + 2 * part >= len(name):
        return name[:part] + _GAP + name[-2 * part :]
    return name[:part] + _GAP + name[start : start + part] + _GAP + name[-part:]


def _shared_length(one: str, other: str) -> int:
    for place, (first, second) in enumerate(zip(one, other, strict=False)):
        if first != second:
            return place
    return min(len(one), len(other))
