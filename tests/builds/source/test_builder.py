import errno
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.gitrepo import GitRepo
from tests.toyrepo import BROKEN, MENDED, ToyRepo, evaluate, front, library
from triage.builds.source.builder import SourceBuilder, Unbuildable
from triage.builds.source.workspace import Workspace
from triage.cache import Cache
from triage.config import load_settings
from triage.errors import BadInput
from triage.history.repository import Repository
from triage.process import in_parallel

pytestmark = pytest.mark.once


@pytest.fixture
def repo(tmp_path):
    return ToyRepo(tmp_path / "toy")


def builder_for(repo, location=None, **table):
    settings = load_settings(repo.settings(**table))
    return SourceBuilder(Repository.open(location or repo.path), settings, Cache(settings.cache_dir))


def test_only_a_native_change_is_built(repo):
    python = repo.commit("Python", front(5) | {"python/toy/new.py": "NEW = 1\n"})
    docs = repo.commit("Docs", {"docs/index.rst": "Toy\n", "python/test/test_toy.py": "pass\n"})
    removed = repo.commit("Remove", {"python/toy/new.py": None})
    native = repo.commit("Native", library(200))
    builder = builder_for(repo)
    builds = [builder.make(sha, may_reuse=True).build for sha in (repo.first, python, docs, removed, native)]
    assert [evaluate(build) for build in builds] == ["100", "105", "105", "105", "205"]
    assert [(build.folder / "toy/new.py").exists() for build in builds] == [False, True, True, False, False]
    assert builds[1].key == builds[2].key != builds[0].key
    assert repo.built() == [repo.first, native]
    assert builder.builds == 2
    assert builder.make(python).origin == "source"


def test_the_cache_goes_by_content_and_settings(repo):
    repo.commit("Change", library(200))
    reverted = repo.commit("Revert", library(100))
    builder_for(repo).build(repo.first)
    assert builder_for(repo).make(reverted, exact=True).build.revision == reverted
    assert repo.built() == [repo.first]
    builder_for(repo, flags="-DOTHER").build(reverted)
    assert repo.built() == [repo.first, reverted]


def test_python_that_the_build_runs_is_not_taken_for_package_code(repo):
    later = repo.edit("Define", "tools/backend.py", " -shared", " -shared -Dvalue=other")
    builder = builder_for(repo)
    assert [builder.make(sha, may_reuse=True).origin for sha in (repo.first, later)] == ["source", "source"]


def test_a_build_leaves_nothing_for_the_next(repo):
    builder = builder_for(repo, prepare='test ! -e python/toy/left; touch python/toy/left "$TRIAGE_COMMIT.c"')
    builder.build(repo.commit("Add", {"python/toy/old.py": "OLD = 1\n"}))
    build = builder.build(repo.commit("Remove", library(1) | {"python/toy/old.py": None}))
    assert not (build.folder / "toy/old.py").exists()


def test_a_failure_shows_the_compilers_error_and_is_not_tried_twice(repo):
    broken = repo.commit("Break", BROKEN)
    still = repo.commit("Python", front(1))
    fixed = repo.commit("Mend", MENDED | library(7))
    builder = builder_for(repo)
    builder.build(repo.first)
    for sha in (broken, broken, still):
        with pytest.raises(Unbuildable, match=r"lib/broken\.c:1:\d+: error: .*missing") as raised:
            builder.make(sha, may_reuse=True)
        assert "CalledProcessError" in raised.value.log.read_text()
    assert evaluate(builder.build(fixed)) == "8"
    assert repo.built() == [repo.first, broken, fixed]


def test_a_failure_is_tried_again_until_something_has_built(repo, tmp_path):
    tool = tmp_path / "tool"
    with pytest.raises(Unbuildable, match="tool: not found"):
        builder_for(repo, prepare="tool", env={"PATH": f"{tmp_path}:$PATH"}).build(repo.first)
    tool.symlink_to(shutil.which("true"))
    assert evaluate(builder_for(repo, prepare="tool", env={"PATH": f"{tmp_path}:$PATH"}).build(repo.first))


def test_a_full_disk_is_not_the_commits_fault(repo, tmp_path):
    full = tmp_path / "full"
    builder = builder_for(repo, prepare=f"if test -e {full}; then cp pyproject.toml /dev/full; fi")
    builder.build(repo.first)
    later = repo.filler()
    full.touch()
    with pytest.raises(OSError, match="No space") as raised:
        builder.build(later)
    assert raised.value.errno == errno.ENOSPC
    full.unlink()
    assert evaluate(builder.build(later)) == "100"


def test_patches_apply_where_they_fit(repo, tmp_path):
    repo.commit("Patch", library(111))
    (tmp_path / "fix.patch").write_text(repo.git("diff", "HEAD^", "HEAD"))
    later = repo.commit("Move on", library(300))
    builder = builder_for(repo, patches=["fix.patch"])
    made = [builder.make(sha) for sha in (repo.first, later)]
    assert [(evaluate(m.build), m.patches) for m in made] == [("111", ("fix.patch",)), ("300", ())]


def test_a_command_of_ones_own_gets_variables_but_no_token(repo, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    command = """echo "OFFSET = $EXTRA$GITHUB_TOKEN" > python/toy/front.py
    PYTHONPATH=tools "$TRIAGE_PYTHON" -c "import backend; backend.build_wheel('$TRIAGE_WHEEL_DIR')" """
    builder = builder_for(repo, command=command, env={"EXTRA": 4})
    assert evaluate(builder.build(repo.first)) == "104"
    # The wheel's front.py is not the commit's, so a change to it cannot be copied in.
    assert evaluate(builder.build(repo.commit("Python", front(9)))) == "104"
    with pytest.raises(BadInput, match="left 0 wheels"):
        builder_for(repo, command="true").build(repo.first)


def test_a_ptxas_that_the_build_was_given_is_there_for_probes(repo, tmp_path):
    (tmp_path / "ptxas").write_text("assembler")
    sha = repo.commit("Backend", {"python/triton/backends/nvidia/__init__.py": ""})
    builder = builder_for(repo, env={"TRITON_PTXAS_PATH": "$TRIAGE_CONFIG_DIR/ptxas"})
    assert (builder.build(sha).folder / "triton/backends/nvidia/bin/ptxas").read_text() == "assembler"
    assert builder.recipe.overridden_pins() == {"ptxas": "TRITON_PTXAS_PATH"}


def test_builds_at_one_time_get_a_work_tree_each(repo):
    shas = [repo.commit(f"Value {value}", library(value)) for value in range(2)]
    assert [evaluate(build) for build in in_parallel(builder_for(repo).build, shas, 2)] == ["0", "1"]


def test_a_partial_clone_builds_an_old_commit(repo, tmp_path):
    repo.commit("Later", library(200))
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = repo.clone(tmp_path / "partial", "--filter=blob:none")
    assert evaluate(builder_for(repo, clone).build(repo.first)) == "100"


def test_a_build_has_the_tags_and_the_fetched_submodules_of_a_shallow_clone(repo, tmp_path):
    part = GitRepo(tmp_path / "part")
    part.commit("Old", {"__init__.py": "PART = 1\n"})
    allowing = ("-c", "protocol.file.allow=always")
    repo.git(*allowing, "submodule", "add", part.path, "python/toy/part")
    old = repo.commit("Add a submodule")
    repo.git("tag", "-a", "v1.2", "-m", "Release")
    part.commit("New", {"__init__.py": "PART = 2\n"})
    repo.git("-C", "python/toy/part", *allowing, "pull", "--quiet")
    new = repo.commit("Move it")
    clone = repo.clone(tmp_path / "shallow", "--depth=2")
    repo.git("-C", clone, *allowing, "submodule", "update", "--init")
    builder = builder_for(repo, clone, prepare="git describe --abbrev=0 | grep v1.2; git log")
    seen = [evaluate(builder.build(sha), "__import__('toy.part').part.PART") for sha in (old, new)]
    assert seen == ["1", "2"]


CMAKE_SETUP = """import pathlib, subprocess
from setuptools import setup
subprocess.check_call(["cmake", "-GNinja", "-S..", "-Bbuild", "-DCMAKE_BUILD_TYPE=Release"])
subprocess.check_call(["cmake", "--build", "build"])
pathlib.Path("toy/native.so").write_bytes(pathlib.Path("build/libnative.so").read_bytes())
setup(name="toy", version="1", packages=["toy"], package_data={"toy": ["*.so"]})
"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.18)
project(toy C)
set(BASE 10 CACHE STRING "")
set_source_files_properties(lib/value.c PROPERTIES COMPILE_DEFINITIONS BASE=${BASE})
add_library(native SHARED lib/value.c lib/filler.c)
"""
TELLS_OPTIMIZATION = """int value(void) {
#ifdef __OPTIMIZE__
  return -1;
#endif
  return BASE;
}
"""


@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("ninja")), reason="needs CMake and Ninja")
def test_setuptools_and_cmake_build_incrementally_and_unoptimised_in_their_own_environment(repo, tmp_path):
    layout = {
        "pyproject.toml": "[tool.ruff]\n",
        "python/setup.py": CMAKE_SETUP,
        "CMakeLists.txt": CMAKE_LISTS,
        "python/toy/old.py": "",
    }
    first = repo.commit("Use CMake", layout | {"lib/value.c": TELLS_OPTIMIZATION, "lib/filler.c": ""})
    (repo.path / "python/toy/old.py").unlink()
    second = repo.edit("Move a cached value", "CMakeLists.txt", "BASE 10", "BASE 20")
    compiled, launcher = tmp_path / "compiled", tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\necho "$@" >> {compiled}\nexec "$@"\n')
    launcher.chmod(0o755)
    prepare = """! "$TRIAGE_PYTHON" -c 'import pytest'; test "$TRITON_HOME" != "$HOME" """
    builder = builder_for(repo, isolated=True, optimize=False, launcher=str(launcher), prepare=prepare)
    builds = [builder.build(sha) for sha in (first, second)]
    assert [evaluate(build) for build in builds] == ["10", "20"]
    assert [(build.folder / "toy/old.py").exists() for build in builds] == [True, False]
    sources = [Path(word).name for word in compiled.read_text().split() if word.endswith(".c")]
    assert sorted(sources) == ["filler.c", "value.c", "value.c"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"patchs": []}, "Did you mean patches"),
        ({"patches": ["none.patch"]}, "Cannot read the patch"),
        ({"patches": ["triage.toml"]}, "holds no patch"),
        ({"launcher": "no-such-launcher"}, "was not found"),
        ({"wheels": "nowhere"}, "does not exist"),
        ({"flags": "-DX='"}, "Bad value"),
    ],
)
def test_bad_settings_are_refused_before_any_build(repo, table, message):
    with pytest.raises(BadInput, match=message):
        builder_for(repo, **table)


def test_cleaning_the_work_tree_follows_no_link_out_of_it(repo, tmp_path):
    own = [tmp_path / "llvm/CMakeFiles/a", tmp_path / "llvm/CMakeCache.txt", tmp_path / "staged/lib/a/a.py"]
    for file in own:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    (repo.path / "llvm").symlink_to(tmp_path / "llvm")
    (repo.path / "build").symlink_to(tmp_path / "staged")
    repo.git("add", "--force", "llvm", "build")
    linked = repo.commit("Link")
    builder = builder_for(repo)
    workspace = Workspace(tmp_path / "work", builder.recipe, tmp_path / "ccache")
    workspace.folder.mkdir()
    for _ in range(2):
        workspace.check_out(Repository.open(repo.path), linked)
    assert (workspace.tree / "llvm").is_symlink()
    assert all(file.exists() for file in own)


def test_a_failure_of_unknown_cause_is_tried_again_and_its_cost_counts(repo, tmp_path):
    down = tmp_path / "down.log"
    burn = """"$TRIAGE_PYTHON" -c 'import time\nwhile time.process_time() < 0.5: pass'"""
    builder = builder_for(repo, prepare=f"if test -e {down}; then {burn}; echo the mirror is down; false; fi")
    builder.build(repo.first)
    later = repo.filler()
    down.touch()
    with pytest.raises(Unbuildable, match="the mirror is down"):
        builder.build(later)
    down.unlink()
    assert builder.make(later).cpu_seconds >= 0.5
    longest = builder.cold_seconds()
    assert longest >= 0.5
    builder.build(repo.filler())  # a quick build says nothing of how long a cold one takes
    assert builder.cold_seconds() >= longest


def test_a_wheel_of_the_commit_that_lacks_its_package_is_passed_over(repo, tmp_path):
    sha = repo.commit("Package", {"python/triton/__init__.py": ""})
    (tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(tmp_path / f"wheels/triton_kernels-1.0+git{sha[:8]}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("triton_kernels/__init__.py", "")
    assert builder_for(repo, wheels="wheels").make(sha).origin == "source"


def test_an_old_commit_is_checked_out_with_the_llvm_address_that_replaced_its_own(repo, tmp_path):
    old = repo.commit("Old", {"setup.py": 'f"https://tritonlang.blob.core.windows.net/llvm-builds/{name}"'})
    workspace = Workspace(tmp_path / "work", builder_for(repo).recipe, tmp_path / "ccache")
    workspace.folder.mkdir()
    workspace.check_out(Repository.open(repo.path), old)
    script = (workspace.tree / "setup.py").read_text()
    assert "https://oaitriton.blob.core.windows.net/public/llvm-builds/{name}" in script


def test_a_build_gets_its_share_of_the_memory_and_not_the_users_build_folder(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_BUILD_DIR", str(tmp_path / "mine"))
    monkeypatch.delenv("MAX_JOBS", raising=False)
    monkeypatch.setattr("triage.process.cores", lambda: 64)
    monkeypatch.setattr("triage.process.most_of_memory", lambda: 96 << 30)
    prepare = 'echo "$MAX_JOBS ${TRITON_BUILD_DIR-unset}" > python/toy/seen'
    build = builder_for(repo, prepare=prepare, builders=4).build(repo.first)
    assert (build.folder / "toy/seen").read_text() == "4 unset\n"
