"""The line of the user's behind an operator of a graph."""

import re

from triage.model.results import Place
from triage.worker.record.reads import is_the_scripts, script_frame

_FRAME = re.compile(r'File "(.+)", line (\d+)')


def users_place(stack_trace: str) -> Place | None:
    """The innermost frame outside torch, of a trace as FX keeps it."""
    for file, line in reversed(_FRAME.findall(stack_trace)):
        if is_the_scripts(file):
            return file, int(line)
    return None


def script_place() -> Place | None:
    """Where the script is now."""
    frame = script_frame()
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None
