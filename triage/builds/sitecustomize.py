"""Copied into each build, where Python runs it at start: `triton` then comes from that build.

Python puts the script's folder, or the current one, ahead of PYTHONPATH. In a checkout that folder may hold
Triton's source, and every revision would be judged by the same files.
"""

import importlib.util
import itertools
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_BUILD = os.path.dirname(__file__)  # noqa: PTH120


class _BuildFirst:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        return PathFinder.find_spec(name, [_BUILD]) if name == "triton" else None


def _run_the_hidden_one() -> None:
    later = itertools.dropwhile(lambda entry: entry != _BUILD, sys.path)
    spec = PathFinder.find_spec(__name__, [entry for entry in later if entry != _BUILD])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    try:
        _run_the_hidden_one()  # that of another build, where one triage runs another
    finally:
        sys.meta_path.insert(0, _BuildFirst)
