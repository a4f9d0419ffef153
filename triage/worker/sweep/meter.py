"""Watches the interpreter: counts its work, keeps accesses inside their buffers, and notices a deadlock."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton
from triton.runtime import interpreter

from triage.model.sweeps import Location
from triage.worker.errors import CannotProbe
from triage.worker.wrapping import wrap

_LAUNCH_STEPS = 20  # a launch takes about as long as this many operations
_POLLS = 200
_NOT_THE_SUITE = (str(Path(triton.__file__).parent), str(Path(__file__).parents[1]))


class OverBudget(BaseException):
    """Work is counted in steps, not seconds, so that every machine picks the same sizes."""

    def __init__(self, *, in_one_program: bool) -> None:
        self.in_one_program = in_one_program


class WaitsForOthers(CannotProbe):
    def __init__(self) -> None:
        super().__init__("its programs wait for each other, and the interpreter runs them one by one")


class Meter:
    def __init__(self) -> None:
        self.out_of_bounds: list[Location] = []
        self._budget = 0
        self._steps = 0
        self._launch_start = 0  # the steps before this launch
        self._program_start = 0
        self._programs = 0  # of this launch, so far
        self._starts = self._ends = np.zeros(0, np.uint64)  # of its buffers
        self._last_poll = b""  # the addresses and results of an atomic
        self._equal_polls = 0
        self._patched: set[int] = set()
        builder = interpreter.InterpreterBuilder
        _wrap_if_present(builder, "create_masked_load", self._access(pointer=1, mask=2, writes=False))
        _wrap_if_present(builder, "create_masked_store", self._access(pointer=1, mask=3, writes=True))
        _wrap_if_present(builder, "create_atomic_rmw", self._access(pointer=2, mask=4, writes=True))
        _wrap_if_present(builder, "create_atomic_rmw", self._poll)
        _wrap_if_present(builder, "create_atomic_cas", self._poll)
        _wrap_if_present(builder, "binary_op", self._compute)
        _wrap_if_present(builder, "create_int_to_ptr", self._trust_pointers)
        _wrap_if_present(builder, "set_grid_idx", self._start_program)
        _wrap_if_present(interpreter.GridExecutor, "_init_args_hst", self._start_launch)
        _wrap_if_present(interpreter, "_patch_lang", self._patch_once)
        _skip_idle_work()

    def allow(self, steps: int) -> None:
        self._budget = steps
        self._steps = 0

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._budget:
            raise OverBudget(in_one_program=self._steps - self._program_start > 0.9 * self._budget)

    def _start_launch(self, original: Any, *args: Any) -> Any:
        copies = original(*args)
        spans = set()
        for storage in _storages(copies):
            spans.add((storage.data_ptr(), storage.data_ptr() + storage.nbytes()))
        self._starts, self._ends = np.array(sorted(spans), np.uint64).reshape(-1, 2).T
        self._launch_start = self._program_start = self._steps
        self._programs = 0
        self._patched.clear()
        self._spend(_LAUNCH_STEPS)
        return copies

    def _start_program(self, original: Any, builder: Any, *index: int) -> None:
        self._program_start = self._steps
        self._last_poll = b""
        if self._programs == 8:  # enough to see that the rest would take far too long
            projected = (self._steps - self._launch_start) / 8 * math.prod(builder.grid_dim)
            if projected > 3 * self._budget:
                raise OverBudget(in_one_program=False)
        self._programs += 1
        self._spend(1)
        original(builder, *index)

    def _patch_once(self, original: Any, function: Any) -> Any:
        """Triton patches its whole language again at each call of a helper, which is slow."""
        if self._programs:
            self._spend(1)
            if id(function.__globals__) in self._patched:
                return None
        self._patched.add(id(function.__globals__))
        return original(function)

    def _compute(self, original: Any, *args: Any) -> Any:
        self._spend(1)
        return original(*args)

    def _trust_pointers(self, original: Any, *args: Any) -> Any:
        """A pointer that was loaded from memory may lead to any tensor."""
        self._starts = self._ends = np.zeros(0, np.uint64)
        return original(*args)

    def _access(self, *, pointer: int, mask: int, writes: bool) -> Callable[..., Any]:
        """An access past a buffer would corrupt this process, so it is noted and masked off."""

        def access(original: Any, *args: Any, **kwargs: Any) -> Any:
            self._spend(1)
            addresses = args[pointer].data
            given = args[mask]
            if len(self._starts):
                nearest = np.searchsorted(self._starts, addresses, "right") - 1
                outside = ((nearest < 0) | (addresses >= self._ends[nearest])) & given.data.astype(bool)
                if outside.any():
                    self._note_outside(writes)
                    inside = interpreter.TensorHandle(given.data.astype(bool) & ~outside, given.dtype)
                    args = (*args[:mask], inside, *args[mask + 1 :])
            return original(*args, **kwargs)

        return access

    def _note_outside(self, writes: bool) -> None:
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_SUITE):
            frame = frame.f_back
        code = frame.f_code
        found = Location(function=code.co_name, file=code.co_filename, line=frame.f_lineno, writes=writes)
        if found not in self.out_of_bounds:
            self.out_of_bounds.append(found)

    def _poll(self, original: Any, builder: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(builder, *args, **kwargs)
        pointer = next(item for item in args if isinstance(item, interpreter.TensorHandle))
        seen = pointer.data.tobytes() + result.data.tobytes()
        if seen == self._last_poll and result.data.dtype.kind in "iu":
            self._equal_polls += 1
        else:
            self._equal_polls = 1
        self._last_poll = seen
        if self._equal_polls > _POLLS and math.prod(builder.grid_dim) > 1:
            raise WaitsForOthers
        return result


def _wrap_if_present(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """The interpreter's functions differ by release."""
    if hasattr(owner, name):
        wrap(owner, name, wrapper)


def _skip_idle_work() -> None:
    """Outside debug mode, overflow checks are computed and then ignored. They triple the work on indices."""
    builder = interpreter.interpreter_builder
    if getattr(builder.options, "sanitize_overflow", False) and not builder.options.debug:
        builder.options = replace(builder.options, sanitize_overflow=False)


def _storages(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return [value.untyped_storage()]
    if isinstance(value, dict):
        return _storages(list(value.values()))
    if isinstance(value, tuple | list):
        return [storage for item in value for storage in _storages(item)]
    if hasattr(value, "base"):  # a descriptor or a reinterpreted tensor
        return _storages(value.base)
    return []
