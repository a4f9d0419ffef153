"""A commit's files as they are built: with the patches that fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from triage.files import digest, write_atomic
from triage.history.areas import is_native
from triage.history.repository import Repository, run_git

Listing = Mapping[str, str]
"""Each path's mode and object name, such as "100644 e69de29b..."."""


@dataclass(frozen=True)
class Sources:
    commit: str
    tree: str
    files: Listing
    patches: tuple[str, ...]  # those that were applied

    @property
    def native_key(self) -> str:
        return digest({path: entry for path, entry in self.files.items() if is_native(path)})


def borrow_objects(repository: Repository, folder: Path) -> Repository:
    """A repository of our own at `folder` that reads the objects of `repository` and writes none there."""
    objects, kind = repository.git(
        "rev-parse", "--path-format=absolute", "--git-path", "objects", "--show-object-format"
    ).splitlines()
    folder.mkdir(exist_ok=True)
    git_dir = folder / ".git"
    for stale in git_dir.glob("*.lock"):  # from a kill; the caller holds the folder
        stale.unlink()
    run_git(
        folder, "init", "--quiet", "--template=", f"--object-format={kind}", env={"GIT_DIR": str(git_dir)}
    )
    write_atomic(git_dir / "objects" / "info" / "alternates", objects + "\n")
    # The user's own line-end and hook settings would make the same commit into other files.
    plain = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    own = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(git_dir / "index")}
    return Repository(git_dir, folder, env=plain | own)


def patched_sources(own: Repository, commit: str, patches: Mapping[str, bytes]) -> Sources:
    """Patches go into a tree, not onto files, so that a checkout touches only what differs."""
    staging = own.with_env(GIT_INDEX_FILE=str(own.git_dir / "staging"))
    staging.git("read-tree", commit)
    applied = tuple(name for name, patch in patches.items() if _apply(staging, patch))
    tree = staging.git("write-tree", "--missing-ok")
    return Sources(commit, tree, list_tree(own, tree), applied)


def list_tree(repository: Repository, tree: str) -> Listing:
    listing = {}
    for line in repository.git("ls-tree", "-r", "-z", "--full-tree", tree).split("\0")[:-1]:
        description, _, path = line.partition("\t")
        mode, _, name = description.split()
        listing[path] = f"{mode} {name}"
    return listing


def fetch_missing_files(repository: Repository, commit: str) -> None:
    """A partial clone fetches a file when it is first read, which a borrower cannot make it do."""
    if repository.run("config", "--get-regexp", r"^remote\..*\.promisor$", check=False).stdout:
        empty = repository.git("hash-object", "-t", "tree", "--stdin")
        repository.run("diff-tree", "-r", "--shortstat", empty, commit, check=False)


def _apply(staging: Repository, patch: bytes) -> bool:
    arguments = ("-C", str(staging.path), "apply", "--cached", "--whitespace=nowarn", "--unidiff-zero")
    return staging.run(*arguments, stdin=patch, check=False).returncode == 0
