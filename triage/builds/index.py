"""The package index that pip is configured for: which wheels it has, and downloading one."""

import ast
import contextlib
import functools
import logging
import os
import ssl
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from pydantic import BaseModel, ValidationError

from triage import process
from triage.cache import Cache
from triage.errors import TriageError, Untestable
from triage.files import digest, file_digest, write_atomic
from triage.progress import Progress
from triage.reports.text import without_credentials

_PIP_DEFAULT_INDEX = "https://pypi.org/simple"
_FRESH_SECONDS = 3600
_ATTEMPTS = 3


class Wheel(BaseModel):
    filename: str
    url: str  # without credentials: the client adds those of pip's settings
    hash_name: str | None = None
    hash: str | None = None
    requires_python: str | None = None
    yanked: bool = False


class _Listing(BaseModel):
    version: int = 1
    sources: str
    fetched: float
    wheels: list[Wheel]


class Index:
    def __init__(
        self, cache: Cache, distribution: str, index_url: str | None, *, offline: bool, progress: Progress
    ) -> None:
        self.name = canonicalize_name(distribution)
        self.offline = offline
        self._index_url, self._progress = index_url, progress
        self._saved = cache.root / "listings" / f"{digest(self.name)}.json"

    def wheels(self, *, refresh: bool = False) -> list[Wheel]:
        """From the saved listing while it is fresh, and also when the index cannot be reached."""
        sources = digest(self._index_url, {k: v for k, v in os.environ.items() if k.startswith("PIP_")})
        saved = self._load()
        if saved and (
            self.offline
            or (not refresh and saved.sources == sources and time.time() - saved.fetched < _FRESH_SECONDS)
        ):
            return saved.wheels
        if self.offline:
            raise TriageError(f"The cache has no list of {self.name} releases. Run once without --offline.")
        try:
            wheels = self._fetch()
        except TriageError:
            if not saved:
                raise
            self._progress.note("The package index gave no list of releases, so the saved one is used.")
            return saved.wheels
        write_atomic(
            self._saved, _Listing(sources=sources, fetched=time.time(), wheels=wheels).model_dump_json()
        )
        return wheels

    def download(self, wheel: Wheel, target: Path) -> None:
        if self.offline:
            raise Untestable(f"{wheel.filename} is not in the cache, and --offline forbids the download")
        for _ in range(_ATTEMPTS):
            problem = self._try_download(wheel, target)
            if not problem:
                return
        raise Untestable(f"cannot download {wheel.filename}: {problem}")

    def _try_download(self, wheel: Wheel, target: Path) -> str | None:
        with target.open("wb") as file:
            try:
                with self._client() as client, client.get_stream(wheel.url) as response:
                    response.raise_for_status()
                    file.writelines(response.iter_bytes(1 << 20))
            except OSError:
                raise
            except Exception as error:  # unearth's HTTP library, and so its errors, differ by version
                return str(error).partition("\n")[0] or type(error).__name__
        if wheel.hash_name and file_digest(target, wheel.hash_name) != wheel.hash:
            return f"its {wheel.hash_name} is not the one that the index lists"
        return None

    def _load(self) -> _Listing | None:
        try:
            return _Listing.model_validate_json(self._saved.read_bytes())
        except (OSError, ValidationError):
            return None

    def _fetch(self) -> list[Wheel]:
        from unearth import Link
        from unearth.collector import collect_links_from_location

        pages = [(Link(f"{_as_url(url).rstrip('/')}/{self.name}/"), False) for url in self._index_urls()]
        pages += [(Link(_as_url(url)), True) for url in self._pip.get("find-links", "").split()]
        wheels: dict[str, Wheel] = {}
        with self._client() as client, _warnings_of("unearth") as refusals:
            for page, expand in pages:
                try:
                    links = list(collect_links_from_location(client, page, expand))
                except Exception as error:
                    raise self._unreachable(f"{without_credentials(page.url)}: {error}") from error
                for link in links:
                    if self._is_ours(link.filename):
                        hashes = link.hashes or ({link.hash_name: link.hash or ""} if link.hash_name else {})
                        hash_name = "sha256" if "sha256" in hashes else next(iter(hashes), None)
                        wheels[link.filename] = wheels.get(link.filename) or Wheel(
                            filename=link.filename,
                            url=without_credentials(link.url_without_fragment),
                            hash_name=hash_name,
                            hash=hashes[hash_name] if hash_name else None,
                            requires_python=link.requires_python,
                            yanked=link.is_yanked,
                        )
        # An index that lacks the package says 404. Any other refusal would leave the list silently short.
        failed = [line for line in refusals if "file://" not in line and "(404)" not in line]
        if failed or not wheels:
            raise self._unreachable(failed[0] if failed else "it lists no wheel")
        return list(wheels.values())

    def _unreachable(self, reason: str) -> TriageError:
        return TriageError(
            f"Cannot list {self.name} on the package index ({reason}). "
            "Check the network and `pip config list`, or give --index-url or wheel files."
        )

    def _is_ours(self, filename: str) -> bool:
        try:
            return parse_wheel_filename(filename)[0] == self.name
        except InvalidWheelFilename:
            return False

    def _index_urls(self) -> list[str]:
        if self._index_url:
            return [self._index_url]
        if self._pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            return []
        return [self._pip.get("index-url", _PIP_DEFAULT_INDEX), *self._pip.get("extra-index-url", "").split()]

    def _client(self) -> Any:
        from unearth.auth import MultiDomainBasicAuth
        from unearth.fetchers import PyPIClient

        context = ssl.create_default_context(cafile=self._pip["cert"]) if "cert" in self._pip else None
        proxy: dict[str, Any] = {"proxy": self._pip["proxy"]} if "proxy" in self._pip else {}
        client = PyPIClient(
            trusted_hosts=self._pip.get("trusted-host", "").split(),
            verify=context or True,
            cert=self._pip.get("client-cert"),
            timeout=float(self._pip.get("timeout") or self._pip.get("default-timeout") or 15),
            follow_redirects=True,
            **proxy,
        )
        client.auth = MultiDomainBasicAuth(prompting=False, index_urls=self._index_urls())
        return client

    @functools.cached_property
    def _pip(self) -> dict[str, str]:
        """Pip's settings for an install: variables over the command's section over the global one."""
        listed = process.run(
            process.Command([sys.executable, "-I", "-m", "pip", "config", "list"], timeout=60)
        )
        entries = [line.partition("=") for line in listed.stdout.splitlines()]
        return {
            key.removeprefix(section): ast.literal_eval(value)
            for section in ("global.", "install.", ":env:.")
            for key, _, value in entries
            if key.startswith(section) and ast.literal_eval(value)
        }


def _as_url(location: str) -> str:
    return location if "://" in location else Path(location).expanduser().absolute().as_uri()


@contextlib.contextmanager
def _warnings_of(logger: str) -> Iterator[list[str]]:
    lines: list[str] = []

    class Keep(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            lines.append(record.getMessage())

    handler = Keep(logging.WARNING)
    logging.getLogger(logger).addHandler(handler)
    try:
        yield lines
    finally:
        logging.getLogger(logger).removeHandler(handler)
