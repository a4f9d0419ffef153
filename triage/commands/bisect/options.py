"""What a bisect is asked besides its probe spec: between which revisions, and how to go about it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from triage.builds.revisions import is_prebuilt
from triage.errors import BadInput
from triage.model.spec import Metric

DEFAULT_BUILD_AHEAD = 4


@dataclass(frozen=True)
class SearchOptions:
    """These change what a search costs, and never what it finds."""

    build_ahead: int = DEFAULT_BUILD_AHEAD  # builds that may be wasted to save a trip to a GPU
    bundle: Path | None = None
    retry_builds: bool = False  # those that failed in other runs


@dataclass(frozen=True)
class BisectOptions:
    good: str | None
    bad: str | None
    fix: bool = False
    good_python: str | None = None  # its torch is crossed with that of the environment
    typed: list[str] = field(default_factory=list)  # the flags that repeat it, besides the probe spec's
    any_failure: bool = False
    llvm_repo: str | None = None  # where to go on if a culprit moves the LLVM pin
    metric: Metric | None = None
    results: Sequence[Path] = ()
    fresh: bool = False
    search_options: SearchOptions = field(default_factory=SearchOptions)

    @property
    def names_a_commit(self) -> bool:
        """Whether an end is neither a release nor a wheel."""
        return any(name and not is_prebuilt(name) for name in (self.good, self.bad))


def read_metric(better: str | None, pattern: str | None, *, is_kernel: bool) -> Metric | None:
    if not better and not pattern:
        return None
    if is_kernel:
        raise BadInput("--metric reads the number that a script prints. Use --script, or a command after --.")
    try:
        re.compile(pattern or "")
    except (re.error, RecursionError, OverflowError) as error:
        raise BadInput(f"--metric-pattern {pattern!r} is not a regular expression: {error}.") from error
    return Metric(better="higher" if better == "higher" else "lower", pattern=pattern)
