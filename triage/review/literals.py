"""Computes lists of autotune configs from the source. It knows a small, harmless part of Python."""

import ast
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from triage.review.sources import Module, Project

MAX_STEPS = 500_000
MAX_ITEMS = 50_000
Names = dict[str, Any]


class Unknown(Exception):
    """The expression needs more than this module knows."""


@dataclass(frozen=True)
class Config:
    kwargs: dict[str, Any]
    num_warps: int = 4
    num_stages: int = 3
    has_hook: bool = False

    def __str__(self) -> str:
        return ", ".join(
            f"{key}={value}" for key, value in {**self.kwargs, "num_warps": self.num_warps}.items()
        )


def _config(kwargs: Names, num_warps: int = 4, num_stages: int = 3, *_: object, **more: object) -> Config:
    return Config(dict(kwargs), int(num_warps), int(num_stages), more.get("pre_hook") is not None)


def _few(items: Iterable[Any]) -> list[Any]:
    taken = list(itertools.islice(items, MAX_ITEMS + 1))
    if len(taken) > MAX_ITEMS:
        raise Unknown
    return taken


def _small(operation: Callable[[Any, Any], Any], most: float) -> Callable[[Any, Any], Any]:
    """An operation that could fill the memory, for modest numbers only."""

    def limited(left: Any, right: Any) -> Any:
        if abs(left) > 1 << 64 or abs(right) > most:
            raise Unknown
        return operation(left, right)

    return limited


def _add(left: Any, right: Any) -> Any:
    return _few(left + right) if isinstance(left, list) else _small(operator.add, 1 << 64)(left, right)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": _add, "Sub": operator.sub, "Mult": _small(operator.mul, 1 << 64), "Div": operator.truediv,
    "FloorDiv": operator.floordiv, "Mod": _small(operator.mod, 1 << 64), "Pow": _small(operator.pow, 64),
    "LShift": _small(operator.lshift, 64), "RShift": operator.rshift, "BitAnd": operator.and_,
    "USub": operator.neg, "Not": operator.not_, "Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt,
    "LtE": operator.le, "Gt": operator.gt, "GtE": operator.ge, "Is": operator.is_, "IsNot": operator.is_not,
    "In": lambda item, items: item in items, "NotIn": lambda item, items: item not in items,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "triton.Config": _config, "triton.runtime.Config": _config, "triton.runtime.autotuner.Config": _config,
    "triton.cdiv": lambda size, block: -(-size // block), "math.log2": math.log2,
    "itertools.product": lambda *lists: _few(itertools.product(*lists)),
    "range": lambda *bounds: _few(range(*bounds)), "zip": lambda *lists: _few(zip(*lists, strict=False)),
    "list": _few, "tuple": _few, "dict": dict, "int": int, "len": len, "min": min, "max": max,
}  # fmt: skip


def find_configs(project: Project, module: Module, node: ast.expr) -> list[Config] | None:
    """The configs that `node` lists, or None where only running the code would tell."""
    try:
        configs = _Evaluator(project).value(node, module, {})
    except (Unknown, TypeError, ValueError, LookupError, ArithmeticError, RecursionError):
        return None
    if isinstance(configs, list) and all(isinstance(item, Config) for item in configs):
        return configs
    return None


class _Evaluator:
    def __init__(self, project: Project) -> None:
        self._project, self._steps = project, 0

    def value(self, node: ast.expr, module: Module, names: Names) -> Any:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Unknown
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return names[node.id] if node.id in names else self._global(node, module)
        return self._compound(node, module, names)

    def _compound(self, node: ast.expr, module: Module, names: Names) -> Any:
        def of(inner: ast.expr) -> Any:
            return self.value(inner, module, names)

        def listed(items: list[ast.expr]) -> list[Any]:
            found: list[Any] = []
            for item in items:
                found += of(item.value) if isinstance(item, ast.Starred) else [of(item)]
            return found if len(found) <= MAX_ITEMS else _few(found)

        def merged(pairs: Iterable[tuple[ast.expr | str | None, ast.expr]]) -> Names:
            found: Names = {}
            for key, item in pairs:  # no key stands for `**`
                found |= of(item) if key is None else {key if isinstance(key, str) else of(key): of(item)}
            return found

        match node:
            case ast.Call():
                keywords = merged((item.arg, item.value) for item in node.keywords)
                return self._call(node.func, listed(node.args), keywords, module, names)
            case ast.Dict():
                return merged(zip(node.keys, node.values, strict=True))
            case ast.List() | ast.Tuple():
                return listed(node.elts)
            case ast.Subscript():
                return of(node.value)[of(node.slice)]
            case ast.BinOp():
                return OPERATORS[type(node.op).__name__](of(node.left), of(node.right))
            case ast.UnaryOp():
                return OPERATORS[type(node.op).__name__](of(node.operand))
            case ast.Compare(ops=[op], comparators=[right]):
                return OPERATORS[type(op).__name__](of(node.left), of(right))
            case ast.BoolOp():
                return (all if isinstance(node.op, ast.And) else any)(map(of, node.values))
            case ast.IfExp():
                return of(node.body if of(node.test) else node.orelse)
            case ast.ListComp() | ast.GeneratorExp():
                rounds = self._rounds(node.generators, module, dict(names))
                return _few(self.value(node.elt, module, inner) for inner in rounds)
            case ast.Attribute():
                return self._global(node, module)
        raise Unknown

    def _global(self, node: ast.expr, module: Module) -> Any:
        found = self._lookup(node, module)
        if isinstance(found, str):
            raise Unknown
        home, name = found
        definition = home.definitions[name]
        if isinstance(definition, ast.FunctionDef):
            return definition
        if re.search(rf"\b{name}(?:\.append|\.extend|\s*\+=)", home.text):
            return self._grown(name, home)
        return self.value(definition, home, {})

    def _grown(self, name: str, module: Module) -> Any:
        """A list that the statements after its definition add to."""
        statements = []
        for node in module.tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                continue
            if any(isinstance(item, ast.Name) and item.id == name for item in ast.walk(node)):
                statements.append(node)
        names: Names = {}
        self._run(statements if len(statements) > 1 else [], module, names)
        return names[name]

    def _lookup(self, node: ast.expr, module: Module) -> tuple[Module, str] | str:
        if isinstance(node, ast.Name):
            return self._project.lookup(module, node.id)
        if isinstance(node, ast.Attribute) and isinstance(owner := self._lookup(node.value, module), str):
            return self._project.follow(module, f"{owner}.{node.attr}")
        raise Unknown

    def _call(self, callee: ast.expr, args: list[Any], keywords: Names, module: Module, names: Names) -> Any:
        match callee:
            case ast.Attribute(ast.Name(name), "append" | "extend") if isinstance(names.get(name), list):
                if len(names[name]) > MAX_ITEMS:
                    raise Unknown
                return getattr(names[name], callee.attr)(*args)
        found = self._lookup(callee, module)
        if isinstance(found, str):
            return _FUNCTIONS[found](*args, **keywords)
        home, function = found[0], found[0].definitions[found[1]]
        if not isinstance(function, ast.FunctionDef):
            raise Unknown
        parameters = [item.arg for item in function.args.args]
        defaults = zip(reversed(parameters), reversed(function.args.defaults), strict=False)
        inner = {name: self.value(default, home, {}) for name, default in defaults}
        inner |= {**dict(zip(parameters, args, strict=False)), **keywords, "yield": []}
        self._run(function.body, home, inner)
        return inner.get("return", inner["yield"])

    def _rounds(self, generators: list[ast.comprehension], module: Module, names: Names) -> Iterator[Names]:
        if not generators:
            yield names
            return
        for item in self.value(generators[0].iter, module, names):
            self._assign(generators[0].target, item, names)
            if all(self.value(test, module, names) for test in generators[0].ifs):
                yield from self._rounds(generators[1:], module, names)

    def _assign(self, target: ast.expr, value: Any, names: Names) -> None:
        self._steps += 1
        if isinstance(target, ast.Name) and self._steps <= MAX_STEPS:
            names[target.id] = value
        elif isinstance(target, ast.Tuple):
            for inner, item in zip(target.elts, value, strict=True):
                self._assign(inner, item, names)
        else:
            raise Unknown

    def _run(self, body: list[ast.stmt], module: Module, names: Names) -> None:
        for node in body:
            match node:
                case ast.Continue():
                    names["continue"] = True
                case ast.Return(value=ast.expr() as result):
                    names["return"] = self.value(result, module, names)
                case ast.Expr(value=ast.Yield(value=ast.expr() as result)):
                    names["yield"].append(self.value(result, module, names))
                case ast.Expr():
                    self.value(node.value, module, names)
                case ast.Assign([target], given) | ast.AnnAssign(target=target, value=ast.expr() as given):
                    self._assign(target, self.value(given, module, names), names)
                case ast.AugAssign():
                    changed = ast.BinOp(node.target, node.op, node.value)
                    self._assign(node.target, self.value(changed, module, names), names)
                case ast.If():
                    self._run(
                        node.body if self.value(node.test, module, names) else node.orelse, module, names
                    )
                case ast.For() | ast.While():
                    self._repeat(node, module, names)
                case _ if not isinstance(node, ast.Pass):
                    raise Unknown
            if "return" in names or "continue" in names:
                return

    def _repeat(self, node: ast.For | ast.While, module: Module, names: Names) -> None:
        rounds: Iterator[object]
        if isinstance(node, ast.For):
            rounds = self._rounds([ast.comprehension(node.target, node.iter, [], 0)], module, names)
        else:
            rounds = iter(lambda: bool(self.value(node.test, module, names)), False)
        for _ in rounds:
            self._run(node.body, module, names)
            names.pop("continue", None)
            if "return" in names:
                return
