"""Parsed Python files, and the statements that bind each name in them."""

import ast
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

Function = ast.FunctionDef | ast.AsyncFunctionDef
Parse = Callable[[Path], ast.Module | None]

# Large projects import Triton through a module of their own, which may lie outside what is read.
CUSTOMARY_NAMES = {"triton": "triton", "tl": "triton.language"}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def parse_quietly(source: str | bytes) -> ast.Module:
    """Parses someone else's code, without Python's warnings about its escapes and literals."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def parse_if_valid(source: bytes) -> ast.Module | None:
    """None if it is not Python."""
    try:
        return parse_quietly(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def parse_file(path: Path) -> ast.Module | None:
    """None if it cannot be read as Python."""
    try:
        return parse_if_valid(path.read_bytes())
    except OSError:
        return None


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    tree: ast.Module
    is_tritons: bool  # a file of the build, not of the user

    @cached_property
    def package(self) -> list[str]:
        """The names of the packages that it lies in, the outermost first."""
        names: list[str] = []
        for folder in self.path.parents:
            if not self.is_tritons and not (folder / "__init__.py").is_file():
                break
            names.insert(0, folder.name)
            if self.is_tritons and folder.name == "triton":
                break
        return names

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        parents = {}
        for node in ast.walk(self.tree):
            for child in ast.iter_child_nodes(node):
                parents[child] = node
        return parents

    @cached_property
    def scopes(self) -> dict[ast.AST, dict[str, list[ast.AST]]]:
        """By module, class or function: each name's imports, definitions, targets and parameters."""
        scopes: dict[ast.AST, dict[str, list[ast.AST]]] = {}
        globals_: list[tuple[ast.AST, str]] = []
        for node in self.parents:
            name = _bound_name(node)
            if isinstance(node, ast.arg):
                scopes.setdefault(self.parents[self.parents[node]], {}).setdefault(node.arg, []).append(node)
            elif name:
                scopes.setdefault(next(self.scopes_around(node)), {}).setdefault(name, []).append(node)
            elif isinstance(node, ast.Global):
                globals_ += [(next(self.scopes_around(node)), each) for each in node.names]
        for scope, name in globals_:
            moved = scopes.get(scope, {}).pop(name, [])
            scopes.setdefault(self.tree, {}).setdefault(name, []).extend(moved)
        return scopes

    def above(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each node around `node`, the innermost first, with its child that leads to `node`."""
        while node in self.parents:
            yield self.parents[node], node
            node = self.parents[node]

    def scopes_around(self, node: ast.AST) -> Iterator[ast.AST]:
        for parent, child in self.above(node):
            if isinstance(parent, Function | ast.ClassDef):
                if isinstance(child, ast.stmt):  # decorators and defaults belong to the scope outside
                    yield parent
            elif isinstance(parent, (ast.Module, ast.Lambda, *_COMPREHENSIONS)):
                yield parent

    def bindings_in(self, scope: ast.AST, name: str) -> list[ast.AST]:
        """In the order of the file."""
        found = self.scopes.get(scope, {}).get(name, [])
        return sorted(found, key=lambda node: getattr(node, "lineno", 0))

    def bindings(self, name: ast.Name) -> list[ast.AST]:
        """Those that a use of a name can see."""
        for depth, scope in enumerate(self.scopes_around(name)):
            if depth and isinstance(scope, ast.ClassDef):
                continue
            found = self.bindings_in(scope, name.id)
            if found:
                return found
        return []

    def assigned(self, target: ast.AST) -> ast.expr | None:
        """The value of a plain assignment to `target`."""
        statement = self.parents.get(target)
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            return statement.value
        return None


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, Function | ast.ClassDef | ast.ExceptHandler):
        return node.name
    return None


class Sources:
    """Parses each file once."""

    def __init__(self, parse: Parse = parse_file, *, are_tritons: bool = False) -> None:
        self._parse = parse
        self._are_tritons = are_tritons
        self._read: dict[Path, Source | None] = {}

    def get(self, path: Path) -> Source | None:
        if path not in self._read:
            tree = self._parse(path)
            self._read[path] = Source(path, tree, self._are_tritons) if tree else None
        return self._read[path]
