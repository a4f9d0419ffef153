"""The codegen probe: records a subject's launches under one variant and compiles them, with no GPU."""

from dataclasses import replace
from pathlib import Path

from triage.files import digest
from triage.measure import ir
from triage.measure.environment import Environment
from triage.measure.generation import Generation
from triage.measure.variants import for_compiling
from triage.measure.worker import Worker, run_job
from triage.model.jobs import Graphs, RecordJob
from triage.model.kernels import Recording
from triage.model.messages import NeedsGraphs, Recompiled, Recorded
from triage.model.results import Result
from triage.model.spec import ProbeSpec
from triage.model.subjects import Subject
from triage.model.targets import Target
from triage.model.variants import Build, Tune, Variant
from triage.runs import Run
from triage.targets import DEFAULT_TARGET, find_target, target_of

_FORMAT_OF_COMPILES = 2


def choose_target(env: Environment) -> Target:
    """The one asked for, else this GPU. A script is told of the real GPU if it is of that kind."""
    asked = env.settings.target
    if env.gpu and asked in (None, env.gpu.target):
        target = target_of(env.gpu)
        if target:
            return target
    return find_target(asked or DEFAULT_TARGET)


def compiles_folder(env: Environment, build: Build, *, for_tuning: bool = False) -> Path:
    """A tuning has its own. It reports what each compile took, without the start of the backend."""
    return env.cache.entry("compiles", digest(build.key, _FORMAT_OF_COMPILES, for_tuning), lambda _: None)


def assemblies_folder(env: Environment) -> Path:
    """Of ptxas's outputs, which all builds share."""
    return env.cache.entry("compiles", digest("ptxas", _FORMAT_OF_COMPILES), lambda _: None)


def target_for(env: Environment, spec: ProbeSpec) -> Target:
    """As `choose_target`, but IR may have named its own."""
    chosen = choose_target(env)
    return find_target(spec.target) if spec.own_targets and spec.target != chosen.name else chosen


def record(
    env: Environment,
    run: Run,
    variant: Variant,
    subject: Subject,
    target: Target,
    *,
    own_targets: bool = False,
    compiles: Path | None = None,
    afresh: bool = False,
) -> Recording:
    """Run the subject, and return its launches. Their blobs go into `run`. Raises `Untestable`.

    `compiles` takes the place of the cache's folder, for compiles that are not worth keeping.
    `afresh` is that of `run_job`.
    """
    with env.cache.scratch() as blobs:
        job = _job(env, run, variant, subject, target, blobs, compiles)
        if subject.is_ir:
            recording = _compile_ir(env, job, variant, own_targets=own_targets)
        else:
            recording = _run_subject(env, run, job, variant, afresh=afresh)
        run.keep_blobs(blobs.iterdir())
    return recording


def generate(env: Environment, run: Run, variant: Variant, subject: Subject, target: Target) -> Graphs:
    """The code of the subject's `torch.compile`, which one call makes once. Raises `Untestable`."""

    def run_subject(generating: Variant, graphs: Graphs, needs_gpu: bool) -> Result:
        with env.cache.scratch() as blobs:
            job = replace(_job(env, run, generating, subject, target, blobs), graphs=graphs)
            return _recording(run_job(env, job, for_compiling(generating), needs_gpu=needs_gpu)).result

    return Generation(env, subject, target, variant).graphs(run_subject)


def _job(
    env: Environment,
    run: Run,
    variant: Variant,
    subject: Subject,
    target: Target,
    blobs: Path,
    compiles: Path | None = None,
) -> RecordJob:
    assert variant.build
    is_tuning = isinstance(variant.compiling, Tune)
    assemblies = ""
    if not compiles and not is_tuning:
        assemblies = str(assemblies_folder(env))
    compiles = compiles or compiles_folder(env, variant.build, for_tuning=is_tuning)
    return RecordJob(
        subject=subject,
        target=target,
        autotune=env.autotune_cap,
        compiling=variant.compiling,
        blobs=str(blobs),
        compiles=str(compiles),
        earlier_blobs=str(run.blobs),
        assemblies=assemblies,
        processes=env.jobs,
    )


def _run_subject(env: Environment, run: Run, job: RecordJob, variant: Variant, *, afresh: bool) -> Recording:
    if not Generation(env, job.subject, job.target, variant).is_expected:
        worker = run_job(env, job, for_compiling(variant), afresh=afresh)
        if not worker.last(NeedsGraphs):
            return _recording(worker)
    graphs = generate(env, run, variant, job.subject, job.target)
    return _recording(run_job(env, replace(job, graphs=graphs), for_compiling(variant), afresh=afresh))


def _compile_ir(env: Environment, job: RecordJob, variant: Variant, *, own_targets: bool) -> Recording:
    contents = ir.for_target(job.subject, job.target.name, keeps_own=own_targets)
    with env.cache.scratch() as texts:
        worker = run_job(env, ir.as_job(job, contents, texts), for_compiling(variant))
    launches = [message.launch for message in worker.all(Recompiled)]
    return replace(_recording(worker), launches=launches, gaps=contents.gaps, notes=contents.notes)


def _recording(worker: Worker) -> Recording:
    """Of a worker that died, what it had sent by then."""
    launches = {message.launch.case: message.launch for message in worker.all(Recompiled)}
    recording = Recording(result=worker.result, launches=list(launches.values()))
    recorded = worker.last(Recorded)
    if recorded:
        recording = recorded.recording
    return replace(recording, result=replace(recording.result, warnings=worker.warnings))
