"""Lets a kept compile serve a kernel that has only moved in its file, as when one above it is edited."""

import bisect
import re
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath

from triage.analysis.cause import locations

Lines = dict[str, list[int]]
"""By file, in order."""
Move = Callable[[str, str], str]
"""From a file and a line's number to its new one."""

_MLIR_PLACE = re.compile(r'"([^"]+)":(\d+)(?=:\d)')
_LLVM_LINE = re.compile(r"\b(line|scopeLine): (\d+)")


def lines_in(mlir: str) -> Lines:
    found: dict[str, set[int]] = {}
    for file, line in _MLIR_PLACE.findall(mlir):
        found.setdefault(file, set()).add(int(line))
    return {file: sorted(lines) for file, lines in found.items()}


def without_numbers(mlir: str) -> str:
    """With each line's rank in place of its number."""
    lines = lines_in(mlir)
    return _mlir(mlir, _move(lines, {file: list(range(len(each))) for file, each in lines.items()}))


def moved(outputs: Mapping[str, str | bytes], old: Lines, new: Lines) -> dict[str, str | bytes] | None:
    """The stages with their new lines. None if the code may hold a line, as an assertion's message does.

    A binary keeps its table of lines, which nothing here reads.
    """
    texts = {stage: output for stage, output in outputs.items() if isinstance(output, str)}
    if not texts.keys() <= _WRITERS.keys() or "assert" in texts.get("llir", "assert").lower():
        return None
    move = _move(old, new)
    return {**outputs, **{stage: _WRITERS[stage](text, move) for stage, text in texts.items()}}


def _move(old: Lines, new: Lines) -> Move:
    """3.9 gives some instructions a line that the source lacks. That moves with the one before it."""
    files = {PurePosixPath(file): file for file in old}

    def move(path: str, line: str) -> str:
        file = files.get(PurePosixPath(path), "")
        index = bisect.bisect_right(old.get(file, []), int(line)) - 1
        if index < 0:
            return line
        return str(int(line) + new[file][index] - old[file][index])

    return move


def _mlir(text: str, move: Move) -> str:
    return _MLIR_PLACE.sub(lambda place: f'"{place[1]}":{move(place[1], place[2])}', text)


def _llvm(text: str, move: Move) -> str:
    nodes = locations.llvm_nodes(text)

    def rewrite(node: re.Match[str]) -> str:
        file = locations.llvm_file(nodes, node[1])
        return _LLVM_LINE.sub(lambda field: f"{field[1]}: {move(file, field[2])}", node[0])

    return locations.LLVM_NODE.sub(rewrite, text)


def _assembly(text: str, move: Move) -> str:
    files = locations.assembly_files(text)

    def renumber(place: re.Match[str]) -> str:
        return place[0].removesuffix(place[2]) + move(files.get(place[1], ""), place[2])

    def rewrite(line: re.Match[str]) -> str:
        """Without the comment, which repeats the place."""
        return locations.ASSEMBLY_PLACE.sub(renumber, line[1])

    return re.sub(r"(?m)^(\s*\.loc\s[^/;\n]*).*", rewrite, text)


_WRITERS = {"ttir": _mlir, "ttgir": _mlir, "llir": _llvm, "ptx": _assembly, "amdgcn": _assembly}
