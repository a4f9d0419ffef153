"""What a worker reports, and what an interactive one is asked.

A message travels as JSON, which the parent validates. A request is pickled, like a job.
"""

from dataclasses import dataclass, field

from triage.model.components import Component, Knob, LlvmCall, Option
from triage.model.devices import Device
from triage.model.kernels import Binary, Blob, Gap, Launch, Origin, Recording
from triage.model.reductions import Hazard, ValueType
from triage.model.results import Result
from triage.model.sweeps import Location, StageRecord
from triage.model.timings import Clock, Timing

ConfigTimes = dict[str, float]
"""The microseconds of each autotune config."""


@dataclass(frozen=True, kw_only=True)
class Message:
    """Its type is known by the name of its class, which must derive from this one directly."""


@dataclass(frozen=True, kw_only=True)
class Step(Message):
    """Work begins that may kill the process. Without a name, it has ended."""

    name: str | None


@dataclass(frozen=True, kw_only=True)
class CompileEnded(Message):
    """Well or not. A restarted worker sends it again for the same step."""

    step: str
    seconds: float  # since the worker started
    waiting: int  # other compiles that it knows of, and has not ended


@dataclass(frozen=True, kw_only=True)
class WentAhead(Message):
    """The subject goes on without waiting for its compiles. So this process only fills the caches."""


@dataclass(frozen=True, kw_only=True)
class GaveUp(Message):
    """A step has left the process unusable, as a fault on the GPU does."""

    step: str
    result: Result


@dataclass(frozen=True, kw_only=True)
class Finished(Message):
    """How the subject itself ended."""

    result: Result
    checked: list[str] = field(default_factory=list)  # the cases that reached one of its own checks
    gaps: list[Gap] = field(default_factory=list)  # the cases that could not be held
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class FoundDevice(Message):
    device: Device


@dataclass(frozen=True, kw_only=True)
class Recorded(Message):
    recording: Recording


@dataclass(frozen=True, kw_only=True)
class NeedsGraphs(Message):
    """The subject uses `torch.compile`, whose code has yet to be generated."""


@dataclass(frozen=True, kw_only=True)
class Recompiled(Message):
    """Sent ahead of `Recorded`, so that it counts even if a later case hangs."""

    launch: Launch


@dataclass(frozen=True, kw_only=True)
class Compiler(Message):
    """A worker is ready to run components."""

    options: list[str]  # the names of the compile options that it takes
    stages: list[str]
    backend: str  # the source of the module that sets its pipeline up


@dataclass(frozen=True, kw_only=True)
class ComponentRan(Message):
    result: Result
    output: Blob | None = None
    llvm_passes: list[str] = field(default_factory=list)  # in order, if `-opt-bisect-limit` was set
    llvm_call: LlvmCall | None = None
    # What lowering has settled:
    shared_bytes: int = 0
    warps: int = 0
    scratch_bytes: int = 0  # of one block


@dataclass(frozen=True, kw_only=True)
class CaseChecked(Message):
    name: str
    result: Result


@dataclass(frozen=True, kw_only=True)
class Hello(Message):
    """A worker is ready to time."""

    flush_bytes: int
    python: str
    torch: str
    triton: str | None = None
    backward: dict[str, bool] = field(default_factory=dict)  # a provider's cases, and which have that pass


@dataclass(frozen=True, kw_only=True)
class Refused(Message):
    """This machine cannot do the job at all."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class Timed(Message):
    timing: Timing
    launch: Launch | None = None  # if it ran live


@dataclass(frozen=True, kw_only=True)
class Launching(Message):
    """A new case is about to be launched for the first time."""

    case: str
    kernel: str
    origin: Origin | None = None


@dataclass(frozen=True, kw_only=True)
class Holding(Message):
    """It stands at this case's launch, and takes `Measure` requests until `GoOn`."""

    case: str
    kernel: str
    binary: Binary
    configs: ConfigTimes


@dataclass(frozen=True, kw_only=True)
class Measured(Message):
    microseconds: dict[Clock, float]
    waits: bool  # the call waits for the device, so its device time holds some of the host's


@dataclass(frozen=True, kw_only=True)
class PreparedPass:
    """One pass of a case under one provider. It can be timed if its result is a pass."""

    result: Result
    compile_seconds: float | None = None
    moved_bytes: int | None = None  # the least that must be read and written
    peak_bytes: int | None = None
    copied_bytes: int = 0  # into a CUDA graph's own buffers, on each call


@dataclass(frozen=True, kw_only=True)
class Prepared(Message):
    passes: dict[str, PreparedPass]
    inputs: str = ""
    configs: dict[str, ConfigTimes] = field(default_factory=dict)  # by autotuned kernel


@dataclass(frozen=True, kw_only=True)
class ListedCases(Message):
    """A sweep has loaded a kernel file, and will run these."""

    names: list[str]


@dataclass(frozen=True, kw_only=True)
class Swept(Message):
    """All that a sweep has seen of a case so far. It replaces the last message about that case."""

    record: StageRecord


@dataclass(frozen=True, kw_only=True)
class FirstLaunch(Message):
    """A sweep is about to launch a config, which compiles it. Without a `kernel`, that launch has ended."""

    case: str
    kernel: Location | None


@dataclass(frozen=True, kw_only=True)
class FoundTypes(Message):
    types: dict[str, ValueType]  # by `reductions.place`


@dataclass(frozen=True, kw_only=True)
class FoundHazards(Message):
    hazards: list[Hazard]  # the first of each kind


@dataclass(frozen=True, kw_only=True)
class Ready(Message):
    """A server takes its next request."""

    # Only the first says these:
    packages: list[str] = field(default_factory=list)  # that it has imported
    has_threads: bool = False  # a fork would lack them


@dataclass(frozen=True, kw_only=True)
class Serve:
    """Do the job in `folder`, as a worker that is started on it would."""

    folder: str
    variables: dict[str, str]
    cwd: str | None  # None for the one that the server was started in
    seconds: float
    memory_bytes: int  # 0 means no limit


@dataclass(frozen=True, kw_only=True)
class GoOn:
    """Run on to the next launch."""


@dataclass(frozen=True, kw_only=True)
class Measure:
    """Take one sample by each clock. The answer is `Measured`."""

    clocks: list[Clock]
    work: str = ""  # a provider's pass, or `COPY`
    flush_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class PrepareCase:
    """Compile and check a case's passes. The answer is `Prepared`."""

    case: str
    passes: list[str]


@dataclass(frozen=True, kw_only=True)
class PrepareCopy:
    """Make the work `COPY`, which moves this many bytes. The answer is `Prepared`."""

    moved_bytes: int


@dataclass(frozen=True, kw_only=True)
class RunComponent:
    """The answer is `ComponentRan`."""

    component: Component
    text: Blob
    own_ttgir: Blob | None  # of the same kernel, which may decide how this revision sets its optimiser up
    options: dict[str, Option]
    knob: Knob | None
    seconds: int  # the time limit
    dumps: bool = False  # the output is to be the IR before each MLIR pass


COPY = "copy"
Request = GoOn | Measure | PrepareCase | PrepareCopy | RunComponent | Serve
