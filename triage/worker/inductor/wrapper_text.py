"""What can be read from Inductor's code without running it. The parent uses this too."""

import ast
import re
from collections import Counter
from dataclasses import replace

from triage.model.kernels import Origin
from triage.model.results import Place

_OPERATORS = re.compile(r"# .*Source Nodes: \[.*\], Original ATen: \[(.*)\]")
_NODE = re.compile(r"#\s+%(\w+) : .* = call_function\[")
_USE = re.compile(r"\s*(\w+)(?:\.run\(| = async_compile\.triton\()")
_USERS_KERNEL = re.compile(r"# Original path: (.+):(\d+)$")
_PLACE = re.compile(r"\s*# File: (.+):(\d+) in ")
_GRAPH_NODE = re.compile(r'\s+(\w+)(?:: ".*?")? = ')
_BENCHMARK_IMPORT = re.compile(r"^from torch\.(_C|_dynamo\.testing) import .*", re.MULTILINE)
_INSTALLED = re.compile("/(site|dist)-packages/")


def is_wrapper(module: ast.Module) -> bool:
    """Whether it is an `output_code.py`, under whatever name."""
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name("async_compile")], ast.Call(ast.Name("AsyncCompile"))):
                return True
    return False


def kernel_function(module: ast.Module) -> ast.FunctionDef | None:
    """The kernel of a kernel file, which one of Inductor's heuristics decorates."""
    for statement in module.body:
        if isinstance(statement, ast.FunctionDef) and heuristic(statement):
            return statement
    return None


def heuristic(function: ast.FunctionDef) -> str | None:
    """Such as "pointwise" or "template"."""
    for decorator in function.decorator_list:
        match decorator:
            case ast.Call(ast.Attribute(ast.Name("triton_heuristics"), name)):
                return name
    return None


def without_benchmark(source: str) -> str:
    """A kernel file with only the kernel and its helpers, on the same lines. The rest needs a GPU."""
    module = ast.parse(source)
    kernel = kernel_function(module)
    end = None
    for statement in reversed(module.body[module.body.index(kernel) :] if kernel else []):
        is_plain_function = isinstance(statement, ast.FunctionDef) and not statement.decorator_list
        if is_plain_function or isinstance(statement, ast.If | ast.With | ast.Expr):
            end = statement.lineno - 1
    return _BENCHMARK_IMPORT.sub("", "\n".join(source.split("\n")[:end]))


def kernels(wrapper: ast.Module) -> list[str]:
    """The source of each kernel that a wrapper defines."""
    found = []
    for statement in wrapper.body:
        match statement:
            case ast.Assign(
                _,
                ast.Call(ast.Attribute(ast.Name("async_compile"), "triton"), [_, ast.Constant(str(source))]),
            ):
                found.append(source)
    return found


def origins(source: str, graph: str = "") -> dict[str, Origin]:
    """By kernel. A wrapper's comments name its operators and their nodes.

    `graph` is the `fx_graph_transformed.py` beside it, which has the user's line for each node.
    """
    places = _places(graph)
    found: dict[str, Origin] = {}
    latest = None
    lines: Counter[Place] = Counter()
    for line in source.splitlines():
        operators = _OPERATORS.search(line)
        node = _NODE.match(line)
        written = _USERS_KERNEL.match(line)
        use = _USE.match(line)
        if operators:
            latest = Origin(operators=[name for name in operators[1].split(", ") if name])
            lines.clear()
        elif node and node[1] in places:
            lines[places[node[1]]] += 1
        elif written:
            latest = Origin(file=written[1], line=int(written[2]), is_hand_written=True)
            lines.clear()
        elif use and latest:
            if latest.shown:  # a foreach kernel's operators are named only where it is launched
                found.setdefault(use[1], _placed(latest, lines))
            latest = None
    return found


def _placed(origin: Origin, lines: Counter[Place]) -> Origin:
    """At the line that most of its nodes come from. The user's own go before a library's."""
    if not lines:
        return origin
    file, line = max(lines, key=lambda place: (not _INSTALLED.search(place[0]), lines[place]))
    return replace(origin, file=file, line=line)


def _places(graph: str) -> dict[str, Place]:
    places = {}
    latest = None
    for line in graph.splitlines():
        place = _PLACE.match(line)
        node = _GRAPH_NODE.match(line)
        if place:
            latest = place[1], int(place[2])
        elif "# No stacktrace found" in line:
            latest = None
        elif node and latest:
            places[node[1]] = latest
    return places
