"""What the observations of a subject or a command under a row of revisions say."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from triage.analysis.changes import Change
from triage.analysis.coverage import gaps_of
from triage.analysis.live import with_live
from triage.analysis.table import Row, build_rows, matching
from triage.analysis.verdict import UNTIMED_IR, Criteria, Speed, Unchecked, Verdict, judge
from triage.analysis.warnings import gather_warnings
from triage.model.kernels import Recording, open_gaps
from triage.model.observations import Observation, Results
from triage.model.results import untestable
from triage.model.spec import ProbeSpec, ScanRequest
from triage.model.subjects import NEVER_LAUNCHED
from triage.model.timings import OVERHEAD_SUFFIX
from triage.wording import counted

_NOT_RUN = untestable("it did not run")


@dataclass(frozen=True)
class Scan:
    request: ScanRequest
    rows: Sequence[Row]
    results: Sequence[Results]
    awaits_bundle: bool  # the run's bundle holds something that was not timed
    verdict: Verdict

    @property
    def timed(self) -> bool:
        return any(each.timings for each in self.results)

    def as_json(self) -> dict[str, Any]:
        cases = [_row_json(row) for row in self.rows]
        return {"timed": self.timed, **self.verdict.changes_json(), "cases": cases}


def read_scan(
    request: ScanRequest,
    seen: Sequence[Observation],
    results: Sequence[Results],
    *,
    has_bundle: bool = False,
    order: Sequence[str] = (),
) -> Scan:
    """The scan of all cases, whose two ends the user named. `order` is as in `Criteria`."""
    rows = build_rows(request.spec, seen, results)
    ends = request.revisions[0], request.revisions[-1]
    return judge_scan(request, rows, seen, results, named=ends, has_bundle=has_bundle, order=order)


def judge_scan(
    request: ScanRequest,
    rows: Sequence[Row],
    seen: Sequence[Observation],
    results: Sequence[Results],
    *,
    named: Sequence[str],
    has_bundle: bool,
    order: Sequence[str] = (),
) -> Scan:
    """As `read_scan`, for a caller that chooses among the rows of `seen` or adds to them."""
    spec = request.spec
    awaits_bundle = has_bundle and _has_untried_launch(rows)
    criteria = Criteria(
        request.revisions, spec.threshold, named, order, _speed(spec), awaits_bundle, spec.is_ir
    )
    verdict = judge(rows, criteria)
    verdict = replace(verdict, unchecked=[*verdict.unchecked, *unrecorded(spec, seen, results)])
    if flaky := list(flaky_cases(spec, seen, verdict.changes)):
        unsteady = {each.what for each in flaky}
        steady = [change for change in verdict.changes if change.case not in unsteady]
        verdict = replace(verdict, changes=steady).lacking(*flaky)
    notes = [*_recording_notes(spec, seen, results), *_row_notes(rows)]
    verdict = replace(verdict, warnings=gather_warnings({each.variant: each.warnings for each in seen}))
    verdict = replace(verdict, headline=_headline(verdict), notes=list(dict.fromkeys(notes)))
    return Scan(request, rows, results, awaits_bundle, verdict)


def _speed(spec: ProbeSpec) -> Speed:
    if "perf" in spec.probes:
        return "timing-by-name"
    if spec.wants("perf"):
        return "timing"
    return "codegen" if spec.wants("codegen") else "ignored"


def _has_untried_launch(rows: Sequence[Row]) -> bool:
    for row in rows:
        tried = {name for timing in row.timings for name in timing.results}
        for cell in row.cells.values():
            is_playable = cell.launch and cell.result.passed and not cell.launch.unplayable
            if is_playable and cell.variant_id not in tried:
                return True
    return False


def unrecorded(
    spec: ProbeSpec, seen: Sequence[Observation], results: Sequence[Results]
) -> Iterator[Unchecked]:
    """What was asked of a subject, and has no row in its table."""
    if not spec.subject:
        return
    if spec.probes == ["correctness"] and not spec.subject.has_references and not results:
        if not spec.subject.is_suite:
            reason = "a plain script has no reference, so only a GPU can compare its outputs"
            yield Unchecked(spec.name, reason)
        elif not any(observed.checked for observed in seen):
            yield Unchecked(spec.name, "only a GPU can run the tests' assertions")
    recordings = [with_live(spec, observed, results).recording for observed in seen]
    yield from gaps_of(open_gaps([each for each in recordings if each]))
    have_tests_run = spec.subject.is_suite and any(observed.checked for observed in seen)
    if results and spec.wants("correctness") and not have_tests_run:
        recorded = [each for each in recordings if each]
        if len({tuple(launch.fingerprint for launch in each.launches) for each in recorded}) > 1:
            yield from gaps_of(gap for each in recorded for gap in each.unrun_checks)
    if results:
        checked = {case for each in recordings if each for case in _checked_cases(each)}
        for row in build_rows(spec, seen, results):
            yield from _uncompared_outputs(spec, row, is_checked=spec.subject.is_suite or row.case in checked)


def _checked_cases(recording: Recording) -> Iterator[str]:
    """Those whose wrong results would fail a live run. A check that is only printed would not."""
    yield from recording.checked_live
    for check in recording.checks + [each for each in recording.script_checks if each.is_binding]:
        yield from check.launches


def _uncompared_outputs(spec: ProbeSpec, row: Row, *, is_checked: bool) -> Iterator[Unchecked]:
    """A launch whose code differs, and that no replay could compare. Live, the subject's own checks run."""
    launches = [(name, cell.launch) for name, cell in row.cells.items() if cell.launch and cell.result.passed]
    refusals = [each for timing in row.timings for each in timing.results.values() if not each.passed]
    for (before, old), (after, new) in pairwise(launches):
        is_recorded = old.is_recorded and new.is_recorded
        if (is_recorded and old.fingerprint == new.fingerprint) or row.case.endswith(OVERHEAD_SUFFIX):
            continue
        if row.outputs(before, after) or not spec.compares_outputs(new):
            continue
        if new.live and spec.exact:
            yield Unchecked(row.case, "its bits were not compared, as it ran only live", is_part=True)
        elif new.live and not is_checked:
            step = "Make the script check them with assert_close, or ask only for --probe perf"
            why = new.unplayable or "it ran only live"
            yield Unchecked(row.case, f"its outputs were not compared, as {why}. {step}", is_part=True)
        elif not new.live and (new.unplayable or refusals):
            why = new.unplayable or str(refusals[0].signature)
            yield Unchecked(row.case, f"its outputs were not compared, as {why}", is_part=True)


def flaky_cases(
    spec: ProbeSpec, seen: Sequence[Observation], changes: Sequence[Change]
) -> Iterator[Unchecked]:
    """The command, or those of its tests, whose change did not come again."""
    cases = dict.fromkeys(change.case for change in changes)
    for observed in seen:
        once, again = observed.script, observed.again
        if not once or not again:
            continue
        for case in cases:
            is_test = case != spec.name
            first, second = (once.of_test(case), again.of_test(case)) if is_test else (once, again)
            if not first:
                continue
            first, second = matching(first, spec.match), matching(second or _NOT_RUN, spec.match)
            if first.passed != second.passed or first.failed != second.failed:
                gave = f"{first.outcome}, then {second.outcome} ({first.signature or second.signature})"
                reason = (
                    f"{'it' if is_test else 'the script'} is flaky: under {observed.variant} it gave {gave}"
                )
                step = "With --repeat N, one failure in N runs counts"
                yield Unchecked(case, f"{reason}. {step}", "flaky", is_part=is_test)


def _headline(verdict: Verdict) -> str:
    names = list(verdict.outcomes)
    span = f"from {names[0]} to {names[-1]}" if len(names) > 1 else f"under {names[0]}"
    if verdict.changes:
        return _changes_headline(verdict.changes, span)
    if verdict.only_lacks_data:
        return f"No new failure or likely slowdown {span}, but {UNTIMED_IR}."
    if verdict.status == "inconclusive":
        return f"Inconclusive {span}: {verdict.doubt}."
    if verdict.untimed:
        return f"No new failure or likely slowdown {span}. The code differs, and was not timed."
    failing = sum(each.cause == "failing" for each in verdict.gaps)
    if failing:
        return f"No change {span}, with {counted(failing, 'test')} failing under every revision."
    return f"No change {span}."


def _changes_headline(changes: Sequence[Change], span: str) -> str:
    """What only the generated code suggests is counted apart."""
    seen = [change for change in changes if change.evidence != "codegen"]
    labels = Counter(change.label for change in changes if change.evidence == "codegen")
    likely = " and ".join(f"{count} {label}" for label, count in labels.items())
    if not seen:
        return f"{likely} {span}, judged from generated code and not timed."
    headline = f"{_counted_changes(seen)} {span}."
    return f"{headline} Judged from generated code and not timed: {likely}." if likely else headline


def _counted_changes(changes: Sequence[Change]) -> str:
    counts = Counter(change.kind for change in changes)
    regressions = _count(counts["regression"], "regression", "regressions")
    fixes = _count(counts["fix"], "fix", "fixes")
    if not counts["difference"]:
        return f"{regressions.capitalize()} and {fixes}"
    differences = _count(counts["difference"], "difference in outputs", "differences in outputs")
    return differences if len(counts) == 1 else f"{differences}, {regressions} and {fixes}"


def _count(number: int, singular: str, plural: str) -> str:
    return f"{number or 'no'} {plural if number > 1 else singular}"


def _recording_notes(
    spec: ProbeSpec, seen: Sequence[Observation], results: Sequence[Results]
) -> Iterator[str]:
    for observed in seen:
        recording = with_live(spec, observed, results).recording
        if not recording:
            continue
        yield from recording.all_notes
        if recording.result.outcome == "untestable" and recording.launches:
            yield f"{str(recording.result.signature).rstrip('.')}. The launches before that are reported."


def _row_notes(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        if row.where == "test" or any(cell.result.category == "tests-failed" for cell in row.cells.values()):
            continue
        for cell in row.cells.values():
            launch = cell.launch
            if launch and not launch.live and launch.unplayable not in (None, *NEVER_LAUNCHED):
                yield f"{launch.kernel} cannot be replayed, as {launch.unplayable}. bisect --live times it."
        for timing in row.timings:
            for result in timing.results.values():
                if result.outcome == "untestable":
                    yield f"{row.case} was not timed: {result.signature}."
                elif result.passed and result.detail:
                    yield f"{row.case}: {result.detail}."
        for (_, old), (name, new) in pairwise(row.cells.items()):
            if old.result.failed and new.result.failed and old.result.signature != new.result.signature:
                yield f"{row.case} fails with another error from {name} on. --match follows one error alone."


def _row_json(row: Row) -> dict[str, Any]:
    revisions = []
    for name, cell in row.cells.items():
        revision: dict[str, Any] = {"revision": name, **cell.result.as_json(), **cell.result.place_json()}
        if cell.launch and cell.launch.usable:
            revision["fingerprint"] = cell.launch.fingerprint
            revision["microseconds"] = row.microseconds(name)
            revision["binaries"] = [
                {"config": binary.config, **binary.resources(), "occupancy": binary.occupancy}
                for binary in cell.launch.usable
            ]
        revisions.append(revision)
    entry: dict[str, Any] = {"case": row.case, "where": row.where, "revisions": revisions}
    for cell in row.cells.values():
        if cell.launch and cell.launch.origin:
            entry |= {"origin": cell.launch.origin.as_json(), "launches": cell.launch.count}
    return entry
