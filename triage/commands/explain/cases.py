"""What an explanation says: the verdict, and beside it each case's findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from triage.analysis.cause.findings import Finding, Sides, case_json
from triage.analysis.cause.judging import SIDES, Judge, badness
from triage.analysis.coverage import gaps_of
from triage.analysis.table import Cell, Row, group_timings
from triage.analysis.verdict import UNTIMED_IR, Criteria, Unchecked, Verdict, judge
from triage.analysis.warnings import gather_warnings
from triage.commands.explain.records import ExplainRequest, Explanation, Ranking
from triage.model.observations import Results
from triage.model.results import Result
from triage.model.subjects import NEVER_LAUNCHED
from triage.wording import counted, listed


@dataclass(frozen=True)
class Explained:
    request: ExplainRequest
    explanation: Explanation
    sides: Sides
    findings: list[Finding]  # the worst first
    results: Sequence[Results]
    verdict: Verdict

    @property
    def detailed(self) -> list[Finding]:
        """Those that get a section: what regressed, what was named, and what awaits a timing."""
        detailed = []
        for finding in self.findings:
            is_wanted = self.request.cases or not finding.judge.ratio
            if finding.judge.symptom or (finding.study.deep and is_wanted):
                detailed.append(finding)
        return detailed

    def ranking(self, finding: Finding) -> Ranking | None:
        """The commits that are likeliest for a case."""
        return next((each for each in self.explanation.rankings if each.case == finding.study.case), None)

    def as_json(self) -> dict[str, Any]:
        cases = []
        for finding in self.findings:
            ranking = self.ranking(finding)
            likely = [each.model_dump() for each in ranking.top] if ranking else []
            bumps = [each.model_dump() for each in ranking.llvm_bumps] if ranking else []
            cases.append(case_json(finding) | {"likely_commits": likely, "llvm_bumps": bumps})
        ptxas = {
            side: {"version": each.version, "flags": each.flags} for side, each in self.sides.ptxas.items()
        }
        return {
            "good": self.request.good,
            "bad": self.request.bad,
            "timed": any(results.timings for results in self.results),
            "ptxas": ptxas,
            "cases": cases,
            "warnings": self.verdict.changes_json()["warnings"],
        }


def read_explanation(
    request: ExplainRequest, explanation: Explanation, results: Sequence[Results], *, awaits_gpu: bool
) -> Explained:
    """With `awaits_gpu`, something that can be replayed has not been timed."""
    sides = Sides({"good": request.good, "bad": request.bad}, explanation.ptxas, explanation.old_ptxas_file)
    timings, threshold = group_timings(results), request.spec.threshold
    judges = [Judge(study, timings.get(study.case, []), threshold) for study in explanation.studies]
    findings = [Finding(each, sides, timings) for each in sorted(judges, key=badness)]

    rows = [_script_row(request, explanation), *(finding.judge.row for finding in findings)]
    criteria = Criteria(SIDES, threshold, can_time_later=awaits_gpu, is_ir=request.spec.is_ir)
    verdict = judge(rows, criteria).only("regression")
    verdict = verdict.lacking(*_unchecked(explanation, sides, findings))
    if awaits_gpu:
        verdict = verdict.lacking(
            Unchecked(request.spec.name, "it was not timed", "untimed", awaits_gpu=True)
        )
    verdict = replace(
        verdict,
        has_other_answer=any(finding.stage for finding in findings),
        warnings=gather_warnings({sides.names[side]: each for side, each in explanation.warnings.items()}),
        headline=_headline(verdict, explanation, sides, findings),
        notes=list(dict.fromkeys(_notes(explanation, sides, findings))),
    )
    return Explained(request, explanation, sides, findings, results, verdict)


def _script_row(request: ExplainRequest, explanation: Explanation) -> Row:
    bad = Result()
    if explanation.script_failure:
        bad = Result(outcome="fail", signature=explanation.script_failure)
    return Row(request.spec.name, "script", {"good": Cell(Result()), "bad": Cell(bad)})


def _unchecked(explanation: Explanation, sides: Sides, findings: Sequence[Finding]) -> Iterator[Unchecked]:
    good, bad = sides.short("good"), sides.short("bad")
    studies = [finding.study for finding in findings]
    if studies and not any(study.good.result.passed for study in studies):
        reason = f"no case compiles under {good} ({str(studies[0].good.result.signature).rstrip('.')})"
        if any(study.good.result.failed and study.bad.result.passed for study in studies):
            reason += ". GOOD comes first, then BAD"
        yield Unchecked(good, reason)
    yield from gaps_of(explanation.gaps)
    for case in explanation.unreached:
        yield Unchecked(case, f"{bad} does not launch every case")
    if not studies:
        yield Unchecked(bad, f"{good} and {bad} have no case in common")
    for finding in findings:
        if any(cell.result.outcome == "untestable" for cell in finding.judge.row.cells.values()):
            yield Unchecked(finding.study.case, f"{finding.study.case} {finding.summary}")


def _headline(verdict: Verdict, explanation: Explanation, sides: Sides, findings: Sequence[Finding]) -> str:
    span = f"from {sides.short('good')} to {sides.short('bad')}"
    regressed = sum(finding.judge.symptom is not None for finding in findings)
    if regressed and all(change.kind == "difference" for change in verdict.changes):
        return f"The outputs of {regressed} of {counted(len(findings), 'case')} differ {span}."
    if regressed:
        likely = sum(finding.judge.symptom == "suspected" for finding in findings)
        cases = counted(len(findings), "case")
        if likely == regressed:
            return f"{likely} of {cases} likely slower {span}, judged from generated code and not timed."
        more = f" Judged from generated code and not timed: {likely} likely slower." if likely else ""
        return f"{regressed - likely} of {cases} regressed {span}.{more}"
    if explanation.script_failure:
        return (
            f"The script itself fails under {sides.short('bad')}: {explanation.script_failure.rstrip('.')}."
        )
    if verdict.only_lacks_data:
        return f"No failure or likely slowdown {span}, but {UNTIMED_IR}."
    if verdict.status == "needs-gpu":
        return f"No failure or likely slowdown {span}. The code differs, and was not timed."
    if verdict.status == "inconclusive":
        return f"Inconclusive {span}: {verdict.doubt}."
    return f"No case regressed {span}."


def _notes(explanation: Explanation, sides: Sides, findings: Sequence[Finding]) -> Iterator[str]:
    yield from explanation.notes
    regressed = [finding for finding in findings if finding.judge.symptom]
    shallow = [
        finding.study.case for finding in regressed if not (finding.study.deep or finding.judge.api_fault)
    ]
    if shallow:
        yield (
            f"No workaround was tried for {_listed(shallow)}. "
            "Run the command again, or name them with --case."
        )
    astray = [finding.study.case for finding in regressed if not finding.judge.compares_telling_config]
    if astray:
        yield (
            f"The timings of {_listed(astray)} point to another autotune config than the one compared. "
            "Run the command again to look into that one."
        )
    if explanation.unreached:
        yield f"Not launched under {sides.short('bad')}: {_listed(explanation.unreached)}."
    for finding in findings:
        launch = finding.study.bad
        for change in finding.judge.differences.bit_changes:
            yield f"{change.case}: {change.summary}."
        ran = finding.judge.ran(launch)
        if launch.unplayable not in (None, *NEVER_LAUNCHED):
            yield f"{launch.kernel} is not timed, as {launch.unplayable}. bisect --live times it."
        elif ran.outcome == "untestable" and ran.signature:
            yield f"{finding.study.case} was not timed: {ran.signature}."


def _listed(cases: list[str]) -> str:
    return listed(cases, separator="; ")
