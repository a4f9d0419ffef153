"""The short form of an explanation, which a bisect's report gives for its worst regressions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from triage.builds.build import Build
from triage.errors import Untestable
from triage.explain import ways
from triage.explain.findings import Finding, Sides
from triage.explain.judging import Judge, badness
from triage.explain.records import Side, Study, Variant
from triage.explain.study import compare_case, swap_ptxas
from triage.explain.trials import Trials, Wanted
from triage.explain.verdict import case_json, explain_command
from triage.files import digest
from triage.probes.lab import Lab
from triage.probes.records import Recording
from triage.runs import Run
from triage.scan import observe
from triage.scan.changes import Change
from triage.scan.request import Question
from triage.targets import find_target

MAX_BRIEFS = 3
_KIND = "briefs"
_JSON_KEYS = ("case", "first_differing_stage", "stage_name", "fault", "swaps", "workarounds")


@dataclass(frozen=True)
class Brief:
    """Its swaps and ways round are never timed, so it judges by the generated code alone."""

    finding: Finding
    recordings: dict[Side, Recording]
    command: str
    key: str | None  # of its swaps and ways round in the run; None where the code cannot judge them

    def as_json(self) -> dict[str, Any]:
        whole, names = case_json(self.finding), self.finding.sides.names
        own = {"before": names["good"], "after": names["bad"], "command": self.command}
        return {key: whole[key] for key in _JSON_KEYS} | own


def load_briefs(
    run: Run, question: Question, changes: Sequence[Change], flags: Sequence[str] = ()
) -> list[Brief]:
    """From the saved run alone. `flags` are what `triage explain` needs to find the revisions."""
    briefs = []
    for change, recordings, study in _worst(run, question, changes):
        names: dict[Side, str] = {"good": change.before, "bad": change.after}
        # Registers and spills say nothing about a kernel that compiles and then runs wrong.
        runs_wrong = change.evidence == "outcome" and study.bad.result.passed
        key = None if runs_wrong else digest(names, study.case, study.good.fingerprint, study.bad.fingerprint)
        deepened = run.load(_KIND, key, Study) if key else None
        ptxas = {side: each.ptxas for side, each in recordings.items() if each.ptxas}
        finding = Finding(
            Judge(deepened or study, [], question.threshold), Sides(names, ptxas), {}, is_known=True
        )
        command = explain_command(question, *names.values(), f"--case={study.case}", *flags)
        briefs.append(Brief(finding, recordings, command, key))
    return briefs


def deepen_briefs(
    lab: Lab, run: Run, question: Question, changes: Sequence[Change], get: Callable[[str], Build]
) -> None:
    """Swap ptxas and try one option, for the worst pair of revisions alone: it costs three compiles."""
    briefs = [each for each in load_briefs(run, question, changes) if each.key and each.finding.judge.symptom]
    briefs = [brief for brief in briefs if brief.finding.sides.names == briefs[0].finding.sides.names]
    if not question.subject or all(run.load(_KIND, str(brief.key), Study) for brief in briefs):
        return
    try:
        builds = {side: get(name) for side, name in briefs[0].finding.sides.names.items()}
    except Untestable:  # pruned, and offline
        return
    lab.progress.status("Looking for the cause of the worst regression")
    trials = Trials(lab, run, question.subject, builds, briefs[0].recordings)
    target = find_target(question.target)
    judges = [brief.finding.judge for brief in briefs]
    swaps = swap_ptxas(trials, [judge.study for judge in judges])
    options = {
        j.study.case: ways.candidates(j.good, j.bad, j.study.parting, target)[:1]
        for j in judges
        if j.symptom == "suspected"
    }
    wanted = [
        Wanted(j.study.bad, j.study.config, options[j.study.case]) for j in judges if j.study.case in options
    ]
    tried = {
        each.case: [Variant(options=options[each.case][0], binary=binary) for binary in each.binaries]
        for each in trials.revisit("bad", wanted).cases
    }
    for brief in briefs:
        study = brief.finding.study
        variants = [*tried.get(study.case, ()), *swaps[study.case]]
        run.save(_KIND, str(brief.key), study.model_copy(update={"variants": variants}))


def _worst(
    run: Run, question: Question, changes: Sequence[Change]
) -> Iterator[tuple[Change, dict[Side, Recording], Study]]:
    recordings: dict[str, Recording | None] = {}
    found: list[tuple[Change, Judge]] = []
    for change in (each for each in changes if each.kind == "regression" and question.subject):
        for name in {change.before, change.after} - recordings.keys():
            observed = run.load(observe.KIND, name, observe.Observed)
            recordings[name] = observed.recording if observed else None
        good, bad = (
            each and each.launch(change.case) for each in map(recordings.get, (change.before, change.after))
        )
        if good and bad:
            study = Study(case=change.case, good=good, bad=bad)
            found.append((change, Judge(study, [], question.threshold)))
    worst: dict[tuple[str, str], tuple[Change, Judge]] = {}  # one size of a kernel stands for the others
    for change, judge in sorted(found, key=lambda pair: _order(*pair)):
        worst.setdefault((judge.study.bad.kernel, change.after), (change, judge))
    for change, judge in list(worst.values())[:MAX_BRIEFS]:
        names: dict[Side, str] = {"good": change.before, "bad": change.after}
        study = compare_case(run, judge.study.good, judge.study.bad)
        if study.parting or study.bad.result.failed:
            yield change, {side: each for side, name in names.items() if (each := recordings[name])}, study


def _order(change: Change, judge: Judge) -> tuple[float, ...]:
    return change.evidence != "outcome", -(change.ratio.value if change.ratio else 1), *badness(judge)
