"""The one way to observe: what a probe spec's subject or command does under a variant."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from triage.errors import Untestable
from triage.files import digest
from triage.measure import codegen, correctness
from triage.measure.environment import Environment
from triage.measure.inputs import current_call, note_inputs
from triage.measure.metric import run_for_number
from triage.measure.reuse import basis_of, still_holds
from triage.measure.script import run_script
from triage.model.observations import Observation
from triage.model.results import Result, untestable
from triage.model.spec import Metric, ProbeSpec
from triage.model.subjects import Subject
from triage.model.variants import Recompile, Variant
from triage.process import in_parallel
from triage.runs import Run
from triage.wording import short_revision

KIND = "revisions"
_CONFIRMATIONS = 2
_saving = threading.Lock()

Item = TypeVar("Item")
Value = TypeVar("Value")


def observe(
    env: Environment, run: Run, spec: ProbeSpec, variant: Variant, metric: Metric | None = None
) -> Observation:
    """Probe a variant and save what was seen. A user's subject always runs again: it may read anything.

    With `metric`, a command passes only if it prints its number.
    """
    earlier = run.load(KIND, variant.name, Observation)
    basis = basis_of(env.under(variant.python), spec, variant)
    if earlier and still_holds(run, earlier, basis):
        observed = earlier
    else:
        observed = probe(env, run, spec, variant, earlier, metric).model_copy(update={"basis": basis})
    save(run, observed)
    return observed


def probe(
    env: Environment,
    run: Run,
    spec: ProbeSpec,
    variant: Variant,
    earlier: Observation | None = None,
    metric: Metric | None = None,
) -> Observation:
    """As `observe`, but it saves only the blobs."""
    env = env.under(variant.python)
    unavailable = variant.unavailable
    subject = variant.subject or spec.subject
    if not unavailable:
        try:
            if subject:
                return _probe_subject(env, run, spec, variant, subject)
            return _probe_command(env, spec, variant, earlier, metric)
        except Untestable as reason:
            unavailable = untestable(reason)
    return Observation(variant=variant.name, unavailable=unavailable)


def save(run: Run, observed: Observation) -> None:
    with _saving:
        run.save(KIND, observed.variant, observed.model_copy(update={"call": current_call(run)}))


def _forget_earlier_calls(run: Run) -> None:
    """They saw other inputs. If this call is cut short, its run must not set them beside its own."""
    with _saving:
        call = current_call(run)
        for observed in run.load_all(KIND, Observation):
            if observed.call != call:
                run.remove(KIND, observed.variant)


def run_once_more(
    env: Environment,
    run: Run,
    spec: ProbeSpec,
    variant: Variant,
    observed: Observation,
    metric: Metric | None = None,
) -> Observation:
    """Add one run of the command, to count how often it fails."""
    result = _run_command(env, spec, variant, metric)
    observed = observed.model_copy(update={"runs": [*observed.runs, result]})
    save(run, observed)
    return observed


def confirm(env: Environment, run: Run, spec: ProbeSpec, variant: Variant, observed: Observation) -> None:
    """Observe a command again, since a change rests on it. A run that ends otherwise is the one to keep."""
    for _ in range(_CONFIRMATIONS):
        again = probe(env, run, spec, variant)
        if _endings(again) != _endings(observed):
            break
    save(run, observed.model_copy(update={"again": again.script or again.unavailable}))


def _endings(observed: Observation) -> dict[str, str]:
    script = observed.script
    results = {"": script, **script.tests} if script else {}
    return {name: result.outcome for name, result in results.items()}


def side_by_side(
    env: Environment, spec: ProbeSpec, work: Callable[[Item], Value], items: Iterable[Item]
) -> list[Value]:
    """Call `work`, which observes, on each item. Commands take turns on a GPU unless `--jobs` is set."""
    share = not spec.subject and env.gpu and env.settings.jobs
    items = list(items)
    with env.keep_gpu() if share else contextlib.nullcontext(), env.meter.expecting(len(items)):
        return in_parallel(work, items, env.jobs)


def _probe_command(
    env: Environment, spec: ProbeSpec, variant: Variant, earlier: Observation | None, metric: Metric | None
) -> Observation:
    assert variant.build
    if earlier and earlier.runs and earlier.build == variant.build.key:  # a command's run lasts for one call
        return earlier
    env.progress.status(f"Running under {_shown(variant)}")
    runs = [_run_command(env, spec, variant, metric)]
    # A test that always fails must not keep the others from being repeated.
    while not metric and (runs[-1].passed or runs[-1].tests) and len(runs) < spec.repeat:
        runs.append(_run_command(env, spec, variant, metric))
    return Observation(variant=variant.name, build=variant.build.key, runs=runs)


def _run_command(env: Environment, spec: ProbeSpec, variant: Variant, metric: Metric | None) -> Result:
    if metric:
        return run_for_number(env, variant, spec.command, metric)[0]
    return run_script(env, variant, spec.command)[0]


def _probe_subject(
    env: Environment,
    run: Run,
    spec: ProbeSpec,
    variant: Variant,
    subject: Subject,
) -> Observation:
    assert variant.build
    # Even a check of results alone records: a compile tells a broken kernel from the interpreter's limits.
    env.progress.status(f"Compiling under {_shown(variant)}")
    target = codegen.target_for(env, spec)
    record = functools.partial(
        codegen.record, env, run, variant, subject, target, own_targets=spec.own_targets
    )
    recording = record()
    if not isinstance(variant.compiling, Recompile):
        key = digest(variant.build.key, subject.path, variant.variables, variant.requirements)
        if variant.python:
            key = digest(key, variant.python)
        if note_inputs(run, key, recording, functools.partial(record, afresh=True)):
            _forget_earlier_calls(run)
    observed = Observation(variant=variant.name, build=variant.build.key, recording=recording)
    if variant.compiling or not spec.wants("correctness") or not correctness.can_check(env, subject):
        return observed
    env.progress.status(f"Checking results under {_shown(variant)}")
    return observed.model_copy(update={"checked": correctness.check(env, variant, subject)})


def _shown(variant: Variant) -> str:
    return short_revision(variant.build.revision if variant.build else variant.name)
