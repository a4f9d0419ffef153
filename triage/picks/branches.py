"""Makes one branch for each group. The user's work tree, index and HEAD are never touched.

No state is kept. The commits get a date that follows from their content, so a branch is known to be this
tool's own work, and safe to replace, exactly when picking its commits again gives the same shas.
"""

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from triage.errors import BadInput, TriageError
from triage.history.commits import Commit
from triage.history.repository import GitError, Repository
from triage.history.sandbox import Committer
from triage.picks import messages
from triage.picks.conflicts.stand_ins import is_stand_in
from triage.picks.records import Group, Pick, Plan
from triage.picks.workspace import Workspace

Action = Literal["created", "updated", "unchanged", "kept", "refused"]

_CHECKED_OUT = "checked out. Switch to another branch."
_REBASED = "being rebased. Finish or abort the rebase."
# The files in which git notes the branches that a work tree will return to, while its HEAD is detached.
_STATE_FILES = {
    "rebase-merge/head-name": _REBASED,
    "rebase-merge/update-refs": _REBASED,
    "rebase-apply/head-name": _REBASED,
    "BISECT_START": "being bisected. End that with `git bisect reset`.",
}


@dataclass(frozen=True)
class Move:
    """What to do with a branch. "kept" and "refused" have commits by others, with and without the group."""

    action: Action
    tip: str


def namespace(prefix: str, target: str) -> str:
    slug = re.sub(r"[^A-Za-z0-9_.]+|\.{2,}", "-", target).strip("-.")[:100].removesuffix(".lock")
    return f"{prefix}/{slug.rstrip('.') or 'branch'}"


def local_branches(workspace: Workspace, folder: str) -> dict[str, str]:
    listing = workspace.repository.git(
        "for-each-ref", "--format=%(objectname) %(refname)", f"refs/heads/{folder}/"
    )
    return parse_refs(listing)


def branches_in_use(repository: Repository) -> dict[str, str]:
    """The branches that `git branch --force` would not move, in any work tree: why, and the next step."""
    common = Path(repository.git("rev-parse", "--path-format=absolute", "--git-common-dir"))
    in_use = {}
    for line in repository.git("worktree", "list", "--porcelain").splitlines():
        if line.startswith("branch refs/heads/"):
            in_use[line.removeprefix("branch refs/heads/")] = _CHECKED_OUT
    for git_dir in (common, *common.glob("worktrees/*")):
        for name, why in _STATE_FILES.items():
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                for line in (git_dir / name).read_text(errors="replace").splitlines():
                    in_use[line.removeprefix("refs/heads/")] = why
    return in_use


def parse_refs(listing: str) -> dict[str, str]:
    pairs = (line.split() for line in listing.splitlines())
    return {ref.removeprefix("refs/heads/"): sha for sha, ref in pairs}


def short_name(workspace: Workspace, pick: Pick) -> str:
    """The last part of a pick's branch: its PR, unless other commits have that number too."""
    is_unique = workspace.catalog.by_pr.get(pick.pr or 0) == [workspace.history.number.get(pick.sha)]
    return f"pr-{pick.pr}" if is_unique else pick.commit.short


def name_branches(workspace: Workspace, plan: Plan, folder: str, existing: Collection[str]) -> None:
    """A group that has grown keeps the branch that one of its members already has."""
    for group in plan.groups:
        members = [*group.picks, *group.members] if group.is_deliverable else group.picks[:1]
        names = list(dict.fromkeys(f"{folder}/{short_name(workspace, member.pick)}" for member in members))
        if group.is_revert:
            names = [f"{folder}/revert-{short_name(workspace, members[0].pick)}"]
        group.branch, *others = [name for name in names if name in existing] or names[:1]
        for other in others:
            plan.notes.append(f"{other} is now part of {group.branch}. Delete it, and close its PR.")


class Brancher:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._repository = workspace, workspace.repository
        identity = self._repository.run("var", "GIT_COMMITTER_IDENT", check=False).text
        found = re.match(r"(.*) <(.*)>", identity)
        if not found:
            raise BadInput("Git does not know who you are. Set user.name and user.email with `git config`.")
        self._identity = found[1], found[2]

    @property
    def _stand_ins(self) -> dict[str, str]:
        """By the sha of the original."""
        commits = self._workspace.history.commits
        return {commits[number].sha: each.sha for number, each in self._workspace.stand_ins.items()}

    def export(self, numbers: Sequence[int]) -> str:
        """Pick commits that apply, copy them into the repository, and return the last."""
        base = self._repository.commits([self._workspace.base], files=False)[0]
        picks = [self._workspace.history.commits[number] for number in numbers]
        head = self._replay(base, picks, self._identity, False, self._stand_ins)
        assert head
        self._workspace.sandbox.export([head], base.sha)
        return head

    def make_commits(self, groups: Sequence[Group]) -> None:
        """Pick each group under the user's name, and copy the commits into the repository."""
        base = self._repository.commits([self._workspace.base], files=False)[0]
        for group in groups:
            picks = [member.pick.commit for member in group.members]
            group.head = self._replay(base, picks, self._identity, group.is_revert, self._stand_ins)
            if not group.head or self._workspace.blobs.tree_of(group.head) != group.tree:
                raise TriageError(
                    f"{group.branch} came out differently from the plan. Run the command again."
                )
        self._workspace.sandbox.export([group.head for group in groups if group.head], base.sha)

    def apply(self, groups: Sequence[Group], existing: Mapping[str, str]) -> None:
        in_use = branches_in_use(self._repository)
        for group in groups:
            old = existing.get(group.branch)
            move = self.move(group, old)
            group.applied = move.action
            if move.action == "unchanged":
                group.head = move.tip
            elif move.action == "refused":
                group.problem = f"{group.branch} has commits that triage did not make. Rename or delete it."
            elif move.action in ("created", "updated") and group.branch in in_use:
                group.applied = "refused"
                group.problem = f"{group.branch} is {in_use[group.branch]}"
            elif move.action in ("created", "updated"):
                self._update(group, move.tip, old)

    def move(self, group: Group, old: str | None) -> Move:
        assert group.head
        if old is None or old == group.head:
            return Move("unchanged" if old else "created", group.head)
        commits = self._repository.log(old, [self._workspace.base], first_parent=True, files=False)
        origins = [_origin(commit, group.is_revert) for commit in commits]
        has_group = origins[: len(group.shas)] == group.shas
        if not self._is_own_work(commits, origins, group.is_revert):
            return Move("kept" if has_group else "refused", old)
        is_current = origins == group.shas and commits[0].parents == (self._workspace.base,)
        is_current = is_current and self._workspace.blobs.tree_of(old) == group.tree
        return Move("unchanged", old) if is_current else Move("updated", group.head)

    def _update(self, group: Group, tip: str, old: str | None) -> None:
        ref = f"refs/heads/{group.branch}"
        try:
            self._repository.run(
                "update-ref",
                "--no-deref",
                "-m",
                "triage cherry-pick-plan",
                ref,
                tip,
                old or "",
                detached=True,
            )
        except GitError as error:
            group.applied, group.problem = "refused", str(error)

    def _is_own_work(self, commits: Sequence[Commit], origins: Sequence[str], is_revert: bool) -> bool:
        if not commits:
            return True  # the release branch has all of it
        if not commits[0].parents or not all(map(self._repository.find, origins)):
            return False
        base, *picks = self._repository.commits([commits[0].parents[0], *origins], files=False)
        name, email = self._workspace.sandbox.repository.git(
            "show", "-s", "--format=%cn%n%ce", commits[0].sha
        ).split("\n")
        # What such a commit was made from may be gone, so it stands in for itself. Its date still tells.
        stand_ins = {
            origin: commit.sha for origin, commit in zip(origins, commits, strict=True) if is_stand_in(commit)
        }
        return (
            bool(picks) and self._replay(base, picks, (name, email), is_revert, stand_ins) == commits[-1].sha
        )

    def _replay(
        self,
        base: Commit,
        picks: Sequence[Commit],
        identity: tuple[str, str],
        is_revert: bool,
        stand_ins: Mapping[str, str],
    ) -> str | None:
        committer = Committer(*identity, time=max(commit.time for commit in (base, *picks)) + 1)
        sandbox, shas = self._workspace.sandbox, [stand_ins.get(pick.sha, pick.sha) for pick in picks]
        if is_revert:
            picked = sandbox.revert(base.sha, shas[0], committer)
        else:
            picked = sandbox.cherry_pick(base.sha, shas, committer, set(stand_ins.values()))
        return None if picked.stopped_at else picked.head


def _origin(commit: Commit, is_revert: bool) -> str:
    named = (
        re.findall(r"This reverts commit (\w+)", commit.body)
        if is_revert
        else messages.picked_from(commit.message)
    )
    return named[-1] if named else ""
