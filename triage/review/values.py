"""The graph that tracing builds: each value of the program, and the values that it was made from."""

import ast
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from triage.review.sources import Module
from triage.wording import cut

Result = TypeVar("Result")
_serial = itertools.count()


class Site(NamedTuple):
    module: Module
    node: ast.AST

    @property
    def line(self) -> int:
        return getattr(self.node, "lineno", 1)


class Value:
    """One value. `op` says how it was made:

    const, global  `data` is the constant, or a dotted path such as triton.language.float32
    param          `data` is the name; for a launched kernel, `args` holds what the host passed
    call           `data` is the function's last name; a method's receiver is the first of `args`
    Add, Lt, ...   the operator, named as in `ast`
    attr, index    `args[0].data`, and `args[0][args[1]]`
    either         `args[0]` or `args[1]`, by a branch
    counter        a loop's variable; `args` are the range's start, stop and step
    carried        a variable at the top of a loop: first `args[0]`, then `update`
    after          that variable after the loop; `args` are the carried value and its update
    traced         `args[0]` as JAX traces it
    tuple, function, unknown
    """

    # A suite makes tens of thousands, so what few of them need stays on the class until it is set.
    keywords: Mapping[str, "Value"] = MappingProxyType({})
    path = ""  # of a called function; empty for a method
    update: "Value | None" = None
    unique = False  # equal to no other value, however alike they are written

    def __init__(
        self,
        op: str,
        module: Module,
        node: ast.AST,
        args: tuple["Value", ...],
        data: Any,
        guards: tuple["Value", ...],
    ) -> None:
        """`guards` are the conditions of the branches around it."""
        self.op, self.args, self.data, self.guards = op, args, data, guards
        self._module, self._node = module, node
        self.order = next(_serial)
        self.memo: dict[object, Any] = {}

    @property
    def site(self) -> Site:
        return Site(self._module, self._node)

    @functools.cached_property
    def key(self) -> int:
        """Values with equal keys are equal, however often and wherever they are written."""
        if self.unique or self.op in ("unknown", "starred", "param", "function", "counter", "carried"):
            return self.order
        return hash((self.op, repr(self.data), *[item.key for item in self.inputs]))

    @property
    def inputs(self) -> tuple["Value", ...]:
        return (*self.args, *self.keywords.values()) if self.keywords else self.args

    @property
    def text(self) -> str:
        """The source that made it, shortened."""
        text = self.data if self.op == "param" else ast.unparse(self.site.node).partition("\n")[0]
        return cut(text, 60, "...")

    def calls(self, *names: str) -> bool:
        return self.op == "call" and self.data in names

    def argument(self, position: int, keyword: str) -> "Value | None":
        """A call's argument; None where it is absent or written as None."""
        given = self.args[position] if position < len(self.args) else self.keywords.get(keyword)
        return None if given is None or (given.op == "const" and given.data is None) else given


@dataclass(frozen=True, eq=False)
class Function:
    module: Module
    node: ast.FunctionDef | ast.Lambda
    closure: tuple[dict[str, Value], ...] = ()
    wrappers: tuple[Value, ...] = ()  # its decorators
    bound: tuple[Value, ...] = ()  # by functools.partial
    bound_keywords: tuple[tuple[str, Value], ...] = ()

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "lambda")

    @property
    def parameters(self) -> list[str]:
        written = self.node.args
        return [item.arg for item in (*written.posonlyargs, *written.args, *written.kwonlyargs)]

    @property
    def defaults(self) -> dict[str, ast.expr]:
        written = self.node.args
        positional = zip(
            reversed([*written.posonlyargs, *written.args]), reversed(written.defaults), strict=False
        )
        pairs = [*positional, *zip(written.kwonlyargs, written.kw_defaults, strict=True)]
        return {parameter.arg: default for parameter, default in pairs if default}

    def wrapper(self, library: str, *names: str) -> Value | None:
        """The decorator, called or not, that is one of `names` in `library`."""
        for wrapper in self.wrappers:
            path = wrapper.data if wrapper.op == "global" else wrapper.path
            if path.partition(".")[0] == library and path.rpartition(".")[2] in names:
                return wrapper
        return None


def memoized(function: Callable[..., Result]) -> Callable[..., Result]:
    """Keeps the result on the value, since a graph has many paths to one value."""

    @functools.wraps(function)
    def lookup(value: Value, *more: object) -> Result:
        memo, key = value.memo, (function, *more)
        if key not in memo:
            memo[key] = function(value, *more)
        result: Result = memo[key]
        return result

    return lookup


def walk(
    starts: Iterable[Value | None], stop: Callable[[Value], bool] = lambda value: value.op == "param"
) -> Iterator[Value]:
    """`starts` and all that they were made from, but not what lies behind a `stop` value."""
    waiting = [value for value in starts if value]
    seen = set(waiting)
    while waiting:
        yield (value := waiting.pop())
        if not stop(value):
            for item in (*value.inputs, value.update) if value.update else value.inputs:
                if item not in seen:
                    seen.add(item)
                    waiting.append(item)


def passed(value: Value) -> Value:
    """What the caller gave for a parameter, where that is known."""
    while (value.op in ("param", "traced") or value.calls("constexpr")) and value.args:
        value = value.args[0]
    return value


def alternatives(value: Value) -> list[Value]:
    """What `value` may be, over all branches."""
    through = ("either", "param")
    found = walk([value], lambda item: item.op not in through)
    return [item for item in found if item.op not in through or not item.args]


def number(value: Value | None) -> float | None:
    """The constant that `value` is, if it is a number."""
    if value is None:
        return None
    value = passed(value)
    if value.op == "const" and isinstance(value.data, int | float):
        return value.data
    if value.op == "global" and value.data.endswith(".inf"):
        return math.inf
    if value.op == "USub" and (inner := number(value.args[0])) is not None:
        return -inner
    if value.calls("float") and value.args and value.args[0].op == "const":
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return float(value.args[0].data)
    return None


def strings(value: Value | None) -> list[str]:
    return [item.data for item in walk([value]) if item.op == "const" and isinstance(item.data, str)]
