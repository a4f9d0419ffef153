"""The commits that are in a pick's way: those of the source that the branch lacks, and the branch's own."""

from collections.abc import Sequence

from triage.history.blame import is_significant
from triage.history.blobs import Blobs
from triage.history.changes import Change
from triage.picks.workspace import Workspace


def lacking(workspace: Workspace, pick: int, paths: Sequence[str]) -> list[int]:
    """The unpicked commits that wrote or deleted the lines in dispute, or made the file; the newest first."""
    found: set[int] = set()
    for change in workspace.history.changes_to(pick, paths):
        earlier = [other for other in workspace.history.by_file[change.file] if other.commit < pick]
        if workspace.in_memory.on_base(change.file) is None:
            found.update(other.commit for other in earlier if other.old is None)
        elif not workspace.blobs.hunks(change.old, change.new):
            found.update(other.commit for other in earlier[-1:])
        found.update(workspace.blame.origins(change).touched)
    return sorted(found - workspace.present, reverse=True)


def own(workspace: Workspace, pick: int, paths: Sequence[str]) -> list[int]:
    """The branch's commits that changed those lines, as numbers in `own_history`; the newest first."""
    found: set[int] = set()
    for change in workspace.history.changes_to(pick, paths):
        for other in workspace.own_history.by_file.get(change.file, ()):
            if not workspace.own_history.is_merge(other.commit) and _is_in_way(
                workspace.blobs, other, change
            ):
                found.add(other.commit)
    return sorted(found, reverse=True)


def _is_in_way(blobs: Blobs, other: Change, change: Change) -> bool:
    """Whether `other` took a line that `change` expects, or put one among those that it expects."""
    if other.new == change.old:
        return False
    if not (other.old and other.new and change.old and change.new and blobs.text(change.old)):
        return True  # one of them adds or deletes the file, or it has no lines
    expected: set[bytes] = set()
    source_lines = blobs.lines(change.old)
    for hunk in blobs.hunks(change.old, change.new):
        expected.update(filter(is_significant, source_lines[max(hunk.old_start - 1, 0) : hunk.old_end + 1]))
    before, after, known = blobs.lines(other.old), blobs.lines(other.new), set(source_lines)
    for start, end, new_start, new_end in blobs.hunks(other.old, other.new):
        if expected.intersection(before[start:end]):
            return True
        is_new = not known.issuperset(after[new_start:new_end])
        if is_new and expected.intersection(before[max(start - 1, 0) : end + 1]):
            return True
    return False
