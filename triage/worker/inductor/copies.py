"""Inductor copies a hand-written kernel and its helpers into its code. This finds the user's lines again."""

import ast
import linecache

from triage.model.results import Place
from triage.worker.record.reads import is_the_scripts


def original_places(copy: str, kernels_file: str) -> dict[Place, Place]:
    """For each line of the functions in the file `copy`. Its helpers may come from any file that was read."""
    files = [kernels_file, *filter(is_the_scripts, list(linecache.cache))]
    lines = _stripped(copy)
    places = {}
    for function in ast.parse("".join(linecache.getlines(copy))).body:
        if not isinstance(function, ast.FunctionDef):
            continue
        below = lines[function.lineno : function.end_lineno]  # Inductor may change the name
        found = _find(below, files)
        if found:
            file, line = found
            for offset in range(len(below) + 1):
                places[copy, function.lineno + offset] = file, line + offset
    return places


def _find(wanted: list[str], files: list[str]) -> Place | None:
    """The line above the first that begins `wanted`."""
    for file in files:
        lines = _stripped(file)
        for index, line in enumerate(lines):
            if [line] == wanted[:1] and lines[index : index + len(wanted)] == wanted:
                return file, index
    return None


def _stripped(file: str) -> list[str]:
    return [line.strip() for line in linecache.getlines(file)]
