"""The verdict of a search inside LLVM, and beside it what each LLVM made of each case."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from triage.analysis.cause.findings import Finding, Sides, resources_json
from triage.analysis.cause.judging import Judge, Likeness, badness
from triage.analysis.changes import Change
from triage.analysis.coverage import gaps_of
from triage.analysis.llvm.state import State, is_undecided, likeness_of, read_state, tested
from triage.analysis.search.brackets import Bracket
from triage.analysis.table import Row, launch_cell
from triage.analysis.verdict import Criteria, Unchecked, Verdict, judge
from triage.model.llvm import Attempt, Llvm, LlvmLog, LlvmRequest, LlvmRow, Trail
from triage.model.results import Result
from triage.model.timings import Timing
from triage.wording import counted

_MOST_NAMED = 3
_LIKE: dict[Likeness, str] = {"good": "like good", "between": "in between", "bad": "like bad"}


@dataclass(frozen=True)
class Seen:
    """What one LLVM made of a case."""

    name: str  # as reports show it
    attempt: Attempt
    likeness: Likeness | None
    microseconds: float | None
    result: Result  # of its compile, or else of its run on a GPU

    @property
    def is_adapted(self) -> bool:
        return any(call.is_adapted for call in self.attempt.calls.values())

    @property
    def text(self) -> str:
        binary = self.attempt.variant.binary
        parts = [_LIKE[self.likeness] if self.likeness else "not judged"]
        if not self.result.passed:
            parts = [*parts[: bool(self.likeness)], f"{self.result.outcome}: {self.result.signature}"]
        if binary.fingerprint:
            parts.append(f"{binary.registers} registers, {binary.stack_bytes} stack bytes/thread")
        if self.microseconds:
            parts.append(f"{self.microseconds:,.1f} µs")
        return "; ".join(parts)

    def as_json(self) -> dict[str, Any]:
        return {
            "llvm": self.attempt.llvm,
            "ir_from": self.attempt.setup.side,
            "tools": self.attempt.setup.tools,
            "like": self.likeness,
            **self.result.as_json(),
            **resources_json(self.attempt.variant.binary),
            "microseconds": self.microseconds,
        }


@dataclass(frozen=True)
class Followed:
    """One case, from the two Tritons down to the LLVMs."""

    finding: Finding  # of the two Tritons
    trail: Trail
    row: LlvmRow

    @property
    def judge(self) -> Judge:
        return self.finding.judge

    @property
    def case(self) -> str:
        return self.trail.study.case

    @cached_property
    def state(self) -> State:
        return read_state(self.judge, self.trail, self.row)

    @cached_property
    def tried(self) -> list[Seen]:
        """Under the setup that is searched with, or else under the likeliest."""
        if not self.state.setup:
            return []
        return [self._seen(each) for each in tested(self.trail, self.row, self.state.setup).values()]

    @property
    def controls(self) -> list[Seen]:
        """Each side with the LLVM inside the other's Triton."""
        return [self._seen(each) for each in self.trail.attempts if each.llvm is None]

    @property
    def setup_text(self) -> str | None:
        setup = self.state.setup
        if not setup or not self.tried:
            return None
        return f"{' and '.join(setup.tools)}, on the LLVM IR of {self.finding.sides.short(setup.side)}"

    @cached_property
    def steps(self) -> dict[Bracket, list[Change]]:
        """What the one verdict makes of each step that was located. It may be too small to be a change."""
        return {bracket: self._changes(bracket) for bracket in self.state.found}

    @property
    def changes(self) -> list[Change]:
        """What broke outside the two Tritons' LLVMs is not what sets them apart. A later fix is news."""
        changes = []
        for bracket, found in self.steps.items():
            changes += [each for each in found if each.kind == "fix" or not self._is_outside(bracket)]
        return changes

    @property
    def other_options(self) -> list[str]:
        """Those that only one of the two Tritons gives LLVM."""
        setup = self.state.setup
        control = self.trail.attempt(setup, None) if setup else None
        if not control or not self.tried:
            return []
        differing: set[str] = set()
        for component, call in self.tried[-1].attempt.calls.items():
            if component in control.calls and not call.is_adapted:
                differing |= set(call.flags) ^ set(control.calls[component].flags)
        return sorted(differing)

    @property
    def doubt(self) -> str | None:
        """Why a case that regressed has no culprit, or not for all of the regression."""
        state = self.state
        if state.stage == "untried" or state.open or not self.judge.compares_telling_config:
            return "the search is not finished. Run its command again to go on"
        if state.stage == "elsewhere":
            return (
                "the cause is not in LLVM alone: each Triton stays as it is with the other's LLVM. "
                "`triage explain` names the component"
            )
        if state.stage == "unreproduced":
            return self._why_unreproduced()
        for bracket, changes in self.steps.items():
            if self.row.own_majors and any(each not in self.changes for each in changes):
                low, high = self.row.own_majors
                return (
                    f"it breaks from {self.ends_text(bracket, ' to ')}, but that is not what sets the two "
                    f"Tritons apart: they have LLVM {low} and {high}"
                )
        small = [self.ends_text(bracket, " to ") for bracket, changes in self.steps.items() if not changes]
        if small:
            return f"it moves in steps too small to call a change: {', '.join(small)}"
        return None

    def ends_text(self, bracket: Bracket, between: str) -> str:
        return between.join(self.short(self.row.names[at]) for at in bracket)

    def short(self, name: str) -> str:
        return name[:10] if self.row.are_commits else name

    def as_json(self) -> dict[str, Any]:
        state, judge = self.state, self.judge
        setup = state.setup if self.tried else None
        return {
            "case": self.case,
            "config": self.trail.study.config or None,
            "symptom": judge.symptom,
            "evidence": judge.evidence,
            "summary": self.finding.summary,
            "good": resources_json(judge.good) | {"microseconds": self.finding.times[0]},
            "bad": resources_json(judge.bad) | {"microseconds": self.finding.times[1]},
            "reproduced": {"searching": True, "unreproduced": False}.get(state.stage),
            "ir_from": setup and setup.side,
            "tools": setup.tools if setup else [],
            "tried": [each.as_json() for each in self.tried],
            "controls": [each.as_json() for each in self.controls],
            "candidates": [[self.row.names[at] for at in each] for each in (*state.open, *state.untimed)],
        }

    def _is_outside(self, step: Bracket) -> bool:
        """Whether the step between two binaries came before both Tritons' LLVMs, or after both.

        Triton pins LLVM's main branch, so its LLVM 22 is older than the release of that number.
        """
        if not self.row.own_majors or not self.row.majors:
            return False
        oldest, newest = self.row.own_majors
        low, high = (self.row.majors[at] for at in step)
        return high < oldest or (low >= newest and high > newest)

    def _why_unreproduced(self) -> str:
        wanted: list[Likeness] = ["good", "bad"]
        if not self.row.are_commits:
            lacking = [each for each in wanted if all(seen.likeness != each for seen in self.tried)]
            names = " or ".join(
                self.finding.sides.short("good" if each == "good" else "bad") for each in lacking
            )
            return f"the tools do not reproduce both ends: no given LLVM is like {names}"
        faults = []
        for seen, side in zip((self.tried[0], self.tried[-1]), wanted, strict=True):
            if seen.likeness != side:
                faults.append(f"{seen.name}, which stands for {side.upper()}, is {seen.text}")
        return f"the tools do not reproduce both ends: {', and '.join(faults)}"

    def _seen(self, attempt: Attempt) -> Seen:
        judge, launch = self.judge, self.judge.launch(attempt.variant)
        ran = judge.ran(launch)
        other = self.finding.sides.short("bad" if attempt.setup.side == "good" else "good")
        return Seen(
            name=self.short(attempt.llvm) if attempt.llvm else f"the LLVM of {other}",
            attempt=attempt,
            likeness=likeness_of(judge, attempt),
            microseconds=judge.microseconds(launch),
            result=ran if ran.failed else attempt.variant.binary.result,
        )

    def _changes(self, bracket: Bracket) -> list[Change]:
        """In the order of LLVM's history, so a step that the row takes backwards is a fix."""
        assert self.state.setup
        names, (low, high) = self.row.names, bracket
        ends = [names[low], names[high]]
        suspects = [self.row.commit_of(step) for step in range(low, high)]
        is_backward = high <= self.row.backward
        if is_backward:
            ends, suspects = ends[::-1], suspects[::-1]
        row = Row(self.case, "compiler", timings=self.judge.timings)
        for name in ends:
            attempt = self.trail.attempt(self.state.setup, name)
            assert attempt
            launch = self.judge.launch(attempt.variant)
            cell = launch_cell(launch, launch.fingerprint, self.judge.timings)
            row.cells[name] = replace(cell, result=self._seen(attempt).result)
        changes = judge([row], Criteria(ends, self.judge.threshold)).changes
        fitting = [each for each in changes if each.evidence == self.judge.evidence]
        return [replace(each, suspects=tuple(suspects), is_lacking=is_backward) for each in fitting]


@dataclass(frozen=True)
class LlvmSearch:
    request: LlvmRequest
    log: LlvmLog
    sides: Sides
    cases: list[Followed]  # the worst first
    verdict: Verdict

    @property
    def detailed(self) -> list[Followed]:
        return [each for each in self.cases if each.judge.symptom or each.tried]

    @property
    def awaits_gpu(self) -> bool:
        return any(each.awaits_gpu for each in self.verdict.unchecked)

    @property
    def is_unfinished(self) -> bool:
        return any(each.cause == "unfinished" for each in self.verdict.unchecked)

    def culprit(self, change: Change) -> Llvm | None:
        is_one_commit = self.log.row.are_commits and len(change.suspects) == 1
        return self.log.llvms.get(change.suspects[0]) if is_one_commit else None

    def as_json(self) -> dict[str, Any]:
        changes = []
        for change in self.verdict.changes:
            culprit = self.culprit(change)
            commit = culprit and {
                "sha": culprit.name,
                **culprit.model_dump(include={"title", "author", "date", "pr"}),
            }
            changes.append(change.as_json() | {"commit": commit})
        return {
            "good": self.request.good,
            "bad": self.request.bad,
            "pins": self.request.pins,
            "timed": any(each.judge.timings for each in self.cases),
            "changes": changes,
            "cases": [each.as_json() for each in self.cases],
            "llvms": [each.model_dump() for each in self.log.llvms.values()],
        }


def read_llvm_search(request: LlvmRequest, log: LlvmLog, timings: Mapping[str, list[Timing]]) -> LlvmSearch:
    sides = Sides({"good": request.good, "bad": request.bad}, log.ptxas)
    cases = []
    for trail in log.trails:
        own = Judge(trail.study, timings.get(trail.study.case, []), request.spec.threshold)
        cases.append(Followed(Finding(own, sides, timings), trail, log.row))
    cases.sort(key=lambda each: badness(each.judge))
    changes = [change for each in cases for change in each.changes]
    unchecked = [gap for each in cases for gap in _unchecked(each)]
    if not changes:
        unchecked = [replace(each, weight="essential") for each in unchecked]
    unchecked.sort(key=lambda each: each.awaits_gpu)
    verdict = Verdict(changes=changes, unchecked=[*unchecked, *gaps_of(log.gaps)])
    search = LlvmSearch(request, log, sides, cases, verdict)
    return replace(search, verdict=replace(verdict, headline=_headline(search), notes=list(_notes(search))))


def _unchecked(followed: Followed) -> Iterator[Unchecked]:
    case, judge, doubt = followed.case, followed.judge, followed.doubt
    study = judge.study
    if not study.good.result.passed or study.bad.result.outcome == "untestable":
        yield Unchecked(case, f"it {followed.finding.summary}", is_part=True)
    elif judge.api_fault:
        yield Unchecked(case, f"the cause is the {judge.api_fault.described()}, and not LLVM", is_part=True)
    elif is_undecided(judge) or followed.state.awaits_gpu:
        if study.bad.unplayable:
            yield Unchecked(
                case, f"the code differs, and cannot be timed, as {study.bad.unplayable}", is_part=True
            )
        else:
            yield Unchecked(case, "the code differs, and has not run on a GPU", "untimed", awaits_gpu=True)
    elif doubt and (followed.state.stage == "untried" or followed.state.open):
        yield Unchecked(case, doubt, "unfinished", is_part=True)
    elif doubt:
        yield Unchecked(case, doubt, is_part=True)
    elif not judge.symptom and judge.differences.unclear:
        reason = "its timing was not clear of the threshold; change --budget or --threshold"
        yield Unchecked(case, reason, is_part=True)


def _headline(search: LlvmSearch) -> str:
    verdict = search.verdict
    span = f"from {search.sides.short('good')} to {search.sides.short('bad')}"
    if verdict.changes:
        distinct = list({(each.kind, each.suspects): each for each in verdict.changes}.values())
        sentences = [_sentence(search, change) for change in distinct[:_MOST_NAMED]]
        if len(distinct) > _MOST_NAMED:
            sentences.append(f"And {len(distinct) - _MOST_NAMED} more.")
        if any(change.evidence == "codegen" for change in distinct):
            sentences.append("Judged from generated code, not timed.")
        return " ".join(sentences)
    if verdict.doubt:
        return f"Inconclusive {span}: {verdict.doubt}."
    if verdict.status == "needs-gpu":
        return f"No LLVM is blamed yet {span}: the code differs, and a GPU must tell the effect."
    return f"No case regressed {span}, so there is nothing to look for in LLVM."


def _sentence(search: LlvmSearch, change: Change) -> str:
    verb = "recovers" if change.kind == "fix" else "breaks"
    suspects: Sequence[str] = change.suspects
    culprit = search.culprit(change)
    if culprit:
        return f"It {verb} with LLVM's commit {culprit.name[:10]}: {culprit.title.rstrip('.')}."
    if search.log.row.are_commits:
        place = (
            f"one of LLVM's {counted(len(suspects), 'commit')} from {suspects[0][:10]} to {suspects[-1][:10]}"
        )
        return f"It {verb} with {place}; untestable commits hide which."
    row = search.log.row
    majors = dict(zip(row.names, row.majors, strict=False))
    if majors and majors[change.after] - majors[change.before] > 1:
        return f"It {verb} between {change.before} and {change.after}; no release in between was judged."
    return f"It {verb} in {' or '.join(suspects)}."


def _notes(search: LlvmSearch) -> Iterator[str]:
    if any(change.is_lacking for change in search.verdict.changes):
        good, bad = search.sides.short("good"), search.sides.short("bad")
        yield f"The LLVM of {good} has that fix, and that of {bad} lacks it."
    if any(each.changes and each.judge.symptom == "outputs" for each in search.cases):
        yield "LLVM's code may only expose a race, or a fault of ptxas. `triage explain` tests ptxas."
    tried = [seen for followed in search.cases for seen in followed.tried if seen.likeness]
    adapted = [each.name for each in tried if each.is_adapted]
    if adapted:
        names = ", ".join(dict.fromkeys(adapted))
        yield f"For {names}, the IR or the options were adapted to what that LLVM knows."
    for followed in search.cases:
        if followed.doubt and followed.other_options:
            options = " ".join(followed.other_options)
            yield f"Only one of the two Tritons gives LLVM these options, which may be the cause: {options}"
        if len(followed.changes) > 1 and search.log.row.are_commits:
            yield f"{followed.case} changes in {len(followed.changes)} steps."
