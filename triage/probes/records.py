"""What probes observe. These records are stored in runs, bundles and results."""

from typing import Annotated, Any, Literal

from pydantic import Field

from triage.files import digest
from triage.runs import Record

Outcome = Literal["pass", "fail", "crash", "timeout", "untestable"]
Blob = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]  # the name of a file in the run's blobs/


class Result(Record):
    outcome: Outcome = "pass"
    signature: str | None = None
    detail: str | None = None

    @property
    def passed(self) -> bool:
        return self.outcome == "pass"

    @property
    def failed(self) -> bool:
        return self.outcome in ("fail", "crash", "timeout")


def untestable(reason: object) -> Result:
    return Result(outcome="untestable", signature=str(reason))


class Parameter(Record):
    """A pointer to the launch's `tensor`, a `value` as hex bytes, or a pointer to `scratch` memory."""

    tensor: str | None = None
    reads: bool = False
    writes: bool = False
    value: str | None = None
    scratch: bool = False


class Tuning(Record):
    """What `triage tune` knows of a config besides its binary."""

    source: str  # as the kernel's file would write it
    listed: int  # how many configs the kernel lists
    compile_seconds: float = 0
    reason: str | None = None  # why it is proposed; None if the kernel lists it
    base: str | None = None  # a proposal is this listed config with `changes`
    changes: dict[str, int] = Field(default_factory=dict)


class Binary(Record):
    """A kernel compiled for one launch and one config."""

    config: str = ""
    result: Result = Result()
    ends_tuning: bool = False  # its error is not one that an autotuner steps over
    fingerprint: str = ""  # of the machine code and the launch
    registers: int = 0
    stack_bytes: int = 0  # a thread's local memory, which is where registers spill to
    shared_bytes: int = 0
    blocks_per_sm: int = 0
    occupancy: float = 0  # the share of an SM's threads that this grid keeps resident
    grid: list[int] = Field(default_factory=list)
    threads: int = 0
    entry: str = ""
    code: Blob | None = None
    parameters: list[Parameter] = Field(default_factory=list)
    scratch_bytes: int = 0
    unplayable: str | None = None  # why it cannot be launched without Triton
    stages: dict[str, Blob] = Field(default_factory=dict)  # each compiler stage's text, through zlib
    tuning: Tuning | None = None


class Launch(Record):
    """One case: a distinct launch of a kernel, with a binary for each of its autotune configs."""

    case: str
    kernel: str
    step: int  # its place on the tape
    inputs: str  # equal where two launches can share their arguments
    binaries: list[Binary]
    live: str | None = None  # its contender, if it ran through Triton's own launcher

    @property
    def usable(self) -> list[Binary]:
        return [binary for binary in self.binaries if binary.result.passed]

    @property
    def result(self) -> Result:
        """An autotuner steps over configs that do not fit, but any other error ends it."""
        fatal = [each.result for each in self.binaries if each.ends_tuning or each.result.outcome == "crash"]
        return fatal[0] if fatal else Result() if self.usable else self.binaries[0].result

    @property
    def unplayable(self) -> str | None:
        """Why it cannot be launched without Triton."""
        return next((binary.unplayable for binary in self.usable if binary.unplayable), None)

    @property
    def fingerprint(self) -> str:
        return digest(self.inputs, [binary.fingerprint for binary in self.usable])


class Check(Record):
    """Where a case's results and its reference's lie on the tape, for a GPU to compare them."""

    case: str
    launches: list[str]
    got: list[dict[str, Any]]
    want: list[dict[str, Any]]
    step: int
    tolerance: float | None = None


class Ptxas(Record):
    path: str  # relative to the triton package where it is bundled
    version: str
    flags: list[str] = Field(default_factory=list)


class Recording(Record):
    result: Result  # of the script itself: whether it ran to its end
    launches: list[Launch] = Field(default_factory=list)
    checks: list[Check] = Field(default_factory=list)
    tape: Blob | None = None
    notes: list[str] = Field(default_factory=list)
    ptxas: Ptxas | None = None

    def launch(self, case: str) -> Launch | None:
        return next((launch for launch in self.launches if launch.case == case), None)

    def check_id(self, check: Check) -> str:
        """Equal for revisions that run the same machine code for this case."""
        return digest(
            check.case, [launch.fingerprint for launch in self.launches if launch.case in check.launches]
        )


class Checked(Record):
    where: Literal["gpu", "interpreter"]
    result: Result  # of loading the file
    cases: dict[str, Result] = Field(default_factory=dict)


class Device(Record):
    name: str
    target: str
    multiprocessors: int
    l2_bytes: int
    driver: str


class Subject(Record):
    """What `--kernel` names."""

    name: str  # as it was typed
    path: str
    content: str  # a hash
    has_cases: bool
    arguments: list[str] = Field(default_factory=list)
