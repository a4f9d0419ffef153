"""Plots, as PNG files."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from triage.files import digest, write_atomic
from triage.reports.text import one_line

_MAX_LINES = 10


def new_axes(width: float = 9, height: float = 4.5) -> Any:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams["text.parse_math"] = False
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return axes


def save(axes: Any, path: Path, stamp: str = "") -> None:
    content = io.BytesIO()
    axes.figure.savefig(content, format="png", dpi=100, metadata={"Comment": stamp})
    write_atomic(path, content.getvalue())


def plot_lines(
    path: Path, ticks: Sequence[str], lines: Mapping[str, Sequence[float | None]], label: str
) -> None:
    """The first lines are named and coloured; any others are grey."""
    stamp = digest(ticks, list(lines.items()), label)
    if path.is_file() and stamp.encode() in path.read_bytes():  # drawing takes longer than a repeated run
        return
    axes = new_axes()
    for index, (name, values) in enumerate(lines.items()):
        points = [float("nan") if value is None else value for value in values]
        if index < _MAX_LINES:
            axes.plot(points, marker="o", markersize=4, label=" " + one_line(name)[:60])
        else:
            axes.plot(points, color="0.8", linewidth=1, zorder=1)
    axes.set_xticks(range(len(ticks)), [one_line(tick)[-24:] for tick in ticks], rotation=45, ha="right")
    axes.set_ylabel(label)
    axes.figure.legend(loc="outside right upper", fontsize=8, frameon=False)
    save(axes, path, stamp)
