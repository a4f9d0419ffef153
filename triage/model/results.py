"""How a probe, a compile or a check ended."""

from dataclasses import dataclass, field, replace
from typing import Literal

from triage.excerpts import excerpt
from triage.redaction.echoes import hide_in_failure, matched_in
from triage.signatures import FRONT_END, Category, categorize, failing_pass, failing_stage, lacks_gpu, located

Outcome = Literal["pass", "fail", "crash", "timeout", "untestable"]
Place = tuple[str, int]
"""A file, and a line of it."""


@dataclass(frozen=True, kw_only=True)
class ApiFault:
    """The use of an API that a revision does not have, or has with other parameters."""

    name: str
    is_removed: bool
    file: str
    line: int
    module: str  # the file, from its top package on

    def described(self, *, was_there: bool = True) -> str:
        """Such as "removed API tl.advance at lib/ops.py:9". Without `was_there`, it is yet to come."""
        gone = "removed" if was_there else "missing"
        return f"{gone if self.is_removed else 'changed'} API {self.name} at {self.module}:{self.line}"


@dataclass(frozen=True, kw_only=True)
class TritonWarning:
    """What Triton warned of, and the user's line that led to it."""

    message: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, kw_only=True)
class Death:
    """Where a compile ended, as found afterwards."""

    stage: str
    compiler_pass: str | None
    kernel: str | None  # its file and line
    frames: str  # that led to the compile


@dataclass(frozen=True, kw_only=True)
class Result:
    outcome: Outcome = "pass"
    signature: str | None = None  # one line for people; code decides by `outcome` and `category`
    detail: str | None = None
    category: Category | None = None
    matched: str | None = None  # the `--match` that its text fitted before it was cut, or a secret hidden
    api: ApiFault | None = None  # the cause of a failure, if that is it
    stage: str | None = None  # the function of Triton's in which a compile ended, such as `make_llir`
    compiler_pass: str | None = None  # the MLIR pass that died there, which may be only the victim
    warnings: list[TritonWarning] = field(default_factory=list, compare=False)  # of a whole command or job
    # Of a suite, or of a command whose runner reports each test, by the test's id:
    tests: "dict[str, Result]" = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        """Secrets go at once, so that a result equals itself when it has been saved and loaded."""
        for name, text in hide_in_failure(self.signature, self.detail).items():
            object.__setattr__(self, name, text)

    @property
    def passed(self) -> bool:
        return self.outcome == "pass"

    @property
    def failed(self) -> bool:
        return self.outcome in ("fail", "crash", "timeout")

    @property
    def lacks_gpu(self) -> bool:
        return lacks_gpu(self.signature)

    @property
    def is_only_compiled(self) -> bool:
        """A test that got no error, and whose assertions on a kernel's results were not run."""
        return self.category in ("only-compiled", "awaits-replay")

    @property
    def word(self) -> str:
        """The outcome, as a report calls it."""
        return "compiled" if self.is_only_compiled else self.outcome

    @property
    def shown(self) -> str:
        return f"{self.outcome} ({self.signature})" if self.signature else self.outcome

    def cause(self, *, was_there: bool = True) -> str:
        """The signature, after the API that is behind it, or before the place where the compiler died."""
        if self.api:
            return f"{self.api.described(was_there=was_there)} ({self.signature})"
        place = self.compiler_pass or self.stage
        if place and place != FRONT_END and place not in str(self.signature):
            return f"{self.signature} in {place}"
        return str(self.signature)

    def after(self, death: Death) -> "Result":
        """With what the compiler did not say itself. Its outcome stays."""
        where = f"the pass {death.compiler_pass} of {death.stage}" if death.compiler_pass else death.stage
        lines = [self.detail or "", f"{death.kernel or '<kernel>'}: note: the compile ends in {where}"]
        if self.outcome == "crash":
            lines += ["Stack (most recent call last):", death.frames]
        return replace(
            self,
            signature=located(str(self.signature), death.compiler_pass, death.stage),
            detail=excerpt("\n".join(lines)),
            stage=death.stage,
            compiler_pass=death.compiler_pass,
            matched=self.matched or matched_in(str(self.signature)),
        )

    def of_test(self, test: str) -> "Result | None":
        """A file has a result of its own only if it could not be collected. Otherwise that passed."""
        if test in self.tests:
            return self.tests[test]
        inside = f"{test}::", f"{test}/"
        if "::" not in test and any(name.startswith(inside) for name in self.tests):
            return Result()
        return None

    def as_json(self) -> dict[str, str | None]:
        return {"outcome": self.word, "signature": self.signature}

    def place_json(self) -> dict[str, str | None]:
        """Empty unless it ended inside the compiler."""
        return {"stage": self.stage, "pass": self.compiler_pass} if self.stage or self.compiler_pass else {}


def untestable(reason: object, category: Category | None = None) -> Result:
    return Result(outcome="untestable", signature=str(reason), category=category)


def failure(outcome: Outcome, signature: str, output: str) -> Result:
    """The result of an error. A GPU that is out of memory says nothing about the revision."""
    category, detail = categorize(signature), excerpt(output)
    if category == "gpu-memory":
        reason = "the GPU has too little free memory"
        return Result(outcome="untestable", signature=reason, detail=detail, category=category)
    is_raised = outcome == "fail"  # a crash has no traceback of its own
    return Result(
        outcome=outcome,
        signature=signature,
        detail=detail,
        category=category,
        matched=matched_in(output),
        stage=failing_stage(output) if is_raised else None,
        compiler_pass=failing_pass(output) if is_raised else None,
    )
