"""Where probes run: a Python, a cache, and one revision in front on the path."""

import contextlib
import functools
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from triage import process, vendors
from triage.builds.index import Index
from triage.builds.overlays import Overlays, parse_requirement
from triage.builds.pins import Pins
from triage.builds.python import inspect_python
from triage.builds.releases import Releases
from triage.builds.revisions import Prebuilt
from triage.cache import Cache
from triage.config import Settings
from triage.errors import BadInput, Untestable
from triage.executors.choose import open_executor
from triage.measure.meter import Meter
from triage.measure.servers import Servers
from triage.measure.startup import Startup
from triage.measure.worker import run_job
from triage.model.devices import Device
from triage.model.jobs import FindDevice
from triage.model.messages import FoundDevice
from triage.model.variants import Build, Variant
from triage.progress import Progress
from triage.redaction.commands import learn_variables
from triage.redaction.echoes import match_pattern
from triage.worker.channel import own_caches

_FIND_GPU_SECONDS = 120  # a short job starts sooner in a queue


class Environment:
    def __init__(
        self,
        settings: Settings,
        progress: Progress,
        requirements: Sequence[str] = (),
        variables: Sequence[str] = (),
        cache: Cache | None = None,
    ) -> None:
        """`requirements` and `variables` are the values of `--with` and `--env`."""
        self.progress = progress
        self.requirements = [str(parse_requirement(text)) for text in requirements]
        self.variables = dict(map(_variable, variables))
        learn_variables(self.variables)
        self.python = inspect_python(settings.python)
        self.cache = cache or Cache(settings.cache_dir)
        self._links = None
        if os.pathsep in str(self.cache.root):
            self._links = tempfile.TemporaryDirectory(prefix="triage-")
            Path(self._links.name, "cache").symlink_to(self.cache.root)
        self.executor = open_executor(settings, self.cache, progress)
        self.settings = settings
        self.jobs = self.executor.jobs
        self.servers = Servers(self)
        self.meter = Meter(progress)
        self._keeps_gpu = False
        self._folders = contextlib.ExitStack()
        self._for_this_call: dict[str, Path] = {}
        self._making_folder = threading.Lock()
        index = Index(
            self.cache, settings.distribution, settings.index_url, offline=settings.offline, progress=progress
        )
        releases = Releases(self.cache, index, self.python, progress)
        torch = Index(self.cache, "torch", settings.index_url, offline=settings.offline, progress=progress)
        self.prebuilt = Prebuilt(
            self.cache, releases, self.python, Pins(torch, releases, settings.distribution)
        )
        self._others: dict[str, Environment] = {}
        self.overlays = Overlays(self.cache, self.python, offline=settings.offline)
        try:
            self._with = self.overlays.folders(self.requirements, are_users=True)
        except Untestable as error:
            raise BadInput(f"--with: {error}. Check the name and version.") from error
        self._wheels_before = self._wheels()

    def __enter__(self) -> "Environment":
        return self

    def __exit__(self, *error: object) -> None:
        for other in set(self._others.values()) - {self}:
            other.__exit__(*error)
        self.servers.close()
        self._folders.close()
        if self._wheels() != self._wheels_before:  # measuring the cache takes a while
            self.cache.prune(self.settings.cache_cap)
        self.cache.close()
        if self._links:
            self._links.cleanup()

    def under(self, python: str | None) -> "Environment":
        """The same, but with another Python. Ask for each once before any threads do."""
        if python in (None, self.python.path):
            return self
        assert python
        if python not in self._others:
            settings = self.settings.model_copy(update={"python": python})
            variables = [f"{name}={value}" for name, value in self.variables.items()]
            other = Environment(settings, self.progress, self.requirements, variables)
            other.gpu = self.gpu  # both compile for one target
            other.executor = self.executor  # and wait for one lock
            other.meter = self.meter
            self._others[python] = self._others[other.python.path] = other
        return self._others[python]

    def folder_of_call(self, key: str) -> Path:
        """For what this call's probes share, and no later call may see."""
        with self._making_folder:
            if key not in self._for_this_call:
                self._for_this_call[key] = self._folders.enter_context(self.cache.scratch())
            return self._for_this_call[key]

    def _wheels(self) -> list[str]:
        return self.cache.keys("wheels") + self.cache.keys("commits")

    @property
    def autotune_cap(self) -> int | None:
        """How many configs of an autotuned kernel count. None means all."""
        return self.settings.autotune if isinstance(self.settings.autotune, int) else None

    @functools.cached_property
    def gpu(self) -> Device | None:
        """The GPU that probes can use, of any vendor."""
        if not self.python.packages.get("torch", "+cpu").endswith("+cpu"):
            return self.find_gpu()
        usable = vendors.plugged_in()
        device = self.find_gpu() if usable else None
        if device and vendors.vendor_of(device.target) in usable:
            return device
        if self.settings.executor != "local" and self.executor.may_have_gpu:
            self.progress.note(f"{self.python.path} has no torch for the cluster's GPUs; see --python.")
        return None

    def find_gpu(self) -> Device | None:
        """Also one that this torch cannot use."""
        if not self.executor.may_have_gpu:
            return None
        worker = run_job(self, FindDevice(), needs_gpu=True, timeout=_FIND_GPU_SECONDS)
        found = worker.last(FoundDevice)
        return found.device if found else None

    def hold_gpu(self) -> contextlib.AbstractContextManager[None]:
        """Keep all other work that shares the cache off the GPU, if there is one."""
        if self._keeps_gpu or not self.gpu:
            return contextlib.nullcontext()
        return self.executor.hold_gpu()

    @contextlib.contextmanager
    def keep_gpu(self) -> Iterator[None]:
        """Hold the GPU over several probes, which then need not wait for each other.

        It holds the lock even where torch finds no GPU: a command may use one by other means.
        """
        with self.executor.hold_gpu():
            self._keeps_gpu = True
            try:
                yield
            finally:
                self._keeps_gpu = False

    def require(self, package: str) -> None:
        wanted = (parse_requirement(text).name.lower() for text in self.requirements)
        if package not in self.python.packages and package not in wanted:
            step = "Install it there, or name another --python"
            if package != "torch":
                step = f"Add --with {package}, install it there, or name another --python"
            raise BadInput(f"{self.python.path} has no {package}. {step}.")

    def command(
        self,
        variant: Variant,
        arguments: Sequence[str],
        scratch: Path,
        *,
        needs_gpu: bool = False,
        timeout: float | None = None,
    ) -> process.Command:
        """A command that finds the variant's build first, and keeps Triton's files in `scratch`.

        Raises `Untestable` if a package that it needs cannot be had.
        """
        given = self.variables | dict(variant.variables)
        arguments, in_front = Startup(scratch).prepare(
            self.python, variant, self._front_of_path(variant), arguments, os.environ | given, self._as_entry
        )
        variables = {
            **given,
            **in_front,
            **own_caches(scratch),
            "PYTHONDONTWRITEBYTECODE": "1",  # no __pycache__ in the user's checkout
        }
        return process.Command(
            arguments,
            variables,
            cwd=variant.checkout or Path.cwd(),
            timeout=timeout or self.settings.timeout,
            memory_bytes=self.executor.memory_bytes,
            needs_gpu=needs_gpu,
            keep=match_pattern(),
        )

    def _as_entry(self, folder: Path) -> str:
        """A colon would split an entry of PATH or PYTHONPATH, so such a cache is named through a link."""
        if not self._links or not folder.is_relative_to(self.cache.root):
            return str(folder)
        return str(Path(self._links.name, "cache", folder.relative_to(self.cache.root)))

    def _front_of_path(self, variant: Variant) -> list[Path]:
        build = variant.build
        requirements = list(variant.requirements)
        # Up to 3.2, Triton imports setuptools without declaring it.
        if "setuptools" not in self.python.packages and _imports_setuptools(build):
            requirements.append("setuptools")
        folders = [*self._with, *self.overlays.folders(requirements)]
        return [build.folder, *folders] if build and build.folder else folders

    def run(self, command: process.Command) -> process.Completed:
        return self.executor.run(command)


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise BadInput(f"--env {text!r} is not a variable. Write it as NAME=VALUE.")
    return name, value


def _imports_setuptools(build: Build | None) -> bool:
    source = build.folder / "triton/runtime/build.py" if build and build.folder else None
    return bool(source and source.exists() and "import setuptools" in source.read_text())
