"""How a pick that was resolved by hand differs from its original."""

from collections import Counter
from collections.abc import Sequence

from triage.history.changes import Change
from triage.history.commits import decode
from triage.history.trials import StandIn
from triage.picks.records import Adaptation, Difference
from triage.picks.workspace import Workspace


def compare(workspace: Workspace, branch: str, commit: int, stand_in: StandIn) -> Adaptation:
    """How a resolution differs from its original, file by file. Places and context do not count."""
    original = {change.file: change for change in workspace.history.changes[commit]}
    resolved = {change.file: change for change in stand_in.changes}
    left_out, differences = [], []
    for file, change in (original | resolved).items():
        if file not in resolved:
            left_out.append(change.path)
            continue
        wanted, made = _edits(workspace, original.get(file)), _edits(workspace, change)
        if wanted != made:
            differences.append(Difference(change.path, _beyond(wanted, made), _beyond(made, wanted)))
    return Adaptation(tuple(left_out), branch, tuple(differences))


def _edits(workspace: Workspace, change: Change | None) -> list[str]:
    """The lines of its diff."""
    if change is None:
        return []
    blobs = workspace.blobs
    before, after = blobs.lines(change.old), blobs.lines(change.new)
    lines = []
    for hunk in blobs.hunks(change.old, change.new):
        lines += [f"-{decode(line)}" for line in before[hunk.old_start : hunk.old_end]]
        lines += [f"+{decode(line)}" for line in after[hunk.new_start : hunk.new_end]]
    if not lines and change.old != change.new:
        return [f"+(the blob {change.new})"]
    return lines


def _beyond(lines: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    left = Counter(others)
    found = []
    for line in lines:
        if left[line]:
            left[line] -= 1
        else:
            found.append(line)
    return tuple(found)
