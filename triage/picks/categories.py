"""Which of RELEASE.md's criteria a commit meets, judged by its message and its files."""

import re
from dataclasses import replace
from functools import cached_property

from triage.history import areas
from triage.picks import messages, paths
from triage.picks.records import Category
from triage.picks.suggest import size
from triage.picks.workspace import Workspace

_SMALL_FIX = 30  # changed lines
_SMALL_CHANGE = 100
_LARGE_CHANGE = 400
_NEW_CODE_DAYS = 120  # before the cut: about the time from one release to the next
_OF_DOCUMENTS = re.compile(r"\b(?:docs?|docstrings?|documentation|comments?|readme)\b", re.IGNORECASE)
_OF_BUILDS = re.compile(r"\[(?:ci|build)\]|\b(?:warnings|lint\w*|pre-commit)\b", re.IGNORECASE)


class Categories:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._history = workspace, workspace.history

    def of(self, commit: int, is_repair: bool = False) -> Category | None:
        """None for what is no fix. `is_repair` says that it fixes or reverts a commit that is known."""
        record = self._history.commits[commit]
        if not self._is_fix(commit, is_repair):
            return None
        changed = [change.path for change in self._history.changes[commit]]
        shipped = [path for path in changed if paths.is_shipped(path)]
        if not shipped and not all(paths.is_test(path) or path.startswith(".") for path in changed):
            return "documentation"
        is_harmless = not messages.tells_of_harm(record)
        if is_harmless and _OF_DOCUMENTS.search(record.title):
            return "documentation"
        if all(_is_plumbing(path) for path in shipped) or (is_harmless and _OF_BUILDS.search(record.title)):
            return "release-branch"
        if is_repair or messages.tells_of_regression(record):
            return "regression"
        if is_harmless and self._edits_new_code(commit):
            return "new-feature"
        return "critical"

    def is_harmless(self, commit: int) -> bool:
        """Whether it may come along as a prerequisite: a fix, a small chore, or nothing that ships."""
        record = self._history.commits[commit]
        if self._history.is_merge(commit):
            return False
        if self._is_fix(commit, is_repair=False):
            return True
        is_aside = not self._workspace.changes_product(commit)
        is_chore = messages.is_chore(record) and not messages.is_feature(record)
        return is_aside or (is_chore and size(self._workspace, commit) <= _SMALL_CHANGE)

    def _is_fix(self, commit: int, is_repair: bool) -> bool:
        """The weaker the words, the smaller it must be."""
        record, lines = self._history.commits[commit], size(self._workspace, commit)
        if is_repair and messages.is_revert(record):
            return True
        is_plain = messages.claims_a_fix(record)
        adds_files = any(change.old is None for change in self._workspace.counted_changes(commit))
        ships = self._workspace.changes_product(commit)
        if ships and messages.is_feature(record):
            return (messages.fix_strength(record) == 2 or is_repair) and lines <= _SMALL_FIX
        if is_plain or is_repair:
            return lines <= (_SMALL_CHANGE if adds_files else _LARGE_CHANGE)
        if adds_files or messages.is_chore(record):
            return False
        if lines <= _SMALL_FIX and messages.guards(record):
            return True
        if messages.tells_of_harm(replace(record, body="")):
            return ships and lines <= _SMALL_CHANGE
        return ships and lines <= _SMALL_FIX and messages.tells_of_harm(record)

    def _edits_new_code(self, commit: int) -> bool:
        """Whether none of the lines at its edits were there for the last release."""
        workspace = self._workspace
        for change in workspace.counted_changes(commit):
            old = workspace.blobs.at(self._last_release, change.file) if self._last_release else None
            alignment = workspace.patches.alignment(change.old, old)
            for hunk in workspace.blobs.hunks(change.old, change.new) if old else ():
                if alignment.difference_at(hunk.old_start) is None:
                    return False
        return self._last_release is not None

    @cached_property
    def _last_release(self) -> str | None:
        """None for a project too young to tell."""
        repository, cut = self._workspace.repository, self._workspace.fork_point
        before = repository.commits([cut], files=False)[0].time - _NEW_CODE_DAYS * 86400
        return (
            repository.git("rev-list", "-1", "--first-parent", f"--before=@{max(before, 0)} +0000", cut)
            or None
        )


def _is_plumbing(path: str) -> bool:
    return areas.kind(path) in ("build", "aside") or path.startswith("scripts/")
