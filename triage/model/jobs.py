"""What a worker is started to do. `worker.jobs` has the function that does each.

A job is pickled for another Python, so it holds only dataclasses and plain values: paths are strings.
"""

from dataclasses import dataclass, field
from typing import ClassVar

from triage.model.devices import Device
from triage.model.kernels import Tuning
from triage.model.messages import Finished, Message, NeedsGraphs, Recorded
from triage.model.results import Result
from triage.model.subjects import IrKernel, Subject
from triage.model.sweeps import BenchmarkSpec, Sizes, SweepStage
from triage.model.targets import Target
from triage.model.timings import ReplayPlan
from triage.model.variants import Compiling


@dataclass(frozen=True, kw_only=True)
class Job:
    restarts: ClassVar[bool] = True  # other steps may follow the one that ends its process
    outlives_timeouts: ClassVar[bool] = False  # a step that hangs is stepped over, like one that crashes
    resumes: ClassVar[bool] = False  # it skips what it has sent, so the limits are those of one step
    ends_with: ClassVar[tuple[type[Message], ...]] = ()  # without one of these it was cut short
    imports_torch: ClassVar[bool] = False  # so without a GPU, it is quicker in a fork of a process that has


@dataclass(frozen=True, kw_only=True)
class Start:
    """All that a worker's process begins with."""

    job: Job
    interactive: bool  # requests follow on stdin
    crashed: dict[str, Result]  # the steps that ended its earlier processes
    sent: list[Message]  # what those processes had reported
    match: str | None = None  # --match, which must see a failure's output before it is cut
    test_seconds: float | None = None  # the time limit of each of a suite's tests


@dataclass(frozen=True, kw_only=True)
class FindDevice(Job):
    """Sends `FoundDevice` if there is a GPU."""


@dataclass(frozen=True, kw_only=True)
class Graphs:
    """The code of a subject's `torch.compile`, which all revisions of one call share."""

    folder: str
    shortfall: str | None = None  # why some graphs may be missing, as a clause


@dataclass(frozen=True, kw_only=True)
class Cut:
    """A recording that is to end where an earlier one ran out of time."""

    steps: list[str]  # the compiles that had ended
    result: Result


@dataclass(frozen=True, kw_only=True)
class RecordJob(Job):
    """Runs a subject without a GPU, and compiles what it launches. Sends `Recorded`, or `NeedsGraphs`."""

    ends_with: ClassVar[tuple[type[Message], ...]] = (Recorded, NeedsGraphs)
    imports_torch: ClassVar[bool] = True

    subject: Subject
    target: Target
    autotune: int | None  # how many configs of an autotuned kernel to compile
    compiling: Compiling | None
    graphs: Graphs | None = None
    cut: Cut | None = None
    # These do not change the recording:
    blobs: str = ""  # where its blobs go
    compiles: str = ""  # where this build's compiles are kept
    earlier_blobs: str = ""  # where the tape of a `Recompile` is
    assemblies: str = ""  # where ptxas's outputs are kept, for all builds
    processes: int = 1  # the most that may compile at a time. `Channel.cores` says how many now.
    may_go_ahead: bool = True  # see `WentAhead`


@dataclass(frozen=True, kw_only=True)
class IrJob(RecordJob):
    """Compiles IR. Sends a `Recompiled` for each kernel, and then a `Recorded` that leaves them out."""

    outlives_timeouts: ClassVar[bool] = True
    resumes: ClassVar[bool] = True
    imports_torch: ClassVar[bool] = False

    kernels: dict[int, IrKernel]  # by their place in the subject
    texts: str  # a folder with the text of each, named by that place
    targets: dict[str, Target]  # those that the kernels name


@dataclass(frozen=True, kw_only=True)
class ComponentJob(Job):
    """Runs single components of the compiler, without torch. After `Compiler` it takes `RunComponent`."""

    target: Target
    blobs: str  # of inputs and outputs


@dataclass(frozen=True, kw_only=True)
class ServeJob(Job):
    """Imports `modules` once, and then does other jobs. It answers each request with `Ready`."""

    modules: list[str]
    forks: bool  # each job gets a fork, and they run side by side. A GPU's context does not survive one.


@dataclass(frozen=True, kw_only=True)
class TypesJob(Job):
    """Takes a script's first launch through Triton's front end alone. Sends `FoundTypes`."""

    record: RecordJob


@dataclass(frozen=True, kw_only=True)
class FailingPassJob(Job):
    """Compiles a script whose launch fails. Leaves MLIR's dumps in `folder` if it fails in a pass."""

    restarts: ClassVar[bool] = False

    record: RecordJob
    folder: str


@dataclass(frozen=True, kw_only=True)
class HazardsJob(Job):
    """Runs a script with CPU tensors in the interpreter. Sends `FoundHazards`, or else `Finished`."""

    path: str
    is_thorough: bool  # otherwise it checks only the bounds, and only in some programs of a large grid


@dataclass(frozen=True, kw_only=True)
class CheckJob(Job):
    """Runs each case beside its reference, or each test. Sends a `CaseChecked` for each, then `Finished`."""

    ends_with: ClassVar[tuple[type[Message], ...]] = (Finished,)
    imports_torch: ClassVar[bool] = True

    subject: Subject
    device: Device | None  # None for the interpreter
    autotune: int | None


@dataclass(frozen=True, kw_only=True)
class ReplayJob(Job):
    """Times and checks binaries without Triton. Sends `Refused`, or `Hello`, `Timed` and `CaseChecked`."""

    plan: ReplayPlan
    device: Device
    blobs: str


@dataclass(frozen=True, kw_only=True)
class LiveSetup:
    """What each job needs that launches kernels through Triton."""

    device: Device
    flush_bytes: int | None
    autotune: int | None
    turns: str | None = None  # the lock of the workers that share the device


@dataclass(frozen=True, kw_only=True)
class LiveJob(Job):
    """Runs a subject on the GPU. After `Hello` it stops at each new launch with `Holding`, to be timed."""

    setup: LiveSetup
    subject: Subject
    cases: list[str] | None  # None means all
    crashing: dict[str, Result] = field(default_factory=dict)  # a suite's tests that would end it
    follows_checks: bool = False  # to learn which cases reach one


@dataclass(frozen=True, kw_only=True)
class LiveTuneJob(Job):
    """Runs a subject on the GPU, and tries every config of each launch. Sends a `Timed` for each."""

    outlives_timeouts: ClassVar[bool] = True

    setup: LiveSetup
    subject: Subject
    cases: list[str]  # the words of --case; none means all
    rounds: int
    seconds: float
    proposals: dict[str, list[Tuning]] = field(default_factory=dict)  # by case
    dropped: dict[str, dict[str, Result]] = field(default_factory=dict)  # by case and config: not to be tried


@dataclass(frozen=True, kw_only=True)
class ProviderJob(Job):
    """One provider of `triage compare`. After `Hello` it prepares and times the cases that are requested."""

    setup: LiveSetup
    subject: Subject
    runs_reference: bool  # in place of the Triton kernel
    compile_mode: str | None  # of torch.compile
    moving_inputs: bool


@dataclass(frozen=True, kw_only=True)
class SweepSetup:
    """What each job needs that takes a suite's Triton kernel through one stage."""

    stage: SweepStage
    device: Device | None  # of the stage `gpu`
    target: Target  # what the other stages pose as
    autotune: int | None  # how many usable configs to try
    compiles: str  # where this build's compiles are kept


@dataclass(frozen=True, kw_only=True)
class SweepBenchmarkJob(Job):
    """Experiments on an npbench kernel. Sends `Swept` after each, and `FirstLaunch`."""

    imports_torch: ClassVar[bool] = True
    restarts: ClassVar[bool] = False

    setup: SweepSetup
    benchmark: BenchmarkSpec
    small: Sizes  # the user's choice for the interpreter, if any


@dataclass(frozen=True, kw_only=True)
class SweepCasesJob(Job):
    """Experiments on each case of a kernel file. Sends `ListedCases`, `Swept` and `FirstLaunch`."""

    imports_torch: ClassVar[bool] = True
    outlives_timeouts: ClassVar[bool] = True

    setup: SweepSetup
    file: str
    left_out: list[str]  # cases


@dataclass(frozen=True, kw_only=True)
class SweepJaxJob(Job):
    """Runs one of npbench's JAX kernels against its reference. Sends `Swept`."""

    restarts: ClassVar[bool] = False

    benchmark: BenchmarkSpec
    x64: bool
