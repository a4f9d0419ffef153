"""`triage reduce` on real releases."""

import ast
from pathlib import Path

import pytest

from tests.fake_device import device_file
from tests.manual import from_manual

INPUTS = Path(__file__).parents[2] / "inputs"
WAVES = """import torch, triton, triton.language as tl
@triton.jit
def waves(x, spare):
    tl.store(spare, 1.0)
    tl.store(x + tl.program_id(0), 1.0)
waves[(4,)](torch.randn(16, device="cuda"), torch.randn(1, device="cuda"))
"""
# 3.9.0 has another ptxas. The cubin holds its PTX, for the debugger.
MISCOMPILING = """
    is_wrong = b"release 13" in launch.code and launch.config != "unoptimised"
    if is_wrong and launch.blocks == 4 and b"%ctaid" in launch.code:
        launch.tensors["x"].fill_(100)
    return 100
"""


@pytest.mark.triton
def test_ir_is_cut_into_a_script_and_a_lit_test_and_a_stopped_run_goes_on(releases, cli, tmp_path):
    (tmp_path / "small-test.mlir").write_text("mine")
    words = ["reduce", "--kernel", INPUTS / "ir/chained_dot.ttir", "3.1.0", "3.2.0", "--json", "-j1"]
    stopped = cli(*words, "--out", "small.mlir", "--fresh", "--stop-after", 0, "--", "num_warps=8").json
    assert (stopped["finished"], stopped["lines"]) == (False, 22)
    assert (tmp_path / "small.mlir").read_text().count("tt.dot") == 2

    ran = cli(*from_manual("reduce.md", "chained_dot.ttir", "--json", "-j1"))
    result = ran.json
    assert (ran.code, result["status"], result["finished"], result["run"]) == (
        0,
        "found",
        True,
        stopped["run"],
    )
    assert result["lines"] <= 10 and "getTotalOutDimSize" in result["shows"]
    assert [text.split()[0] for text in result["printed"].values()] == ["pass", "crash"]
    assert "mix" in result["left"]["names"]
    assert (tmp_path / "small-test.mlir").read_text() == "mine"
    test = Path(result["test"]).read_text()
    assert test.startswith("// RUN: triton-opt %s --convert-triton-gpu-to-llvm='compute-capability=90")
    assert "loc(" not in test and test.count("warp_group_dot") == 2


@pytest.mark.triton
@pytest.mark.once
def test_a_wrong_result_is_kept_without_leaving_the_bounds(releases, cli, tmp_path):
    (tmp_path / "waves.py").write_text(WAVES)
    gpu = device_file(tmp_path / "gpu.py", MISCOMPILING)
    inputs = {"tests/inputs/reduce/gated_attention.py": "waves.py", "3.1.0": "3.8.0", "3.2.0": "3.9.0"}
    command = from_manual("reduce.md", "gated_attention.py", "--json", "--fresh", replacing=inputs)
    result = cli(*command, env=gpu).json

    assert (result["symptom"], result["finished"]) == ("outputs", True)
    assert "unoptimised" in result["shows"]
    script = (tmp_path / "small.py").read_text()
    (kernel,) = [each for each in ast.parse(script).body if isinstance(each, ast.FunctionDef)]
    assert [each.arg for each in kernel.args.args] == ["x"]
    # The GPU would be as wrong with a smaller tensor, or with all programs storing their number to one place.
    assert "x = torch.randn((4,), dtype=torch.float32).cuda()" in script
    assert ast.unparse(kernel.body) == "tl.store(x + tl.program_id(0), 1.0)"
    # This GPU cannot run a script, and that is said.
    assert result["status"] == "inconclusive" and result["unchecked"][0]["what"] == "The script"


@pytest.mark.parametrize("out", [[], ["--out", "report.md"], ["--out", "kernel.py"]])
def test_it_needs_a_script_to_write_that_is_not_the_input(call, tmp_path, out):
    (tmp_path / "kernel.py").write_text(WAVES)
    ran = call("reduce", "--kernel", "kernel.py", "3.8.0", "3.9.0", *out)
    assert ran.code == 2 and "--out" in ran.stderr
    assert (tmp_path / "kernel.py").read_text() == WAVES
