"""Records a subject for `triage tune`: it compiles each launch's configs side by side, and proposes more."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
import triton
import triton.language as tl

from triage.model.jobs import RecordJob
from triage.model.kernels import Json, Origin, Tuning
from triage.model.variants import Tune
from triage.selection import holds
from triage.worker.channel import Channel
from triage.worker.compiler import pinned
from triage.worker.compiler.autotuner import TunedLaunch
from triage.worker.compiler.configs import launch_label, source_of, varied
from triage.worker.compiler.proposals import Listed, Proposal, Setting, propose, read_traits
from triage.worker.record.compiling import Compiled
from triage.worker.record.recorder import Call, Recorder
from triage.worker.record.tape import Tape
from triage.worker.subjects.case_names import tensors_of

_MAX_XBLOCK = 4096


def _trivial(target) -> None:  # type: ignore[no-untyped-def]  # Triton would read the annotation
    tl.store(target, 0.0)


def _inductor_takes(origin: Origin, changes: dict[str, int]) -> bool:
    """Its kernels leave out masks that no block up to a limit needs, and its grids follow only XBLOCK."""
    sizes = changes.keys() - {"num_warps", "num_stages"}
    if origin.is_hand_written:
        return not sizes
    return bool(origin.lookup_key) and sizes <= {"XBLOCK"} and changes.get("XBLOCK", 0) <= _MAX_XBLOCK


class TuningRecorder(Recorder):
    keeps_stages = False
    raises_errors = False  # a config that fails is left out, and the others go on

    def __init__(self, job: RecordJob, channel: Channel, tape: Tape, plan: Tune) -> None:
        super().__init__(job, channel, tape)
        self._plan = plan
        self._seconds: dict[tuple[int, str], float] = {}  # by function and config
        # Of the launch under way:
        self._tuned: TunedLaunch | None = None
        self._tunings: dict[str, Tuning] = {}  # by config

    def install(self) -> None:
        super().install()
        # The first compile of a process loads the backend, which is no config's time.
        self._tritons_run(triton.jit(_trivial), torch.empty(1), grid=(1,), warmup=True)
        self._compiler.has_compiled = True

    def _autotune(self, launch: TunedLaunch) -> Any:
        self._tuned = launch
        try:
            return super()._autotune(launch)
        finally:
            self._tuned = None

    def _record(self, calls: list[Call], tuned: Collection[str]) -> Any:
        self._tunings = {}
        tensors = tensors_of(calls[0].bound())
        if not self._is_wanted(self._names.name_of(self._sighting(calls[0], tuned))):
            return super()._record(calls[:1], tuned)
        calls, configs = self._listed(calls)
        if self._plan.proposing:
            for proposal in self._proposals(calls, configs, tensors):
                self._add_proposal(calls, proposal, configs)
        return super()._record(calls, tuned)

    def _is_wanted(self, name: str) -> bool:
        cases = self._plan.cases
        return not cases or any(holds(name, words) for words in cases)

    def _listed(self, calls: list[Call]) -> tuple[list[Call], Json]:
        """A call for each distinct config that the kernel lists, and Triton's configs by their labels."""
        if not self._tuned:
            label = launch_label(calls[0].kwargs)
            self._tunings[label] = Tuning(source=label, listed=1)
            return [replace(calls[0], config=label)], {}
        listed = self._tuned.configs()
        configs = {call.config: config for call, config in zip(calls, listed, strict=False)}
        for label, config in configs.items():
            self._tunings[label] = Tuning(source=source_of(config), listed=len(listed))
        return list({call.config: call for call in calls}.values()), configs

    def _proposals(self, calls: list[Call], configs: Json, tensors: Json) -> list[Proposal]:
        listed: list[Listed] = []
        ttir = ""
        for call, compiled in zip(calls, self._compile_all(calls), strict=True):
            if not compiled.binary.result.passed:
                continue
            values = dict(configs[call.config].kwargs) if configs else {}
            values["num_warps"] = call.kwargs.get("num_warps", 4)
            values["num_stages"] = compiled.kernel.metadata.num_stages
            listed.append(
                Listed(call.config, values, compiled.binary.stack_bytes, math.prod(compiled.binary.grid))
            )
            ttir = ttir or compiled.kernel.asm.get("ttir", "")
        largest = max(tensors.values(), key=torch.numel, default=None)
        element_bytes = 4 if largest is None else largest.element_size()
        target = self._job.target
        setting = Setting(target.warp_size, target.multiprocessors, element_bytes, callable(calls[0].grid))
        proposals = propose(read_traits(ttir), listed, setting)
        origin = pinned.origin_of(getattr(calls[0].function, "fn", None))
        return [each for each in proposals if not origin or _inductor_takes(origin, each.changes)]

    def _add_proposal(self, calls: list[Call], proposal: Proposal, configs: Json) -> None:
        base = proposal.base.label
        if self._tuned:
            config = varied(configs[base], proposal.changes)
            call = self._calls(self._tuned, [config])[0]
            source = source_of(config)
        else:
            kwargs = calls[0].kwargs | proposal.changes
            source = launch_label(kwargs)
            call = replace(calls[0], kwargs=kwargs, config=source)
        if call.config not in self._tunings:
            calls.append(call)
            self._tunings[call.config] = replace(
                self._tunings[base],
                source=source,
                reason=proposal.reason,
                base=base,
                changes=proposal.changes,
            )

    def _compile(self, call: Call) -> Compiled:
        compiled = super()._compile(call)
        # A later shape often finds the config compiled, so its longest compile stands for all.
        key = id(call.function), call.config
        self._seconds[key] = max(self._seconds.get(key, 0), compiled.cpu_seconds)
        if call.config not in self._tunings:
            return compiled
        tuning = replace(self._tunings[call.config], compile_seconds=round(self._seconds[key], 3))
        return replace(compiled, binary=replace(compiled.binary, tuning=tuning))
