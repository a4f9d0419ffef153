"""Catches a script's Triton launches: each is compiled and put on the tape, and none is run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import triton.testing
from triton.compiler import CompiledKernel
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from triage.files import digest
from triage.targets import Target
from triage.worker import binaries, versions
from triage.worker.case_names import CaseNames, summary, tensors_of
from triage.worker.channel import CannotProbe, Channel, Json, failed, untestable
from triage.worker.tape import Tape, on_gpu


@dataclass(frozen=True)
class Options:
    autotune: int | None = None  # how many configs of an autotuned kernel to compile
    stages: bool = True  # keep the text of each compiler stage
    overrides: Json = field(default_factory=dict)  # launch options that replace the script's


@dataclass(frozen=True)
class Call:
    function: Any
    args: tuple[Any, ...]
    kwargs: Json
    grid: Any
    config: str


class Recorder:
    def __init__(
        self, channel: Channel, tape: Tape, target: Target, blobs: Path, options: Options, crashed: Json
    ) -> None:
        self.launches: list[Json] = []
        self.label: str | None = None  # the kernel file's name for the case under way
        self._channel, self._tape, self._target, self._blobs = channel, tape, target, blobs
        self._options, self._crashed = options, crashed
        self._compile = JITFunction.run
        self._compiled: dict[str, tuple[Any, Json]] = {}
        self._tuning: tuple[str, list[Call]] | None = None
        self._names = CaseNames(tape.notes)

    def install(self) -> None:
        versions.use_stand_in_driver(self._target)
        JITFunction.run = lambda function, *args, **kwargs: self._run(function, args, kwargs)
        Autotuner.run = lambda tuner, *args, **kwargs: self._autotune(tuner, args, kwargs)
        CompiledKernel._init_handles = _load_nothing
        CompiledKernel.__getitem__ = lambda kernel, grid: (
            lambda *args, **_: self._relaunch(kernel, grid, args)
        )
        triton.testing.do_bench = triton.testing.do_bench_cudagraph = versions.pretend_to_time

    def _run(self, function: Any, args: tuple[Any, ...], kwargs: Json) -> Any:
        grid, warmup = kwargs.pop("grid"), kwargs.pop("warmup")
        kwargs |= self._options.overrides
        if warmup:
            return self._build(function, args, kwargs)
        if self._tuning:
            return self._tuning[1].append(Call(function, args, kwargs, grid, self._tuning[0]))
        return self._record([Call(function, args, kwargs, grid, "")], ())

    def _build(self, function: Any, args: tuple[Any, ...], kwargs: Json) -> Any:
        kernel = self._compile(function, *args, grid=(1,), warmup=True, **kwargs)
        kernel.triage_origin = function, kwargs | versions.bind(function, args, kwargs)
        return kernel

    def _relaunch(self, kernel: Any, grid: Any, args: tuple[Any, ...]) -> Any:
        """A launch of a kernel that `warmup` returned. Older releases leave the constants out of `args`."""
        if not hasattr(kernel, "triage_origin"):
            raise CannotProbe(
                "The script launches a kernel from triton.compile. Launch it as kernel[grid](...)."
            )
        function, kwargs = kernel.triage_origin
        names = [p.name for p in function.params if len(args) == len(function.params) or not p.is_constexpr]
        return self._record([Call(function, (), kwargs | dict(zip(names, args, strict=False)), grid, "")], ())

    def _autotune(self, tuner: Any, args: tuple[Any, ...], kwargs: Json) -> Any:
        configs = versions.autotune_configs(tuner, args, kwargs)
        if self._options.autotune and len(configs) > self._options.autotune:
            self._tape.notes.add(
                f"Autotuned kernels were cut to their first {self._options.autotune} configs."
            )
        calls = self._calls(tuner, args, kwargs, configs[: self._options.autotune])
        tuner.best_config = configs[0]
        return self._record(calls, tuple(configs[0].all_kwargs()))

    def _calls(self, tuner: Any, args: tuple[Any, ...], kwargs: Json, configs: list[Any]) -> list[Call]:
        """What each config launches, once hooks and heuristics have had their say."""
        calls: list[Call] = []
        for config in configs:
            if config.pre_hook:
                config.pre_hook(tuner.nargs | kwargs | config.all_kwargs())
            self._tuning = versions.config_label(config), calls
            try:
                tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            finally:
                self._tuning = None
        return calls

    def _record(self, calls: list[Call], tuned: tuple[str, ...]) -> Any:
        self._tape.reads.check_launch()
        first = calls[0]
        bound = versions.bind(first.function, first.args, first.kwargs)
        tensors = {name: self._tape.view(tensor) for name, tensor in _tensors(bound)}
        built = [self._binary(call) for call in calls]
        usable = [(kernel, binary) for kernel, binary in built if "result" not in binary]
        kernel, binary = (usable or built)[0]
        if 0 in binary.get("grid", ()):
            return kernel
        self._add_case(first, bound, tuned, tensors, [binary for _, binary in built])
        parameters = binary.get("parameters")
        written = {p["tensor"] for p in parameters if p.get("writes")} if parameters else tensors.keys()
        obstacle = binary.get("unplayable") if usable else "it does not compile"
        reached: set[int] = set()
        if not kernel or "tt.int_to_ptr" in kernel.asm.get("ttir", ""):
            reached = self._tape.exposed | self._tape.storages_at(bound.values())
        self._tape.append(
            {
                "binary": binary,
                "tensors": tensors,
                "uses": sorted({view["storage"] for view in tensors.values()} | reached),
                "writes": sorted(
                    {view["storage"] for name, view in tensors.items() if name in written} | reached
                ),
                "unplayable": obstacle and f"they come from {first.function.__name__}, and {obstacle}",
            }
        )
        return kernel

    def _binary(self, call: Call) -> tuple[Any, Json]:
        bound = versions.bind(call.function, call.args, call.kwargs)
        grid = [*map(int, call.grid(bound) if callable(call.grid) else call.grid), 1, 1][:3]
        key = digest(id(call.function), grid, summary(call.kwargs | bound))
        if key not in self._compiled:
            self._compiled[key] = self._try_compile(call, bound, grid)
        kernel, binary = self._compiled[key]
        return kernel, binary | {"config": call.config}

    def _try_compile(self, call: Call, bound: Json, grid: list[int]) -> tuple[Any, Json]:
        step = f"{call.function.__name__} (launch {len(self._compiled) + 1})"
        if step in self._crashed:
            return None, {"result": self._crashed[step]}
        try:
            with self._channel.step(step):
                kernel = self._build(call.function, call.args, call.kwargs)
        except Exception as error:
            if "ld.lld" in str(error):
                reason = "this release needs ld.lld for AMD targets: install lld or set TRITON_HIP_LLD_PATH"
                return None, {"result": untestable(reason)}
            result = failed(error, self._channel.step_log())
            return None, {"result": result, "ends_tuning": not versions.tuner_steps_over(error)}
        _load_nothing(kernel)  # a script may print the registers of the kernel that it launched
        binary = binaries.describe(call.function, kernel, bound, grid, self._target, self._blobs)
        return kernel, binary | (
            {"stages": binaries.stages(kernel, self._blobs)} if self._options.stages else {}
        )

    def _add_case(
        self, call: Call, bound: Json, tuned: tuple[str, ...], tensors: Json, built: list[Json]
    ) -> None:
        kernel = call.function.__name__
        given = summary({k: v for k, v in (call.kwargs | bound).items() if k not in tuned})
        scalars = {p.name for p in call.function.params if not p.is_constexpr} - tensors.keys()
        grids = None if tuned else built[0].get("grid")
        name = self._names.add(kernel, self.label, given, scalars, tensors_of(bound), grids)
        if not name:
            return
        layouts = {key: given[key] for key in bound if key in tensors or key in scalars}
        self.launches.append(
            {
                "case": name,
                "kernel": kernel,
                "step": len(self._tape.steps),
                "inputs": digest(layouts),
                "binaries": built,
            }
        )


def _load_nothing(kernel: Any) -> None:
    code = binaries.read_code(kernel)
    kernel.n_regs, kernel.n_spills = code.registers, code.stack_bytes // 4


def _tensors(values: Json) -> list[tuple[str, Any]]:
    found = list(tensors_of(values).items())
    if name := next((name for name, tensor in found if not on_gpu(tensor)), None):
        raise CannotProbe(f"The argument {name} is a CPU tensor. Make it with device='cuda'.")
    return found
