"""What a search inside LLVM has timed: both Tritons' code of each case, together with every LLVM's."""

from collections.abc import Iterator
from itertools import pairwise

from triage.analysis.cause.judging import launch_of
from triage.measure.replay import comparison_of
from triage.measure.sides import replayable
from triage.model.kernels import Launch
from triage.model.llvm import LlvmLog
from triage.model.studies import Side
from triage.model.timings import Comparison


def comparisons_of(log: LlvmLog) -> Iterator[Comparison]:
    """Each variant is judged against the good side, and a step by its two neighbours."""
    places: dict[str | None, int] = {name: at for at, name in enumerate(log.row.names)}
    for trail in log.trails:
        study = trail.study
        if not study.good.result.passed or not study.bad.result.passed:
            continue
        launches: list[tuple[Side, Launch]] = [("good", study.good), ("bad", study.bad)]
        for attempt in sorted(trail.attempts, key=lambda each: places.get(each.llvm, -1)):
            side = attempt.variant.side
            launches.append((side, launch_of(getattr(study, side), attempt.variant)))
        variants = replayable(log, launches)
        names = list(dict.fromkeys(each.id for each in variants))
        if len(names) > 1:
            yield comparison_of(study.case, variants, pairwise(names))
