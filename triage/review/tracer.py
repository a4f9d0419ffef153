"""Traces calls: into helpers, into launched Triton kernels, and into the bodies of JAX's loops."""

import ast
from collections.abc import Mapping
from dataclasses import replace

from triage.review.arguments import TRACING, bind, static_names
from triage.review.expressions import Frame, functions
from triage.review.sources import Module, Project
from triage.review.statements import Statements
from triage.review.traces import Launch, Trace
from triage.review.values import Function, Value, alternatives, passed

MAX_DEPTH = 16
_WRAPPERS = {"jit", "pjit", "autotune", "heuristics", "vmap", "pmap", "checkpoint", "remat", "grad"}
_CONTROL_FLOW = ("fori_loop", "while_loop", "scan", "associative_scan", "cond", "switch", "map")
# Two such calls with equal arguments give the same value; two allocations or loads do not.
_PURE = {
    "arange",
    "program_id",
    "num_programs",
    "cdiv",
    "to",
    "cast",
    "size",
    "numel",
    "stride",
    "len",
    "int",
}
_PURE |= {"minimum", "maximum", "next_power_of_2", "contiguous", "float", "max", "min", "sum", "where"}
# The leading parameters of library functions, so that rules find a keyword argument at its position.
_SIGNATURES = {
    "fori_loop": ("lower", "upper", "body_fun", "init_val"),
    "scan": ("f", "init", "xs", "length"),
    "load": ("pointer",),
    "store": ("pointer", "value"),
    "atomic_add": ("pointer", "val"),
    "arange": ("start", "end"),
    "make_block_ptr": ("base", "shape", "strides", "offsets", "block_shape"),
    "where": ("condition", "x", "y"),
    "dot": ("input", "other"),
    **dict.fromkeys(("zeros", "full"), ("shape",)),
    **dict.fromkeys(("cast", "sum", "max", "min", "argmax", "argmin", "reduce"), ("input",)),
}


def trace_function(project: Project, module: Module, node: ast.FunctionDef, seen: set[ast.AST]) -> Trace:
    """`node`, called with unknown arguments. The functions that it enters are added to `seen`."""
    tracer = Tracer(project, module, seen)
    function: Function = tracer.define(node).data
    tracer.trace.parameters = tracer.enter_from_outside(function)
    tracer.enter_handed_out()
    return tracer.trace


def trace_module(project: Project, module: Module, seen: set[ast.AST]) -> Trace:
    """The statements at the top of a module."""
    tracer = Tracer(project, module, seen)
    tracer.execute(module.tree.body)
    tracer.trace.kept += tracer.frame.names.values()
    tracer.enter_handed_out()
    return tracer.trace


class Tracer(Statements):
    def __init__(self, project: Project, module: Module, seen: set[ast.AST]) -> None:
        super().__init__(project, module)
        self._seen = seen
        self._entered: set[Function] = set()
        self._stack: list[ast.AST] = []

    def define(self, node: ast.FunctionDef | ast.Lambda) -> Value:
        wrappers = tuple(map(self._decorator, getattr(node, "decorator_list", ())))
        closure = (self.frame.names, *self.frame.closure)
        return self.make("function", node, data=Function(self.frame.module, node, closure, wrappers))

    def call(self, node: ast.Call) -> Value:
        callee = self.evaluate(node.func)
        args = self.evaluate_all(node.args)
        keywords = {item.arg or "**": self.evaluate(item.value) for item in node.keywords}
        if callee.op == "index" and (kernels := functions(callee.args[0])):
            for kernel in kernels:
                self.launch(kernel, callee.args[1], args, keywords)
            return self.make("const", node)
        if targets := functions(callee):
            return self.either(node, [self._enter(target, args, keywords, node) for target in targets])
        return self._library_call(node, callee, args, keywords)

    def enter_from_outside(self, function: Function) -> list[Value]:
        """Call it with unknown arguments, and return those."""
        if function.wrapper("triton", "jit"):
            self.launch(function, None, [], {})
            return []
        bound = {*function.parameters[: len(function.bound)], *dict(function.bound_keywords)}
        names = [name for name in function.parameters if name not in bound]
        given = {name: self.make("param", function.node, data=name) for name in names}
        # A default that names a type is what usually runs, and JAX traces no default.
        traces = function.wrapper("jax", *TRACING)
        usual = [
            name for name, node in function.defaults.items() if traces or isinstance(node, ast.Attribute)
        ]
        passed_on = {name: value for name, value in given.items() if name not in usual}
        self.trace.kept.append(self._enter(function, [], passed_on, function.node))
        return list(given.values())

    def enter_handed_out(self) -> None:
        """The kernels that a factory returns, or that are made as in `fast = jax.jit(slow)`."""
        for value in dict.fromkeys(item for kept in list(self.trace.kept) for item in alternatives(kept)):
            if (
                value.op != "function"
                or value.data in self._entered
                or value.site.node in value.data.module.functions
            ):
                continue
            if value.data.wrapper("triton", "jit") or value.data.wrapper("jax", *TRACING):
                self.enter_from_outside(value.data)

    def launch(
        self, kernel: Function, grid: Value | None, args: list[Value], keywords: dict[str, Value]
    ) -> None:
        if grid and (makers := functions(grid)):
            grid = self._inline(makers[0], bind(makers[0], [self.make("unknown", kernel.node)], {}))
        given, host_frame, host_body = bind(kernel, args, keywords), self.frame, self.body
        self.frame = Frame(kernel.module)
        parameters = {
            name: self.make("param", kernel.node, *([given[name]] if name in given else []), data=name)
            for name in kernel.parameters
        }
        options = {name: value for name, value in keywords.items() if name not in parameters}
        self.body = Launch(kernel=kernel, parameters=parameters, options=options, grid=grid, host=self.trace)
        self.trace.launches.append(self.body)
        guards, self.guards = self.guards, ()
        self._inline(kernel, parameters)
        self.frame, self.body, self.guards = host_frame, host_body, guards

    def _decorator(self, node: ast.expr) -> Value:
        """A decorator is kept as it is written: the suite's own ones return what no trace can follow."""
        if not isinstance(node, ast.Call):
            return self.evaluate(node)
        callee = self.evaluate(node.func)
        if any(
            map(_returns_a_call, functions(callee))
        ):  # unless it is one such as `return triton.autotune(...)`
            return self.call(node)
        # Config lists are computed by `literals`, and tracing them too would be wasted.
        keywords = {
            item.arg or "**": self.evaluate(item.value) for item in node.keywords if item.arg != "configs"
        }
        wrapper = self._record(node, callee, self.evaluate_all(node.args), keywords)
        if callee.op == "call":  # made by functools.partial
            wrapper.path, wrapper.keywords = callee.path, {**callee.keywords, **keywords}
        return wrapper

    def _enter(
        self, function: Function, args: list[Value], keywords: dict[str, Value], node: ast.AST
    ) -> Value:
        if function.wrapper("triton", "jit") and self.body is self.trace:  # a decorator supplies the grid
            self.launch(function, None, args, keywords)
            return self.make("const", node)
        given = bind(function, args, keywords)
        if wrapper := function.wrapper("jax", *TRACING):
            static = static_names(function, wrapper)
            given |= {
                name: self.make("traced", node, given[name], data=name) for name in given.keys() - static
            }
        return self._inline(function, given)

    def _inline(self, function: Function, given: Mapping[str, Value]) -> Value:
        node = function.node
        if node in self._stack or len(self._stack) >= MAX_DEPTH:
            return self.make("unknown", node, *given.values())
        self._seen.add(node)
        self._entered.add(function)
        self._stack.append(node)
        caller, self.frame = self.frame, Frame(function.module, function.closure, dict(given), set(given))
        self._default_arguments(function)
        if isinstance(node, ast.Lambda):
            self.frame.returns.append(self.evaluate(node.body))
        else:
            self.execute(node.body)
        result = self.either(node, self.frame.returns or [self.make("const", node)])
        self.frame = caller
        self._stack.pop()
        return result

    def _default_arguments(self, function: Function) -> None:
        for name, default in function.defaults.items():
            if name not in self.frame.names:
                self.frame.names[name] = self.evaluate(default)
        for name in function.parameters:
            if name not in self.frame.names:
                self.frame.names[name] = self.make("unknown", function.node)

    def _library_call(
        self, node: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        call = self._record(node, callee, args, keywords)
        target: Function | None = args[0].data if args and args[0].op == "function" else None
        if target and call.path == "functools.partial":
            bound = replace(target, bound=(*target.bound, *args[1:]), bound_keywords=tuple(keywords.items()))
            return self.make("function", node, data=bound)
        wrapper = callee if callee.op == "call" else call
        if target and wrapper.data in _WRAPPERS and wrapper.path.startswith(("jax.", "triton.")):
            return self.make("function", node, data=replace(target, wrappers=(wrapper, *target.wrappers)))
        if call.path.startswith("jax.lax.") and call.calls(*_CONTROL_FLOW):
            return self._control_flow(call, node)
        for function in (found for item in call.inputs for found in functions(item)):
            # An unknown callee may call it, and so use all that it can see.
            self.trace.kept += function.closure[0].values()
        return call

    def _record(self, node: ast.Call, callee: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
        callee, path, name = passed(callee), "", ""
        if callee.op == "global" and callee.data == "functools.partial" and args and args[0].op == "global":
            callee, args = args[0], args[1:]  # `partial(jax.jit, ...)` reads as `jax.jit(...)`
        if callee.op == "global":
            path, name = callee.data, callee.data.rpartition(".")[2]
        elif callee.op == "attr":
            name, args = callee.data, [callee.args[0], *args]
            if name in ("load", "store", "atomic_add") and args[1:] and args[1].op == "tuple":
                args = [self.make("index", node, *args[:2]), *args[2:]]  # a descriptor and its offsets
        else:
            keywords = {**keywords, "()": callee}
        if path in ("min", "max") and len(args) > 1:
            name += "imum"
        for parameter in _SIGNATURES.get(name, ())[len(args) :]:
            if parameter not in keywords:
                break
            args = [*args, keywords.pop(parameter)]
        call = self.make("call", node, *args, data=name)
        call.path, call.keywords, call.unique = path, keywords, name not in _PURE
        if name in ("static_assert", "device_assert"):
            self.body.assertions += args[:1]
        return call

    def _control_flow(self, call: Value, node: ast.Call) -> Value:
        """`lax.scan` and its kin call their functions with traced values."""
        state = self.make("traced", node, call, data="a loop's state")
        given = [state]
        if call.calls("fori_loop") and len(call.args) > 2:
            given = [
                self.make("traced", node, self.counter(node, call.args[:2]), data="a loop's index"),
                state,
            ]
        elif call.calls("scan"):
            bounds = _scan_bounds(call)
            index = self.counter(node, bounds) if bounds else call
            given = [state, self.make("traced", node, index, data="a loop's item")]
        items = [inner for item in call.inputs for inner in (item.args if item.op == "tuple" else [item])]
        results = [
            self._inline(function, bind(function, given + [state] * (_required(function) - len(given)), {}))
            for item in items
            for function in functions(item)
        ]
        return self.make("unknown", node, state, *results)


def _scan_bounds(call: Value) -> tuple[Value, ...]:
    """The arguments of the range that `lax.scan` counts through, if it does count."""
    steps, length = call.argument(2, "xs"), call.argument(3, "length")
    if steps and steps.calls("arange"):
        return steps.args
    if length and not steps:
        return (length,)
    return ()


def _required(function: Function) -> int:
    return len(function.parameters) - len(function.defaults) - len(function.bound)


def _returns_a_call(function: Function) -> bool:
    last = function.node.body[-1] if isinstance(function.node, ast.FunctionDef) else None
    return isinstance(last, ast.Return) and isinstance(last.value, ast.Call)
