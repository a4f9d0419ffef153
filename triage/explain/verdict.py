"""What a saved explanation says."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from triage.errors import TriageError
from triage.explain.findings import Finding, Sides, Tried, resources_json
from triage.explain.records import KIND, ExplainRequest, Explanation, Ranking
from triage.explain.study import judges_of
from triage.explain.timing import timings_by_case, untimed_contests
from triage.probes.bundles import BUNDLE_NAME
from triage.probes.perf import Results, load_results
from triage.reports.text import counted
from triage.runs import Run
from triage.scan.request import Question


@dataclass(frozen=True)
class Verdict:
    request: ExplainRequest
    explanation: Explanation
    sides: Sides
    findings: list[Finding]  # the worst first
    results: list[Results]
    awaits_gpu: bool
    bundle: Path | None  # what is left to time, on the machine that wrote it

    @property
    def question(self) -> Question:
        return self.request.question

    @property
    def regressed(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.judge.symptom]

    @property
    def detailed(self) -> list[Finding]:
        """Those that get a section: what regressed, what was named, and what awaits a timing."""
        named = bool(self.request.cases)
        return [
            f for f in self.findings if f.judge.symptom or (f.study.deep and (named or not f.judge.ratio))
        ]

    @property
    def status(self) -> Literal["found", "none", "inconclusive", "needs-gpu"]:
        if self.regressed:
            return "found"
        if self.awaits_gpu:
            return "needs-gpu"
        ratios = [f.judge.ratio for f in self.findings if f.study.good.fingerprint != f.study.bad.fingerprint]
        is_clear = all(ratio and ratio.direction(self.question.threshold) != "unclear" for ratio in ratios)
        return (
            "none" if is_clear and any(f.study.good.result.passed for f in self.findings) else "inconclusive"
        )

    @property
    def headline(self) -> str:
        span, count = f"from {self.sides.short('good')} to {self.sides.short('bad')}", len(self.findings)
        if self.regressed:
            suspected = sum(finding.judge.symptom == "suspected" for finding in self.regressed)
            caveat = f" {suspected} suspected from generated code, not timed." if suspected else ""
            return f"{len(self.regressed)} of {counted(count, 'case')} regressed {span}.{caveat}"
        if self.status == "needs-gpu":
            return f"No failure or suspected slowdown {span}. The code differs, and was not timed."
        if not any(finding.study.good.result.passed for finding in self.findings):
            failure = str(self.findings[0].study.good.result.signature).rstrip(".")
            return (
                f"Inconclusive {span}: no case compiles under GOOD ({failure}). GOOD comes first, then BAD."
            )
        if self.status == "inconclusive":
            return f"Inconclusive {span}: the code differs, and no clear timing says what that does."
        return f"No case regressed {span}."

    @property
    def notes(self) -> list[str]:
        notes = list(self.explanation.notes)
        if shallow := [finding.study.case for finding in self.regressed if not finding.study.deep]:
            notes.append(
                f"No way round was tried for {'; '.join(shallow[:5])}{' and more' * (len(shallow) > 5)}. "
                "Run the command again, or name them with --case."
            )
        for finding in self.findings:
            binaries, case = finding.study.bad.usable, finding.study.case
            if reason := next((binary.unplayable for binary in binaries if binary.unplayable), None):
                notes.append(
                    f"{finding.study.bad.kernel} cannot be replayed, as {reason}, so it is not timed."
                )
            elif (ran := finding.judge.ran(finding.study.bad)).outcome == "untestable" and ran.signature:
                notes.append(f"{case} was not timed: {ran.signature}.")
        return list(dict.fromkeys(notes))

    @property
    def command(self) -> str:
        request = self.request
        flags = [
            *(f"--case={case}" for case in request.cases),
            *[f"--repo={request.repo}"] * bool(request.repo),
        ]
        return explain_command(self.question, request.good, request.bad, *flags)

    def ranking(self, finding: Finding) -> Ranking | None:
        return next((each for each in self.explanation.rankings if each.case == finding.study.case), None)

    def as_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "summary": self.headline,
            "good": self.request.good,
            "bad": self.request.bad,
            "timed": any(results.timings for results in self.results),
            "ptxas": {side: each.model_dump(exclude={"path"}) for side, each in self.sides.ptxas.items()},
            "cases": [case_json(finding) | self._ranking_json(finding) for finding in self.findings],
            "notes": self.notes,
        }

    def _ranking_json(self, finding: Finding) -> dict[str, Any]:
        ranking = self.ranking(finding)
        return {"likely_commits": [each.model_dump() for each in ranking.top] if ranking else []}


def explain_command(question: Question, *words: str) -> str:
    line = question.model_copy(update={"probes": [], "match": None, "time_all": False}).command_line(*words)
    return shlex.join(["triage", "explain", *shlex.split(line)[2:]])


def case_json(finding: Finding) -> dict[str, Any]:
    judge, parting, names = finding.judge, finding.study.parting, finding.sides.names

    def option(tried: Tried) -> dict[str, Any]:
        return {"change": tried.change, **tried.as_json()}

    def swap(tried: Tried) -> dict[str, Any]:
        side = tried.variant.side
        return {
            "revision": names[side],
            "ptxas_from": names["good" if side == "bad" else "bad"],
            **tried.as_json(),
        }

    return {
        "case": finding.study.case,
        "config": finding.study.config or None,
        "symptom": judge.symptom,
        "evidence": judge.evidence,
        "summary": finding.what,
        "ratio": judge.ratio and round(judge.ratio.value, 4),
        "good": resources_json(judge.good) | {"microseconds": finding.times[0]},
        "bad": resources_json(judge.bad) | {"microseconds": finding.times[1]},
        "first_differing_stage": finding.stage,
        "same_stages": parting.same if parting else [],
        "diff": parting.diff if parting else "",
        "operations": parting.operations if parting else {},
        "instructions": parting.mix if parting else {},
        "layouts": {
            "gone": parting.layouts_gone if parting else [],
            "new": parting.layouts_new if parting else [],
        },
        "fault": finding.fault,
        "swaps": [swap(tried) for tried in finding.swaps],
        "workarounds": [option(tried) | {"line": finding.line(tried)} for tried in finding.workarounds],
        "tried": [option(tried) for tried in finding.options],
    }


def load_verdict(run: Run) -> Verdict:
    request, explanation = run.request(ExplainRequest), run.load(KIND, "", Explanation)
    if not explanation:
        raise TriageError(f"The run {run.id} was interrupted. Run its `triage explain` command again.")
    sides = Sides({"good": request.good, "bad": request.bad}, explanation.ptxas, explanation.old_ptxas_file)
    timings, bundle = timings_by_case(run), run.folder / BUNDLE_NAME
    judges = judges_of(run, explanation.studies, request.question.threshold)
    awaits_gpu = bool(untimed_contests(run, explanation))
    return Verdict(
        request=request,
        explanation=explanation,
        sides=sides,
        findings=[Finding(judge, sides, timings) for judge in judges],
        results=load_results(run),
        awaits_gpu=awaits_gpu,
        bundle=bundle if awaits_gpu and bundle.exists() else None,
    )
