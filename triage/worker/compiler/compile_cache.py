"""Keeps compiles by their own content: the IR that Triton's front end made, and what later stages read.

Triton's own cache goes by a kernel's source text, which leaves out much that the front end reads, such as the
attributes of an imported module. So that cache ends with its worker, and the front end always runs.
"""

import contextlib
import inspect
import json
import os
import sys
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import triton

from triage.files import digest, size_and_time
from triage.model.kernels import Json
from triage.worker.compiler import clock, lines, llvm_state, variables, versions
from triage.worker.compiler.ptxas import PtxasWatch
from triage.worker.errors import warning_watcher

Stage = Callable[[Any, Json], Any]

_OF_ONE_WORKER = ("TRITON_HOME", "TRITON_CACHE_DIR")
_FACTS = "facts.json"


@dataclass
class _Compile:
    """What the stages of one compile gave."""

    outputs: dict[str, str | bytes] = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    ptxas: list[str] = field(default_factory=list)
    cpu_seconds: float = 0
    warnings: list[str] = field(default_factory=list)
    source_lines: lines.Lines = field(default_factory=dict)


class CompileCache:
    """`folder` serves one build. Each compile is a zip file that gets there from `scratch` by one rename."""

    def __init__(self, folder: Path, scratch: Path, ptxas: PtxasWatch) -> None:
        self.ptxas = ptxas
        self.spent_seconds = 0.0  # of CPU, by this process on what was not kept
        self._folder = folder
        self._scratch = scratch

    def install(self) -> None:
        versions.watch_stages(self._wrap)

    def _wrap(self, backend: Any, stages: dict[str, Stage], options: Any) -> None:
        knobs = _knobs()
        has_effects = variables.have_effects(knobs) or getattr(options, "ir_override", None)
        if has_effects or _is_patched(backend, stages):
            return
        tools = backend.hash(), size_and_time(sys.modules["triton._C.libtriton"].__file__ or "")
        state = versions.assigned_knobs(), *llvm_state.description()
        settings = digest(list(stages), tools, options.hash(), knobs, *state)
        pipeline = _Pipeline(self, dict(stages), settings)
        for name in stages:
            stages[name] = pipeline.stage(name)

    def load(self, key: str) -> _Compile | None:
        """None if it is missing or damaged."""
        try:
            with zipfile.ZipFile(self._folder / key) as file:
                facts = json.loads(file.read(_FACTS))
                outputs: dict[str, str | bytes] = {}
                for name, is_text in facts.pop("texts").items():
                    outputs[name] = file.read(name).decode() if is_text else file.read(name)
                return _Compile(outputs, **facts)
        except (OSError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError):
            return None

    def save(self, key: str, made: _Compile) -> None:
        facts = {
            "texts": {name: isinstance(output, str) for name, output in made.outputs.items()},
            "metadata": made.metadata,
            "ptxas": made.ptxas,
            "cpu_seconds": made.cpu_seconds,
            "warnings": made.warnings,
            "source_lines": made.source_lines,
        }
        partial = self._scratch / uuid.uuid4().hex
        with contextlib.suppress(OSError):  # a full disk is not the kernel's failure
            with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
                file.writestr(_FACTS, json.dumps(facts, default=vars))
                for name, output in made.outputs.items():
                    file.writestr(name, output)
            partial.replace(self._folder / key)


class _Pipeline:
    """The stages of one compile. The first to run sees the IR, and so learns whether the compile is kept."""

    def __init__(self, cache: CompileCache, stages: dict[str, Stage], settings: str) -> None:
        self._cache = cache
        self._stages = stages
        self._settings = settings
        self._key = ""
        self._kept: _Compile | None = None
        self._made = _Compile()

    def stage(self, name: str) -> Stage:
        def run(source: Any, metadata: Json) -> Any:
            if not self._key:
                self._begin(name, source, metadata)
            output = self._kept.outputs[name] if self._kept else self._compile(name, source, metadata)
            if name == "ptx":
                llvm_state.as_after_writing_ptx()
            return output

        return run

    def _begin(self, first: str, source: Any, metadata: Json) -> None:
        text = str(source)
        self._made.source_lines = lines.lines_in(text)
        self._key = digest(self._settings, first, lines.without_numbers(text), _without_hash(metadata))
        self._kept = self._load()
        if self._kept:
            metadata.update(self._kept.metadata)
            self._cache.ptxas.note(self._kept.ptxas)
            clock.count_as_spent(self._kept.cpu_seconds)
            for message in self._kept.warnings:
                warning_watcher().note_warning(message)

    def _load(self) -> _Compile | None:
        kept = self._cache.load(self._key)
        if not kept or kept.source_lines == self._made.source_lines:
            return kept
        outputs = lines.moved(kept.outputs, kept.source_lines, self._made.source_lines)
        return replace(kept, outputs=outputs) if outputs else None

    def _compile(self, name: str, source: Any, metadata: Json) -> Any:
        started = clock.cpu_seconds()
        heard = len(warning_watcher().heard)
        output = self._stages[name](source, metadata)
        self._made.warnings += warning_watcher().heard[heard:]
        seconds = clock.cpu_seconds() - started
        self._made.cpu_seconds += seconds
        self._cache.spent_seconds += seconds
        # The next stage changes a module in place, so its text is taken now.
        self._made.outputs[name] = output if isinstance(output, bytes) else str(output)
        if name == list(self._stages)[-1]:
            self._made.metadata = _without_hash(metadata)
            self._made.ptxas = self._cache.ptxas.latest
            self._cache.save(self._key, self._made)
        return output


def _without_hash(metadata: Json) -> Json:
    """The hash is that of the source text, for Triton's own cache."""
    return {name: value for name, value in metadata.items() if name != "hash"}


def _knobs() -> dict[str, list[object]]:
    """Triton's variables as they are now. One that names a file, such as a ptxas, changes with that file."""
    knobs: dict[str, list[object]] = {}
    for name, value in os.environ.items():
        if variables.is_knob(name) and name not in _OF_ONE_WORKER:
            knobs[name] = [value, size_and_time(value)]
    return knobs


def _is_patched(backend: Any, stages: dict[str, Stage]) -> bool:
    """Whether a stage, a pass or a part of the backend is a function from outside Triton."""
    package = f"{Path(triton.__file__).parent}/"
    for part in _parts(backend, stages):
        function = getattr(part, "__func__", part) if isinstance(part, (staticmethod, classmethod)) else part
        if not inspect.isfunction(function) or function.__code__.co_filename.startswith(package):
            continue
        if str(function.__module__).partition(".")[0] not in sys.stdlib_module_names:
            return True
    return False


def _parts(backend: Any, stages: dict[str, Stage]) -> Iterator[Any]:
    for stage in stages.values():
        yield getattr(stage, "triage_stage", stage)  # see startup/triage_passes.py
    yield from vars(type(backend)).values()
    yield from type(backend).add_stages.__globals__.values()
    for name, module in list(sys.modules.items()):
        if name.startswith("triton._C."):
            yield from vars(module).values()
