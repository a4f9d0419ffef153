"""A commit's entry in the cache: the wheel, its unpacked `site`, and a record of where it came from."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from triage.builds.source.reuse import member_names
from triage.builds.source.sources import Sources
from triage.files import digest, unpack_zip
from triage.model.variants import Build

_RECORD = "record.json"
_TOOLS = ("ptxas", "ptxas-blackwell", "cuobjdump", "nvdisasm")


class Record(BaseModel):
    version: Literal[1] = 1
    commit: str
    origin: Literal["source", "prebuilt"]
    files: dict[str, str]
    members: dict[str, str]
    cpu_seconds: float = 0


@dataclass(frozen=True)
class CommitBuild:
    build: Build
    origin: Literal["source", "prebuilt", "reused"]
    native: str  # equal for builds that share one native library
    patches: tuple[str, ...]
    cpu_seconds: float = 0  # of the build, whenever it ran


def store(
    wheel: Path, sources: Sources, origin: Literal["source", "prebuilt"], cpu_seconds: float = 0
) -> None:
    """Complete the entry in which `wheel` lies."""
    site = wheel.with_name("site")
    unpack_zip(wheel, site)
    record = Record(
        commit=sources.commit,
        origin=origin,
        files=dict(sources.files),
        members=member_names(site, len(sources.tree)),
        cpu_seconds=cpu_seconds,
    )
    wheel.with_name(_RECORD).write_text(json.dumps(record.model_dump()))


def add_tools(entry: Path, variables: Mapping[str, str]) -> None:
    """A build that is told where ptxas lies packs none, and probes do not get the build's variables."""
    backend = entry / "site/triton/backends/nvidia"
    for tool in _TOOLS if backend.is_dir() else ():
        given = variables.get(f"TRITON_{tool.upper().replace('-', '_')}_PATH")
        if given and Path(given).is_file() and not (backend / "bin" / tool).exists():
            (backend / "bin").mkdir(exist_ok=True)
            shutil.copy(given, backend / "bin" / tool)


def read_record(entry: Path) -> Record:
    return Record.model_validate(json.loads((entry / _RECORD).read_bytes()))


def built_at(entry: Path) -> float:
    return (entry / _RECORD).stat().st_mtime


def as_commit_build(entry: Path, sources: Sources) -> CommitBuild:
    record = read_record(entry)
    build = Build(sources.commit, digest(entry.name), entry / "site")
    patches = sources.patches if record.origin == "source" else ()
    return CommitBuild(build, record.origin, entry.name, patches, record.cpu_seconds)
