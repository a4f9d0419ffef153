"""Records a subject like the codegen probe, but compiles its configs side by side and proposes more."""

import dataclasses
import functools
import math
import os
import re
import struct
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl

from triage.files import digest
from triage.selection import holds
from triage.worker import record, versions
from triage.worker.case_names import plain_name, summary, tensors_of
from triage.worker.channel import Channel, Json
from triage.worker.launches import Call, Recorder
from triage.worker.tune_configs import launch_label, source_of, varied
from triage.worker.tune_proposals import Listed, Proposal, Setting, propose, read_traits

MAX_CONFIGS = 4096  # their numbers must fit a pipe
_REPEAT = re.compile(r"\(\d+\)")  # what tells cases of one name apart; it is given only after compiling
_NUMBER, _SECONDS = struct.Struct("H"), struct.Struct("Hd")


def _trivial(target) -> None:  # type: ignore[no-untyped-def]  # Triton would read the annotation
    tl.store(target, 0.0)


def _cpu_seconds() -> float:
    """With ptxas's, and without the time that other compiles took from this one."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class TuningRecorder(Recorder):
    def __init__(self, *base: Any, jobs: int, proposing: bool, cases: list[str]) -> None:
        super().__init__(*base)
        self._jobs, self._proposing, self._cases = jobs, proposing, cases
        self._tuner: tuple[Any, tuple[Any, ...], Json] | None = None
        self._seconds: dict[tuple[int, str], float] = {}
        self._started: set[str] = set()
        self._extras: dict[str, Json] = {}  # by config, for the launch under way

    def install(self) -> None:
        super().install()
        # The first compile of a process loads the backend, which is no config's time.
        self._compile(triton.jit(_trivial), torch.empty(1), grid=(1,), warmup=True)

    def _autotune(self, tuner: Any, args: tuple[Any, ...], kwargs: Json) -> Any:
        self._tuner = tuner, args, kwargs
        try:
            return super()._autotune(tuner, args, kwargs)
        finally:
            self._tuner = None

    def _record(self, calls: list[Call], tuned: tuple[str, ...]) -> Any:
        first, self._extras = calls[0], {}
        tensors = tensors_of(versions.bind(first.function, first.args, first.kwargs))
        name = plain_name(first.function.__name__, self.label, tensors)
        if self._cases and not any(holds(name, _REPEAT.sub("", text)) for text in self._cases):
            return super()._record(calls[:1], tuned)
        listed = versions.autotune_configs(*self._tuner) if self._tuner else [None]
        if not self._tuner:
            calls = [dataclasses.replace(first, config=launch_label(first.kwargs))]
        configs = {call.config: config for call, config in zip(calls, listed, strict=False)}
        calls = list({call.config: call for call in calls}.values())  # a list may hold a config twice
        for label, config in configs.items():
            self._extras[label] = {"source": source_of(config) if config else label, "listed": len(listed)}
        self._compile_all(calls)
        for proposal in self._proposals(calls, configs, tensors) if self._proposing else ():
            call, source = self._call_of(proposal, configs[proposal.base.label], first)
            if call.config not in self._extras:
                calls.append(call)
                extra = {"reason": proposal.reason, "base": proposal.base.label, "changes": proposal.changes}
                self._extras[call.config] = extra | {"source": source, "listed": len(listed)}
        self._compile_all(calls)
        return super()._record(calls, tuned)

    def _proposals(self, calls: list[Call], configs: dict[str, Any], tensors: Json) -> list[Proposal]:
        built = [(call, *self._binary(call)) for call in calls]
        usable = [(call, kernel, binary) for call, kernel, binary in built if "result" not in binary]
        if not usable:
            return []
        listed = []
        for call, kernel, binary in usable:
            values = dict(configs[call.config].kwargs) if self._tuner else {}
            values |= {"num_warps": call.kwargs.get("num_warps", 4), "num_stages": kernel.metadata.num_stages}
            listed.append(Listed(call.config, values, binary["stack_bytes"], math.prod(binary["grid"])))
        largest = max(tensors.values(), key=lambda tensor: tensor.numel(), default=None)
        element_bytes = 4 if largest is None else largest.element_size()
        target = self._target
        setting = Setting(target.warp_size, target.multiprocessors, element_bytes, callable(calls[0].grid))
        return propose(read_traits(usable[0][1].asm.get("ttir", "")), listed, setting)

    def _call_of(self, proposal: Proposal, base: Any, first: Call) -> tuple[Call, str]:
        if self._tuner:
            config = varied(base, proposal.changes)
            return self._calls(*self._tuner, [config])[0], source_of(config)
        kwargs = first.kwargs | proposal.changes
        return dataclasses.replace(first, kwargs=kwargs, config=launch_label(kwargs)), launch_label(kwargs)

    def _binary(self, call: Call) -> tuple[Any, Json]:
        started = _cpu_seconds()
        kernel, binary = super()._binary(call)
        seconds = self._note_seconds(call, _cpu_seconds() - started)
        if call.config not in self._extras:
            return kernel, binary
        return kernel, binary | {"tuning": self._extras[call.config] | {"compile_seconds": round(seconds, 3)}}

    def _note_seconds(self, call: Call, seconds: float) -> float:
        """A later shape often finds the config compiled, so its longest compile stands for all."""
        key = id(call.function), call.config
        self._seconds[key] = max(self._seconds.get(key, 0), seconds)
        return self._seconds[key]

    def _compile_all(self, calls: list[Call]) -> None:
        """Fill Triton's cache in forked processes. What fails there fails again here, and is reported."""
        keys = [digest(id(call.function), summary([call.args, call.kwargs])) for call in calls]
        new = [call for call, key in zip(calls, keys, strict=True) if key not in self._started][:MAX_CONFIGS]
        self._started.update(keys)
        if len(new) > 1 and self._jobs > 1:
            work = [functools.partial(self._build, call.function, call.args, call.kwargs) for call in new]
            for index, seconds in _in_forks(work, self._jobs):
                self._note_seconds(new[index], seconds)


def _in_forks(work: Sequence[Callable[[], object]], jobs: int) -> list[tuple[int, float]]:
    """The CPU seconds of each piece of work, by its place. A fork needs no second import of torch."""
    (queue, to_queue), (answers, to_answers) = os.pipe(), os.pipe()
    os.write(to_queue, b"".join(map(_NUMBER.pack, range(len(work)))))
    os.close(to_queue)
    children = []
    for _ in range(min(jobs, len(work))):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about threads: torch's are idle, as no tensor here has values
            children.append(os.fork())
        if not children[-1]:
            _work_off(work, queue, to_answers)
    os.close(queue)
    os.close(to_answers)
    with os.fdopen(answers, "rb") as stream:
        done = stream.read()
    for child in children:
        os.waitpid(child, 0)
    return list(_SECONDS.iter_unpack(done))


def _work_off(work: Sequence[Callable[[], object]], queue: int, answers: int) -> None:
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        while number := os.read(queue, _NUMBER.size):
            (index,), started = _NUMBER.unpack(number), _cpu_seconds()
            try:
                work[index]()
            except Exception:
                continue
            os.write(answers, _SECONDS.pack(index, _cpu_seconds() - started))
    finally:
        os._exit(0)


def main(channel: Channel, options: Json, **job: Any) -> None:
    own = {name: options.pop(name) for name in ("jobs", "proposing", "cases")}
    record.main(channel, options=options, make_recorder=functools.partial(TuningRecorder, **own), **job)
