"""Torch or Triton? What two torches, each under two Tritons, say of an upgrade of both.

Under one torch the cases match, and a scan compares them. Two Inductors write other kernels, so between
torches only failures and the time of the whole step are compared.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from triage.analysis.cause.judging import Likeness, likeness_of_ratio
from triage.analysis.changes import Change, Evidence, describe_outcomes, failure_kind
from triage.analysis.codegen import HINT_FACTOR, LIKELY_FACTOR
from triage.analysis.scan import Scan, flaky_cases, judge_scan
from triage.analysis.shares import Step, step_of
from triage.analysis.table import Row, build_rows
from triage.analysis.verdict import Unchecked, Verdict
from triage.analysis.warnings import gather_warnings
from triage.model.crossings import CrossRequest, Stack
from triage.model.kernels import Launch
from triage.model.observations import Observation, Results
from triage.model.results import Result, untestable

Cause = Literal["torch", "triton", "both", "either", "undecided"]
Failure = tuple[str, tuple[str, str]]
"""The test that has it, if one does, and its kind."""

STEP = "the step"
_APART_PERCENT = 5  # the noise floor between timings that did not take turns
_SAME_OPERATORS = 0.01  # of the step: estimates that differ by less cancel out
_CAUSES: dict[tuple[Likeness | None, Likeness | None], tuple[Cause, str]] = {
    # With only the new Triton, then with only the new torch.
    ("bad", "good"): ("triton", "Triton did it: it comes with {triton} under either torch"),
    ("good", "bad"): ("torch", "Torch did it: it comes with {torch} under either Triton"),
    ("good", "good"): ("both", "It takes both: neither {torch} nor {triton} shows it alone"),
    ("bad", "bad"): ("either", "Either does it: {torch} shows it alone, and so does {triton}"),
    ("bad", None): ("triton", "Triton did it: {triton} shows it under the old torch too"),
    (None, "bad"): ("torch", "Torch did it: {torch} shows it with the old Triton too"),
    (None, "good"): ("undecided", "The evidence is short: it takes {triton}, and perhaps {torch} as well"),
    ("good", None): ("undecided", "The evidence is short: it takes {torch}, and perhaps {triton} as well"),
}
_IN_PART: tuple[Cause, str] = "both", "Both did it: {torch} and {triton} each bring a part"
_UNKNOWN: tuple[Cause, str] = "undecided", "The evidence is short: it does not tell {torch} from {triton}"


@dataclass(frozen=True)
class Corner:
    """One torch with one Triton."""

    name: str
    torch: Stack
    triton: Stack
    scan: Scan  # of its torch

    @property
    def result(self) -> Result:
        """That a torch needs what the other Triton lacks says nothing about the subject."""
        result = self.scan.verdict.outcomes[self.name]
        is_mixed = self.triton.triton_name != self.torch.triton_name
        if is_mixed and result.api and result.api.module.startswith("torch/"):
            return untestable(f"this torch does not work with this Triton: {result.api.described()}")
        return result

    @property
    def launches(self) -> list[Launch]:
        cells = [row.cells.get(self.name) for row in self.scan.rows]
        return [cell.launch for cell in cells if cell and cell.launch]

    @property
    def is_whole(self) -> bool:
        """Whether all that it launches was compiled."""
        results = [row.cells[self.name].result for row in self._rows if row.where in ("script", "compiler")]
        return self.result.outcome != "untestable" and all(each.outcome != "untestable" for each in results)

    @property
    def step(self) -> Step | None:
        return step_of(self.scan.rows, self.name) if self.is_whole and self.result.passed else None

    @property
    def is_timed(self) -> bool:
        step = self.step
        rows = [row for row in self._rows if step and row.where == "compiler" and row.case in step.cases]
        return bool(rows) and all(row.microseconds(self.name) for row in rows)

    @property
    def code(self) -> list[tuple[list[str], int]]:
        """Equal where the same machine code is launched as often."""
        return sorted(
            ([each.fingerprint for each in launch.usable], launch.count) for launch in self.launches
        )

    @property
    def guessed(self) -> set[str]:
        """The launches whose estimates lack a loop's length."""
        guessed = set()
        for launch in self.launches:
            if any(each.cost and not each.cost.is_complete for each in launch.usable):
                guessed.add(launch.fingerprint)
        return guessed

    @property
    def failures(self) -> dict[Failure, Row]:
        found: dict[Failure, Row] = {}
        for row in self._rows:
            result = row.cells[self.name].result
            if result.failed and result.category != "tests-failed":
                found.setdefault((row.case if row.where == "test" else "", failure_kind(result)), row)
        return found

    @property
    def _rows(self) -> list[Row]:
        return [row for row in self.scan.rows if self.name in row.cells]

    def passes(self, test: str) -> bool:
        return any(row.case == test and row.cells[self.name].result.passed for row in self._rows)

    def as_json(self) -> dict[str, Any]:
        step = self.step
        return {
            "revision": self.name,
            "python": self.torch.python,
            "torch": self.torch.torch,
            "triton": self.triton.triton,
            **self.result.as_json(),
            "kernels": len(self.launches),
            "step_microseconds": step and round(step.total, 1),
            "timed": self.is_timed,
        }


@dataclass(frozen=True)
class Blame:
    """A change, and which part of the upgrade brings it."""

    change: Change
    cause: Cause
    sentence: str


@dataclass(frozen=True)
class CrossedStacks:
    """Two torches, each under two Tritons, and the verdict on the upgrade."""

    request: CrossRequest
    corners: list[Corner]
    scans: list[Scan]  # under the old torch, and under the new
    blames: list[Blame]
    verdict: Verdict

    @property
    def cause(self) -> Cause | None:
        """Of the first change."""
        return self.blames[0].cause if self.blames else None

    @property
    def awaits_bundle(self) -> bool:
        return any(scan.awaits_bundle for scan in self.scans)

    def as_json(self) -> dict[str, Any]:
        return self.verdict.changes_json() | {
            "cause": self.cause,
            "timed": any(scan.timed for scan in self.scans),
            "revisions": [corner.as_json() for corner in self.corners],
            "changes": [each.change.as_json() | {"cause": each.cause} for each in self.blames],
            "cases": [case for scan in self.scans for case in scan.as_json()["cases"]],
        }


def read_crossing(
    request: CrossRequest, seen: Sequence[Observation], results: Sequence[Results], *, has_bundle: bool
) -> CrossedStacks:
    """The verdict on the upgrade, and what brings each change."""
    corners = []
    for torch in (request.good, request.bad):
        asked = request.scan_under(torch)
        own = [observed for observed in seen if observed.variant in asked.revisions]
        rows = build_rows(request.spec, own, results)
        scan = judge_scan(asked, rows, own, results, named=[torch.beside(torch)], has_bundle=has_bundle)
        corners += [Corner(torch.beside(each), torch, each, scan) for each in (request.good, request.bad)]
    square = _Square(request, *corners)
    blames = [*square.failures(), *square.slowdowns()]
    flaky = list(flaky_cases(request.spec, seen, [blame.change for blame in blames]))
    blames = [blame for blame in blames if all(each.what != blame.change.case for each in flaky)]
    scans = [square.old.scan, square.new.scan]
    verdict = Verdict(
        outcomes={corner.name: corner.result for corner in corners},
        changes=[blame.change for blame in blames],
        hints=[*square.hints(), *square.new.scan.verdict.hints],
        unclear=square.new.scan.verdict.unclear,
        bit_changes=square.new.scan.verdict.bit_changes,
        unchecked=[*flaky, *square.gaps()],
        warnings=gather_warnings({observed.variant: observed.warnings for observed in seen}),
        notes=list(dict.fromkeys(note for scan in scans for note in scan.verdict.notes)),
    )
    verdict = replace(verdict, headline=_headline(verdict, blames, square))
    return CrossedStacks(
        request, list({each.name: each for each in corners}.values()), scans, blames, verdict
    )


@dataclass(frozen=True)
class _Growth:
    """Of the step, from the old stack to another corner."""

    factor: float
    evidence: Evidence
    summary: str


@dataclass(frozen=True)
class _Square:
    request: CrossRequest
    old: Corner
    new_triton: Corner  # with the old torch
    new_torch: Corner  # with the old Triton
    new: Corner

    def _blame(self, change: Change, triton_alone: Likeness | None, torch_alone: Likeness | None) -> Blame:
        pair = triton_alone, torch_alone
        cause, words = _CAUSES.get(pair, _UNKNOWN if None in pair else _IN_PART)
        if self.new_triton.name == self.old.name:
            cause, words = "torch", "Torch did it: both have {triton}"
        bad = self.request.bad
        return Blame(change, cause, words.format(torch=bad.torch, triton=bad.triton_name) + ".")

    def _change(self, case: str, evidence: Evidence, summary: str) -> Change:
        return Change(case, "regression", self.old.name, self.new.name, (self.new.name,), evidence, summary)

    def failures(self) -> Iterator[Blame]:
        """Each that the new stack has, where the old one is known not to."""
        for failure, row in self.new.failures.items():
            if self._likeness(self.old, failure) == "good":
                result = row.cells[self.new.name].result
                change = self._change(row.case, "outcome", describe_outcomes(Result(), result, row.where))
                change = replace(change, signature=result.signature, api=result.api)
                alone = (self._likeness(each, failure) for each in (self.new_triton, self.new_torch))
                yield self._blame(change, *alone)

    def _likeness(self, corner: Corner, failure: Failure) -> Likeness | None:
        """Another error may be the same fault, or may hide it."""
        if corner.result.outcome == "untestable":
            return None
        if failure in corner.failures:
            return "bad"
        if failure[0]:
            return "good" if corner.passes(failure[0]) else None
        shared = self.old.failures.keys() & self.new.failures.keys()
        return "good" if corner.is_whole and corner.failures.keys() <= shared else None

    def growth(self, corner: Corner) -> _Growth | None:
        """None where the two totals do not rest on the same kind of evidence."""
        before, after = self.old.step, corner.step
        if not before or not after or self.old.is_timed != corner.is_timed:
            return None
        if not corner.is_timed and self.old.guessed != corner.guessed:
            return None
        has_same_operators = abs(after.operators - before.operators) <= _SAME_OPERATORS * before.total
        evidence: Evidence = "timing" if corner.is_timed and has_same_operators else "codegen"
        summary = (
            f"{before.total:,.1f} to {after.total:,.1f} µs{'' if evidence == 'timing' else ' by estimate'}, "
            f"kernels {len(before.cases)} -> {len(after.cases)}"
        )
        return _Growth(after.total / before.total, evidence, summary)

    def _is_slower(self, growth: _Growth) -> bool:
        if growth.evidence == "timing":
            return growth.factor > 1 + max(self.request.spec.threshold, _APART_PERCENT) / 100
        return growth.factor >= max(LIKELY_FACTOR, 1 + self.request.spec.threshold / 100)

    @property
    def _asks_speed(self) -> bool:
        return self.request.spec.wants("perf") or self.request.spec.wants("codegen")

    def _step_change(self, growth: _Growth) -> Change:
        change = self._change(STEP, growth.evidence, f"{growth.factor:.2f}x, {growth.summary}")
        return replace(change, growth=growth.factor)

    def slowdowns(self) -> Iterator[Blame]:
        """That of the step, and then each kernel of the new torch that the new Triton makes worse."""
        whole = self.growth(self.new)
        if whole and self._asks_speed and self._is_slower(whole):
            alone = (self._share(each, whole) for each in (self.new_triton, self.new_torch))
            yield self._blame(self._step_change(whole), *alone)
        under_old_torch: Likeness | None = None
        if _worsened(self.old.scan):
            under_old_torch = "bad"
        elif self.old.step and self.new_triton.step and not self.old.scan.verdict.hints:
            under_old_torch = None if self.old.scan.verdict.unclear else "good"
        for change in _worsened(self.new.scan):
            yield self._blame(change, under_old_torch, "good")

    def _share(self, corner: Corner, whole: _Growth) -> Likeness | None:
        part = self.growth(corner)
        return likeness_of_ratio(part.factor, whole.factor) if part else None

    def hints(self) -> Iterator[Change]:
        whole = self.growth(self.new)
        if (
            whole
            and whole.evidence == "codegen"
            and whole.factor >= HINT_FACTOR
            and not self._is_slower(whole)
        ):
            yield self._step_change(whole)

    def gaps(self) -> Iterator[Unchecked]:
        spec = self.request.spec
        for corner in (self.old, self.new):
            if corner.result.failed and (corner is self.old or not list(self.failures())):
                yield Unchecked(corner.name, f"{corner.name} fails: {corner.result.signature}")
            for gap in corner.scan.verdict.unchecked:
                is_of_failure = corner.result.failed and gap.what in self._failing(corner)
                if gap.what not in corner.scan.verdict.outcomes and not is_of_failure:
                    yield gap
        for corner in (self.old, self.new, self.new_triton, self.new_torch):
            if corner.result.outcome == "untestable":
                is_end = corner in (self.old, self.new)
                reason = f"{corner.name} is untestable: {corner.result.signature}"
                yield Unchecked(corner.name, reason, weight="doubt" if is_end else "minor")
        if not spec.subject:
            return
        reason = "only Triton's kernels are compared. Time the whole script in each Python for the rest"
        yield Unchecked("torch's own kernels and host time", reason, weight="minor", is_part=True)
        if self._asks_speed and self.old.result.passed and self.new.result.passed:
            yield from self._untimed_step()

    def _failing(self, corner: Corner) -> set[str]:
        cells = {row.case: row.cells.get(corner.name) for row in corner.scan.rows}
        return {case for case, cell in cells.items() if cell and cell.result.failed}

    def _untimed_step(self) -> Iterator[Unchecked]:
        whole = self.growth(self.new)
        if self.old.code == self.new.code or (whole and whole.evidence == "timing"):
            return
        if not self.request.spec.wants("perf"):
            yield Unchecked(STEP, "the kernels differ, and no timing was asked for", "untimed", "waived")
        elif self.old.scan.awaits_bundle or self.new.scan.awaits_bundle:
            yield Unchecked(STEP, "the kernels differ, and were not timed", "untimed", awaits_gpu=True)
        else:
            reason = "a kernel was not timed, or the two torches leave other work to their own operators"
            yield Unchecked(STEP, f"{reason}. Time the whole script in each Python", "untimed", is_part=True)


def _worsened(scan: Scan) -> list[Change]:
    """The cases that are slower, or whose outputs differ, with no failure."""
    return [change for change in scan.verdict.changes if change.is_finding and not change.signature]


def _headline(verdict: Verdict, blames: Sequence[Blame], square: _Square) -> str:
    span = f"from {square.old.name} to {square.new.name}"
    if blames:
        first = blames[0]
        judged = " Judged from generated code, not timed." if first.change.evidence == "codegen" else ""
        others = " Other changes have other causes." if len({each.cause for each in blames}) > 1 else ""
        return f"{first.change.label.capitalize()} {span}. {first.sentence}{judged}{others}"
    if verdict.status == "inconclusive":
        return f"Inconclusive {span}: {verdict.doubt}."
    if verdict.untimed:
        return f"No new failure or likely slowdown {span}. The kernels differ, and were not timed."
    return f"No regression {span}{', in the Triton kernels' if square.request.spec.subject else ''}."
