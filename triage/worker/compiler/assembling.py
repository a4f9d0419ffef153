"""Runs ptxas once for equal PTX and flags, whichever build asks. Neighbours often give the same PTX."""

import contextlib
import fcntl
import functools
import os
import re
import subprocess
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triage.files import digest, file_digest

# Each build has Triton's library in another folder. The names reach only the binary's table of lines.
_FILE_NAME = re.compile(r'^(\s*\.file\s+\d+)\s+".*', re.MULTILINE)


@dataclass(frozen=True)
class _Call:
    program: str
    flags: list[str]
    source: Path
    output: Path
    log: Path


def keep_outputs_in(folder: Path, on_skip: Callable[[list[str]], None]) -> None:
    """Only the command line tells the flags, so this takes the place of `subprocess.run`."""
    run = subprocess.run

    @functools.wraps(run)
    def run_or_skip(*args: Any, **options: Any) -> Any:
        command = args[0] if args else ""
        if "--gpu-name" not in str(command):
            return run(*args, **options)
        words = command.split() if isinstance(command, str) else [str(word) for word in command]
        call = _understood(words, options)
        if not call or os.environ.get("TRITON_ALWAYS_COMPILE", "0") != "0":
            return run(*args, **options)
        ptx = _FILE_NAME.sub(r"\1", call.source.read_text(encoding="utf-8"))
        kept = folder / digest(_content_of(call.program), call.flags, ptx)
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                file = stack.enter_context(kept.open("ab"))
                fcntl.flock(file, fcntl.LOCK_EX)  # another worker may be at it
            if _restore(kept, call):
                on_skip(words)
                return subprocess.CompletedProcess(command, 0)
            done = run(*args, **options)
            if done.returncode == 0:
                _keep(kept, call)
            return done

    setattr(subprocess, "run", run_or_skip)  # noqa: B010


def _understood(words: list[str], options: dict[str, Any]) -> _Call | None:
    """Of `ptxas FLAG... SOURCE -o OUTPUT`. None if it may read or give anything else."""
    log = getattr(options.get("stderr"), "name", None)
    if words[-2:-1] == ["2>"]:
        words, log = words[:-2], words[-1]
    if len(words) < 4 or words[-2] != "-o" or not isinstance(log, str):
        return None
    if not options.keys() <= {"shell", "check", "close_fds", "stderr"}:
        return None
    program, *flags, source, _, output = words
    if not Path(source).is_file() or not _content_of(program):
        return None
    if any(os.path.isfile(flag.rpartition("=")[2]) for flag in flags):  # noqa: PTH113
        return None
    return _Call(program, flags, Path(source), Path(output), Path(log))


@functools.cache
def _content_of(program: str) -> str | None:
    """None for a script, which may call any ptxas."""
    with contextlib.suppress(OSError), Path(program).open("rb") as file:
        if file.read(4) == b"\x7fELF":
            return file_digest(Path(program))
    return None


def _restore(kept: Path, call: _Call) -> bool:
    """False if nothing whole is kept."""
    try:
        log, _, binary = zlib.decompress(kept.read_bytes()).partition(b"\0")
    except (OSError, zlib.error):
        return False
    call.log.write_bytes(log)
    call.output.write_bytes(binary)
    return True


def _keep(kept: Path, call: _Call) -> None:
    with contextlib.suppress(OSError):  # a full disk is not the kernel's failure
        kept.write_bytes(zlib.compress(call.log.read_bytes() + b"\0" + call.output.read_bytes(), 1))
