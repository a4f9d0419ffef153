"""Which branches and tags have some commits, and which have a bug without its fix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from triage.cache import Cache
from triage.errors import BadInput
from triage.history.commits import Commit
from triage.history.repository import Repository
from triage.picks import messages
from triage.picks.picklist import Reference
from triage.picks.pr_numbers import PrNumbers, ambiguous
from triage.picks.presence import Presence, open_lookup
from triage.picks.records import Pick
from triage.picks.releases import refs
from triage.progress import Progress
from triage.wording import counted

MAX_COMMITS = 200
_YEAR = 365 * 86400

Exposure = Literal["affected", "maybe-affected", "maybe-fixed", "fixed", "not-affected"]


@dataclass(frozen=True)
class Bug:
    """What a bisect found. It may know only the culprit, or only the fix."""

    summary: str
    culprit: Commit | None
    fix: Commit | None
    is_guess: bool = False  # nothing has tested that the fix is one

    @property
    def history(self) -> str:
        """Where it came from and where it went, in a sentence or two."""
        came = f"It came with {self.culprit.short}." if self.culprit else "Its culprit is not known."
        if not self.fix:
            return f"{came} No fix is known."
        return f"{came} {self.fix.short} {'seems to fix' if self.is_guess else 'fixes'} it."


@dataclass(frozen=True)
class Row:
    pick: Pick
    branches: dict[str, Presence]

    def remark(self, branch: str) -> str:
        """The evidence, where it says more than the state does."""
        found = self.branches[branch]
        if found.by and found.by.sha == self.pick.sha:
            return ""
        if found.state == "lacks" and found.share is None and not found.is_in_doubt:
            return ""
        return found.reason


@dataclass(frozen=True)
class BugRow:
    bug: Bug
    branches: dict[str, Exposure]


@dataclass(frozen=True)
class Containment:
    branches: list[str]
    rows: list[Row]
    bugs: list[BugRow]
    notes: list[str]

    @property
    def wanting(self) -> list[str]:
        """With a bisect's bugs, the branches that may have one. Otherwise, those without a commit."""
        found = []
        for name in self.branches:
            if self.bugs:
                is_wanting = any(row.branches[name] not in ("fixed", "not-affected") for row in self.bugs)
            else:
                is_wanting = any(row.branches[name].state in ("lacks", "reverted") for row in self.rows)
            if is_wanting:
                found.append(name)
        return found

    @property
    def headline(self) -> str:
        wanting, count = ", ".join(self.wanting), len(self.branches)
        if self.bugs:
            return f"May have the bug: {wanting}." if wanting else f"Of {count} checked, none has the bug."
        what = "it" if len(self.rows) == 1 else "one or more"
        sentences = [f"Without {what}: {wanting}."] if wanting else []
        if self._adapting:
            sentences.append(f"With only part of {what}: {', '.join(self._adapting)}.")
        return " ".join(sentences) or f"Of {count} checked, none is in need of {what}."

    @property
    def _adapting(self) -> list[str]:
        found = []
        for name in self.branches:
            if any(row.branches[name].state == "adapted" for row in self.rows):
                found.append(name)
        return found


def find_commits(repository: Repository, source: str, references: Sequence[Reference]) -> list[Commit]:
    """A sha may be on any branch. A PR number is looked up on the source."""
    finder, found = _Finder(repository, source), {}
    for reference in references:
        for commit in finder.find(reference):
            found[commit.sha] = commit
    if len(found) > MAX_COMMITS:
        raise BadInput(
            f"That is over the limit of {MAX_COMMITS} commits. `triage cherry-pick-plan` takes more."
        )
    return list(found.values())


class _Finder:
    def __init__(self, repository: Repository, source: str) -> None:
        self._repository, self._source = repository, source

    def find(self, reference: Reference) -> list[Commit]:
        if reference.kind != "range":
            return [self._one(reference)]
        start, end = map(self._one, reference.ends())
        commits = self._repository.log(end.sha, [start.sha], files=False)
        if not commits:
            raise BadInput(f"The range {reference} is empty. Write the older end first.")
        return [commit for commit in commits if len(commit.parents) < 2]

    def _one(self, reference: Reference) -> Commit:
        if not reference.is_pr:
            return self._repository.commit(reference.value)
        commits = [self._commits[number] for number in self._prs.meant_by(reference, self._repository)]
        if not commits:
            raise self._prs.unknown(int(reference.value), self._source)
        if len(commits) > 1:
            raise ambiguous(reference, commits)
        return commits[0]

    @cached_property
    def _commits(self) -> list[Commit]:
        return self._repository.log(self._repository.resolve(self._source), files=False)

    @cached_property
    def _prs(self) -> PrNumbers:
        return PrNumbers(self._commits)


def look_up(
    repository: Repository,
    source: str,
    commits: Sequence[Commit],
    bugs: Sequence[Bug],
    branches: Sequence[str],
    cache: Cache,
    progress: Progress,
) -> Containment:
    """Without `branches`: the source, and the release branches and version tags that were still alive."""
    by_sha = {commit.sha: commit for commit in commits}
    for bug in bugs:
        by_sha |= {commit.sha: commit for commit in (bug.culprit, bug.fix) if commit}
    asked = list(by_sha.values())
    notes: list[str] = []
    tips = refs.named(repository, branches)
    if not tips:
        tips, notes = _recent(repository, min(commit.time for commit in asked) - _YEAR)
        tips[source] = repository.resolve(source)
    answers: dict[str, dict[str, Presence]] = {}
    with open_lookup(repository, repository.resolve(source), cache) as lookup:
        for name, tip in tips.items():
            progress.status(f"Reading {name}")
            if tip not in answers:
                answers[tip] = lookup.find(asked, tip)
    rows = []
    for commit in asked:
        found = {name: answers[tip][commit.sha] for name, tip in tips.items()}
        rows.append(Row(Pick(commit, messages.pr_number(commit)), found))
    bug_rows = []
    for bug in bugs:
        bug_rows.append(BugRow(bug, {name: _exposure(bug, answers[tip]) for name, tip in tips.items()}))
    return Containment(list(tips), rows, bug_rows, notes)


def _recent(repository: Repository, since: int) -> tuple[dict[str, str], list[str]]:
    known = refs.releases(repository)
    times = {
        commit.sha: commit.time for commit in repository.commits([each.sha for each in known], files=False)
    }
    tips = {each.name: each.sha for each in known if times.get(each.sha, 0) >= since}
    if not known:
        return tips, ["No branch or tag is named like a release. Name some with --branch."]
    if len(tips) == len(known):
        return tips, []
    older = counted(len(known) - len(tips), "release")
    return tips, [f"Left out: {older} whose last commit is over a year older. --branch names any."]


def _exposure(bug: Bug, answers: Mapping[str, Presence]) -> Exposure:
    """Only a whole fix that a bisect or a revert vouches for gives "fixed"."""
    fix = answers[bug.fix.sha] if bug.fix else None
    if bug.culprit and not answers[bug.culprit.sha].is_present:
        culprit = answers[bug.culprit.sha]
        if culprit.state == "reverted":
            return "fixed"
        return "not-affected" if culprit.share is None else "maybe-affected"
    if fix and fix.is_present:
        return "maybe-fixed" if bug.is_guess or fix.state == "adapted" else "fixed"
    if bug.culprit:
        return "affected"
    return "not-affected" if fix and fix.state == "not-affected" else "maybe-affected"
