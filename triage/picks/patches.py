"""The lines that a commit adds and removes, each in its place, and which of them another commit repeats.

What a formatter decides does not count: spaces, line breaks, trailing commas and Python's quotes.
Indentation counts where the language gives it a meaning.
"""

import bisect
import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from triage.history.blame import is_significant
from triage.history.blobs import Blobs, Hunk, diff
from triage.history.changes import Change
from triage.picks import paths

_INDENTED = (*paths.PYTHON, ".yml", ".yaml", ".jinja", ".j2", ".mk", "Makefile")
_HASH_COMMENTS = (*_INDENTED, ".sh", ".cmake", ".toml", "CMakeLists.txt")
_ONE_QUOTE = bytes.maketrans(b"'", b'"')
_SPACE = b" \t\r"
_GOES_ON = (b",", b"(", b"[", b"{", b"\\")
_CARRIES_ON = (b")", b"]", b"}", b"and ", b"or ", b"+ ", b"| ", b"& ", b".")
_TRAILING_COMMA = re.compile(rb",(?=[]}])|(?<=[^(,]),(?=\))")
_NOWHERE = Hunk(0, 0, 0, 0)


class Edit(NamedTuple):
    """One line that is added or removed. Where no line tells, it stands for a whole file."""

    file: str
    is_added: bool
    text: int  # a hash of the line
    number: int  # in the new file if it is added, or else in the old
    hunk: Hunk  # with the blank lines and brackets around it, among which a diff may slide
    is_comment: bool = False


@dataclass
class Patch:
    """The edits of one file."""

    whole: list[Edit]
    edits: list[Edit] = field(default_factory=list)
    by_text: dict[tuple[bool, int], list[Edit]] = field(default_factory=dict)
    joined: dict[Hunk, tuple[int, int]] = field(default_factory=dict)  # each side as one line, hashed


class Alignment:
    """Where the lines of one version of a file are in another."""

    def __init__(self, hunks: Sequence[Hunk]) -> None:
        self._hunks = hunks
        self._ends = [hunk.old_end for hunk in hunks]

    def span(self, start: int, end: int) -> tuple[int, int]:
        """It takes in the whole of each stretch that it touches where the versions differ."""
        return self._point(start)[0], self._point(end)[1]

    def difference_at(self, line: int) -> Hunk | None:
        """None if the other version has this line."""
        at = bisect.bisect_right(self._ends, line)
        if at < len(self._hunks) and self._hunks[at].old_start <= line:
            return self._hunks[at]
        return None

    def _point(self, point: int) -> tuple[int, int]:
        at = bisect.bisect_left(self._ends, point)
        if at < len(self._hunks) and self._hunks[at].old_start <= point:
            return self._hunks[at].new_start, self._hunks[at].new_end
        if at:
            point += self._hunks[at - 1].new_end - self._hunks[at - 1].old_end
        return point, point


def share(edits: Set[Edit], found: Set[Edit]) -> float:
    """The share of `edits` that are among `found`."""
    return len(edits & found) / len(edits) if edits else 0.0


class Patches:
    def __init__(self, blobs: Blobs) -> None:
        self.blobs = blobs
        self.of = cache(self._patch)
        self.alignment = cache(self._alignment)

    def edits(self, changes: Sequence[Change]) -> frozenset[Edit]:
        """A change of layout counts only in a commit that does nothing else."""
        lines: list[Edit] = []
        files: list[Edit] = []
        for change in changes:
            patch = self.of(change)
            lines += patch.edits
            if not self.blobs.hunks(change.old, change.new):
                files += patch.whole
        if not lines:
            for change in changes:
                files += self.of(change).whole
        return frozenset(lines + files)

    def repeated(self, changes: Iterable[Change], others: Iterable[Change]) -> set[Edit]:
        """The edits of `changes` that `others` make too, in the same place."""
        return self._matched(changes, others, undo=False)

    def undone(self, changes: Iterable[Change], others: Iterable[Change]) -> set[Edit]:
        """The edits of `changes` that `others` take back."""
        return self._matched(changes, others, undo=True)

    def effect(self, change: Change, ours: str | None) -> str:
        """What the change does to our version of its file: "none", "changes" or "conflict"."""
        if ours == change.new:
            return "none"
        if ours == change.old:
            return "changes"
        if not (change.old and ours and change.new):
            return "conflict"
        merged = self.blobs.merge(change.old, ours, change.new)
        if merged is None:
            return "conflict"
        return "none" if merged == ours else "changes"

    def _matched(self, changes: Iterable[Change], others: Iterable[Change], undo: bool) -> set[Edit]:
        by_file = {other.file: other for other in others}
        found: set[Edit] = set()
        for change in changes:
            other = by_file.get(change.file)
            if other:
                found.update(self._matched_in_file(change, other, undo))
        return found

    def _matched_in_file(self, change: Change, other: Change, undo: bool) -> list[Edit]:
        ours, theirs = self.of(change), self.of(other)
        before, after = (other.new, other.old) if undo else (other.old, other.new)
        if (change.old, change.new) == (before, after):
            return ours.edits + self._whole_matched(ours, theirs, undo)
        found = []
        taken: set[Edit] = set()
        for edit in ours.edits:
            for twin in theirs.by_text.get((edit.is_added != undo, edit.text), ()):
                place = _flipped(twin.hunk) if undo else twin.hunk
                line = _narrowed(place, twin.number, edit.is_added)
                if twin not in taken and self._is_at(change, edit.hunk, before, after, line):
                    taken.add(twin)
                    found.append(edit)
                    break
        if len(found) < len(ours.edits):
            rewrapped = self._rewrapped(change, other, undo)
            found += [edit for edit in ours.edits if edit.hunk in rewrapped]
        return found + self._whole_matched(ours, theirs, undo)

    def _rewrapped(self, change: Change, other: Change, undo: bool) -> set[Hunk]:
        """The hunks that the other change has with other line breaks."""
        before, after = (other.new, other.old) if undo else (other.old, other.new)
        ours, theirs = self.of(change).joined, self.of(other).joined
        places = {}
        for hunk, (old, new) in theirs.items():
            if undo:
                places[new, old] = _flipped(hunk)
            else:
                places[old, new] = hunk
        found = set()
        for hunk, sides in ours.items():
            if sides in places and self._is_at(change, hunk, before, after, places[sides]):
                found.add(hunk)
        return found

    def _whole_matched(self, ours: Patch, theirs: Patch, undo: bool) -> list[Edit]:
        twins = {(twin.is_added != undo, twin.text) for twin in theirs.whole}
        return [edit for edit in ours.whole if (edit.is_added, edit.text) in twins]

    def _is_at(self, change: Change, hunk: Hunk, before: str | None, after: str | None, place: Hunk) -> bool:
        """Whether the hunk is at `place` of another pair of versions, both before and after the change."""
        start, end = self.alignment(change.old, before).span(hunk.old_start, hunk.old_end)
        if place.old_start > end or place.old_end < start:
            return False
        start, end = self.alignment(change.new, after).span(hunk.new_start, hunk.new_end)
        return place.new_start <= end and place.new_end >= start

    def _alignment(self, one: str | None, other: str | None) -> Alignment:
        if one == other:
            return Alignment(())
        texts = [self.blobs.text(blob).translate(_ONE_QUOTE, _SPACE) for blob in (one, other)]
        return Alignment(diff(*texts))

    def _patch(self, change: Change) -> Patch:
        patch = Patch(_whole_file(change))
        hunks = self.blobs.hunks(change.old, change.new)
        if not hunks:
            return patch
        before, after = self.blobs.lines(change.old), self.blobs.lines(change.new)
        for hunk in hunks:
            removed = _read(change.path, before, hunk.old_start, hunk.old_end)
            added = _read(change.path, after, hunk.new_start, hunk.new_end)
            sides = _joined(removed), _joined(added)
            if sides[0] == sides[1]:
                continue
            place = Hunk(
                *_widened(before, hunk.old_start, hunk.old_end),
                *_widened(after, hunk.new_start, hunk.new_end),
            )
            patch.joined[place] = sides
            # A brace that moves alone changes what a block holds.
            only_brackets = not any(is_significant(text.lstrip()) for _, text, _ in removed + added)
            for is_added, lines in ((False, removed), (True, added)):
                for number, text, is_comment in lines:
                    if is_significant(text.lstrip()) or (only_brackets and text in (b"{", b"}")):
                        edit = Edit(change.file, is_added, hash(text), number, place, is_comment)
                        patch.edits.append(edit)
                        patch.by_text.setdefault((is_added, edit.text), []).append(edit)
        return patch


_Line = tuple[int, bytes, bool]  # its number, its text without layout, and whether it is a comment


def _read(path: str, lines: Sequence[bytes], start: int, end: int) -> list[_Line]:
    is_python, is_indented = path.endswith(paths.PYTHON), path.endswith(_INDENTED)
    comment = (b"#",) if path.endswith(_HASH_COMMENTS) else (b"//", b"/*", b"* ")
    found = []
    for number in range(start, end):
        line = lines[number]
        bare = line.strip()
        if not bare:
            continue
        is_comment = bare.startswith(comment)
        text = bare.translate(_ONE_QUOTE) if is_python else bare
        if b'"' in text and not is_comment:
            parts = text.split(b'"')
            parts[::2] = [part.translate(None, _SPACE) for part in parts[::2]]
            text = b'"'.join(parts)
        else:
            text = text.translate(None, _SPACE)
        if is_indented and not is_comment and not _continues(lines, number, bare):
            text = b"\n" + line[: len(line) - len(line.lstrip())] + text
        found.append((number, text, is_comment))
    return found


def _continues(lines: Sequence[bytes], number: int, bare: bytes) -> bool:
    """Whether the line is inside a statement, where indentation is only layout."""
    previous = lines[number - 1].strip() if number else b""
    return bare.startswith(_CARRIES_ON) or (previous.endswith(_GOES_ON) and not previous.startswith(b"#"))


def _joined(lines: Sequence[_Line]) -> int:
    parts = []
    in_comment = False
    for _, text, is_comment in lines:
        if is_comment and in_comment:
            parts.append(text.lstrip(b"/#*"))
        elif in_comment:
            parts.append(b"\n" + text)
        else:
            parts.append(text)
        in_comment = is_comment
    return hash(_TRAILING_COMMA.sub(b"", b"".join(parts)))


def _widened(lines: Sequence[bytes], start: int, end: int) -> tuple[int, int]:
    while start > 0 and not is_significant(lines[start - 1]):
        start -= 1
    while end < len(lines) and not is_significant(lines[end]):
        end += 1
    return start, end


def _flipped(hunk: Hunk) -> Hunk:
    return Hunk(hunk.new_start, hunk.new_end, hunk.old_start, hunk.old_end)


def _narrowed(hunk: Hunk, number: int, is_new: bool) -> Hunk:
    """With one of its sides cut down to one line."""
    if is_new:
        return Hunk(hunk.old_start, hunk.old_end, number, number + 1)
    return Hunk(number, number + 1, hunk.new_start, hunk.new_end)


def _whole_file(change: Change) -> list[Edit]:
    before, after = (change.old_path, change.old), (change.path, change.new)
    if before == after:
        return []
    return [
        Edit(change.file, False, hash(before), -1, _NOWHERE),
        Edit(change.file, True, hash(after), -1, _NOWHERE),
    ]
