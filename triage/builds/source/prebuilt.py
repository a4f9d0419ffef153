"""Wheels that someone has built already, in folders or on indexes, found by the sha in their names."""

import functools
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from triage.builds.index import Index
from triage.builds.python import inspect_python
from triage.builds.source.recipe import Recipe
from triage.builds.source.sources import Listing
from triage.cache import Cache
from triage.config import Settings
from triage.errors import TriageError, Untestable
from triage.files import digest
from triage.progress import Progress

_SHORTEST_SHA = 7
_SHA = re.compile(rf"(?<![0-9a-z])(?:git|g)?([0-9a-f]{{{_SHORTEST_SHA},64}})(?![0-9a-z])")


@dataclass(frozen=True)
class PrebuiltWheel:
    filename: str
    label: str  # the text that may hold a sha
    key: str  # changes with the content
    fetch: Callable[[Path], object]


class CommitWheels:
    def __init__(self, recipe: Recipe, settings: Settings, cache: Cache, progress: Progress) -> None:
        self._recipe, self._settings, self._cache, self._progress = recipe, settings, cache, progress

    def find(self, commit: str) -> PrebuiltWheel | None:
        offers = self._by_start.get(commit[:_SHORTEST_SHA], ())
        return next((offer for sha, offer in offers if commit.startswith(sha)), None)

    def require_package(self, offer: PrebuiltWheel, files: Listing, site: Path) -> None:
        """A commit also gives wheels such as triton_kernels. Under one, the installed Triton would run."""
        package = f"{self._settings.distribution.replace('-', '_')}/__init__.py"
        if any(f"/{path}".endswith(f"/{package}") for path in files) and not (site / package).exists():
            raise Untestable(f"{offer.filename} has no {package}")

    @functools.cached_property
    def _by_start(self) -> dict[str, list[tuple[str, PrebuiltWheel]]]:
        found: dict[str, list[tuple[str, PrebuiltWheel]]] = {}
        for source in self._recipe.wheels:
            offers = list(self._on_index(source) if "://" in source else _in_folder(Path(source)))
            # A folder for one commit may also hold wheels such as triton_kernels.
            wanted = canonicalize_name(self._settings.distribution)
            offers.sort(key=lambda offer: canonicalize_name(offer.filename.partition("-")[0]) != wanted)
            for offer in filter(self._fits, offers):
                for sha in _SHA.findall(offer.label.lower()):
                    found.setdefault(sha[:_SHORTEST_SHA], []).append((sha, offer))
        return found

    @functools.cached_property
    def _tags(self) -> frozenset[object]:
        return frozenset(inspect_python(self._recipe.python).wheel_tags)

    def _fits(self, offer: PrebuiltWheel) -> bool:
        try:
            return not self._tags.isdisjoint(parse_wheel_filename(offer.filename)[3])
        except InvalidWheelFilename:
            return True  # renamed, as people do with wheels that all have one name

    def _on_index(self, url: str) -> list[PrebuiltWheel]:
        """PyTorch's indexes had `triton` as `pytorch-triton`. An index needs only one of the two names."""
        distribution = self._settings.distribution
        offers, errors = [], []
        for name in (distribution, f"pytorch-{distribution}"):
            try:
                offers += self._listed(url, name)
            except TriageError as error:
                errors.append(error)
        if len(errors) > 1:
            raise errors[0]
        return offers

    def _listed(self, url: str, name: str) -> list[PrebuiltWheel]:
        offline = self._settings.offline
        index = Index(self._cache, name, url, offline=offline, progress=self._progress, has_releases=False)
        offers = []
        for wheel in index.wheels():
            if not wheel.yanked:
                key, fetch = digest(wheel.url, wheel.key), functools.partial(index.download, wheel)
                offers.append(PrebuiltWheel(wheel.filename, wheel.filename, key, fetch))
        return offers


def _in_folder(folder: Path) -> Iterator[PrebuiltWheel]:
    for path in sorted([*folder.glob("*.whl"), *folder.glob("*/*.whl")]):
        key = digest(path, path.stat().st_size, path.stat().st_mtime_ns)
        yield PrebuiltWheel(
            path.name, str(path.relative_to(folder)), key, functools.partial(shutil.copyfile, path)
        )
