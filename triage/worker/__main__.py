"""Runs one job: `python __main__.py FOLDER`, where FOLDER holds the pickled `Start`.

This Python is the user's. It gets the `triage` package alone, not the packages installed beside it.
"""

import importlib.machinery
import importlib.util
import json
import re
import sys
from pathlib import Path
from typing import Any

_WORKER = Path(__file__).resolve().parent


def _keep_byte_code_of_packages() -> None:
    """Byte code stays out of the user's checkout, but torch and Triton would start slowly without theirs."""
    write = importlib.machinery.SourceFileLoader.set_data

    def write_for_packages(self: Any, path: str, *args: Any, **kwargs: Any) -> None:
        is_triages = path.startswith(f"{_WORKER.parent}/")
        if is_triages or re.search(r"/(site-packages|dist-packages|(wheels|packages)/[0-9a-f]{20})/", path):
            write(self, path, *args, **kwargs)

    setattr(importlib.machinery.SourceFileLoader, "set_data", write_for_packages)  # noqa: B010
    sys.dont_write_bytecode = False


def _put_the_revision_first(startup: Path) -> None:
    """A `--python` that is a wrapper may have dropped PYTHONPATH."""
    front = json.loads((startup / "settings.json").read_bytes())["front"]
    if front[0] not in sys.path:
        sys.path[:0] = front
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")


def main() -> None:
    _keep_byte_code_of_packages()
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _WORKER]
    spec = importlib.util.spec_from_file_location("triage", _WORKER.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules["triage"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["triage"])

    _put_the_revision_first(Path(sys.argv[1]).with_name("startup"))

    from triage.worker.jobs import do_and_exit

    do_and_exit(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
