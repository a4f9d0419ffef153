"""The Python that probes run in: which wheels fit it, and what it already has."""

import functools
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging import tags
from packaging.utils import canonicalize_name

from triage import process
from triage.errors import BadInput

_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json, os, sysconfig
names = [name for folder in filter(os.path.isdir, sys.path) for name in os.listdir(folder)]
found = [name for name in names if name.endswith((".dist-info", ".egg-info"))]
triton = importlib.util.find_spec("triton")
free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
print(json.dumps([sys.version_info[:3], free_threaded, found, triton and triton.origin]))
"""


@dataclass(frozen=True)
class Python:
    path: str
    version: str
    abi: str
    packages: dict[str, str]  # canonical name to version
    triton_folder: Path | None

    @functools.cached_property
    def wheel_tags(self) -> list[tags.Tag]:
        """The best first."""
        version = tuple(map(int, self.version.split(".")[:2]))
        interpreter = self.abi.removesuffix("t")
        return [*tags.cpython_tags(version, [self.abi]), *tags.compatible_tags(version, interpreter)]

    @property
    def triton_version(self) -> str | None:
        """Vendors publish Triton under names such as pytorch-triton and triton-xpu."""
        names = [name for name in self.packages if name.removeprefix("pytorch-") in _TRITON_NAMES]
        return self.packages[names[0]] if names and self.triton_folder else None


_TRITON_NAMES = ("triton", "triton-xpu", "triton-rocm", "triton-nightly")


def inspect_python(name: str) -> Python:
    found = shutil.which(os.path.expanduser(name))  # noqa: PTH111  # a Path would drop a leading ./
    if not found:
        raise BadInput(f"--python {name} is not a program. Name an interpreter, such as .venv/bin/python.")
    path = str(Path(found).absolute())  # not resolved: a virtual environment's python is a link
    done = process.run(process.Command([path, "-c", _DESCRIBE], timeout=60))
    try:
        version, free_threaded, folders, triton = json.loads(done.stdout.splitlines()[-1])
    except (ValueError, IndexError, TypeError) as error:
        raise BadInput(f"--python {name} does not run Python 3 code. Name an interpreter.") from error
    if version < [3, 10]:
        raise BadInput(f"--python {name} is Python {version[0]}.{version[1]}. Probes need 3.10 or later.")
    parts = [[*Path(folder).stem.split("-"), ""] for folder in reversed(folders)]
    return Python(
        path=path,
        version=".".join(map(str, version)),
        abi=f"cp{version[0]}{version[1]}{'t' if free_threaded else ''}",
        packages={canonicalize_name(part[0]): part[1] for part in parts},
        triton_folder=Path(triton).parent if triton else None,
    )
