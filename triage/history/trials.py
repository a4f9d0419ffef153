"""Does this sequence of commits apply on the branch? A fast estimate, and git's own answer."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from triage.history.blobs import Blobs
from triage.history.changes import Change, History
from triage.history.sandbox import Picked, Sandbox

_State = dict[str, str | None]  # the blob of each file that the picks so far have changed


@dataclass(frozen=True)
class Conflict:
    commit: int
    paths: tuple[str, ...]


@dataclass(frozen=True)
class StandIn:
    """A commit of the sandbox that is picked, with its message as it is, in place of one of the history."""

    sha: str
    changes: list[Change]


class Trials(Protocol):
    def conflict(self, commits: Sequence[int]) -> Conflict | None:
        """The first conflict when `commits` are picked in this order."""


class InMemoryTrials:
    """Merges file by file in memory. It follows every rename, where git follows only those it can detect."""

    def __init__(self, history: History, blobs: Blobs, base: str) -> None:
        self._history, self._blobs = history, blobs
        self.base_files = blobs.files(base)
        self._start = {history.file_at(path): blob for path, blob in self.base_files.items()}
        self._stand_ins: Mapping[int, StandIn] = {}
        self._may_fail: Callable[[Change], bool] | None = None

    def with_stand_ins(self, stand_ins: Mapping[int, StandIn]) -> "InMemoryTrials":
        """The same trials, with these stand-ins and no others."""
        trials = copy.copy(self)
        trials._stand_ins = stand_ins
        return trials

    def overlooking(self, may_fail: Callable[[Change], bool]) -> "InMemoryTrials":
        """The same trials, in which such a change is left out where it conflicts."""
        trials = copy.copy(self)
        trials._may_fail = may_fail
        return trials

    def on_base(self, file: str) -> str | None:
        return self.base_files.get(file) or self._start.get(file)

    def conflict(self, commits: Sequence[int]) -> Conflict | None:
        """It names only the first file in conflict."""
        change = next(self._failures(commits, {}), None)
        return Conflict(change.commit, (change.path,)) if change else None

    def certain_conflict(self, commits: Sequence[int]) -> Conflict | None:
        """A conflict that no way of aligning the lines avoids, so that git need not be asked."""
        if self._has_merge_rules:
            return None
        state: _State = {}
        failed = list(self._failures(commits, state))
        paths = tuple(c.path for c in failed if self._is_certain(c, self._ours(c, state)))
        return Conflict(failed[0].commit, paths) if paths else None

    @cached_property
    def _has_merge_rules(self) -> bool:
        rules = [blob for path, blob in self.base_files.items() if f"/{path}".endswith("/.gitattributes")]
        return any(b"merge" in self._blobs.text(blob) for blob in rules)

    def _failures(self, commits: Sequence[int], state: _State) -> Iterator[Change]:
        """The changes that conflict, of the first commit that has any."""
        for commit in commits:
            stand_in = self._stand_ins.get(commit)
            changes = stand_in.changes if stand_in else self._history.changes[commit]
            failed = (change for change in changes if self._fails(change, state))
            if first := next(failed, None):
                yield first
                yield from failed
                return

    def _fails(self, change: Change, state: _State) -> bool:
        if self._apply(change, state):
            return False
        return not (self._may_fail and self._may_fail(change))

    def _is_certain(self, change: Change, ours: str | None) -> bool:
        if change.file in self._history.reused:
            return False
        if ours is None and change.new and self._blobs.text(change.old):
            lines = set(self._blobs.lines(change.old))  # git takes any similar file for a renamed one
            return all(4 * len(lines & other) < len(lines) for other in self._only_on_base)
        if change.old_path != change.file and change.old_path not in self.base_files:
            return False  # git may take another file for the renamed one
        if not (change.old and change.new and self._blobs.text(ours)):
            return False
        before, after = self._blobs.lines(change.old), self._blobs.lines(change.new)
        kept, present = set(after), set(self._blobs.lines(ours))
        for start, end, new_start, new_end in self._blobs.hunks(change.old, change.new):
            # The branch lacks a line that the hunk replaces, or the lines on both sides of the hunk.
            sides = {*before[max(start - 1, 0) : start], *before[end : end + 1]}
            is_baseless = set(before[start:end]) - kept - present or (len(sides) == 2 and not sides & present)
            if is_baseless and set(after[new_start:new_end]) - present:
                return True
        return False

    @cached_property
    def _only_on_base(self) -> list[set[bytes]]:
        """The lines of each file that the branch may have while a commit's parent does not."""
        last = self._blobs.files(self._history.commits[-1].sha)
        blobs = {blob for path, blob in self.base_files.items() if path not in last}
        for changes in self._history.changes:
            blobs.update(change.old for change in changes if change.old and not change.new)
        return [set(self._blobs.lines(blob)) for blob in blobs]

    def _ours(self, change: Change, state: _State) -> str | None:
        """A file whose name was reused may stand for two files at once, so it goes by its path."""
        if change.file in self._history.reused:
            return state.get(change.old_path, self.base_files.get(change.old_path))
        return state.get(change.file, self.on_base(change.file))

    def _apply(self, change: Change, state: _State) -> bool:
        ours = self._ours(change, state)
        if ours in (change.old, change.new):
            merged = change.new
        elif ours is None or change.old is None or change.new is None:
            return False
        else:
            merged = ours if change.old == change.new else self._blobs.merge(change.old, ours, change.new)
            if merged is None:
                return False
        if change.file in self._history.reused:
            state.update({change.old_path: None, change.path: merged})
        else:
            state[change.file] = merged
        return True


class GitTrials:
    def __init__(self, history: History, sandbox: Sandbox, base: str) -> None:
        self._history, self._sandbox = history, sandbox
        self._stand_ins: dict[int, str] = {}
        self._results: dict[tuple[str, ...], Picked] = {(): Picked(base)}

    def with_stand_ins(self, stand_ins: Mapping[int, StandIn]) -> "GitTrials":
        """The same trials, with these stand-ins and no others. What git has answered is shared."""
        trials = copy.copy(self)
        trials._stand_ins = {commit: stand_in.sha for commit, stand_in in stand_ins.items()}
        return trials

    def pick(self, commits: Sequence[int]) -> Picked:
        shas = self._shas(commits)
        if shas not in self._results:
            done = next(length for length in reversed(range(len(shas))) if shas[:length] in self._results)
            picked = self._results[shas[:done]]
            if not picked.stopped_at:
                verbatim = set(self._stand_ins.values())
                picked = self._sandbox.cherry_pick(picked.head, shas[done:], verbatim=verbatim)
            if picked.stopped_at:
                self._results[shas[: shas.index(picked.stopped_at) + 1]] = picked
            self._results[shas] = picked
        return self._results[shas]

    def conflict(self, commits: Sequence[int]) -> Conflict | None:
        picked = self.pick(commits)
        if not picked.stopped_at:
            return None
        return Conflict(commits[self._shas(commits).index(picked.stopped_at)], picked.paths)

    def _shas(self, commits: Sequence[int]) -> tuple[str, ...]:
        return tuple(self._stand_ins.get(commit) or self._history.commits[commit].sha for commit in commits)


class ExactTrials:
    """Git's answer, without a process where the answer is plain."""

    def __init__(self, in_memory: InMemoryTrials, git: GitTrials) -> None:
        self._in_memory, self._git = in_memory, git

    def conflict(self, commits: Sequence[int]) -> Conflict | None:
        return self._in_memory.certain_conflict(commits) or self._git.conflict(commits)
