"""Runs a subject without a GPU, and compiles what it launches."""

import json
import re
import threading
import traceback
from collections import Counter
from dataclasses import replace
from pathlib import Path

from triage.blobs import save_blob
from triage.model.jobs import RecordJob
from triage.model.kernels import Check, Recording
from triage.model.messages import Recorded
from triage.model.results import Result, untestable
from triage.model.subjects import Subject
from triage.model.variants import Generate, Recompile, Tune
from triage.worker import subjects
from triage.worker.channel import Channel
from triage.worker.compiler import loud, versions
from triage.worker.compiler.compile_cache import CompileCache
from triage.worker.compiler.ptxas import PtxasWatch
from triage.worker.errors import CannotProbe, Done, result_of
from triage.worker.inductor import operators
from triage.worker.inductor.compiled import Session, support_compile
from triage.worker.inductor.patches import Patches
from triage.worker.record import tape as tape_module
from triage.worker.record.ahead import AheadRecorder
from triage.worker.record.checks import ScriptChecks, with_coverage
from triage.worker.record.generating import GeneratingRecorder
from triage.worker.record.reads import LIBRARIES, ReadsResults, is_the_scripts, place_of
from triage.worker.record.recompiling import RecompilingRecorder
from triage.worker.record.recorder import Recorder
from triage.worker.record.standin import pretend_gpu
from triage.worker.record.suites import RecordedTests
from triage.worker.record.tape import Tape
from triage.worker.record.tuning import TuningRecorder
from triage.worker.subjects.case_names import NO_LAUNCH
from triage.worker.subjects.gaps import leave_out, left_out

# What torch raises when it needs the GPU that the stand-in only claims to be.
_LACKS_GPU = re.compile(
    "meta tensor|Meta |not compiled with CUDA|initialize CUDA|not linked with support|NVIDIA driver"
    "|accelerator device|libcu[a-z]+\\.so|no attribute '_cuda_|must be 'meta'"
)


def run(job: RecordJob, channel: Channel) -> None:
    versions.use_own_cache()
    loud.keep_out_of_cache()
    stand_in = Patches()
    blobs = Path(job.blobs)
    tape = Tape(blobs)
    ptxas = PtxasWatch(job.assemblies)
    cache = CompileCache(Path(job.compiles), channel.folder, ptxas)
    recorder = _recorder(job, channel, tape, cache)
    recorder.install()
    cache.install()
    checks: list[Check] = []
    script_checks = ScriptChecks(tape)
    tests = RecordedTests(channel, recorder, tape, script_checks, lambda error: _stopped(error, tape))
    if job.subject.is_suite:
        tests.install()
    threading.excepthook = _leave_out_thread
    result = Result()
    try:
        with pretend_gpu(job.target, tape, script_checks):
            stand_in.note()
            support_compile(Session(job, channel, tape, script_checks, stand_in))
            _run_subject(job.subject, recorder, tape, checks)
    except Done:
        if not job.cut:
            checks.clear()
    except SystemExit as error:
        result = result_of(error)
    except (CannotProbe, Exception) as error:
        result = _stopped(error, tape)
    recorder.finish()
    if job.cut:
        result = job.cut.result
    elif job.subject.is_suite:
        result = tests.conclude(result)
    elif result.passed and not recorder.launches:
        result = _without_launch()
    counts = Counter(tape.cases.values())
    in_graphs = [tape.steps[index] for index in sorted(tape.in_graphs)]
    recording = Recording(
        result=result,
        launches=[replace(launch, count=counts[launch.case] or 1) for launch in recorder.launches],
        checks=checks,
        script_checks=script_checks.found,
        unrun_checks=script_checks.unrun + tape.partial,
        tape=save_blob(blobs, json.dumps(tape.steps).encode()),
        notes=sorted(tape.notes),
        omissions=sorted(tape.omissions | script_checks.omissions),
        ptxas=ptxas.describe(),
        gaps=left_out(),
        operator_microseconds=operators.microseconds(in_graphs, job.target),
        cases_of_tests=tests.cases,
    )
    channel.send(Recorded(recording=recording))


def _leave_out_thread(ending: threading.ExceptHookArgs) -> None:
    """The stand-in serves only the main thread, and the script goes on without one that has died."""
    if ending.exc_value and not isinstance(ending.exc_value, SystemExit):
        cause = result_of(ending.exc_value).signature
        reason = f"it stopped ({cause}), and only the main thread is recorded. Do its work there"
        leave_out(f"the thread at {place_of(ending.exc_value)}", reason)


def _without_launch() -> Result:
    """What was left out may be the reason, as with a model whose only graph was not generated."""
    for gap in left_out():
        if not gap.is_minor:
            return untestable(f"{gap.what}: {gap.reason}.")
    return NO_LAUNCH


def _recorder(job: RecordJob, channel: Channel, tape: Tape, cache: CompileCache) -> Recorder:
    match job.compiling:
        case Recompile():
            return RecompilingRecorder(job, channel, tape, job.compiling)
        case Tune():
            return TuningRecorder(job, channel, tape, job.compiling)
        case Generate():
            return GeneratingRecorder(job, channel, tape)
        case None if job.may_go_ahead and job.processes > 1:
            return AheadRecorder(job, channel, tape, cache)
        case None:
            return Recorder(job, channel, tape)


def _run_subject(subject: Subject, recorder: Recorder, tape: Tape, checks: list[Check]) -> None:
    """Adds to `checks` as it goes, so that they count even if it stops."""
    for workload in subjects.workloads(subject):
        recorder.label = workload.label
        first = len(recorder.launches)
        for outputs in workload.run("cuda"):
            check = Check(
                case=outputs.name,
                launches=[launch.case for launch in recorder.launches[first:]],
                got=[tape.view(tensor) for tensor in outputs.got],
                want=[tape.view(tensor) for tensor in outputs.want],
                step=len(tape.steps),
                tolerance=outputs.tolerance,
            )
            checks.append(with_coverage(check, tape))


def _stopped(error: BaseException, tape: Tape) -> Result:
    """A limit of recording is `untestable`. Only what would also raise on a GPU is a failure."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_the_scripts(frame.filename)]
    place = place_of(error)
    if isinstance(error, ReadsResults) or tape.reads.may_have_caused(error):
        return untestable(
            f"Recording stopped at {place}: host code reads a kernel's results, and no kernel runs while "
            "recording. Remove that read, or judge the script on a GPU with --live or --script."
        )
    result = result_of(error)
    if isinstance(error, CannotProbe) or result.api:
        return result
    since = frames[frames.index(own[-1]) :] if own else frames
    in_stand_in = any(frame.filename == tape_module.__file__ for frame in since)
    if in_stand_in or frames[-1].filename.startswith(LIBRARIES[2]) or _LACKS_GPU.search(str(error)):
        reason = f"Recording stopped at {place} ({result.signature}). On a GPU, use --live."
        return replace(untestable(reason), detail=result.detail)
    return result
