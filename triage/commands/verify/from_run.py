"""What a bisect's run asks of a release branch: its fix, or else the revert of its culprit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from triage.analysis.commits.findings import Finding, Search
from triage.cache import Cache
from triage.commands.verify import records
from triage.commands.verify.judge import Expectation
from triage.errors import BadInput
from triage.history.commits import Commit
from triage.history.repository import Repository
from triage.measure.saved import load_search
from triage.model.commits import KIND, CommitRequest
from triage.model.observations import Results
from triage.picks.followups import FollowUps
from triage.picks.picklist import from_arguments
from triage.picks.planner import Request
from triage.picks.selection import Selection, select
from triage.picks.workspace import Workspace, open_workspace
from triage.runs import find_run, run_folders
from triage.wording import listed


@dataclass
class Remedies:
    bisect: CommitRequest
    results: list[Results]  # its timings
    reverts: list[Commit] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # by sha
    expected: dict[str, Expectation] = field(default_factory=dict)  # by sha
    notes: list[str] = field(default_factory=list)

    def added_to(self, request: Request, workspace: Workspace) -> Request:
        fixes = [sha for sha in self.reasons if sha not in {commit.sha for commit in self.reverts}]
        selection = Selection(list(request.picks or ()), list(request.older))
        selection.extend(select(workspace, from_arguments(fixes, "--from-run")))
        return replace(
            request,
            picks=selection.picks,
            older=selection.older,
            reverts=self.reverts,
            reasons=self.reasons,
            notes=[*request.notes, *self.notes],
        )


def find_remedies(workspace: Workspace, cache: Cache, run_name: str) -> Remedies:
    search = load_bisect(cache, run_name)
    remedies = Remedies(search.log.request, search.log.results)
    by_culprit: dict[tuple[str, str], list[Finding]] = {}
    for finding in search.findings:
        if finding.culprit:
            by_culprit.setdefault((finding.culprit.sha, finding.change.kind), []).append(finding)
        else:
            count, case = len(finding.change.suspects), finding.change.case
            remedies.notes.append(f"The change of {case} has {count} suspects, so nothing is planned for it.")
    fixed = {each.change.case for each in search.findings if each.culprit and each.change.kind == "fix"}
    for (sha, kind), same in by_culprit.items():
        if kind == "fix":
            _plan(remedies, sha, same, "a bisect found that it fixes")
        elif kind == "difference":
            remedies.notes.append(
                f"{sha[:10]} changes the outputs of {same[0].change.case}, and nothing shows which are "
                "wrong, so nothing is planned for it. Add a check to the script, and bisect again."
            )
        elif left := [finding for finding in same if finding.change.case not in fixed]:
            _undo(remedies, workspace, cache, workspace.repository.commit(sha), left)
    return remedies


def load_bisect(cache: Cache, name: str) -> Search:
    """A bisect over commits that has found at least one."""
    if name == "last":  # a plan's own --verify may have come since
        others = [folder for folder in run_folders(cache) if not folder.name.startswith(f"{records.KIND}-")]
        name = str(others[-1]) if others else name
    run = find_run(cache, name)
    if run.header.kind != KIND:
        step = "Name a run of triage bisect"
        if run.header.kind == "bisect":
            step = "Run that bisect again with --repo"
        raise BadInput(f"The run {run.id} names no commit. {step}, so that it goes on to the commits.")
    search = load_search(run)
    if not any(finding.culprit for finding in search.findings):
        raise BadInput(
            f"The run {run.id} has not settled on one commit: {search.verdict.headline} "
            f"`triage report {run.id}` shows more."
        )
    return search


def _plan(
    remedies: Remedies, sha: str, findings: Sequence[Finding], why: str, *, is_guess: bool = False
) -> None:
    change = findings[0].change
    described = [f"{each.change.case} ({each.change.summary})" for each in findings]
    remedies.reasons[sha] = f"{why} {listed(described, 1)}"
    cases = frozenset(finding.change.case for finding in findings)
    remedies.expected[sha] = Expectation(cases, change.evidence, is_guess)


def _undo(
    remedies: Remedies, workspace: Workspace, cache: Cache, commit: Commit, findings: Sequence[Finding]
) -> None:
    """The source's own revert is the surest. Its first later fix is a guess, which --verify tests."""
    if not _is_on_branch(workspace, commit.sha):
        remedies.notes.append(f"{workspace.branch} lacks {commit.short}, the culprit, so it needs no fix.")
        return
    fixes = later_fixes(workspace.repository, workspace.source_sha, cache, original_of(workspace, commit))
    # One that the branch has always had did not fix it there.
    follow_ups = {sha: relation for sha, relation in fixes.items() if sha in workspace.history.number}
    if not follow_ups:
        remedies.reverts.append(commit)
        _plan(remedies, commit.sha, findings, "no fix is known, and a bisect blames it for")
        return
    first, *others = follow_ups
    is_guess = follow_ups[first] == "fix"
    why = f"it {'seems to repair' if is_guess else 'reverts'} {commit.short}, which a bisect blames for"
    _plan(remedies, first, findings, why, is_guess=is_guess)
    if is_guess and others:
        shas = listed([sha[:10] for sha in others])
        remedies.notes.append(
            f"{shas} may repair {commit.short} too. `triage bisect --find fix` tells which does."
        )


def later_fixes(repository: Repository, source: str, cache: Cache, culprit: Commit) -> dict[str, str]:
    """The source's reverts of it, then its fixes, as they are now: some may have landed since the bisect."""
    if not culprit.parents or not repository.is_ancestor(culprit.sha, source):
        return {}
    with open_workspace(repository, culprit.parents[0], source, cache) as since:
        found = FollowUps(since).of(since.history.number[culprit.sha])
        found.sort(key=lambda each: (each.relation != "revert", each.later))
        return {
            since.history.commits[each.later].sha: each.relation
            for each in found
            if each.relation != "rewrite"
        }


def original_of(workspace: Workspace, culprit: Commit) -> Commit:
    """A culprit that is itself a cherry-pick was fixed, if at all, where it came from."""
    picks = [
        found.pick for found in workspace.carried.values() if found.is_present and found.by.sha == culprit.sha
    ]
    return picks[0].commit if len(picks) == 1 else culprit


def _is_on_branch(workspace: Workspace, sha: str) -> bool:
    if sha in workspace.history.number:
        return workspace.history.number[sha] in workspace.present
    return workspace.repository.is_ancestor(sha, workspace.base)
