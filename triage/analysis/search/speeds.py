"""Where a time, or another number, changes. It may do so in several steps.

Variants are compared only within a session, in which they took turns, so drift between sessions cancels.
Revisions with one variant name, such as a fingerprint of their machine code, are equal without timing.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from triage.analysis.ratios import Ratio, paired_ratio
from triage.analysis.search.brackets import Bracket, Ends, Reading, narrowest

_MAX_SESSIONS = 2  # for one pair
_ROUNDS_TO_CALL_CONSTANT = 3
_SMALLEST_STEP_PERCENT = 1.5
_MOST_STEPS = 5  # a step counts if it is at least this part of the whole change
MAX_UNDECIDED = 3  # tests inside a bracket that fall on neither side
_SMALLEST_VALUE = 1e-30  # stands in for 0, such as no spills

Session = Mapping[str, Sequence[float]]
"""Each variant's samples, round by round."""


class Timings:
    def __init__(self, sessions: Sequence[Session] = ()) -> None:
        self._sessions = list(sessions)
        self._ratios: dict[tuple[str, str, int], Ratio] = {}

    def add(self, session: Session) -> None:
        self._sessions.append(session)

    def shared(self, one: str, other: str) -> list[Session]:
        return [session for session in self._sessions if session.get(one) and session.get(other)]

    def ratio(self, before: str, after: str) -> Ratio | None:
        """None if the two never took turns."""
        if before == after:
            return Ratio.exactly(1)
        sessions = self.shared(before, after)
        key = before, after, len(sessions)
        if sessions and key not in self._ratios:
            old, new = ([value for session in sessions for value in session[name]] for name in key[:2])
            self._ratios[key] = sample_ratio(old, new)
        return self._ratios.get(key)


def sample_ratio(before: Sequence[float], after: Sequence[float]) -> Ratio:
    """As `paired_ratio`, but a number that never varies, such as a count, needs no interval."""
    if min(*before, *after) < _SMALLEST_VALUE:
        before, after = ([max(value, _SMALLEST_VALUE) for value in row] for row in (before, after))
    if len(before) >= _ROUNDS_TO_CALL_CONSTANT and len(set(before)) == len(set(after)) == 1:
        return Ratio.exactly(after[0] / before[0])
    return paired_ratio(before, after)


@dataclass(frozen=True)
class Speeds:
    variants: Mapping[int, str | None]  # of each tested position; None if it is untestable
    timings: Timings
    last: int
    threshold: float  # percent, for the two ends
    rising: bool  # whether the number is to be larger at `last`
    noise_floor: float = 0  # percent: the smallest step that this way of timing can vouch for

    def ratio(self, low: int, high: int) -> Ratio | None:
        """Above 1 when the number moves the way that is searched for."""
        before, after = (str(self.variants[at]) for at in ((low, high) if self.rising else (high, low)))
        return self.timings.ratio(before, after)

    def resolution(self) -> float:
        """The change, in percent, that timing should now tell from none."""
        smallest = min(max(_SMALLEST_STEP_PERCENT, self.noise_floor), self.threshold)
        if self._ends() == "unmeasured":
            is_first_look = self.ratio(0, self.last) is None and len(set(self._usable().values())) > 2
            return smallest if is_first_look else self.threshold
        whole = self.ratio(0, self.last)
        part = 100 * (whole.value ** (1 / _MOST_STEPS) - 1) if whole else 0
        return min(max(part, smallest), self.threshold)

    def read(self) -> Reading:
        usable = self._usable()
        unusable = frozenset(self.variants.keys() - usable.keys())
        if 0 not in usable or self.last not in usable:
            return Reading("untestable", unusable=unusable)
        neighbours = [Bracket(low, high) for low, high in pairwise(usable) if usable[low] != usable[high]]
        ends = self._ends()
        if ends != "differ":
            pairs = dict.fromkeys([Bracket(0, self.last), *neighbours] if ends == "unmeasured" else [])
            return Reading(ends, unusable=unusable, to_time=tuple(pairs))
        limit = 1 + self.resolution() / 100
        whole = Bracket(0, self.last)
        brackets = narrowest(usable, lambda low, high: self._judge(low, high, limit) == "step") or (whole,)
        inside = [pair for pair in neighbours if any(bracket.holds(pair) for bracket in brackets)]
        to_time = tuple(p for p in inside if self._judge(*p, limit) == "unclear" and self._may_time(*p))
        undecided = {b: [at for at in usable if b.low < at < b.high] for b in brackets}
        blurred = frozenset(b for b in brackets if len(undecided[b]) >= MAX_UNDECIDED)
        return Reading("differ", brackets, unusable.union(*undecided.values()), blurred, to_time)

    def _usable(self) -> dict[int, str]:
        return {at: name for at, name in sorted(self.variants.items()) if name is not None}

    def _may_time(self, low: int, high: int) -> bool:
        return len(self.timings.shared(str(self.variants[low]), str(self.variants[high]))) < _MAX_SESSIONS

    def _ends(self) -> Ends:
        ratio = self.ratio(0, self.last)
        if ratio is None:
            return "unmeasured"
        direction = ratio.direction(self.threshold)
        if direction != "unclear":
            verdicts: dict[str, Ends] = {"slower": "differ", "faster": "opposite", "same": "same"}
            return verdicts[direction]
        # A change of just the threshold never gets clear of it. It is located, and the verdict says unclear.
        if self._judge(0, self.last, 1 + self.threshold / 100) == "step":
            return "differ"
        return "unmeasured" if self._may_time(0, self.last) else "unclear"

    def _judge(self, low: int, high: int, limit: float) -> Literal["step", "flat", "unclear"]:
        """Between half the limit and the limit either answer will do, so that the test always ends."""
        ratio = self.ratio(low, high)
        if ratio is None:
            return "unclear"
        if ratio.high < limit:
            return "flat"
        return "step" if ratio.low > math.sqrt(limit) else "unclear"
