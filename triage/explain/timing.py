"""Times both sides of each case together with its variants, here or through a bundle."""

from collections.abc import Iterator
from pathlib import Path

from triage.explain.judging import launch_of
from triage.explain.records import ExplainRequest, Explanation, Side
from triage.probes import perf
from triage.probes.bundles import write_bundle
from triage.probes.lab import Lab
from triage.probes.records import Launch, Recording, Result
from triage.runs import Run

# Variants are ranked against each other, which takes more rounds than clearing a threshold.
_ROUNDS = 32


def timings_by_case(run: Run) -> dict[str, list[perf.Timing]]:
    found: dict[str, list[perf.Timing]] = {}
    for results in perf.load_results(run):
        for timing in results.timings:
            found.setdefault(timing.case, []).append(timing)
    return found


def untimed_contests(run: Run, explanation: Explanation) -> list[perf.Contest]:
    timings = timings_by_case(run)

    def is_timed(contest: perf.Contest) -> bool:
        names = {contender.id for contender in contest.contenders}
        return any(names <= timing.results.keys() for timing in timings.get(contest.case, ()))

    return [contest for contest in _contests(explanation) if not is_timed(contest)]


def time_or_bundle(lab: Lab, run: Run, explanation: Explanation, bundle: Path | None) -> None:
    target = run.request(ExplainRequest).question.target
    contests = untimed_contests(run, explanation)
    job = perf.new_job(lab, target, contests).model_copy(update={"min_rounds": _ROUNDS})
    if contests and (bundle or not perf.can_time(lab, target)):
        write_bundle(run, job, bundle)
    if contests and perf.can_time(lab, target):
        perf.time_here(lab, run, job)


def _contests(explanation: Explanation) -> Iterator[perf.Contest]:
    """The good side comes first in each, as the others' outputs are compared with the first one's."""
    launches: dict[str, list[tuple[Side, Launch]]] = {}
    for study in explanation.studies:
        variants = [(v.side, launch_of(getattr(study, v.side), v)) for v in study.variants]
        launches[study.case] = [("good", study.good), ("bad", study.bad), *variants]
    for each in (neighbour for study in explanation.studies for neighbour in study.neighbours):
        changed = launch_of(each.launch, each.variant)
        launches.setdefault(changed.case, [("bad", each.launch)]).append(("bad", changed))
    recordings = {side: Recording(result=Result(), tape=tape) for side, tape in explanation.tapes.items()}
    for case, listed in launches.items():
        found = (perf.contender(recordings[side], launch) for side, launch in listed)
        contenders = [contender for contender in found if contender]
        names = [contender.id for contender in contenders]
        if len(set(names)) > 1 and any(side == "bad" and launch.usable for side, launch in listed):
            yield perf.contest(
                case, contenders, [(names[0], names[1]), *((names[1], name) for name in names[2:])]
            )
