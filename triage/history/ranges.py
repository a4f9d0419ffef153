"""The row of commits that a search walks, from one end to the other.

Ends that have diverged are joined through their merge base: the row runs backwards down the first branch,
then forwards up the second. So a commit of either branch can be the answer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from triage.errors import BadInput
from triage.history.commits import Commit, decode
from triage.history.repository import Repository

MAX_COMMITS = 100_000


@dataclass(frozen=True)
class Link:
    """The step between two neighbours of a row."""

    commit: Commit | None  # the later of the two; None where they are not parent and child
    forward: bool = True  # False where the row undoes the commit

    @property
    def files(self) -> tuple[str, ...]:
        return self.commit.files if self.commit else ()


@dataclass(frozen=True)
class Row:
    shas: tuple[str, ...]
    links: tuple[Link, ...]  # links[i] joins shas[i] and shas[i + 1]

    @property
    def last(self) -> int:
        return len(self.links)

    @property
    def turn(self) -> int | None:
        """The position of the merge base, if the ends have diverged."""
        backward = sum(not link.forward for link in self.links)
        return backward if 0 < backward < self.last else None

    def reversed(self) -> "Row":
        links = (replace(link, forward=not link.forward) for link in self.links[::-1])
        return Row(self.shas[::-1], tuple(links))

    def then(self, other: "Row") -> "Row":
        return Row(self.shas + other.shas[1:], self.links + other.links)


def row_between(repository: Repository, start: str, end: str) -> Row:
    base = repository.merge_base(start, end)
    if base is None:
        repository.require_whole_history()
        raise BadInput(f"{start[:10]} and {end[:10]} have no history in common. Check --good and --bad.")
    return _ascent(repository, base, start).reversed().then(_ascent(repository, base, end))


def rows_into_merge(repository: Repository, parent: str, merge: Commit) -> Iterator[Row]:
    """For each branch that `merge` joined to `parent`: a row from `parent`, along that branch, to `merge`.

    The row starts with `parent`, whose state is known, and only then goes to where the branch began.
    """
    for side in merge.parents:
        base = repository.merge_base(parent, side)
        if base is None or base == side:
            continue
        into = Row((parent, base), (Link(None),)) if base != parent else Row((parent,), ())
        out = Row((side, merge.sha), (Link(_seen_from(repository, side, merge)),))
        yield into.then(_ascent(repository, base, side)).then(out)


def merged_commits(repository: Repository, parent: str, merge: Commit) -> list[Commit]:
    """What `merge` brought to `parent`, besides itself."""
    return repository.log(merge.sha, [parent], files=False)[:-1]


def _ascent(repository: Repository, ancestor: str, tip: str) -> Row:
    """By first parents, except where only another parent leads to `ancestor`."""
    if ancestor == tip:
        return Row((tip,), ())
    listed = repository.git(
        "rev-list", "--ancestry-path", "--parents", f"--max-count={MAX_COMMITS + 1}", tip, f"^{ancestor}"
    )
    parents = {sha: rest for sha, *rest in map(str.split, listed.splitlines())}
    if len(parents) > MAX_COMMITS:
        raise BadInput(f"The range holds over {MAX_COMMITS:,} commits. Name ends that are closer together.")
    shas = [tip]
    while shas[-1] != ancestor:
        shas.append(next(sha for sha in parents[shas[-1]] if sha in parents or sha == ancestor))
    shas.reverse()
    return Row(tuple(shas), _links(repository, shas))


def _links(repository: Repository, shas: Sequence[str]) -> tuple[Link, ...]:
    commits = zip(pairwise(shas), repository.commits(shas[1:]), strict=True)
    return tuple(Link(_seen_from(repository, parent, commit)) for (parent, _), commit in commits)


def _seen_from(repository: Repository, parent: str, commit: Commit) -> Commit:
    """With the files that differ from `parent`, which need not be the first."""
    if commit.parents[0] == parent:
        return commit
    names = repository.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", parent, commit.sha).stdout
    return replace(commit, files=tuple(decode(names).split("\0")[:-1]))
