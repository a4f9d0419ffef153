"""Measures the pairs that a search waits for: on this GPU, through a bundle, or by running a script."""

from collections.abc import Sequence

from triage.bisect.commits import metrics
from triage.bisect.commits.bench import Bench
from triage.bisect.commits.journal import Journal
from triage.bisect.commits.leads import Outcomes, Times
from triage.bisect.commits.survey import Stretch
from triage.probes import live, perf
from triage.probes.lab import Lab
from triage.probes.live_peer import Effort
from triage.scan.observe import contender_id

_TRIES = 3  # a build whose script fails this often in a row is untestable
_MIN_ROUNDS = 64  # they take milliseconds, and a second trip to a GPU may take a day


def resolution(journal: Journal, untimed: Sequence[Stretch]) -> float:
    wanted = [each.lead.speeds(each.route).resolution() for each in untimed if isinstance(each.lead, Times)]
    return min(wanted, default=journal.question.threshold)


def gpu_job(lab: Lab, journal: Journal, untimed: Sequence[Stretch]) -> perf.Job:
    checked = {key for results in journal.results for key in results.checks}
    to_check: dict[str, None] = {}
    by_case: dict[str, list[Stretch]] = {}
    for stretch in untimed:
        if isinstance(stretch.lead, Outcomes) and stretch.lead.where == "gpu":
            to_check |= dict.fromkeys(stretch.ends)
        else:
            by_case.setdefault(stretch.lead.case, []).append(stretch)
    checks = perf.planned_checks(filter(None, (journal.observed[sha].recording for sha in to_check)))
    contests = [_contest(journal, case, stretches) for case, stretches in by_case.items()]
    job = perf.new_job(lab, journal.question.target, contests, [c for c in checks if c.id not in checked])
    return job.model_copy(update={"threshold": resolution(journal, untimed), "min_rounds": _MIN_ROUNDS})


def _contest(journal: Journal, case: str, stretches: Sequence[Stretch]) -> perf.Contest:
    """The good end goes first in each: the others' outputs are compared with the first's."""
    span = stretches[0].span
    good_end = span.start if span.rising[0] else span.end
    contenders = {}
    for sha in (good_end, *(sha for stretch in stretches for sha in stretch.ends)):
        recording = journal.observed[sha].recording
        launch = recording.launch(case) if recording else None
        name = contender_id(journal.question, sha, launch) if launch else None
        if recording and launch and (contender := perf.contender(recording, launch, name)):
            contenders[sha] = contender
    timed = (stretch.ends for stretch in stretches if isinstance(stretch.lead, Times))
    pairs = dict.fromkeys((contenders[low].id, contenders[high].id) for low, high in timed)
    return perf.contest(case, list(contenders.values()), pairs)


def live_stretches(journal: Journal, untimed: Sequence[Stretch]) -> list[Stretch]:
    """Those with an end that ran live: the other end must then be timed in the same way."""
    ran = {
        (row.case, sha) for row in journal.rows for sha, c in row.cells.items() if c.launch and c.launch.live
    }
    timed = (each for each in untimed if isinstance(each.lead, Times))
    return [each for each in timed if any((each.lead.case, sha) in ran for sha in each.ends)]


def time_live(lab: Lab, journal: Journal, bench: Bench, untimed: Sequence[Stretch]) -> None:
    subject, pairs = journal.question.subject, list(dict.fromkeys(each.ends for each in untimed))
    assert subject
    entrants = {sha: live.Entrant(subject, bench.build_of(sha)) for pair in pairs for sha in pair}
    live.time_live(
        lab,
        journal.run,
        entrants,
        device=live.require_device(lab),
        pairs=pairs,
        cases=sorted({each.lead.case for each in untimed}),
        effort=Effort(resolution(journal, untimed), lab.settings.budget, _MIN_ROUNDS),
    )
    journal.reload_results()


def sample_script(lab: Lab, journal: Journal, bench: Bench, untimed: Sequence[Stretch]) -> None:
    request = journal.request
    commits = {journal.tested[sha].build: sha for stretch in untimed for sha in stretch.ends}
    builds = {key: bench.build_of(sha) for key, sha in commits.items()}

    def measure(key: str) -> float | None:
        assert request.metric
        tested = journal.tested[commits[key]]
        for _ in range(_TRIES):
            lab.progress.status(f"Measuring {len(builds)} builds in turn; now {tested.commit[:10]}")
            result, number = metrics.run_for_number(
                lab, builds[key], request.question.command, request.metric
            )
            if result.passed:
                return number
        journal.add_tested(tested.model_copy(update={"runs": [*tested.runs, result]}))
        return None

    pairs = [
        (journal.tested[low].build, journal.tested[high].build) for low, high in (s.ends for s in untimed)
    ]
    samples = lab.executor.together(  # numbers from two machines cannot be compared
        lambda: metrics.sample(measure, pairs, resolution(journal, untimed), request.question.repeat),
        commands=3 * len(builds),
    )
    journal.add_samples(dict(samples))
