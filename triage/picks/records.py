"""A plan, as the templates and the JSON see it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from triage.analysis.verdict import Unchecked, Verdict
from triage.history.commits import Commit
from triage.model.results import Result
from triage.picks.paths import is_aside
from triage.wording import counted, listed

Role = Literal["requested", "prerequisite", "suggested"]
Status = Literal["applies", "conflicts", "verified", "failed", "not-affected"]
Cause = Literal["limit", "excluded", "diverged", "unresolved", "unreadable"]
State = Literal["carried", "adapted", "partial", "named-only", "reverted"]
Ruling = Literal["accept", "partial", "reject"]
WarningKind = Literal["llvm-pin", "missing-symbol", "follow-up", "revert"]
Severity = Literal["high", "medium", "low"]
Category = Literal["regression", "critical", "new-feature", "documentation", "release-branch"]
CATEGORIES: dict[Category, str] = {  # as Triton's RELEASE.md has them
    "regression": "Regression fixes",
    "critical": "Critical fixes",
    "new-feature": "Fixes to new features",
    "documentation": "Documentation improvements",
    "release-branch": "Release branch specific changes",
}
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low")
_TOLD = {  # of one group, and of several
    "verified": ("is verified", "are verified"),
    "applies": ("applies", "apply"),
    "withheld": ("was not checked, and gets no branch", "were not checked, and get no branch"),
    "failed": ("failed the check", "failed the check"),
    "conflicts": ("conflicts", "conflict"),
    "not-affected": ("fixes code that the branch lacks", "fix code that the branch lacks"),
    "empty": ("changes nothing", "change nothing"),
}


@dataclass(frozen=True)
class Pick:
    """A commit of the source branch."""

    commit: Commit
    pr: int | None  # its own, or that of the merge that brought it in
    is_upstream: bool = False  # a fork merged it, so the PR is another project's

    @property
    def sha(self) -> str:
        return self.commit.sha

    @property
    def label(self) -> str:
        if self.is_upstream:
            return f"upstream #{self.pr}"
        return f"#{self.pr}" if self.pr else self.commit.short

    @property
    def argument(self) -> str:
        """What names it on a command line. Forks reuse PR numbers, so it is the sha."""
        return self.commit.short

    @property
    def title(self) -> str:
        """Without the PR's number. A PR's merge commit has the real title in its body."""
        commit = self.commit
        if commit.title.startswith("Merge pull request #") and commit.body:
            return commit.body.splitlines()[0]
        return commit.title.removesuffix(f" (#{self.pr})")


def labels(picks: Iterable[Pick]) -> str:
    """The first few, and how many more there are."""
    return listed([pick.label for pick in picks])


@dataclass(frozen=True)
class Need:
    """Without a prerequisite, git stops at `by` with conflicts in `paths`."""

    by: Pick
    paths: tuple[str, ...]


@dataclass(frozen=True)
class Difference:
    """The lines of a file's diff that only the original has, and those that only its resolution has."""

    path: str
    original: tuple[str, ...]
    resolved: tuple[str, ...]


@dataclass(frozen=True)
class Adaptation:
    """How what is picked differs from the source's commit."""

    left_out: tuple[str, ...]  # paths
    resolved_on: str | None = None  # the branch on which it was resolved by hand
    differences: tuple[Difference, ...] = ()


@dataclass(frozen=True)
class Offer:
    """A partial pick that applies, where the whole one conflicts or needs more prerequisites."""

    pick: Pick
    left_out: tuple[str, ...]
    prerequisites: tuple[Pick, ...]

    @property
    def code(self) -> list[str]:
        """What it leaves out that is no test, document or example."""
        return [path for path in self.left_out if not is_aside(path)]


@dataclass(frozen=True)
class Member:
    pick: Pick
    role: Role
    need: Need | None = None
    reasons: tuple[str, ...] = ()  # why it is suggested, or why a bisect calls for it
    lack: str | None = None  # the error that a build or run gives without it
    adaptation: Adaptation | None = None
    category: Category | None = None  # of a fix

    @property
    def criterion(self) -> str | None:
        return CATEGORIES[self.category] if self.category else None


@dataclass(frozen=True)
class Blocked:
    """Why a group does not apply."""

    at: Pick
    paths: tuple[str, ...]
    cause: Cause
    advice: str
    lacking: tuple[Pick, ...] = ()  # unpicked commits that wrote the lines in dispute
    own: tuple[Pick, ...] = ()  # commits of the branch that changed them
    after: tuple[Pick, ...] = ()  # the planned commits without which it would apply


@dataclass(frozen=True)
class PlanWarning:
    kind: WarningKind
    severity: Severity
    pick: Pick
    related: tuple[Pick, ...]
    message: str
    symbols: tuple[str, ...] = ()
    relation: Literal["fix", "revert", "rewrite"] | None = None  # of a follow-up to the pick


@dataclass(frozen=True)
class TableRow:
    """A row of the Before/After table."""

    case: str
    before: str
    after: str
    ratio: float | None = None


@dataclass(frozen=True)
class Verification:
    verdict: str
    search: str | None  # how the search for what it lacks ended, if it found nothing
    built: str
    command: str
    ran: str
    hardware: str
    table: list[TableRow]
    run: str
    unchecked: list[Unchecked]


@dataclass
class Group:
    members: list[Member]  # in the order that applies
    status: Status
    head: str | None = None  # the last picked commit, in the workspace's sandbox
    tree: str | None = None
    is_empty: bool = False  # it applies, and changes nothing
    has_empty_pick: bool = False
    is_revert: bool = False  # its one member is reverted, not picked
    blocked: Blocked | None = None
    unaffected: str | None = None  # why the branch does not need it
    offers: list[Offer] = field(default_factory=list)
    verification: Verification | None = None
    is_withheld: bool = False  # its check did not run
    warnings: list[PlanWarning] = field(default_factory=list)
    branch: str = ""
    title: str = ""
    body: str = ""
    tracker_comment: str = ""
    applied: str | None = None  # what became of the local branch
    pushed: str | None = None
    pull_request: str | None = None  # its address
    pull_request_action: str | None = None
    problem: str | None = None  # why the branch or the pull request was left as it was

    @property
    def picks(self) -> list[Member]:
        """Never empty: what a build found lacking may be left in a group of its own."""
        return [member for member in self.members if member.role != "prerequisite"] or self.members

    @property
    def adapted(self) -> list[Member]:
        """The members that plain `git cherry-pick` would not give."""
        return [member for member in self.members if member.adaptation]

    @property
    def commands(self) -> list[list[str]]:
        """What picks it, once its branch is checked out."""
        options = ["-m", "1"] * any(len(member.pick.commit.parents) > 1 for member in self.members)
        if self.is_revert:
            return [["git", "revert", "--no-edit", *options, *self.shas]]
        options += ["--keep-redundant-commits"] * self.has_empty_pick
        return [["git", "cherry-pick", "-x", *options, sha] for sha in self.shas]

    @property
    def shas(self) -> list[str]:
        return [member.pick.sha for member in self.members]

    @property
    def verdict(self) -> str:
        if self.is_empty:
            return "changes nothing"
        if self.verification:
            return self.verification.verdict
        return "applies; not built" if self.status == "applies" else self.status

    @property
    def is_deliverable(self) -> bool:
        return self.status in ("applies", "verified") and not self.is_empty and not self.is_withheld


@dataclass(frozen=True)
class Carried:
    """What the branch did with a source commit. Only "carried" and "adapted" mean that it has it."""

    pick: Pick
    by: Commit
    state: State
    evidence: tuple[str, ...]  # of "trailer", "sha", "pr-number", "title", "content", "ancestor"
    share: float  # of the pick's changed lines that `by` has
    reverted_by: Commit | None = None

    @property
    def is_present(self) -> bool:
        return self.state in ("carried", "adapted")

    @property
    def percent(self) -> int:
        """100 only for the whole."""
        return 100 if self.share == 1 else min(round(100 * self.share), 99)


@dataclass(frozen=True)
class Suggestion:
    pick: Pick
    score: float
    reasons: tuple[str, ...]
    category: Category | None = None  # of a fix
    obstacle: str | None = None  # why a fix is not planned
    is_planned: bool = False


@dataclass(frozen=True)
class Decided:
    pick: Pick
    ruling: Ruling
    reason: str


@dataclass(frozen=True)
class News:
    """What the source has gained since it was last read."""

    since: Commit
    commits: int
    suggestions: list[Suggestion]
    undecided: list[Suggestion]  # older ones, neither accepted nor rejected


@dataclass
class Plan:
    branch: str
    base: str  # the branch's tip
    source: str
    source_sha: str
    behind: int
    groups: list[Group]
    tree: str | None  # after every group that applies, in order
    already_picked: list[Carried]
    not_carried: list[Carried]  # named without their change, or reverted
    warnings: list[PlanWarning]  # the gravest first
    suggestions: list[Suggestion]  # the best first; empty when picks were given
    notes: list[str]
    decisions: list[Decided] = field(default_factory=list)  # on commits that the branch lacks
    news: News | None = None
    builds: int = 0  # started to verify it
    bundle: Path | None = None  # what a GPU has yet to time
    work_trees: list[Path] = field(default_factory=list)  # in which --resolve has set conflicts up

    @property
    def verdict(self) -> Verdict:
        """A group that conflicts or fails is a finding, and so is a warning that is not minor."""
        troubles = [group.verdict for group in self.groups if group.status in ("conflicts", "failed")]
        troubles += [warning.kind for warning in self.warnings if warning.severity != "low"]
        unchecked = [
            each for group in self.groups if group.verification for each in group.verification.unchecked
        ]
        failures = [Result(outcome="fail", signature=text) for text in troubles]
        return Verdict(failures=failures, unchecked=unchecked, headline=self.headline)

    @property
    def headline(self) -> str:
        counts = Counter(map(_told_as, self.groups))
        parts = []
        for status, (of_one, of_several) in _TOLD.items():
            if counts[status]:
                parts.append(f"{counts[status]} {of_one if counts[status] == 1 else of_several}")
        if not parts:
            return "Nothing to pick."
        return f"{counted(len(self.groups), 'group')}: {', '.join(parts)}."


def _told_as(group: Group) -> str:
    if group.is_empty:
        return "empty"
    return "withheld" if group.is_withheld else group.status


def verdict_of(plans: Sequence[Plan]) -> Verdict:
    """One verdict for the plans of several branches."""
    if len(plans) == 1:
        return plans[0].verdict
    failures: list[Result] = []
    unchecked: list[Unchecked] = []
    for plan in plans:
        failures += plan.verdict.failures
        unchecked += plan.verdict.unchecked
    headline = " ".join(f"{plan.branch}: {plan.headline}" for plan in plans)
    return Verdict(failures=failures, unchecked=unchecked, headline=headline)
