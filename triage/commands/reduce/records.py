"""What a reduction stores."""

from pydantic import Field

from triage.analysis.cause.judging import Symptom
from triage.analysis.reduction.remains import Remains
from triage.model.kernels import Gap
from triage.model.spec import PairRequest
from triage.model.stored import Record

KIND = "reduce"


class ReduceRequest(PairRequest):
    """A reduction is asked nothing more."""


class Reduction(Record):
    """The best so far."""

    case: str
    symptom: Symptom
    summary: str  # what the best shows
    start: str  # a hash of the program that it began with
    program: str
    lines_before: int
    lines: int
    remains: Remains
    out: str
    trials: int = 0
    is_finished: bool = False  # no single edit keeps the symptom
    test: str | None = None  # its file
    failing_pass: str | None = None
    printed: dict[str, str] = Field(default_factory=dict)  # by revision, when the script ran by itself
    gaps: list[Gap] = Field(default_factory=list)  # one that is not minor leaves the script in doubt
