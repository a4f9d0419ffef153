"""Git's own cherry-pick, run in a scratch repository that borrows the objects of the user's."""

import itertools
import os
import re
import shutil
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from triage.errors import BadInput
from triage.history.commits import Commit, encode
from triage.history.repository import GitError, GitResult, Repository, run_git

# No file is checked out, so a pick costs what its merge costs.
_CONFIG = """[core]
repositoryFormatVersion = 0
sparseCheckout = true
logAllRefUpdates = false
fsync = none
abbrev = 40
looseCompression = 0
preloadIndex = false
attributesFile = /dev/null
[sparse]
expectFilesOutsideOfPatterns = true
[index]
skipHash = true
[protocol]
allow = never
[gc]
auto = 0
[maintenance]
auto = false
"""
_SET_ASIDE = re.compile(r"~(?:HEAD|(?:parent of )?[0-9a-f]{40} \(.*\))\Z", re.DOTALL)
# This remote, which is never reached, lets a tree name blobs that a partial clone lacks. It is given only
# where it is needed: with it, git reads every object that there is before it gives up on a missing one.
_PROMISOR = ("-c", "remote.absent.promisor=true")
_NOT_READ = re.compile("promisor|unable to read|invalid object")
_KEPT = ("config", "info", "objects", "refs")
_KEPT_INDEX_BYTES = 24 << 20
_PICK = ("cherry-pick", "--mainline=1", "--keep-redundant-commits", "--allow-empty-message")


@dataclass(frozen=True)
class Committer:
    name: str = "triage"
    email: str = "triage@example.invalid"
    time: int = 1_000_000_000  # fixed, so that the same picks give the same commits

    @property
    def env(self) -> dict[str, str]:
        return {
            "GIT_COMMITTER_NAME": self.name,
            "GIT_COMMITTER_EMAIL": self.email,
            "GIT_COMMITTER_DATE": f"@{self.time} +0000",
        }


@dataclass(frozen=True)
class Picked:
    head: str  # the last commit made; the base if there is none
    stopped_at: str | None = None  # the pick that conflicts
    paths: tuple[str, ...] = ()  # none where git stopped at a file that the clone lacks


def _attributes(repository: Repository, branch: str) -> bytes:
    """Every `.gitattributes` as one file at the top. The deepest come last, and so win."""
    paths = repository.run("ls-tree", "-r", "-z", "--name-only", "--full-tree", branch).stdout.split(b"\0")
    lines = [repository.read_file(branch, ".gitattributes") or b""]
    for path in sorted((each for each in paths if each.endswith(b"/.gitattributes")), key=len):
        folder = re.sub(rb'[\s*[\\"]', b"?", path.removesuffix(b".gitattributes"))
        for line in (repository.read_file(branch, os.fsdecode(path)) or b"").splitlines():
            pattern, *rules = line.split() or [b"#"]
            if not pattern.startswith((b"#", b"!", b'"', b"[attr]")):
                inside = pattern.lstrip(b"/") if b"/" in pattern else b"**/" + pattern
                lines.append(b" ".join([b"/" + folder + inside, *rules]))
    return b"\n".join(lines)


class Sandbox:
    def __init__(self, repository: Repository, folder: Path, branch: str) -> None:
        """The merge rules in `branch`'s `.gitattributes` files hold for every pick."""
        if repository.git("rev-parse", "--show-object-format") != "sha1":
            raise BadInput(f"{repository.path} names its objects with SHA-256. Only SHA-1 is supported.")
        self._origin, self._work, self.git_dir = repository, folder, folder / ".git"
        objects = repository.git_path("objects")
        for name, content in {
            "config": _CONFIG,
            "HEAD": "ref: refs/heads/none\n",
            "info/sparse-checkout": "!/*\n",
            "objects/info/alternates": f"{objects}\n",
        }.items():
            (self.git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (self.git_dir / name).write_bytes(encode(content))
        (self.git_dir / "refs").mkdir()
        (self.git_dir / "info/attributes").write_bytes(_attributes(repository, branch))
        self._env = {
            "GIT_DIR": str(self.git_dir),
            "GIT_COMMON_DIR": str(self.git_dir),
            "GIT_WORK_TREE": str(folder),
            "GIT_INDEX_FILE": str(self.git_dir / "index"),
            "GIT_OBJECT_DIRECTORY": str(self.git_dir / "objects"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_PARAMETERS": "",  # of `git -c`, where an alias or a hook runs this
            "GIT_CONFIG_COUNT": "0",
        }
        self._indexes: dict[str, bytes] = {}

    @property
    def repository(self) -> Repository:
        """Holds the picked commits, and every object of the user's repository."""
        return Repository(self.git_dir, env=self._env)

    def cherry_pick(
        self,
        base: str,
        shas: Sequence[str],
        committer: Committer | None = None,
        verbatim: Set[str] = frozenset(),
    ) -> Picked:
        """Each message gains the line that names its origin, except those of the `verbatim` commits."""
        env, picked = self._env | (committer or Committer()).env, Picked(base)
        for is_verbatim, run in itertools.groupby(shas, verbatim.__contains__):
            command = _PICK if is_verbatim else (*_PICK, "-x")
            left = list(run)
            while left and not picked.stopped_at:
                picked, count = self._pick_some(picked.head, command, left, env)
                left = left[count:]
        return picked

    def _pick_some(
        self, base: str, command: Sequence[str], shas: Sequence[str], env: Mapping[str, str]
    ) -> tuple[Picked, int]:
        """With the number of picks that it made: all, unless one conflicts or the clone lacks a file."""
        # Looking for similar files reads them all. If the clone lacks one, follow only exact renames.
        for options in ((), ("--strategy-option=find-renames=100%",)):
            done, head = self._run_at(base, (*command, *options, *shas), env)
            if "invalid object" in done.stderr and head == base and not self._brings_missing_file(shas[0]):
                shas = shas[:1]
                done, head = self._run_at(base, (*_PROMISOR, *command, *options, *shas), env)
            if done.returncode == 0:
                self._keep_index(head)
                return Picked(head), len(shas)
            stopped = self.git_dir / "CHERRY_PICK_HEAD"
            if stopped.exists() and (paths := self._conflicted_paths()):
                return Picked(head, stopped.read_text().strip(), paths), 0
            if not _NOT_READ.search(done.stderr):
                raise GitError(f"git cherry-pick failed: {done.stderr.strip()[-600:]}")
            if head != base:  # git may have failed only at the summary of a commit that it had made
                return Picked(head), int(self.repository.git("rev-list", "--count", f"{base}..{head}"))
        return Picked(base, shas[0]), 0

    def _brings_missing_file(self, sha: str) -> bool:
        return "\n?" in self.repository.git("rev-list", "--objects", "--missing=print", f"{sha}^!")

    def revert(self, base: str, sha: str, committer: Committer | None = None) -> Picked:
        """It stops without `paths` where `base` has nothing of the commit left."""
        env = self._env | (committer or Committer()).env
        env |= {name.replace("COMMITTER", "AUTHOR"): value for name, value in env.items()}
        is_merge = len(self.repository.commits([sha], files=False)[0].parents) > 1
        command = (*_PROMISOR, "revert", "--no-edit", *["--mainline=1"] * is_merge, sha)
        done, head = self._run_at(base, command, env)
        if done.returncode not in (0, 1):
            raise GitError(f"git revert failed: {done.stderr.strip()[-600:]}")
        return Picked(head, sha, self._conflicted_paths()) if done.returncode else Picked(head)

    def tree_without(self, commit: Commit, paths: Sequence[str]) -> str:
        """The commit's tree, with these files as its first parent has them."""
        repository = self.repository.with_env(GIT_INDEX_FILE=str(self.git_dir / "partial-index"))
        removed = b"".join(b"0 %s\t%s\0" % (b"0" * 40, encode(path)) for path in paths)
        restored = repository.run(
            "ls-tree", "-r", "-z", "--full-tree", commit.parents[0], "--", *paths
        ).stdout
        repository.run("read-tree", commit.sha)
        repository.run("update-index", "-z", "--index-info", stdin=removed + restored)
        return repository.git("write-tree", "--missing-ok")

    def commit_like(self, original: str, parent: str, tree: str, message: str) -> str:
        """A new commit with the author and date of `original`."""
        shown = self.repository.git("show", "-s", "--date=raw", "--format=%an <%ae> %ad", original)
        text = f"tree {tree}\nparent {parent}\nauthor {shown}\ncommitter {shown}\n\n{message}"
        return self.repository.git(
            "hash-object", "-t", "commit", "--literally", "-w", "--stdin", stdin=encode(text)
        )

    def export(self, heads: Sequence[str], base: str) -> None:
        """Copy the commits after `base` into the user's repository, as one pack."""
        wanted = "\n".join([*heads, f"^{base}", ""]).encode()
        pack = self.repository.run("pack-objects", "--revs", "--local", "--stdout", "-q", stdin=wanted).stdout
        if int.from_bytes(pack[8:12], "big"):  # its count of objects
            self._origin.run("index-pack", "--stdin", stdin=pack, detached=True)

    def _run_at(self, base: str, command: Sequence[str], env: Mapping[str, str]) -> tuple[GitResult, str]:
        """How it ended, and at which commit."""
        self._start_at(base)
        done = run_git(self._work, *command, env=env, check=False)
        return done, (self.git_dir / "HEAD").read_text().strip()

    def _conflicted_paths(self) -> tuple[str, ...]:
        entries = run_git(self._work, "ls-files", "--unmerged", "-z", env=self._env).text.split("\0")[:-1]
        # A file that is in the way of a folder is set aside under a longer name.
        return tuple(sorted({_SET_ASIDE.sub("", entry.partition("\t")[2]) for entry in entries}))

    def _start_at(self, base: str) -> None:
        """What `git reset --hard` does, without a process where the commit's index was kept."""
        for entry in [*self._work.iterdir(), *self.git_dir.iterdir()]:
            if entry == self.git_dir or (entry.parent == self.git_dir and entry.name in _KEPT):
                continue
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        (self.git_dir / "HEAD").write_text(base + "\n")
        if index := self._indexes.get(base):
            (self.git_dir / "index").write_bytes(index)
        else:
            run_git(self._work, "read-tree", "--reset", "-u", base, env=self._env)
        self._keep_index(base)

    def _keep_index(self, commit: str) -> None:
        self._indexes[commit] = self._indexes.pop(commit, b"") or (self.git_dir / "index").read_bytes()
        while sum(map(len, self._indexes.values())) > _KEPT_INDEX_BYTES and len(self._indexes) > 2:
            del self._indexes[next(iter(self._indexes))]  # the least recently used
