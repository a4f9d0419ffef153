"""Finds the first TTGIR pass after which two compiles of one TTIR differ in a way that lasts to the end."""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from triage.analysis.cause.stages import short_diff
from triage.analysis.cause.syntax import Listing, operation_of, read_stage
from triage.model.studies import PassDiff, Side

View = Callable[[Listing], Counter[Hashable]]

_HUNKS = 2
_LAYOUT = re.compile(r"#[\w.]+<\{[^{}]*\}>")  # the innermost, where one holds another
_SHAPE = re.compile(r"<((?:\d+x)+)")
_ARITHMETIC = re.compile(r"arith\.|math\.|ub\.|tt\.(addptr|splat|broadcast|expand_dims|make_range)")


class Trace:
    """The IR before each of one side's passes, and after the last."""

    def __init__(self, passes: Sequence[tuple[str, str]], final: str) -> None:
        self.names = [name for name, _ in passes]
        self._texts = [*(text for _, text in passes), final]
        self._listings: dict[str, Listing] = {}

    def after(self, count: int) -> Listing:
        """So many passes. Most change nothing, and the early ones are seldom asked for."""
        text = self._texts[count]
        if text not in self._listings:
            self._listings[text] = read_stage("ttgir", text)
        return self._listings[text]


class _Step(NamedTuple):
    """One pass on either side or both, and how many each has run before it."""

    name: str
    only_in: Side | None
    good: int
    bad: int


def differ(good: str, bad: str) -> bool:
    """Whether two TTGIRs differ in more than names and attributes."""
    return _telling_view(read_stage("ttgir", good), read_stage("ttgir", bad)) is not None


def first_differing(good: Trace, bad: Trace) -> PassDiff | None:
    """Each difference of the final TTGIR is followed back to where it arose. The earliest counts."""
    after = good.after(len(good.names)), bad.after(len(bad.names))
    view = _telling_view(*after)
    if not view or not good.names or not bad.names:
        return None
    lasting = _differences(view, *after)
    for step in reversed(list(_steps(good.names, bad.names))):
        before = good.after(step.good), bad.after(step.bad)
        lasting &= _differences(view, *before)
        if not lasting:
            hunks = short_diff(*after).split("\n@@")[:_HUNKS]
            return PassDiff(name=step.name, only_in=step.only_in, diff="\n@@".join(hunks))
        after = before
    return None  # the two read the TTIR differently


def _steps(good: list[str], bad: list[str]) -> Iterator[_Step]:
    """The two lists side by side. MLIR's own passes have gained the suffix `Pass`."""
    old, new = ([name.removesuffix("Pass") for name in names] for names in (good, bad))
    for kind, i, j, k, m in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "equal":
            yield from (_Step(bad[k + n], None, i + n, k + n) for n in range(j - i))
        else:
            yield from (_Step(bad[n], "bad", i, n) for n in range(k, m))
            yield from (_Step(good[n], "good", n, m) for n in range(i, j))


def _differences(view: View, good: Listing, bad: Listing) -> set[tuple[Side, Hashable]]:
    """What each side has more of."""
    old, new = view(good), view(bad)
    return {*(("good", each) for each in old - new), *(("bad", each) for each in new - old)}


def _telling_view(good: Listing, bad: Listing) -> View | None:
    """The one that matters most, of those that show a difference."""
    for view in (_layouts_and_movement, _all_operations, _order):
        if view(good) != view(bad):
            return view
    return None


def _operations(listing: Listing) -> Iterator[tuple[str, ...]]:
    """Each by its name, shapes and layouts. Attributes come and go between releases."""
    for line in listing.lines:
        name = operation_of("ttgir", line)
        if name:
            yield name, *dict.fromkeys(_SHAPE.findall(line) + _LAYOUT.findall(line))


def _layouts_and_movement(listing: Listing) -> Counter[Hashable]:
    """The layouts in use, and the loads, converts, buffers, products, waits and loops."""
    found: Counter[Hashable] = Counter()
    for name, *types in _operations(listing):
        for layout in filter(_LAYOUT.match, types):
            found[layout] = 1
        if not _ARITHMETIC.match(name):
            found[name] += 1
            found[(name, *types)] += 1
    return found


def _all_operations(listing: Listing) -> Counter[Hashable]:
    return Counter(_operations(listing))


def _order(listing: Listing) -> Counter[Hashable]:
    """Each operation with the next one."""
    return Counter(itertools.pairwise(_operations(listing)))
