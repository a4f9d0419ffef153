"""How much of Triton a probe needs built, and how many jobs the machine's memory allows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from triage.model.spec import ProbeSpec
from triage.vendors import VENDORS

_GIB = 1 << 30
_OPTIONAL_PARTS = ("amd", "proton")  # Triton's core calls into NVIDIA's back end
_USES_PROTON = re.compile(rb"triton\.profiler|\bproton\b")
_IMPORTED = re.compile(rb"^[ \t]*(?:from|import) +\.?(\w[\w.]*)", re.MULTILINE)


@dataclass(frozen=True)
class Needs:
    """By default, everything."""

    only_kernels: bool = False  # the probe looks at kernels, and not at how long they take to compile
    unused: tuple[str, ...] = ()  # folders of third_party/


def kernel_needs(target: str | None, file: Path | None = None) -> Needs:
    """For kernels that are compiled for `target`, or without one for any, and launched by `file`."""
    used = {vendor.folder for vendor in VENDORS if not target or target.startswith(f"{vendor.backend}:")}
    if file and any(map(_USES_PROTON.search, _own_sources(file))):
        used.add("proton")
    return Needs(only_kernels=True, unused=tuple(part for part in _OPTIONAL_PARTS if part not in used))


def _own_sources(path: Path) -> Iterator[bytes]:
    """Of a file, or a folder's files, and of the modules beside them that they import."""
    pending = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    seen = set(pending)
    while pending:
        file = pending.pop()
        if not file.is_file():
            continue
        text = file.read_bytes()
        yield text
        for name in _IMPORTED.findall(text):
            module = file.parent / name.decode().replace(".", "/")
            found = {module.with_suffix(".py"), module / "__init__.py"} - seen
            seen |= found
            pending += found


def needs_of(spec: ProbeSpec) -> Needs:
    """A script or a command may use any part of Triton, and may time its compiler."""
    if spec.subject is None:
        return Needs()
    return kernel_needs(None if spec.own_targets else spec.target, Path(spec.subject.path))


@dataclass(frozen=True)
class Parallelism:
    jobs: int
    links: int


def parallelism(cores: int, memory_bytes: int, *, optimize: bool) -> Parallelism:
    """For one build that may use `memory_bytes`. An optimised one has debug info, which makes links large."""
    job, link = (4 * _GIB, 8 * _GIB) if optimize else (3 * _GIB // 2, 2 * _GIB)
    links = max(1, min(cores, memory_bytes // (3 * link)))
    jobs = max(1, min(cores, (memory_bytes - links * link) // job))
    return Parallelism(jobs, min(links, jobs))
