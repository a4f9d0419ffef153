"""Whether a branch has the code that a commit changes."""

import re
from collections.abc import Mapping, Sequence, Set
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from triage.history.blame import is_significant
from triage.history.blobs import Hunk
from triage.history.changes import Change, History
from triage.picks import messages, paths
from triage.picks.catalog import Catalog
from triage.picks.patches import Patches

_AROUND = 10  # lines on each side of an edit, by which moved code is known again
_TELLING = 20  # characters in a line that is unlikely to recur by chance
_IMPORT = re.compile(rb"\s*(?:#\s*include|import|from|using)\b")


class Absence(NamedTuple):
    """The branch has none of the lines that a commit edits."""

    reason: str
    is_sure: bool = True  # otherwise it has older lines in their place, perhaps with the same bug


class BranchCode:
    """Code that was only moved or rewritten may have had the same bug before, so it counts as there."""

    def __init__(
        self, history: History, catalog: Catalog, patches: Patches, files: Mapping[str, str]
    ) -> None:
        """`files` are the branch's blobs, by path."""
        self._history, self._catalog, self._patches, self._blobs = history, catalog, patches, patches.blobs
        self._files = files
        self._lines = cache(self._lines_with)
        self._absence = cache(self.absence)

    def absence(self, number: int, present: Set[int]) -> Absence | None:
        """None unless all that the commit edits came after the branch and the `present` commits."""
        edited = [change for change in self._history.changes[number] if paths.is_product(change.path)]
        if any(change.old is None for change in edited):
            return None
        edited = [change for change in edited if change.old and self._patches.of(change).edits]
        places = {change: self._places(change) for change in edited}
        differences = []
        for change, lines in places.items():
            alignment = self._patches.alignment(change.old, self._on_branch(change))
            for line in lines:
                difference = alignment.difference_at(line)
                if difference is None:
                    return None
                differences.append((change, line, difference))
        authors = self._authors(number, places)
        if not differences or authors & present:
            return None
        named = self._named_authors(number, authors)
        is_new = self._is_new(differences) and not any(map(self._moves_code, authors))
        if not named and not is_new:
            return None
        if any(self._is_needed_fix(author, present) for author in authors):
            return None
        for author in named:
            if is_new or self._is_blamed(author, number):
                return Absence(f"It fixes {self._label(author)}, which the branch lacks.")
        if named:
            reason = (
                f"It changes lines that {self._label(named[0])} rewrote, and the branch has the older ones."
                " Nothing shows whether they have the bug too."
            )
            return Absence(reason, is_sure=False)
        origin = f", which came with {self._label(min(authors))}" if authors else ""
        return Absence(f"The branch lacks the code that it changes in {differences[0][0].path}{origin}.")

    def _label(self, number: int) -> str:
        return self._catalog.pick(number).label

    def _named_authors(self, fix: int, authors: Set[int]) -> list[int]:
        """A fix may name a refactoring only as the place where an older bug was seen."""
        commits = self._history.commits
        if not messages.claims_a_fix(commits[fix]):
            return []
        named = authors & self._catalog.named_by(fix)
        return sorted(author for author in named if not messages.is_chore(commits[author]))

    def _is_blamed(self, author: int, fix: int) -> bool:
        """The fix says that the bug came with `author`, or it repairs a test that `author` brought."""
        commit = self._history.commits[fix]
        if author in self._catalog.named(messages.blamed(commit)):
            return True
        edited = {change.path for change in self._history.changes[fix]}
        for change in self._history.changes[author]:
            is_new_test = change.old is None and paths.is_test(change.path)
            if is_new_test and change.path in commit.message and change.path not in edited:
                return True
        return False

    def _is_needed_fix(self, number: int, present: Set[int]) -> bool:
        """A branch that has the bug needs the repair of its fix as much as the fix."""
        commit = self._history.commits[number]
        if not messages.claims_a_fix(commit) or messages.is_feature(commit):
            return False
        absence = self._absence(number, frozenset(present))
        return absence is None or not absence.is_sure

    def _moves_code(self, number: int) -> bool:
        """Whether it takes much of the branch's code away, which may be what it adds under other names."""
        added = taken = 0
        for change in self._history.changes[number]:
            if not paths.is_product(change.path):
                continue
            added += len(self._added(change))
            if self._on_branch(change):
                removed = self._added(change._replace(old=change.new, new=change.old))
                taken += len(removed.intersection(self._blobs.lines(self._on_branch(change))))
        return 2 * taken > added

    def _on_branch(self, change: Change) -> str | None:
        return self._files.get(change.old_path) or self._files.get(change.file)

    def _places(self, change: Change) -> list[int]:
        """The lines that it replaces or, where it replaces none, goes between. Imports say nothing."""
        before, after = self._blobs.lines(change.old), self._blobs.lines(change.new)
        found = []
        for hunk in self._patches.of(change).joined:
            replaced = [at for at in range(hunk.old_start, hunk.old_end) if is_significant(before[at])]
            lines = [before[at] for at in replaced] + after[hunk.new_start : hunk.new_end]
            if all(_IMPORT.match(line) for line in lines if is_significant(line)):
                continue
            sides = [at for at in (hunk.old_start - 1, hunk.old_end) if 0 <= at < len(before)]
            found += replaced or sides
        return found

    def _authors(self, number: int, places: Mapping[Change, Sequence[int]]) -> set[int]:
        """The earlier commits that last added these lines."""
        found = set()
        for change, lines in places.items():
            before = self._blobs.lines(change.old)
            wanted = {before[line] for line in lines}
            for earlier in reversed(self._history.by_file[change.file]):
                if wanted and earlier.commit < number and not self._history.is_merge(earlier.commit):
                    added = wanted & self._added(earlier)
                    if added:
                        found.add(earlier.commit)
                        wanted -= added
        return found

    def _added(self, change: Change) -> set[bytes]:
        lines = self._blobs.lines(change.new)
        found = set()
        for hunk in self._blobs.hunks(change.old, change.new):
            found.update(lines[hunk.new_start : hunk.new_end])
        return found

    def _is_new(self, differences: Sequence[tuple[Change, int, Hunk]]) -> bool:
        """The branch has nothing in the place of this code, and does not have it in another."""
        for change, _, difference in differences:
            instead = self._blobs.lines(self._on_branch(change))[difference.new_start : difference.new_end]
            if any(map(is_significant, instead)):
                return False
        for change, line, difference in differences:
            start = max(line - _AROUND, difference.old_start)
            around = self._blobs.lines(change.old)[start : min(line + _AROUND, difference.old_end)]
            telling = {text for text in map(bytes.strip, around) if len(text) >= _TELLING}
            telling = telling or set(map(bytes.strip, filter(is_significant, around)))
            if 2 * len(telling & self._lines(_language(change.path))) > len(telling):
                return False
        return True

    def _lines_with(self, language: str) -> set[bytes]:
        found: set[bytes] = set()
        for path, blob in self._files.items():
            if _language(path) == language and paths.is_product(path):
                found.update(map(bytes.strip, self._blobs.kept_text(blob).split(b"\n")))
        return found


def _language(path: str) -> str:
    return ".cpp" if paths.is_cpp(path) else PurePosixPath(path).suffix
