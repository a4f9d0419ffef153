"""The whole search, over a generated CMake repository whose `llc` has the back end of one real release."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.commands.bisect.llvm.support import ToyLlvm, llc_script, write_program
from tests.manual import from_manual
from tests.toyrepo import ToyRepo
from triage.commands.bisect.llvm.sources import Binaries, find_pins
from triage.history.repository import Repository

pytestmark = [
    pytest.mark.triton,
    pytest.mark.once,
    pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("ninja")), reason="needs CMake and Ninja"),
]
KERNEL = Path(__file__).parents[3] / "inputs/explain/ln_bwd.ttir"
# The toy's wheel then is the release.
SHIM = """import sys
sys.path.insert(0, {folder!r})
__path__ = [{folder!r} + "/triton"]
__file__ = __path__[0] + "/__init__.py"
exec(compile(open(__file__).read(), __file__, "exec"))
"""


@pytest.fixture
def builds(env):
    return {"good": env.prebuilt.get("3.4.0"), "bad": env.prebuilt.get("3.5.0")}


def pinning(sha, build):
    return {"cmake/llvm-hash.txt": sha, "python/triton/__init__.py": SHIM.format(folder=str(build.folder))}


def test_a_published_wheel_names_its_llvm(env, builds, tmp_path):
    llvm = ToyLlvm(tmp_path / "llvm-project", "")
    llvm.git("tag", "8957e64a")
    llvm.git("tag", "7d5de303", llvm.filler(1, "llvm/README"))
    pins = find_pins(env, None, Repository.open(llvm.path), builds, {"good": None, "bad": None})
    assert pins == (llvm.first, llvm.sha())
    assert Binaries(env, [], builds).row.own_majors == (21, 22)


def test_a_search_of_tritons_commits_goes_on_to_the_commit_of_llvm(cli, builds, tmp_path):
    llvm = ToyLlvm(tmp_path / "llvm-project", builds["good"].folder)
    parent = llvm.filler(10, "clang/lib/Sema.cpp")
    culprit = llvm.commit("[NVPTX] Keep pairs of floats together (#123)", llvm.backend(builds["bad"].folder))
    llvm.filler(10, "llvm/lib/Target/X86/X86.cpp")
    triton = ToyRepo(tmp_path / "triton")
    good = triton.commit("Pin LLVM", pinning(llvm.first, builds["good"]))
    bump = triton.commit("Bump LLVM", pinning(llvm.sha(), builds["bad"]))
    settings = triton.settings(prepare="test -d python")  # which must not reach LLVM's build
    settings.write_text(settings.read_text() + '[llvm]\ncmake_args = "-DTOY_OPTION=given"\n')

    inputs = {"norm.py": KERNEL, "~/triton": triton.path, "v3.4.0": good, "~/llvm-project": llvm.path}
    command = from_manual("llvm.md", "--llvm-repo", "--probe=codegen", "--json", replacing=inputs)
    ran = cli(*command, "--out", "report.md", "--", "num_warps=16")
    assert (ran.code, ran.json["changes"][0]["suspects"]) == (0, [bump]), ran.stderr
    (inside,) = ran.json["llvm"]
    assert (inside["status"], inside["pins"]) == ("found", [llvm.first, llvm.sha()]), inside
    (change,) = inside["changes"]
    assert (change["kind"], change["before"], change["suspects"]) == ("regression", parent, [culprit])
    assert (change["evidence"], change["commit"]["pr"]) == ("codegen", 123)
    (case,) = inside["cases"]
    assert (case["reproduced"], case["ir_from"], case["tools"]) == (True, "good", ["llc"])
    assert [each["stack_bytes"] for each in case["tried"]] == [232, 232, 448, 448]
    assert llvm.builds()[:2] == [[sha, "NVPTX", "given"] for sha in inside["pins"]]  # the ends come first
    assert (len(triton.built()), len(llvm.builds()), ran.json["builds"]) == (2, 4, 6)
    report = (tmp_path / "report.md").read_text()
    assert "Keep pairs of floats" in report
    assert f"--llvm-repo={llvm.path}" in report.partition("To repeat it")[2]

    line = cli("report", inside["run"], "--json", "--out", "llvm.md").json["cases"][0]["line"]
    llc = write_program(tmp_path / "bin/llc", llc_script(builds["bad"].folder))
    variables = os.environ | {"PATH": f"{llc.parent}:{os.defpath}"}
    subprocess.run(line, shell=True, cwd=tmp_path, env=variables, check=True)
    assembly = (tmp_path / "kernel.s").read_text()
    assert "fma.rn.f32" in assembly and ".reqntid 512" in assembly
