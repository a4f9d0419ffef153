"""A group that reverts one commit on the branch, where the source has no fix to pick."""

from triage.history.commits import Commit
from triage.picks import messages
from triage.picks.records import Blocked, Group, Member, Pick
from triage.picks.workspace import Workspace

_ADVICE = "Later commits build on it. Revert it by hand, or find a fix with `triage bisect --find fix`."


def revert_group(workspace: Workspace, commit: Commit) -> Group:
    pick = Pick(commit, messages.pr_number(commit))
    members, reverted = [Member(pick, "requested")], workspace.sandbox.revert(workspace.base, commit.sha)
    if reverted.stopped_at and reverted.paths:
        return Group(
            members, "conflicts", is_revert=True, blocked=Blocked(pick, reverted.paths, "diverged", _ADVICE)
        )
    tree = workspace.blobs.tree_of(reverted.head)
    is_empty = tree == workspace.blobs.tree_of(workspace.base)
    return Group(members, "applies", reverted.head, tree, is_empty, is_revert=True)
