"""One run of the command: gather the picks, plan them, then make branches and pull requests if asked."""

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from triage.errors import BadInput, TriageError
from triage.picks import branches, remotes
from triage.picks.conflicts import resolutions
from triage.picks.decisions import Decision, Decisions
from triage.picks.decisions_file import DecisionsFile
from triage.picks.describe import describe, style_for
from triage.picks.github import GitHub
from triage.picks.picklist import Reference
from triage.picks.planner import Request
from triage.picks.pulls import Publisher
from triage.picks.records import Plan
from triage.picks.selection import select
from triage.picks.settings import PickSettings
from triage.picks.sources import Collector, Listings
from triage.picks.workspace import Workspace
from triage.progress import Progress


class PlanRun:
    """Whatever would stop the delivery is found on creation, before the planning."""

    def __init__(
        self,
        workspace: Workspace,
        settings: PickSettings,
        templates: Path | None,
        progress: Progress,
        *,
        apply: bool = False,
        open_prs: bool = False,
    ) -> None:
        self._workspace, self._settings, self._progress = workspace, settings, progress
        repository = workspace.repository
        if apply and repository.url and not open_prs:
            raise BadInput("--apply makes branches in a clone of yours. Give its path as --repo.")
        target = remotes.branch_name(repository, workspace.branch)
        self._folder = branches.namespace(settings.branch_prefix, target or workspace.branch)
        self._brancher = branches.Brancher(workspace) if apply or open_prs else None
        self._publisher = (
            Publisher(workspace, self._github, target, settings.push_remote, self._folder)
            if open_prs
            else None
        )
        self._file = DecisionsFile(workspace, target or workspace.branch, settings.decisions)
        self._decisions = Decisions()
        self.style = style_for(repository, settings, templates, target)

    def request(
        self,
        picks: Sequence[Reference],
        excluded: Sequence[Reference],
        listings: Listings,
        partial: Sequence[Reference] = (),
        to_resolve: Sequence[Reference] = (),
    ) -> Request:
        """With no picks or listings, it asks for suggestions."""
        workspace, settings = self._workspace, self._settings
        selection, notes = select(workspace, picks), []
        if listings:
            self._progress.status("Reading the picks from GitHub")
            collector = Collector(workspace, self._github)
            collector.collect(listings)
            selection.extend(collector.selection)
            notes = list(dict.fromkeys(collector.notes))
        also = select(workspace, [*partial, *to_resolve]).picks
        if not picks and not listings:  # whoever has resolved a pick wants it
            also += resolutions.resolved_picks(workspace, self._folder)
        dropped = select(workspace, excluded).picks
        return Request(
            picks=selection.picks if picks or listings else None,
            older=selection.older,
            excluded=frozenset(dropped).union(*map(workspace.history.merged_by, dropped)),
            max_prerequisites=settings.max_prerequisites,
            max_suggestions=settings.max_suggestions,
            all_suggestions=settings.all_suggestions,
            notes=notes,
            partial=frozenset(select(workspace, partial).picks),
            also=also,
            folder=self._folder,
        )

    def decide(
        self, accepted: Sequence[Reference], rejected: Sequence[Reference], reason: str, partial: Set[int]
    ) -> None:
        """Write these decisions to the file. An accepted pick that is `partial` stays so."""
        workspace, decided = self._workspace, {}
        for commit in select(workspace, accepted).picks:
            decided[commit] = Decision("partial" if commit in partial else "accept", reason)
        for commit in select(workspace, rejected).picks:
            decided[commit] = Decision("reject", reason)
        for older in select(workspace, [*accepted, *rejected]).older:
            self._progress.note(f"{older.short} is in the history of {workspace.branch}: nothing to decide.")
        path = self._file.record(decided)
        self._progress.note(f"The decisions for {workspace.branch} are in {path}.")

    def with_decisions(self, request: Request) -> Request:
        """The request, with what the file has decided for the branch."""
        self._decisions = self._file.read()
        return self._decisions.added_to(request, self._workspace)

    def show_decisions(self, plan: Plan, request: Request) -> None:
        """Tell in the plan what was decided, and what is new."""
        self._decisions.show_in(plan, request, self._workspace)

    def mark_read(self, plan: Plan) -> None:
        """Record that the source has been read up to its tip. A stale clone takes nothing back."""
        tip, earlier = self._workspace.source_sha, self._decisions.read_to
        if not (earlier and self._workspace.repository.is_ancestor(tip, earlier)):
            self._file.record({}, read_to=tip)
        decided = {each.pick.sha for each in plan.decisions}
        left = sum(bool(each.category) and each.pick.sha not in decided for each in plan.suggestions)
        note = f"{plan.source} is marked as read."
        if left:
            note += f" Fixes without a decision ({left}) will be listed, and planned only if you accept them."
        plan.notes.append(note)

    def set_up_conflict(self, plan: Plan, reference: Reference, place: Path | None) -> None:
        """Make a work tree in which git has stopped at the pick's conflict."""
        workspace = self._workspace
        if workspace.repository.url:
            raise BadInput("--resolve makes a work tree of a clone of yours. Give its path as --repo.")
        picks = select(workspace, [reference]).picks
        if len(picks) != 1 or picks[0] in workspace.present:
            raise BadInput(
                f"--resolve takes one pick that {workspace.branch} lacks, and {reference} is not that."
            )
        [pick] = picks
        planned: set[int] = set()
        in_the_way: set[int] = set()
        for group in plan.groups:
            if group.blocked and group.blocked.at.sha == workspace.history.commits[pick].sha:
                in_the_way.update(workspace.history.number[each.sha] for each in group.blocked.after)
            if group.is_deliverable and not group.is_revert:
                planned.update(workspace.numbers(group))
        commits = resolutions.start_for(workspace, pick, planned, in_the_way)
        branch = resolutions.branch_for(workspace, self._folder, pick)
        folder = resolutions.set_up(workspace, branch, [*commits, pick], place)
        plan.work_trees.append(folder)
        for group in plan.groups:
            if group.blocked and group.blocked.at.sha == workspace.history.commits[pick].sha:
                group.blocked = replace(group.blocked, advice=f"Resolve it on {branch}.")

    def deliver(self, plan: Plan) -> None:
        """Name and describe the groups, then write what was asked for. Failures become their `problem`."""
        local = branches.local_branches(self._workspace, self._folder)
        existing = local | (self._publisher.branches if self._publisher else {})
        branches.name_branches(self._workspace, plan, self._folder, existing)
        describe(plan, self.style)
        groups = [group for group in plan.groups if group.is_deliverable]
        if self._brancher and groups:
            self._progress.status("Making the branches")
            self._brancher.make_commits(groups)
            if not self._workspace.repository.url:
                self._brancher.apply(groups, local)
        if self._brancher and self._publisher:
            try:
                self._publisher.publish(groups, self._brancher, self._progress)
            except TriageError as error:
                for group in groups:
                    group.problem = group.problem or (None if group.pull_request else str(error))
            describe(plan, self.style)  # the tracker comments now have their addresses

    @cached_property
    def _github(self) -> GitHub:
        return GitHub(self._workspace.repository, self._settings, self._progress)
