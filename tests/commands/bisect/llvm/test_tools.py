"""The lines of `opt` and `llc`, how their endings are read, and the flags that name them."""

import multiprocessing
import shutil
import signal
import subprocess

import pytest

from tests.commands.bisect.llvm.support import ToyLlvm, llc_script, write_program
from tests.gitrepo import GitRepo
from tests.toyrepo import ToyRepo, library
from triage import process
from triage.builds.llvm import LlvmBuilder, find_binaries
from triage.cache import Cache
from triage.config import load_settings
from triage.errors import BadInput
from triage.history.repository import Repository
from triage.measure.llvm import tool_line
from triage.model.components import LlvmCall
from triage.model.studies import Crossing
from triage.progress import Silent
from triage.redaction.echoes import hide_in_output
from triage.runs import stored_text
from triage.worker.compiler.llvm_tools import llc_arguments, opt_arguments, run_tool
from triage.worker.errors import Unsupported

pytestmark = pytest.mark.once

NEW_IR = """target datalayout = "e-p3:32:32-i64:64-i128:128-v16:16-v32:32-n16:32:64"
define ptx_kernel void @k(ptr addrspace(1) captures(none) %p, float %a, float %b) #0 {
  %product = fmul float %a, %b
  %sum = fadd float %product, %a
  %unused = icmp samesign ult i32 1, 2
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  store float %sum, ptr addrspace(1) %p
  ret void
}
declare void @llvm.nvvm.barrier.cta.sync.aligned.all(i32)
attributes #0 = { "nvvm.reqntid"="512" }
"""
FLAGS = llc_arguments(NEW_IR, "nvptx64-nvidia-cuda", "sm_90a", "+ptx80", [], True, False)
REAL_LLC = next(filter(None, (shutil.which(f"llc-{version}") for version in range(19, 23))), None)


@pytest.mark.skipif(not REAL_LLC, reason="needs llc-19 or later")
def test_a_real_llc_takes_the_line_and_the_ir_of_a_newer_llvm(tmp_path):
    later = [*(each.replace("ptx80", "ptx990") for each in FLAGS), "-nvptx-switch-of-a-later-llvm"]
    assembly = run_tool(REAL_LLC, later, NEW_IR, tmp_path)
    for part in (".reqntid 512", "fma.rn.f32", "bar.sync", ".target sm_90a"):
        assert part in assembly
    with pytest.raises(Unsupported, match="not a recognized processor"):
        run_tool(REAL_LLC, [each.replace("sm_90a", "sm_9000") for each in FLAGS], NEW_IR, tmp_path)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("echo 'llc: error: llc: input.ll:2:9: error: expected type' >&2; exit 1", "expected type"),
        ("echo .entry k", "drops the launch bounds"),
        ("echo .reqntid; echo .extern .func llvm.nvvm.new", "does not know llvm.nvvm.new"),
        ("echo \"llc: Unknown command line argument '-x'.\" >&2; exit 1", "Unknown command line"),
    ],
)
def test_a_tool_that_misreads_the_kernel_is_untestable(tmp_path, body, reason):
    llc = write_program(tmp_path / "llc", f"#!/bin/sh\n{body}\n")
    with pytest.raises(Unsupported, match=reason):
        run_tool(str(llc), FLAGS, NEW_IR, tmp_path)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("body", "status"), [("kill -ABRT $$", -signal.SIGABRT), ("exit 1", 1)])
def test_a_tool_that_dies_ends_the_compile_as_tritons_own_llvm_does(tmp_path, capfd, body, status):
    llc = write_program(tmp_path / "llc", f"#!/bin/sh\necho LLVM ERROR: Cannot select >&2\n{body}\n")
    fork = multiprocessing.get_context("fork").Process(
        target=run_tool, args=(str(llc), FLAGS, NEW_IR, tmp_path)
    )
    fork.start()
    fork.join()
    assert fork.exitcode == status
    assert "LLVM ERROR: Cannot select" in capfd.readouterr().err


def test_the_line_of_a_bug_report_survives_storing():
    calls = {
        "llvm-opt": LlvmCall(flags=opt_arguments("O3", disable_slp_vectorizer=True)),
        "llvm-backend": LlvmCall(flags=FLAGS),
    }
    stored = Crossing.model_validate_json(stored_text(Crossing(llvm_calls=calls))).llvm_calls
    llc = (
        "llc -O3 -mtriple=nvptx64-nvidia-cuda -mcpu=sm_90a -relocation-model=pic -trap-unreachable "
        "-mattr=+ptx80 -fp-contract=fast -nvptx-short-ptr"
    )
    assert tool_line("llvm-backend", stored, "a b.ll") == f"{llc} 'a b.ll' -o kernel.s"
    assert tool_line("llvm-opt", stored, "k.ll").endswith(f"-vectorize-slp=false k.ll | {llc} -o kernel.s")


def test_binaries_are_found_in_any_form_and_sorted_by_version(tmp_path):
    write_program(tmp_path / "a/bin/llc", llc_script("", "21.1.8"))
    write_program(tmp_path / "b/llc", llc_script("", "9.0.1"))
    suffixed = write_program(tmp_path / "llc-21", llc_script("", "21.1.8"))
    opt = write_program(tmp_path / "opt-21", "")
    (tmp_path / "llc-9").symlink_to("b/llc")
    given = [str(tmp_path / name) for name in ("llc-21", "a", "b", "b/llc", "llc-9")]
    with pytest.raises(BadInput, match="is no llc"):
        find_binaries([*given, str(opt)], process.run)
    found = find_binaries(given, process.run)
    names = ["LLVM 9.0.1", f"LLVM 21.1.8 ({suffixed})", f"LLVM 21.1.8 ({tmp_path}/a/bin/llc)"]
    assert [each.name for each in found] == names
    assert [each.files.get("opt") for each in found] == [None, str(opt), None]


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ([], "Name either binaries"),
        (["--llvm=old", "--llvm-repo=llvm"], "Name either binaries"),
        (["--llvm=old"], "at least two"),
        (["--llvm=old", "--llvm=nowhere"], "is no llc"),
        (["--llvm-repo=nowhere"], "Check --llvm-repo"),
        (["--llvm-repo=llvm"], "Name its commit with --llvm-good"),
        (["--llvm-repo=llvm", "--llvm-good=main", "--llvm-bad=0123abcd"], "0123abcd (--llvm-bad) is not one"),
        (["--llvm-repo=llvm", "--llvm-good=main", "--llvm-bad=main"], "have one LLVM"),
    ],
)
def test_bad_flags_are_refused_before_any_compile(call, index, tmp_path, flags, told):
    ToyLlvm(tmp_path / "llvm", "")
    write_program(tmp_path / "old/llc", llc_script(""))
    (tmp_path / "k.ttir").write_text("module { tt.func public @k() { tt.return } }\n")
    ran = call("bisect-llvm", "3.3.0", "3.4.0", "--kernel", "k.ttir", *flags)
    assert (ran.code, told in ran.stderr) == (2, True), ran.stderr


def test_a_culprit_that_moves_the_pin_gets_the_command_that_goes_on(call, tmp_path):
    repo = ToyRepo(tmp_path / "toy")
    repo.settings()
    parent = repo.commit("Pin LLVM", {"cmake/llvm-hash.txt": "a" * 40})
    bump = repo.commit("Bump LLVM", {"cmake/llvm-hash.txt": "b" * 40} | library(200))
    (tmp_path / "repro.py").write_text("import toy; assert toy.value() < 150")
    command = ["bisect", "--script", "repro.py", "--repo", repo.path, "--good", parent]
    ran = call(*command, "--json", "--out", "report.md")
    (entry,) = ran.json["llvm"]
    words = (
        f"triage bisect-llvm --kernel repro.py {parent} {bump} --repo={repo.path} --llvm-repo=llvm-project"
    )
    assert entry == {"culprit": bump, "command": words, "run": None, "error": None}
    assert words in (tmp_path / "report.md").read_text()
    assert "Name the script with --kernel" in call(*command, "--llvm-repo", repo.path).stderr


@pytest.mark.once
@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("ninja")), reason="needs CMake and Ninja")
def test_a_tree_with_assembly_builds_through_a_launcher_and_its_log_is_legible(tmp_path, monkeypatch):
    """LLVM has `.S` files, and CMake gives their compiler none of the words after the first of `CC`."""
    monkeypatch.setenv("TRIAGE_LLVM_LAUNCHER", "env")
    project = "project(LLVM C ASM)\nset(CMAKE_RUNTIME_OUTPUT_DIRECTORY bin)\n"
    tools = "add_executable(opt main.c)\nadd_executable(llc main.c hash.S)\n"
    sources = {"CMakeLists.txt": project + tools, "main.c": "int main(void) { return 7; }", "hash.S": ""}
    repo = GitRepo(tmp_path / "llvm-project")
    sha = repo.commit("Start", {f"llvm/{name}": text for name, text in sources.items()})
    cache = Cache(tmp_path / "cache")
    made = LlvmBuilder(Repository.open(repo.path), load_settings(), cache, Silent(), "cuda").build(
        sha, retry=True
    )
    assert subprocess.run([made.files["llc"]]).returncode == 7
    assert hide_in_output("error: llvm/lib/A.cpp in triage-build") == "error: llvm/lib/A.cpp in triage-build"
