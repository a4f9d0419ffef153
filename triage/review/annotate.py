"""Adds a TODO comment that points at the report. No other byte of the file changes."""

import ast
import codecs
import os
import re
from collections.abc import Sequence
from pathlib import Path

from triage.api.sources import parse_if_valid
from triage.files import write_atomic
from triage.reports.text import one_line
from triage.review.findings import Finding
from triage.review.layout import Suite

MARK = b"TODO(triage)"
_TODO = re.compile(r"^# TODO\(triage\).*\n", re.MULTILINE)
_ENCODING_LINE = re.compile(rb"^(?:#!|[ \t\f]*#.*coding[:=])")


def annotate_findings(suite: Suite, findings: Sequence[Finding], report: Path) -> int:
    """Marks each file with a finding of high confidence. Returns the number of files changed."""
    entries = {kernel.file: kernel.entry for kernel in suite.kernels}
    sure: dict[Path, list[Finding]] = {}
    for finding in findings:
        if finding.confidence == "high":
            sure.setdefault(suite.root / finding.file, []).append(finding)
    added = 0
    for file in sure.keys() & set(suite.sources):
        summary = "suspected " + ", ".join(dict.fromkeys(finding.rule for finding in sure[file]))
        added += annotate(file, entries.get(file) or sure[file][0].function, summary, report)
    return added


def annotate(file: Path, function: str, summary: str, report: Path) -> bool:
    """Put the comment above `function`, or else above the first statement. False if the file has one."""
    data = file.read_bytes()
    if MARK in data or b"\0" in data:  # Python reads no UTF-16, and an ASCII line would ruin such a file
        return False
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    lines = data[len(mark) :].splitlines(keepends=True)
    first_ending = re.search(rb"\r\n|\r|\n", data)
    ending = first_ending[0] if first_ending else b"\n"
    text = one_line(f": {summary}; see {os.path.relpath(report, file.parent)}").encode(
        "ascii", "backslashreplace"
    )
    lines.insert(_place(data, lines, function), b"# " + MARK + text + ending)
    _replace(file, mark + b"".join(lines))
    return True


def todo_line(text: str) -> int | None:
    match = _TODO.search(text)
    return text.count("\n", 0, match.start()) + 1 if match else None


def _place(data: bytes, lines: list[bytes], function: str) -> int:
    tree = parse_if_valid(data)
    body = tree.body if tree else []
    for node in reversed(body):
        if isinstance(node, ast.FunctionDef) and node.name == function:
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)]) - 1
            # A decorator may start above its expression, as with `@(` on its own line.
            while node.decorator_list and not lines[line].lstrip().startswith(b"@"):
                line -= 1
            return line
    # A shebang and an encoding only count on the first two lines.
    place = 0
    for number, text in enumerate(lines[:2], 1):
        if _ENCODING_LINE.match(text) and text.endswith((b"\n", b"\r")):
            place = number
    return place


def _replace(file: Path, data: bytes) -> None:
    mode = file.stat().st_mode
    write_atomic(file, data)
    file.chmod(mode)
