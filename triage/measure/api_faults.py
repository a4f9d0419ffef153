"""Finds where a command failed, so that a removed API is named as the cause."""

import linecache
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from triage.api.failures import with_api_fault
from triage.model.results import Place, Result

_FRAME = re.compile(r'^\s*File "(.+)", line (\d+)|^(\S+\.py):(\d+): ', re.MULTILINE)  # Python's, and pytest's
_MAX_TESTS = 50  # each reads its file and Triton's again


def with_api_faults(result: Result, compile_errors: Sequence[Place], folder: Path, triton: Path) -> Result:
    """Of a command that ran in `folder`, and of its first tests that failed."""

    def traced(each: Result) -> Result:
        return with_api_fault(each, _places(each.detail or "", compile_errors, folder, triton), triton)

    failed = [name for name, each in result.tests.items() if each.failed]
    tests = {name: traced(result.tests[name]) for name in failed[:_MAX_TESTS]}
    return replace(traced(result), tests=result.tests | tests)


def _places(output: str, compile_errors: Sequence[Place], folder: Path, triton: Path) -> Iterator[Place]:
    """The kernels' lines that the output points at, and then the last frame outside Triton."""
    for file, line in compile_errors:
        text = linecache.getline(file, line).strip()
        if re.search(re.escape(text) + r"\n[E\s]*\^", output):
            yield file, line
    for match in reversed(list(_FRAME.finditer(output))):
        path = folder / (match[1] or match[3])
        if not path.resolve().is_relative_to(triton.resolve()):
            yield str(path), int(match[2] or match[4])
            return
