"""Finds the unpicked commits that a group lacks, when it applies and then fails to build or run.

Each trial costs a build. So the commits that define a name in the error go first. Only then are the earlier
commits halved: the source had all of them when the pick landed.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence, Set

from triage.analysis.halving import first_showing
from triage.history.commits import encode
from triage.model.results import Result, untestable
from triage.picks.followups import FollowUps
from triage.picks.solver import Commits, Solver, Unsolved
from triage.picks.symbols import Symbols
from triage.picks.workspace import Workspace

_GUESSES = 3  # for one error
_DOCUMENTS = (".md", ".rst")


class OutOfTrials(Exception):
    pass


class FlakyTrial(Exception):
    """One state both passed and failed, so no trial shows what a commit does."""


class Completer:
    def __init__(
        self,
        workspace: Workspace,
        group: Sequence[int],
        test: Callable[[str], Result],
        *,
        excluded: Set[int],
        max_prerequisites: int,
        max_trials: int,
    ) -> None:
        """`test` builds and probes a commit of the workspace's sandbox."""
        self.trials = 0
        self._workspace, self._group = workspace, frozenset(group)
        self._test, self._max_trials = test, max_trials
        self._unavailable = self._group | excluded | workspace.present
        self._solver = Solver(workspace, self._group, excluded, max_prerequisites)
        self._symbols = Symbols(workspace)
        self._results: dict[str, Result] = {}

    def complete(self, failure: Result) -> dict[int, str] | None:
        """Each commit to add, with the error that its absence gives. Raises `OutOfTrials`, `FlakyTrial`."""
        self._results[self._workspace.git.pick(sorted(self._group)).head] = failure
        added = self._follow_errors(failure) or self._halve()
        if not added:
            return None
        errors = dict.fromkeys(added, str(failure.signature))
        with contextlib.suppress(OutOfTrials):  # what was found works, even if less would do
            for commit in sorted(added):
                without = self._attempt(frozenset(errors) - {commit})
                if without.passed:
                    del errors[commit]
                elif without.failed:
                    errors[commit] = str(without.signature)
        return errors

    def _follow_errors(self, failure: Result) -> Commits | None:
        """A guess that changes the error is kept: a group may lack several things, and so may a guess."""
        added: Commits = frozenset()
        while not failure.passed:
            guesses = [guess - self._unavailable - added for guess in self._guesses(added, failure)]
            for guess in list(dict.fromkeys(filter(None, guesses)))[:_GUESSES]:
                result = self._attempt(added | guess)
                if result.passed or (result.failed and result.signature != failure.signature):
                    added, failure = added | guess, result
                    break
            else:
                return None
        return added

    def _guesses(self, added: Commits, failure: Result) -> Iterator[Commits]:
        members = tuple(sorted(self._group | added))
        unsupplied = frozenset(c for pick in members for c in self._symbols.lacking(pick, members).defined_by)
        named = self._symbols.definers(encode(str(failure.signature)), max(members))
        yield from (frozenset([commit]) for commit in named if commit in unsupplied)
        yield from (frozenset([commit]) for commit in named[:2])
        yield unsupplied
        follow_ups = FollowUps(self._workspace)  # the source may itself have been broken by a pick
        for found in (found for pick in members for found in follow_ups.of(pick)):
            if found.relation == "fix":
                yield frozenset([found.later])

    def _halve(self) -> Commits | None:
        """The shortest run of earlier commits with which it works ends in one that it needs; and again."""
        earlier = list(filter(self._may_be_lacking, range(max(self._group))))
        added: Commits = frozenset()
        if not earlier or not self._attempt(added, earlier).passed:
            return None
        while not self._attempt(added).passed:
            length = first_showing(len(earlier), functools.partial(self._works_with, added, earlier))
            if length is None:
                return None
            added, earlier = added | {earlier[length - 1]}, earlier[: length - 1]
        return added

    def _may_be_lacking(self, commit: int) -> bool:
        history = self._workspace.history
        if commit in self._unavailable or history.is_merge(commit):
            return False
        return not all(change.path.endswith(_DOCUMENTS) for change in history.changes[commit])

    def _works_with(self, added: Commits, earlier: Sequence[int], length: int) -> bool:
        return self._attempt(added, earlier[:length]).passed

    def _attempt(self, added: Commits, optional: Sequence[int] = ()) -> Result:
        """The group with `added`, their prerequisites, and those of `optional` that apply."""
        git, needed = self._workspace.git, self._group | added
        commits = needed | frozenset(optional)
        while (conflict := git.conflict(sorted(commits))) and conflict.commit not in needed:
            commits -= {conflict.commit}
        solved = self._solver.confirm(commits, commits) if conflict else commits
        if isinstance(solved, Unsolved):
            return untestable("it does not apply")
        head = git.pick(sorted(solved)).head
        if head not in self._results:
            if self.trials >= self._max_trials:
                raise OutOfTrials
            self.trials += 1
            self._results[head] = self._test(head)
        return self._results[head]
