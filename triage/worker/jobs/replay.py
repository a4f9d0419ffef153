"""Makes each case's inputs from its tape, compares the variants' outputs and times them, without Triton."""

import functools
import json
import platform
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from triage import sampler
from triage.files import digest
from triage.model.jobs import ReplayJob
from triage.model.kernels import Binary, Blob, Check, Json
from triage.model.messages import CaseChecked, ConfigTimes, Hello, Refused, Timed
from triage.model.results import Result, untestable
from triage.model.timings import Comparison, PlannedCheck, Timing, VariantLaunch
from triage.vendors import vendor_of
from triage.vendors.base import DriverTooOld
from triage.worker.channel import Channel
from triage.worker.device.arbiter import CheckArbiter, Launchable, OutputArbiter, Rulings
from triage.worker.device.outputs import Tensors, run_check
from triage.worker.device.timer import Call, Timer
from triage.worker.errors import CannotProbe, result_of
from triage.worker.record.playback import Playback, with_binary

_PILOT_ROUNDS = 7
_ROUNDS_PER_BATCH = 16


def run(job: ReplayJob, channel: Channel) -> None:
    if not vendor_of(job.device.target).api().is_available():
        reason = f"torch {torch.__version__} cannot use the GPU. Name a CUDA build with --python."
        channel.send(Refused(reason=reason))
        return
    replay = _Replay(job, channel)
    channel.send(
        Hello(flush_bytes=replay.timer.flush_bytes, python=platform.python_version(), torch=torch.__version__)
    )
    timed = {message.timing.case for message in channel.sent_earlier(Timed)}
    checked = {message.name for message in channel.sent_earlier(CaseChecked)}
    for comparison in job.plan.comparisons:
        if comparison.case not in timed:
            started = time.monotonic()
            timing = replay.compare(comparison)
            channel.send(Timed(timing=replace(timing, seconds=time.monotonic() - started)))
    for check in job.plan.checks:
        if check.id not in checked:
            channel.send(CaseChecked(name=check.id, result=replay.check(check)))


class _NotReplayed(Exception):
    def __init__(self, result: Result) -> None:
        self.result = result


class _Inputs:
    """The tensors of one launch, and the means to undo what any of `binaries` does to them."""

    def __init__(self, playback: Playback, views: Json, step: int, binaries: list[Binary]) -> None:
        self.tensors = dict(zip(views, playback.make(list(views.values()), step), strict=True))
        read, outputs = set(), set()
        for binary in binaries:
            for parameter in binary.parameters:
                if parameter.tensor and parameter.reads:
                    read.add(views[parameter.tensor]["storage"])
                if parameter.tensor and parameter.writes:
                    outputs.add(parameter.tensor)
        self._saved = []
        for key in {views[name]["storage"] for name in outputs}:
            storage = playback.storages[key]
            self._saved.append((storage, storage.clone(), key in read))
        self._outputs = sorted(outputs)

    def restore(self, *, everything: bool = False) -> None:
        """What a kernel only writes does not change its next launch."""
        for storage, original, is_read in self._saved:
            if is_read or everything:
                storage.copy_(original)

    def outputs_of(self, call: Call) -> Tensors:
        """Copies of what `call` makes of the inputs as they were at the start."""
        self.restore(everything=True)
        call()
        return {name: self.tensors[name].clone() for name in self._outputs}


class _Replay:
    def __init__(self, job: ReplayJob, channel: Channel) -> None:
        self._plan = job.plan
        self._blobs = Path(job.blobs)
        self._channel = channel
        self._vendor = vendor_of(job.device.target)
        self._tape = functools.lru_cache(4)(self._read_tape)
        self._driver = job.device.driver
        self._checked: dict[str, Result] = {}  # a check of several kernels comes up with each of them
        self.timer = Timer(job.device, job.plan.flush_bytes)

    def check(self, check: PlannedCheck) -> Result:
        try:
            with self._step(check.id):
                return self._play_check(self._tape(check.tape), check)
        except _NotReplayed as stopped:
            return stopped.result

    def _play_check(self, steps: list[Json], check: Check) -> Result:
        tensors = self._playback(steps).make(check.got + check.want, check.step)
        count = len(check.got)
        return run_check(check, tensors[:count], tensors[count:])

    def _check_with(self, variant: VariantLaunch, check: Check, binary: Binary) -> Result:
        steps = self._tape(variant.tape)
        own = steps[variant.launch.step]["binary"]
        other = binary.for_tape()
        key = digest(variant.tape, check.case, None if other == own else [variant.launch.step, other])
        if key not in self._checked:
            try:
                with self._step(f"checks on {variant.tape}"):
                    result = self._play_check(with_binary(steps, variant.launch.step, binary), check)
            except _NotReplayed as stopped:
                result = _unblamed(stopped.result, "the GPU faulted")
            self._checked[key] = result
        return self._checked[key]

    def compare(self, comparison: Comparison) -> Timing:
        case = comparison.case
        results: dict[str, Result] = {}
        calls: dict[str, Call] = {}
        configs: dict[str, ConfigTimes] = {}
        shared: dict[str, _Inputs] = {}  # launches with equal layouts get the very same tensors
        launchables: dict[str, list[Launchable]] = {}  # for each of those
        for variant in comparison.variants:
            layout = variant.launch.inputs
            try:
                if layout not in shared:
                    shared[layout] = self._inputs(comparison, variant)
                inputs = shared[layout]
                with self._step(f"{case} {variant.id}"):
                    launchers = self._launch_each_config(variant, inputs)
                    call, configs[variant.id] = self._fastest_config(launchers, inputs)
                calls[variant.id] = call
                launchables.setdefault(layout, []).append(self._launchable(variant, launchers, inputs))
            except _NotReplayed as stopped:
                results[variant.id] = stopped.result
        rulings = Rulings()
        ran = [each for each in (*comparison.variants, *comparison.twins) if each.id in calls]
        CheckArbiter(ran, self._check_with, rulings).judge()
        self._compare_outputs(case, shared, launchables, rulings)
        results |= {name: rulings.result(name) for name in calls}
        samples: sampler.Samples = {}
        try:
            with self._step(case):
                samples = self._time(comparison, calls, list(shared.values()))
        except _NotReplayed as stopped:  # it struck while several variants were running, so none is to blame
            spoilt = _unblamed(stopped.result, "the GPU faulted during timing")
            results |= {name: spoilt for name in calls if name not in rulings.failures}
        return Timing(
            case=case,
            results={variant.id: results[variant.id] for variant in comparison.variants},
            samples=samples,
            configs=configs,
            output_changes=list(rulings.changes.values()),
            exact=self._plan.exact,
            doubts=list(dict.fromkeys(rulings.doubts)),
        )

    def _launch_each_config(self, variant: VariantLaunch, inputs: _Inputs) -> dict[str, Call]:
        """Once, by itself, so that a fault is known to be this variant's."""
        launchers = {}
        for binary in variant.launch.binaries:
            launchers[binary.config] = self._launcher(binary, inputs.tensors)
            inputs.restore(everything=True)
            launchers[binary.config]()
        return launchers

    def _launchable(
        self, variant: VariantLaunch, launchers: Mapping[str, Call], inputs: _Inputs
    ) -> Launchable:
        @functools.cache
        def unoptimised() -> Tensors | None:
            if not variant.unoptimised:
                return None
            binary = replace(variant.launch.binaries[0], code=variant.unoptimised, config="unoptimised")
            try:
                with self._step(f"{variant.launch.case} {variant.id} unoptimised"):
                    return inputs.outputs_of(self._launcher(binary, inputs.tensors))
            except _NotReplayed:
                return None

        outputs = {config: functools.partial(inputs.outputs_of, call) for config, call in launchers.items()}
        return Launchable(variant.id, outputs, unoptimised)

    def _compare_outputs(
        self,
        case: str,
        shared: Mapping[str, _Inputs],
        launchables: Mapping[str, Sequence[Launchable]],
        rulings: Rulings,
    ) -> None:
        if len(launchables) > 1:
            ids = [each.id for alike in launchables.values() for each in alike]
            reason = "its outputs were not compared, as its arguments change with the revision"
            rulings.leave_out(ids, reason, exact=self._plan.exact)
        try:
            with self._step(f"{case} outputs"):
                for layout, alike in launchables.items():
                    OutputArbiter(shared[layout].tensors, rulings, exact=self._plan.exact).judge(alike)
        except _NotReplayed as stopped:
            rulings.doubts.append(f"its outputs were not compared: {stopped.result.signature}")

    def _inputs(self, comparison: Comparison, variant: VariantLaunch) -> _Inputs:
        launch = variant.launch
        binaries = []
        for other in comparison.variants:
            if other.launch.inputs == launch.inputs:
                binaries += other.launch.binaries
        try:
            with self._step(f"{comparison.case} inputs {variant.id}"):
                steps = self._tape(variant.tape)
                views = steps[launch.step]["tensors"]
                return _Inputs(self._playback(steps), views, launch.step, binaries)
        except _NotReplayed as stopped:
            raise _NotReplayed(_unblamed(stopped.result, "making its inputs failed")) from stopped

    def _fastest_config(self, calls: Mapping[str, Call], inputs: _Inputs) -> tuple[Call, ConfigTimes]:
        """Choose as an autotuner would. The choice has its own samples, so it does not flatter the timing."""
        if len(calls) == 1:
            return next(iter(calls.values())), {}
        samples = self._sample(calls, [], sampler.Effort(looks=[_PILOT_ROUNDS]), [inputs])
        medians = {config: statistics.median(times) for config, times in samples.items()}
        return calls[min(medians, key=medians.__getitem__)], medians

    def _time(self, comparison: Comparison, calls: dict[str, Call], inputs: list[_Inputs]) -> sampler.Samples:
        plan = self._plan
        effort = sampler.Effort(threshold=plan.threshold, seconds=plan.budget, min_rounds=plan.min_rounds)
        return self._sample(calls, comparison.pairs, effort, inputs)

    def _sample(
        self,
        calls: Mapping[str, Call],
        pairs: Sequence[tuple[str, str]],
        effort: sampler.Effort,
        inputs: Sequence[_Inputs],
    ) -> sampler.Samples:
        def restore() -> None:
            for each in inputs:
                each.restore()

        def take(order: Sequence[str]) -> list[float]:
            return self.timer.batch([calls[name] for name in order], restore)

        return sampler.sample(take, calls, pairs, effort, batch=_ROUNDS_PER_BATCH)

    @contextmanager
    def _step(self, name: str) -> Iterator[None]:
        """Raises `_NotReplayed`. A fault on the GPU spoils the process, so the parent restarts it."""
        if name in self._channel.crashed:
            raise _NotReplayed(self._channel.crashed[name])
        try:
            with self._channel.step(name):
                yield
                self._vendor.api().synchronize()
        except DriverTooOld as error:
            reason = f"the driver for {self._driver} cannot load its binary ({error}); use a newer one"
            raise _NotReplayed(untestable(reason, "driver-too-old")) from error
        except (CannotProbe, Exception) as error:
            if self._vendor.is_fault(error):
                self._channel.give_up(name, result_of(error, outcome="crash"))
            reason = "it cannot be replayed with this torch"
            raise _NotReplayed(_unblamed(result_of(error), reason)) from error

    def _read_tape(self, name: Blob) -> list[Json]:
        steps: list[Json] = json.loads((self._blobs / name).read_bytes())
        return steps

    def _playback(self, steps: list[Json]) -> Playback:
        def launch(binary: Binary, tensors: dict[str, Any]) -> None:
            self._launcher(binary, tensors)()

        return Playback(steps, self._blobs, self._vendor.torch_device, launch)

    def _launcher(self, binary: Binary, tensors: dict[str, Any]) -> Call:
        scratch = torch.empty(binary.scratch_bytes, dtype=torch.uint8, device=self._vendor.torch_device)
        code = (self._blobs / str(binary.code)).read_bytes()
        return self._vendor.launcher(binary, code, tensors, scratch)


def _unblamed(result: Result, reason: str) -> Result:
    """A failure that is not the variant's own leaves it untested."""
    return untestable(f"{reason}: {result.signature}") if result.failed else result
