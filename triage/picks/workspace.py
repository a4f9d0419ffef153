"""A release branch and its source, opened once for everything that a plan asks of them."""

import contextlib
import copy
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from triage.cache import Cache
from triage.errors import BadInput
from triage.history.blame import OLDER, Blame
from triage.history.blobs import Blobs
from triage.history.changes import Change, History, commits_between
from triage.history.repository import Repository
from triage.history.sandbox import Sandbox
from triage.history.trials import ExactTrials, GitTrials, InMemoryTrials, StandIn
from triage.picks import paths
from triage.picks.affected import BranchCode
from triage.picks.carried import Matcher
from triage.picks.catalog import Catalog, reverted_ancestors
from triage.picks.patches import Patches
from triage.picks.presence import Lookup
from triage.picks.records import Carried, Group
from triage.wording import counted

_SHARED_MEMORY, _MEMORY_NEEDED = Path("/dev/shm"), 2 << 30
_PARTIAL_CLONE = r"^remote\..*\.(promisor|partialclonefilter)$"
_USUAL_SOURCES = ("main", "master", "origin/HEAD")


class Workspace:
    """Commits are numbers in `history`: what the source has and the branch lacks.

    The first `inherited` of them are from before the cut, and a revert on the branch names them.
    """

    def __init__(
        self, repository: Repository, branch: str, source: str | None, scratch: Path, restores: bool
    ) -> None:
        repository.require_whole_history()
        self.repository, self.branch = repository, branch
        self.source = source or usual_source(repository)
        self.base, self.source_sha = repository.resolve(branch), repository.resolve(self.source)
        fork_point = repository.merge_base(self.base, self.source_sha)
        if fork_point is None:
            raise BadInput(f"{branch} and {self.source} share no history. Check BRANCH and --source.")
        filters = repository.run("config", "--get-regexp", _PARTIAL_CLONE, check=False).text
        if "tree:" in filters:
            raise _too_partial(repository)
        self.sandbox = Sandbox(repository, scratch, self.base)
        self.blobs = Blobs(self.sandbox.git_dir)
        self.patches = Patches(self.blobs)
        git = self.sandbox.repository
        self.lookup = Lookup(git, self.patches, self.source_sha)
        behind = commits_between(git, self.source_sha, self.base)
        ahead = commits_between(git, self.base, self.source_sha)
        reverted = reverted_ancestors(git, fork_point, ahead, behind) if restores else []
        self.fork_point, self.inherited = fork_point, len(reverted)
        self.history = History(git, reverted + behind)
        self.own_history = History(git, ahead, self.history)
        if filters:
            self._require_contents()
        self.catalog = Catalog(repository, self.history, fork_point)
        self.blame = Blame(self.history, self.blobs)
        self.in_memory = InMemoryTrials(self.history, self.blobs, self.base)
        self.git = GitTrials(self.history, self.sandbox, self.base)
        self.exact = ExactTrials(self.in_memory, self.git)
        self.stand_ins: dict[int, StandIn] = {}

    def use_stand_ins(self, stand_ins: Mapping[int, StandIn]) -> None:
        """From now on, every trial picks these in place of their originals, and no others."""
        self.stand_ins = dict(stand_ins)
        self.in_memory = self.in_memory.with_stand_ins(self.stand_ins)
        self.git = self.git.with_stand_ins(self.stand_ins)
        self.exact = ExactTrials(self.in_memory, self.git)

    def with_stand_ins(self, more: Mapping[int, StandIn]) -> "Workspace":
        """A view of it, for trying further stand-ins."""
        view = copy.copy(self)
        view.use_stand_ins({**self.stand_ins, **more})
        return view

    def overlooking(self, may_fail: Callable[[Change], bool]) -> "Workspace":
        """A view of it whose trials in memory leave such a change out where it conflicts."""
        view = copy.copy(self)
        view.in_memory = self.in_memory.overlooking(may_fail)
        return view

    @cached_property
    def carried(self) -> dict[int, Carried]:
        matcher = Matcher(self.history, self.catalog, self.patches)
        for number in range(self.inherited):
            matcher.inherit(number)
        carried = matcher.read(self.own_history)
        if any(map(self.own_history.is_merge, range(len(self.own_history)))):
            for number, found in carried.items():
                carried[number] = self.lookup.after_merges(found, self.history.changes[number], self.base)
        return carried

    @cached_property
    def code(self) -> BranchCode:
        return BranchCode(self.history, self.catalog, self.patches, self.in_memory.base_files)

    @cached_property
    def present(self) -> frozenset[int]:
        """The commits that the branch has picked."""
        return frozenset(number for number, carried in self.carried.items() if carried.is_present)

    @cached_property
    def stale(self) -> list[str]:
        """A sentence for each of the two branches that is a local one, and behind what was fetched."""
        names = self.branch, self.source
        fields = "--format=%(refname:strip=2) %(upstream:short) %(upstream:track)"
        listing = self.repository.git("for-each-ref", fields, *(f"refs/heads/{name}" for name in names))
        return [
            f"{name} is {counted(int(count), 'commit')} behind {upstream}. Update it, or name {upstream}."
            for name, upstream, count in re.findall(r"^(\S+) (\S+) .*behind (\d+)", listing, re.MULTILINE)
            if name in names
        ]

    def _require_contents(self) -> None:
        """A partial clone that lacks only a few large files will do."""
        blobs = []
        for changes in self.history.changes:
            blobs += [change.old for change in changes if change.old]
        if 20 * sum(not self.blobs.has(blob) for blob in blobs) > len(blobs):
            raise _too_partial(self.repository)

    def counted_changes(self, commit: int) -> list[Change]:
        """Tests and documents count only where a commit has nothing else."""
        changes = self.history.changes[commit]
        return [change for change in changes if paths.is_product(change.path)] or changes

    def changes_product(self, commit: int) -> bool:
        """Whether it changes more than tests, documents and CI."""
        return any(paths.is_product(change.path) for change in self.history.changes[commit])

    def numbers(self, group: Group) -> list[int]:
        """The commits of a group, in its order."""
        return [self.history.number[sha] for sha in group.shas]

    def has(self, author: int) -> bool:
        """Whether the branch has the lines of this author."""
        return author == OLDER or author in self.present


def _too_partial(repository: Repository) -> BadInput:
    return BadInput(f"{repository.path} is a partial clone. Clone it without --filter.")


def usual_source(repository: Repository) -> str:
    """The branch that picks come from, where none is named."""
    if found := next((name for name in _USUAL_SOURCES if repository.find(name)), None):
        return found
    raise BadInput(f"{repository.path} has no branch main or master. Name the picks' branch with --source.")


def _memory() -> Cache | None:
    """Git makes and deletes dozens of files for each pick. That is slow on a disk or NFS."""
    folder = _SHARED_MEMORY / f"triage-{os.getuid()}"
    with contextlib.suppress(OSError):
        if shutil.disk_usage(_SHARED_MEMORY).free >= _MEMORY_NEEDED:
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
            if found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700:
                return Cache(folder)
    return None


@contextlib.contextmanager
def open_workspace(
    repository: Repository, branch: str, source: str | None, cache: Cache, *, restores: bool = True
) -> Iterator[Workspace]:
    """The picked commits and their trees live until this ends.

    With `restores`, what the branch has reverted of the shared history can be picked again.
    """
    with (_memory() or cache).scratch() as scratch:
        workspace = Workspace(repository, branch, source, scratch, restores)
        with contextlib.closing(workspace.blobs):
            yield workspace
