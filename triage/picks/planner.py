"""Makes a plan from picks. It reads the user's repository and writes only to the workspace."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace

from triage.history.commits import Commit
from triage.picks.cautions import Inspector, ranked
from triage.picks.groups import Grouper
from triage.picks.records import Carried, Group, Pick, Plan, Role, Suggestion
from triage.picks.suggest import suggest
from triage.picks.workspace import Workspace
from triage.progress import Progress


@dataclass(frozen=True)
class Request:
    picks: Sequence[int] | None = None  # None asks for suggestions
    older: Sequence[Commit] = ()  # requested, and part of the branch's own history
    excluded: Set[int] = frozenset()
    max_prerequisites: int = 10
    max_suggestions: int = 50
    notes: Sequence[str] = field(default_factory=tuple)


def make_plan(workspace: Workspace, request: Request, progress: Progress) -> Plan:
    progress.status("Looking for what the branch already has")
    carried, suggestions = workspace.carried, _suggestions(workspace, request, progress)
    roles: dict[int, Role] = dict.fromkeys(list(suggestions)[: request.max_suggestions], "suggested")
    requested = set(request.picks or ()) - workspace.present - request.excluded
    roles.update(dict.fromkeys(sorted(requested), "requested"))
    inspector = Inspector(workspace, roles.keys())
    groups = _groups(workspace, roles, request, inspector, progress)

    progress.status("Looking for risks")
    planned = [
        commit for group in groups if group.status == "applies" for commit in numbers(workspace, group)
    ]
    for group in groups:
        commits = numbers(workspace, group)
        group.warnings = inspector.inspect(commits, set(planned), applies=group.status == "applies")
        group.members = [
            replace(member, reasons=suggestions[commit].reasons) if member.role == "suggested" else member
            for commit, member in zip(commits, group.members, strict=True)
        ]
    on_branch = [
        found for pick in sorted(workspace.present) for found in inspector.later_changes(pick, set(planned))
    ]
    older = [
        Carried(Pick(commit, commit.pr), commit, "carried", ("ancestor",), 1) for commit in request.older
    ]
    return Plan(
        branch=workspace.branch,
        base=workspace.base,
        source=workspace.source,
        source_sha=workspace.source_sha,
        behind=len(workspace.history),
        groups=groups,
        tree=workspace.blobs.tree_of(workspace.git.pick(planned).head) if planned else None,
        already_picked=[*older, *(found for found in carried.values() if found.is_present)],
        not_carried=[found for found in carried.values() if not found.is_present],
        warnings=ranked([*(caution for group in groups for caution in group.warnings), *on_branch]),
        suggestions=list(suggestions.values()),
        notes=[*request.notes, *_notes(workspace, request, len(suggestions))],
    )


def numbers(workspace: Workspace, group: Group) -> list[int]:
    return [workspace.history.number[sha] for sha in group.shas]


def _suggestions(workspace: Workspace, request: Request, progress: Progress) -> dict[int, Suggestion]:
    if request.picks is not None:
        return {}
    progress.status(f"Ranking {len(workspace.history)} commits")
    return {commit: found for commit, found in suggest(workspace).items() if commit not in request.excluded}


def _groups(
    workspace: Workspace, roles: dict[int, Role], request: Request, inspector: Inspector, progress: Progress
) -> list[Group]:
    """A pick that uses another's names, or reverts it, joins its group although it applies alone."""
    grouper = Grouper(workspace, roles, request.excluded, request.max_prerequisites, progress)
    groups = grouper.groups()
    applying = [numbers(workspace, group) for group in groups if group.status == "applies"]
    if len(applying) < 2:
        return groups
    links = [
        (user, needed)
        for commits in applying
        for user, needed in inspector.depends_on(commits)
        if needed in roles
    ]
    return grouper.groups(links) if links else groups


def _notes(workspace: Workspace, request: Request, suggested: int) -> list[str]:
    notes = [
        f"{commit.short} is from before the branch was cut, so the branch has it." for commit in request.older
    ]
    for pick in request.picks or ():
        label, carried = workspace.catalog.pick(pick).label, workspace.carried.get(pick)
        if pick in request.excluded:
            notes.append(f"{label} is both requested and excluded, so it is left out.")
        elif carried and carried.is_present:
            notes.append(f"{label} is already on the branch, in {carried.by.short}.")
        elif carried and carried.reverted_by:
            notes.append(
                f"{label} was picked before, and {carried.reverted_by.short} reverted it on the branch."
            )
    if suggested > request.max_suggestions:
        notes.append(
            f"Of {suggested} suggestions, the best {request.max_suggestions} are planned (--max-suggestions)."
        )
    return notes
