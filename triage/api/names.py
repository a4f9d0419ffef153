"""What a name stands for under one Triton build, through imports, aliases and re-exports."""

import ast
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from triage.api.sources import CUSTOMARY_NAMES, Function, Source, Sources

Kind = Literal["module", "function", "class", "instance", "value", "missing"]

_NEVER_READ = {*sys.stdlib_module_names, "torch", "jax", "numpy", "scipy"}
_EMPTY_BASES = ("object", "ABC", "Generic", "Protocol")


@dataclass(frozen=True)
class Named:
    kind: Kind
    name: str = ""  # its dotted path as the user reaches it; empty for what is not Triton's
    source: Source | None = None  # that defines it
    node: ast.AST | None = None  # its definition; of an instance, its class's
    folder: Path | None = None  # of a package
    is_member: bool = False  # of a class or an instance, which may also get members as it runs
    is_bound: bool = False  # a method that has its first argument
    error: type[Exception] = AttributeError  # what reaching it raises, if it is missing
    through: tuple[tuple[Source, ast.AST], ...] = ()  # the user's imports and assignments that lead to it

    @property
    def is_missing(self) -> bool:
        return self.kind == "missing"


class Names:
    """Its methods give None for what cannot be told from the source, such as a name in a native module."""

    def __init__(self, triton: Path, users: Sources) -> None:
        """`triton` is the folder of the package."""
        self.triton = triton
        self.own = Sources(are_tritons=True)
        self._users = users
        self._resolved: dict[ast.AST, Named | None] = {}
        self._starred: dict[tuple[Source, str], Named | None] = {}
        self._modules: dict[tuple[Path, str], Named | None] = {}

    def resolve(self, source: Source, node: ast.AST) -> Named | None:
        """What an expression or an imported name stands for."""
        if node not in self._resolved:
            self._resolved[node] = None  # names may lead round in a circle
            self._resolved[node] = self._resolve(source, node)
        return self._resolved[node]

    def find(self, path: str) -> Named | None:
        """Something of Triton's, by its dotted path."""
        found = self._module(self.triton.parent, "triton")
        for name in path.split(".")[1:]:
            found = found and self.member(found, name)
        return found

    def _resolve(self, source: Source, node: ast.AST) -> Named | None:
        match node:
            case ast.Name(ctx=ast.Load()):
                return self._name(source, node)
            case ast.Attribute(value, attribute):
                owner = self.resolve(source, value)
                return owner and self.member(owner, attribute)
            case ast.Call(ast.Name("getattr"), [value, ast.Constant(str(attribute)), *default]):
                owner = self.resolve(source, value)
                found = owner and self.member(owner, attribute)
                return None if default and found and found.is_missing else found
            case ast.Call(ast.Name("super")):
                return self._super(source, node)
            case ast.Call(ast.Attribute(attr="import_module"), [ast.Constant(str(path))]):
                return self._import(source, path)
            case ast.Call(callee):
                made = self.resolve(source, callee)
                return replace(made, kind="instance") if made and made.kind == "class" else None
            case ast.alias():
                return self._alias(source, node)
            case ast.Constant():
                return Named("value", source=source, node=node)
        return None

    def _name(self, source: Source, node: ast.Name) -> Named | None:
        bindings = source.bindings(node)
        if bindings:
            return self._bound(source, bindings)
        found = self._from_stars(source, node.id)
        if not found and node.id in CUSTOMARY_NAMES:
            return self.find(CUSTOMARY_NAMES[node.id])
        return found

    def _bound(self, source: Source, bindings: list[ast.AST]) -> Named | None:
        """Of several imports the first that works counts, as after `try` and `except ImportError`."""
        if source.is_tritons:
            return self._binding(source, bindings[-1])
        if any(isinstance(binding, ast.arg) for binding in bindings):
            return None
        found = list(filter(None, (self._binding(source, binding) for binding in bindings)))
        tritons = [each for each in found if each.name]
        if len(bindings) > 1 and any(each.kind == "instance" for each in tritons):
            return None  # a variable may hold another type by the time of its use
        for each in tritons:
            if not each.is_missing:
                return each
        return next(iter(tritons or found), None)

    def _binding(self, source: Source, node: ast.AST) -> Named | None:
        if isinstance(node, Function | ast.ClassDef):
            kind: Kind = "class" if isinstance(node, ast.ClassDef) else "function"
            return Named(kind, source=source, node=node)
        value = node if isinstance(node, ast.alias) else source.assigned(node)
        found = value and self.resolve(source, value)
        if not found or (source.is_tritons and found.is_missing):
            return Named("value", source=source, node=node)
        if source.is_tritons or not value:
            return found
        return replace(found, through=(*found.through, (source, value)))

    def _alias(self, source: Source, node: ast.alias) -> Named | None:
        statement = source.parents[node]
        if not isinstance(statement, ast.ImportFrom):
            found = self._import(source, node.name if node.asname else node.name.partition(".")[0])
            if found and found.name and not found.is_missing:
                return self.find(found.name)  # `import a.b as c` takes what the package `a` calls `b`
            return found
        module = self._imported_from(source, statement)
        if not module:
            return self.find(CUSTOMARY_NAMES[node.name]) if node.name in CUSTOMARY_NAMES else None
        if node.name == "*" or module.is_missing:
            return module
        if module.source is source:  # `from . import name` in a package's own file
            return self._submodule(module, node.name)
        found = self.member(module, node.name)
        if found and found.is_missing and not found.through:
            return replace(found, error=ImportError)
        return found

    def imported(self, source: Source, node: ast.alias) -> Named | None:
        """As `resolve`, but of `import a.b` it gives `a.b`, where the name that is bound is `a`."""
        if isinstance(source.parents[node], ast.Import):
            return self._import(source, node.name)
        return self.resolve(source, node)

    def _imported_from(self, source: Source, statement: ast.ImportFrom) -> Named | None:
        parts = statement.module.split(".") if statement.module else []
        if not statement.level:
            return self._import(source, ".".join(parts))
        if source.package[:1] == ["triton"] and statement.level <= len(source.package):
            start = source.package[: len(source.package) - statement.level + 1]
            return self._import(source, ".".join(start + parts))
        for folder in source.path.parents[statement.level - 1 : statement.level]:
            return self._module(folder.parent, ".".join([folder.name, *parts]))
        return None

    def _import(self, source: Source, path: str) -> Named | None:
        top = path.partition(".")[0]
        if top == "triton":
            return self._module(self.triton.parent, path)
        if source.is_tritons or (top in _NEVER_READ and source.package[:1] != [top]):
            return None
        for folder in source.path.parents:
            found = self._module(folder, path)
            if found and found.source:
                return found
        return None

    def _module(self, root: Path, path: str) -> Named | None:
        if (root, path) not in self._modules:
            self._modules[root, path] = self._read_module(root, path)
        return self._modules[root, path]

    def _read_module(self, root: Path, path: str) -> Named | None:
        parts = path.split(".")
        is_tritons = root / parts[0] == self.triton
        sources, name = (self.own, path) if is_tritons else (self._users, "")
        stem = root.joinpath(*parts)
        for file in (stem / "__init__.py", Path(f"{stem}.py")):
            if os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises where it may not look
                source = sources.get(file)
                folder = stem if file.parent == stem else None
                return Named("module", name, source, source.tree, folder) if source else None
        if is_tritons and parts[1:2] == ["_C"] and parts[2:]:  # native
            return None
        if os.path.isdir(stem):  # noqa: PTH112
            return Named("module", name, folder=stem)
        return Named("missing", name, error=ModuleNotFoundError) if is_tritons else None

    def _submodule(self, module: Named, name: str) -> Named | None:
        if module.name and module.folder:
            path = module.folder.relative_to(self.triton.parent) / name
            return self._module(self.triton.parent, ".".join(path.parts))
        return self._module(module.folder, name) if module.folder else None

    def member(self, owner: Named, name: str) -> Named | None:
        """What `owner.name` stands for."""
        if owner.is_missing:
            return owner
        if name.startswith("__") and name not in ("__init__", "__version__"):
            return None
        if owner.kind == "module":
            found = self._in_module(owner, name)
        elif owner.kind in ("class", "instance"):
            found = self._in_object(owner, name)
        else:
            return None
        if not found:
            return None
        path = f"{owner.name}.{name}" if owner.name else found.name
        return replace(found, name=path, through=(*owner.through, *found.through))

    def _in_module(self, module: Named, name: str) -> Named | None:
        source = module.source
        if source:
            bindings = source.bindings_in(source.tree, name)
            found = self._bound(source, bindings) if bindings else self._from_stars(source, name)
            if found:
                return found
        found = self._submodule(module, name)
        if found and not found.is_missing:
            return found
        if not module.name or module.name.startswith("triton._C"):
            return None
        if source and source.bindings_in(source.tree, "__getattr__"):
            return None
        return Named("missing")

    def _from_stars(self, source: Source, name: str) -> Named | None:
        if (source, name) not in self._starred:
            self._starred[source, name] = None
            for star in source.bindings_in(source.tree, "*"):
                module = self.resolve(source, star)
                found = self.member(module, name) if module and _exports(module, name) else None
                if found and not found.is_missing:
                    self._starred[source, name] = found
        return self._starred[source, name]

    def _in_object(self, owner: Named, name: str) -> Named | None:
        if not owner.name:
            return None
        if name == "active" and owner.source and owner.source.path == self.triton / "runtime/driver.py":
            return self._driver()
        for home in self._lineage(owner):
            if not home:
                return None
            assert home.source and home.node
            bindings = home.source.bindings_in(home.node, name)
            found = self._binding(home.source, bindings[-1]) if bindings else self._set_on_self(home, name)
            if found and found.kind == "instance" and self._is_descriptor(found):
                return Named("value", is_member=True)
            if found:
                return _as_member(found, owner)
            if home.source.bindings_in(home.node, "__getattr__"):
                return None
        if name == "__init__" or self._is_another_vendors(owner, name):
            return None
        return Named("missing", is_member=True)

    def _is_descriptor(self, instance: Named) -> bool:
        for home in self._lineage(instance):
            if home and home.source and home.node and home.source.bindings_in(home.node, "__get__"):
                return True
        return False

    def _is_another_vendors(self, owner: Named, name: str) -> bool:
        """Whether a class of another backend's driver has that member."""
        drivers = list(self.triton.glob("backends/*/driver.py"))
        if ".active" not in owner.name or not owner.source or owner.source.path not in drivers:
            return False
        for source in filter(None, map(self.own.get, drivers)):
            for node in source.tree.body if source is not owner.source else ():
                home = Named("class", source=source, node=node)
                if source.bindings_in(node, name) or self._set_on_self(home, name):
                    return True
        return False

    def _lineage(self, owner: Named | None) -> Iterator[Named | None]:
        """A class and its bases. None stands for one that cannot be read."""
        if not owner or not owner.source or not isinstance(owner.node, ast.ClassDef):
            yield None
            return
        yield owner
        for base in owner.node.bases:
            named = base.value if isinstance(base, ast.Subscript) else base
            if ast.unparse(named) not in _EMPTY_BASES:
                found = self.resolve(owner.source, named)
                yield from self._lineage(None if found and found.node is owner.node else found)

    def _set_on_self(self, home: Named, name: str) -> Named | None:
        assert home.source and home.node
        for node in ast.walk(home.node):
            match node:
                case ast.Attribute(ast.Name("self"), attribute, ast.Store()) if attribute == name:
                    return self._binding(home.source, node)
        return None

    def _driver(self) -> Named | None:
        """Triton picks the active driver as it runs. NVIDIA's stands for it."""
        found = self.find("triton.backends.nvidia.driver.CudaDriver")
        return replace(found, kind="instance") if found and found.kind == "class" else None

    def _super(self, source: Source, node: ast.AST) -> Named | None:
        for scope in source.scopes_around(node):
            if isinstance(scope, ast.ClassDef) and len(scope.bases) == 1:
                base = self.resolve(source, scope.bases[0])
                return replace(base, kind="instance") if base and base.kind == "class" else None
        return None


def decorators(node: Function | ast.ClassDef) -> set[str]:
    """Each one's last name, such as `jit`."""
    called = [each.func if isinstance(each, ast.Call) else each for each in node.decorator_list]
    return {ast.unparse(each).rpartition(".")[2] for each in called}


def _as_member(found: Named, owner: Named) -> Named:
    if not isinstance(found.node, Function):
        return replace(found, is_member=True)
    marks = decorators(found.node)
    if marks & {"property", "cached_property", "setter"}:
        return Named("value", is_member=True)
    is_bound = "classmethod" in marks or (owner.kind == "instance" and "staticmethod" not in marks)
    return replace(found, is_member=True, is_bound=is_bound)


def _exports(module: Named, name: str) -> bool:
    """Whether `import *` takes that name, if the module has it."""
    source = module.source
    if not source:
        return False
    lists = [source.assigned(target) for target in source.bindings_in(source.tree, "__all__")]
    match lists:
        case [ast.List(items) | ast.Tuple(items)] if all(isinstance(item, ast.Constant) for item in items):
            return name in [ast.literal_eval(item) for item in items]
    return bool(lists) or not name.startswith("_")
