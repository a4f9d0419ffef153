"""What is decided for a branch: the accepted and rejected picks, and how far the source was read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from triage.picks.planner import Request
from triage.picks.records import Decided, News, Plan, Ruling
from triage.picks.workspace import Workspace


@dataclass(frozen=True)
class Decision:
    ruling: Ruling
    reason: str


@dataclass(frozen=True)
class Decisions:
    """Those of one branch."""

    by_commit: dict[int, Decision] = field(default_factory=dict)
    read_to: str | None = None  # a sha
    notes: Sequence[str] = ()

    def ruled(self, *rulings: Ruling) -> list[int]:
        """The commits that have one of these rulings."""
        return [commit for commit, decision in self.by_commit.items() if decision.ruling in rulings]

    def added_to(self, request: Request, workspace: Workspace) -> Request:
        """A rejection always holds. Accepted picks are planned unless the request names its own."""
        accepted = [commit for commit in self.ruled("accept", "partial") if commit not in workspace.present]
        rejected = set(self.ruled("reject"))
        notes, reasons = [*request.notes, *self.notes], dict(request.reasons)
        for commit in sorted(rejected & {*(request.picks or ()), *request.also} - workspace.present):
            label, reason = workspace.catalog.pick(commit).label, self.by_commit[commit].reason
            notes.append(f"{label} is left out, as it was rejected ({reason}). --accept takes that back.")
        for commit in accepted:
            reason = self.by_commit[commit].reason
            if reason:
                reasons.setdefault(workspace.history.commits[commit].sha, f"it was accepted: {reason}")
        picks, also = None, [*request.also, *accepted]
        if request.picks is not None:
            picks, also = [commit for commit in request.picks if commit not in rejected], list(request.also)
        return replace(
            request,
            picks=picks,
            also=also,
            excluded=request.excluded | rejected.union(*map(workspace.history.merged_by, rejected)),
            partial=request.partial | set(self.ruled("partial")),
            read=self._read(workspace),
            reasons=reasons,
            notes=notes,
        )

    def show_in(self, plan: Plan, request: Request, workspace: Workspace) -> None:
        """Give the plan its decisions and, if it is one of suggestions, what is new."""
        for commit, decision in sorted(self.by_commit.items()):
            if commit not in workspace.present:
                plan.decisions.append(
                    Decided(workspace.catalog.pick(commit), decision.ruling, decision.reason)
                )
        if not self.read_to or request.picks is not None:
            return
        new, undecided = [], []
        for suggestion in plan.suggestions:
            commit = workspace.history.number[suggestion.pick.sha]
            if commit not in request.read:
                new.append(suggestion)
            elif commit not in self.by_commit:
                undecided.append(suggestion)
        count = len(workspace.history) - len(request.read)
        plan.news = News(workspace.repository.commit(self.read_to), count, new, undecided)

    def _read(self, workspace: Workspace) -> frozenset[int]:
        if not self.read_to:
            return frozenset()
        shas = workspace.repository.git("rev-list", self.read_to, f"^{workspace.base}").split()
        read = {workspace.history.number[sha] for sha in shas if sha in workspace.history.number}
        return frozenset(read.union(range(workspace.inherited)))
