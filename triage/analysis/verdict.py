"""The one verdict: what changed, what went unchecked, and the status that follows from the two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from triage.analysis.changes import Change, Kind, Unclear, find_changes, importance
from triage.analysis.coverage import Unchecked as Unchecked
from triage.analysis.coverage import Weight, find_gaps
from triage.analysis.shares import weighed
from triage.analysis.table import Row, result_of
from triage.analysis.warnings import Warned
from triage.model.results import Result
from triage.model.subjects import NO_ARGUMENTS

UNTIMED_IR = f"the generated code differs, and cannot be timed, as {NO_ARGUMENTS}"

Status = Literal["found", "none", "inconclusive", "needs-gpu"]

Speed = Literal["ignored", "codegen", "timing", "timing-by-name"]
"""How far speed is asked about. With `timing-by-name`, the generated code does not stand in for a timing."""


@dataclass(frozen=True)
class Verdict:
    """A pure function of a run's observations. What is particular to a command lies beside it."""

    outcomes: Mapping[str, Result] = field(default_factory=dict)  # by variant: the worst over its cases
    changes: Sequence[Change] = ()
    hints: Sequence[Change] = ()  # differences too weak to call a change; no status depends on them
    unclear: Sequence[Unclear] = ()
    bit_changes: Sequence[Change] = ()  # of outputs, within the tolerance; no status depends on them
    unchecked: Sequence[Unchecked] = ()
    failures: Sequence[Result] = ()  # findings in themselves, even if no other variant passes
    has_other_answer: bool = False  # the run shows what was asked for, such as a table, whatever is unclear
    warnings: Sequence[Warned] = ()  # that Triton gave; no status depends on them
    headline: str = ""
    notes: Sequence[str] = ()

    @property
    def status(self) -> Status:
        deciding = self._weighing("essential")
        if not deciding:
            if self.changes or self.failures:
                return "found"
            if self.unclear:
                return "inconclusive"
            deciding = self._weighing("doubt")
        if not deciding:
            return "none"
        return "needs-gpu" if all(each.awaits_gpu for each in deciding) else "inconclusive"

    @property
    def answered(self) -> bool:
        """Whether the command exits 0. Without a GPU, the generated code is an answer if it may be one."""
        if self._weighing("essential"):
            return False
        if self.status != "inconclusive":
            return True
        doubts = self._weighing("doubt")
        return self.has_other_answer and all(each.awaits_gpu or each.lacks_data for each in doubts)

    @property
    def only_lacks_data(self) -> bool:
        """Whether all that stands in the way of an all-clear is that IR cannot be timed."""
        doubts = self._weighing("essential") + self._weighing("doubt")
        return bool(doubts) and all(each.lacks_data for each in doubts)

    @property
    def has_findings(self) -> bool:
        """Whether `--fail-on-findings` exits 3."""
        return bool(self.failures) or any(change.is_finding for change in self.changes)

    @property
    def doubt(self) -> str | None:
        """Why finding no change would not mean that there is none, besides the want of a GPU."""
        for each in (*self._weighing("essential"), *self._weighing("doubt")):
            if not each.awaits_gpu:
                return each.clause
        if self.unclear:
            return "a timing was not clear of the threshold; change --budget or --threshold"
        return None

    @property
    def gaps(self) -> list[Unchecked]:
        """What went unchecked, each thing once, the weightiest first."""
        listed: dict[str, Unchecked] = {}
        for weight in ("essential", "doubt", "minor"):
            for each in sorted(self._weighing(weight), key=lambda each: each.awaits_gpu):
                listed.setdefault(each.what, each)
        return list(listed.values())

    @property
    def untimed(self) -> list[str]:
        """What has generated code that differs, and no timing."""
        return [each.what for each in self.unchecked if each.cause == "untimed"]

    def only(self, kind: Kind) -> "Verdict":
        """The verdict on a question that asks for one kind of change. A difference may be a regression."""
        kinds = (kind, "difference") if kind == "regression" else (kind,)
        return replace(
            self,
            changes=[change for change in self.changes if change.kind in kinds],
            hints=[hint for hint in self.hints if hint.kind == kind],
            unclear=[each for each in self.unclear if kind in each.may_be],
        )

    def lacking(self, *unchecked: Unchecked) -> "Verdict":
        """The verdict with more that went unchecked. These come first among the reasons."""
        return replace(self, unchecked=[*unchecked, *self.unchecked])

    def as_json(self) -> dict[str, Any]:
        """The keys that the JSON of every command has."""
        return {
            "status": self.status,
            "summary": self.headline,
            "unchecked": [each.as_json() for each in self.gaps],
            "notes": list(self.notes),
        }

    def changes_json(self) -> dict[str, Any]:
        """The keys of the commands that compare revisions."""
        return {
            "revisions": [
                {"revision": name} | result.as_json() | result.place_json()
                for name, result in self.outcomes.items()
            ],
            "changes": [change.as_json() for change in self.changes],
            "bit_changes": [change.as_json() for change in self.bit_changes],
            "hints": [hint.as_json() for hint in self.hints],
            "unclear": [each.as_json() for each in self.unclear],
            "warnings": [entry for each in self.warnings for entry in each.as_json()],
        }

    def _weighing(self, weight: Weight) -> list[Unchecked]:
        return [each for each in self.unchecked if each.weight == weight]


@dataclass(frozen=True)
class Criteria:
    """What is asked of a table."""

    variants: Sequence[str]  # those that were tested, in order
    threshold: float
    named: Sequence[str] = ()  # those that the user named: no all-clear is given without them
    order: Sequence[str] = ()  # `variants` and the untested ones between them, which may be suspects
    speed: Speed = "timing"
    can_time_later: bool = False  # what was not timed is in a bundle
    is_ir: bool = False  # so nothing can be timed


def judge(rows: Sequence[Row], criteria: Criteria) -> Verdict:
    """The verdict on a table of observations. The caller adds its headline and notes."""
    ignores_speed = criteria.speed == "ignored"
    outcomes = {name: result_of(rows, name, checks_only=ignores_speed) for name in criteria.variants}
    compared = [_without_launches(row) for row in rows] if ignores_speed else rows
    found = find_changes(compared, criteria.order or criteria.variants, criteria.threshold)
    unchecked = []
    for name, result in reversed(outcomes.items()):
        if result.outcome == "untestable":
            weight: Weight = "doubt" if name in criteria.named else "minor"
            unchecked.append(Unchecked(name, f"{name} is untestable: {result.signature}", weight=weight))
    for case in dict.fromkeys(found.untimed):
        unchecked.append(_untimed(case, criteria, found.changes))
    ends = criteria.named or criteria.variants
    unchecked += find_gaps(rows, ends, can_replay=criteria.can_time_later and not ignores_speed)
    unchecked.sort(key=lambda each: each.lacks_data)  # any other gap says more
    changes = sorted(weighed(found.changes, rows), key=importance)
    return Verdict(
        outcomes,
        changes,
        sorted(weighed(found.hints, rows), key=importance),
        unclear=found.unclear,
        bit_changes=found.bit_changes,
        unchecked=unchecked,
    )


def _without_launches(row: Row) -> Row:
    if row.where != "compiler":
        return row
    return replace(row, cells={name: replace(cell, variant_id=None) for name, cell in row.cells.items()})


def _untimed(case: str, criteria: Criteria, changes: Sequence[Change]) -> Unchecked:
    if criteria.speed == "codegen":
        return Unchecked(case, "the generated code differs, and no timing was asked for", "untimed", "waived")
    if criteria.is_ir:
        return Unchecked(case, UNTIMED_IR, "untimed", lacks_data=True, is_part=True)
    if not criteria.can_time_later:
        return Unchecked(case, "the generated code differs, and could not be timed", "untimed", is_part=True)
    weight: Weight = "doubt"
    if criteria.speed == "timing-by-name" and not any(change.evidence == "outcome" for change in changes):
        weight = "essential"
    return Unchecked(
        case, "the generated code differs, and was not timed", "untimed", weight, awaits_gpu=True
    )
