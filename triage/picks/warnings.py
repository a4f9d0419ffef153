"""Warnings about picks that apply cleanly and may still be wrong."""

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property, partial

from triage.history import pins
from triage.picks import messages, paths
from triage.picks.followups import FollowUps
from triage.picks.records import SEVERITIES, PlanWarning, Severity, labels
from triage.picks.symbols import MissingSymbols, Symbols
from triage.picks.workspace import Workspace
from triage.wording import listed


def ranked(warnings: Iterable[PlanWarning]) -> list[PlanWarning]:
    return sorted(warnings, key=lambda warning: SEVERITIES.index(warning.severity))


class WarningFinder:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._history, self._pick = workspace, workspace.history, workspace.catalog.pick
        self.follow_ups, self._symbols = FollowUps(workspace), Symbols(workspace)

    def depends_on(self, group: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Each member with the commits that it needs although it applies without them."""
        for commit in group:
            for definer in sorted(self.definers(commit, group)):
                yield commit, definer
            for reverted in self._workspace.catalog.reverted_by(commit):
                yield commit, reverted

    def definers(self, commit: int, group: Sequence[int]) -> set[int]:
        """The commits outside the group that define what this member uses."""
        return set(self._symbols.lacking(commit, tuple(group)).defined_by)

    def needs_other_llvm(self, commit: int, group: Sequence[int]) -> bool:
        """Whether it moves the pin, or seems to use what a later LLVM brought."""
        lacking = self._symbols.lacking(commit, tuple(group))
        found = [*self._moves_pin(commit), *self._follows_bump(commit, group, lacking)]
        return any(warning.severity != "low" for warning in found)

    def inspect(
        self, group: Sequence[int], wanted: Set[int], planned: Set[int], *, applies: bool
    ) -> list[PlanWarning]:
        """`wanted` are all the picks, and `planned` the commits of every group that applies."""
        found: list[PlanWarning] = []
        for commit in group:
            found += self._moves_pin(commit)
            found += self._revert(commit, wanted)
            found += self.later_changes(commit, planned)
            if applies:
                lacking = self._symbols.lacking(commit, tuple(group))
                found += self._missing(commit, lacking)
                found += self._follows_bump(commit, group, lacking)
        return ranked(found)

    def later_changes(self, commit: int, planned: Set[int]) -> Iterator[PlanWarning]:
        pick, source = self._pick(commit), self._workspace.source
        subject = f"{pick.label}, which the branch has," if commit in self._workspace.present else pick.label
        for found in self.follow_ups.of(commit, self._workspace.present | planned):
            later = self._pick(found.later)
            verb = {"fix": "fixed", "revert": "reverted", "rewrite": "rewritten"}[found.relation]
            message = (
                f'{subject} was later {verb} on {source} by {later.label} "{later.title}". '
                f"It {found.how('the pick')}."
            )
            yield PlanWarning("follow-up", found.severity, pick, (later,), message, relation=found.relation)

    def _missing(self, commit: int, lacking: MissingSymbols) -> Iterator[PlanWarning]:
        if lacking.defined_by:
            pick, related = self._pick(commit), tuple(map(self._pick, lacking.defined_by))
            names = tuple(name for names in lacking.defined_by.values() for name in names)
            message = (
                f"{pick.label} uses {listed(names)}, which the branch lacks. It applies, but is likely to be"
                f" broken without {labels(related)}."
            )
            yield PlanWarning("missing-symbol", "high", pick, related, message, names)

    def _revert(self, commit: int, wanted: Set[int]) -> Iterator[PlanWarning]:
        if not messages.is_revert(self._history.commits[commit]):
            return
        absent = sorted(set(self._workspace.catalog.reverted_by(commit)) - self._workspace.present - wanted)
        if absent:
            pick, related = self._pick(commit), tuple(map(self._pick, absent))
            message = f"{pick.label} reverts {labels(related)}, which is not on the branch."
            severity: Severity = "low" if all(map(self._undid_absent, absent)) else "high"
            yield PlanWarning("revert", severity, pick, related, message)

    def _undid_absent(self, commit: int) -> bool:
        """To revert such a revert brings a change that the branch never had, as any pick does."""
        undone = self._workspace.catalog.reverted_by(commit)
        return bool(undone) and not self._workspace.present.intersection(undone)

    def _moves_pin(self, commit: int) -> Iterator[PlanWarning]:
        for brought in (commit, *reversed(self._history.merged_by(commit))):
            if brought not in self._bumps:
                continue
            pick, change = self._pick(commit), self._bumps[brought]
            message = (
                f"{pick.label} moves the LLVM pin from {(change.old or 'none')[:12]} to"
                f" {(change.new or 'none')[:12]}. That changes the code generated for every kernel."
            )
            yield PlanWarning("llvm-pin", "high", pick, (), message)
            return

    def _follows_bump(
        self, commit: int, group: Sequence[int], lacking: MissingSymbols
    ) -> Iterator[PlanWarning]:
        is_cpp = any(paths.is_cpp(change.path) for change in self._history.changes[commit])
        if commit in self._bumps or not is_cpp:
            return
        unpicked = []
        for bump in reversed(self._bumps):
            if self._history.precedes(bump, commit):
                if bump in group or bump in self._workspace.present:
                    break
                unpicked.append(bump)
        if unpicked:
            pick, related = self._pick(commit), tuple(map(self._pick, unpicked))
            message = (
                f"{pick.label} is C++ that follows an LLVM bump which the branch lacks ({labels(related)})."
            )
            severity: Severity = "low"
            if lacking.foreign:
                severity = "medium"
                message += f" It uses {listed(lacking.foreign)}, new to the project and perhaps to LLVM."
            yield PlanWarning("llvm-pin", severity, pick, related, message, tuple(lacking.foreign))

    @cached_property
    def _bumps(self) -> dict[int, pins.PinChange]:
        """A merge counts only where none of its commits moves the pin."""
        found: dict[int, pins.PinChange] = {}
        for number, changes in enumerate(self._history.changes):
            touched = [change for change in changes if {change.path, change.old_path} & set(pins.LLVM_PATHS)]
            if touched and not found.keys() & self._history.merged_by(number):
                before = partial(self._read, {change.old_path: change.old for change in touched})
                after = partial(self._read, {change.path: change.new for change in touched})
                for change in pins.pin_changes(before, after):
                    if change.name == "llvm":
                        found[number] = change
        return found

    def _read(self, blobs: dict[str, str | None], path: str) -> bytes:
        return self._workspace.blobs.text(blobs.get(path))
