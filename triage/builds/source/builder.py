"""From a commit to something importable, by the cheapest way that is open."""

import contextlib
import errno
import os
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from triage.builds.source import reuse
from triage.builds.source.downloads import shared_downloads
from triage.builds.source.logs import BuildError, first_error
from triage.builds.source.prebuilt import CommitWheels
from triage.builds.source.recipe import Recipe
from triage.builds.source.scope import Needs, parallelism
from triage.builds.source.sources import (
    Sources,
    borrow_objects,
    fetch_missing_files,
    patched_sources,
)
from triage.builds.source.step import BUILD_FAILED
from triage.builds.source.stored import CommitBuild, add_tools, as_commit_build, built_at, read_record, store
from triage.builds.source.work_trees import best_workspace, cold_seconds
from triage.builds.source.workspace import Workspace, project_folder
from triage.cache import Cache
from triage.config import Settings
from triage.errors import BadInput, Untestable
from triage.executors.choose import open_executor
from triage.files import digest, write_atomic
from triage.history.repository import GitError, Repository
from triage.model.variants import Build
from triage.progress import Progress, Silent
from triage.redaction.echoes import hide_in_log

_BUILT, _REUSED, _LOGS = "commits", "commits-reused", "build-logs"


class Unbuildable(Untestable):
    def __init__(
        self, error: str, log: Path | None = None, *, lasting: bool = True, is_rejection: bool = False
    ) -> None:
        super().__init__(f"does not build: {error}")
        self.log = log
        self.lasting = lasting  # False unless the source is known to be at fault
        self.is_rejection = lasting or is_rejection  # the same machine and settings would refuse it again


class SourceBuilder:
    """Safe to call from several threads. `flags` override the `[build]` table.

    Without `needs`, all of Triton is built.
    """

    def __init__(
        self,
        repository: Repository,
        settings: Settings,
        cache: Cache,
        progress: Progress | None = None,
        needs: Needs | None = None,
        **flags: object,
    ) -> None:
        self.recipe = Recipe.load(settings, needs or Needs(), **flags)
        self.builds = 0  # started by this builder
        self._repository, self._cache, self._progress = repository, cache, progress or Silent()
        self._prebuilt = CommitWheels(self.recipe, settings, cache, self._progress)
        self._executor = open_executor(settings, cache, self._progress)
        self._counting = threading.Lock()

    def build(self, revision: str) -> Build:
        """Raises `Untestable`, with the first real error, if the commit does not build."""
        return self.make(self._repository.resolve(revision)).build

    def make(
        self, commit: str, *, exact: bool = False, may_reuse: bool = False, retry: bool = False
    ) -> CommitBuild:
        """`exact` builds it here, from its own sources. `retry` forgets a failure.

        `may_reuse` allows another commit's native library. That is a guess at what the build reads, so it may
        steer a search, but no verdict may rest on it.
        """
        with self._sources(commit) as (sources, own):
            native, key = self._keys(sources)
            with self._cache.lock(f"native-{native}"):  # whoever waits here can then reuse the library
                if entry := self._cache.find(_BUILT, key):
                    return as_commit_build(entry, sources)
                if not exact and (made := self._take_prebuilt(sources, own)):
                    return made
                may_reuse = may_reuse and self.recipe.table.reuse_native and not exact
                # The oldest first, so that neighbours get one library and a repeat gets the same answer.
                for donor in sorted(self._entries(native), key=built_at) if may_reuse else ():
                    if made := self._reuse(donor, sources, own):
                        return made
                if not retry:
                    self._raise_known_failure(key, *([native] if may_reuse else []))
                entry = self._cache.entry(_BUILT, key, lambda folder: self._build(sources, key, folder))
                return as_commit_build(entry, sources)

    def also_read(self, objects: Path) -> None:
        """Commits may from now on lie in this folder of git objects too."""
        self._repository = replace(self._repository, borrowed=objects)

    def find(self, commit: str, native: str) -> CommitBuild | None:
        """What an earlier call made with the library `native`, if the cache still has that."""
        entry = self._cache.find(_BUILT, native)
        if entry is None:
            return None
        with self._sources(commit) as (sources, own):
            record = read_record(entry)
            is_own = record.commit == commit or native == self._keys(sources)[1]
            return as_commit_build(entry, sources) if is_own else self._reuse(entry, sources, own)

    def prebuilt(self, commit: str) -> Build | None:
        """The wheel that `wheels` has for the commit, even if it has been built here since."""
        if not self._prebuilt.find(commit):
            return None
        with self._sources(commit) as (sources, own):
            made = self._take_prebuilt(sources, own)
        return made.build if made else None

    def cold_seconds(self) -> float:
        """How long a build from nothing takes with these settings. 0 if that is not known."""
        return cold_seconds(self._cache, self.recipe)

    def at_hand(self, commits: Iterable[str]) -> set[str]:
        """Those that were built with these settings, or that have a prebuilt wheel."""
        built = set()
        for key in self._own_keys():  # only read: to use each entry would keep it from being pruned
            with contextlib.suppress(OSError, ValueError):
                built.add(read_record(self._cache.root / _BUILT / key).commit)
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

    def _take_prebuilt(self, sources: Sources, own: Repository) -> CommitBuild | None:
        offer = self._prebuilt.find(sources.commit)
        if offer is None:
            return None
        plain = patched_sources(own, sources.commit, {})

        def fill(folder: Path) -> None:
            offer.fetch(folder / offer.filename)
            store(folder / offer.filename, plain, "prebuilt")
            self._prebuilt.require_package(offer, plain.files, folder / "site")

        try:
            return as_commit_build(
                self._cache.entry(_BUILT, f"prebuilt-{digest(offer.key, plain.commit)}", fill), plain
            )
        except (Untestable, BadInput) as error:
            self._progress.note(f"The prebuilt wheel of {sources.commit[:10]} is of no use: {error}")
            return None

    def _own_keys(self) -> list[str]:
        return [key for key in self._cache.keys(_BUILT) if key.startswith(self.recipe.key[:10])]

    def _entries(self, native: str) -> Iterator[Path]:
        keys = (key for key in self._own_keys() if key.startswith(native))
        return (entry for key in keys if (entry := self._cache.find(_BUILT, key)))

    def _reuse(self, donor: Path, sources: Sources, own: Repository) -> CommitBuild | None:
        record = read_record(donor)
        edits = reuse.plan_edits(record.files, record.members, sources.files)
        if edits is None:
            return None
        return CommitBuild(self._edited(donor, edits, sources, own), "reused", donor.name, sources.patches)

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
        try:
            project_folder(sources.files, required=not self.recipe.table.command)
        except Untestable as lack:
            raise Unbuildable(str(lack)) from lack
        log = self._log_folder(key) / f"{sources.commit[:10]}.log"
        with self._counting:
            self.builds += 1
        self._progress.note(f"Building {sources.commit[:10]}; the log is {log}")
        parent = self._repository.find(f"{sources.commit}^")
        with best_workspace(self._cache, self.recipe, sources, parent) as workspace:
            error = self._executor.together(lambda: self._compile(workspace, sources, log))
            if error:
                raise self._failure(error, key, log)
            wheel = _the_wheel(workspace.output, log)
            store(wheel.replace(entry / wheel.name), sources, "source", workspace.close_account())
            add_tools(entry, {**os.environ, **self.recipe.env})

    def _compile(self, workspace: Workspace, sources: Sources, log: Path) -> BuildError | None:
        was_cut_short = workspace.under_way.exists()
        error, kept = self._attempt(workspace, sources, log, from_scratch=False)
        if error and kept and was_cut_short and error.cause in ("link", "unknown"):  # a half-written object?
            error, _ = self._attempt(workspace, sources, log, from_scratch=True)
        return error

    def _attempt(
        self, workspace: Workspace, sources: Sources, log: Path, *, from_scratch: bool
    ) -> tuple[BuildError | None, bool]:
        workspace.under_way.touch()
        try:
            kept = workspace.check_out(self._repository, sources.commit, from_scratch=from_scratch)
        except GitError as refusal:
            return BuildError(str(refusal), "disk" if "No space" in str(refusal) else "machine"), False
        log.write_bytes(b"")
        cores, memory = self._executor.build_cores, self._executor.build_memory(self.recipe.table.builders)
        parallel = parallelism(cores, memory, optimize=self.recipe.optimize)
        variables = {**os.environ, **self.recipe.env}
        started = time.monotonic()
        try:
            with shared_downloads(
                self._cache, workspace.tree, workspace.home, variables, workspace.compiling
            ):
                done = self._executor.run(workspace.command(sources.commit, sources.files, log, parallel))
                if done.ok:
                    workspace.compiling.touch()
        finally:
            workspace.job.unlink(missing_ok=True)
            workspace.count_attempt(time.monotonic() - started)
            hide_in_log(log)
        error = None
        if done.exceeded:
            error = BuildError(
                f"over the limit of {self.recipe.table.timeout:g} s ([build] timeout)", "machine"
            )
        elif not done.ok:
            with log.open(errors="replace") as lines:
                error = first_error(lines, str(workspace.tree))
            if done.returncode != BUILD_FAILED and error.cause != "disk":
                error = BuildError(error.line, "machine")
        if not error or error.cause in ("code", "link", "unknown"):
            workspace.under_way.unlink()
        return error, kept

    def _failure(self, error: BuildError, key: str, log: Path) -> Exception:
        if error.cause == "disk":
            return OSError(errno.ENOSPC, "No space left on device for a build", str(self._cache.root))
        # Until one commit has built, the settings or the tools are the likelier cause, and may be fixed.
        lasting = error.is_the_sources and bool(self._own_keys())
        if lasting:
            native = key.rpartition("-")[0]
            for name in (key, native):
                write_atomic(self._log_folder(name) / "failure", f"{log}\n{error.line}")
        return Unbuildable(
            error.line, log, lasting=lasting, is_rejection=error.is_rejection and bool(self._own_keys())
        )


def _the_wheel(output: Path, log: Path) -> Path:
    wheels = list(output.glob("*.whl"))
    if len(wheels) != 1:
        raise BadInput(
            f"The build left {len(wheels)} wheels in $TRIAGE_WHEEL_DIR. Make [build] command leave one;"
            f" its log is {log}."
        )
    return wheels[0]
