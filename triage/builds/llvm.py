"""LLVM's `opt` and `llc`: binaries that the user names, or a commit that the source builder builds."""

import re
import shlex
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.version import Version

from triage.builds.source.builder import SourceBuilder, Unbuildable
from triage.builds.source.recipe import BuildTable, Words
from triage.cache import Cache
from triage.config import Settings
from triage.errors import BadInput
from triage.history.repository import Repository
from triage.model.llvm import TOOLS, Llvm, Tool
from triage.process import Command, Completed
from triage.progress import Progress

_VERSION = re.compile(r"LLVM version (\d+(?:\.\d+)*)\S*")
_BACKENDS = {"cuda": "NVPTX", "hip": "AMDGPU"}
_FOLDER = "./triage-build"
# Assertions are on as in Triton's own LLVM: without them many of its crashes do not show.
_CMAKE_ARGUMENTS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DLLVM_ENABLE_ASSERTIONS=ON",
    "-DLLVM_APPEND_VC_REV=OFF",
    "-DLLVM_INCLUDE_TESTS=OFF",
    "-DLLVM_INCLUDE_DOCS=OFF",
    "-DLLVM_INCLUDE_EXAMPLES=OFF",
    "-DLLVM_INCLUDE_BENCHMARKS=OFF",
    "-DLLVM_ENABLE_BINDINGS=OFF",
    "-DLLVM_ENABLE_ZLIB=OFF",
    "-DLLVM_ENABLE_ZSTD=OFF",
    "-DLLVM_ENABLE_LIBXML2=OFF",
    "-DLLVM_PARALLEL_LINK_JOBS=1",
)
# Each commit's tools must hold all their code: a shared library in the work tree is the next commit's.
_SELF_CONTAINED = ("-DBUILD_SHARED_LIBS=OFF", "-DLLVM_LINK_LLVM_DYLIB=OFF")
# The builder keeps one zip file of each build, and unpacks it. A bare word such as `llvm` after an option
# would pass for a secret, and be hidden in every log and error.
_COMMAND = f"""cmake -S ./llvm -B {_FOLDER} -G Ninja {{arguments}}
cmake --build {_FOLDER} --parallel "$MAX_JOBS" --target opt llc
cd {_FOLDER}
cmake -E tar cf "$TRIAGE_WHEEL_DIR/tools.whl" --format=zip bin/opt bin/llc
"""
_SHARED_KEYS = ("env", "patches", "prepare", "flags", "cxx_flags", "launcher", "builders", "timeout")


class LlvmTable(BuildTable):
    cmake_args: Words = ()


def find_binaries(names: Sequence[str], run: Callable[[Command], Completed]) -> list[Llvm]:
    """The oldest first. Those of one version keep the order in which they were given."""
    found: list[tuple[Version, str, Path]] = []
    by_file: dict[Path, Path] = {}
    for llc in map(_llc_of, names):
        by_file.setdefault(llc.resolve(), llc)  # Debian links llc-21 to llvm-21/bin/llc
    for llc in by_file.values():
        said = run(Command([str(llc), "--version"], timeout=60))
        version = _VERSION.search(said.stdout)
        if not said.ok or not version:
            reason = said.stderr.strip()[-200:] or "it names no LLVM version"
            raise BadInput(f"`{llc} --version` fails: {reason}. Check --llvm.")
        found.append((Version(version[1]), version[0].replace(" version", ""), llc))
    if len(found) < 2:
        raise BadInput("Give --llvm for each of at least two LLVMs, or search the commits of --llvm-repo.")
    found.sort(key=lambda each: each[0])
    counts = Counter(label for _, label, _ in found)
    llvms = []
    for number, label, llc in found:
        files: dict[Tool, str] = {"llc": str(llc)}
        opt = llc.with_name(llc.name.replace("llc", "opt", 1))
        if opt != llc and opt.is_file():
            files["opt"] = str(opt)
        name = label if counts[label] == 1 else f"{label} ({llc})"
        llvms.append(Llvm(name=name, major=number.major, files=files))
    return llvms


def _llc_of(name: str) -> Path:
    path = Path(name).expanduser()
    for place in (str(path / "bin" / "llc"), str(path / "llc"), str(path.absolute()), name):
        found = shutil.which(place)
        if found and not re.fullmatch(r"opt(-[\d.]+)?", Path(found).name):
            return Path(found).absolute()
    raise BadInput(f"--llvm {name} is no llc, and no folder with llc or bin/llc. Check the path.")


class LlvmBuilder:
    """Builds only the two tools, for only one back end. Its settings are those of `[llvm]`."""

    def __init__(
        self, repository: Repository, settings: Settings, cache: Cache, progress: Progress, backend: str
    ) -> None:
        if backend not in _BACKENDS:
            raise BadInput(f"LLVM has no back end for {backend}. Name a cuda or hip GPU with --target.")
        table = settings.table("llvm", LlvmTable)
        for key in sorted(table.model_fields_set - {"cmake_args", *_SHARED_KEYS}):
            raise BadInput(f"{key} is a key of [build], and does nothing in [llvm]. Remove it.")
        arguments = [*_CMAKE_ARGUMENTS, f"-DLLVM_TARGETS_TO_BUILD={_BACKENDS[backend]}"]
        arguments += [*table.cmake_args, *_SELF_CONTAINED]
        # Every key is given, so that none of `[build]`, which is about Triton, shows through.
        keys = table.model_dump(exclude={"cmake_args"}) | {
            "command": _COMMAND.format(arguments=shlex.join(arguments)),
            "prepare": table.prepare or "",
            "lean": False,
            "optimize": True,
            "isolated": False,
            "reuse_native": False,
        }
        self.source = SourceBuilder(repository, settings, cache, progress, None, **keys)

    def require_programs(self) -> None:
        for program in ("cmake", "ninja"):
            if not shutil.which(program, path=self.source.recipe.env.get("PATH")):
                raise BadInput(f"Building LLVM needs {program}. Install it, or name binaries with --llvm.")

    def build(self, sha: str, *, retry: bool) -> Llvm:
        """With `retry`, a failure that is remembered is tried again."""
        try:
            made = self.source.make(sha, exact=True, retry=retry)
        except Unbuildable as error:
            return Llvm(name=sha, error=str(error), log=str(error.log) if error.log else None)
        assert made.build.folder
        files = {tool: str(made.build.folder / "bin" / tool) for tool in TOOLS.values()}
        return Llvm(name=sha, files=files, cpu_seconds=made.cpu_seconds)
