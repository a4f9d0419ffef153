"""The whole of `triage reduce`: from two revisions to the smallest program found, in a file of its own."""

import contextlib
import functools
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from triage.analysis.reduction.search import Reduced, reduce
from triage.builds.resolve import Revisions
from triage.commands.reduce.forms import Form, IrForm, SourceForm
from triage.commands.reduce.records import KIND, ReduceRequest, Reduction
from triage.commands.reduce.saving import Saver
from triage.commands.reduce.start import find_start
from triage.commands.reduce.tester import Tester
from triage.errors import BadInput, TriageError
from triage.files import digest
from triage.measure.environment import Environment
from triage.measure.method import choose_method
from triage.measure.runs import RunOptions, open_run
from triage.measure.servers import TORCH_MODULES, Servers
from triage.measure.sides import check_sides
from triage.measure.variants import for_compiling
from triage.measure.worker import NO_BUILD
from triage.model.spec import ProbeSpec
from triage.model.studies import Side
from triage.model.variants import Build, Variant
from triage.process import Cancelled
from triage.runs import Run

_RECORDING_MODULES = ["triage.worker.jobs.record", *TORCH_MODULES]
_IR_MODULES = ["triage.worker.jobs.compile_ir"]
_REPLAY_MODULES = ["triage.worker.jobs.replay"]


@dataclass(frozen=True)
class ReduceOptions:
    out: Path
    cases: Sequence[str] = ()
    deadline: float | None = None  # by `time.monotonic`
    fresh: bool = False


def run_reduce(
    env: Environment, revisions: Revisions, spec: ProbeSpec, names: tuple[str, str], options: ReduceOptions
) -> Run:
    if options.out.suffix != ".py" and not spec.is_ir:
        raise BadInput(f"Only IR is reduced to a {options.out.suffix} file. Give --out FILE.py.")
    good, bad = check_sides(revisions, names)
    builds: dict[Side, Build] = {"good": revisions.require(good), "bad": revisions.require(bad)}
    keys = [build.key for build in builds.values()]
    request = ReduceRequest(spec=spec, good=good, bad=bad, builds=keys, cases=list(options.cases))
    modules = _IR_MODULES if spec.is_ir else _RECORDING_MODULES
    with open_run(env, KIND, request, RunOptions(options.fresh)) as run:
        for side, build in builds.items():
            env.servers.start(for_compiling(Variant(name=side, build=build)), modules)
        if not spec.is_ir and choose_method(env, spec) == "replay" and env.settings.executor == "local":
            env.servers.start(NO_BUILD, _REPLAY_MODULES, forks=False)
        start = find_start(env, run, builds)
        tester = Tester(env, run, spec, builds, start.seen)
        if spec.is_ir:
            _reduce(env, run, tester, IrForm(start.reproducer), start.case, options)
        else:
            _reduce(env, run, tester, SourceForm(tester, start.reproducer), start.case, options)
    return run


def _reduce(
    env: Environment, run: Run, tester: Tester, form: Form[Reduced], case: str, options: ReduceOptions
) -> None:
    env.progress.status(f"Trying {case} by itself")
    if not tester.begin(form.start, form.suffix):
        raise TriageError(
            f"{case} regresses in the subject ({tester.target.summary}), but not in a file of its own, where "
            "its floats are random and its launch is a plain one. Choose another with --case."
        )
    saver = Saver(run, tester, form, case, options.out, form.begin())
    test = functools.partial(tester.until_one_shows, is_safe=form.is_safe)
    earlier = run.load(KIND, "", Reduction)
    best = form.start
    if earlier and earlier.start == digest(best.text) and test(iter([form.parse(earlier.program)])):
        best = form.parse(earlier.program)
    saver.save(best)
    tester.on_trial = lambda: env.progress.status(saver.status())
    is_finished = False
    try:
        with _until(options.deadline, env.servers):
            for program in reduce(best, form.passes(), test):
                saver.save(program)
            is_finished = True
        env.progress.status("Checking the result")
        saver.finish(is_finished=is_finished)
    except BaseException:
        env.progress.note(f"The best so far is in {saver.out}. Run the same command to go on.")
        raise


@contextlib.contextmanager
def _until(deadline: float | None, servers: Servers) -> Iterator[None]:
    """At `deadline` the trials under way are ended, and the block with them."""
    if deadline is None:
        yield
        return
    timer = threading.Timer(deadline - time.monotonic(), servers.stop)
    timer.start()
    try:
        yield
    except Cancelled:
        if time.monotonic() < deadline:
            raise
    finally:
        timer.cancel()
        timer.join()
    servers.resume()
