"""What a run stores of its probes and timings."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from triage.model.devices import Device
from triage.model.kernels import Recording
from triage.model.results import Result, TritonWarning
from triage.model.stored import Record, Versioned
from triage.model.timings import Timing


class Checked(Record):
    """A subject's cases against their references."""

    where: Literal["gpu", "interpreter"]
    result: Result  # of loading the file
    cases: dict[str, Result] = Field(default_factory=dict)


class Observation(Record):
    """What a subject or a command did under one variant, or why that is unknown."""

    variant: str  # its name
    build: str | None = None  # the key of the build that it was made with
    unavailable: Result | None = None  # why there is no build
    runs: list[Result] = Field(default_factory=list)  # of a command
    again: Result | None = None  # the command once more, since a change rests on it
    recording: Recording | None = None
    checked: Checked | None = None
    call: str | None = None  # of triage, that saved it
    basis: str | None = None  # see `measure.reuse`

    @property
    def warnings(self) -> list[TritonWarning]:
        """Those that Triton gave, each once."""
        results = [self.recording.result] if self.recording else self.runs
        return list(dict.fromkeys(warning for result in results for warning in result.warnings))

    @property
    def script(self) -> Result | None:
        """How the command and its tests ended. Of several runs, the first that did not pass counts."""
        if not self.runs:
            return None
        tests: dict[str, Result] = {}
        for run in self.runs:
            tests |= {name: each for name, each in run.tests.items() if tests.get(name, Result()).passed}
        return replace(next((run for run in self.runs if not run.passed), Result()), tests=tests)

    @property
    def ending(self) -> Result | None:
        """How the command or the subject ended. What a GPU says of a test outweighs the stand-in."""
        if not self.recording:
            return self.script
        ending = self.recording.result
        return replace(ending, tests=ending.tests | self.checked.result.tests) if self.checked else ending


class Results(Versioned):
    """One visit to a GPU."""

    run: str
    made: str
    device: Device
    torch: str
    flush_bytes: int
    timings: list[Timing]
    checks: dict[str, Result]
    live: dict[str, Recording] = Field(default_factory=dict)  # by variant: what ran, if it was timed live
    inputs: dict[str, str] = Field(default_factory=dict)  # see `measure.inputs`
    call: str | None = None  # of triage, which a live timing does not outlast


class Sampled(Record):
    """The numbers that a script printed, by build, round by round."""

    order: int
    samples: dict[str, list[float]]
    unit: str | None = None
