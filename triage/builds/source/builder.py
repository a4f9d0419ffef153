"""From a commit to something importable, by the cheapest way that is open."""

import contextlib
import errno
import json
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from triage.builds.build import Build
from triage.builds.source import reuse
from triage.builds.source.logs import BuildError, first_error
from triage.builds.source.prebuilt import Prebuilt
from triage.builds.source.recipe import Recipe
from triage.builds.source.sources import (
    Sources,
    borrow_objects,
    fetch_missing_files,
    patched_sources,
)
from triage.builds.source.step import CPU_FILE
from triage.builds.source.workspace import Workspace, free_workspace
from triage.cache import Cache
from triage.config import Settings
from triage.errors import BadInput, Untestable
from triage.executors.choose import open_executor
from triage.files import digest, unpack_zip, write_atomic
from triage.history.repository import GitError, Repository
from triage.progress import Progress, Silent

_BUILT, _REUSED, _LOGS = "commits", "commits-reused", "build-logs"


class Unbuildable(Untestable):
    def __init__(self, error: str, log: Path | None = None, *, lasting: bool = True) -> None:
        super().__init__(f"does not build: {error}")
        self.log = log
        self.lasting = lasting  # False when the machine was at fault, so that a later try may succeed


class _Record(BaseModel):
    """Saved beside a wheel."""

    version: Literal[1] = 1
    commit: str
    origin: Literal["source", "prebuilt"]
    files: dict[str, str]
    members: dict[str, str]
    seconds: float = 0
    cpu_seconds: float = 0


@dataclass(frozen=True)
class Made:
    build: Build
    origin: Literal["source", "prebuilt", "reused"]
    native: str  # equal for builds that share one native library
    patches: tuple[str, ...]
    seconds: float = 0  # of the build, whenever it ran
    cpu_seconds: float = 0


class SourceBuilder:
    """Safe to call from several threads. `flags` override the `[build]` table."""

    def __init__(
        self,
        repository: Repository,
        settings: Settings,
        cache: Cache,
        progress: Progress | None = None,
        **flags: object,
    ) -> None:
        self.recipe = Recipe.load(settings, **flags)
        self.builds = 0  # started by this builder
        self._repository, self._cache, self._progress = repository, cache, progress or Silent()
        self._prebuilt = Prebuilt(self.recipe, settings, cache, self._progress)
        self._executor = open_executor(settings, cache, self._progress)
        self._counting = threading.Lock()

    def build(self, revision: str) -> Build:
        """Raises `Untestable`, with the first real error, if the commit does not build."""
        return self.make(self._repository.resolve(revision)).build

    def make(self, commit: str, *, exact: bool = False) -> Made:
        """With `exact`, it is built from its own sources: neither reused nor prebuilt."""
        with self._sources(commit) as (sources, own):
            native, key = self._keys(sources)
            with self._cache.lock(f"native-{native}"):  # whoever waits here can then reuse the library
                if entry := self._cache.find(_BUILT, key):
                    return _made(entry, sources)
                if not exact and (made := self._take_prebuilt(sources, own)):
                    return made
                may_reuse = self.recipe.table.reuse_native and not exact
                # The oldest first, so that neighbours get one library and a repeat gets the same answer.
                for donor in sorted(self._entries(native), key=_age) if may_reuse else ():
                    if made := self._reuse(donor, sources, own):
                        return made
                self._raise_known_failure(key, *([native] if may_reuse else []))
                entry = self._cache.entry(_BUILT, key, lambda folder: self._build(sources, key, folder))
                return _made(entry, sources)

    def find(self, commit: str, native: str) -> Made | None:
        """What an earlier call made with the library `native`, if the cache still has that."""
        entry = self._cache.find(_BUILT, native)
        if entry is None:
            return None
        with self._sources(commit) as (sources, own):
            record = _read(entry)
            is_own = record.commit == commit or native == self._keys(sources)[1]
            return _made(entry, sources) if is_own else self._reuse(entry, sources, own)

    def at_hand(self, commits: Iterable[str]) -> set[str]:
        """Those that were built with these settings, or that have a prebuilt wheel."""
        built = {_read(entry).commit for entry in self._entries(self.recipe.key[:10])}
        return {commit for commit in commits if commit in built or self._prebuilt.find(commit)}

    @contextlib.contextmanager
    def _sources(self, commit: str) -> Iterator[tuple[Sources, Repository]]:
        fetch_missing_files(self._repository, commit)
        with self._cache.scratch() as scratch:
            own = borrow_objects(self._repository, scratch)
            yield patched_sources(own, commit, self.recipe.patches), own

    def _keys(self, sources: Sources) -> tuple[str, str]:
        """Of the native library, and of the whole wheel."""
        native = f"{self.recipe.key[:10]}-{sources.native_key[:12]}"
        return native, f"{native}-{sources.tree[:12]}"

    def _take_prebuilt(self, sources: Sources, own: Repository) -> Made | None:
        offer = self._prebuilt.find(sources.commit)
        if offer is None:
            return None
        plain = patched_sources(own, sources.commit, {})

        def fill(folder: Path) -> None:
            offer.fetch(folder / offer.filename)
            _store(folder / offer.filename, plain, "prebuilt", 0, 0)

        try:
            return _made(
                self._cache.entry(_BUILT, f"prebuilt-{digest(offer.key, plain.commit)}", fill), plain
            )
        except (Untestable, BadInput) as error:
            self._progress.note(f"The prebuilt wheel of {sources.commit[:10]} is of no use: {error}")
            return None

    def _entries(self, prefix: str) -> Iterator[Path]:
        keys = (key for key in self._cache.keys(_BUILT) if key.startswith(prefix))
        return (entry for key in keys if (entry := self._cache.find(_BUILT, key)))

    def _reuse(self, donor: Path, sources: Sources, own: Repository) -> Made | None:
        record = _read(donor)
        edits = reuse.plan_edits(record.files, record.members, sources.files)
        if edits is None:
            return None
        return Made(self._edited(donor, edits, sources, own), "reused", donor.name, sources.patches)

    def _edited(self, donor: Path, edits: reuse.Edits, sources: Sources, own: Repository) -> Build:
        if not edits:
            return Build(sources.commit, digest(donor.name), donor / "site")
        key = digest(donor.name, {member: path and sources.files[path] for member, path in edits.items()})
        entry = self._cache.entry(
            _REUSED,
            key,
            lambda folder: reuse.apply_edits(donor / "site", edits, sources.files, own, folder / "site"),
        )
        return Build(sources.commit, key, entry / "site")

    def _log_folder(self, key: str) -> Path:
        return self._cache.entry(_LOGS, key, lambda _: None)

    def _raise_known_failure(self, *keys: str) -> None:
        for key in keys:
            folder = self._cache.find(_LOGS, key)
            if folder and (folder / "failure").exists():
                log, _, error = (folder / "failure").read_text().partition("\n")
                raise Unbuildable(error, Path(log))

    def _build(self, sources: Sources, key: str, entry: Path) -> None:
        log = self._log_folder(key) / f"{sources.commit[:10]}.log"
        with self._counting:
            self.builds += 1
        self._progress.note(f"Building {sources.commit[:10]}; the log is {log}")
        with free_workspace(self._cache, self.recipe) as workspace:
            seconds, error = self._executor.together(lambda: self._compile(workspace, sources, log))
            if error:
                raise self._failure(error, key, log)
            wheel = _the_wheel(workspace.output, log)
            cpu_seconds = float((workspace.output / CPU_FILE).read_text())
            _store(wheel.replace(entry / wheel.name), sources, "source", seconds, cpu_seconds)

    def _compile(self, workspace: Workspace, sources: Sources, log: Path) -> tuple[float, BuildError | None]:
        was_cut_short = workspace.under_way.exists()
        seconds, error, kept = self._attempt(workspace, sources, log, from_scratch=False)
        if error and kept and was_cut_short and error.fault == "unknown":  # perhaps a half-written object
            seconds, error, _ = self._attempt(workspace, sources, log, from_scratch=True)
        return seconds, error

    def _attempt(
        self, workspace: Workspace, sources: Sources, log: Path, *, from_scratch: bool
    ) -> tuple[float, BuildError | None, bool]:
        workspace.under_way.touch()
        try:
            kept = workspace.check_out(self._repository, sources.commit, from_scratch=from_scratch)
        except GitError as refusal:
            return 0, BuildError(str(refusal), "disk" if "No space" in str(refusal) else "machine"), False
        log.write_bytes(b"")
        cores = self._executor.build_cores
        done = self._executor.run(workspace.command(sources.commit, sources.files, log, cores))
        error = None
        if done.exceeded:
            error = BuildError(
                f"over the limit of {self.recipe.table.timeout:g} s ([build] timeout)", "machine"
            )
        elif not done.ok:
            with log.open(errors="replace") as lines:
                error = first_error(lines, str(workspace.tree))
            if done.returncode != 1 and error.fault != "disk":  # SETUP_FAILED, or a signal
                error = BuildError(error.line, "machine")
        if not error or error.fault in ("code", "unknown"):
            workspace.under_way.unlink()
        return done.seconds, error, kept

    def _failure(self, error: BuildError, key: str, log: Path) -> Exception:
        if error.fault == "disk":
            return OSError(errno.ENOSPC, "No space left on device for a build", str(self._cache.root))
        # Until one commit has built, the settings or the tools are the likelier fault, and may be mended.
        lasting = error.fault != "machine" and any(self._entries(self.recipe.key[:10]))
        if lasting:
            native = key.rpartition("-")[0]
            for name in (key, native) if error.fault == "code" else (key,):
                write_atomic(self._log_folder(name) / "failure", f"{log}\n{error.line}")
        return Unbuildable(error.line, log, lasting=lasting)


def _the_wheel(output: Path, log: Path) -> Path:
    wheels = list(output.glob("*.whl"))
    if len(wheels) != 1:
        raise BadInput(
            f"The build left {len(wheels)} wheels in $TRIAGE_WHEEL_DIR. Make [build] command leave one;"
            f" its log is {log}."
        )
    return wheels[0]


def _store(
    wheel: Path, sources: Sources, origin: Literal["source", "prebuilt"], seconds: float, cpu_seconds: float
) -> None:
    site = wheel.with_name("site")
    unpack_zip(wheel, site)
    record = _Record(
        commit=sources.commit,
        origin=origin,
        files=dict(sources.files),
        members=reuse.member_names(site, len(sources.tree)),
        seconds=seconds,
        cpu_seconds=cpu_seconds,
    )
    wheel.with_name("record.json").write_text(json.dumps(record.model_dump()))


def _read(entry: Path) -> _Record:
    return _Record.model_validate(json.loads((entry / "record.json").read_bytes()))


def _age(entry: Path) -> float:
    return (entry / "record.json").stat().st_mtime


def _made(entry: Path, sources: Sources) -> Made:
    record = _read(entry)
    build = Build(sources.commit, digest(entry.name), entry / "site")
    patches = sources.patches if record.origin == "source" else ()
    return Made(build, record.origin, entry.name, patches, record.seconds, record.cpu_seconds)
