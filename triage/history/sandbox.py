"""Git's own cherry-pick, run in a scratch repository that borrows the objects of the user's."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from triage.errors import BadInput
from triage.history.commits import encode
from triage.history.repository import GitError, Repository, run_git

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
# This remote, which is never reached, lets a tree name blobs that a partial clone lacks.
_PROMISOR = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "remote.absent.promisor",
    "GIT_CONFIG_VALUE_0": "true",
}
_KEPT = ("config", "info", "objects", "refs")
_KEPT_INDEX_BYTES = 24 << 20
_PICK = ("cherry-pick", "-x", "--mainline=1", "--keep-redundant-commits", "--allow-empty-message")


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


class Sandbox:
    def __init__(self, repository: Repository, folder: Path, branch: str) -> None:
        """The merge rules in `branch`'s top `.gitattributes` hold for every pick."""
        if repository.git("rev-parse", "--show-object-format") != "sha1":
            raise BadInput(f"{repository.path} names its objects with SHA-256. Only SHA-1 is supported.")
        self._origin, self._work, self.git_dir = repository, folder, folder / ".git"
        objects = repository.git("rev-parse", "--path-format=absolute", "--git-path", "objects")
        for name, content in {
            "config": _CONFIG,
            "HEAD": "ref: refs/heads/none\n",
            "info/sparse-checkout": "!/*\n",
            "objects/info/alternates": objects + "\n",
        }.items():
            (self.git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (self.git_dir / name).write_bytes(encode(content))
        (self.git_dir / "refs").mkdir()
        (self.git_dir / "info/attributes").write_bytes(repository.read_file(branch, ".gitattributes") or b"")
        self._env = {
            "GIT_DIR": str(self.git_dir),
            "GIT_COMMON_DIR": str(self.git_dir),
            "GIT_WORK_TREE": str(folder),
            "GIT_INDEX_FILE": str(self.git_dir / "index"),
            "GIT_OBJECT_DIRECTORY": str(self.git_dir / "objects"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_PARAMETERS": "",  # of `git -c`, where an alias or a hook runs this
            **_PROMISOR,
        }
        self._indexes: dict[str, bytes] = {}

    @property
    def repository(self) -> Repository:
        """Holds the picked commits, and every object of the user's repository."""
        return Repository(self.git_dir, env=self._env)

    @property
    def reader(self) -> Repository:
        """Fails at once on a missing blob. With the remote, git would first read every object there is."""
        return self.repository.with_env(GIT_CONFIG_COUNT="0")

    def cherry_pick(self, base: str, shas: Sequence[str], committer: Committer | None = None) -> Picked:
        env = self._env | (committer or Committer()).env
        # Looking for similar files reads them all. If the clone lacks one, follow only exact renames.
        for options in ((), ("--strategy-option=find-renames=100%",)):
            self._start_at(base)
            done = run_git(self._work, *_PICK, *options, *shas, env=env, check=False)
            head = (self.git_dir / "HEAD").read_text().strip()
            if done.returncode == 0:
                self._keep_index(head)
                return Picked(head)
            stopped = self.git_dir / "CHERRY_PICK_HEAD"
            if stopped.exists() and (paths := self._conflicted_paths()):
                return Picked(head, stopped.read_text().strip(), paths)
            if not re.search("promisor|unable to read", done.stderr):
                raise GitError(f"git cherry-pick failed: {done.stderr.strip()[-600:]}")
        made = int(self.repository.git("rev-list", "--count", f"{base}..{head}"))
        return Picked(head, shas[min(made, len(shas) - 1)])

    def revert(self, base: str, sha: str, committer: Committer | None = None) -> Picked:
        """It stops without `paths` where `base` has nothing of the commit left."""
        env = self._env | (committer or Committer()).env
        env |= {name.replace("COMMITTER", "AUTHOR"): value for name, value in env.items()}
        is_merge = len(self.repository.commits([sha], files=False)[0].parents) > 1
        self._start_at(base)
        done = run_git(
            self._work, "revert", "--no-edit", *["--mainline=1"] * is_merge, sha, env=env, check=False
        )
        if done.returncode not in (0, 1):
            raise GitError(f"git revert failed: {done.stderr.strip()[-600:]}")
        head = (self.git_dir / "HEAD").read_text().strip()
        return Picked(head, sha, self._conflicted_paths()) if done.returncode else Picked(head)

    def export(self, heads: Sequence[str], base: str) -> None:
        """Copy the commits after `base` into the user's repository, as one pack."""
        wanted = "\n".join([*heads, f"^{base}", ""]).encode()
        pack = self.repository.run("pack-objects", "--revs", "--local", "--stdout", "-q", stdin=wanted).stdout
        if int.from_bytes(pack[8:12], "big"):  # its count of objects
            self._origin.run("index-pack", "--stdin", stdin=pack, detached=True)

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
