"""Conflicts that the user resolves: the work tree to do it in, and what a later run finds there.

A resolution is a local branch such as `cherry-pick/release-3.0.x/resolve-pr-4049`. It is the user's, and is
only read. The group's own branch is made from it, so it follows the release branch as any other does.
"""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from triage.errors import BadInput
from triage.history.changes import Change
from triage.history.commits import Commit
from triage.history.repository import run_git
from triage.history.trials import StandIn
from triage.picks import branches, messages
from triage.picks.conflicts import obstacles
from triage.picks.conflicts.stand_ins import as_resolved
from triage.picks.solver import Solver, Unsolved
from triage.picks.workspace import Workspace

_PREFIX = "resolve-"
_START = "branch.{}.triageStart"  # a git setting, which goes when the branch is deleted
_MARKER = re.compile(rb"^(?:[<>|]{7}(?: |\r?$)|={7}\r?$)", re.MULTILINE)
_TITLED = (".md", ".rst", ".adoc")  # where a row of "=" underlines a heading


@dataclass
class Resolution:
    """What one branch holds."""

    branch: str
    pick: int
    others: list[int] = field(default_factory=list)  # the other commits of the source that it has picked
    stand_ins: dict[int, StandIn] = field(default_factory=dict)
    problem: str | None = None  # why it is not adopted, with the next step
    remark: str | None = None


def branch_for(workspace: Workspace, folder: str, pick: int) -> str:
    """The branch on which a pick is resolved."""
    return f"{folder}/{_PREFIX}{branches.short_name(workspace, workspace.catalog.pick(pick))}"


def resolved_picks(workspace: Workspace, folder: str) -> list[int]:
    """The picks that the branch still lacks, and whose resolution has at least been started."""
    return [pick for pick, _, tip in _branches(workspace, folder) if not _overtaken_by(workspace, pick, tip)]


def find_resolutions(workspace: Workspace, folder: str) -> list[Resolution]:
    """What the branch of each of those picks holds."""
    return [
        _read(workspace, Resolution(branch, pick), tip) for pick, branch, tip in _branches(workspace, folder)
    ]


def _branches(workspace: Workspace, folder: str) -> list[tuple[int, str, str]]:
    """Each with its pick and its tip."""
    found = []
    for branch, tip in branches.local_branches(workspace, folder).items():
        named = re.fullmatch(rf"{_PREFIX}(?:pr-(\d+)|([0-9a-f]{{7,40}}))", branch.removeprefix(f"{folder}/"))
        if not named:
            continue
        pr, sha = named.groups()
        picks = workspace.catalog.by_pr.get(int(pr), []) if pr else workspace.catalog.with_sha(sha)
        if len(picks) == 1 and picks[0] not in workspace.present:
            found.append((picks[0], branch, tip))
    return found


def _overtaken_by(workspace: Workspace, pick: int, tip: str) -> Commit | None:
    """The commit with which the release has taken or reverted the pick since its resolution was started."""
    found = workspace.carried.get(pick)
    if not found or not (found.reverted_by or "trailer" in found.evidence):
        return None
    latest = found.reverted_by or found.by
    return None if workspace.repository.is_ancestor(latest.sha, tip) else latest


def _read(workspace: Workspace, resolution: Resolution, tip: str) -> Resolution:
    commits = workspace.repository.log(tip, [workspace.base], first_parent=True, files=False)
    branch, label = resolution.branch, workspace.catalog.pick(resolution.pick).label
    if any(len(commit.parents) != 1 or commit.sha in workspace.history.number for commit in commits):
        resolution.problem = f"{branch} has a merge, or commits of {workspace.source}. Rebase it."
        return resolution
    if later := _overtaken_by(workspace, resolution.pick, tip):
        resolution.problem = (
            f"{branch} is older than {later.short}, which picks or reverts {label}. Rebase it, or delete it."
        )
        return resolution
    if dropped := _dropped(workspace, branch, commits):
        resolution.problem = (
            f"{branch} starts from {dropped}, which {workspace.branch} does not have."
            f" Run `git rebase --onto {workspace.base[:12]} {dropped}` there."
        )
        return resolution
    parts = _by_origin(workspace, resolution.pick, commits)
    if resolution.pick not in parts:
        resolution.problem = (
            f"{branch} does not have {label} yet. Resolve it there, and run `git cherry-pick --continue`."
        )
        return resolution
    stand_ins = {}
    for origin, part in parts.items():
        if origin in workspace.present or _is_plain(workspace, origin, part):
            continue
        message = part[0].message if _origin(workspace, part[0]) == origin else None
        stand_in = as_resolved(workspace, origin, part, message or workspace.history.commits[origin].message)
        marked = [change.path for change in stand_in.changes if _adds_markers(workspace, origin, change)]
        if marked:
            resolution.problem = (
                f"{branch} still has conflict markers in {marked[0]}. Remove them, and commit."
            )
            return resolution
        stand_ins[origin] = stand_in
    resolution.stand_ins = stand_ins
    folder = _work_tree_of(workspace, branch)
    if folder and _is_busy(folder):
        resolution.remark = f"{folder} has changes that are not committed. They are not part of {label}."
    resolution.others = sorted(parts.keys() - {resolution.pick} - workspace.present)
    return resolution


def _dropped(workspace: Workspace, branch: str, commits: Sequence[Commit]) -> str | None:
    """The release's tip when the work began, if it has since been taken back. It is no part of the pick."""
    start = workspace.repository.run("config", "--get", _START.format(branch), check=False).text
    return next((commit.short for commit in commits if commit.sha == start), None)


def _by_origin(workspace: Workspace, pick: int, commits: Sequence[Commit]) -> dict[int, list[Commit]]:
    """A commit that names no origin fixes the one before it, or else is the pick under a new message."""
    origins = [_origin(workspace, commit) for commit in commits]
    parts: dict[int, list[Commit]] = {}
    current = None
    for commit, origin in zip(commits, origins, strict=True):
        if origin is None and pick not in origins and pick not in parts:
            origin = pick
        if origin is not None and origin not in parts:
            current = origin
        if current is None:
            current = pick
        parts.setdefault(current, []).append(commit)
    return parts


def _origin(workspace: Workspace, commit: Commit) -> int | None:
    for sha in messages.picked_from(commit.message)[-1:]:
        for number in workspace.catalog.with_sha(sha):
            return number
    return None


def _is_plain(workspace: Workspace, origin: int, part: Sequence[Commit]) -> bool:
    """Whether git's own pick gives the same."""
    picked = workspace.sandbox.cherry_pick(part[0].parents[0], [workspace.history.commits[origin].sha])
    is_same = workspace.blobs.tree_of(picked.head) == workspace.blobs.tree_of(part[-1].sha)
    return is_same and not picked.stopped_at


def _adds_markers(workspace: Workspace, origin: int, change: Change) -> bool:
    """Beyond those that the original adds."""
    original = [each for each in workspace.history.changes[origin] if each.file == change.file]
    expected = sum(_added_markers(workspace, each) for each in original)
    return _added_markers(workspace, change) > max(expected, 0)


def _added_markers(workspace: Workspace, change: Change) -> int:
    counts = []
    for blob in (change.old, change.new):
        markers = _MARKER.findall(workspace.blobs.text(blob))
        if change.path.endswith(_TITLED):
            markers = [marker for marker in markers if not marker.startswith(b"=")]
        counts.append(len(markers))
    return counts[1] - counts[0]


def start_for(workspace: Workspace, pick: int, planned: Set[int], in_the_way: Set[int]) -> list[int]:
    """The planned commits that the pick builds on or clashes with. It must be resolved after them."""
    paths = [change.path for change in workspace.history.changes[pick]]
    earlier = frozenset([*obstacles.lacking(workspace, pick, paths), *in_the_way]) & planned
    unplanned = set(range(len(workspace.history))) - planned
    found = Solver(workspace, planned, unplanned, 0).confirm(earlier, earlier)
    if isinstance(found, Unsolved):
        return []
    return sorted(found)


def set_up(workspace: Workspace, branch: str, commits: Sequence[int], folder: Path | None) -> Path:
    """A work tree on `branch`, in which git has picked `commits` and stopped at the last one.

    Work that is there already stays as it is.
    """
    *earlier, pick = commits
    folder = _work_tree_of(workspace, branch) or _add_work_tree(workspace, branch, earlier, folder)
    made = workspace.repository.log(f"refs/heads/{branch}", [workspace.base], first_parent=True, files=False)
    if _is_busy(folder) or pick in _by_origin(workspace, pick, made):
        return folder
    sha = workspace.history.commits[pick].sha
    picked = run_git(folder, "cherry-pick", "-x", "--mainline=1", sha, check=False)
    if picked.returncode not in (0, 1):
        raise BadInput(f"git cherry-pick failed in {folder}: {picked.stderr.strip()[-600:]}")
    return folder


def _is_busy(folder: Path) -> bool:
    return bool(run_git(folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no").text)


def _add_work_tree(workspace: Workspace, branch: str, earlier: Sequence[int], folder: Path | None) -> Path:
    repository = workspace.repository
    if folder is None:
        name = branch.partition("/")[2].replace("/", "-")
        folder = repository.path.with_name(f"{repository.path.name}-{name}")
    folder = folder.absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in the way of the work tree. Name another place with --work-tree.")
    if repository.git("for-each-ref", f"refs/heads/{branch}"):  # its work tree was removed
        repository.git("worktree", "add", "--quiet", "--force", "--", str(folder), branch)
    else:
        start = branches.Brancher(workspace).export(earlier)
        repository.git("config", _START.format(branch), workspace.base)
        repository.git("worktree", "add", "--quiet", "--no-track", "-b", branch, "--", str(folder), start)
    return folder


def _work_tree_of(workspace: Workspace, branch: str) -> Path | None:
    for record in workspace.repository.git("worktree", "list", "--porcelain").split("\n\n"):
        first, *lines = record.split("\n")
        folder = Path(first.removeprefix("worktree "))
        if f"branch refs/heads/{branch}" in lines and folder.is_dir():
            return folder
    return None
