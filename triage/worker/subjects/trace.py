"""A trace of tritonparse, raw or parsed, or a folder of them: a JSON event on each line.

A `compilation` event has the text of each stage and Triton's metadata. A `launch` event has a grid and
arguments, and names its compile by the hash in that metadata.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from triage.model.kernels import Gap, Json
from triage.model.subjects import IrKernel, TracedArgument, TracedLaunch
from triage.wording import listed
from triage.worker.ir import entries, text
from triage.worker.subjects.base import Named

NAME = "trace"
DESCRIPTION = "a tritonparse trace (.ndjson, also compressed), or a folder of them"

_NAME = re.compile(r"\.(ndjson|jsonl)(\.gz|\.zst)?$")
_SHOWN_OF_HASH = 8
_SHOWN_OF_VALUE = 30
_DAMAGED = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


def recognises(named: Named) -> bool:
    if named.path.is_dir():
        return bool(_files(named.path))
    if not named.path.is_file():
        return False
    if _NAME.search(named.path.name):
        return True
    try:
        return next(named.lines(named.path), b"").startswith(b'{"event_type"')
    except EOFError:
        return False


def _files(path: Path) -> list[Path]:
    """Parsing puts each rank's files in a folder."""
    if not path.is_dir():
        return [path]
    found = [*path.glob("*.ndjson*"), *path.glob("rank_*/*.ndjson*")]
    return sorted(file for file in found if _NAME.search(file.name) and file.is_file())


def read(named: Named) -> Iterator[IrKernel | Gap]:
    trace = _Trace()
    for path in _files(named.path):
        damaged = []
        number = 0
        try:
            for number, line in enumerate(named.lines(path), 1):
                try:
                    trace.add(json.loads(line) if line.strip() else {})
                except _DAMAGED:
                    damaged.append(str(number))
        except EOFError:
            damaged.append(str(number + 1))
        if damaged:
            reason = "it is cut short, or is no event of tritonparse"
            yield Gap(what=f"{path.name}, line {listed(damaged, 1)}", reason=reason)
    yield from trace.kernels()
    if not trace.compiles:
        yield Gap(what=named.path.name, reason="it has no compilation event of tritonparse")


class _Trace:
    def __init__(self) -> None:
        self.compiles: dict[str, tuple[IrKernel | Gap, set[int]]] = {}  # by hash, with its constants' places
        self._launches: dict[str, Json] = {}  # by hash: the one with the largest grid

    def add(self, event: Json) -> None:
        if event.get("event_type") == "compilation":
            self._add_compile(event["payload"])
        elif event.get("event_type") == "launch" and _blocks(event):
            key = str(event["compilation_metadata"]["hash"])
            if _blocks(event) > _blocks(self._launches.get(key, {})):
                self._launches[key] = event

    def _add_compile(self, payload: Json) -> None:
        metadata = payload["metadata"]
        key = str(metadata["hash"])
        if key in self.compiles and isinstance(self.compiles[key][0], IrKernel):
            return
        files = {Path(name).suffix: content for name, content in payload.get("file_content", {}).items()}
        kernel = entries.kernel_of(str(metadata.get("name")), key[:_SHOWN_OF_HASH], files, metadata)
        paths = " ".join(metadata.get("src_constants") or ())  # such as "(7,)"
        self.compiles[key] = kernel, set(map(int, re.findall(r"\((\d+),\)", paths)))

    def kernels(self) -> Iterator[IrKernel | Gap]:
        for key, (kernel, constants) in self.compiles.items():
            event = self._launches.get(key)
            if event and isinstance(kernel, IrKernel):
                grid = [*event["grid"], 1, 1][:3]
                launch = TracedLaunch(grid=grid, arguments=_arguments(event, kernel, constants))
                kernel = replace(kernel, launch=launch, constants=_constants(event, constants))
            yield kernel
        for key in sorted(self._launches.keys() - self.compiles.keys()):
            what = f"{self._launches[key].get('name')} in {key[:_SHOWN_OF_HASH]}"
            yield Gap(what=what, reason="the trace has its launch, but not its compile")


def _blocks(launch: Json) -> int:
    """0 if it has no grid."""
    grid = launch.get("grid")
    if isinstance(grid, list) and grid and all(isinstance(size, int) and size > 0 for size in grid):
        return int(math.prod(grid))
    return 0


def _described(launch: Json) -> Json:
    """Each argument by its name, in order, with those that are compiled in."""
    given = launch.get("extracted_args")
    return given if isinstance(given, dict) else {}


def _constants(launch: Json, places: set[int]) -> dict[str, str]:
    constants = {}
    for index, (name, described) in enumerate(_described(launch).items()):
        if index in places and isinstance(described, dict) and "value" in described:
            constants[name] = str(described["value"])[:_SHOWN_OF_VALUE]
    return constants


def _arguments(launch: Json, kernel: IrKernel, constants: set[int]) -> list[TracedArgument]:
    """Those that reach the binary. None at all unless each fits its parameter in the IR."""
    passed = [each for index, each in enumerate(_described(launch).values()) if index not in constants]
    types = text.argument_types(kernel.text)
    if len(passed) != len(types):
        return []
    arguments = [_argument(each, kind) for each, kind in zip(passed, types, strict=True)]
    return [each for each in arguments if each] if all(arguments) else []


def _argument(described: Any, kind: str) -> TracedArgument | None:
    if not isinstance(described, dict):
        return None
    size, value = described.get("memory_usage"), described.get("value")
    if kind.startswith("!tt.ptr<"):
        return TracedArgument(tensor_bytes=size) if isinstance(size, int) else None
    return TracedArgument(number=value) if isinstance(value, (int, float)) else None
