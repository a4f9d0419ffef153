"""The bugs that a bisect's run found, each with its culprit and its fix as far as they are known."""

from collections.abc import Sequence

from triage.analysis.commits.findings import Finding
from triage.cache import Cache
from triage.commands.verify.from_run import later_fixes, load_bisect, original_of
from triage.history.commits import Commit
from triage.history.repository import Repository
from triage.picks.releases.contains import Bug
from triage.picks.workspace import open_workspace


def find_bugs(
    repository: Repository, source: str, cache: Cache, run_name: str
) -> tuple[list[Bug], list[str]]:
    """With a sentence for each change that the run could not pin on one commit."""
    findings, notes = [], []
    for finding in load_bisect(cache, run_name).findings:
        if finding.culprit:
            findings.append(finding)
        else:
            notes.append(f"The change of {finding.change.case} has several suspects, so it is not followed.")
    bugs: dict[tuple[str | None, str | None], Bug] = {}
    paired: list[Finding] = []
    for finding in findings:
        if finding.change.kind == "fix":
            continue
        culprit, fix = _commit(repository, finding), _fix_of(repository, finding, findings)
        if fix:
            paired.append(fix)
        key = culprit.sha, _commit(repository, fix).sha if fix else None
        if key in bugs:
            continue
        culprit, summary = _original(repository, source, cache, culprit), _summary(finding)
        if fix:
            bugs[key] = Bug(summary, culprit, _commit(repository, fix))
            continue
        bugs[key] = _with_later_fix(repository, source, cache, culprit, summary)
    for finding in findings:
        if finding.change.kind == "fix" and finding not in paired:
            commit = _original(repository, source, cache, _commit(repository, finding))
            bugs.setdefault((None, commit.sha), Bug(_summary(finding), None, commit))
    return list(bugs.values()), notes


def _with_later_fix(repository: Repository, source: str, cache: Cache, culprit: Commit, summary: str) -> Bug:
    fixes = later_fixes(repository, repository.resolve(source), cache, culprit)
    if not fixes:
        return Bug(summary, culprit, None)
    first = next(iter(fixes))
    return Bug(summary, culprit, repository.commit(first), is_guess=fixes[first] == "fix")


def _fix_of(repository: Repository, finding: Finding, findings: Sequence[Finding]) -> Finding | None:
    """The run's first later fix of the same case."""
    culprit = _commit(repository, finding)
    for other in findings:
        is_fix = other.change.kind == "fix" and other.change.case == finding.change.case
        if is_fix and repository.is_ancestor(culprit.sha, _commit(repository, other).sha):
            return other
    return None


def _original(repository: Repository, source: str, cache: Cache, commit: Commit) -> Commit:
    """Other branches have a cherry-pick's original, and not the cherry-pick."""
    if repository.is_ancestor(commit.sha, repository.resolve(source)):
        return commit
    with open_workspace(repository, commit.sha, source, cache) as workspace:
        return original_of(workspace, commit)


def _commit(repository: Repository, finding: Finding) -> Commit:
    assert finding.culprit
    return repository.commit(finding.culprit.sha)


def _summary(finding: Finding) -> str:
    return f"{finding.change.case} ({finding.change.summary})"
