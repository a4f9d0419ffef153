"""Runs single components of the compiler as they are requested, each in a fork of its own."""

import os
import re
import signal
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from triage.blobs import save_blob
from triage.model.jobs import ComponentJob
from triage.model.messages import Compiler, ComponentRan, Message, RunComponent
from triage.model.results import Death, Result, failure, untestable
from triage.signatures import signature
from triage.worker.channel import Channel
from triage.worker.compiler import llvm_tools, versions
from triage.worker.compiler.components import Pipeline, set_llvm_options
from triage.worker.errors import result_of, stage_watcher
from triage.worker.forks import Fork
from triage.worker.startup import triage_passes

_LLVM_PASS = re.compile(r"^BISECT: (?:NOT )?running pass \(\d+\) (\S+)", re.MULTILINE)


def run(job: ComponentJob, channel: Channel) -> None:
    warnings.simplefilter("ignore")
    # LLVM's debug information changes between versions, and a foreign one can make it hang.
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
    pipeline = Pipeline(job.target, {}, channel.folder)
    answer: Message = Compiler(
        options=pipeline.option_names,
        stages=pipeline.stage_names,
        backend=pipeline.source,
    )
    while True:
        request = channel.ask(answer)
        assert isinstance(request, RunComponent)
        llvm_tools.note_call(channel.folder, None)
        ran = _in_fork(job, request, channel)
        answer = replace(ran, llvm_call=llvm_tools.noted_call(channel.folder))


def _in_fork(job: ComponentJob, request: RunComponent, channel: Channel) -> ComponentRan:
    fork = Fork(lambda: _answer(job, request, channel))
    ran = fork.result()
    if not ran:
        return ComponentRan(result=_ending(fork.status or 1, channel, request.seconds))
    return replace(ran, llvm_passes=_LLVM_PASS.findall(channel.output()))


def _ending(status: int, channel: Channel, seconds: int) -> Result:
    if status == -signal.SIGALRM:
        return Result(outcome="timeout", signature=f"no result in {seconds} s")
    output = channel.output()
    if "LLVM ERROR: failed to parse IR" in output:  # the back end aborts where the others raise
        return untestable("it cannot parse that LLVM IR")
    result = failure("crash" if status < 0 else "fail", signature(output, returncode=status), output)
    note = triage_passes.newest_note(channel.folder, triage_passes.RUNNING)
    return result.after(Death(**triage_passes.examine(note))) if note else result


def _answer(job: ComponentJob, request: RunComponent, channel: Channel) -> ComponentRan:
    signal.alarm(request.seconds)
    stage_watcher().keep_notes_in(channel.folder)
    sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115  # a ptxas that fails has all its input printed
    try:
        return _run_component(job, request, channel.folder)
    except Exception as error:
        return ComponentRan(result=result_of(error, channel.output()))


def _run_component(job: ComponentJob, request: RunComponent, folder: Path) -> ComponentRan:
    if request.knob:
        os.environ.update(request.knob.variables)
        if request.knob.llvm_options:
            set_llvm_options(request.knob.llvm_options)
    blobs = Path(job.blobs)
    pipeline = Pipeline(job.target, request.options, folder)
    if request.knob:
        pipeline.llvm_tool = request.knob.llvm_tools.get(request.component)
    own_ttgir = (blobs / request.own_ttgir).read_text() if request.own_ttgir else None
    dumps = folder / "dumps.mlir"
    if request.dumps:
        os.environ["MLIR_ENABLE_DUMP"] = "1"
        os.environ.pop("MLIR_DUMP_PATH", None)
        with dumps.open("wb") as file:
            os.dup2(file.fileno(), 2)
    made = pipeline.run(request.component, (blobs / request.text).read_text(), own_ttgir)
    if request.dumps:
        made = dumps.read_bytes()
    metadata = SimpleNamespace(**pipeline.metadata)
    return ComponentRan(
        result=Result(),
        output=save_blob(blobs, made if isinstance(made, bytes) else made.encode()),
        shared_bytes=getattr(metadata, "shared", 0) or 0,
        warps=metadata.num_warps,
        scratch_bytes=versions.scratch_bytes(SimpleNamespace(metadata=metadata)),
    )
