"""The default plan: fixes for code that the branch has, each with its later repairs, and no feature."""

import contextlib
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace

from triage.history import areas
from triage.picks import messages, paths
from triage.picks.categories import Categories
from triage.picks.conflicts.partial import PartialPicks, is_aside
from triage.picks.followups import FollowUp
from triage.picks.records import Category, Role, Suggestion
from triage.picks.solver import Solver, Unsolved
from triage.picks.suggest import Candidate, candidates
from triage.picks.warnings import WarningFinder
from triage.picks.workspace import Workspace

_FEWEST, _MOST, _COMMITS_FOR_ONE = 12, 50, 10  # fixes in a plan
_PREREQUISITES = 3  # for one fix that nobody asked for
_COMPANIONS = 8  # its prerequisites and repairs, and theirs
# Added to a fix's score, where there is no room for all.
_URGENCY: dict[Category, float] = {
    "regression": 1.5,
    "critical": 1,
    "new-feature": 1,
    "release-branch": -0.5,
    "documentation": -1.5,
}
_HARM_POINTS, _COMPILER_POINTS, _HINT_POINTS = 0.5, 0.7, -1.5


@dataclass
class Choice:
    """What to plan where nobody named a pick."""

    suggestions: dict[int, Suggestion] = field(default_factory=dict)  # the best first
    roles: dict[int, Role] = field(default_factory=dict)
    links: list[tuple[int, int]] = field(default_factory=list)  # commits that belong in one group
    repairs: dict[int, str] = field(default_factory=dict)  # by commit: why it comes with another
    partial: set[int] = field(default_factory=set)  # those that go without the tests that conflict
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Fix:
    """A fix with its prerequisites and repairs."""

    commits: frozenset[int] = frozenset()
    partial: frozenset[int] = frozenset()
    repairs: dict[int, str] = field(default_factory=dict)


class _Held(Exception):
    """A fix is listed and not planned, for this reason."""


class Chooser:
    def __init__(
        self, workspace: Workspace, risks: WarningFinder, excluded: Set[int], max_prerequisites: int
    ) -> None:
        self._workspace, self._history, self._excluded = workspace, workspace.history, excluded
        self._limit = min(max_prerequisites, _PREREQUISITES)
        self._risks, self._follow_ups, self._categories = risks, risks.follow_ups, Categories(workspace)
        self._chosen: set[int] = set()  # with their prerequisites
        self._partly_taken: set[int] = set()

    def choose(self, most: int | None, everything: bool, read: Set[int], beside: Sequence[int]) -> Choice:
        """With `everything`, the best suggestions are planned whatever they are.

        Those that were `read` before are only listed. The commits of `beside` are planned in any case.
        """
        self._chosen = set(beside)
        ranked = [
            each
            for each in candidates(self._workspace, self._follow_ups)
            if each.number not in self._excluded
        ]
        categories = {
            each.number: self._categories.of(each.number, each.is_repair or each.names_branch)
            for each in ranked
        }
        choice, held = Choice(), {}
        unread = [each for each in ranked if each.number not in read]
        if everything:
            choice.roles = {each.number: "suggested" for each in unread[:most]}
            if most and unread[most:]:
                choice.notes.append(
                    f"Of {len(unread)} suggestions, the best {most} are planned (--max-suggestions)."
                )
        else:
            self._accompany(choice, beside)
            held = self._choose_fixes(choice, self._by_urgency(unread, categories), most or self._room())
        for each in ranked:
            pick = self._workspace.catalog.pick(each.number)
            choice.suggestions[each.number] = Suggestion(
                pick, each.score, each.reasons, categories[each.number], held.get(each.number)
            )
        return choice

    def _room(self) -> int:
        return min(max(len(self._history) // _COMMITS_FOR_ONE, _FEWEST), _MOST)

    def _by_urgency(self, ranked: Sequence[Candidate], categories: dict[int, Category | None]) -> list[int]:
        points = {}
        for each in ranked:
            category = categories[each.number]
            if category:
                points[each.number] = each.score + self._urgency(each, category)
        return sorted(points, key=points.__getitem__, reverse=True)

    def _urgency(self, fix: Candidate, category: Category) -> float:
        points = _URGENCY[category]
        if points > 0:
            changed = [change.path for change in self._workspace.counted_changes(fix.number)]
            if any(paths.is_cpp(path) and areas.component(path) != "proton" for path in changed):
                points += _COMPILER_POINTS
            if messages.tells_of_harm(self._history.commits[fix.number]):
                points += _HARM_POINTS
        if not fix.claims_a_fix and not fix.is_repair:
            points += _HINT_POINTS
        return points

    def _choose_fixes(self, choice: Choice, fixes: Sequence[int], room: int) -> dict[int, str]:
        """Returns why the others are not planned."""
        held, waiting = {}, 0
        for fix in fixes:
            if fix in self._chosen:
                continue
            if not room:
                held[fix] = "The plan is full."
                waiting += 1
                continue
            try:
                found = self._with_companions(fix)
            except _Held as reason:
                held[fix] = str(reason)
                continue
            if self._chosen.isdisjoint(found.commits):
                room -= 1
            self._take(choice, fix, found)
        if waiting:
            choice.notes.append(
                f"The plan is full. Raise --max-suggestions for the fixes that wait: {waiting}."
            )
        return held

    def _accompany(self, choice: Choice, accepted: Sequence[int]) -> None:
        """To accept a fix must not cost it the repairs that it came with. Without them, a warning is left."""
        for fix in sorted(set(accepted) - self._workspace.present - self._excluded):
            self._chosen.discard(fix)
            with contextlib.suppress(_Held):
                self._take(choice, fix, self._completed(_Fix(), fix, "It"))
            self._chosen.add(fix)

    def _take(self, choice: Choice, fix: int, found: _Fix) -> None:
        choice.roles.update(dict.fromkeys([fix, *found.repairs], "suggested"))
        for commit in sorted(found.commits - {fix}):
            choice.roles.setdefault(commit, "prerequisite")
            choice.links.append((fix, commit))
        choice.repairs |= found.repairs
        choice.partial |= found.partial
        self._partly_taken |= found.partial
        self._chosen |= found.commits

    def _with_companions(self, fix: int) -> _Fix:
        absence = self._workspace.code.absence(fix, self._workspace.present | self._chosen)
        if absence:
            raise _Held(absence.reason)
        found = self._completed(_Fix(), fix, "It")
        if not found.partial and self._partly_taken.isdisjoint(found.commits):
            self._confirm(found.commits)
        return found

    def _confirm(self, commits: Set[int]) -> None:
        """Git has the last word. The groups reuse its answer."""
        workspace = self._workspace
        picked = workspace.git.pick(sorted(commits))
        if picked.stopped_at:
            raise _Held("It does not apply.")
        if workspace.blobs.tree_of(picked.head) == workspace.blobs.tree_of(workspace.base):
            raise _Held("It changes nothing on the branch.")

    def _completed(self, found: _Fix, commit: int, subject: str) -> _Fix:
        """With one more commit, and then what that needs and what repairs it."""
        if commit in found.commits:
            return found
        if len(found.commits - self._chosen) > _COMPANIONS:
            raise _Held(f"It needs over {_COMPANIONS} prerequisites and later repairs.")
        needed, is_partial = self._needs(commit, found.commits, subject)
        found = replace(found, commits=found.commits | {commit})
        if is_partial:
            found = replace(found, partial=found.partial | {commit})
        for other in sorted(needed):
            found = self._completed(found, other, f"It needs {self._label(other)}, which")
        if commit not in self._chosen:
            for later in self._follow_ups.of(commit, self._workspace.present):
                found = self._repaired(found, commit, later, subject)
        return found

    def _repaired(self, found: _Fix, commit: int, later: FollowUp, subject: str) -> _Fix:
        """A repair that is only a guess comes along if it can. Where it cannot, a warning is left."""
        label = self._label(later.later)
        if later.relation == "rewrite":
            return found
        if later.relation == "revert":
            raise _Held(f"{subject} was later reverted by {label}.")
        subject = f"{subject} was later fixed by {label}, which"
        try:
            if later.later in self._excluded:
                raise _Held(f"{subject} is excluded.")
            if not self._categories.of(later.later, is_repair=True):
                raise _Held(f"{subject} is more than a fix.")
            repaired = self._completed(found, later.later, subject)
        except _Held:
            if later.severity == "high" or later.is_named:
                raise
            return found
        return replace(repaired, repairs={**repaired.repairs, later.later: f"repairs {self._label(commit)}"})

    def _needs(self, commit: int, beside: Set[int], subject: str) -> tuple[set[int], bool]:
        """What it needs in order to apply and to build, and whether it must go without some of its tests."""
        wanted = {commit, *beside, *self._chosen}
        try:
            solved, is_partial = self._whole(commit, wanted, subject), False
        except _Held:
            partial = self._partial(commit, wanted)
            if not partial:
                raise
            solved, is_partial = partial, True
        group = sorted({*solved, *beside})
        used = self._risks.definers(commit, group)
        self._check_harmless(used - wanted, subject)
        if self._risks.needs_other_llvm(commit, group):
            raise _Held(f"{subject} needs a newer LLVM.")
        return {*solved, *used}, is_partial

    def _whole(self, commit: int, wanted: Set[int], subject: str) -> Set[int]:
        solved = Solver(self._workspace, wanted, self._excluded, self._limit).estimate(commit)
        if isinstance(solved, Unsolved):
            raise _Held(f"{subject} {_obstacle(solved, self._limit)}.")
        self._check_harmless(solved - wanted, subject)
        return solved

    def _partial(self, commit: int, wanted: Set[int]) -> Set[int]:
        """Empty unless all is well without those of its own tests, documents or examples that conflict."""
        changes = self._history.changes[commit]
        aside = set(filter(is_aside, changes))
        if not 0 < len(aside) < len(changes):
            return set()
        view = self._workspace.overlooking(aside.__contains__)
        solved = Solver(view, wanted, self._excluded, self._limit).estimate(commit)
        if isinstance(solved, Unsolved) or not all(map(self._categories.is_harmless, solved - wanted)):
            return set()
        found = PartialPicks(self._workspace, wanted, self._excluded, self._limit).find(commit)
        if not found or found.left_out.keys() != {commit} or not aside.issuperset(found.left_out[commit]):
            return set()
        return solved if solved.issuperset(found.commits) else set()

    def _check_harmless(self, commits: Set[int], subject: str) -> None:
        for commit in sorted(commits):
            if commit in self._excluded:
                raise _Held(f"{subject} needs {self._label(commit)}, which is excluded.")
            if not self._categories.is_harmless(commit):
                raise _Held(f"{subject} needs {self._label(commit)}, which is no fix.")

    def _label(self, commit: int) -> str:
        return self._workspace.catalog.pick(commit).label


def _obstacle(unsolved: Unsolved, limit: int) -> str:
    if unsolved.cause == "limit":
        return f"needs over {limit} prerequisites"
    if unsolved.cause == "excluded":
        return "needs a commit that is excluded"
    if unsolved.cause == "diverged":
        return "conflicts with the branch's own changes"
    return "does not apply"
