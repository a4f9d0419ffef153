"""What a bisect was asked to do. It names the run, and is saved with it, less its secrets."""

import shlex
from typing import Literal

from pydantic import Field

from triage.model.kernels import Launch
from triage.model.stored import Record
from triage.model.subjects import Subject
from triage.redaction.commands import Hider, shown_command

DEFAULT_TIMEOUT = 600
DEFAULT_DISTRIBUTION = "triton"

Probe = Literal["correctness", "codegen", "perf"]
PROBES: tuple[Probe, ...] = ("correctness", "codegen", "perf")


class EnvironmentInfo(Record):
    python: str
    python_version: str
    torch: str | None = None
    requirements: list[str] = Field(default_factory=list)
    variables: list[str] = Field(default_factory=list)
    gpu: str | None = None
    distribution: str = DEFAULT_DISTRIBUTION  # whose releases the revisions are


class Metric(Record):
    """The script prints a number, which is compared in place of its exit status."""

    better: Literal["lower", "higher"]
    pattern: str | None = None


class ProbeSpec(Record):
    """What is probed and how it is judged, whichever revisions it is put to."""

    subject: Subject | None = None  # --kernel
    command: list[str] = Field(default_factory=list)  # --script, or a command
    typed: list[str]  # the subject or command as it was given
    probes: list[Probe] = Field(default_factory=list)  # those asked for; none means all
    target: str
    own_targets: bool = False  # IR keeps the targets that it names, and `target` is the commonest
    threshold: float
    budget: float
    timeout: float
    flush: int | None = None
    autotune: int | None = None
    match: str | None = None
    time_all: bool = False
    live: bool = False
    exact: bool = False
    repeat: int = 1  # runs of a script under each revision
    environment: EnvironmentInfo

    @property
    def name(self) -> str:
        if self.subject:
            return self.subject.name
        return shlex.join(Hider().typed(self.typed)[1:])

    @property
    def is_ir(self) -> bool:
        return self.subject is not None and self.subject.is_ir

    def wants(self, probe: Probe) -> bool:
        return self.subject is not None and (not self.probes or probe in self.probes)

    def compares_outputs(self, launch: Launch) -> bool:
        """Whether the launch must be replayed even if speed is of no interest.

        A kernel file's own check runs one config, and allows for rounding.
        """
        if self.exact:
            return True
        if not self.subject or not self.wants("correctness"):
            return False
        return not self.subject.has_references or len(launch.usable) > 1

    def command_line(self, *revisions: str, command: str = "bisect") -> str:
        """The command that repeats the run, given the flags that name its revisions."""
        flags = [f"--probe={probe}" for probe in self.probes]
        if self.subject and not self.own_targets:
            flags.append(f"--target={self.target}")
        if self.subject:
            flags.append(f"--threshold={self.threshold:g}")
        optional = {"flush": self.flush, "autotune": self.autotune, "match": self.match}
        flags += [f"--{name}={value}" for name, value in optional.items() if value is not None]
        if self.timeout != DEFAULT_TIMEOUT:
            flags.append(f"--timeout={self.timeout:g}")
        switches = {"--time-all": self.time_all, "--exact": self.exact, "--live": self.live}
        flags += [flag for flag, is_on in switches.items() if is_on]
        if self.repeat > 1:
            flags.append(f"--repeat={self.repeat}")
        flags += [f"--with={requirement}" for requirement in self.environment.requirements]
        flags += [f"--env={variable}" for variable in self.environment.variables]
        if self.environment.distribution != DEFAULT_DISTRIBUTION:
            flags.append(f"--distribution={self.environment.distribution}")
        split = self.typed.index("--") if "--" in self.typed else len(self.typed)
        return shown_command(
            ["triage", command, *self.typed[:split], *revisions, *flags, *self.typed[split:]]
        )

    def explain_command(self, *words: str) -> str:
        """The `triage explain` of the same subject."""
        return self.for_two_revisions().command_line(*words, command="explain")

    def for_two_revisions(self) -> "ProbeSpec":
        """Without the flags that only a bisect has."""
        reset: dict[str, object] = {
            "probes": [],
            "match": None,
            "time_all": False,
            "live": False,
            "repeat": 1,
        }
        return self.model_copy(update=reset)


class ScanRequest(Record):
    spec: ProbeSpec
    revisions: list[str]  # those to test, oldest first
    passed_over: list[str] = Field(default_factory=list)  # releases between them that the default leaves out
    # A hash of each revision that can change under its name:
    wheels: dict[str, str] = Field(default_factory=dict)


class PairRequest(Record):
    """What is asked of GOOD and BAD alone."""

    spec: ProbeSpec
    good: str
    bad: str
    builds: list[str]  # their keys: a wheel file or `installed` may change under its name
    cases: list[str] = Field(default_factory=list)  # --case
