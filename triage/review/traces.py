"""What tracing records: one `Trace` for a function of the host, and a `Launch` for each kernel it starts."""

from dataclasses import dataclass, field
from functools import cached_property

from triage.review.findings import Confidence
from triage.review.values import Function, Site, Value

ATOMICS = tuple(f"atomic_{name}" for name in ("add", "max", "min", "and", "or", "xor", "xchg", "cas"))


@dataclass(frozen=True)
class RuleMatch:
    """A rule's finding, before it has a place in the suite."""

    rule: str
    site: Site
    confidence: Confidence
    reason: str
    about: tuple[str, ...] = ()  # as in `Finding`


@dataclass
class Body:
    values: list[Value] = field(default_factory=list)  # in the order of execution
    assertions: list[Value] = field(default_factory=list)

    @cached_property
    def users(self) -> dict[Value, list[Value]]:
        users: dict[Value, list[Value]] = {}
        for value in self.values:
            for item in (*value.inputs, value.update) if value.update else value.inputs:
                users.setdefault(item, []).append(value)
        return users

    @cached_property
    def _calls(self) -> dict[str, list[Value]]:
        calls: dict[str, list[Value]] = {}
        for value in self.values:
            if value.op == "call" and value.args:
                calls.setdefault(value.data, []).append(value)
        return calls

    def calls(self, *names: str) -> list[Value]:
        found: list[Value] = []
        for name in names:
            found += self._calls.get(name, ())
        return sorted(found, key=lambda call: call.order)


@dataclass(kw_only=True)
class Launch(Body):
    kernel: Function
    parameters: dict[str, Value]
    options: dict[str, Value]  # such as num_warps
    grid: Value | None
    host: "Trace"

    @property
    def accesses(self) -> list[Value]:
        return self.calls("load", "store", *ATOMICS)


@dataclass
class Trace(Body):
    parameters: list[Value] = field(default_factory=list)
    globals: dict[object, Value] = field(default_factory=dict)  # all that it and its kernels name
    launches: list[Launch] = field(default_factory=list)
    kept: list[Value] = field(default_factory=list)  # returned, or stored where the trace cannot follow
    tests: list[Value] = field(default_factory=list)  # those that Python turns into a bool
    updates: list[Value] = field(default_factory=list)  # the results of `argument += ...`
    item_writes: list[Value] = field(default_factory=list)  # the `x[i]` of `x[i] = ...`
    discarded: list[Value] = field(default_factory=list)  # expressions that stand as statements
