"""The package index that pip or uv is set up for: which wheels it has, and downloading one."""

import contextlib
import functools
import logging
import logging.handlers
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name, parse_wheel_filename
from pydantic import BaseModel, ValidationError

from triage.builds.pip_config import PipConfig, lacks_package, stamp
from triage.builds.remote_zip import metadata_in, read_metadata
from triage.cache import Cache
from triage.errors import TriageError, Untestable
from triage.files import digest, write_atomic
from triage.progress import Progress
from triage.redaction.echoes import without_credentials

if TYPE_CHECKING:
    from unearth import Link

_FRESH_SECONDS = 3600
_ATTEMPTS = 3


class Wheel(BaseModel):
    filename: str
    url: str  # without credentials: the client adds those of pip's settings
    hash_name: str | None = None
    hash: str | None = None
    requires_python: str | None = None
    yanked: bool = False

    @property
    def key(self) -> str:
        """Changes with its content. A file on this machine may be built again under the same name."""
        if self.hash and self.hash.isalnum():
            return self.hash[:20]
        address = urlsplit(self.url)
        file = Path(unquote(address.path))
        if address.scheme == "file" and file.is_file():
            return digest(self.url, file.stat().st_size, file.stat().st_mtime_ns)
        return digest(self.url)


class _Listing(BaseModel):
    version: int = 1
    fetched: float
    wheels: list[Wheel]

    @property
    def is_fresh(self) -> bool:
        return time.time() - self.fetched < _FRESH_SECONDS


class Index:
    def __init__(
        self,
        cache: Cache,
        distribution: str,
        index_url: str | None,
        *,
        offline: bool,
        progress: Progress,
        has_releases: bool = True,
    ) -> None:
        """Without `has_releases`, its list never stands in for that of another index."""
        self.name = canonicalize_name(distribution)
        self.offline = offline
        self._index_url, self._progress = index_url, progress
        self._folder = cache.root / "listings"
        self._stem = digest(self.name) if has_releases else digest(self.name, index_url)

    def wheels(self, *, refresh: bool = False) -> list[Wheel]:
        """From the saved listing while it is fresh, and also when the index cannot be reached.

        Each setting of the indexes has its own, since two may hold other wheels under one name.
        """
        path = self._folder / f"{self._stem}-{stamp(self._index_url)}.json"
        saved = _load(path)
        if saved and (self.offline or (saved.is_fresh and not refresh)):
            return saved.wheels
        if self.offline:
            return self._of_any_index()
        try:
            wheels, is_whole = self._fetch()
        except TriageError:
            if not saved:
                raise
            self._progress.note("The package index gave no list of releases, so the saved one is used.")
            return saved.wheels
        if saved and not is_whole:  # what the silent source gave before may well be in the cache
            listed = {wheel.filename for wheel in wheels}
            wheels += [wheel for wheel in saved.wheels if wheel.filename not in listed]
        write_atomic(path, _Listing(fetched=time.time() if is_whole else 0, wheels=wheels).model_dump_json())
        return wheels

    def _of_any_index(self) -> list[Wheel]:
        """The newest listing: a cache may have been filled on a machine with another mirror."""
        listings = [listing for path in self._folder.glob(f"{self._stem}*.json") if (listing := _load(path))]
        if not listings:
            raise TriageError(f"The cache has no list of {self.name} releases. Run once without --offline.")
        self._progress.note(f"The list of {self.name} releases was saved under other settings of the index.")
        return max(listings, key=lambda listing: listing.fetched).wheels

    def download(self, wheel: Wheel, target: Path) -> None:
        """Save the wheel as `target`, once its hash is the one that the index lists."""
        if self.offline:
            raise Untestable(f"{wheel.filename} is not in the cache, and --offline forbids the download")
        for _ in range(_ATTEMPTS):
            problem = self._try_download(wheel, target)
            if not problem:
                return
        raise Untestable(f"cannot download {wheel.filename}: {problem}")

    def metadata(self, wheel: Wheel) -> str:
        """The text of a wheel's METADATA. It is kept, so it also serves offline."""
        from unearth import Link

        saved = self._folder / f"{wheel.key}.metadata"
        if saved.is_file():
            return saved.read_text("utf-8")
        link = Link(wheel.url)
        if self.offline and not link.is_file:
            raise TriageError(f"The cache has no metadata of {wheel.filename}. Run once without --offline.")
        try:
            with self._pip.client() as client:
                text = metadata_in(link.file_path) if link.is_file else read_metadata(client, wheel.url)
        except Exception as error:  # unearth's HTTP library, and so its errors, differ by version
            reason = without_credentials(str(error).partition("\n")[0]) or type(error).__name__
            raise TriageError(
                f"Cannot read the metadata of {wheel.filename} from the index ({reason}). "
                "Name the Triton release."
            ) from error
        write_atomic(saved, text)
        return text

    def _try_download(self, wheel: Wheel, target: Path) -> str | None:
        from unearth import HashMismatchError, Link, PackageFinder

        link = Link(wheel.url)
        if wheel.hash_name:
            link.hashes = {wheel.hash_name: wheel.hash or ""}
        # A new folder each time: without a hash, unearth takes what a cut download left for the whole wheel.
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            try:
                with self._pip.client() as client:
                    file = PackageFinder(client).download_and_unpack(
                        link, folder, folder
                    )  # a wheel stays packed
            except HashMismatchError:
                return f"its {wheel.hash_name} is not the one that the index lists"
            except Exception as error:  # unearth's HTTP library, and so its errors, differ by version
                if isinstance(error, OSError) and not link.is_file:
                    raise
                return str(error).partition("\n")[0] or type(error).__name__
            if link.is_file:
                shutil.copyfile(file, target)
            else:
                file.replace(target)
        return None

    def _fetch(self) -> tuple[list[Wheel], bool]:
        """The wheels, and whether every source answered. Pip's main index must, and each of uv's."""
        try:
            sources = [(url, "index_urls") for url in self._pip.indexes_for(self.name)]
        except Untestable as error:
            raise self._unreachable(str(error)) from error
        sources += [(url, "find_links") for url in self._pip.find_links]
        wheels: dict[str, Wheel] = {}
        is_whole = True
        for position, (url, kind) in enumerate(sources):
            try:
                links = self._links_at(url, kind)
            except TriageError:
                if position == 0 or self._pip.follows_uv:
                    raise
                is_whole = False
                self._progress.note(
                    f"{without_credentials(url)} gave no list of {self.name}, and is left out."
                )
                continue
            taken = {parse_wheel_filename(name)[1] for name in wheels} if self._pip.follows_uv else set()
            for link in links:
                if kind == "find_links" or parse_wheel_filename(link.filename)[1] not in taken:
                    wheels.setdefault(link.filename, _as_wheel(link))
        if not wheels:
            raise self._unreachable("it lists no wheel")
        return list(wheels.values()), is_whole

    def _links_at(self, url: str, kind: str) -> list["Link"]:
        """The wheels of one source. unearth only logs a source that fails, which would leave a list short."""
        from unearth import PackageFinder

        source: dict[str, Any] = {kind: [url]}
        responses: list[Any] = []
        with self._pip.client() as client, _warnings_of("unearth") as warnings:
            client.event_hooks["response"].append(responses.append)
            finder = PackageFinder(client, only_binary=[self.name], ignore_compatibility=True, **source)
            try:
                links = [package.link for package in finder.find_all_packages(self.name, allow_yanked=True)]
            except Exception as error:
                raise self._unreachable(f"{without_credentials(url)}: {error}") from error
        is_absent = bool(responses) and lacks_package(responses[-1])
        if warnings and not is_absent and not url.startswith("file:"):
            raise self._unreachable(warnings[0].getMessage())
        return links

    def _unreachable(self, reason: str) -> TriageError:
        return TriageError(
            f"Cannot list {self.name} on the package index ({reason}). "
            "Check the network and the settings of pip or uv, or give --index-url, --offline or wheel files."
        )

    @functools.cached_property
    def _pip(self) -> PipConfig:
        return PipConfig(self._index_url)


def _load(path: Path) -> _Listing | None:
    try:
        return _Listing.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _as_wheel(link: "Link") -> Wheel:
    wheel = Wheel(
        filename=link.filename,
        url=without_credentials(link.url_without_fragment),
        requires_python=link.requires_python,
        yanked=link.is_yanked,
    )
    for name, values in (link.hash_option or {}).items():
        if wheel.hash_name is None or name == "sha256":
            wheel.hash_name, wheel.hash = name, values[0]
    return wheel


@contextlib.contextmanager
def _warnings_of(logger: str) -> Iterator[list[logging.LogRecord]]:
    handler = logging.handlers.BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    logging.getLogger(logger).addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.getLogger(logger).removeHandler(handler)
