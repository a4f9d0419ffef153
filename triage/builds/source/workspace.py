"""The tool's own work tree. It stays in the cache, so that the next build starts from this one's objects."""

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from triage.builds.source.downloads import offline_variables, renew_llvm_address
from triage.builds.source.recipe import USERS_BUILD_FOLDER, Recipe
from triage.builds.source.scope import Parallelism
from triage.builds.source.sources import Listing, borrow_objects, patched_sources
from triage.builds.source.step import CPU_FILE
from triage.errors import Untestable
from triage.files import write_atomic
from triage.history.repository import Repository
from triage.process import Command

_TOOLS = Path(__file__).with_name("tools")
_LAUNCH = """#!/bin/sh
direct() {{ "$@" {flags}; }}
launched() {{ {launcher} "$@" {flags}; }}
. {script}
"""
_CCACHE_WITH_HEADER = {
    "CCACHE_SLOPPINESS": "pch_defines,time_macros",
    "CCACHE_PCH_EXTSUM": "1",
    "CCACHE_DEPEND": "1",
}
_CMAKE_DEPTHS = ("*", "*/*", "*/*/*", "*/*/*/*")
_ACCOUNT = "account.json"


class Account(BaseModel):
    """What a work tree's builds have cost."""

    seconds: float = 0  # since its last wheel
    cpu_seconds: float = 0
    longest: float = 0  # the seconds of any one wheel. Its first was built from nothing.


def read_account(folder: Path) -> Account:
    try:
        return Account.model_validate_json((folder / _ACCOUNT).read_bytes())
    except (OSError, ValueError):
        return Account()


@dataclass(frozen=True)
class Workspace:
    folder: Path
    recipe: Recipe
    compiler_cache: Path

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def output(self) -> Path:
        return self.folder / "output"

    @property
    def home(self) -> Path:
        """The build's downloads go into its .triton."""
        return self.folder / "home"

    @property
    def compiling(self) -> Path:
        """Appears when a build has all that it downloads."""
        return self.folder / "compiling"

    @property
    def under_way(self) -> Path:
        """Exists during a build. Found before one, it means that the last was cut short."""
        return self.folder / "under-way"

    @property
    def job(self) -> Path:
        """Tells the build its commands and variables, secrets included."""
        return self.folder / "job.json"

    def check_out(self, repository: Repository, commit: str, *, from_scratch: bool = False) -> bool:
        """Leave the commit's files and the compilers' objects, and nothing else. True if any were kept."""
        if from_scratch:
            shutil.rmtree(self.tree, ignore_errors=True)
        own = borrow_objects(repository, self.tree)
        write_atomic(own.git_dir / "HEAD", commit + "\n")
        _copy_tags(repository, own)
        sources = patched_sources(own, commit, self.recipe.patches)
        kept = [*self._cmake_folders(), *self.recipe.table.keep]
        # Cleaned twice: a link left by the last build may stand where this commit has a folder.
        clean = ("clean", "-ffdxq", *(f"--exclude=/{pattern.lstrip('/')}" for pattern in kept))
        at_top = ("-C", str(self.tree))
        own.git(*at_top, *clean)
        own.git(*at_top, "read-tree", "--reset", "-u", sources.tree)
        own.git(*at_top, *clean)
        project = self.tree / project_folder(sources.files, required=False)
        _drop_staged_packages(project / "build", self.tree)
        renew_llvm_address(project / "setup.py")
        if "proton" in self.recipe.left_out and b'"triton/profiler"' in _read(project / "setup.py"):
            (project / "triton/profiler").mkdir(exist_ok=True)  # in 2024 it was packed even when it was off
        shutil.rmtree(self.output, ignore_errors=True)
        self.output.mkdir()
        return bool(kept)

    def command(self, commit: str, files: Listing, log: Path, parallel: Parallelism) -> Command:
        """The whole build as one command, which needs only the cache and the Python to run."""
        table = self.recipe.table
        project = self.tree / project_folder(files, required=False)
        job = {
            "tree": str(self.tree),
            "project": str(project),
            "output": str(self.output),
            "environment": str(self.folder / "environment") if table.isolated else None,
            "python": self.recipe.python,
            "requires": table.requires,
            "offline": self.recipe.offline,
            "prepare": table.prepare,
            "command": table.command,
            "variables": self._variables(project, files, parallel) | {"TRIAGE_COMMIT": commit},
            "unset": [USERS_BUILD_FOLDER],
            "tools": str(self._tools(files, parallel)),
        }
        write_atomic(self.job, json.dumps(job))
        arguments = [sys.executable, "-m", "triage.builds.source.step", str(self.job)]
        return Command(arguments, cwd=self.folder, timeout=table.timeout, log=log, is_build=True)

    def count_attempt(self, seconds: float) -> None:
        """Add the cost of the one that has just ended, well or not."""
        account = read_account(self.folder)
        account.seconds += seconds
        account.cpu_seconds += float(_read(self.output / CPU_FILE) or 0)
        write_atomic(self.folder / _ACCOUNT, account.model_dump_json())

    def close_account(self) -> float:
        """The CPU seconds of the wheel just made. Failed attempts count: it went on from their objects."""
        account = read_account(self.folder)
        fresh = Account(longest=max(account.longest, account.seconds))
        write_atomic(self.folder / _ACCOUNT, fresh.model_dump_json())
        return account.cpu_seconds

    def _cmake_folders(self) -> list[str]:
        """Each loses its CMakeCache.txt, which would keep an earlier commit's LLVM and options."""
        found: list[Path] = []
        for depth in _CMAKE_DEPTHS:
            markers = self.tree.glob(f"{depth}/CMakeFiles")
            folders = (marker.parent for marker in markers if _is_inside(marker.parent, self.tree))
            found += [folder for folder in folders if not set(found).intersection(folder.parents)]
        for folder in found:
            (folder / "CMakeCache.txt").unlink(missing_ok=True)
        return [re.sub(r"[*?[\\]", r"\\\g<0>", str(folder.relative_to(self.tree))) for folder in found]

    def _tools(self, files: Listing, parallel: Parallelism) -> Path:
        """A folder for the front of PATH, whose `cmake` sizes the links and builds no more than is needed."""
        tools = self.folder / "tools"
        tools.mkdir(exist_ok=True)
        (tools / "cmake").unlink(missing_ok=True)
        if "CMakeLists.txt" not in files:
            return tools
        plan = {
            "tools": str(tools),
            "tree": str(self.tree),
            "compiling": str(self.compiling),
            "links": parallel.links,
            "lean": self.recipe.lean and b"add_library(triton " in _read(self.tree / "CMakeLists.txt"),
            "left_out": self.recipe.left_out,
        }
        write_atomic(tools / "plan.json", json.dumps(plan))
        program = shlex.join([sys.executable, "-I", str(_TOOLS / "cmake.py"), str(tools / "plan.json")])
        _write_script(tools / "cmake", f'#!/bin/sh\nexec {program} "$@"\n')
        return tools

    def _variables(self, project: Path, files: Listing, parallel: Parallelism) -> dict[str, str]:
        home = self.home
        home.mkdir(exist_ok=True)
        defaults = {
            "MAX_JOBS": str(parallel.jobs),
            "CCACHE_DIR": str(self.compiler_cache),
            "CCACHE_BASEDIR": str(self.folder),
            "CCACHE_NOHASHDIR": "1",
        }
        if self.recipe.lean:
            defaults |= _CCACHE_WITH_HEADER
        if "proton" in self.recipe.left_out:
            defaults["TRITON_BUILD_PROTON"] = "OFF"
        variables = {name: value for name, value in defaults.items() if name not in os.environ}
        variables |= {"TRITON_HOME": str(home)} | ({"HOME": str(home)} if _writes_to_home(project) else {})
        variables |= {
            "TRIAGE_CONFIG_DIR": str(self.recipe.folder),
            "TRIAGE_PROJECT_DIR": str(project),
            "TRIAGE_WHEEL_DIR": str(self.output),
            **self.recipe.env,
        }
        if self.recipe.offline:
            variables |= offline_variables()
        uses_cmake = "CMakeLists.txt" in files or "llvm/CMakeLists.txt" in files
        return variables | self._launchers({**os.environ, **variables}, uses_cmake)

    def _launchers(self, variables: dict[str, str], uses_cmake: bool) -> dict[str, str]:
        """A launcher can put flags last. In CXXFLAGS, -O0 would lose to the build type's -O2."""
        found = {}
        languages = (("C", "CC", "cc", self.recipe.flags), ("CXX", "CXX", "c++", self.recipe.cxx_flags))
        for language, variable, usual, flags in languages:
            if not flags and not self.recipe.launcher:
                continue
            script = self.folder / f"launch-{variable.lower()}"
            words = {"launcher": self.recipe.launcher, "flags": flags, "script": [str(_TOOLS / "compile.sh")]}
            _write_script(script, _LAUNCH.format_map({key: shlex.join(each) for key, each in words.items()}))
            if uses_cmake:
                found[f"CMAKE_{language}_COMPILER_LAUNCHER"] = str(script)
            else:
                found[variable] = f"{shlex.quote(str(script))} {variables.get(variable) or usual}"
        return found


def project_folder(files: Listing, *, required: bool = True) -> PurePosixPath:
    """Where the build backend runs. A setup.py counts first: a pyproject.toml may hold only tool settings."""
    for name in ("setup.py", "pyproject.toml"):
        folders = [PurePosixPath(path).parent for path in files if PurePosixPath(path).name == name]
        for usual in (PurePosixPath(), PurePosixPath("python")):
            if usual in folders:
                return usual
    others = [PurePosixPath(path) for path in files if path.endswith(("/setup.py", "/pyproject.toml"))]
    if others:
        return min(others, key=lambda path: (len(path.parts), path)).parent
    if required:
        raise Untestable("it has no setup.py or pyproject.toml")
    return PurePosixPath()


def _copy_tags(repository: Repository, own: Repository) -> None:
    """For a version that is made by `git describe`. In a shallow clone, that must know where to stop."""
    tags = repository.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags").stdout
    write_atomic(own.git_dir / "packed-refs", tags)
    (own.git_dir / "shallow").unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(repository.git_path("shallow"), own.git_dir / "shallow")


def _is_inside(folder: Path, tree: Path) -> bool:
    """A commit or a build step may link to a folder of the user's, such as their own build of LLVM."""
    return folder.resolve().is_relative_to(tree.resolve())


def _drop_staged_packages(build: Path, tree: Path) -> None:
    """Setuptools packs all that it staged before, deleted modules too. CMake may share its folder."""
    for folder in (*build.glob("lib.*"), *build.glob("bdist.*"), *build.glob("lib/*")):
        if not folder.is_dir() or not _is_inside(folder, tree):
            continue
        if not any(folder.rglob("CMakeFiles")) and any(folder.rglob("*.py")):
            shutil.rmtree(folder, ignore_errors=True)


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


def _write_script(file: Path, text: str) -> None:
    write_atomic(file, text)
    file.chmod(0o755)


def _writes_to_home(project: Path) -> bool:
    """Before TRITON_HOME, a build replaced the LLVM in the user's own ~/.triton."""
    text = _read(project / "setup.py")
    return b".triton" in text and b"TRITON_HOME" not in text
