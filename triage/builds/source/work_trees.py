"""Which work tree a commit is built in: the one whose objects leave the least to compile."""

import contextlib
import fcntl
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from triage.builds.source.recipe import Recipe
from triage.builds.source.sources import Sources
from triage.builds.source.workspace import Workspace, read_account
from triage.cache import Cache
from triage.files import write_atomic
from triage.history.areas import rebuild_share

_AREA = "build-trees"
_HELD = "held.json"
_AS_GOOD_AS_COLD = 0.9
# Both ends keep their objects, for the commits that are made from them. Optimised trees are ten times as big.
_TREES = {False: 3, True: 2}


class _Held(BaseModel):
    """The commit whose objects a work tree holds."""

    commit: str
    parent: str | None
    files: dict[str, str]


@contextlib.contextmanager
def best_workspace(cache: Cache, recipe: Recipe, sources: Sources, parent: str | None) -> Iterator[Workspace]:
    """A work tree of this recipe, which no other build uses meanwhile."""
    compiler_cache = cache.entry("compiler-cache", "shared", lambda _: None)
    wanted = _Held(commit=sources.commit, parent=parent, files=dict(sources.files))
    for number, worth_waiting in _by_preference(cache, recipe, wanted):
        folder = cache.entry(_AREA, f"{recipe.tree_key}-{number}", lambda _: None)
        with (folder / "in-use").open("a") as claim:
            try:
                fcntl.flock(claim, fcntl.LOCK_EX | (0 if worth_waiting else fcntl.LOCK_NB))
            except BlockingIOError:
                continue
            write_atomic(folder / _HELD, json.dumps(wanted.model_dump()))
            yield Workspace(folder, recipe, compiler_cache)
            return


def cold_seconds(cache: Cache, recipe: Recipe) -> float:
    """Of the longest build in any of the recipe's trees. A commit's own record may be that of a relink."""
    return max((read_account(folder).longest for folder in _folders(cache, recipe).values()), default=0)


def _folders(cache: Cache, recipe: Recipe) -> dict[int, Path]:
    folders = {}
    for key in cache.keys(_AREA):
        name, _, number = key.rpartition("-")
        if name == recipe.tree_key:
            folders[int(number)] = cache.root / _AREA / key
    return folders


def _by_preference(cache: Cache, recipe: Recipe, wanted: _Held) -> Iterator[tuple[int, bool]]:
    """The numbers of the trees, without end. One that builds another child of the parent is waited for."""
    trees = {}
    for number, folder in _folders(cache, recipe).items():
        if held := _read(folder):
            trees[number] = held
    costs = {number: _cost(held, wanted) for number, held in trees.items()}
    for number in sorted(trees, key=costs.__getitem__):
        share, _ = costs[number]
        if share < _AS_GOOD_AS_COLD or len(trees) >= _TREES[recipe.optimize]:
            yield number, wanted.parent is not None and trees[number].parent == wanted.parent
    for number in itertools.count():
        if number not in trees:
            yield number, False


def _cost(held: _Held, wanted: _Held) -> tuple[float, int]:
    """The share of a cold build and, since that levels off, the number of files that differ."""
    changed = {path for path, _ in held.files.items() ^ wanted.files.items()}
    is_next_to = wanted.parent in (held.commit, held.parent) or held.parent == wanted.commit
    return 0 if is_next_to else rebuild_share(changed), len(changed)


def _read(folder: Path) -> _Held | None:
    try:
        return _Held.model_validate(json.loads((folder / _HELD).read_bytes()))
    except (OSError, ValueError):
        return None
