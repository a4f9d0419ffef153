"""The commits that one branch has and another lacks, with the files that each changes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from triage.errors import BadInput
from triage.history.commits import Commit, decode
from triage.history.repository import Repository

MAX_COMMITS = 50_000

_DIFF_TREE = ("diff-tree", "--stdin", "-r", "-z", "--raw", "--root", "--no-abbrev", "--always")


class Change(NamedTuple):
    """What one commit does to one file, seen from its first parent."""

    commit: int  # its place in the `History`
    file: str  # the same before and after a rename: the first path that the file had
    old_path: str
    path: str
    old: str | None
    new: str | None


_Entry = tuple[str, str, str | None, str | None]  # old path, new path, old blob, new blob


def commits_between(repository: Repository, tip: str, without: str) -> list[Commit]:
    """What `tip` has and `without` lacks, parents first."""
    count = int(repository.git("rev-list", "--count", tip, f"^{without}"))
    if count > MAX_COMMITS:
        raise BadInput(
            f"The branches are {count} commits apart, over the limit of {MAX_COMMITS}."
            " Check BRANCH, or give an older commit as --source."
        )
    return repository.log(tip, [without], files=False)


class History:
    """Commits are numbered parents first, so sorting their numbers gives an order to pick them in."""

    def __init__(self, repository: Repository, commits: list[Commit], names_from: "History | None" = None):
        self.commits = commits
        self.number = {commit.sha: number for number, commit in enumerate(self.commits)}
        self._ancestors = self._find_ancestors()
        self._file_at: dict[str, str] = dict(names_from._file_at) if names_from else {}
        self._renamed: set[str] = set()
        self.reused: set[str] = set()  # files that were renamed, and whose name a new file took
        self.changes: list[list[Change]] = []
        self.by_file: dict[str, list[Change]] = defaultdict(list)
        for number, entries in enumerate(_read_entries(repository, self.commits)):
            self.changes.append([self._change(number, entry) for entry in entries])

    def __len__(self) -> int:
        return len(self.commits)

    def file_at(self, path: str) -> str:
        return self._file_at.get(path, path)

    def changes_to(self, number: int, paths: Iterable[str]) -> list[Change]:
        """What a commit does to the files that have, or had, these paths."""
        files = set(map(self.file_at, paths))
        return [change for change in self.changes[number] if change.file in files]

    def is_merge(self, number: int) -> bool:
        return len(self.commits[number].parents) > 1

    def precedes(self, earlier: int, later: int) -> bool:
        return earlier < later and bool(self._ancestors[later] >> earlier & 1)

    def merged_by(self, number: int) -> list[int]:
        """The commits that a merge brought in."""
        if not self.is_merge(number):
            return []
        first = self.number.get(self.commits[number].parents[0])
        brought = self._ancestors[number]
        if first is not None:
            brought &= ~self._ancestors[first]
        return [place for place, bit in enumerate(reversed(bin(brought)[3:])) if bit == "1"]

    def _find_ancestors(self) -> list[int]:
        """For each commit, a bit for itself and for each of its ancestors."""
        masks: list[int] = []
        for number, commit in enumerate(self.commits):
            mask = 1 << number
            for parent in commit.parents:
                if parent in self.number:
                    mask |= masks[self.number[parent]]
            masks.append(mask)
        return masks

    def _change(self, number: int, entry: _Entry) -> Change:
        old_path, path, old, new = entry
        file = self.file_at(old_path)
        if path != old_path:
            self._file_at[path] = file
            self._renamed.add(file)
        elif old is None and file in self._renamed:
            self.reused.add(file)
        change = Change(number, file, old_path, path, old, new)
        self.by_file[file].append(change)
        return change


def _read_entries(repository: Repository, commits: Sequence[Commit]) -> list[list[_Entry]]:
    """Renames get a second pass: finding them reads blobs, and fails where a clone lacks one."""
    entries = _diff(repository, commits, "--no-renames", check=True)
    may_rename = [commit for commit in commits if _adds_and_deletes(entries[commit.sha])]
    while may_rename:
        found = _diff(repository, may_rename, "--find-renames", check=False)
        read = [commit for commit in may_rename if commit.sha in found]
        for commit in read:
            if found[commit.sha]:
                entries[commit.sha] = found[commit.sha]
        may_rename = may_rename[len(read) + 1 :]  # git stopped at the next one
    return [entries[commit.sha] for commit in commits]


def _adds_and_deletes(entries: Sequence[_Entry]) -> bool:
    return any(old is None for _, _, old, _ in entries) and any(new is None for *_, new in entries)


def _diff(
    repository: Repository, commits: Sequence[Commit], renames: str, check: bool
) -> dict[str, list[_Entry]]:
    pairs = "".join(" ".join([commit.sha, *commit.parents[:1]]) + "\n" for commit in commits)
    output = repository.run(*_DIFF_TREE, renames, stdin=pairs.encode(), check=check).stdout
    found: dict[str, list[_Entry]] = {}
    entries: list[_Entry] = []
    fields = map(decode, output.split(b"\0")[:-1])
    for field in fields:
        if field.startswith(":"):
            entries.append(_entry(field, fields))
        else:
            entries = found[field] = []
    return found


def _entry(header: str, fields: Iterator[str]) -> _Entry:
    _, _, old, new, status = header.split()
    path = next(fields)
    if status == "A":
        return path, path, None, new
    if status == "D":
        return path, path, old, None
    if status.startswith("R"):
        return path, next(fields), old, new
    return path, path, old, new
