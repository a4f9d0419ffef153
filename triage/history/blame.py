"""Which commits wrote the lines that a change replaces or stands next to."""

from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from triage.history.blobs import Blobs, Hunk
from triage.history.changes import Change, History

OLDER = -1  # the author of a line from before the history


def is_significant(line: bytes) -> bool:
    """Blank lines and lone brackets are everywhere, so they prove nothing."""
    return bool(line.strip(b" \t\r{}()[];,/*#-\"'"))


@dataclass
class Origins:
    replaced: Counter[int] = field(default_factory=Counter)  # lines removed or rewritten, by author
    split: Counter[int] = field(default_factory=Counter)  # insertions among the lines of one author
    touched: set[int] = field(default_factory=set)  # every author whose absence may make it conflict


@dataclass
class _Authors:
    lines: "array[int]"
    gaps: "array[int]"  # who last deleted lines before each line, and after the last


class Blame:
    """Walks each file's history forwards once, and only as far as it is asked."""

    def __init__(self, history: History, blobs: Blobs) -> None:
        self._history, self._blobs = history, blobs
        self._origins: dict[Change, Origins] = {}
        self._walks: dict[str, Iterator[tuple[Change, Origins]]] = {}

    def origins(self, change: Change) -> Origins:
        while change not in self._origins:
            reached, origins = next(self._walks.setdefault(change.file, self._walk(change.file)))
            self._origins[reached] = origins
        return self._origins[change]

    def _walk(self, file: str) -> Iterator[tuple[Change, Origins]]:
        changes = self._history.by_file[file]
        is_linear = not any(self._history.is_merge(change.commit) for change in changes)
        uses = Counter(change.old for change in changes)
        known: dict[str | None, _Authors] = {}
        for change in changes:
            before = known.get(change.old) or self._older(change.old)
            hunks = self._blobs.hunks(change.old, change.new)
            uses[change.old] -= 1
            if is_linear and not uses[change.old]:
                known.pop(change.old, None)
            if not self._history.is_merge(change.commit):
                known[change.new] = _advance(before, hunks, change.commit)
            elif change.new not in known:
                known[change.new] = self._merged(change, before, known)
            known.pop(None, None)
            yield change, self._read(change, before, hunks)

    def _older(self, blob: str | None) -> _Authors:
        count = self._blobs.text(blob).count(b"\n") + 1
        return _Authors(array("i", [OLDER]) * count, array("i", [OLDER]) * (count + 1))

    def _merged(self, merge: Change, before: _Authors, known: dict[str | None, _Authors]) -> _Authors:
        """Lines that a merge took from its other side keep the authors that they had there."""
        after = _advance(before, self._blobs.hunks(merge.old, merge.new), merge.commit)
        brought = set(self._history.merged_by(merge.commit))
        sides = [change.new for change in self._history.by_file[merge.file] if change.commit in brought]
        if sides and sides[-1] in known:
            other = _advance(known[sides[-1]], self._blobs.hunks(sides[-1], merge.new), merge.commit)
            for ours, theirs in ((after.lines, other.lines), (after.gaps, other.gaps)):
                for place, (author, theirs_author) in enumerate(zip(ours, theirs, strict=False)):
                    if author == merge.commit and theirs_author != OLDER:
                        ours[place] = theirs_author
        return after

    def _read(self, change: Change, before: _Authors, hunks: tuple[Hunk, ...]) -> Origins:
        origins, lines = Origins(), self._blobs.lines(change.old)
        for start, end, _, _ in hunks if change.old else ():
            around = before.lines[max(start - 1, 0) : end + 1]
            origins.touched.update(around, before.gaps[start : end + 1])
            authors = zip(before.lines[start:end], lines[start:end], strict=False)
            origins.replaced.update(author for author, line in authors if is_significant(line))
            if start == end and len(set(around)) == 1:
                origins.split[around[0]] += 1
        origins.touched.discard(OLDER)
        return origins


def _advance(before: _Authors, hunks: tuple[Hunk, ...], author: int) -> _Authors:
    lines, gaps = before.lines[:], before.gaps[:]
    for start, end, new_start, new_end in reversed(hunks):
        count = new_end - new_start
        lines[start:end] = array("i", [author]) * count
        gaps[start : end + 1] = array("i", [OLDER]) * (count + 1) if count else array("i", [author])
    return _Authors(lines, gaps)
