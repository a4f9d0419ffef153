"""The one sampling loop: variants take turns in shuffled rounds until their ratios are clear of a threshold.

It serves the worker too, so it uses only the standard library.
"""

import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from triage.analysis.ratios import FIRST_LOOK, MAX_ROUNDS, Ratio, paired_ratio

Samples = dict[str, list[float]]
"""Each variant's samples, round by round. Two lists pair up over the length of the shorter."""

Take = Callable[[Sequence[str]], Iterable[float | None]]
"""Takes one sample of each named variant, in that order. None means that the variant has failed."""

_DOUBLING_LOOKS = tuple(FIRST_LOOK << step for step in range((MAX_ROUNDS // FIRST_LOOK).bit_length()))


@dataclass(frozen=True, kw_only=True)
class Effort:
    threshold: float = 0  # percent
    seconds: float = math.inf  # it ends sampling once the first of `looks` is reached
    min_rounds: int = 0
    # The rounds after which ratios are judged. Each look risks an error.
    looks: Sequence[int] = _DOUBLING_LOOKS
    ratio: Callable[[Sequence[float], Sequence[float]], Ratio] = paired_ratio


def sample(
    take: Take, names: Iterable[str], pairs: Sequence[tuple[str, str]], effort: Effort, *, batch: int = 1
) -> Samples:
    """Sample until each pair's ratio is clear or the time is up. `take` gets `batch` rounds at a time.

    A variant leaves once its pairs are clear. One that is in no pair stays as long as any other, and one that
    fails leaves without samples.
    """
    samples: Samples = {name: [] for name in names}
    active = list(samples)
    shuffler = random.Random(0)
    deadline = time.monotonic() + effort.seconds
    rounds = 0
    for look in effort.looks:
        look = max(look, effort.min_rounds)
        while active and rounds < look:
            if rounds >= effort.looks[0] and time.monotonic() > deadline:
                return samples
            count = min(batch, look - rounds)
            order = [name for _ in range(count) for name in shuffler.sample(active, len(active))]
            _add(samples, order, take(order))
            active = [name for name in active if name in samples]
            rounds += count
        active = _still_needed(active, samples, pairs, effort)
    return samples


def one_by_one(take: Callable[[str], float | None]) -> Take:
    return lambda order: map(take, order)


def _add(samples: Samples, order: Sequence[str], values: Iterable[float | None]) -> None:
    for name, value in zip(order, values, strict=True):
        if value is None:
            samples.pop(name, None)
        elif name in samples:
            samples[name].append(value)


def _still_needed(
    active: list[str], samples: Samples, pairs: Sequence[tuple[str, str]], effort: Effort
) -> list[str]:
    unclear: set[str] = set()
    for before, after in pairs:
        if before in active and after in active:
            ratio = effort.ratio(samples[before], samples[after])
            if ratio.direction(effort.threshold) == "unclear":
                unclear.update((before, after))
    if not unclear:
        return []
    paired = {name for pair in pairs for name in pair}
    return [name for name in active if name in unclear or name not in paired]
