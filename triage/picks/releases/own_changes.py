"""What a branch has that its source lacks, and whether the next branch needs it again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from triage.history import areas
from triage.history.changes import Change, History
from triage.history.commits import Commit
from triage.picks import messages, paths
from triage.picks.catalog import Catalog
from triage.picks.followups import FollowUps
from triage.picks.patches import Edit, Patches, share
from triage.picks.presence import Lookup, Presence
from triage.picks.records import Pick, labels
from triage.picks.workspace import Workspace
from triage.wording import counted

Kind = Literal["revert", "code", "build", "aside", "version", "ci", "pick"]

_UNDONE = 0.8  # of a commit's lines
_OWN_LINES = 8  # with fewer new lines of its own, a commit only adapts what it picks


@dataclass(frozen=True)
class OwnChange:
    pick: Pick  # the branch's commit; for the kind "pick", the source's
    kind: Kind
    remark: str = ""
    on_next: Presence | None = None
    is_mixed: bool = False  # it also carries picks, so whoever has those has a part of it
    follows_needed: bool = False  # it changes a file that an earlier, needed change does

    @property
    def may_recur(self) -> bool:
        """Each branch has its own version and CI."""
        return self.kind not in ("version", "ci")

    @property
    def is_needed(self) -> bool:
        """Whether the next branch is without it."""
        if not self.on_next or not self.may_recur:
            return False
        if self.on_next.state == "not-affected":
            return self.follows_needed or self.is_mixed
        return self.on_next.state == "lacks" or (self.is_mixed and self.on_next.state != "has")


@dataclass(frozen=True)
class ReleaseOnly:
    branch: str
    source: str
    next: str | None
    commits: int  # that the branch has of its own
    changes: list[OwnChange]
    upstreamed: list[tuple[Pick, Commit]]  # made here, with the source's commit that has them too
    notes: list[str]

    @property
    def needed(self) -> list[OwnChange]:
        return [change for change in self.changes if change.is_needed]

    @property
    def headline(self) -> str:
        own = counted(sum(change.kind != "pick" for change in self.changes), "change")
        commits = counted(self.commits, "commit")
        text = f"{self.branch} has {own} that {self.source} lacks, among {commits} since they diverged."
        if self.needed:
            return f"{text} {self.next} may need {len(self.needed)} again."
        return f"{text} {self.next} needs none again." if self.next else text

    @property
    def commands(self) -> list[list[str]]:
        """What plans the needed changes for the next branch."""
        found = []
        for source, is_pick in ((self.branch, False), (self.source, True)):
            shas = [change.pick.argument for change in self.needed if (change.kind == "pick") == is_pick]
            if shas:
                found.append(["triage", "cherry-pick-plan", str(self.next), "--source", source, *shas])
        return found


def release_only(workspace: Workspace, next_branch: str | None) -> ReleaseOnly:
    """With a `next_branch`, it also lists the source's commits that this one picked and that one lacks."""
    lookup = Lookup(workspace.sandbox.repository, workspace.patches, workspace.base)
    candidates = _unexplained(workspace)
    on_source = lookup.find([each.pick.commit for each in candidates], workspace.source_sha)
    changes, upstreamed = [], []
    for change in candidates:
        found = on_source[change.pick.sha]
        if change.remark:
            changes.append(change)
        elif found.by and found.state == "has":
            upstreamed.append((change.pick, found.by))
        elif found.state in ("adapted", "reverted"):
            changes.append(replace(change, remark=f"On {workspace.source}, {found.reason}"))
        else:
            changes.append(change)
    if next_branch:
        tip = workspace.repository.resolve(next_branch)
        answers = lookup.find([each.pick.commit for each in changes], tip)
        changes = _on_next(workspace.own_history, changes, answers)
        changes += _picks_that_miss(workspace, tip, [commit for _, commit in upstreamed])
    count = len(workspace.own_history)
    return ReleaseOnly(
        workspace.branch, workspace.source, next_branch, count, changes, upstreamed, workspace.stale
    )


def picks_by_carrier(workspace: Workspace) -> dict[str, list[int]]:
    """By the sha of a branch's commit, the source's commits that it brought, even if they were reverted."""
    found = defaultdict(list)
    for number, carried in workspace.carried.items():
        if (carried.is_present or carried.reverted_by) and not workspace.history.is_merge(number):
            found[carried.by.sha].append(number)
    return dict(found)


def adds_to_its_picks(workspace: Workspace, sha: str, picks: Sequence[int]) -> bool:
    """Whether a branch's commit has code of its own beside the picks that it carries."""
    changes = workspace.own_history.changes[workspace.own_history.number[sha]]
    edits = workspace.patches.edits([change for change in changes if _is_code(change)])
    own = {edit.text for edit in edits if edit.is_added and not edit.is_comment}
    for pick in picks:
        own -= {edit.text for edit in workspace.patches.edits(workspace.history.changes[pick])}
    return len(own) >= _OWN_LINES


def cancelled(history: History, catalog: Catalog, patches: Patches) -> set[int]:
    """The commits that a later one of `history` reverts, and those reverts. Together they change nothing."""
    found: set[int] = set()
    for revert in reversed(range(len(history))):
        if revert in found:
            continue
        changes = history.changes[revert]
        explained: set[Edit] = set()
        for target in set(catalog.reverted_by(revert)) - found:
            done = history.changes[target]
            if share(patches.edits(done), patches.undone(done, changes)) >= _UNDONE:
                found.add(target)
                explained |= patches.undone(changes, done)
        if explained and share(patches.edits(changes), explained) >= _UNDONE:
            found.add(revert)
    return found


def _unexplained(workspace: Workspace) -> list[OwnChange]:
    """The branch's commits that are no picks of what the source has, and are not taken back."""
    history, picks = workspace.own_history, picks_by_carrier(workspace)
    catalog = Catalog(workspace.repository, history, workspace.base)
    gone = cancelled(history, catalog, workspace.patches)
    follow_ups, found = FollowUps(workspace), []
    for number, commit in enumerate(history.commits):
        if number in gone or history.is_merge(number) or not history.changes[number]:
            continue
        brought, remark = picks.get(commit.sha, []), ""
        undone = [pick for pick in brought if pick in workspace.present and follow_ups.is_undone(pick)]
        if undone:
            remark = f"{workspace.source} has since reverted {workspace.catalog.pick(undone[0]).label}."
        elif brought and adds_to_its_picks(workspace, commit.sha, brought):
            remark = f"It picks {labels(map(workspace.catalog.pick, brought))}, and has code of its own."
        elif brought:
            continue
        kind = _kind(workspace, commit, history.changes[number])
        found.append(OwnChange(catalog.pick(number), kind, remark, is_mixed=bool(brought and not undone)))
    return found


def _on_next(
    history: History, changes: Sequence[OwnChange], answers: Mapping[str, Presence]
) -> list[OwnChange]:
    """The next branch lacks the code that a patch fixes only until it gets the patch before."""
    found = []
    needed_files: set[str] = set()
    for change in changes:
        files = {each.file for each in history.changes[history.number[change.pick.sha]]}
        follows = not files.isdisjoint(needed_files)
        change = replace(change, on_next=answers[change.pick.sha], follows_needed=follows)
        if change.is_needed:
            needed_files |= files
        found.append(change)
    return found


def _picks_that_miss(workspace: Workspace, tip: str, twins: Sequence[Commit]) -> list[OwnChange]:
    """The source got these only after the next branch was cut."""
    later = set(workspace.repository.git("rev-list", workspace.source_sha, f"^{tip}").split())
    numbers = workspace.present | {workspace.history.number[twin.sha] for twin in twins if twin.sha in later}
    picks = []
    for number in sorted(numbers):
        pick = workspace.catalog.pick(number)
        if pick.sha in later and any(map(_is_code, workspace.history.changes[number])):
            picks.append(pick)
    answers = workspace.lookup.find([pick.commit for pick in picks], tip)
    remark = f"{workspace.source} has it."
    found = [OwnChange(pick, "pick", remark, answers[pick.sha]) for pick in picks]
    return [change for change in found if change.is_needed]


def _kind(workspace: Workspace, commit: Commit, changes: Sequence[Change]) -> Kind:
    code = [change for change in changes if _is_code(change)]
    if not code:
        return "aside" if any(paths.is_aside(change.path) for change in changes) else "ci"
    if messages.is_revert(commit):
        return "revert"
    if all(_sets_the_version(workspace, change) for change in code):
        return "version"
    if all(areas.kind(change.path) == "build" for change in code):
        return "build"
    return "code"


def _sets_the_version(workspace: Workspace, change: Change) -> bool:
    """The project's own, and not that of a tool that it pins."""
    hunks, lines = workspace.blobs.hunks(change.old, change.new), workspace.blobs.lines(change.new)
    if len(hunks) != 1 or hunks[0].new_end - hunks[0].new_start != 1:
        return False
    name = lines[hunks[0].new_start].partition(b"=")[0].strip().lower()
    return name in (b"version", b"__version__", b"triton_version")


def _is_code(change: Change) -> bool:
    return paths.is_shipped(change.path)
