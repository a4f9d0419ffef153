"""What a search inside LLVM stores. Its verdict follows from these and from the run's timings."""

from typing import Literal

from pydantic import Field

from triage.model.components import Component, LlvmCall
from triage.model.kernels import Blob, Check, Gap, Ptxas
from triage.model.spec import PairRequest
from triage.model.stored import Record
from triage.model.studies import CompiledVariant, Side, Study

KIND = "llvm"

Tool = Literal["opt", "llc"]
TOOLS: dict[Component, Tool] = {"llvm-opt": "opt", "llvm-backend": "llc"}


class Setup(Record):
    """The components that an LLVM under test supplies. One side's Triton supplies all the others."""

    side: Side
    components: tuple[Component, ...]

    @property
    def tools(self) -> list[Tool]:
        return [TOOLS[each] for each in self.components]


def setups() -> list[Setup]:
    """In the order of preference. A newer LLVM reads an older one's IR, and GOOD is mostly the older."""
    sides: tuple[Side, ...] = ("good", "bad")
    spans: tuple[tuple[Component, ...], ...] = (("llvm-backend",), ("llvm-opt", "llvm-backend"))
    return [Setup(side=side, components=components) for side in sides for components in spans]


class Llvm(Record):
    """Given binaries, or a commit and what building it gave."""

    name: str  # a version or a full sha
    major: int | None = None  # of given binaries
    files: dict[Tool, str] = Field(default_factory=dict)
    title: str = ""
    author: str = ""
    date: str = ""
    pr: int | None = None
    error: str | None = None  # why it has no tools
    log: str | None = None
    cpu_seconds: float = 0


class Attempt(Record):
    """One case, compiled by one LLVM."""

    setup: Setup
    llvm: str | None = None  # None: the one inside the other side's Triton
    variant: CompiledVariant
    ir: Blob | None = None  # what the first of its tools got, through zlib
    calls: dict[Component, LlvmCall] = Field(default_factory=dict)


class Trail(Record):
    """One case, and all that was compiled of it."""

    study: Study
    attempts: list[Attempt] = Field(default_factory=list)

    def attempt(self, setup: Setup, llvm: str | None) -> Attempt | None:
        return next((each for each in self.attempts if (each.setup, each.llvm) == (setup, llvm)), None)


class LlvmRequest(PairRequest):
    binaries: list[str] = Field(default_factory=list)  # the file of each `llc`
    llvm_repo: str | None = None
    pins: tuple[str, str] | None = None  # the commits of `llvm_repo` that stand for GOOD and BAD
    recipe: str | None = None  # of their builds


class LlvmRow(Record):
    """The LLVMs among which to search, from GOOD's to BAD's."""

    names: list[str]
    are_commits: bool = False
    majors: list[int] = Field(default_factory=list)  # of given binaries
    own_majors: tuple[int, int] | None = None  # of the LLVMs inside the two Tritons, the lower first
    backward: int = 0  # so many steps at its start undo a commit: GOOD is the newer, or on a branch

    def commit_of(self, step: int) -> str:
        """The commit that the step from this position to the next makes or undoes."""
        return self.names[step if step < self.backward else step + 1]


class LlvmLog(Record):
    row: LlvmRow
    trails: list[Trail]
    llvms: dict[str, Llvm] = Field(default_factory=dict)
    tapes: dict[Side, Blob]
    ptxas: dict[Side, Ptxas] = Field(default_factory=dict)
    checks: dict[Side, list[Check]] = Field(default_factory=dict)
    gaps: list[Gap] = Field(default_factory=list)
    typed: list[str] = Field(default_factory=list)  # the flags that repeat it, besides the request's


class FollowedBump(Record):
    """In a search over Triton's commits: the run that went on from a culprit, or why there is none."""

    run: str | None = None
    error: str | None = None


class GoingOn(Record):
    """A commit search's --llvm-repo. It is no part of the request, so that adding it keeps the run."""

    flags: list[str] = Field(default_factory=list)
