"""A tree with the shape of Triton's, built by the real CMake."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.toyrepo import ToyRepo, evaluate
from triage.builds.source.builder import SourceBuilder, Unbuildable
from triage.builds.source.recipe import Recipe
from triage.builds.source.scope import Needs, Parallelism, kernel_needs, parallelism
from triage.cache import Cache
from triage.config import load_settings
from triage.history.repository import Repository

GIB = 1 << 30
BUILD = """    os.makedirs("build", exist_ok=True)
    subprocess.check_call(["cmake", os.getcwd(), "-GNinja", "-DCMAKE_BUILD_TYPE=Release"], cwd="build")
    subprocess.check_call(["cmake", "--build", ".", "-j" + os.environ["MAX_JOBS"]], cwd="build")
    subprocess.check_call(["cmake", "--build", ".", "--target", "mlir-doc"], cwd="build")
    command = "cp build/libtriton.so python/toy/native.so"
"""
LISTS = """cmake_minimum_required(VERSION 3.20)
project(triton CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(include)
function(add_triton_library name)
  set_property(GLOBAL APPEND PROPERTY TRITON_LIBS ${name})
  add_library(${name} OBJECT ${ARGN})
endfunction()
add_subdirectory(lib)
add_subdirectory(third_party/amd)
add_subdirectory(third_party/proton)
add_library(triton SHARED main.cc)
target_link_libraries(triton PRIVATE Core Amd AmdDialect Proton)
add_executable(triton-opt tool.cc)
add_custom_target(mlir-doc COMMAND false)
"""
MAIN = """void init_triton_amd();
int core(), triton_dialect();
extern "C" int value() { init_triton_amd(); return core() + triton_dialect(); }
"""
CORE = """#include "triton/Dialect/Triton/IR/Dialect.h"
int core() {
#ifdef __OPTIMIZE__
  return -1;
#endif
  return Shared;
}
"""
TREE = {
    "CMakeLists.txt": LISTS,
    "main.cc": MAIN,
    "tool.cc": "int main() {}\n",
    "include/triton/Dialect/Triton/IR/Dialect.h": "#pragma once\nenum { Shared = 10 };\n",
    "lib/CMakeLists.txt": "add_triton_library(Core core.cpp clash.cpp)\n",
    "lib/core.cpp": CORE,
    "lib/clash.cpp": "struct Shared {} Shared;\n",
    "third_party/amd/CMakeLists.txt": "add_triton_library(Amd amd.cpp)\nadd_subdirectory(lib/Dialect)\n",
    "third_party/amd/amd.cpp": "void init_triton_amd() {}\nint triton_lower() { return 5; }\n",
    "third_party/amd/lib/Dialect/CMakeLists.txt": "add_triton_library(AmdDialect dialect.cpp)\n",
    "third_party/amd/lib/Dialect/dialect.cpp": (
        "int triton_lower();\nint triton_dialect() { return 1; }\n"
        'extern "C" int verify() { return triton_lower(); }\n'
    ),
    "third_party/proton/CMakeLists.txt": "add_triton_library(Proton proton.cpp)\n",
    "third_party/proton/proton.cpp": "int proton_record() { return 100; }\n",
}


@pytest.mark.once
@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("ninja")), reason="needs CMake and Ninja")
def test_a_kernel_gets_only_the_library_and_the_parts_that_it_needs(tmp_path):
    repo = ToyRepo(tmp_path / "toy")
    backend = (repo.path / "tools/backend.py").read_text().splitlines(keepends=True)
    backend = [BUILD if line.startswith("    command =") else line for line in backend]
    first = repo.commit("Look like Triton", TREE | {"tools/backend.py": "".join(backend)})
    calling = "int proton_record();\nint core() { return Shared + proton_record(); }\n"
    needs_proton = repo.commit("Call proton", {"lib/core.cpp": CORE.splitlines()[0] + "\n" + calling})
    broken = repo.commit("Break", {"lib/core.cpp": "int core() { return missing; }\n"})
    header = {"include/triton/Dialect/Triton/IR/Dialect.h": "Later shared = 20;\n"}
    user = "using Later = int;\n" + CORE.replace("Shared", "shared")
    not_by_itself = repo.commit("A header that needs its user", header | {"lib/core.cpp": user})
    calls, launcher = tmp_path / "calls.log", tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\necho "$@" >> {calls}\nexec "$@"\n')
    launcher.chmod(0o755)
    settings = load_settings(repo.settings(launcher=str(launcher)))
    cache = Cache(tmp_path / "cache")
    builder = SourceBuilder(Repository.open(repo.path), settings, cache, needs=kernel_needs("cuda:90"))

    def compiled():
        """Each call's source, and whether it had the precompiled header."""
        found = []
        for call in calls.read_text().splitlines():
            source = Path(call.partition(" -c ")[2].split()[0]).name
            found += [] if source == "triage-empty.cpp" else [(source, "cmake_pch" in call)]
        calls.unlink()
        return sorted(found)

    build = builder.build(first)
    assert evaluate(build) == "11"
    assert compiled() == [
        ("clash.cpp", False),
        ("clash.cpp", True),
        ("core.cpp", True),
        ("dialect.cpp", True),
        ("main.cc", False),
    ]
    (rules,) = cache.root.glob("build-trees/*/tree/build/build.ninja")
    assert "pool = triage_links" in rules.read_text()
    call = f"import ctypes; ctypes.CDLL('{build.folder}/toy/native.so').verify()"
    stopped = subprocess.run([sys.executable, "-c", call], capture_output=True, text=True)
    assert stopped.returncode != 0
    assert "[build] lean = false" in stopped.stderr

    assert evaluate(builder.build(needs_proton)) == "111"
    assert compiled() == [("core.cpp", True), ("proton.cpp", True)]
    with pytest.raises(Unbuildable, match=r"lib/core\.cpp:1:\d+: error: .*missing"):
        builder.build(broken)
    assert evaluate(builder.build(not_by_itself)) == "21"


@pytest.mark.parametrize(
    ("needs", "table", "expected"),
    [
        (kernel_needs("cuda:90"), {}, (True, False, ("amd", "proton"))),
        (kernel_needs("hip:gfx942"), {}, (True, False, ("proton",))),
        (kernel_needs(None), {"optimize": True}, (True, True, ("proton",))),
        (kernel_needs("cuda:90"), {"env": {"TRITON_BUILD_PROTON": "ON"}}, (True, False, ("amd",))),
        (kernel_needs("cuda:90", Path(__file__)), {}, (True, False, ("amd",))),
        (kernel_needs("cuda:90"), {"lean": False}, (False, True, ())),
        (kernel_needs("cuda:90"), {"command": "make"}, (False, True, ())),
        (Needs(), {}, (False, True, ())),
        (Needs(), {"lean": True, "optimize": False}, (True, False, ())),
    ],
)
def test_the_probe_decides_what_the_settings_leave_open(needs, table, expected):
    recipe = Recipe.load(load_settings(None), needs, **table)
    assert (recipe.lean, recipe.optimize, recipe.left_out) == expected


def test_proton_is_built_for_a_module_that_the_kernels_file_imports(tmp_path):
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/timing.py").write_text("import plain, triton.profiler\n")
    (tmp_path / "plain.py").write_text("import plain\n")
    (tmp_path / "timed.py").write_text("from suite.timing import scope\n")
    unused = {name: kernel_needs(None, tmp_path / name).unused for name in ("plain.py", "timed.py", "suite")}
    assert unused == {"plain.py": ("proton",), "timed.py": (), "suite": ()}


def test_jobs_and_links_fit_the_memory():
    assert parallelism(64, 24 * GIB, optimize=True) == Parallelism(4, 1)  # as Triton's CI has on 32 GB
    assert parallelism(64, 24 * GIB, optimize=False) == Parallelism(10, 4)
    assert parallelism(8, 500 * GIB, optimize=True) == Parallelism(8, 8)
    assert parallelism(64, GIB, optimize=True) == Parallelism(1, 1)
