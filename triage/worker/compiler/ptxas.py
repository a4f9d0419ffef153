"""Sees which ptxas a compile runs. Releases choose it, and its flags, each in their own way."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import triton

from triage.files import write_atomic
from triage.model.kernels import Ptxas
from triage.worker.compiler import assembling

_OF_ONE_COMPILE = re.compile(r"--gpu-name|-v$|-o$|2>$|.*\.(ptx|o|log)$")


class PtxasWatch:
    """Its note lies in Triton's cache: a worker that restarts after a crash may find all compiled there."""

    def __init__(self, assemblies: str = "") -> None:
        """With the folder `assemblies`, ptxas runs only once for equal PTX and flags."""
        self._note = Path(os.environ["TRITON_CACHE_DIR"]) / "ptxas.json"
        self.latest: list[str] = []  # the command of this process's last compile
        sys.addaudithook(self._watch)
        if assemblies:
            assembling.keep_outputs_in(Path(assemblies), self._see)

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen" and "--gpu-name" in str(arguments[1]):
            words = [str(word) for word in arguments[1]]
            self._see(words[2].split() if words[1] == "-c" else words)  # 3.0 and 3.1 go through a shell

    def _see(self, words: list[str]) -> None:
        self.latest = words
        self.note(words)

    def note(self, words: list[str]) -> None:
        """The first compile's command counts, also where that compile comes from the cache."""
        if words and not self._note.exists():
            write_atomic(self._note, json.dumps(words))

    def describe(self) -> Ptxas | None:
        """None if no ptxas ran. A bundled one has a path that is relative to the triton package."""
        words = json.loads(self._note.read_bytes()) if self._note.exists() else []
        if not words or not Path(words[0]).is_file():
            return None
        path, package = Path(words[0]), Path(triton.__file__).parent
        said = subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
        version = re.search(r"\bV(\d[\d.]*)", said)
        return Ptxas(
            path=str(path.relative_to(package) if path.is_relative_to(package) else path),
            version=version[1] if version else "unknown",
            flags=[word for word in words[1:] if not _OF_ONE_COMPILE.match(word)],
            file=str(path),
        )
