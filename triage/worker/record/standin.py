"""Makes a script believe that it has a GPU: its "cuda" tensors are meta tensors on a tape."""

import contextlib
import importlib.util
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
import triton.testing
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device
from torch.utils import checkpoint
from torch.utils._pytree import tree_map_only

from triage.model.kernels import Closeness
from triage.model.targets import Target
from triage.worker.record.autocast import autocast
from triage.worker.record.checks import EQUAL, ScriptChecks
from triage.worker.record.pending import Pending, on_tape
from triage.worker.record.playback import tensors_in
from triage.worker.record.standin_cuda import patch_accelerator_module, patch_cuda_module
from triage.worker.record.tape import Tape, on_gpu
from triage.worker.record.without_dynamo import keep_compiler_out

Tensor = torch.Tensor
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray)
_READS = (Tensor.tolist, Tensor.numpy, Tensor.__array__)
_PRINTS = (Tensor.__repr__, Tensor.__format__)
_ALLCLOSE = (torch.allclose, Tensor.allclose)
_EQUAL = (torch.equal, Tensor.equal)
_NUMBERS = (Tensor.item, Tensor.__bool__, Tensor.__float__)


def _is_gpu(device: Any) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return isinstance(device, str) and bool(re.fullmatch(r"cuda(:\d+)?", device))


def _is_on_gpu_by_default(function: Any) -> bool:
    """Torch's own mode for the default device comes only after the stand-in's."""
    return _is_gpu(default_device.CURRENT_DEVICE) and function in default_device._device_constructors()


def _placed(device: Any) -> Any:
    return torch.device("meta") if _is_gpu(device) or type(device) is int else device


def _cuda_dtype(kind: Any) -> Any:
    """Of a type such as `torch.cuda.FloatTensor`, or its name. None for any other."""
    if isinstance(kind, str) and kind.startswith("torch.cuda."):
        kind = getattr(torch.cuda, kind.removeprefix("torch.cuda."))
    return kind.dtype if getattr(kind, "is_cuda", False) else None


class _AsIfOnGpu(TorchFunctionMode):
    def __init__(self, tape: Tape, checks: ScriptChecks) -> None:
        super().__init__()
        self._checks = checks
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
        if isinstance(function, torch._ops.HigherOrderOperator):  # such as flex attention, uncompiled
            with self:
                return function.dispatch(torch._C.DispatchKey.CUDA, *args, **kwargs)
        if function is torch.device:
            return function(*args, **kwargs)
        if kwargs.get("device") is None and _is_on_gpu_by_default(function):
            kwargs["device"] = "cuda"
        if "device" in kwargs:
            kwargs["device"] = _placed(kwargs["device"])
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        if function in (Tensor.pin_memory, Tensor.record_stream):
            return args[0]
        if function is Tensor.cuda:
            return args[0].to("meta", memory_format=kwargs.get("memory_format", torch.preserve_format))
        if function is Tensor.type and args[1:] and (dtype := _cuda_dtype(args[1])):
            return args[0].to("meta", dtype)
        if function in (Tensor.to, torch._C._nn._parse_to):
            at = int(function is Tensor.to)
            args = (*args[:at], *map(_placed, args[at : at + 1]), *args[at + 1 :])
        if any(isinstance(value, Pending) for value in args) and on_gpu(args):
            args = tuple(map(on_tape, args))
        if function in (*_ALLCLOSE, *_EQUAL, *_NUMBERS) and self._tape.holds_results([args, kwargs]):
            return self._check(function, args, kwargs)
        if function in (*_READS, *_PRINTS, *_ALLCLOSE, *_EQUAL) and on_gpu(args):
            return self._read(function, args, kwargs)
        return _keeping_data(function, *autocast(function, args, kwargs))

    def _check(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in _ALLCLOSE:
            return self._allclose(*args, **kwargs)
        if function in _EQUAL:
            got, want = tensors_in([args, kwargs])
            return got.shape == want.shape and self._checks.are_close(got, want, EQUAL)
        if args[0].numel() != 1 or args[0].is_complex():
            return function(*args)
        if function is Tensor.__float__:
            return self._checks.plain_number(args[0])
        if function is Tensor.item:
            return self._checks.number(args[0])
        self._tape.reads.allow()
        truth = self._checks.decide(args[0])
        return function(*args) if truth is None else truth

    def _allclose(
        self, input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
    ) -> bool:
        closeness = Closeness(rtol=float(rtol), atol=float(atol), equal_nan=bool(equal_nan))
        return self._checks.are_close(input, other, closeness)

    def _read(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in _PRINTS:
            return "<on the GPU>"
        if function is Tensor.numpy and self._tape.holds_results(args):
            return self._checks.as_array(args[0], function(*self._tape.on_host(args), **kwargs))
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


def _patch_torch(tape: Tape) -> None:
    run_backward = torch.autograd._engine_run_backward
    set_seed = torch.manual_seed
    start_scaler = torch.amp.GradScaler.__init__

    def backward(*args: Any, **kwargs: Any) -> Any:
        # Torch has left the mode by now, and a backward function is still the script's code.
        with tape.script_mode:
            return run_backward(*args, **kwargs)

    def seed(seed: int) -> Any:
        tape.reseed(int(seed))
        return set_seed(seed)

    def without_scaling(scaler: Any, *_: Any, **__: Any) -> None:
        start_scaler(scaler, enabled=False)  # it would read the gradients, and changes no launch

    class Generator(torch.Generator):
        def __new__(cls, device: Any = None) -> Any:
            return super().__new__(cls, "cpu")

    torch.autograd._engine_run_backward = backward
    torch.manual_seed = torch.random.manual_seed = seed
    torch.amp.GradScaler.__init__ = without_scaling
    torch.Generator = Generator
    # It would see "meta" when it saves a tensor inside an operator, and "cuda" when it makes it again.
    checkpoint._allowed_determinism_checks_to_fns["default"] = lambda tensor: None


def _patch_assertions(checks: ScriptChecks) -> None:
    torchs, tritons = torch.testing.assert_close, triton.testing.assert_close

    def is_on_gpu(*values: Any) -> bool:
        return bool(on_gpu([on_tape(value) for value in values]))

    def as_torch(actual: Any, expected: Any, **options: Any) -> None:
        if not is_on_gpu(actual, expected):
            torchs(actual, expected, **options)
            return
        given = {name: float(options[name]) for name in ("rtol", "atol") if options.get(name) is not None}
        checks.assert_close(actual, expected, Closeness(**given, equal_nan=bool(options.get("equal_nan"))))

    def as_triton(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
        if not is_on_gpu(x, y):
            tritons(x, y, atol, rtol, err_msg)
            return
        atol, rtol = (each(x.dtype) if callable(each) else each for each in (atol, rtol))
        absolute = 1e-2 if atol is None else float(atol)
        checks.assert_close(x, y, Closeness(rtol=float(rtol or 0), atol=absolute, equal_nan=True))

    torch.testing.assert_close = as_torch
    triton.testing.assert_close = as_triton


def _patch_numpy(checks: ScriptChecks) -> None:
    if not importlib.util.find_spec("numpy"):
        return
    numpy = importlib.import_module("numpy")
    testing = importlib.import_module("numpy.testing")

    def patch(module: Any, name: str, check: Callable[[Any, Any, Closeness], Any]) -> None:
        real = getattr(module, name)

        def compare(*args: Any, **kwargs: Any) -> Any:
            bound = inspect.signature(real).bind(*args, **kwargs)
            bound.apply_defaults()
            got, want, rtol, atol, equal_nan, *_ = bound.arguments.values()
            got, want = checks.tensor_of(got), checks.tensor_of(want)
            if not checks.are_results([got, want]):
                return real(*args, **kwargs)
            return check(got, want, Closeness(rtol=float(rtol), atol=float(atol), equal_nan=bool(equal_nan)))

        setattr(module, name, compare)

    patch(numpy, "allclose", checks.are_close)
    patch(testing, "assert_allclose", checks.assert_broadcast)


def _patch_tensor_types() -> None:
    def on_the_gpu(kind: Any) -> type:
        made = {
            "__new__": lambda _, *args, **__: kind(*args).to("meta"),
            "dtype": kind.dtype,
            "is_cuda": True,
        }
        return type(kind.__name__, (), made)

    def set_default_tensor_type(kind: Any) -> None:
        set_type(torch.FloatTensor if _cuda_dtype(kind) else kind)
        torch.set_default_dtype(_cuda_dtype(kind) or torch.get_default_dtype())
        torch.set_default_device("cuda" if _cuda_dtype(kind) else None)

    for name in ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool"):
        setattr(torch.cuda, f"{name}Tensor", on_the_gpu(getattr(torch, f"{name}Tensor")))
    set_type, torch.set_default_tensor_type = torch.set_default_tensor_type, set_default_tensor_type


def _patch_files(tape: Tape) -> None:
    load, save = torch.load, torch.save

    def load_to_gpu(file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        for_gpu: set[int] = set()

        def keep_here(storage: Any, saved_on: str) -> Any:
            mapped = map_location.get(saved_on) if isinstance(map_location, dict) else map_location
            for_gpu.update([storage.data_ptr()] if _is_gpu(mapped or saved_on) else ())
            return storage

        def place(tensor: Any) -> Any:
            if tensor.untyped_storage().data_ptr() not in for_gpu:
                return tensor
            return tensor.detach().to("meta").requires_grad_(tensor.requires_grad)

        return tree_map_only(Tensor, place, load(file, keep_here, *args, **kwargs))

    def save_inputs(value: Any, *args: Any, **kwargs: Any) -> None:
        if not tape.holds_results(value):  # made-up results must not replace the user's file
            save(tape.on_host(value) if on_gpu(value) else value, *args, **kwargs)

    torch.load, torch.save = load_to_gpu, save_inputs


@contextlib.contextmanager
def pretend_gpu(target: Target, tape: Tape, checks: ScriptChecks) -> Iterator[None]:
    """The patches outlive the block: a worker records one script and ends."""
    mode = tape.script_mode = _AsIfOnGpu(tape, checks)
    keep_compiler_out()
    patch_cuda_module(target)
    patch_accelerator_module()
    _patch_torch(tape)
    _patch_assertions(checks)
    _patch_numpy(checks)
    _patch_tensor_types()
    _patch_files(tape)
    with mode, tape:
        yield
