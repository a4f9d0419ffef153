"""Runs a script in Triton's interpreter, and finds what would excuse a compiler for any result."""

import itertools
import linecache
import math
import traceback
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import GridExecutor, InterpreterBuilder, TensorHandle

from triage.model.jobs import HazardsJob
from triage.model.messages import Finished, FoundHazards
from triage.model.reductions import Hazard, HazardKind
from triage.worker.channel import Channel
from triage.worker.compiler import versions
from triage.worker.compiler.interpreter import check_known_kernel
from triage.worker.errors import CannotProbe, result_of
from triage.worker.reduction import bfloat16
from triage.worker.reduction.memory import Memory, OutOfBounds
from triage.worker.subjects.base import run_file
from triage.worker.wrapping import wrap

# Each byte of an unset value: a NaN or -1, a large number, and a large negative one.
_POISONS = (0xFF, 0x7B, 0xFB)
_FEW_PROGRAMS = 16
_MANY_ELEMENTS = 1 << 22
_SHIFTS = (np.left_shift, np.right_shift)


def run(job: HazardsJob, channel: Channel) -> None:
    try:
        check_known_kernel()
        versions.use_stand_in_driver()
        bfloat16.install()
        hazards = _Watch(job).find()
    except (CannotProbe, Exception) as error:
        channel.send(Finished(result=result_of(error)))
        return
    channel.send(FoundHazards(hazards=hazards))


class _Watch:
    def __init__(self, job: HazardsJob) -> None:
        self._job = job
        self._memory = Memory()
        self._hazards: dict[HazardKind, Hazard] = {}
        self._poison = 0
        self._unset_at: str | None = None  # the first load that leaves lanes unset
        self._grid = [1, 1, 1]
        self._programs: list[tuple[int, ...]] = []
        torch.Tensor.data_ptr = lambda tensor: self._memory.address(tensor)
        wrap(GridExecutor, "__call__", self._launch)
        wrap(InterpreterBuilder, "set_grid_dim", lambda set_it, builder, *_: set_it(builder, *self._grid))
        wrap(InterpreterBuilder, "set_grid_idx", self._begin_program)
        wrap(InterpreterBuilder, "create_masked_load", self._load)
        wrap(InterpreterBuilder, "create_masked_store", self._store)
        wrap(InterpreterBuilder, "create_atomic_rmw", self._update)
        wrap(InterpreterBuilder, "create_atomic_cas", self._swap)
        if job.is_thorough:
            wrap(InterpreterBuilder, "create_barrier", self._pass_barrier)
            wrap(InterpreterBuilder, "binary_op", self._compute)
            wrap(InterpreterBuilder, "create_idiv", self._divide)
            wrap(InterpreterBuilder, "cast_impl", self._cast)
            wrap(TensorHandle, "set_attr", self._hint)
        else:
            wrap(torch, "randn", _random_if_small)

    def find(self) -> list[Hazard]:
        if not self._interpret():
            return list(self._hazards.values())
        hazards, outputs = list(self._hazards.values()), self._memory.contents()
        if not self._unset_at or not self._job.is_thorough:
            return hazards
        for poison in _POISONS:
            self._poison = poison
            if not self._interpret() or not all(map(torch.equal, outputs, self._memory.contents())):
                text = f"uses lanes that a masked load leaves unset, such as that in `{self._unset_at}`"
                return [*hazards, Hazard(kind="unset", text=text)]
        return hazards

    def _interpret(self) -> bool:
        """Whether it stayed in bounds."""
        self._memory = Memory()
        try:
            with np.errstate(all="ignore"):
                run_file(self._job.path)
        except OutOfBounds:
            return False
        return True

    def _note(self, kind: HazardKind, what: str) -> None:
        if kind not in self._hazards:
            self._hazards[kind] = Hazard(kind=kind, text=f"{what} in `{self._statement()}`")

    def _statement(self) -> str:
        for frame, line in traceback.walk_stack(None):
            if frame.f_code.co_filename == self._job.path:
                return linecache.getline(self._job.path, line).strip()
        return ""

    def _launch(self, launch: Any, executor: Any, *args: Any, **kwargs: Any) -> None:
        self._grid = [*executor.grid, 1, 1][:3]
        axes: list[Any] = [range(size) for size in self._grid]
        if not self._job.is_thorough and math.prod(self._grid) > _FEW_PROGRAMS:
            axes = [sorted({0, size // 2, size - 1}) for size in self._grid]
        self._programs = list(itertools.product(*axes))
        executor.grid = (len(self._programs),)
        launch(executor, *args, **kwargs)

    def _begin_program(self, begin: Any, builder: Any, number: int, *_: int) -> None:
        self._memory.program, self._memory.barriers = number, 0
        begin(builder, *self._programs[number])

    def _pass_barrier(self, *_: Any) -> None:
        self._memory.barriers += 1

    def _on_host(self, pointers: Any, mask: Any) -> Any:
        try:
            return TensorHandle(self._memory.real(pointers.data, mask, _size(pointers)), pointers.dtype)
        except OutOfBounds:
            self._note("bounds", "goes out of bounds")
            raise

    def _check_order(self, pointers: Any, mask: Any, changes: Any = None) -> None:
        if self._job.is_thorough and self._memory.races(pointers.data, mask, _size(pointers), changes):
            self._note("race", "races with another access")

    def _load(
        self, load: Any, builder: Any, pointers: Any, mask: Any, other: Any, *more: Any, **named: Any
    ) -> Any:
        active = _active(pointers, mask)
        real = self._on_host(pointers, active)
        self._check_order(pointers, active)
        if other is None and not active.all():
            self._unset_at = self._unset_at or self._statement()
            poison = np.full(active.size * _size(pointers), self._poison, np.uint8)
            dtype = pointers.get_element_ty()
            other = TensorHandle(poison.view(interpreter._get_np_dtype(dtype)).reshape(active.shape), dtype)
        return load(builder, real, mask, other, *more, **named)

    def _store(self, store: Any, builder: Any, pointers: Any, value: Any, mask: Any, *more: Any) -> None:
        active = _active(pointers, mask)
        real = self._on_host(pointers, active)
        bits = np.ascontiguousarray(np.broadcast_to(value.data, active.shape)).view(f"u{_size(pointers)}")

        def differs() -> Any:
            return interpreter._interpreter.load(real.data, active, bits, bits.dtype) != bits

        self._check_order(pointers, active, differs())
        store(builder, real, value, mask, *more)
        if self._job.is_thorough and differs().any():
            self._note("race", "stores several values to one address")

    def _update(
        self, update: Any, builder: Any, kind: Any, pointers: Any, value: Any, mask: Any, *more: Any
    ) -> Any:
        return update(builder, kind, self._on_host(pointers, _active(pointers, mask)), value, mask, *more)

    def _swap(self, swap: Any, builder: Any, pointers: Any, *more: Any) -> Any:
        return swap(builder, self._on_host(pointers, np.ones(pointers.data.shape, bool)), *more)

    def _compute(self, compute: Any, builder: Any, left: Any, right: Any, operator: Any) -> Any:
        if operator is np.fmod and left.dtype.scalar.is_int() and not right.data.all():
            self._note("undefined", "divides by zero")
        if (
            operator in _SHIFTS
            and (right.data.astype(np.uint64) >= left.dtype.scalar.primitive_bitwidth).any()
        ):
            self._note("undefined", "shifts by more bits than there are")
        return compute(builder, left, right, operator)

    def _divide(self, divide: Any, builder: Any, left: Any, right: Any) -> Any:
        if not right.data.all():
            self._note("undefined", "divides by zero")
        return divide(builder, left, right)

    def _cast(self, cast: Any, builder: Any, source: Any, dtype: Any) -> Any:
        made = cast(builder, source, dtype)
        if source.dtype.scalar.is_floating() and dtype.scalar.is_int() and dtype.scalar != tl.int1:
            exact = np.trunc(bfloat16.widened(source).data.astype(np.float64))
            if (exact != made.data).any():
                self._note("undefined", "converts a float to an integer that cannot hold it")
        return made

    def _hint(self, set_attribute: Any, handle: Any, name: str, values: Any) -> None:
        for axis, promised in enumerate(values):
            if not _keeps_promise(handle, name, axis, promised):
                self._note("undefined", "gives the compiler a false hint")
        set_attribute(handle, name, values)


def _keeps_promise(handle: Any, name: str, axis: int, promised: int) -> bool:
    """Of `multiple_of`, `max_contiguous` or `max_constancy`."""
    values = np.moveaxis(handle.data.astype(np.int64), axis, -1)
    step = _size(handle) if handle.dtype.scalar.is_ptr() else 1
    rises = np.diff(values, prepend=values[..., :1])
    if name == "tt.divisibility":  # it speaks of the first of each contiguous run
        return not (values[rises != step] % promised).any()
    within_groups = rises[..., np.arange(values.shape[-1]) % promised != 0]
    return bool((within_groups == (step if name == "tt.contiguity" else 0)).all())


def _size(pointers: Any) -> int:
    return int(interpreter._get_np_dtype(pointers.get_element_ty()).itemsize)


def _active(pointers: Any, mask: Any) -> Any:
    return np.broadcast_to(getattr(mask, "data", mask), pointers.data.shape).astype(bool)


def _random_if_small(randn: Any, shape: Any, **options: Any) -> Any:
    """Only some programs run, so most of a large tensor is never touched.

    The script draws its floats on the GPU, so they must not use up the numbers that its integers get.
    """
    if math.prod(shape) > _MANY_ELEMENTS:
        return torch.empty(shape, **options)
    with torch.random.fork_rng(devices=[]):
        return randn(shape, **options)
