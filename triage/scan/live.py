"""When a bisect times its subject live, and how what ran joins what was recorded."""

import contextlib
from collections.abc import Callable, Sequence

from triage.builds.build import Build
from triage.errors import Untestable
from triage.probes import live, live_peer, perf
from triage.probes.lab import Lab
from triage.probes.records import Launch, Recording
from triage.runs import Run
from triage.scan.observe import Observed
from triage.scan.request import Question


def live_cases(lab: Lab, question: Question, seen: Sequence[Observed]) -> list[str] | None:
    """The cases that only live timing can serve on this machine. None means all of them."""
    if question.live:
        return None
    if not question.wants("perf") or not (perf.can_time(lab, question.target) or _has_other_gpu(lab)):
        return []
    recordings = [observed.recording for observed in seen if observed.recording]
    if not lab.gpu or any(recording.result.outcome == "untestable" for recording in recordings):
        return None
    launches = (launch for recording in recordings for launch in recording.launches)
    return sorted({launch.case for launch in launches if launch.unplayable})


def _has_other_gpu(lab: Lab) -> bool:
    """AMD's or Intel's, which no binary is replayed on. With --target the user means another GPU."""
    build = lab.python.packages.get("torch", "").partition("+")[2]
    return not lab.settings.target and build.startswith(("rocm", "xpu")) and bool(live_peer.find_device(lab))


def time_revisions(
    lab: Lab,
    run: Run,
    question: Question,
    seen: Sequence[Observed],
    get: Callable[[str], Build],
    cases: list[str] | None,
) -> None:
    """Time `seen` live, each against the next, unless an earlier call did."""
    assert question.subject
    entrants = {}
    for observed in (each for each in seen if not each.unavailable):
        with contextlib.suppress(Untestable):
            entrants[observed.revision] = live.Entrant(question.subject, get(observed.revision))
    ran = {name: each for results in reversed(perf.load_results(run)) for name, each in results.live.items()}
    if not all(name in ran and _is_of(ran[name], entrant) for name, entrant in entrants.items()):
        live.time_live(
            lab, run, entrants, device=live.require_device(lab), cases=cases, overhead=question.live
        )


def _is_of(ran: Recording, entrant: live.Entrant) -> bool:
    """A commit may have been built again since. What could not be tested gets another try."""
    return ran.result.outcome != "untestable" and all(launch.live == entrant.id for launch in ran.launches)


def with_live(question: Question, observed: Observed, results: Sequence[perf.Results]) -> Observed:
    """What really ran takes the place of what was recorded. The generated code stays, if it is this GPU's."""
    ran = [each for each in results if observed.revision in each.live]
    if not ran:
        return observed
    recorded, newest = observed.recording, ran[0].live[observed.revision]
    if not recorded or ran[0].device.target != question.target:
        recorded = Recording(result=newest.result)
    launches = {launch.case: launch for launch in recorded.launches}
    for launch in (launch for each in reversed(ran) for launch in each.live[observed.revision].launches):
        launches[launch.case] = _joined(recorded.launch(launch.case), launch)
    notes = [note for note in recorded.notes if "left out" not in note and "skipped" not in note]
    update = {"result": newest.result, "launches": list(launches.values()), "notes": notes + newest.notes}
    return observed.model_copy(update={"recording": recorded.model_copy(update=update)})


def _joined(recorded: Launch | None, ran: Launch) -> Launch:
    agree = recorded and recorded.result.passed and ran.result.passed
    return recorded.model_copy(update={"live": ran.live}) if recorded and agree else ran
