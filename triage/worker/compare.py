"""One provider of a comparison. The parent names a case; it is compiled, checked, and timed on request."""

import contextlib
import gc
import importlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from triage.case import Case
from triage.worker import subjects
from triage.worker.case_names import describe_tensor
from triage.worker.channel import CannotProbe, Channel, Json, failed, untestable
from triage.worker.closeness import compare
from triage.worker.live_device import is_fault
from triage.worker.live_session import Session
from triage.worker.live_timer import Snapshot, Work

_WARM_UP_CALLS = 3  # a CUDA graph is warmed up, recorded and only then replayed
_TUNING_SAMPLES = 11
_GRAPH_MODES = ("reduce-overhead", "max-autotune")


class _Calls:
    """A function on a case's inputs: its forward pass, its backward pass, and both."""

    def __init__(self, function: Callable[..., Any], inputs: list[Any], in_graph: bool = False) -> None:
        self._function, self._inputs, self._in_graph = function, inputs, in_graph
        self.outputs: list[Any] = []
        self.upstream: list[Any] = []

    def forward(self) -> list[Any]:
        self.outputs = []
        if self._in_graph:  # or a forward pass without its backward pass would leave the graph's fast path
            torch.compiler.cudagraph_mark_step_begin()
        self.outputs = subjects.call(self._function, self._inputs)
        return self.outputs

    def backward(self) -> list[Any]:
        return subjects.gradients(self.outputs, self._inputs, self.upstream)

    def both(self) -> list[Any]:
        self.forward()
        return self.backward()


class _Trial:
    """One provider on one case."""

    def __init__(self, session: Session, provider: Json, case: Case, passes: list[str]) -> None:
        self._session, self._case = session, case
        self._passes = [name for name in passes if case.backward or name == "forward"] or ["forward"]
        self.works: dict[str, Work] = {}
        self.rows: dict[str, Json] = {}
        self._provider = provider
        self._seconds: dict[str, float] = {}
        self._bytes: dict[str, int] = {}
        self._want: dict[str, list[Any]] = {}
        self._unchecked = ""
        self.inputs: list[Any] = []

    def prepare(self) -> None:
        """Fill `rows`: a pass that fails has its error there, and the passes that need it have the same."""
        results: dict[str, Json] = {}
        try:
            calls = self._set_up()
            results["forward"] = self._check("forward", calls.forward)
            self._before.keep_changed()
            if self._passes != ["forward"]:
                calls.upstream = calls.upstream or [torch.randn_like(tensor) for tensor in calls.outputs]
                results["backward"] = self._check("backward", calls.backward)
            failure = next((result for result in results.values() if result["outcome"] != "pass"), None)
            results["both"] = failure or results["forward"]
        except (CannotProbe, Exception) as error:
            if is_fault(error):
                raise
            results = dict.fromkeys(self._passes, _failure(error, self._session)) | results
        for name in self._passes:
            self.rows[name] = {"result": results[name]}
            if results[name]["outcome"] == "pass":
                self._make_ready(name, calls)

    def _set_up(self) -> _Calls:
        case, device, mode = self._case, self._session.device, self._provider["mode"]
        function = case.run if self._provider["kind"] == "triton" else case.reference
        with self._session.turns.alone():
            subjects.seed()
            self.inputs = list((case.small or case.inputs if device == "cpu" else case.inputs)(device))
            self._before = Snapshot(self._tensors)
            upstream = self._run_reference()
            self._session.api.empty_cache()  # the other providers need the memory
        if mode:
            torch._dynamo.reset()  # so that no earlier shape counts against its limit of recompiles
            self._session.api.empty_cache()
            function = torch.compile(function, mode=mode, dynamic=False)
        if mode in _GRAPH_MODES and not self._provider["moving_inputs"]:
            for tensor in self._tensors:  # or each call would first copy them into the graph's own buffers
                torch._dynamo.mark_static_address(tensor)
        calls = _Calls(function, self.inputs, mode in _GRAPH_MODES)
        calls.upstream = upstream
        return calls

    @property
    def _tensors(self) -> list[Any]:
        return [value for value in self.inputs if isinstance(value, torch.Tensor)]

    def _run_reference(self) -> list[Any]:
        """Returns the upstream gradients. A reference that fails here must not stop the other providers."""
        reference = _Calls(self._case.reference, [subjects.copy(value) for value in self.inputs])
        try:
            self._want["forward"] = [tensor.detach() for tensor in reference.forward()]
            if self._passes != ["forward"]:
                reference.upstream = [torch.randn_like(tensor) for tensor in reference.outputs]
                self._want["backward"] = reference.backward()
        except Exception as error:
            if is_fault(error):
                raise
            self._unchecked = f"not checked, as the reference raised {failed(error)['signature']}"
        return reference.upstream

    def _check(self, name: str, call: Callable[[], list[Any]]) -> Json:
        turns = self._session.turns
        started, waited = time.monotonic(), turns.waited
        got = [tensor.detach() for tensor in call()]
        self._seconds[name] = time.monotonic() - started - (turns.waited - waited)
        self._bytes[name] = _size(got)
        if name not in self._want:
            return {"outcome": "pass", "detail": self._unchecked}
        with turns.alone():
            result = compare(got, self._want.pop(name), self._case.tolerance)
            self._session.api.empty_cache()
        return result

    def _make_ready(self, name: str, calls: _Calls) -> None:
        def prepare() -> None:
            calls.outputs = []
            self._before.restore()
            if name == "backward":
                calls.forward()

        work = Work(getattr(calls, name), prepare)
        try:
            with self._session.turns.alone():
                self.rows[name] |= self._warm_up(work)
        except Exception as error:
            if is_fault(error):
                raise
            self.rows[name] = {"result": _failure(error, self._session)}
            return
        # The least that must move: each input read once and each result written once.
        moved = {each: _size(self._tensors) + size for each, size in self._bytes.items()}
        moved["backward"] = moved.get("backward", 0) + _size(calls.upstream)
        parts = ["forward", "backward"] if name == "both" else [name]
        self.rows[name]["moved_bytes"] = sum(moved[part] for part in parts)
        self.rows[name]["compile_seconds"] = round(sum(self._seconds[part] for part in parts), 3)
        self.works[name] = work

    def _warm_up(self, work: Work) -> Json:
        api = self._session.api
        for _ in range(_WARM_UP_CALLS):
            work.prepare()
            work.call()
        work.prepare()
        with _counting_copies() as copied:
            held = api.memory_allocated()
            api.reset_peak_memory_stats()
            work.call()
        peak = api.max_memory_allocated() - held
        if self._provider["mode"] in _GRAPH_MODES:  # a graph allocated when it was recorded, and keeps it
            segments: list[Json] = getattr(api, "memory_snapshot", list)()
            peak = max(peak, sum(each["total_size"] for each in segments if any(each["segment_pool_id"])))
        return {"peak_bytes": peak, "copied_bytes": sum(copied)}


@contextlib.contextmanager
def _counting_copies() -> Iterator[list[int]]:
    """The bytes that a CUDA graph copies into its own buffers before it is replayed."""
    sizes, copy = list[int](), torch._foreach_copy_

    def counted(targets: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        sizes.append(_size(sources))
        return copy(targets, sources, *args, **kwargs)

    graphs = sys.modules.get("torch._inductor.cudagraph_trees")
    torch._foreach_copy_ = counted if graphs else copy
    try:
        yield sizes
    finally:
        torch._foreach_copy_ = copy


def _size(tensors: list[Any]) -> int:
    return sum(
        min(tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes()) for tensor in tensors
    )


def _failure(error: BaseException, session: Session) -> Json:
    if isinstance(error, CannotProbe):
        return untestable(str(error))
    if "out of memory" in str(error):
        return untestable("the GPU has too little memory for all providers at once; name fewer")
    return failed(error, session.link.log())


def _copy_work(size: int, device: str) -> Work:
    """A copy that moves `size` bytes, counting those read and those written."""
    source = torch.randint(256, (max(size // 2, 1),), dtype=torch.uint8, device=device)
    target = torch.empty_like(source)
    return Work(lambda: target.copy_(source))


def _load_compiler(session: Session) -> None:
    """Importing torch's compiler takes seconds, which belong to no case."""
    importlib.import_module("torch._inductor.compile_fx")
    with contextlib.suppress(ImportError):
        benchmarker = importlib.import_module("torch._inductor.runtime.benchmarking").benchmarker
        benchmarker.benchmark_gpu = _with_our_timer(session, benchmarker.benchmark_gpu)


def _with_our_timer(session: Session, theirs: Callable[..., Any]) -> Callable[..., Any]:
    """Inductor's timer counts the host's work. While other providers compile, that hides a config's speed."""
    work = Work(list)  # one for all configs, as they need the same lead

    def milliseconds(call: Callable[[], object], *args: Any, **kwargs: Any) -> Any:
        with session.turns.alone():
            if args or kwargs.keys() & {"quantiles", "return_mode"}:
                return theirs(call, *args, **kwargs)
            work.call, work.waits = call, False
            try:
                return statistics.median(session.timer.device(work) for _ in range(_TUNING_SAMPLES)) / 1000
            finally:
                work.call = list  # a CUDA graph must find its tensors released

    return milliseconds


def _serve(session: Session, provider: Json, cases: dict[str, Case]) -> None:
    works: dict[str, Work] = {}
    described = {name: {"backward": case.backward} for name, case in cases.items()}
    request = session.link.ask(session.hello() | {"cases": described})
    while True:
        if "clocks" in request:
            reply = session.timer.measure(works[request["work"]], request)
        elif "copy_bytes" in request:
            works["copy"], reply = _copy_work(request["copy_bytes"], session.device), {}
        else:
            works.clear()
            session.tuned.clear()
            gc.collect()
            session.api.empty_cache()
            reply = _prepare(session, provider, cases[request["case"]], request["passes"], works)
        session.api.synchronize()
        request = session.link.ask(reply)


def _prepare(session: Session, provider: Json, case: Case, passes: list[str], works: dict[str, Work]) -> Json:
    trial = _Trial(session, provider, case, passes)
    trial.prepare()
    works |= trial.works
    inputs = [describe_tensor(v) if isinstance(v, torch.Tensor) else repr(v)[:40] for v in trial.inputs]
    return {"rows": trial.rows, "inputs": ", ".join(inputs), "configs": session.tuned}


def main(channel: Channel, session: Json, provider: Json, path: str, autotune: int | None) -> None:
    started = Session(channel, **session)
    try:
        started.use_triton(autotune if provider["kind"] == "triton" else None)
        if provider["mode"]:
            _load_compiler(started)
        _serve(started, provider, {case.name: case for case in subjects.load_cases(path)})
    except (CannotProbe, Exception) as error:
        started.link.tell({"ended": _failure(error, started)})
