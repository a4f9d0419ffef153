"""What an explanation has timed: both sides of each case, together with its variants."""

from collections.abc import Iterator

from triage.analysis.cause.judging import launch_of
from triage.commands.explain.records import Explanation
from triage.measure.replay import comparison_of
from triage.measure.sides import replayable
from triage.model.kernels import Launch
from triage.model.studies import Crossing, Side
from triage.model.timings import Comparison


def comparisons_of(explanation: Explanation) -> Iterator[Comparison]:
    """The good side comes first in each, then the bad side, then what was tried."""
    launches: dict[str, list[tuple[Side, Launch]]] = {}
    for study in explanation.studies:
        crossing = study.crossing if study.crossing and study.bad.result.passed else Crossing()
        mixes = crossing.mixes + crossing.round_trips
        tried = [(v.side, launch_of(getattr(study, v.side), v)) for v in (*study.variants, *mixes)]
        launches[study.case] = [("good", study.good), ("bad", study.bad), *tried]
    for each in (neighbour for study in explanation.studies for neighbour in study.neighbours):
        changed = launch_of(each.launch, each.variant)
        launches.setdefault(changed.case, [("bad", each.launch)]).append(("bad", changed))
    for case, listed in launches.items():
        variants = replayable(explanation, listed)
        names = [each.id for each in variants]
        if len(set(names)) > 1 and any(side == "bad" and launch.usable for side, launch in listed):
            yield comparison_of(
                case, variants, [(names[0], names[1]), *((names[1], name) for name in names[2:])]
            )
