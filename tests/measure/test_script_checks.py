"""A script's own checks go on the tape. The tape is played here, with a function in the kernel's place."""

import json

import pytest

from tests.device_inputs import write_script
from triage.config import load_settings
from triage.measure import codegen
from triage.measure.environment import Environment
from triage.measure.subjects import find_subject
from triage.model.observations import Sampled
from triage.model.variants import Variant
from triage.progress import Silent
from triage.runs import start_run
from triage.targets import find_target

pytestmark = pytest.mark.triton

SETUP = """import math, sys, numpy as np
x = torch.randn(64, device="cuda")
y = launch(x, BLOCK=64)
want = 2.5 * x
torch.manual_seed(3)
drawn = launch(torch.randn(64, device="cuda"), BLOCK=64)
torch.manual_seed(3)
again = 2.5 * torch.randn(64, device="cuda")
"""
# Each accepts an error of 0.001 in every element, and not one of 0.1.
BINDING = [
    "torch.testing.assert_close(y, want, atol=0.01, rtol=0)",
    "torch.testing.assert_close(actual={'y': [y.cpu()]}, expected={'y': [want.cpu()]}, atol=0.01, rtol=0)",
    "torch.testing.assert_close(drawn, again, atol=0.01, rtol=0)",
    "torch.testing.assert_close(torch.cat(y.chunk(2)), want, atol=0.01, rtol=0)",
    "triton.testing.assert_close(y, want)",
    "assert torch.allclose(y, want, 0, 0.01), 'wrong'",
    "close = torch.allclose(y, want, atol=0.01)\nprint(close)\nassert close",
    "assert y[None].allclose(want, atol=0.01)",
    "assert (y - want).abs().max() < 0.01",
    "assert not ((y - want).abs() > 0.01).any().item()",
    "error = (y - want).abs().max().item()\nassert error <= 0.01, f'off by {error:.3f}'",
    "assert 0.01 > (y - want).norm().item() / want.norm().item() / 2",
    "assert (y - want).abs().max() < 0.01 + 0 * y.abs().max().item()",
    "misses = ((y - want).abs() > 0.01).sum().item()\nassert misses == 0, f'{misses:d} are wrong'",
    "if (y - want).abs().max().item() > 0.01: sys.exit(1)",
    "if not torch.allclose(y, want, atol=0.01): raise ValueError",
    "assert torch.isclose(y, want, atol=0.01).all()",
    "assert float((y - want).abs().max()) < 0.01",
    "np.testing.assert_allclose(y.cpu().numpy(), want.cpu().numpy(), atol=0.01)",
    "assert np.allclose(y.cpu().numpy(), want.cpu().numpy(), atol=0.01)",
]
EXACT = ["assert torch.equal(y, want)", "torch.testing.assert_close(y, want)"]
PRINTED = "print(torch.allclose(y, want, atol=0.01))"
PARTIAL = [
    "torch.testing.assert_close(y[:8], want[:8], atol=0.01, rtol=0)",
    "torch.testing.assert_close(torch.cat([y[:32], y[:32]]), want[:32].repeat(2), atol=0.01, rtol=0)",
    "torch.testing.assert_close(torch.cat([y[:16], y[32:]]), torch.cat([want[:16], want[32:]]))",
    "assert not y.isnan().any()",
]
NO_CHECKS = [
    "assert not torch.allclose(y, x)",
    "same = torch.equal(y, x)\nassert not same",
    "same = torch.equal(y, x); assert not same",
    "assert (y - want).abs().max() < 0.01 or x.numel() < 4",
    "assert max((y - want).max().item(), (want - y).max().item()) < 0.01",
    "torch.testing.assert_close(want, x * 2.5)",
]
SAMPLED = "torch.testing.assert_close(y.repeat(8192), want.cpu().repeat(8192), atol=0.01, rtol=0)"
RETRIED = (
    "try: torch.testing.assert_close(y, want)\n"
    "except AssertionError: torch.testing.assert_close(y, want, atol=0.01, rtol=0)"
)
LOOPS = [
    "for _ in range(17):\n    assert not y.isinf().any()",
    "for _ in range(17):\n    torch.testing.assert_close(y, want)",
]
STATEMENTS = [*LOOPS, RETRIED, *BINDING, *EXACT, PRINTED, SAMPLED, *PARTIAL, *NO_CHECKS]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Each statement's checks, and whether one passes if the kernel is off by some error."""
    from triage.worker.device.outputs import run_check
    from triage.worker.record.playback import Playback

    folder = tmp_path_factory.mktemp("checks")
    script = write_script(folder / "s.py", SETUP)
    lines = {}
    for statement in STATEMENTS:
        script.write_text(f"{script.read_text()}{statement}\n")
        line = script.read_text().count("\n")
        if statement == RETRIED or statement.startswith(("close =", "same =")):  # the call is on the first
            line -= statement.count("\n")
        lines[statement] = f"s.py, line {line}"
    with (
        Environment(load_settings(cache_dir=folder / "cache", offline=True), Silent()) as env,
        start_run(env.cache, "test", Sampled(order=0, samples={})) as run,
    ):
        installed = Variant(name="installed", build=env.prebuilt.get("installed"))
        recording = codegen.record(env, run, installed, find_subject(str(script)), find_target("cuda:90"))
    assert recording.result.passed, recording.result
    steps = json.loads((run.blobs / recording.tape).read_bytes())

    def passes(check, error):
        playback = Playback(steps, run.blobs, "cpu", lambda _, t: t["y"].copy_(2.5 * t["x"] + error))
        got, want = playback.make(check.got + check.want, check.step)
        return run_check(check, [got], [want]).passed

    found = {each: [c for c in recording.script_checks if c.case == place] for each, place in lines.items()}
    return found, passes, [gap.what for gap in recording.unrun_checks], lines


@pytest.mark.parametrize("statement", [*BINDING, PRINTED])
def test_a_check_runs_with_the_scripts_tolerance(recorded, statement):
    found, passes, *_ = recorded
    (check,) = found[statement]
    assert [passes(check, error) for error in (0, 0.001, 0.1)] == [True, True, False]
    assert (check.covers, check.is_binding) == ({"scale 64 fp32": ["y"]}, statement != PRINTED)


@pytest.mark.parametrize("statement", EXACT)
def test_a_strict_check_stays_strict(recorded, statement):
    found, passes, *_ = recorded
    (check,) = found[statement]
    assert [passes(check, error) for error in (0, 0.001)] == [True, False]


@pytest.mark.parametrize("statement", PARTIAL)
def test_a_check_of_a_slice_or_for_nan_runs_and_vouches_for_no_output(recorded, statement):
    found, passes, *_ = recorded
    (check,) = found[statement]
    assert ([passes(check, 0), passes(check, float("nan"))], check.covers) == ([True, False], {})


@pytest.mark.parametrize("statement", NO_CHECKS)
def test_a_condition_that_need_not_hold_is_no_check(recorded, statement):
    assert recorded[0][statement] == []


def test_a_check_against_a_sample_of_a_large_host_tensor_does_not_bind(recorded):
    assert [check.is_binding for check in recorded[0][SAMPLED]] == [False]


def test_a_check_that_falls_back_on_a_looser_one_does_not_bind(recorded):
    assert [check.is_binding for check in recorded[0][RETRIED]] == [False]


def test_a_comparison_that_a_loop_repeats_too_often_is_a_gap(recorded):
    *_, unrun, lines = recorded
    assert unrun == [f"the check at {lines[LOOPS[1]]}"]
