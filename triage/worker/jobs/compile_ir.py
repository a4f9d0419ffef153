"""Compiles IR. It is a recording with nothing to run, so it needs no torch."""

import contextlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

from triage.blobs import save_blob
from triage.model.jobs import IrJob
from triage.model.kernels import Binary, Launch, Recording
from triage.model.messages import Recompiled, Recorded
from triage.model.results import Result, untestable
from triage.model.subjects import NO_ARGUMENTS, IrKernel, Options
from triage.model.variants import Recompile
from triage.worker.channel import Channel
from triage.worker.compiler import llvm_state, versions
from triage.worker.compiler.compile_cache import CompileCache
from triage.worker.compiler.components import Pipeline
from triage.worker.compiler.ptxas import PtxasWatch
from triage.worker.errors import result_of
from triage.worker.ir import options, reproducer, text
from triage.worker.ir.source import IrSource
from triage.worker.record.compiling import Compiler, Order

_NO_GRID = [0, 0, 0]  # it gets no estimate of its time


def run(job: IrJob, channel: Channel) -> None:
    versions.use_own_cache()
    versions.use_stand_in_driver(job.target)
    with contextlib.suppress(Exception):  # each kernel's own compile will say what is wrong
        Pipeline(job.target, {}, channel.folder).warm_up()
    ptxas = PtxasWatch(job.assemblies)
    CompileCache(Path(job.compiles), channel.folder, ptxas).install()
    done = {message.launch.case for message in channel.sent_earlier(Recompiled)}
    compiler = Compiler(channel, Path(job.blobs), keeps_stages=not job.compiling, processes=job.processes)
    left = [step for step, kernel in job.kernels.items() if kernel.case not in done]
    begun = 0
    for index, step in enumerate(left):
        if step:  # the same code, whether or not this worker has compiled the kernels before it
            llvm_state.as_after_writing_ptx()
        begun = max(begun, index + 1)
        while compiler.can_fork and not job.compiling and begun < min(len(left), index + 2 * job.processes):
            _Case(job, channel, compiler, left[begun]).begin()
            begun += 1
        compiler.waiting = len(left) - begun
        channel.send(Recompiled(launch=_Case(job, channel, compiler, step).launch()))
    tape = save_blob(Path(job.blobs), b"[]")
    channel.send(Recorded(recording=Recording(result=Result(), tape=tape, ptxas=ptxas.describe())))


@dataclass(frozen=True)
class _Tensor:
    """What an estimate asks of a tensor. A trace has its size and address."""

    size: int
    address: int

    def numel(self) -> int:
        return self.size

    def element_size(self) -> int:
        return 1

    def untyped_storage(self) -> "_Tensor":
        return self

    def nbytes(self) -> int:
        return self.size

    def data_ptr(self) -> int:
        return self.address


class _Case:
    def __init__(self, job: IrJob, channel: Channel, compiler: Compiler, step: int) -> None:
        kernel = replace(job.kernels[step], text=Path(job.texts, str(step)).read_text(encoding="utf-8"))
        self._step = step
        self._job = job
        self._channel = channel
        self._kernel = kernel
        self._target = job.targets[str(kernel.target)]
        self._compiler = compiler
        self._types: list[str] = []
        self._bound: dict[str, object] = {}
        for index, argument in enumerate(kernel.launch.arguments if kernel.launch else ()):
            if argument.tensor_bytes is None:
                self._types.append("fp64" if isinstance(argument.number, float) else "i64")
                self._bound[str(index)] = argument.number
            else:
                self._types.append("*")
                self._bound[str(index)] = _Tensor(argument.tensor_bytes, index)

    def begin(self) -> None:
        """Have a fork compile it as it is."""
        self._compiler.begin(self._order({}))

    def launch(self) -> Launch:
        """As it is, or with each set of options that a `Recompile` asks for."""
        kernel, step = self._kernel, self._step
        changes: list[Options] = [{}]
        written = None
        if isinstance(self._job.compiling, Recompile):
            wanted = next(each for each in self._job.compiling.cases if each.step == step)
            changes = [dict(each) for each in wanted.options]
            written = reproducer.write(kernel, self._target) if wanted.reproducer else None
        refusal = self._parse()
        binaries = [Binary(result=refusal) if refusal else self._compile(each) for each in changes]
        other = None if kernel.target == self._job.target.name else kernel.target
        return Launch(
            case=kernel.case,
            kernel=kernel.name,
            step=step,
            binaries=binaries,
            reproducer=written,
            other_target=other,
        )

    def _source(self, kernel: IrKernel) -> IrSource:
        return IrSource(kernel, self._target, self._channel.folder, self._types)

    def _parse(self) -> Result | None:
        """Why this Triton cannot read the IR, if it cannot. The syntax changes, so that is no fault."""
        step = f"parsing {self._kernel.case}"
        failure = self._channel.crashed.get(step)
        if not failure:
            try:
                with self._channel.step(step):
                    self._source(self._kernel).check_syntax()
            except Exception as error:
                said = re.search(r"error: (.*)", self._channel.output())
                failure = result_of(RuntimeError(said[1])) if said else result_of(error)
        if not failure:
            return None
        reason = str(failure.signature).removeprefix("RuntimeError: ")
        return untestable(f"this Triton cannot parse the IR ({reason})")

    def _order(self, changes: Options) -> Order:
        kernel = replace(self._kernel, options=self._kernel.options | changes)
        if kernel.stage == "ttgir" and "maxnreg" in kernel.options:
            kernel = replace(kernel, text=text.with_register_cap(kernel.text, kernel.options["maxnreg"]))
        step = " ".join([kernel.case, *options.spelled(changes)])
        grid = kernel.launch.grid if kernel.launch else _NO_GRID
        return Order(step, self._source(kernel).compile, None, self._bound, grid, self._target)

    def _compile(self, changes: Options) -> Binary:
        kernel = replace(self._kernel, options=self._kernel.options | changes)
        if kernel.stage == "ttgir" and changes.keys() & set(options.LAUNCH_OPTIONS):
            return Binary(result=untestable("TTGIR has this option compiled in"))
        binary = self._compiler.compile(self._order(changes)).binary
        binary = replace(binary, options=dict(kernel.options))
        if not binary.fingerprint:
            return binary
        if not kernel.launch:  # it is taken to fill the GPU
            occupancy = binary.blocks_per_sm * binary.threads / self._target.threads_per_sm
            binary = replace(binary, grid=[], occupancy=occupancy)
        cost = binary.cost if self._bound else None
        return replace(binary, cost=cost, unplayable=NO_ARGUMENTS)
