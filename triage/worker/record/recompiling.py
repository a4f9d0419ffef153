"""Runs a recorded subject again, and compiles only some of its launches, each with several options."""

import ast
import json
import linecache
import traceback
from dataclasses import replace
from pathlib import Path
from unittest.mock import MagicMock

from triage.model.jobs import RecordJob
from triage.model.kernels import Binary, Json, Launch, Site, View
from triage.model.messages import Recompiled
from triage.model.variants import Recompile, RecompiledCase
from triage.worker.channel import Channel
from triage.worker.compiler import llvm_state
from triage.worker.errors import Done
from triage.worker.record.compiling import Compiled
from triage.worker.record.reads import is_the_scripts
from triage.worker.record.recorder import Call, Recorder
from triage.worker.record.reproducer import write_reproducer
from triage.worker.record.reproducer_source import Unwritable
from triage.worker.record.tape import Tape

_MOST_REGISTERS = 255


class RecompilingRecorder(Recorder):
    """A launch is known by its place on the tape. The others take their binary from the earlier tape."""

    keeps_stages = False
    lists_own_launches = False

    def __init__(self, job: RecordJob, channel: Channel, tape: Tape, plan: Recompile) -> None:
        super().__init__(job, channel, tape)
        self._earlier: list[Json] = json.loads(Path(job.earlier_blobs, plan.tape).read_bytes())
        self._wanted = list(plan.cases)

    def _begin(self, calls: list[Call]) -> bool:
        """Of a launch's configs it compiles only the wanted one."""
        return False

    def _compile(self, call: Call) -> Compiled:
        step = len(self._tape.steps)
        if step >= len(self._earlier) or "binary" not in self._earlier[step] or 0 in call.blocks():
            return super()._compile(call)
        known = Binary.from_tape(self._earlier[step]["binary"])
        for wanted in list(self._wanted):
            if (wanted.step, wanted.kernel, wanted.config) == (step, call.kernel, call.config):
                self._recompile(call, wanted, known)
                self._wanted.remove(wanted)
        if not self._wanted:
            raise Done
        if self.on_failure and known.result.failed:  # a test may go on if it gets the error that it expects
            return super()._compile(call)
        if known.result.passed:
            llvm_state.as_after_writing_ptx()
        return Compiled(MagicMock(n_regs=known.registers, n_spills=known.stack_bytes // 4), known)

    def _foresee(self, call: Call) -> MagicMock:
        """With the most registers, Inductor offers every config that it may have offered before."""
        return MagicMock(n_regs=_MOST_REGISTERS)

    def _recompile(self, call: Call, wanted: RecompiledCase, known: Binary) -> None:
        calls = [replace(call, kwargs=call.kwargs | options) for options in wanted.options]
        super()._begin(calls)
        binaries = []
        for each in calls:
            binaries.append(super()._compile(each).binary)
        launch = Launch(
            case=wanted.case, kernel=call.kernel, step=wanted.step, binaries=binaries, site=_site(call)
        )
        if wanted.reproducer:
            try:
                launch = replace(
                    launch, reproducer=write_reproducer(call, self._tape, known, wanted.reproducer)
                )
            except Unwritable as reason:
                launch = replace(launch, unwritable=str(reason))
        self.launches.append(launch)
        self._channel.send(Recompiled(launch=launch))

    def _add_case(self, call: Call, tuned: object, views: dict[str, View], compiled: list[Binary]) -> None:
        """Its cases are the wanted ones, under the names that they have."""


def _site(call: Call) -> Site | None:
    """Where the script launches the kernel, and the text of that call."""
    frames = [frame for frame in traceback.extract_stack() if is_the_scripts(frame.filename)]
    if not frames:
        return None
    file = frames[-1].filename
    line = frames[-1].lineno or 0
    source = "".join(linecache.getlines(file))
    text = ""
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Subscript):
            continue
        if node.lineno <= line <= (node.end_lineno or 0):
            line = node.lineno
            text = ast.get_source_segment(source, node) or ""
            break
    first = linecache.getline(file, line)
    indent = first[: len(first) - len(first.lstrip())]
    return Site(file=file, line=line, text=text.replace(f"\n{indent}", "\n"), options=sorted(call.kwargs))
