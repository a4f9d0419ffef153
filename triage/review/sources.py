"""Parsed modules, and what their global names stand for."""

import ast
import builtins
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from triage.api.sources import CUSTOMARY_NAMES, parse_quietly
from triage.decoding import read_text
from triage.errors import BadInput
from triage.review.layout import MAX_SOURCE_BYTES

# These are known by name and never read, even where they lie beside the suite.
_LIBRARIES = {"triton", "torch", "jax", "numpy", "scipy", "triage", "math", "itertools", "functools"}
_IMPORTS_JAX = re.compile(r"^[ \t]*(?:from|import) (?:[\w., ]*, ?)?jax\b", re.MULTILINE)


def imported_names(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with its dotted path. A relative path starts with dots."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            yield alias.asname or alias.name, parent + alias.name
        else:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)


class Module:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text
        self.tree = parse_quietly(text)
        self.imports: dict[str, str] = {}
        self.star_imports: list[str] = []
        self.definitions: dict[str, ast.FunctionDef | ast.expr] = {}
        self.functions: list[ast.FunctionDef] = []  # methods too
        self._index(self.tree.body)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def imports_jax(self) -> bool:
        return bool(_IMPORTS_JAX.search(self.text))

    @property
    def may_use_kernels(self) -> bool:
        """Whether it names a `jit`, or calls something as a kernel is launched."""
        for node in ast.walk(self.tree):
            match node:
                case (
                    ast.Attribute(attr="jit") | ast.Name("jit") | ast.alias("jit") | ast.Call(ast.Subscript())
                ):
                    return True
        return False

    def _index(self, body: list[ast.stmt]) -> None:
        for node in body:
            match node:
                case ast.Import() | ast.ImportFrom():
                    for name, path in imported_names(node):
                        if name == "*":
                            self.star_imports.append(path.removesuffix("*"))
                        else:
                            self.imports.setdefault(name, path)
                            self.definitions.pop(name, None)  # as after `triton = None`
                case ast.FunctionDef():
                    self.definitions[node.name] = node
                    self.functions.append(node)
                case ast.ClassDef():
                    self.functions += [item for item in node.body if isinstance(item, ast.FunctionDef)]
                case ast.Assign():
                    for target in node.targets:
                        self._define(target, node.value)
                case ast.AnnAssign(value=ast.expr() as value):
                    self._define(node.target, value)
                case ast.If() | ast.Try() | ast.With():
                    self._index(node.body + getattr(node, "orelse", []))

    def _define(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            if not isinstance(self.definitions.get(target.id), ast.FunctionDef):  # as in `f = jit(f)`
                self.definitions[target.id] = value
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for inner, item in zip(target.elts, value.elts, strict=False):
                self._define(inner, item)


class Project:
    """Reads each file once, on demand."""

    def __init__(self) -> None:
        self.skipped: dict[Path, str] = {}
        self._texts: dict[Path, str] = {}
        self._modules: dict[Path, Module | None] = {}
        self._found: dict[tuple[Path, str], Path | None] = {}

    def text(self, path: Path) -> str:
        """In any encoding, even one that Python refuses: to skip the file would hide its findings."""
        if path not in self._texts:
            try:
                self._texts[path] = read_text(path, MAX_SOURCE_BYTES)
            except BadInput as error:
                self._texts[path], self.skipped[path] = "", str(error)
        return self._texts[path]

    def module(self, path: Path) -> Module | None:
        if path not in self._modules:
            try:
                self._modules[path] = Module(path, self.text(path))
            except SyntaxError as error:
                line = f" on line {error.lineno}" if error.lineno else ""
                self._modules[path], self.skipped[path] = None, f"Not valid Python{line}: {error.msg}."
            except (ValueError, RecursionError, MemoryError) as error:
                self._modules[path], self.skipped[path] = None, f"Not valid Python: {error}."
        return self._modules[path]

    def lookup(self, module: Module, name: str) -> tuple[Module, str] | str:
        """The module that defines a global name and its name there, or else the name's dotted path."""
        if name in module.definitions:
            return module, name
        if name in module.imports:
            return self.follow(module, module.imports[name])
        followed = [self.follow(module, parent + name) for parent in module.star_imports]
        for found in followed:
            if not isinstance(found, str):
                return found
        for found in followed:
            if str(found).startswith(("triton.", "jax.")) and not hasattr(builtins, name):
                return found
        return name

    def follow(self, module: Module, path: str) -> tuple[Module, str] | str:
        """Like `lookup`, for a dotted path that `module` imports."""
        if path.startswith(("triton.", "jax.")):
            return path
        for _ in range(8):  # imports may go round in a circle
            parent, dot, name = path.rpartition(".")
            file = self._file(module.path.parent, parent + dot) if dot else None
            if file is None or (home := self.module(file)) is None:
                break
            if name in home.definitions:
                return home, name
            if name not in home.imports:
                break
            module, path = home, home.imports[name]
        name = path.rpartition(".")[2]
        if name in CUSTOMARY_NAMES and not self._file(module.path.parent, f"{path}."):
            return CUSTOMARY_NAMES[name]
        return path

    def imported_files(self, start: Path) -> set[Path]:
        """`start` and the files that it imports, at any depth."""
        found, waiting = {start}, [start]
        while waiting:
            module = self.module(waiting.pop())
            if module is None:
                continue
            for path in [*module.imports.values(), *module.star_imports]:
                for candidate in (path + ".", path.rpartition(".")[0] + "."):
                    file = self._file(module.path.parent, candidate)
                    if file and file not in found:
                        found.add(file)
                        waiting.append(file)
        return found

    def _file(self, folder: Path, package: str) -> Path | None:
        if package.partition(".")[0] in _LIBRARIES:
            return None
        if (folder, package) not in self._found:
            level, above = len(package) - len(package.lstrip(".")), [folder, *folder.parents]
            parts = package.strip(".").split(".")
            stems = [start.joinpath(*parts) for start in (above[level - 1 : level] if level else above)]
            files = (file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py"))
            self._found[folder, package] = next(filter(os.path.isfile, files), None)
        return self._found[folder, package]
