"""Makes a script believe that it has a GPU: its "cuda" tensors are meta tensors on a tape."""

import contextlib
import functools
import gc
import re
from collections.abc import Callable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from triage.targets import Target
from triage.worker.channel import CannotProbe
from triage.worker.tape import Tape, on_gpu

Tensor = torch.Tensor
_MEMORY_BYTES = 80 << 30
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray)
_READS = (Tensor.tolist, Tensor.numpy, Tensor.__array__)
_PRINTS = (Tensor.__repr__, Tensor.__format__)
_CHECKS = (torch.allclose, torch.equal, Tensor.allclose, Tensor.equal)
_SKIPPED = "The script's own checks of its results were skipped, as no kernel ran."


def _is_gpu(device: Any) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return isinstance(device, str) and bool(re.fullmatch(r"cuda(:\d+)?", device))


def _placed(device: Any) -> Any:
    return torch.device("meta") if _is_gpu(device) or type(device) is int else device


class _AsIfOnGpu(TorchFunctionMode):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape
        self._answers: dict[Any, Callable[[Any], Any]] = {
            Tensor.device.__get__: lambda _: torch.device("cuda", 0),
            Tensor.is_cuda.__get__: lambda _: True,
            Tensor.is_meta.__get__: lambda _: False,
            Tensor.get_device: lambda _: 0,
            Tensor.data_ptr: tape.address,
        }

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if function in self._answers and on_gpu(args[0]):
            return self._answers[function](args[0])
        if function is torch.device:
            return function(*args, **kwargs)
        if "device" in kwargs:
            kwargs["device"] = _placed(kwargs["device"])
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        if function in (Tensor.pin_memory, Tensor.record_stream):
            return args[0]
        if function is Tensor.cuda:
            return args[0].to("meta", memory_format=kwargs.get("memory_format", torch.preserve_format))
        if function in (Tensor.to, torch._C._nn._parse_to):
            at = int(function is Tensor.to)
            args = (*args[:at], *map(_placed, args[at : at + 1]), *args[at + 1 :])
        if function in (*_READS, *_PRINTS, *_CHECKS) and on_gpu(args):
            return self._read(function, args, kwargs)
        return _keeping_data(function, args, kwargs)

    def _read(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in _PRINTS:
            return "<on the GPU>"
        if function in _CHECKS and self._tape.holds_results(args):
            self._tape.notes.add(_SKIPPED)
            return True
        return function(*self._tape.on_host(args), **kwargs)


def _keeping_data(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Torch drops Python data that is bound for a meta tensor, so it goes through a CPU tensor."""
    if function is Tensor.new_tensor and on_gpu(args[0]):
        function, args, kwargs = torch.tensor, args[1:], {"dtype": args[0].dtype, "device": "meta"} | kwargs
    if function in _FROM_DATA and str(kwargs.get("device")) == "meta" and not on_gpu([args, kwargs]):
        wants_gradient = kwargs.pop("requires_grad", False)
        tensor = function(*args, **kwargs | {"device": "cpu"}).to("meta")
        return tensor.requires_grad_() if wants_gradient else tensor
    if function in (Tensor.__getitem__, Tensor.__setitem__) and on_gpu(args[0]):
        index = args[1] if isinstance(args[1], tuple) else (args[1],)
        index = tuple(torch.tensor(part, device="cpu") if isinstance(part, list) else part for part in index)
        values = [
            v if isinstance(v, Tensor) else torch.tensor(v, dtype=args[0].dtype).to("meta") for v in args[2:]
        ]
        args = (args[0], index, *values)
    return function(*args, **kwargs)


class _Inert(contextlib.nullcontext[Any]):
    """A stream, an event, a graph or a device guard: there is nothing to order, time or switch."""

    cuda_stream = 0

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__(self)

    def elapsed_time(self, _: Any) -> float:
        return 1.0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Inert


def patch_cuda_module(target: Target) -> None:
    major, minor = target.capability
    properties = SimpleNamespace(
        name=target.gpu,
        major=major,
        minor=minor,
        total_memory=_MEMORY_BYTES,
        multi_processor_count=target.multiprocessors,
        max_threads_per_multi_processor=target.threads_per_sm,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=target.shared_per_block,
        shared_memory_per_multiprocessor=target.shared_per_sm,
        warp_size=target.warp_size,
        L2_cache_size=target.l2_bytes,
        gcnArchName=str(target.arch),
    )
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": target.gpu,
        "get_device_capability": target.capability,
        "get_device_properties": properties,
        "mem_get_info": (_MEMORY_BYTES, _MEMORY_BYTES),
    }
    answers |= {f"{peak}memory_{kind}": 0 for peak in ("", "max_") for kind in ("allocated", "reserved")}
    for name, answer in answers.items():
        setattr(torch.cuda, name, _returning(answer))
    inert = "init synchronize set_device empty_cache reset_peak_memory_stats device device_of stream Stream"
    for name in f"{inert} current_stream default_stream set_stream Event CUDAGraph graph".split():
        setattr(torch.cuda, name, type(name, (_Inert,), {}))  # torch's compiler tells them apart
    for name in ("range", "range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, type(name, (_Inert,), {}))
    torch.version.hip = "6.0" if target.backend == "hip" else None
    torch.version.cuda = (torch.version.cuda or "12.8") if target.backend == "cuda" else None


def _returning(answer: object) -> Callable[..., Any]:
    return lambda *_, **__: answer


def _patch_torch(tape: Tape, mode: _AsIfOnGpu) -> None:
    run_backward, set_default_device = torch.autograd._engine_run_backward, torch.set_default_device
    assert_close, start_autocast = torch.testing.assert_close, torch.autocast.__init__

    def backward(*args: Any, **kwargs: Any) -> Any:
        with mode:  # torch has left the mode by now, and a backward function is still the script's code
            return run_backward(*args, **kwargs)

    def check(*args: Any, **kwargs: Any) -> None:
        if on_gpu([args, kwargs]):
            tape.notes.add(_SKIPPED)
        else:
            assert_close(*args, **kwargs)

    def compile_nothing(model: Any = None, **_: Any) -> Any:
        tape.notes.add("torch.compile was left out: the kernels that it would generate are not recorded.")
        return compile_nothing if model is None else model

    def autocast(
        self: Any, device_type: str, dtype: Any = None, enabled: bool = True, *a: Any, **k: Any
    ) -> None:
        if device_type == "cuda" and enabled:
            raise CannotProbe(
                "The script uses autocast, which needs a GPU. Cast the kernel's inputs instead."
            )
        start_autocast(self, device_type, dtype, enabled, *a, **k)

    class Generator(torch.Generator):
        def __new__(cls, device: Any = None) -> Any:
            return super().__new__(cls, "cpu")

    torch.autograd._engine_run_backward = backward
    torch.set_default_device = lambda device: set_default_device(_placed(device))
    torch.testing.assert_close = functools.wraps(assert_close)(check)
    torch.compile = compile_nothing
    torch.autocast.__init__ = autocast
    torch.Generator = Generator


def _keep_compiler_out() -> None:
    """Meta kernels import torch's compiler only to switch it off, which takes seconds."""
    wrapper = torch._disable_dynamo(lambda: None).__code__
    for found in gc.get_objects():
        if type(found) is FunctionType and found.__code__ is wrapper:
            setattr(inner := vars(found)["__wrapped__"], "__dynamo_disable", inner)
    torch._disable_dynamo = lambda fn=None, recursive=True: fn or (lambda decorated: decorated)


@contextlib.contextmanager
def pretend_gpu(target: Target, tape: Tape) -> Iterator[None]:
    """The patches outlive the block: a worker records one script and ends."""
    mode = tape.script_mode = _AsIfOnGpu(tape)
    _keep_compiler_out()
    patch_cuda_module(target)
    _patch_torch(tape, mode)
    with mode, tape:
        yield
