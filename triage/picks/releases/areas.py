"""Where in the release notes a commit belongs."""

import re
from collections import Counter
from collections.abc import Sequence

from triage.history import areas
from triage.history.commits import Commit
from triage.picks import paths

# Triton's layout, the first match counting. The tags in titles are spelled in too many ways to go by.
_AREAS = {
    r"(?:^|/)gluon(?:/|_)|/Gluon": "Gluon",
    r"^python/triton_kernels/|^bench/triton_bench/": "Triton kernels",
    r"^third_party/proton/": "Proton",
    r"^third_party/amd/": "AMD",
    r"^third_party/nvidia/|/TritonNvidiaGPU": "NVIDIA",
    r"^python/.*/interpreter\.(?:py|cc)$": "Interpreter",
    r"^python/triton/(?:language|compiler)/": "Language",
    r"^python/(?:triton|src)/": "Runtime and tools",
    r"^(?:lib|include|bin)/.*\.(?:cpp|h|hpp|td)$": "Compiler",
}
FIRST = ("Language", "Runtime and tools", "Interpreter", "Compiler", "NVIDIA", "AMD")
BUILD, DOCS, TESTS = "Build", "Documentation", "Tests and CI"

_BREAKING = re.compile(
    r"\b(?:bc[- _]?break\w*|breaking[- ]changes?|backwards?[- ]incompatible)\b"
    r"|\bbreaks? backwards? compatibility|\[breaking\]|\A\w+(?:\(.*?\))?!:",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"(?:\b(?:no|not|non|avoid\w*|without|would|prevent\w*)\b|n't)[^.\n]{0,30}\Z", re.IGNORECASE
)
_BUILDING = re.compile(r"^(?:scripts|utils)/|requirements[^/]*\.txt$")


def area_of(files: Sequence[str]) -> str:
    """That of most of its code. In another project than Triton, it is the top folder."""
    code = [path for path in files if paths.is_shipped(path)]
    if not code:
        is_for_readers = any(paths.is_aside(path) and not paths.is_test(path) for path in files)
        return DOCS if is_for_readers else TESTS
    votes = Counter(_area_of_file(path) for path in code if not _is_for_building(path))
    return votes.most_common(1)[0][0] if votes else BUILD


def _is_for_building(path: str) -> bool:
    return areas.kind(path) in ("build", "pin") or bool(_BUILDING.search(path))


def _area_of_file(path: str) -> str:
    for pattern, area in _AREAS.items():
        if re.search(pattern, path):
            return area
    folders = path.removeprefix("third_party/").removeprefix("src/").split("/")[:-1]
    return folders[0] if folders else "Other"


def is_breaking(commit: Commit) -> bool:
    """Whether its message says so."""
    message = commit.message
    return any(not _DENIED.search(message[: found.start()]) for found in _BREAKING.finditer(message))
