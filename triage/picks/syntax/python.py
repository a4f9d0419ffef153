"""Python's calls and definitions. Only the top-level statements that matter are parsed."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from functools import lru_cache

from triage.api.sources import parse_if_valid
from triage.picks.syntax.records import ANY_NUMBER, Call, Definition

# A class's name, a function's signature, or a field of a dataclass.
_HEAD = re.compile(
    rb"\n *(?:class (\w+)|(?:async )?def (\w+)(?s:.{0,3000}?):(?: *#.*)?\r?(?=\n)|(?<=\n    )\w+: )"
)
_TOP_LEVEL = re.compile(rb"\n\n(?=@|def |class )")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def heads(text: bytes) -> set[tuple[bytes, bytes, bytes]]:
    """Without parsing: each name that it may define, with its class and a part of its signature."""
    found, owner = set(), b""
    for head in _HEAD.finditer(b"\n" + text):
        owner = head[1] or owner
        name = head[2] if head[2] and head[2] != b"__init__" else owner
        found.add((name, owner if head[0][1:2] == b" " else b"", head[0]))
    return found


def calls(text: bytes, lines: Set[int], names: Set[bytes]) -> set[Call]:
    """What the given lines, counted from 0, ask of the functions with these names."""

    def is_wanted(part: bytes, first: int) -> bool:
        if not first or b"\nimport " in part or b"\nfrom " in part:
            return True
        is_changed = not lines.isdisjoint(range(first, first + part.count(b"\n") + 1))
        return is_changed and any(name in part for name in names)

    trees = _trees(text, is_wanted)
    imports: dict[str, tuple[str, ...]] = {}
    nodes = []
    for tree, first in trees:
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imports.update(_imported(node))
            if isinstance(node, ast.Call | ast.ImportFrom):
                nodes.append((node, first - 1))
    found: set[Call] = set()
    for node, shift in nodes:
        if lines.isdisjoint(range(node.lineno + shift, (node.end_lineno or 0) + shift + 1)):
            continue
        if isinstance(node, ast.ImportFrom):
            found.update(Call(path[-1], module=path[:-1]) for _, path in _imported(node))
        elif call := _callee(node.func, imports):
            found.add(call)
            found.update(replace(call, keyword=each.arg) for each in node.keywords if each.arg)
            if not any(isinstance(each, ast.Starred) for each in node.args):
                found.add(replace(call, arguments=len(node.args)))
    return {call for call in found if call.name.encode() in names}


def definitions(text: bytes, name: str) -> list[Definition]:
    """The functions, classes and methods of that name, and the top-level variables."""
    word = re.escape(name.encode())
    head = re.compile(rb"(?:def |class |\n)" + word + rb"\b")
    if name.encode() not in text or not head.search(b"\n" + text):
        return []

    def is_wanted(part: bytes, first: int) -> bool:
        return name.encode() in part and bool(head.search(b"\n" + part))

    found: list[Definition] = []
    for tree, _ in _trees(text, is_wanted):
        found += _defined(tree.body, name, in_class=False)
    return found


def _defined(body: Sequence[ast.stmt], name: str, in_class: bool) -> Iterator[Definition]:
    for node in body:
        if isinstance(node, _Function):
            if node.name == name:
                yield _signature(node, in_class)
        elif isinstance(node, ast.ClassDef):
            if node.name == name:
                yield replace(_constructor(node), is_method=in_class)
            yield from _defined(node.body, name, in_class=True)
        elif isinstance(node, ast.If | ast.Try):
            yield from _defined([*node.body, *node.orelse], name, in_class)
        elif isinstance(node, ast.Assign) and not in_class:
            targets = [ast.unparse(target) for target in node.targets]
            if name in targets:
                yield Definition(is_method=False)


def _signature(node: _Function, in_class: bool) -> Definition:
    """Any argument may be given by keyword, so only too many of them can be told."""
    arguments = node.args
    is_static = any(ast.unparse(each) == "staticmethod" for each in node.decorator_list)
    most = len(arguments.posonlyargs) + len(arguments.args) - (in_class and not is_static)
    keywords = frozenset(each.arg for each in [*arguments.args, *arguments.kwonlyargs])
    return Definition(
        is_method=in_class,
        most=ANY_NUMBER if arguments.vararg else most,
        keywords=None if arguments.kwarg else keywords,
    )


def _constructor(node: ast.ClassDef) -> Definition:
    """Its `__init__`, or else the fields of a dataclass."""
    fields = set()
    for member in node.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            return _signature(member, in_class=True)
        if isinstance(member, ast.AnnAssign) and isinstance(member.target, ast.Name):
            fields.add(member.target.id)
    return Definition(is_method=False, keywords=frozenset(fields) or None)


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each name that it binds, with its dotted path. That of a relative import starts with a dot."""
    for alias in node.names:
        path = tuple(alias.name.split("."))
        if isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield alias.asname or alias.name, (*["."] * bool(node.level), *package, *path)
        elif alias.asname:
            yield alias.asname, path
        else:
            yield path[0], path[:1]


def _callee(node: ast.expr, imports: dict[str, tuple[str, ...]]) -> Call | None:
    if isinstance(node, ast.Subscript):  # a launch: kernel[grid](...)
        node = node.value
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name) and node.id in imports:
        *module, name = *imports[node.id], *names
        return Call(name, module=tuple(module))
    if names:
        return Call(names[-1], is_method=True)
    return Call(node.id) if isinstance(node, ast.Name) else None


def _trees(text: bytes, is_wanted: Callable[[bytes, int], bool]) -> list[tuple[ast.Module, int]]:
    """The wanted parts, each with its first line. Where a string holds code, the file is one part."""
    found = []
    first = 0
    for part in _TOP_LEVEL.split(text):
        if is_wanted(part, first):
            tree = _parse(part)
            if tree is None:
                whole = _parse(text)
                return [(whole, 0)] if whole else []
            found.append((tree, first))
        first += part.count(b"\n") + 2
    return found


@lru_cache(maxsize=64)
def _parse(text: bytes) -> ast.Module | None:
    return parse_if_valid(text)
