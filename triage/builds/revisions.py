"""Revisions that need no source build: a published version, a wheel file, or `installed`."""

import contextlib
import difflib
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from triage.builds.build import unpack_wheel
from triage.builds.pins import Pins, is_pin
from triage.builds.python import Python
from triage.builds.releases import Releases, as_version
from triage.cache import Cache
from triage.errors import BadInput, Untestable
from triage.files import digest, file_digest, stamps_in
from triage.model.variants import Build

INSTALLED = "installed"


def is_prebuilt(name: str) -> bool:
    """Anything else is a commit, tag or branch."""
    return name == INSTALLED or name.endswith(".whl") or is_pin(name) or as_version(name) is not None


@contextlib.contextmanager
def suggesting_prebuilt(*names: str | None) -> Iterator[None]:
    """Around the search for commits by `names`: one that is not found may have been meant as a release."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{error}{next(filter(None, map(_hint, filter(None, names))), '')}") from error


def _hint(name: str) -> str:
    if version := re.fullmatch(r"(?:triton\W*)?v?(\d+[.,]\d+(?:[.,]\d+)?)", name, re.IGNORECASE):
        meant = version[1].replace(",", ".")
        return "" if meant == name else f" For the published release, write {meant}."
    if version := re.fullmatch(r"(?:py)?torch\W*(\d+\.\d+\S*)", name, re.IGNORECASE):
        return f" For the Triton that this torch pins, write torch=={version[1]}."
    if difflib.get_close_matches(name.lower(), [INSTALLED, "current"], cutoff=0.8):
        return f" Did you mean {INSTALLED}?"
    return " `triage doctor` names the newest release." if name.lower() in ("latest", "newest") else ""


class Prebuilt:
    def __init__(self, cache: Cache, releases: Releases, python: Python, pins: Pins) -> None:
        self._cache, self._python = cache, python
        self.pins = pins
        self.releases = releases
        self._listing = threading.Lock()

    def unpinned(self, name: str) -> str:
        """The release that `torch==X` stands for. Any other name stays."""
        if not is_pin(name):
            return name
        with self._listing:
            return str(self.pins.triton_of(name))

    def check(self, name: str) -> str:
        """The revision as reports spell it. Raises `BadInput` if there is no such thing."""
        name = self.unpinned(name)
        if version := as_version(name):
            with self._listing:
                return str(self.releases.find(version))
        if name == INSTALLED and not self._python.triton_folder:
            raise BadInput(
                f"{self._python.path} has no Triton installed. Name a release, or another --python."
            )
        if name != INSTALLED and not Path(name).is_file():
            raise BadInput(f"There is no wheel file {name}. Check the path.")
        return name

    def version(self, name: str) -> Version | None:
        """Where a revision stands among the releases. A wheel file may hold anything, so it has no place."""
        if name != INSTALLED:
            return as_version(name)
        version = as_version(self._python.triton_version or "")
        return version and Version(version.public)

    def get(self, name: str) -> Build:
        """Raises `Untestable` if it cannot be had for this Python."""
        if as_version(name) or is_pin(name):
            return self.releases.get(Version(self.check(name)))
        if name == INSTALLED:
            assert self._python.triton_folder
            return Build(name, digest(stamps_in(self._python.triton_folder)), None)
        self._check_fits(Path(name))
        return unpack_wheel(self._cache, name, Path(name))

    def content(self, name: str) -> str:
        """A hash of a wheel file or of `installed`, which can change under one name."""
        return self.get(name).key if name == INSTALLED else file_digest(Path(name))

    def _check_fits(self, wheel: Path) -> None:
        try:
            tags = parse_wheel_filename(wheel.name)[3]
        except InvalidWheelFilename:
            return  # renamed, as people do with wheels that all have one name
        if tags.isdisjoint(self._python.wheel_tags):
            raise Untestable(f"{wheel.name} is not for Python {self._python.version} on this platform")
