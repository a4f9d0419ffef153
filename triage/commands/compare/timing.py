"""Times a kernel file's cases under each provider, with one worker for each."""

import os
import statistics
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from triage import sampler
from triage.commands.compare.records import ROWS, SETUP, TRITON, CaseRows, Cell, CompareRequest, Row, Setup
from triage.decoding import read_source
from triage.errors import BadInput, TriageError
from triage.measure.environment import Environment
from triage.measure.pool import WorkerPool, open_pool
from triage.measure.remote import where_the_gpu_is
from triage.measure.worker import Worker
from triage.model.devices import Device
from triage.model.jobs import ProviderJob
from triage.model.messages import (
    COPY,
    Hello,
    Measure,
    Measured,
    PrepareCase,
    PrepareCopy,
    Prepared,
    PreparedPass,
)
from triage.model.results import Result, untestable
from triage.model.timings import NOISE_FLOOR
from triage.model.variants import Variant
from triage.process import cores
from triage.runs import Run
from triage.selection import check_selection, select

_MIN_ROUNDS = 32
_MAX_CASES_AT_ONCE = 8
_SWEEP_SHARES = (0, 0.5, 1, 2, 4, 8)  # of the last-level cache
_ASSUMED_CACHE_BYTES = 64 << 20
_COPY_NAME = "\0copy"  # no provider's name
_THREADS_VARIABLE = "TORCHINDUCTOR_COMPILE_THREADS"


@where_the_gpu_is
def time_providers(
    env: Environment, run: Run, request: CompareRequest, variants: Mapping[str, Variant]
) -> None:
    """`variants` are by provider. Each case's rows are saved as they are made."""
    # Each case that compiles at once takes a process for each provider, and more of the GPU's memory.
    jobs = env.settings.jobs or len(variants)
    at_once = min(max(jobs // len(variants), 1), _MAX_CASES_AT_ONCE)
    if _THREADS_VARIABLE not in os.environ | env.variables:
        threads = {_THREADS_VARIABLE: str(max(cores() // (at_once * len(variants)), 1))}
        variants = {name: replace(variant, variables=threads) for name, variant in variants.items()}
    with open_pool(env) as pool:
        env.progress.status(f"Starting {len(variants)} providers")
        comparisons = [_Comparison(pool, request, variants) for _ in range(at_once)]
        for comparison in comparisons:
            comparison.greet()
        setup = comparisons[0].setup()
        run.save(SETUP, SETUP, setup)
        left = list(setup.cases)
        while left:
            cases, left = left[:at_once], left[at_once:]
            env.progress.status(f"Comparing {', '.join(cases)}; {len(left)} to follow")
            busy = comparisons[: len(cases)]
            for comparison, case in zip(busy, cases, strict=True):
                comparison.begin(case)
            for comparison in busy:  # timing waits until all are idle
                comparison.wait_until_prepared()
            for comparison, case in zip(busy, cases, strict=True):
                run.save(ROWS, case, comparison.time(case))


class _Comparison:
    """A worker for each provider, on one case at a time. A request has two halves, so all work at once."""

    def __init__(self, pool: WorkerPool, request: CompareRequest, variants: Mapping[str, Variant]) -> None:
        self._request = request
        self._device = pool.setup.device
        self._effort = sampler.Effort(threshold=request.spec.threshold, seconds=request.spec.budget)
        self._workers: dict[str, Worker] = {}
        self._hellos: dict[str, Hello] = {}
        # Of the case under way:
        self._asked: list[str] = []
        self._prepared: dict[str, Prepared] = {}
        for provider in request.providers:
            is_triton = provider.kind == TRITON
            job = ProviderJob(
                setup=pool.setup if is_triton else replace(pool.setup, autotune=None),
                subject=request.subjects[provider.file],
                runs_reference=not is_triton,
                compile_mode=provider.mode,
                moving_inputs=request.moving_inputs,
            )
            self._workers[provider.name] = pool.start(job, variants[provider.name])

    def greet(self) -> None:
        for name, worker in self._workers.items():
            hello = worker.receive(Hello)
            if hello:
                self._hellos[name] = hello

    def setup(self) -> Setup:
        request = self._request
        if not self._hellos:
            reason = str(self._failure(request.providers[0].name).signature).rstrip(".")
            raise TriageError(f"No provider could start: {reason}. Check the kernel's file.")
        first = next(iter(self._hellos.values()))
        versions = {"Python": first.python, "torch": first.torch, "driver": self._device.driver}
        for provider in request.providers:
            if provider.name in self._hellos:
                versions[f"Triton {provider.revision}"] = str(self._hellos[provider.name].triton)
        return Setup(
            device=self._device,
            versions=versions,
            flush_bytes=first.flush_bytes,
            timer=_timer_settings(request, self._device, first.flush_bytes),
            sources=[read_source(Path(subject.path)) for subject in request.subjects],
            cases=self._cases(),
        )

    def _cases(self) -> list[str]:
        known = list(dict.fromkeys(case for hello in self._hellos.values() for case in hello.backward))
        check_selection(known, self._request.cases)
        chosen = select(known, self._request.cases)
        if "forward" not in self._request.passes:
            chosen = [case for case in chosen if self._has_backward(case)]
        if not chosen:
            raise BadInput("No case has a backward pass. Leave out --pass, or give a case backward=True.")
        return chosen

    def _has_backward(self, case: str) -> bool:
        return any(hello.backward.get(case) for hello in self._hellos.values())

    def _passes(self, case: str) -> list[str]:
        return self._request.passes if self._has_backward(case) else ["forward"]

    def begin(self, case: str) -> None:
        """Have each provider compile and check the case. One that an earlier case killed starts again."""
        dead = [self._workers[name] for name in self._hellos if not self._workers[name].is_running]
        for worker in dead:
            worker.start()
        for worker in dead:
            worker.receive(Hello)
        self._asked = [name for name, hello in self._hellos.items() if case in hello.backward]
        for name in self._asked:
            self._workers[name].send(PrepareCase(case=case, passes=self._passes(case)))

    def wait_until_prepared(self) -> None:
        self._prepared = {}
        for name in self._asked:
            prepared = self._workers[name].receive(Prepared)
            if prepared:
                self._prepared[name] = prepared

    def time(self, case: str) -> CaseRows:
        rows = [self._row(case, phase) for phase in self._passes(case)]
        warnings = {each.name: self._workers[each.name].read_warnings() for each in self._request.tritons}
        return CaseRows(rows=rows, warnings=warnings)

    def _row(self, case: str, phase: str) -> Row:
        passes = {name: each.passes[phase] for name, each in self._prepared.items() if phase in each.passes}
        fit = [name for name, each in passes.items() if each.result.passed and self._workers[name].is_running]
        moved = passes[fit[0]].moved_bytes if fit else None
        requests = {
            name: (self._workers[name], Measure(clocks=["device", "end_to_end"], work=phase)) for name in fit
        }
        if moved is not None and self._workers[fit[-1]].ask(PrepareCopy(moved_bytes=moved), Prepared):
            requests[_COPY_NAME] = self._workers[fit[-1]], Measure(clocks=["device"], work=COPY)
        tritons = [provider.name for provider in self._request.tritons if provider.name in fit]
        threshold = max(self._effort.threshold, NOISE_FLOOR["device"])
        effort = replace(self._effort, threshold=threshold, min_rounds=_MIN_ROUNDS)
        measured = _sample(requests, list(pairwise(tritons)), effort)
        sweep = self._flush_sweep([name for name in fit if name in measured], phase)
        cells = {}
        for name in self._workers:
            if name in measured:
                cells[name] = _cell(passes[name], measured[name], self._prepared[name], sweep[name])
            else:
                cells[name] = Cell(result=self._why_untimed(name, passes.get(name)))
        inputs = [each.inputs for each in self._prepared.values() if each.inputs]
        return Row(
            case=case,
            phase=phase,
            inputs=inputs[0] if inputs else "",
            moved_bytes=moved,
            copy_microseconds=_median(measured[_COPY_NAME]) if _COPY_NAME in measured else None,
            cells=cells,
            noise_floor=NOISE_FLOOR["device"],
        )

    def _flush_sweep(self, names: list[str], phase: str) -> dict[str, dict[int, float]]:
        """Each provider's median, by the bytes flushed."""
        medians: dict[str, dict[int, float]] = {name: {} for name in names}
        if not self._request.flush_sweep:
            return medians
        for share in _SWEEP_SHARES:
            size = int(share * (self._device.l2_bytes or _ASSUMED_CACHE_BYTES))
            request = Measure(clocks=["device"], work=phase, flush_bytes=size)
            requests = {name: (self._workers[name], request) for name in names}
            for name, measured in _sample(requests, [], self._effort).items():
                medians[name][size] = _median(measured)
        return medians

    def _why_untimed(self, name: str, prepared: PreparedPass | None) -> Result:
        if prepared and not prepared.result.passed:
            return prepared.result
        if self._workers[name].is_running:
            return untestable("its file has no such case")
        return self._failure(name)

    def _failure(self, name: str) -> Result:
        """Of a provider whose worker has ended."""
        result = self._workers[name].result
        if result.passed:
            return Result(outcome="fail", signature="the kernel's code ended the process")
        return result


def _sample(
    requests: Mapping[str, tuple[Worker, Measure]], pairs: list[tuple[str, str]], effort: sampler.Effort
) -> dict[str, list[Measured]]:
    """Round by round, for those that lasted. The device's clock decides when to stop."""
    measured: dict[str, list[Measured]] = {name: [] for name in requests}

    def take(name: str) -> float | None:
        worker, request = requests[name]
        reply = worker.ask(request, Measured)
        if not reply:
            return None
        measured[name].append(reply)
        return reply.microseconds["device"]

    lasted = sampler.sample(sampler.one_by_one(take), requests, pairs, effort)
    return {name: measured[name] for name in lasted}


def _median(measured: list[Measured]) -> float:
    return statistics.median(each.microseconds["device"] for each in measured)


def _cell(ready: PreparedPass, measured: list[Measured], prepared: Prepared, sweep: dict[int, float]) -> Cell:
    return Cell(
        result=ready.result,
        compile_seconds=ready.compile_seconds,
        peak_bytes=ready.peak_bytes,
        copied_bytes=ready.copied_bytes,
        waits=any(each.waits for each in measured),
        device=[each.microseconds["device"] for each in measured],
        end_to_end=[each.microseconds["end_to_end"] for each in measured],
        configs=prepared.configs,
        flush_sweep=sweep,
    )


def _timer_settings(request: CompareRequest, device: Device, flush_bytes: int) -> dict[str, str]:
    flush = f"{flush_bytes / 2**20:g} MiB"
    if request.spec.flush is None and device.l2_bytes:
        flush = "4 times the last-level cache"
    elif request.spec.flush is None:
        flush += ", as torch does not tell the cache's size"
    return {
        "flush": flush,
        "inputs of CUDA graphs": "copied on each call" if request.moving_inputs else "at fixed addresses",
        "Inductor's autotuning": "by this timer",
        "autotune configs": str(request.spec.autotune or "all"),
    }
