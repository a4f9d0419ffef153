"""Compiles in forks give the recording that compiles in turn give, and a limit keeps what was done."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from tests.measure.recordings import HEAD, record_with
from tests.specs import script_subject
from triage import process
from triage.config import load_settings
from triage.measure.environment import Environment
from triage.measure.meter import Count, describe
from triage.measure.retries import next_try
from triage.model.jobs import RecordJob
from triage.model.messages import CompileEnded, WentAhead
from triage.model.results import Result
from triage.progress import Silent
from triage.targets import TARGETS
from triage.worker.forks import Forks

# The first kernel of a process gets other code from 3.2 than it would later. N = 3 does not compile.
MANY = """
from triage.worker.record import ahead
ahead.AheadRecorder._is_worth_going_ahead = lambda recorder: recorder._compiler.can_fork
open(__file__ + ".runs", "a").write(".")

@triton.jit
def sums(x, y, rows, N: tl.constexpr):
    if N == 8 or N == 32:
        tl.static_print("size", N)
    columns = tl.arange(0, N)
    total = tl.zeros((16, N), tl.float32)
    for at in range(0, rows, 16):
        total += tl.load(x + (at + tl.arange(0, 16))[:, None] * N + columns[None, :])
    tl.store(y + columns, tl.sum(total, 0))

import io, signal
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
sys.stdout = io.StringIO()
y = torch.empty_like(x)
configs = [triton.Config({"N": size}) for size in (4, 8, 16)]
triton.autotune(configs, key=[])(sums)[(1,)](x, y, 16)
for size in (2, 3, 32):
    sums[(1,)](x, y, 16, size)
assert sums[(1,)](x, y, 16, 64).n_regs > 0
assert sys.stdout.getvalue().count("size") == 2
if "TRITON_ABORTS" in os.environ:
    os.abort()
"""


@pytest.mark.triton
@pytest.mark.skipif(process.cores() < 2, reason="needs two cores")
def test_forks_change_nothing_in_a_recording(releases, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(HEAD + MANY)
    runs, found = Path(f"{script}.runs"), {}
    with Environment(load_settings(), Silent()) as env:
        for env.jobs in (1, 2):
            runs.write_text("")
            compiles = tmp_path / str(env.jobs)
            compiles.mkdir()
            found[env.jobs] = record_with(env, script, "3.2.0", compiles=compiles), runs.read_text()
        aborted = record_with(env, script, "3.2.0", compiles=compiles, variables={"TRITON_ABORTS": "1"})
    assert (aborted.result.outcome, aborted.launches) == ("crash", [])  # not what the run ahead had sent
    (in_turn, once), (forked, twice) = found.values()
    assert (once, twice) == (".", "..")
    assert [len(launch.usable) for launch in in_turn.launches] == [3, 1, 0, 1, 1]
    assert forked.result.passed
    assert forked.tape == in_turn.tape
    for ours, theirs in zip(forked.launches, in_turn.launches, strict=True):
        assert (ours.case, ours.usable, ours.result.signature) == (
            theirs.case,
            theirs.usable,
            theirs.result.signature,
        )


HANGS = """
@triton.jit
def fill(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 1.0)

fill[(1,)](x, 16)
fill[(1,)](x, 32)
time.sleep(float(os.environ["TRITON_SLEEP"]))
fill[(1,)](x, 64)
"""


@pytest.mark.triton
def test_a_timeout_keeps_the_launches_before_it(env, tmp_path, monkeypatch):
    script = tmp_path / "script.py"
    script.write_text(HEAD + HANGS)
    whole = record_with(env, script, "3.9.0", variables={"TRITON_SLEEP": "0"})
    monkeypatch.setattr(env, "settings", env.settings.model_copy(update={"timeout": 6}))
    cut = record_with(env, script, "3.9.0", variables={"TRITON_SLEEP": "100"})
    assert cut.result.outcome == "timeout"
    assert cut.tape
    assert [each.fingerprint for each in cut.launches] == [each.fingerprint for each in whole.launches[:2]]


JOB = RecordJob(
    subject=script_subject("k.py"), target=TARGETS["cuda:90"], autotune=None, compiling=None, processes=8
)
TIMEOUT = Result(outcome="timeout", signature="no result in 100 s")


def ended(seconds):
    return [CompileEnded(step="a", seconds=seconds, waiting=0)]


@pytest.mark.parametrize(("last", "outcome"), [(95, "untestable"), (10, "timeout")])
def test_a_worker_that_was_still_compiling_has_not_hung(last, outcome):
    again = next_try(JOB, TIMEOUT, ended(last), 100)
    assert (again.cut.result.outcome, again.cut.steps) == (outcome, ["a"])
    assert next_try(again, TIMEOUT, ended(last), 100) is None


def test_no_revision_is_blamed_for_what_forks_did():
    hungry = Result(outcome="crash", category="host-memory")
    alone = next_try(JOB, hungry, ended(1), 100)
    assert alone == replace(JOB, processes=1)
    assert next_try(alone, hungry, ended(1), 100) is None
    crash = Result(outcome="crash", signature="SIGSEGV")
    assert next_try(JOB, crash, [WentAhead()], 100) == replace(JOB, may_go_ahead=False)
    assert next_try(JOB, crash, ended(1), 100) is None


def test_work_that_gets_no_process_is_left_to_the_caller(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    forks = Forks(lambda: 2, print)
    forks.add("work", lambda: 1)
    assert (forks.unfinished(), forks.take("work")) == ([], None)


def test_a_thread_gets_the_cores_of_those_that_have_ended():
    def share_at_last(is_last):
        share = process.sharing(16)
        while is_last and share() != 16:
            process.pause(0.01)
        return share()

    assert process.in_parallel(share_at_last, [False, False, False, True], 1) == [16] * 4
    first, last = process.in_parallel(share_at_last, [False, True], 16)
    assert (first, last) == (8, 16)


@pytest.mark.parametrize(
    ("counts", "variants", "shown"),
    [
        ([Count(10, 10)], 1, "Compiling: 10 done"),
        ([Count(10, 100)], 0, "Compiling: 10 of at least 100, at least 3 min left"),
        ([Count(15, 15, is_whole=True), Count(5, 5)], 3, "Compiling: 20 of about 45, about 25 s left"),
    ],
)
def test_progress_counts_what_is_known_to_come(counts, variants, shown):
    assert describe(counts, variants, 20) == shown
