"""A subject always runs again, and only a compile with the same content is reused."""

from pathlib import Path

import pytest

from tests.measure.recordings import HEAD, record_with
from triage.analysis.cause.locations import located_lines
from triage.config import load_settings
from triage.measure import codegen
from triage.measure.environment import Environment
from triage.measure.stages import stage_texts
from triage.measure.subjects import find_subject
from triage.model.stored import Record
from triage.model.variants import Recompile, RecompiledCase, Variant
from triage.progress import Silent
from triage.runs import start_run
from triage.targets import TARGETS
from triage.worker.compiler import lines

pytestmark = pytest.mark.triton

SCRIPT = """
import os, torch, triton
import triton.language as tl
from triton._C.libtriton import passes
import amounts

@triton.jit
def imported(x):
    tl.store(x, amounts.AMOUNT)

@triton.jit
def fixed(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 1.0)

x = torch.empty(256, device="cuda")
fixed[(1,)](x, 16)
imported[(1,)](x)
fixed[(1,)](x, int(os.environ["WIDTH"]))
with triton.knobs.nvidia.scope():
    triton.knobs.nvidia.disable_ptxas_opt = os.environ["WIDTH"] == "64"
    fixed[(1,)](x, 128)
if os.environ["WIDTH"] == "64":
    passes.common.add_cse = lambda manager: None
fixed[(1,)](x, 256)
"""


def test_a_compile_is_reused_only_if_all_that_it_reads_is_the_same(tmp_path, monkeypatch):
    script, log, ptxas = tmp_path / "script.py", tmp_path / "log", tmp_path / "ptxas"
    script.write_text(SCRIPT)
    with Environment(load_settings(), Silent()) as env, start_run(env.cache, "test", Record()) as run:
        real = env.python.triton_folder / "backends/nvidia/bin/ptxas"
        ptxas.write_text(f'#!/bin/sh\necho "$*" >> {log}\nexec {real} "$@"\n')
        ptxas.chmod(0o755)
        variables = dict.fromkeys(("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"), str(ptxas))
        variant = Variant(name="installed", build=env.prebuilt.get("installed"), variables=variables)

        def record(width, amount):
            monkeypatch.setenv("WIDTH", str(width))
            Path(tmp_path, "amounts.py").write_text(f"AMOUNT = {amount}")
            log.write_text("")
            recording = codegen.record(env, run, variant, find_subject(str(script)), TARGETS["cuda:90"])
            assert [launch.result.passed for launch in recording.launches] == [True] * 5
            return recording, log.read_text().count("--gpu-name")

        first, compiles = record(32, 1.0)
        assert compiles == 5
        assert record(32, 1.0) == (first, 0)
        assert first.ptxas.path == str(ptxas)

        changed, compiles = record(64, 2.0)
        assert compiles == 4
        pairs = zip(first.launches[:4], changed.launches[:4], strict=True)
        assert [old.fingerprint == new.fingerprint for old, new in pairs] == [True, False, False, False]

        for kept in env.cache.root.glob("compiles/*/[!.]*"):
            kept.write_bytes(kept.read_bytes()[:-30])
        again, compiles = record(32, 1.0)
        assert compiles == 5
        assert [each.fingerprint for each in again.launches] == [each.fingerprint for each in first.launches]


IN_ORDER = """
import os, torch, triton
import triton.language as tl

@triton.jit
def first(x):
    tl.store(x, 1.5)

@triton.jit
def sums(x, y, rows, width):
    columns = tl.program_id(0) * 32 + tl.arange(0, 32)
    total = tl.zeros((128, 32), tl.float32)
    for at in range(0, rows, 128):
        total += tl.load(x + (at + tl.arange(0, 128))[:, None] * width + columns[None, :])
    tl.store(y + columns, tl.sum(total, 0))

x = torch.empty(8192, 4096, device="cuda")
if os.environ["HAS_FIRST"]:
    first[(1,)](x)
sums[(128,)](x, x[0], 8192, 4096)
"""


@pytest.mark.once
def test_what_an_earlier_compile_leaves_in_llvm_does_not_depend_on_the_cache(env, tmp_path):
    (tmp_path / "script.py").write_text(IN_ORDER)
    subject, compiles = find_subject(str(tmp_path / "script.py")), tmp_path / "compiles"
    compiles.mkdir()
    with start_run(env.cache, "test", Record()) as run:

        def record(has_first, compiling=None):
            build, variables = env.prebuilt.get("3.2.0"), {"HAS_FIRST": has_first}
            variant = Variant(name="3.2.0", build=build, variables=variables, compiling=compiling)
            return codegen.record(env, run, variant, subject, TARGETS["cuda:90"], compiles=compiles)

        def code(recording):
            return recording.launches[-1].binaries[0].fingerprint

        cold = record("1")
        entry = max(compiles.iterdir(), key=lambda path: path.stat().st_size)
        assert code(record("")) != code(cold)
        entry.unlink()
        assert code(record("1")) == code(cold)
        last = cold.launches[-1]
        case = RecompiledCase(case=last.case, kernel="sums", step=last.step, config="", options=[{}])
        assert code(record("1", Recompile(tape=cold.tape, cases=[case]))) == code(cold)


MOVING = """
sys.addaudithook(
    lambda event, args: event == "subprocess.Popen" and "--gpu-name" in str(args[1]) and log.write("ptxas ")
)
log = open(__file__ + ".log", "w", buffering=1 << 10)

@triton.jit
def edited(x):
    {body}

@triton.jit
def helper(values):
    return tl.sum(values * values, 0)

@triton.jit
def moved(x):
    values = tl.load(x + tl.arange(0, 256))
    tl.store(x, helper(values))

edited[(1,)](x)
moved[(1,)](x, enable_fp_fusion={fuses})
log.close()
"""


@pytest.mark.parametrize("revision", ["3.0.0", "3.9.0"])
def test_an_edit_compiles_only_its_kernel_and_the_others_get_their_new_lines(env, tmp_path, revision):
    script = tmp_path / "script.py"

    def located(run, recording):
        stages = stage_texts(run.blobs, recording.launches[-1].binaries[0])
        return {stage: located_lines(stage, text) for stage, text in stages.items()}

    def record(body, *, fuses=True, **how):
        script.write_text(HEAD + MOVING.format(body=body, fuses=fuses))
        return record_with(env, script, revision, read=located, **how), Path(f"{script}.log").read_text()

    short, long = "tl.store(x, 1.0)", "tl.store(x, 1.0)\n    tl.store(x + 1, 2.0)"
    before, ran = record(short)
    assert ran == "ptxas " * 2
    after, ran = record(long)
    assert ran == "ptxas "
    (tmp_path / "none").mkdir()
    assert after == record(long, compiles=tmp_path / "none")[0] != before

    other_knob = {"TRITON_KNOB": "1"}  # so the compiler runs again, and gives the same PTX
    assert record(short, variables=other_knob) == (before, "")
    assert record(short, variables=other_knob, fuses=False)[1] == "ptxas "
    assert record(short, variables={"TRITON_ALWAYS_COMPILE": "1"})[1] == "ptxas " * 2


def test_code_that_holds_its_line_is_not_moved():
    old, new = {"k.py": [3]}, {"k.py": [5]}
    outputs = {"ttir": 'loc("k.py":3:1)', "llir": "ret void"}
    assert lines.moved(outputs, old, new)["ttir"] == 'loc("k.py":5:1)'
    assert lines.moved(outputs | {"llir": "call void @__assertfail(i32 3)"}, old, new) is None
    assert lines.moved(outputs | {"spirv": "of another vendor"}, old, new) is None
