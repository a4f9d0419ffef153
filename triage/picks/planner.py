"""Makes a plan from picks. It reads the user's repository and writes only to the workspace."""

import functools
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from triage.history.commits import Commit
from triage.picks import messages, paths
from triage.picks.affected import Absence
from triage.picks.categories import Categories
from triage.picks.conflicts.adapter import Adapter, Links
from triage.picks.fixes import Choice, Chooser
from triage.picks.groups import Grouper
from triage.picks.presence import presence_of
from triage.picks.records import Carried, Group, Member, Plan, Role, Suggestion
from triage.picks.reverts import revert_group
from triage.picks.warnings import WarningFinder, ranked
from triage.picks.workspace import Workspace
from triage.progress import Progress


@dataclass(frozen=True)
class MissingPrerequisite:
    """Without a commit, the group of `by` applies and then gives `error`."""

    by: int
    error: str


@dataclass(frozen=True)
class Request:
    picks: Sequence[int] | None = None  # None asks for suggestions
    older: Sequence[Commit] = ()  # requested, and part of the branch's own history
    excluded: Set[int] = frozenset()
    max_prerequisites: int = 10
    max_suggestions: int | None = None
    all_suggestions: bool = False  # not only fixes
    notes: Sequence[str] = ()
    reverts: Sequence[Commit] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)  # by sha: why a bisect calls for it
    lacking: Mapping[int, MissingPrerequisite] = field(default_factory=dict)  # found by building
    read: Set[int] = frozenset()  # the user has been through these, so they are listed and not planned
    also: Sequence[int] = ()  # planned too, beside the picks or the suggestions
    partial: Set[int] = frozenset()  # may lose the tests, documents and examples that conflict
    folder: str | None = None  # of the branches, among which are those that resolve conflicts


def make_plan(workspace: Workspace, request: Request, progress: Progress) -> Plan:
    progress.status("Looking for what the branch already has")
    carried, finder = workspace.carried, WarningFinder(workspace)
    requested = {*(request.picks or ()), *request.also} - workspace.present - request.excluded
    absences = _absences(workspace, request, requested)
    unaffected = {pick: absence.reason for pick, absence in absences.items() if absence.is_sure}
    wanted: dict[int, Role] = dict.fromkeys(sorted(requested - unaffected.keys()), "requested")
    adapter = Adapter(workspace, request.excluded, request.max_prerequisites)
    if request.folder:
        adapter.adopt_resolutions(wanted, request.folder)
    adapter.take_partial(wanted, request.partial)
    choice = _choice(workspace, request, finder, progress)
    roles = choice.roles | wanted
    adapter.take_partial(roles, choice.partial)
    for commit in request.lacking:
        roles.setdefault(commit, "prerequisite")
    regroup = functools.partial(
        _groups, request=request, together=choice.links, finder=finder, progress=progress
    )
    groups = adapter.groups(roles, regroup)

    progress.status("Looking for risks")
    planned: list[int] = []
    for commits in _applying(workspace, groups):
        planned += commits
    warnings, categories = [], Categories(workspace)
    for group in groups:
        commits = workspace.numbers(group)
        group.warnings = finder.inspect(
            commits, roles.keys(), set(planned), applies=group.status == "applies"
        )
        warnings += group.warnings
        group.members = [
            _explained(_justified(member, commit, choice, categories), request, request.lacking.get(commit))
            for commit, member in zip(commits, group.members, strict=True)
        ]
    for commit, reason in unaffected.items():
        member = Member(workspace.catalog.pick(commit), "requested")
        groups.append(Group([member], "not-affected", unaffected=reason))
    older = [workspace.lookup.inherited(commit, workspace.base) for commit in request.older]
    for reverted in dict.fromkeys([*request.reverts, *_reverts_to_undo(older)]):
        group = revert_group(workspace, reverted)
        warnings += group.warnings
        groups.append(replace(group, members=[_explained(group.members[0], request, None)]))
    for pick in sorted(workspace.present):
        warnings += finder.later_changes(pick, set(planned))

    already_picked, not_carried = [], []
    for found in [*older, *carried.values()]:
        if found.is_present:
            already_picked.append(found)
        else:
            not_carried.append(found)
    return Plan(
        branch=workspace.branch,
        base=workspace.base,
        source=workspace.source,
        source_sha=workspace.source_sha,
        behind=len(workspace.history) - workspace.inherited,
        groups=groups,
        tree=_final_tree(workspace, planned, groups),
        already_picked=already_picked,
        not_carried=not_carried,
        warnings=ranked(warnings),
        suggestions=_marked(choice, groups),
        notes=[
            *workspace.stale,
            *request.notes,
            *adapter.notes,
            *_doubts(workspace, absences),
            *map(_older_note, older),
            *_notes(workspace, request, groups),
            *choice.notes,
        ],
    )


def _applying(workspace: Workspace, groups: Sequence[Group]) -> list[list[int]]:
    return [workspace.numbers(group) for group in groups if group.status == "applies"]


def _justified(member: Member, commit: int, choice: Choice, categories: Categories) -> Member:
    """With its category and, if it is suggested, why."""
    suggestion = choice.suggestions.get(commit)
    if commit in choice.repairs:
        return replace(
            member, reasons=(choice.repairs[commit],), category=categories.of(commit, is_repair=True)
        )
    if suggestion and member.role == "suggested":
        return replace(member, reasons=suggestion.reasons, category=suggestion.category)
    return replace(member, category=categories.of(commit))


def _explained(member: Member, request: Request, lack: MissingPrerequisite | None) -> Member:
    reasons = member.reasons
    if member.pick.sha in request.reasons:
        reasons += (request.reasons[member.pick.sha],)
    return replace(member, reasons=reasons, lack=lack.error if lack else None)


def _absences(workspace: Workspace, request: Request, requested: Set[int]) -> dict[int, Absence]:
    """The requested fixes of shipped code whose lines neither the branch nor another pick has."""
    found = {}
    present = set(workspace.present | requested)
    for pick in sorted(requested - set(request.also)):
        commit, changes = workspace.history.commits[pick], workspace.history.changes[pick]
        if not messages.claims_a_fix(commit) or messages.is_revert(commit) or commit.sha in request.reasons:
            continue
        if all(paths.is_aside(change.path) for change in changes):
            continue
        absence = workspace.code.absence(pick, present)
        if absence:
            found[pick] = absence
        if absence and absence.is_sure:
            present.discard(pick)
    return found


def _doubts(workspace: Workspace, absences: Mapping[int, Absence]) -> list[str]:
    notes = []
    for pick, absence in absences.items():
        if not absence.is_sure:
            notes.append(f"The branch may not need {workspace.catalog.pick(pick).label}. {absence.reason}")
    return notes


def _reverts_to_undo(older: Sequence[Carried]) -> list[Commit]:
    """To revert a revert brings its target back. Any other commit that undid it has done more."""
    reverts = [found.reverted_by for found in older if found.reverted_by]
    return list(filter(messages.has_revert_title, reverts))


def _marked(choice: Choice, groups: Sequence[Group]) -> list[Suggestion]:
    planned = {sha for group in groups for sha in group.shas}
    marked = []
    for found in choice.suggestions.values():
        if found.pick.sha in planned:
            found = replace(found, is_planned=True, obstacle=None)
        marked.append(found)
    return marked


def _final_tree(workspace: Workspace, planned: Sequence[int], groups: Sequence[Group]) -> str | None:
    """None if nothing applies, or a revert conflicts with the picks."""
    head = workspace.git.pick(planned).head
    for group in groups:
        if not (group.is_revert and group.is_deliverable):
            continue
        reverted = workspace.sandbox.revert(head, group.shas[0])
        if reverted.stopped_at:
            return None
        head = reverted.head
    return None if head == workspace.base else workspace.blobs.tree_of(head)


def _choice(workspace: Workspace, request: Request, finder: WarningFinder, progress: Progress) -> Choice:
    if request.picks is not None:
        return Choice()
    progress.status(f"Ranking {len(workspace.history)} commits")
    chooser = Chooser(workspace, finder, request.excluded, request.max_prerequisites)
    return chooser.choose(request.max_suggestions, request.all_suggestions, request.read, request.also)


def _groups(
    workspace: Workspace,
    roles: dict[int, Role],
    given: Links,
    request: Request,
    together: Links,
    finder: WarningFinder,
    progress: Progress,
) -> list[Group]:
    """A pick that uses another's names, or reverts it, joins its group although it applies alone."""
    grouper = Grouper(workspace, roles, request.excluded, request.max_prerequisites, progress)
    built = [(lack.by, commit) for commit, lack in request.lacking.items()]
    built += [*given, *together]
    groups = grouper.groups(built)
    applying = _applying(workspace, groups)
    if len(applying) < 2:
        return groups
    links = []
    for commits in applying:
        for user, needed in finder.depends_on(commits):
            if needed in roles:
                links.append((user, needed))
    if not links:
        return groups
    return grouper.groups([*built, *links])


def _older_note(found: Carried) -> str:
    if found.reverted_by:
        return f"{found.pick.label} is from before the cut, but {found.reverted_by.short} reverted it."
    return f"{found.pick.label} is in the branch's own history."


def _notes(workspace: Workspace, request: Request, groups: Sequence[Group]) -> list[str]:
    notes = []
    members = [workspace.history.number[sha] for g in groups if not g.is_revert for sha in g.shas]
    for pick in dict.fromkeys([*(request.picks or ()), *members]):
        label, carried = workspace.catalog.pick(pick).label, workspace.carried.get(pick)
        if pick in request.excluded:
            notes.append(f"{label} is both requested and excluded, so it is left out.")
        elif carried and carried.state == "adapted":
            notes.append(
                f"{label} is already on the branch, adapted: {presence_of(carried).reason}"
                " If you want the rest, pick that by hand."
            )
        elif carried and carried.is_present:
            notes.append(f"{label} is already on the branch, in {carried.by.short}.")
        elif carried and pick < workspace.inherited:
            notes.append(_older_note(carried))
        elif carried and carried.reverted_by:
            notes.append(
                f"{label} was picked before, and {carried.reverted_by.short} reverted it on the branch."
            )
        elif carried:
            notes.append(f"{label} counts as absent: {presence_of(carried).reason}")
    return notes
