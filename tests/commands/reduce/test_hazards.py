"""What the interpreter finds in a kernel. All are tried in forks of one worker."""

import textwrap

import pytest

from triage.measure.variants import for_running, of_revision
from triage.measure.worker import run_job
from triage.model.jobs import HazardsJob
from triage.model.messages import FoundHazards

SCRIPT = """import torch, triton, triton.language as tl
@triton.jit
def kernel(x, out):
    lanes = tl.arange(0, 8)
    i = tl.program_id(0) * 8 + lanes
{body}
x, out = torch.randn((12,), dtype=torch.bfloat16), torch.randn((16,))
kernel[(2,)](x, out)
"""
KINDS = {
    "tl.store(out + i, tl.load(x + i, i < 12, other=0.0) * 1.5)": [],
    "tl.store(out + i, tl.load(x + i, i < 12), i < 12)": [],
    "tl.store(out + i, tl.load(out + i) + 1)": [],
    "tl.store(out, 1.0)": [],
    "tl.atomic_add(out + lanes, 1.0)": [],
    "tl.store(out + tl.max_contiguous(tl.multiple_of(i, 8), 8), 1.0)": [],
    "tl.store(out + i, i)\ntl.debug_barrier()\ntl.load(out + (i ^ 1))": [],
    "tl.store(out + i, tl.load(x + i), i < 12)": ["bounds"],
    "tl.store(out + i - 1, 1.0)": ["bounds"],
    "tl.atomic_add(out + i + 1, 1.0)": ["bounds"],
    "tl.store(out + i, tl.load(x + i, i < 12))": ["unset"],
    "tl.store(out + i, tl.min(tl.load(out + i, i < 12), 0), i < 12)": ["unset"],
    "tl.store(out + lanes, i)": ["race"],
    "tl.store(out + i // 2, i)": ["race"],
    "tl.store(out + i, tl.load(out + (i ^ 1)))": ["race"],
    "tl.store(out + i, i)\ntl.load(out + (i ^ 1))": ["race"],
    "tl.store(out + i, 8 // i)": ["undefined"],
    "tl.store(out + i, i << (i + 30))": ["undefined"],
    "tl.store(out + i, (tl.load(out + i) * 1e30).to(tl.int32))": ["undefined"],
    "tl.store(out + tl.max_contiguous(i ^ 1, 8), 1.0)": ["undefined"],
    "tl.store(out + i, tl.multiple_of(i + 1, 8))": ["undefined"],
}


@pytest.mark.triton
def test_each_kind_is_found_and_a_fork_that_dies_or_hangs_spares_the_next(env, tmp_path):
    variant = for_running(env, of_revision("installed", env.prebuilt.get), None)

    def run(text, **limit):
        (tmp_path / "script.py").write_text(text)
        return run_job(env, HazardsJob(path=str(tmp_path / "script.py"), is_thorough=True), variant, **limit)

    found = {}
    env.servers.start(variant, ["triage.worker.reduction.hazards"])
    assert run("import os; os.kill(os.getpid(), 11)").result.shown == "crash (SIGSEGV)"
    assert run("while True: pass", timeout=0.2).result.outcome == "timeout"
    for body in KINDS:
        worker = run(SCRIPT.format(body=textwrap.indent(body, "    ")))
        assert worker.result.passed, (body, worker.result.detail)
        found[body] = worker.last(FoundHazards).hazards
    assert {body: [each.kind for each in hazards] for body, hazards in found.items()} == KINDS
    assert found["tl.store(out + i - 1, 1.0)"][0].text == "goes out of bounds in `tl.store(out + i - 1, 1.0)`"
