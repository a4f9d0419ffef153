"""What the verdict on a branch, without and with a group, means for that group."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from triage.analysis.changes import Change, Evidence, failure_kind
from triage.analysis.scan import judge_scan
from triage.analysis.table import Row, build_rows
from triage.analysis.verdict import Unchecked, Verdict
from triage.model.observations import Observation, Results
from triage.model.results import Result
from triage.model.spec import Metric, ProbeSpec, ScanRequest
from triage.picks.records import Status, TableRow

MAX_ROWS = 30
_LABELS = {"gpu": ", results on the GPU", "interpreter": ", results in the interpreter"}


@dataclass(frozen=True)
class Expectation:
    """What a bisect says that a commit fixes."""

    cases: frozenset[str]
    evidence: Evidence
    is_guess: bool = False


@dataclass(frozen=True)
class Ruling:
    """A verdict as a group's status."""

    status: Status
    text: str
    failure: Result | None = None  # set where another commit may fix it
    awaits_gpu: bool = False
    is_unclear: bool = False  # it works, and a timing is not clear of the threshold
    is_unchecked: bool = False  # the check, or a part of it, did not run, so the group is not delivered


@dataclass(frozen=True)
class BeforeAfter:
    spec: ProbeSpec
    before: Observation
    after: Observation
    results: Sequence[Results] = ()
    expected: Expectation | None = None
    metric: Metric | None = None
    numbers: tuple[Sequence[float], Sequence[float]] | None = None  # that the script printed, round by round
    edited: Sequence[str] = ()  # the group's Python files, where the tests come from the tree

    @property
    def _names(self) -> list[str]:
        return [self.before.variant, self.after.variant]

    @property
    def _spec(self) -> ProbeSpec:
        """With --match, a bisect steps over other failures. Here each one counts."""
        return self.spec.model_copy(update={"match": None, "time_all": False})

    @cached_property
    def _rows(self) -> list[Row]:
        rows = build_rows(self._spec, [self.before, self.after], self.results)
        if self.metric and self.numbers:
            script = rows[0]
            script.metric = self.metric
            for name, numbers in zip(self._names, self.numbers, strict=True):
                script.cells[name] = replace(script.cells[name], variant_id=name, numbers=numbers)
        return rows

    @cached_property
    def verdict(self) -> Verdict:
        """That of a scan from the branch to the branch with the group."""
        request, seen = ScanRequest(spec=self._spec, revisions=self._names), [self.before, self.after]
        return judge_scan(request, self._rows, seen, self.results, named=self._names, has_bundle=True).verdict

    @cached_property
    def gaps(self) -> list[Unchecked]:
        """What went unchecked. A case that fails alike on both sides is not the group's doing."""
        names = dict(zip(self._names, ("the branch", "the group"), strict=True))
        gaps = []
        for gap in self.verdict.gaps:
            what, reason = gap.what, gap.reason
            for tree, name in names.items():
                what, reason = what.replace(tree, name), reason.replace(tree, name)
            is_harmless = gap.cause == "failing" or (gap.what == self.before.variant and self._brings_tests)
            weight = "minor" if is_harmless or self._removes(gap) else gap.weight
            gaps.append(replace(gap, what=what, reason=reason, weight=weight))
        return gaps

    def _removes(self, gap: Unchecked) -> bool:
        """Whether it is a test that has gone from a file which the group edits, as when it is renamed."""
        if gap.cause != "gone":
            return False
        file = gap.what.partition("::")[0]
        if not file.endswith(".py"):  # unittest's module.Class
            file = file.rpartition(".")[0].replace(".", "/") + ".py"
        return any(f"/{path}".endswith(f"/{file}") for path in self.edited)

    def unchecked(self, title: str) -> list[Unchecked]:
        """For a verdict over several groups: this one if it is not settled, and the parts of its check."""
        ruling = self.ruling
        parts = [replace(gap, weight="minor") for gap in self.gaps if gap.is_part and not gap.awaits_gpu]
        if ruling.status == "applies" or ruling.awaits_gpu:
            return [Unchecked(title, ruling.text, awaits_gpu=ruling.awaits_gpu, is_part=True), *parts]
        return parts

    def timed_by(self) -> Results | None:
        """The results that the table's times come from."""
        used = [timing for row in self._rows if row.ratio(*self._names) for timing in row.timings]
        return next((each for each in self.results if any(timing in used for timing in each.timings)), None)

    @cached_property
    def ruling(self) -> Ruling:
        if self.after.unavailable:
            return self._unbuilt(self.after.unavailable)
        old, new = (self.verdict.outcomes[name] for name in self._names)
        if new.outcome == "untestable":
            return _not_verified(f"it is untestable: {new.signature}")
        worse = [each for each in self.verdict.only("regression").changes if each.evidence != "codegen"]
        differences = [each for each in worse if each.kind == "difference"]
        worse = [each for each in worse if each.kind != "difference"]
        flaky = [gap for gap in self.gaps if gap.cause == "flaky"]
        if flaky and not worse:
            return _not_verified(f"{flaky[0].what} is flaky: another run ended otherwise. Leave it out")
        if worse and worse[0].evidence == "outcome":
            test = f"{worse[0].case}: " if self._has_tests and worse[0].case != self.spec.name else ""
            text = f"applies, but fails: {test}{worse[0].signature}"
            return Ruling("failed", text, self._failure(worse[0].case))
        if added := self._added_failure():
            return Ruling("failed", f"applies, but fails: {added[0]}: {added[1].signature}", added[1])
        by_test = self._ran_to_its_end(self.after) and bool(self.before.script and self.before.script.tests)
        if new.failed and not by_test and failure_kind(new) != failure_kind(old):
            return Ruling("failed", f"applies, but fails: {new.signature}", new)
        if worse:
            return Ruling("failed", f"applies, but slows {worse[0].case} down: {worse[0].summary}")
        if differences:
            return self._other_outputs(differences[0])
        fixes = self.verdict.only("fix").changes
        if self.expected:
            if self._fixed_cases(fixes, self.expected, new).isdisjoint(self.expected.cases):
                return self._not_fixed(self.expected, self._outcome_of(self.expected) or new)
        elif new.failed and not fixes and not by_test:
            return _not_verified(f"it fails without the group too: {new.signature}")
        return self._no_worse()

    def _fixed_cases(self, fixes: Sequence[Change], expected: Expectation, new: Result) -> set[str]:
        """Generated code counts only where the bisect had no better evidence."""
        fixed = {each.case for each in fixes if each.evidence != "codegen" or expected.evidence == "codegen"}
        if fixed and self._has_tests and new.passed:
            fixed.add(self.spec.name)
        return fixed

    def _other_outputs(self, difference: Change) -> Ruling:
        """With --exact, other bits are a failure. Otherwise the group may as well have fixed them."""
        seen = f"for {difference.case} {difference.summary}"
        if self.spec.exact:
            return Ruling("failed", f"applies, but {seen}")
        return replace(_not_verified(seen), is_unchecked=False)

    @property
    def _has_tests(self) -> bool:
        return any(row.where == "test" for row in self._rows)

    @property
    def _brings_tests(self) -> bool:
        """Whether every test that the command selects comes with the group."""
        ending = self.before.script
        return bool(ending and ending.category == "no-tests" and self._has_tests)

    @staticmethod
    def _ran_to_its_end(side: Observation) -> bool:
        ending = side.script
        return bool(ending and (ending.passed or ending.category == "tests-failed"))

    def _added_failure(self) -> tuple[str, Result] | None:
        """A test that the group brings, and that fails."""
        if not self._ran_to_its_end(self.before):
            return None
        for row in self._rows:
            cell = row.cells.get(self.after.variant)
            if row.where == "test" and cell and cell.result.failed and self.before.variant not in row.cells:
                return row.case, cell.result
        return None

    def _unbuilt(self, unbuilt: Result) -> Ruling:
        if self.before.unavailable:
            return _not_verified(f"the branch itself {self.before.unavailable.signature}")
        if not unbuilt.failed:  # the machine was the cause
            return _not_verified(f"it {unbuilt.signature}")
        return Ruling("failed", f"applies, but {unbuilt.signature}", unbuilt)

    def _failure(self, case: str) -> Result:
        cells = [row.cells.get(self.after.variant) for row in self._rows if row.case == case]
        return next(cell.result for cell in cells if cell and cell.result.failed)

    def _outcome_of(self, expected: Expectation) -> Result | None:
        """Of the tests that the group should fix, if it is tests that it should fix."""
        ending = self.after.script
        results = [ending.tests[test] for test in expected.cases if ending and test in ending.tests]
        return min(results, key=lambda result: (not result.failed, result.passed), default=None)

    def _not_fixed(self, expected: Expectation, new: Result) -> Ruling:
        if self.before.unavailable:
            return _not_verified("the branch has no build to compare it with")
        is_untimed = not expected.cases.isdisjoint(self.verdict.untimed)
        if is_untimed and not new.failed and expected.evidence != "codegen":
            return Ruling("applies", "applies and builds; the fix is not yet timed", awaits_gpu=True)
        if any(each.case in expected.cases for each in self.verdict.unclear):
            return Ruling("applies", "applies and builds; the timing is not clear of the threshold")
        if new.outcome == "untestable":
            return _not_verified(f"{min(expected.cases)} is untestable: {new.signature}")
        if expected.evidence == "outcome" and not new.failed:
            return Ruling("applies", "applies and passes; not verified, as the branch passes without it too")
        failure = new if new.failed and not expected.is_guess else None
        return Ruling("failed", f"applies, but does not fix {min(expected.cases)}", failure)

    def _no_worse(self) -> Ruling:
        """Nothing is known to have broken or slowed."""
        verdict = self.verdict.only("regression")
        for gap in self.gaps:
            if gap.weight in ("doubt", "essential") and gap.cause != "untimed" and not gap.awaits_gpu:
                return _not_verified(gap.clause)
        if verdict.changes:
            suspected = verdict.changes[0]
            text = f"applies; not verified until it is timed, as for {suspected.case} {suspected.summary}"
            return Ruling("applies", text, awaits_gpu=True)
        if verdict.unclear:
            reason = f"the timing of {verdict.unclear[0].case} is not clear of the threshold"
            return replace(_not_verified(reason), is_unclear=True, is_unchecked=False)
        if any(each.weight in ("doubt", "essential") for each in self.gaps):
            text = "applies; not verified until it is timed, as its generated code differs"
            return Ruling("applies", text, awaits_gpu=True)
        if verdict.bit_changes:
            change = verdict.bit_changes[0]
            return Ruling("verified", f"verified; for {change.case} {change.summary}")
        return Ruling("verified", "verified")

    def table(self) -> list[TableRow]:
        """The cases that changed come first."""
        changed = {change.case for change in self.verdict.changes}
        rows = [row for row in self._rows if not self._is_plain(row)]
        rows.sort(key=lambda row: row.case not in changed)
        table = []
        for row in rows[:MAX_ROWS]:
            before, after = (self._cell(row, name) for name in self._names)
            ratio = row.ratio(*self._names)
            table.append(
                TableRow(row.case + _LABELS.get(row.where, ""), before, after, ratio.value if ratio else None)
            )
        return table

    def _is_plain(self, row: Row) -> bool:
        """That a kernel's file runs to its end is not worth a row, and nor is a test that stays as it was."""
        if row.where == "test":
            results = [cell.result for cell in row.cells.values()]
            return not any(each.failed for each in results) and len({each.outcome for each in results}) == 1
        if row.where != "script" or not self.spec.subject:
            return False
        return all(cell.result.passed for cell in row.cells.values())

    def _cell(self, row: Row, name: str) -> str:
        cell = row.cells.get(name)
        if not cell:
            return ""
        if not cell.result.passed:
            return f"{cell.result.outcome}: {cell.result.signature}"
        if cell.numbers:
            return f"{statistics.median(cell.numbers):.6g}"
        if not cell.launch:
            return "pass"
        if row.ratio(*self._names):
            ids = {each.variant_id for each in row.cells.values()}
            shared = next(timing for timing in row.timings if ids <= timing.samples.keys())
            return f"{statistics.median(shared.samples[str(cell.variant_id)]):,.1f} µs"
        before = row.cells.get(self.before.variant)
        if before and before is not cell and before.variant_id == cell.variant_id:
            return "the same machine code"
        binary = cell.shown_binary
        return f"{binary.registers} registers, {binary.stack_bytes} spilled bytes, not timed"


def _not_verified(reason: str) -> Ruling:
    return Ruling("applies", f"applies; not verified, as {reason}", is_unchecked=True)
