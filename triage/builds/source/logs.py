"""The first real error in a build's log. The last lines only say that ninja, then setup.py, failed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from triage.builds.source.downloads import OFFLINE_MARK
from triage.reports.text import one_line

Cause = Literal["code", "link", "machine", "disk", "unknown"]
_MAX_LENGTH = 300

_DISK = re.compile(r"No space left on device|Disk quota exceeded")
_MACHINE = re.compile(
    r"Killed signal terminated|unable to execute command: Killed|^Killed\b|Cannot allocate memory|MemoryError"
    r"|out of memory|urlopen error|HTTP ?Error|Could not resolve host|Connection (reset|refused|timed out)"
    r"|The read operation timed out|IncompleteRead|^curl: \(\d+\)|tarfile\.ReadError|BadZipFile|^EOFError"
    r"|terminated with signal|failed due to signal|failed checksum validation|Input/output error"
    r"|returned error: \d{3}|Bad Gateway|Service Unavailable"
)
_COMPILER = re.compile(r"^\S+?:\d+(:\d+)?: (fatal )?error: ")
# A file of the tree was rejected. A fatal error is mostly a missing header, which may be the machine's.
# One that TableGen writes may only have come late, since some targets do not declare that they need it.
_CODE = re.compile(
    r"^(?!/|\S*\.triton/)\S+?:\d+(:\d+)?: "
    r"(error: |fatal error: (?!'?(mlir|llvm)/|\S*\.inc\b)\S*([Tt]riton|Dialect/))"
    r"|^Cannot find source file:"
)
_LINK = re.compile(r"undefined (reference to|(hidden )?symbol:)|duplicate symbol:|multiple definition of")
_SPECIFIC = re.compile(
    r"^CMake Error|^ninja: error: |^\S*(ld|lld|clang\S*|cc1\S*|gcc|g\+\+): "
    r"(fatal )?error|^(?!subprocess\.)[\w.]*(Error|Exception)\b:|^ERROR: |: (command )?not found$"
)
_GENERIC = re.compile(r"\berror\b|\bfatal\b", re.IGNORECASE)
_WRAPPER = re.compile(r"^Backend (subprocess|operation)|^Command '.*' (returned|died)|^\[\d+/\d+\]")


@dataclass(frozen=True)
class BuildError:
    line: str
    cause: Cause
    is_rejection: bool = False  # the compiler or CMake refused a file, if only for want of another

    @property
    def is_the_sources(self) -> bool:
        """Whether it is known to come from the commit, and so would come again."""
        return self.cause in ("code", "link")


def first_error(lines: Iterable[str], tree: str = "") -> BuildError:
    """`tree` is the folder that was built; paths are shown from there."""
    found: dict[str, str] = {}
    patterns = {"disk": _DISK, "machine": _MACHINE, "code": _CODE, "link": _LINK}
    patterns |= {"compiler": _COMPILER, "specific": _SPECIFIC, "generic": _GENERIC}
    last, continues = "", False
    for raw in lines:
        line = one_line(raw[:4000].replace(f"{tree}/", "") if tree else raw[:4000])
        if not line or _WRAPPER.match(line):
            continue
        if OFFLINE_MARK in line:
            return BuildError("it needs a download that the cache lacks, and --offline is set", "machine")
        if continues:  # CMake gives the reason on the line after the place
            found["specific"], continues = f"{found['specific']} {line}", False
        for name, pattern in patterns.items():
            if name not in found and pattern.search(line):
                found[name] = line
                continues |= name == "specific" and line.startswith("CMake Error") and line.endswith(":")
        last = line
    faults: tuple[Cause, ...] = ("disk", "machine", "code", "link")
    for cause in faults:
        if cause in found:
            return BuildError(re.sub(r"^(\.\./)+", "", found[cause])[:_MAX_LENGTH], cause)
    line = found.get("compiler") or found.get("specific") or found.get("generic") or last
    line = line or "the build printed nothing"
    is_rejection = "compiler" in found or (line.startswith("CMake Error") and "download" not in line.lower())
    return BuildError(line[:_MAX_LENGTH], "unknown", is_rejection)
