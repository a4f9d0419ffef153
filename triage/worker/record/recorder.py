"""Catches a subject's Triton launches: each is compiled and put on the tape, and none is run."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import triton.testing
from triton.compiler import CompiledKernel
from triton.runtime.jit import JITFunction

from triage.files import digest
from triage.model.components import Option
from triage.model.jobs import RecordJob
from triage.model.kernels import Binary, Json, Launch, View
from triage.model.results import Result
from triage.vendors import vendor_of
from triage.worker.channel import Channel
from triage.worker.compiler import autotuner, descriptors, pinned, versions
from triage.worker.compiler.autotuner import TunedLaunch
from triage.worker.compiler.configs import config_label
from triage.worker.compiler.precompiled import LAUNCHERS_OWN, Precompiled
from triage.worker.errors import CannotProbe, Done, result_of
from triage.worker.record.children import Children
from triage.worker.record.compiling import Compiled, Compiler, Order
from triage.worker.record.descriptor_arguments import fixed
from triage.worker.record.tape import Tape, on_gpu
from triage.worker.subjects.case_names import CaseNames, Sighting, specialised, summary, tensors_of


@dataclass(frozen=True)
class Call:
    """A launch of a jit function, under one config if it is autotuned."""

    function: Any
    args: tuple[Any, ...]
    kwargs: Json
    grid: Any
    config: str = ""

    @property
    def kernel(self) -> str:
        return str(self.function.__name__)

    def bound(self) -> Json:
        return versions.bind(self.function, self.args, self.kwargs)

    def options(self) -> dict[str, Option]:
        """Those of its keywords that go to the compiler."""
        bound = self.bound()
        return {k: v for k, v in self.kwargs.items() if k not in bound and isinstance(v, (int, str))}

    def specialisation(self) -> str:
        """Calls for which it is equal most likely share one compiled kernel."""
        given = self.kwargs | self.bound()
        for parameter in self.function.params:
            if not parameter.is_constexpr and parameter.name in given:
                value = given[parameter.name]
                given[parameter.name] = getattr(value, "dtype", None) or specialised(summary(value))
        return digest(id(self.function), summary(given))

    def blocks(self) -> list[int]:
        """The grid, in as many dimensions as the script gives."""
        grid = self.grid(self.bound()) if callable(self.grid) else self.grid
        return [int(size) for size in grid]


class Recorder:
    keeps_stages = True
    raises_errors = True  # in a suite
    lists_own_launches = True  # `launches` are as the subject made them, so a test may expect their errors

    def __init__(self, job: RecordJob, channel: Channel, tape: Tape) -> None:
        self.launches: list[Launch] = []
        self.label: str | None = None  # of the workload under way
        # Is told of a launch that does not compile, with the error if Triton raised one.
        self.on_failure: Callable[[Result, BaseException | None], None] | None = None
        self.children = Children()
        self._job = job
        self._channel = channel
        self._tape = tape
        self._vendor = vendor_of(job.target.name)
        self._compiler = Compiler(
            channel, Path(job.blobs), keeps_stages=self.keeps_stages, processes=job.processes
        )
        self._tritons_run = JITFunction.run
        self._steps: dict[str, str] = {}  # the name of each distinct compile, by a digest of its call
        self._compiled: dict[str, Compiled] = {}  # by step
        self._specialisations: set[str] = set()
        self._collected: list[Call] | None = None  # while the configs of an autotuned launch are gathered
        self._cases: dict[str, str] = {}  # by a digest of the launch, and the latest by its kernel's name
        self._names = CaseNames(tape.notes)

    def install(self) -> None:
        def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._run(function, args, kwargs)

        def indexed(kernel: Any, grid: Any) -> Any:
            return lambda *args, **_: self._relaunch(kernel, grid, args)

        def launcher(kernel: Any) -> Any:
            return lambda *args: self._relaunch(kernel, args[:3], args[LAUNCHERS_OWN:])

        versions.use_stand_in_driver(self._job.target)
        autotuner.intercept(self._autotune)
        JITFunction.run = run
        CompiledKernel._init_handles = lambda kernel: self._fill_in_resources(kernel)
        CompiledKernel.__getitem__ = indexed
        CompiledKernel.run = property(launcher)
        triton.testing.do_bench = versions.pretend_to_time
        triton.testing.do_bench_cudagraph = versions.pretend_to_time

    def finish(self) -> None:
        """The subject has ended."""
        self.children.leave_out()

    def _run(self, function: Any, args: tuple[Any, ...], kwargs: Json) -> Any:
        grid = kwargs.pop("grid")
        if kwargs.pop("warmup"):
            if isinstance(function, pinned.PinnedFunction):
                return self._foresee(self._fixed(Call(function, args, kwargs, grid)))
            return self._build(function, args, kwargs)
        call = self._fixed(Call(function, args, kwargs, grid))
        if self._collected is not None:
            self._collected.append(call)
            return None
        return self._record([call], ())

    def _foresee(self, call: Call) -> Any:
        """Inductor chooses a launch's configs by the registers that its first ones take."""
        return self._compile(call).kernel

    def _fixed(self, call: Call) -> Call:
        """With its descriptors as they are now. Hooks and grid functions change them for each config."""
        if callable(call.grid) and versions.has_older_descriptors():
            blocks = call.blocks()
            if descriptors.any_filled():
                call = replace(call, grid=lambda _: blocks)
        args = tuple(fixed(value, self._tape) for value in call.args)
        kwargs = {name: fixed(value, self._tape) for name, value in call.kwargs.items()}
        return replace(call, args=args, kwargs=kwargs)

    def _build(self, function: Any, args: tuple[Any, ...], kwargs: Json) -> Any:
        if isinstance(function, Precompiled):
            return function(**kwargs)
        kernel = self._tritons_run(function, *args, grid=(1,), warmup=True, **kwargs)
        kernel.triage_origin = function, kwargs | versions.bind(function, args, kwargs)
        return kernel

    def _relaunch(self, kernel: Any, grid: Any, args: tuple[Any, ...]) -> Any:
        """A launch of a compiled kernel. Older releases leave the constants out of `args`."""
        if not hasattr(kernel, "triage_origin"):
            made = Precompiled(kernel)
            if made.target != self._job.target.name:
                raise CannotProbe(f"The script compiles for {made.target}. Add --target {made.target}.")
            kernel.triage_origin = made, made.keywords
        function, kwargs = kernel.triage_origin
        parameters = function.params
        if len(args) != len(parameters):
            parameters = [parameter for parameter in parameters if not parameter.is_constexpr]
        passed = {parameter.name: value for parameter, value in zip(parameters, args, strict=False)}
        return self._record([self._fixed(Call(function, (), kwargs | passed, grid))], ())

    def _autotune(self, launch: TunedLaunch) -> Any:
        configs = launch.configs()
        cap = self._job.autotune
        if cap and len(configs) > cap:
            self._tape.notes.add(f"Autotuned kernels were cut to their first {cap} configs.")
        calls = self._calls(launch, configs[:cap])
        launch.tuner.best_config = configs[0]
        derived = calls[0].kwargs.keys() - launch.kwargs.keys()  # also by heuristics, inside the autotuner
        return self._record(calls, {*configs[0].all_kwargs(), *derived})

    def _calls(self, launch: TunedLaunch, configs: list[Any]) -> list[Call]:
        """What each config launches, once hooks and heuristics have had their say."""
        calls: list[Call] = []
        for config in configs:
            if config.pre_hook:  # what a hook launches is a launch of its own
                config.pre_hook(launch.named_arguments | config.all_kwargs())
            self._collected = []
            try:
                launch.run_untuned(config)
                calls += [replace(call, config=config_label(config)) for call in self._collected]
            finally:
                self._collected = None
        return calls

    def _record(self, calls: list[Call], tuned: Collection[str]) -> Any:
        """One launch, with a call for each config. `tuned` names the arguments that the autotuner adds."""
        self.children.note_launch()
        self._tape.reads.check_launch()
        first = calls[0]
        views = self._views(first)
        compiled = self._compile_all(calls)
        obstacle = pinned.why_unplayable(getattr(first.function, "fn", None))
        if obstacle:  # nor do its arguments tell what it costs
            compiled = [
                replace(e, binary=replace(e.binary, unplayable=obstacle, cost=None)) for e in compiled
            ]
        usable = [each for each in compiled if each.binary.result.passed]
        chosen = (usable or compiled)[0]
        if 0 not in chosen.binary.grid:
            self._add_case(first, tuned, views, [each.binary for each in compiled])
            self._note_case(first, views, chosen.binary)
            self._add_step(first, views, chosen)
        result = Launch(case="", kernel=first.kernel, binaries=[each.binary for each in compiled]).result
        if result.failed and self.on_failure and self.raises_errors:
            errors = [each.error for each in compiled if each.binary.result == result]
            self.on_failure(result, errors[0])
        if self._job.cut and self._compiler.ended.issuperset(self._job.cut.steps):
            raise Done
        return chosen.kernel

    def _note_case(self, call: Call, views: dict[str, View], binary: Binary) -> None:
        """A launch that is no case belongs to the one that it repeats, or else to its kernel's latest."""
        step = len(self._tape.steps)
        key = digest(self.label, call.kernel, binary.fingerprint, [view["shape"] for view in views.values()])
        if self.launches and self.launches[-1].step == step:
            self._cases[key] = self._cases[call.kernel] = self.launches[-1].case
        case = self._cases.get(key) or self._cases.get(call.kernel)
        if case:
            self._tape.cases[step] = case

    def _views(self, call: Call) -> dict[str, View]:
        views = {}
        for name, tensor in tensors_of(call.bound()).items():
            if not on_gpu(tensor):
                raise CannotProbe(f"The argument {name} is a CPU tensor. Make it with device='cuda'.")
            views[name] = self._tape.view(tensor)
        return views

    def _add_step(self, call: Call, views: dict[str, View], compiled: Compiled) -> None:
        binary = compiled.binary
        used = {view["storage"] for view in views.values()}
        written = used
        if binary.parameters:
            written = {
                views[each.tensor]["storage"] for each in binary.parameters if each.tensor and each.writes
            }
        reached: set[int] = set()  # through addresses that are not its arguments' own
        if not binary.code or "tt.int_to_ptr" in versions.highest_ir(compiled.kernel):
            reached = self._tape.exposed | self._tape.storages_at(call.bound().values())
        obstacle = binary.unplayable if binary.result.passed else "it does not compile"
        self._tape.append(
            {
                "binary": binary.for_tape(),
                "tensors": views,
                "uses": sorted(used | reached),
                "writes": sorted(written | reached),
                "unplayable": obstacle and f"they come from {call.kernel}, and {obstacle}",
            }
        )

    def _compile_all(self, calls: list[Call]) -> list[Compiled]:
        """The configs of one launch, side by side where there are cores to spare."""
        compiled = []
        has_begun = False
        for index, call in enumerate(calls):
            if not has_begun:
                has_begun = self._begin(calls[index:])
            self._compiler.waiting = 0 if has_begun else len(calls) - index - 1
            compiled.append(self._compile(call))
        return compiled

    def _begin(self, calls: list[Call]) -> bool:
        """Whether they could be handed to forks."""
        if len(calls) < 2 or not self._compiler.can_fork:
            return False
        for call in calls:
            order = self._order(call)
            if order.step not in self._compiled and self._is_new_code(call):
                self._compiler.begin(order)
        return True

    def _is_new_code(self, call: Call) -> bool:
        """True only once for a specialisation. A fork would cost more than taking it from memory."""
        count = len(self._specialisations)
        self._specialisations.add(call.specialisation())
        return len(self._specialisations) > count

    def _order(self, call: Call) -> Order:
        bound = call.bound()
        grid = [*call.blocks(), 1, 1][:3]
        key = digest(id(call.function), grid, summary(call.kwargs | bound))
        step = self._steps.setdefault(key, f"{call.kernel} (launch {len(self._steps) + 1})")
        build = functools.partial(self._build, call.function, call.args, call.kwargs)
        return Order(step, build, call.function, bound, grid, self._job.target)

    def _compile(self, call: Call) -> Compiled:
        order = self._order(call)
        if self._job.cut and order.step not in self._job.cut.steps:
            raise Done
        if order.step not in self._compiled:
            self._compiled[order.step] = self._try_compile(call, order)
        compiled = self._compiled[order.step]
        return replace(compiled, binary=replace(compiled.binary, config=call.config, options=call.options()))

    def _try_compile(self, call: Call, order: Order) -> Compiled:
        self._specialisations.add(call.specialisation())
        compiled = self._compiler.compile(order)
        if not compiled.kernel:
            return compiled
        self._fill_in_resources(compiled.kernel)
        error = versions.missing_allocator(compiled.kernel)
        is_inductors = isinstance(call.function, pinned.PinnedFunction)  # it sets an allocator by itself
        if error and compiled.binary.result.passed and not is_inductors:
            return replace(
                compiled, binary=replace(compiled.binary, result=result_of(error), ends_tuning=True)
            )
        return compiled

    def _fill_in_resources(self, kernel: Any) -> None:
        """In place of loading it. A script may print the registers of the kernel that it launched."""
        code = self._vendor.read_code(kernel.asm)
        kernel.n_regs = code.registers
        kernel.n_spills = code.stack_bytes // 4

    def _sighting(self, call: Call, tuned: Collection[str]) -> Sighting:
        bound = call.bound()
        tensors = tensors_of(bound)
        given = summary({name: value for name, value in (call.kwargs | bound).items() if name not in tuned})
        scalars = {each.name for each in call.function.params if not each.is_constexpr} - tensors.keys()
        grid = None if tuned else [*call.blocks(), 1, 1][:3]
        return Sighting(call.kernel, self.label, given, scalars, tensors, grid)

    def _add_case(
        self, call: Call, tuned: Collection[str], views: dict[str, View], compiled: list[Binary]
    ) -> None:
        sighting = self._sighting(call, tuned)
        result = Launch(case="", kernel=call.kernel, binaries=compiled).result
        fails = result.failed and not any(
            (launch.kernel, launch.result.signature) == (call.kernel, result.signature)
            for launch in self.launches
        )
        name = self._names.add(sighting, fails=fails)
        if not name:
            return
        layouts = summary({k: v for k, v in call.bound().items() if k in views or k in sighting.scalars})
        step = len(self._tape.steps)
        self.launches.append(
            Launch(
                case=name,
                kernel=call.kernel,
                step=step,
                inputs=digest(layouts),
                binaries=compiled,
                origin=pinned.origin_of(call.function.fn),
            )
        )
