"""Lets `torch.compile` take part in a comparison on equal terms."""

import contextlib
import importlib
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from triage.worker.device.timer import Timer, Work
from triage.worker.device.turns import Turns

GRAPH_MODES = ("reduce-overhead", "max-autotune")
_TUNING_SAMPLES = 11


def load_compiler(timer: Timer, turns: Turns) -> None:
    """Importing torch's compiler takes seconds, which belong to no case."""
    importlib.import_module("torch._inductor.compile_fx")
    with contextlib.suppress(ImportError):
        benchmarker = importlib.import_module("torch._inductor.runtime.benchmarking").benchmarker
        benchmarker.benchmark_gpu = with_our_timer(timer, turns, benchmarker.benchmark_gpu)


def with_our_timer(timer: Timer, turns: Turns, theirs: Callable[..., Any]) -> Callable[..., Any]:
    """Inductor's timer counts the host's work. While other providers compile, that hides a config's speed."""
    work = Work(list)  # one for all configs, as they need the same lead

    def milliseconds(call: Callable[[], object], *args: Any, **kwargs: Any) -> Any:
        with turns.alone():
            if args or kwargs.keys() & {"quantiles", "return_mode"}:
                return theirs(call, *args, **kwargs)
            work.waits = False
            return _milliseconds(timer, work, call)

    return milliseconds


def tuning_timer(timer: Timer) -> Callable[..., list[float]]:
    """In place of `do_bench`, for Inductor's kernels. That one would count the host's work of a launch."""
    work = Work(list)

    def milliseconds(call: Callable[[], object], quantiles: Sequence[float] = (0.5,)) -> list[float]:
        return [_milliseconds(timer, work, call)] * len(quantiles)

    return milliseconds


def _milliseconds(timer: Timer, work: Work, call: Callable[[], object]) -> float:
    work.call = call
    try:
        return statistics.median(timer.device(work) for _ in range(_TUNING_SAMPLES)) / 1000
    finally:
        work.call = list  # it holds the launch's tensors, which a CUDA graph must find released


@contextlib.contextmanager
def counting_copies() -> Iterator[list[int]]:
    """The bytes that a CUDA graph copies into its own buffers before it is replayed."""
    sizes: list[int] = []
    copy = torch._foreach_copy_

    def counted(targets: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        sizes.append(total_bytes(sources))
        return copy(targets, sources, *args, **kwargs)

    if "torch._inductor.cudagraph_trees" in sys.modules:
        torch._foreach_copy_ = counted
    try:
        yield sizes
    finally:
        torch._foreach_copy_ = copy


def graph_pool_bytes(api: Any) -> int:
    """A CUDA graph allocated when it was recorded, and keeps that memory."""
    segments: list[dict[str, Any]] = getattr(api, "memory_snapshot", list)()
    return sum(segment["total_size"] for segment in segments if any(segment["segment_pool_id"]))


def total_bytes(tensors: Sequence[Any]) -> int:
    """A broadcast tensor counts as the memory behind it."""
    total = 0
    for tensor in tensors:
        total += min(tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes())
    return total
