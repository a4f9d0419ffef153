"""Groups picks with their stand-ins, and tells each group what else can be done about its conflicts."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace

from triage.picks.conflicts import differences, obstacles, resolutions
from triage.picks.conflicts.partial import LeftOut, PartialPicks, shared_documents, stand_ins_for
from triage.picks.records import Adaptation, Group, Offer, Pick, Role
from triage.picks.workspace import Workspace

_OFFERED_PREREQUISITES = 2  # a partial pick that needs more is little gain, and slow to find

Links = Sequence[tuple[int, int]]
Regroup = Callable[[Workspace, dict[int, Role], Links], list[Group]]


class Adapter:
    """It leaves the stand-ins in the workspace, for whatever picks the groups again."""

    def __init__(self, workspace: Workspace, excluded: Set[int], limit: int) -> None:
        self._workspace, self._excluded, self._limit = workspace, excluded, limit
        self._adaptations: dict[int, Adaptation] = {}
        self._links: list[tuple[int, int]] = []
        self._problems: dict[int, str] = {}  # by pick: why its resolution is not adopted
        self.notes: list[str] = []
        workspace.use_stand_ins({})  # those of an earlier plan

    def take_partial(self, roles: dict[int, Role], partial: Set[int]) -> None:
        """Let these picks go without the files that conflict."""
        for pick in sorted(partial & roles.keys()):
            self._take_partial(pick, roles)

    def groups(self, roles: dict[int, Role], regroup: Regroup) -> list[Group]:
        """The groups that `regroup` makes, split where only a document joins them."""
        groups = regroup(self._workspace, roles, self._links)
        documents: LeftOut = {}
        for group in groups:
            documents |= self._joining_documents(group, roles, regroup)
        if documents:
            self._leave_out(documents)
            groups = regroup(self._workspace, roles, self._links)
        partial_picks = self._partial_picks(roles, min(self._limit, _OFFERED_PREREQUISITES))
        for group in groups:
            self._annotate(group, partial_picks)
        return groups

    def adopt_resolutions(self, roles: dict[int, Role], folder: str) -> None:
        """Use those among the branches under `folder`. What else they have picked is added to `roles`."""
        workspace, stand_ins = self._workspace, {}
        for found in resolutions.find_resolutions(workspace, folder):
            if found.problem:
                self._problems[found.pick] = found.problem
            if found.pick in roles:
                if found.remark:
                    self.notes.append(found.remark)
                for other in set(found.others) - self._excluded:
                    roles.setdefault(other, "prerequisite")
                    self._links.append((found.pick, other))
            for commit, stand_in in found.stand_ins.items():
                if commit == found.pick or (found.pick in roles and commit not in stand_ins):
                    stand_ins[commit] = stand_in
                    self._adaptations[commit] = differences.compare(workspace, found.branch, commit, stand_in)
        workspace.use_stand_ins(stand_ins)

    def _partial_picks(self, roles: dict[int, Role], limit: int) -> PartialPicks:
        return PartialPicks(self._workspace, roles.keys(), self._excluded, limit)

    def _take_partial(self, pick: int, roles: dict[int, Role]) -> None:
        found = self._partial_picks(roles, self._limit).find(pick)
        if found:
            self._leave_out(found.left_out)
        elif pick not in self._adaptations:
            label = self._workspace.catalog.pick(pick).label
            self.notes.append(f"{label} is planned whole: leaving out tests, docs or examples gains nothing.")

    def _leave_out(self, left_out: LeftOut) -> None:
        workspace = self._workspace
        workspace.use_stand_ins(workspace.stand_ins | stand_ins_for(workspace, left_out))
        for commit, changes in left_out.items():
            self._adaptations[commit] = Adaptation(tuple(change.path for change in changes))

    def _joining_documents(self, group: Group, roles: dict[int, Role], regroup: Regroup) -> LeftOut:
        """The fewest changes to documents without which the group falls apart."""
        workspace, commits = self._workspace, self._workspace.numbers(group)
        own_roles = {commit: roles[commit] for commit in commits if commit in roles}
        if group.blocked or len(own_roles) < 2:
            return {}
        shared = shared_documents(workspace, commits)
        if not shared:
            return {}
        links = [link for link in self._links if link[0] in own_roles]

        def without(left_out: LeftOut) -> list[Group]:
            return regroup(workspace.with_stand_ins(stand_ins_for(workspace, left_out)), own_roles, links)

        parts = without(shared)
        if len(parts) < 2 or any(part.blocked for part in parts):
            return {}
        needed: LeftOut = {}
        for part in parts:
            before: list[int] = []
            for commit in self._workspace.numbers(part):
                view = workspace.with_stand_ins(stand_ins_for(workspace, needed))
                conflict = view.git.conflict([*before, commit])
                if conflict and commit in shared:
                    files = set(map(workspace.history.file_at, conflict.paths))
                    needed[commit] = [change for change in shared[commit] if change.file in files]
                before.append(commit)
        if needed == shared or (all(needed.values()) and len(without(needed)) == len(parts)):
            return needed
        return shared

    def _annotate(self, group: Group, partial_picks: PartialPicks) -> None:
        commits = self._workspace.numbers(group)
        group.members = [
            replace(member, adaptation=self._adaptations.get(commit))
            for commit, member in zip(commits, group.members, strict=True)
        ]
        if group.blocked:
            self._explain(group)
        else:
            self.notes += [self._problems[commit] for commit in commits if commit in self._problems]
        prerequisites = len(group.members) - len(group.picks)
        if not group.blocked and not prerequisites:
            return
        for member in group.picks:
            commit = self._workspace.history.number[member.pick.sha]
            found = None if member.adaptation else partial_picks.find(commit)
            if not found or not (group.blocked or len(found.commits) <= prerequisites):
                continue
            paths = [change.path for changes in found.left_out.values() for change in changes]
            needs = tuple(map(self._workspace.catalog.pick, found.commits[:-1]))
            group.offers.append(Offer(member.pick, tuple(dict.fromkeys(paths)), needs))

    def _explain(self, group: Group) -> None:
        assert group.blocked
        workspace, blocked = self._workspace, group.blocked
        commit = workspace.history.number[blocked.at.sha]
        own = [
            workspace.own_history.commits[each] for each in obstacles.own(workspace, commit, blocked.paths)
        ]
        advice, adaptation = blocked.advice, self._adaptations.get(commit)
        if commit in self._problems:
            advice = self._problems[commit]
        elif adaptation and adaptation.resolved_on:
            advice = f"Its resolution no longer applies. Rebase {adaptation.resolved_on}, or delete it."
        elif blocked.paths:
            advice += f" `--resolve {blocked.at.argument}` sets up a work tree to resolve it in."
        group.blocked = replace(
            blocked,
            advice=advice,
            lacking=tuple(map(workspace.catalog.pick, obstacles.lacking(workspace, commit, blocked.paths))),
            own=tuple(Pick(each, each.pr) for each in own),
        )
