"""Plots, as PNG files."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import triage
from triage.files import digest
from triage.reports.labels import distinct_labels
from triage.reports.text import one_line
from triage.wording import counted

_MAX_GROUPS = 36
_MAX_BARS = 20
_MIN_GROUPS = 4  # fewer do not get wider bars
_GROUP_WIDTH = 0.84
_LOG_SPREAD = 30  # between the highest and the lowest bar
_NO_VALUE = "\N{MULTIPLICATION SIGN}"
_FULL_COLOUR = 3  # the factor, either way, at which a tile is darkest
_FAINTEST = 0.12  # so that the smallest change still shows
_MARKS = {"failed": ("#1a1a1a", "white"), "unknown": ("#d9d9d9", "#555555")}


@dataclass(frozen=True)
class Bars:
    """A group of bars at each tick, with one bar for each series."""

    ticks: Sequence[str]
    series: Mapping[str, Sequence[float | None]]
    label: str
    level: float | None = None  # a horizontal line to compare the values with

    @property
    def values(self) -> list[float]:
        """Those that are drawn."""
        drawn = list(self.series.values())[:_MAX_BARS]
        return [value for values in drawn for value in values[:_MAX_GROUPS] if value]

    @property
    def is_blank(self) -> bool:
        return not self.values


@dataclass(frozen=True)
class Tile:
    text: str = ""
    factor: float = 1  # of time: red above 1, and blue below
    mark: Literal["failed", "unknown"] | None = None  # in place of that colour
    is_change: bool = False  # one ends here


@dataclass(frozen=True)
class HeatMap:
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Tile]]]
    caption: str

    @property
    def is_blank(self) -> bool:
        return not self.rows


Plot = Bars | HeatMap


def stamp(plot: Plot) -> str:
    """A hash of all that is shown, and of what draws it. The PNG file holds it."""
    return digest(triage.__version__, repr(plot))


def draw(plot: Plot) -> bytes:
    """The content of the plot's PNG file."""
    axes = _draw_bars(plot) if isinstance(plot, Bars) else _draw_heat_map(plot)
    content = io.BytesIO()
    metadata = {"Comment": stamp(plot)}
    axes.figure.savefig(content, format="png", dpi=100, metadata=metadata, bbox_inches="tight")
    return content.getvalue()


def _new_axes(width: float, height: float) -> Any:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams["text.parse_math"] = False
    return Figure(figsize=(width, height)).subplots()


def _draw_bars(plot: Bars) -> Any:
    import matplotlib

    ticks = distinct_labels(plot.ticks[:_MAX_GROUPS], 42)
    names = list(plot.series)[:_MAX_BARS]
    inches = 1 + 0.11 * len(ticks) * len(names)
    axes = _new_axes(min(max(inches, 8), 20), 4)
    colours = matplotlib.colormaps["tab10" if len(names) <= 10 else "tab20"]
    width = _GROUP_WIDTH / max(len(names), 1)
    for index, (name, label) in enumerate(zip(names, distinct_labels(names, 51), strict=True)):
        offset = (index + 0.5) * width - _GROUP_WIDTH / 2
        places = [group + offset for group in range(len(ticks))]
        heights = [value or 0 for value in plot.series[name][: len(ticks)]]
        axes.bar(places, heights, width, label=" " + label, color=colours(index))
        missing = [place for place, height in zip(places, heights, strict=True) if not height]
        on_the_axis = {"transform": axes.get_xaxis_transform(), "color": colours(index)}
        axes.plot(missing, [0.025] * len(missing), "x", markeredgewidth=2, **on_the_axis)
    if max(plot.values) > _LOG_SPREAD * min(plot.values):
        axes.set_yscale("log")
        axes.set_ylim(bottom=min(plot.values) / 2)
        axes.yaxis.set_major_formatter("{x:,g}")
    axes.set_xlim(-0.6, max(len(ticks), _MIN_GROUPS) - 0.4)
    axes.set_title(_bars_caption(plot, len(ticks), len(names)), loc="left", fontsize=8, color="0.35")
    axes.set_xticks(range(len(ticks)), ticks, rotation=35, ha="right")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.set_axisbelow(True)
    axes.set_ylabel(one_line(plot.label))
    if plot.level:
        axes.axhline(plot.level, color="0.3", linewidth=1)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
    return axes


def _bars_caption(plot: Bars, groups: int, bars: int) -> str:
    sentences = ["Lower is faster."]
    if len(plot.values) < groups * bars:
        sentences.append(f"{_NO_VALUE} has no time: it failed or was not run.")
    if len(plot.ticks) > groups:
        sentences.append(f"Not drawn: {counted(len(plot.ticks) - groups, 'more case')}.")
    if len(plot.series) > bars:
        sentences.append(f"Not drawn: {counted(len(plot.series) - bars, 'more bar')} of each case.")
    return " ".join(sentences)


def _draw_heat_map(plot: HeatMap) -> Any:
    from matplotlib.patches import Rectangle

    width, height = len(plot.columns), len(plot.rows)
    axes = _new_axes(1.15 * width, 0.3 * height)
    axes.set_position((0, 0, 1, 1))
    for row, (_, tiles) in enumerate(plot.rows):
        for column, tile in enumerate(tiles):
            face, ink = _colours(tile)
            axes.add_patch(Rectangle((column, row), 1, 1, facecolor=face, edgecolor="white", linewidth=2))
            style = {"color": ink, "fontsize": 9, "fontweight": "bold" if tile.is_change else "normal"}
            axes.text(column + 0.5, row + 0.53, tile.text, ha="center", va="center", **style)
    columns = distinct_labels(plot.columns, 30)
    slant = {"rotation": 25, "ha": "left", "rotation_mode": "anchor"} if max(map(len, columns)) > 12 else {}
    axes.xaxis.tick_top()
    axes.set_xticks([column + 0.5 for column in range(width)], columns, **slant)
    axes.set_yticks(
        [row + 0.5 for row in range(height)], distinct_labels([name for name, _ in plot.rows], 60)
    )
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    below = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "right", "va": "top"}
    axes.annotate(plot.caption, (1, 0), (0, -6), fontsize=8, color="0.35", **below)
    return axes


def _colours(tile: Tile) -> tuple[Any, str]:
    """Of the tile, and of its text."""
    import matplotlib

    if tile.mark:
        return _MARKS[tile.mark]
    if tile.factor == 1:
        return "#f5f5f5", "#555555"
    depth = _FAINTEST + 0.65 * min(abs(math.log(tile.factor, _FULL_COLOUR)), 1)
    shades = matplotlib.colormaps["Reds" if tile.factor > 1 else "Blues"]
    return shades(depth), "white" if depth > 0.55 else "black"
