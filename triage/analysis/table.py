"""Arranges observations as a table: a row for each case, a cell for each variant."""

import re
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from triage.analysis.codegen import likeliest_config
from triage.analysis.live import with_live
from triage.analysis.outputs import Outputs, compare_outputs, doubts_of
from triage.analysis.ratios import Ratio, timing_ratio
from triage.analysis.search.speeds import sample_ratio
from triage.analysis.suites import after_replay, unless_for_want_of_a_gpu
from triage.model.kernels import Binary, Launch
from triage.model.observations import Observation, Results
from triage.model.results import Result, untestable
from triage.model.spec import Metric, ProbeSpec
from triage.model.timings import Timing

Where = Literal["script", "test", "compiler", "gpu", "interpreter"]
ConfigTimes = Mapping[str, Mapping[str, float]]
"""By autotuned kernel: the median microseconds of each config."""

_WORST_FIRST = ("crash", "timeout", "fail")


@dataclass(frozen=True)
class Cell:
    result: Result
    launch: Launch | None = None
    variant_id: str | None = None  # in timings. Cells with one id are equally fast; None has no speed.
    config_times: ConfigTimes = field(default_factory=dict)
    numbers: Sequence[float] = ()  # what a script printed, round by round
    replay_id: str | None = None  # in the timings that compare outputs, which live ones do not
    operator_microseconds: float | None = 0  # only in the subject's own row, as in `Recording`

    @property
    def shown_binary(self) -> Binary:
        """Of a launch that compiled: its fastest config, or else the likeliest."""
        assert self.launch
        times = self.config_times.get(self.launch.kernel, {})
        timed = [binary for binary in self.launch.usable if binary.config in times]
        if timed:
            return min(timed, key=lambda binary: times[binary.config])
        return likeliest_config(self.launch)


@dataclass
class Row:
    case: str
    where: Where  # what gave its outcomes
    cells: dict[str, Cell] = field(default_factory=dict)
    timings: Sequence[Timing] = ()  # the newest first
    metric: Metric | None = None  # set where printed numbers take the place of timings
    launches: set[str] = field(default_factory=set)  # of a suite's test: the cases that it rests on

    @property
    def noise_floor(self) -> float:
        return max((timing.noise_floor for timing in self.timings), default=0)

    @property
    def has_failure(self) -> bool:
        return any(cell.result.failed for cell in self.cells.values())

    @property
    def only_passes(self) -> bool:
        return all(cell.result.passed for cell in self.cells.values())

    @property
    def is_timed(self) -> bool:
        """A replay that only compared outputs has no samples."""
        return any(timing.samples for timing in self.timings)

    def has_same_code(self, before: str | None, after: str) -> bool | None:
        """Whether two variants have one machine code and launch. None unless both show their code."""
        fingerprints = set()
        for name in (before, after):
            launch = self.cells[name].launch if name in self.cells else None
            if not launch or not launch.result.passed or not all(each.fingerprint for each in launch.usable):
                return None
            fingerprints.add(launch.fingerprint)
        return len(fingerprints) == 1

    def microseconds(self, variant: str) -> float | None:
        """The median of the variant's newest timing."""
        if variant not in self.cells:
            return None
        variant_id = self.cells[variant].variant_id or ""
        for timing in self.timings:
            if variant_id in timing.samples:
                return statistics.median(timing.samples[variant_id])
        return None

    def outputs(self, before: str, after: str) -> Outputs | None:
        """How two variants' outputs differ. None if they were not compared."""
        old, new = self.cells[before].replay_id, self.cells[after].replay_id
        return compare_outputs(self.timings, old, new) if old and new else None

    def ratio(self, before: str, after: str) -> Ratio | None:
        """Only from one interleaved timing: times from two replays differ by more than their code."""
        if before not in self.cells or after not in self.cells:
            return None
        old, new = self.cells[before], self.cells[after]
        if old.numbers and new.numbers:
            return sample_ratio(old.numbers, new.numbers)
        for timing in self.timings:
            if ratio := timing_ratio(timing, old.variant_id or "", new.variant_id or ""):
                return ratio
        return None


def group_timings(results: Iterable[Results]) -> dict[str, list[Timing]]:
    """By case, in the order of `results`."""
    timings: dict[str, list[Timing]] = {}
    for each in results:
        for timing in each.timings:
            timings.setdefault(timing.case, []).append(timing)
    return timings


def build_rows(spec: ProbeSpec, seen: Sequence[Observation], results: Sequence[Results]) -> list[Row]:
    """The script's own row comes first. `results` are the newest first."""
    timings = group_timings(results)
    checks: dict[str, Result] = {}
    for each in reversed(results):
        checks |= each.checks
    rows: dict[tuple[str, Where], Row] = {}
    seen = [with_live(spec, observed, results) for observed in seen]
    endings = [observed.ending for observed in seen]
    tests = dict.fromkeys(name for ending in endings if ending for name in ending.tests)
    for observed in seen:
        cells = list(_cells(spec, observed, timings, checks))
        launches = {case: _as_run(cell, timings.get(case, [])) for case, _, cell in cells if cell.launch}
        for case, where, cell in (*cells, *_test_cells(observed, tests, launches)):
            if (case, where) not in rows:
                rows[case, where] = Row(case, where, timings=timings.get(case, []) if cell.launch else [])
            rows[case, where].cells[observed.variant] = replace(
                cell, result=matching(cell.result, spec.match)
            )
            if where == "test" and observed.recording:
                rows[case, where].launches.update(observed.recording.cases_of_tests.get(case, ()))
    for row in rows.values():
        if row.where == "test" and not any(cell.result.passed for cell in row.cells.values()):
            row.cells = {
                name: Cell(unless_for_want_of_a_gpu(cell.result)) for name, cell in row.cells.items()
            }
    return list(rows.values())


def launch_cell(launch: Launch, variant_id: str, timings: Sequence[Timing]) -> Cell:
    """A launch that compiles may still fail on the GPU, or be refused by its driver."""
    replay_id = launch.fingerprint if launch.live else variant_id
    result = launch.result
    for name in (replay_id, variant_id):
        ran = next((timing.results[name] for timing in timings if name in timing.results), Result())
        if ran.failed or (ran.category == "driver-too-old" and not launch.live):
            result = ran
    configs = next((timing.configs[variant_id] for timing in timings if variant_id in timing.configs), {})
    return Cell(result, launch, variant_id, {launch.kernel: configs}, replay_id=replay_id)


def _cells(
    spec: ProbeSpec, observed: Observation, timings: dict[str, list[Timing]], checks: dict[str, Result]
) -> Iterator[tuple[str, Where, Cell]]:
    recording, checked = observed.recording, observed.checked
    whole = observed.unavailable or observed.ending or Result()
    operators = recording.operator_microseconds if recording and whole.passed else None
    yield spec.name, "script", Cell(whole, operator_microseconds=operators)
    if recording:
        for launch in recording.launches:
            variant_id = variant_id_of(spec, observed.variant, launch)
            yield launch.case, "compiler", launch_cell(launch, variant_id, timings.get(launch.case, []))
        checked_here = checked.cases if checked and checked.where == "gpu" else {}
        for check in recording.checks:
            if check.case not in checked_here and recording.check_id(check) in checks:
                yield check.case, "gpu", Cell(checks[recording.check_id(check)])
    if checked:
        for case, result in checked.cases.items():
            yield case, checked.where, Cell(result)
        if not checked.result.passed and whole.passed:
            yield spec.name, checked.where, Cell(checked.result)


def _as_run(cell: Cell, timings: Sequence[Timing]) -> Result | None:
    """A launch's result in its replay. None if it had none, or if that left a doubt."""
    ran = next((each.results[cell.replay_id] for each in timings if cell.replay_id in each.results), None)
    return None if ran and ran.passed and doubts_of(timings) else ran


def _test_cells(
    observed: Observation, tests: Iterable[str], launches: Mapping[str, Result | None]
) -> Iterator[tuple[str, Where, Cell]]:
    ending = observed.ending
    cases = observed.recording.cases_of_tests if observed.recording else {}
    for test in tests:
        if ending and (result := ending.of_test(test)):
            ran = [launches.get(case) for case in cases.get(test, ())]
            yield test, "test", Cell(after_replay(result, ran))


def result_of(rows: Sequence[Row], variant: str, *, checks_only: bool = False) -> Result:
    """A variant's outcome over all cases: its worst failure, else whether anything could be tested.

    With `checks_only`, a kernel that only compiled has not been tested.
    """

    def results(*places: Where) -> list[Result]:
        return [row.cells[variant].result for row in rows if row.where in places and variant in row.cells]

    every = results("script", "test", "compiler", "gpu", "interpreter")
    for outcome in _WORST_FIRST:
        for result in every:
            if result.outcome == outcome:
                return result
    checks, compiled = results("gpu", "interpreter"), results("compiler")
    if checks_only and checks:
        return _first_pass(checks)
    if compiled and not any(result.passed for result in compiled):
        return compiled[0]
    if not every:
        return untestable("it was not probed: the run was interrupted")
    return _first_pass(results("script") or every)


def _first_pass(results: Sequence[Result]) -> Result:
    return next((result for result in results if result.passed), results[0])


def overall(spec: ProbeSpec, observed: Observation) -> Result:
    """The outcome of one observation, over all its cases."""
    rows = build_rows(spec, [observed], [])
    return result_of(rows, observed.variant, checks_only=spec.probes == ["correctness"])


def matching(result: Result, pattern: str | None) -> Result:
    """With `--match`, any other failure says nothing about the bug."""
    if result.matched == pattern:
        return result
    text = f"{result.signature}\n{result.detail or ''}"
    if pattern and result.failed and not re.search(pattern, text, re.MULTILINE):
        return replace(result, outcome="untestable")
    return result


def variant_id_of(spec: ProbeSpec, revision: str, launch: Launch) -> str:
    """What timings call this launch."""
    if launch.live:
        return launch.live
    return f"{launch.fingerprint} {revision}" if spec.time_all else launch.fingerprint
