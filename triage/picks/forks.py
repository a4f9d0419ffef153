"""In a fork that merges its upstream: which commits are its own, and which back ends it ships."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set

from triage.history import areas
from triage.history.changes import History
from triage.history.commits import Commit
from triage.history.repository import Repository
from triage.picks import paths

UPSTREAM = "triton-lang/triton"
_OWN_SHARE = 0.25  # of the commits to a back end, below which the fork only takes it from upstream


def usual_upstream(repository: Repository) -> str | None:
    """The project that the repository is a fork of, if any."""
    return UPSTREAM if repository.read_file("HEAD", "python/triton/__init__.py") is not None else None


def own_commits(commits: Sequence[Commit]) -> set[int]:
    """The places of those that no merge brought in. Parents come first."""
    by_first_parents: set[str] = set()
    parents: set[str] = set()
    own = set()
    for number in reversed(range(len(commits))):
        commit = commits[number]
        if commit.sha in by_first_parents or commit.sha not in parents:
            own.add(number)
            by_first_parents.update(commit.parents[:1])
        parents.update(commit.parents)
    return own


def unshipped_backends(history: History, upstream: Set[int]) -> set[str]:
    """Those that change almost only by the commits of `upstream`."""
    total, own = Counter[str](), Counter[str]()
    for number in range(len(history)) if upstream else ():
        if not history.is_merge(number):
            touched = backends(change.path for change in history.changes[number]) - {""}
            total.update(touched)
            if number not in upstream:
                own.update(touched)
    return {backend for backend, count in total.items() if own[backend] < _OWN_SHARE * count}


def backends(changed: Iterable[str]) -> set[str]:
    """Whose code these paths are. The empty name stands for what all share."""
    found = set()
    for path in filter(paths.is_product, changed):
        owner = areas.component(path)
        found.add(owner if owner and owner != "proton" else "")
    return found
