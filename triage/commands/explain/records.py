"""What an explanation stores. Its verdict follows from these and from the run's timings."""

from pydantic import Field

from triage.model.kernels import Blob, Check, Gap, Ptxas
from triage.model.results import TritonWarning
from triage.model.spec import PairRequest
from triage.model.stored import Record
from triage.model.studies import Side, Study

KIND = "explain"
_CLEAR_LEAD = 1.2


class ExplainRequest(PairRequest):
    repo: str | None = None


class Likely(Record):
    sha: str
    title: str
    pr: int | None = None
    share: float  # of the weight of the whole range
    reason: str


class Ranking(Record):
    case: str
    commits: int
    top: list[Likely]
    llvm_bumps: list[Likely] = Field(default_factory=list)  # all of the range, if the cause is in LLVM

    @property
    def likeliest(self) -> Likely | None:
        """None unless one commit is clearly ahead of the next."""
        first, *others = self.top
        if others and first.share < others[0].share * _CLEAR_LEAD:
            return None
        return first


class Explanation(Record):
    studies: list[Study]
    tapes: dict[Side, Blob]
    ptxas: dict[Side, Ptxas]
    checks: dict[Side, list[Check]] = Field(default_factory=dict)  # all that are on each tape
    old_ptxas_file: str | None = None  # where this machine has the good side's
    rankings: list[Ranking] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    gaps: list[Gap] = Field(default_factory=list)
    warnings: dict[Side, list[TritonWarning]] = Field(default_factory=dict)
    script_failure: str | None = None  # of the script itself, if only the bad side has one
    unreached: list[str] = Field(default_factory=list)  # the good side's cases that the bad never launched
