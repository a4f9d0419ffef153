"""What a tuning was asked to do."""

import shlex

from pydantic import Field

from triage.runs import Record
from triage.scan.request import Question

KIND = "tune"
RECORDING = "recording"  # the kind and the key of the observation that holds the compiled configs
CAP_COSTS = "cap-costs"


class CapCosts(Record):
    """By case: the best time within the cap over the best of all, from an earlier run without a cap."""

    ratios: dict[str, float] = Field(default_factory=dict)


class TuneRequest(Record):
    question: Question
    revision: str
    build: str  # changes with the revision's content
    triton: str | None = None  # the version of `installed`
    cases: list[str] = Field(default_factory=list)
    proposing: bool = True

    @property
    def command(self) -> str:
        flags = [f"--case={text}" for text in self.cases] + ([] if self.proposing else ["--no-propose"])
        words = shlex.split(self.question.command_line(f"--revision={self.revision}", *flags))
        return shlex.join(["triage", KIND, *words[2:]])


def check_id(case: str, config: str) -> str:
    return f"{case} with {config}"
