"""Real compilers, taken apart. The figures are those of plain compiles."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from triage.analysis.cause import knobs
from triage.analysis.cause.components import blame
from triage.analysis.cause.judging import Judge
from triage.measure.crossing import cross
from triage.measure.recompile import Trials, recording_of, with_options
from triage.measure.spec import make_spec
from triage.measure.stages import compare_case
from triage.model.stored import Record
from triage.model.variants import Variant
from triage.runs import start_run

pytestmark = pytest.mark.triton
INPUTS = Path(__file__).parents[2] / "inputs"


def crossed(env, script, good, bad, **spec_fields):
    with start_run(env.cache, "test", Record()) as run:
        spec = make_spec(env, kernel=str(script)).model_copy(update=spec_fields)
        builds = {"good": env.prebuilt.get(good), "bad": env.prebuilt.get(bad)}
        seen = {side: recording_of(env, run, spec, Variant(name=side, build=builds[side])) for side in builds}
        study = compare_case(run, seen["good"].launches[0], seen["bad"].launches[0])
        found = cross(Trials(env, run, spec, builds, seen), Judge(study, [], 5))
    return Judge(study.model_copy(update={"crossing": found.crossing, "variants": found.variants}), [], 5)


def test_a_crash_is_placed_between_old_releases(env):
    judge = crossed(env, INPUTS / "explain" / "chained_dot.py", "3.1.0", "3.2.0")
    assert (judge.symptom, blame(judge).components) == ("fails", ["ttgir", "lowering"])
    assert blame(judge).is_span  # this kernel's TTGIR does not parse between them
    assert blame(judge).compiler_pass == "ConvertTritonGPUToLLVM"  # of an abort, which names none
    assert judge.study.stage_diff.stage == "llir"
    assert list(judge.bad.stages) == ["ttir"]


def test_a_silent_crash_has_one_signature_in_the_plain_compile_and_in_the_mixes(env):
    judge = crossed(env, INPUTS / "explain" / "sum_in_loop.ttir", "3.2.0", "3.0.0")
    assert judge.bad.result.signature == "SIGSEGV in TritonGPUOptimizeThreadLocality"
    assert blame(judge).components == ["ttgir"]


def test_the_pass_that_drops_a_swizzle_is_found(env):
    judge = crossed(env, INPUTS / "explain" / "chunk_state.ttir", "3.7.1", "3.8.0")
    assert (judge.pass_diff.name, judge.pass_diff.only_in) == ("TritonGPUPipeline", None)
    assert "vec = 1, perPhase = 1" in judge.pass_diff.diff


def test_the_pasted_line_sets_llvms_option(env, tmp_path):
    """Triton prints each pass that it skips."""
    line = knobs.line_of(knobs.without_pass("sroa"))
    ir = tmp_path / "k.ttir"
    ir.write_text("module { tt.func public @k() { tt.return } }\n")
    compiling = f"triton.compile({str(ir)!r}, target=triton.backends.compiler.GPUTarget('cuda', 90, 32))"
    variables = {"PYTHONPATH": str(env.prebuilt.get("3.9.0").folder), "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", f"{line}\nimport triton\n{compiling}"],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Skipping pass: SROAPass" in done.stderr


def test_amds_components_run_one_by_one(env, tmp_path):
    ir = tmp_path / "k.ttir"
    ir.write_text("module {\n  tt.func public @k() {\n    tt.return\n  }\n}\n")
    crossing = crossed(env, ir, "3.7.1", "3.8.0", target="hip:gfx942").study.crossing
    assert (crossing.obstacle, crossing.round_trips, crossing.shared_llvm) == (None, [], None)


def test_an_option_that_fails_is_not_taken_for_an_error_that_the_test_expects(env, tmp_path):
    suite = tmp_path / "test_fill.py"
    suite.write_text(
        "import torch, triton, triton.language as tl\n"
        "@triton.jit\n"
        "def fill(x):\n"
        "    tl.store(x, 1.0)\n"
        "def test_fill():\n"
        "    fill[(1,)](torch.empty(1, device='cuda'))\n"
    )
    with start_run(env.cache, "test", Record()) as run:
        spec, build = make_spec(env, kernel=str(suite)), env.prebuilt.get("installed")
        seen = recording_of(env, run, spec, Variant(name="bad", build=build))
        case = with_options(seen.launches[0], "", [{"num_warps": 3}, {"num_warps": 2}])
        (launch,) = Trials(env, run, spec, {"bad": build}, {"bad": seen}).recompile("bad", [case]).launches
    assert [binary.result.outcome for binary in launch.binaries] == ["fail", "pass"]
