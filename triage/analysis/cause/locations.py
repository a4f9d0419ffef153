"""The line of the kernel's source behind each line of a compiler stage."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

_TRITONS_OWN = re.compile(r"/triton/(language|experimental)/")
_MLIR_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_MLIR_USE = re.compile(r' loc\((?:"[^"]*"|[^"()]|\((?:"[^"]*"|[^"()])*\))*\)')
_MLIR_PART = re.compile(r'"([^"]+)":(\d+)|#loc\d*')
LLVM_NODE = re.compile(r"^(!\d+) = (?:distinct )?!DI\w+\((.*)\)$", re.MULTILINE)
_LLVM_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,]+)')
_LLVM_USE = re.compile(r",? !dbg (!\d+)")
_ASSEMBLY_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"(?:\s+"([^"]*)")?', re.MULTILINE)
ASSEMBLY_PLACE = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)")
_MAX_DEPTH = 64


class Place(NamedTuple):
    file: str
    line: int


class Located(NamedTuple):
    text: str  # without its location
    place: Place | None  # the innermost outside Triton's own library


def located_lines(stage: str, text: str) -> list[Located]:
    """The stage's lines, without the empty ones and those that only hold locations."""
    return [line for line in _READERS[stage](text) if line.text.strip()]


def _users(places: Iterator[Place]) -> Place | None:
    return next((place for place in places if place.line and not _TRITONS_OWN.search(place.file)), None)


def _mlir(text: str) -> Iterator[Located]:
    aliases = dict(_MLIR_ALIAS.findall(text))

    def places(location: str, depth: int = 0) -> Iterator[Place]:
        for part in _MLIR_PART.finditer(location):
            if part[1]:
                yield Place(part[1], int(part[2]))
            elif depth < _MAX_DEPTH:
                yield from places(aliases.get(part[0], ""), depth + 1)

    for line in text.splitlines():
        if not line.startswith("#loc"):
            yield Located(_MLIR_USE.sub("", line), _users(places("".join(_MLIR_USE.findall(line)[-1:]))))


def llvm_nodes(text: str) -> dict[str, dict[str, str]]:
    """The fields of each node of debug information, by its name."""
    return {name: dict(_LLVM_FIELD.findall(fields)) for name, fields in LLVM_NODE.findall(text)}


def llvm_file(nodes: dict[str, dict[str, str]], name: str) -> str:
    """The source file that a node's line is in."""
    node = nodes[name]
    scope = node if "file" in node else nodes.get(node.get("scope", ""), {})
    file = nodes.get(scope.get("file", ""), {})
    return str(PurePosixPath(file.get("directory", "").strip('"'), file.get("filename", "").strip('"')))


def assembly_files(text: str) -> dict[str, str]:
    """The source files, by the numbers that `.loc` calls them."""
    return {number: str(PurePosixPath(*parts)) for number, *parts in _ASSEMBLY_FILE.findall(text)}


def _llvm(text: str) -> Iterator[Located]:
    nodes = llvm_nodes(text)

    def places(name: str) -> Iterator[Place]:
        for _ in range(_MAX_DEPTH):
            node = nodes.get(name)
            if not node:
                return
            yield Place(llvm_file(nodes, name), int(node.get("line", 0)))
            name = node.get("inlinedAt", "")

    for line in text.splitlines():
        if not line.startswith("!"):
            use = _LLVM_USE.search(line)
            yield Located(_LLVM_USE.sub("", line), _users(places(use[1])) if use else None)


def _assembly(text: str) -> Iterator[Located]:
    files = assembly_files(text)
    place = None
    for line in re.split(r"^\s*\.section\s+\.debug", text, maxsplit=1, flags=re.MULTILINE)[0].splitlines():
        if line.lstrip().startswith((".loc\t", ".loc ")):
            found = ASSEMBLY_PLACE.findall(line)
            place = _users(Place(files.get(file, ""), int(number)) for file, number in found)
        elif not re.match(r"\s*(\.file\b|\$L__tmp\d+:|\.Ltmp\d+:|// (begin|end) inline asm)", line):
            yield Located(line.expandtabs(2), place)


_READERS: dict[str, Callable[[str], Iterator[Located]]] = {
    "ttir": _mlir,
    "ttgir": _mlir,
    "llir": _llvm,
    "ptx": _assembly,
    "amdgcn": _assembly,
}
