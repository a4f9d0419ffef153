"""Launches binaries through the CUDA driver, so that replaying them needs no Triton."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from triage.worker.channel import Channel, Json

_MULTIPROCESSORS, _L2_BYTES, _MAJOR, _MINOR = 16, 38, 75, 76
_MAX_DYNAMIC_SHARED_BYTES = 8
_PREFER_SHARED = 1
_DEFAULT_SHARED_BYTES = 48 << 10
_UNLOADABLE = ("INVALID_IMAGE", "NO_BINARY_FOR_GPU", "UNSUPPORTED_PTX_VERSION")


class CudaError(RuntimeError):
    pass


class DriverTooOld(CudaError):
    pass


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _check(status: int) -> None:
    if status:
        name = ctypes.c_char_p()
        _library().cuGetErrorName(status, ctypes.byref(name))
        text = (name.value or str(status).encode()).decode()
        raise (DriverTooOld if text.endswith(_UNLOADABLE) else CudaError)(f"CUDA error: {text}")


def _integer(query: Any, *arguments: int) -> int:
    value = ctypes.c_int()
    _check(query(ctypes.byref(value), *arguments))
    return value.value


def describe_device() -> Json | None:
    """The first visible NVIDIA GPU, if there is one."""
    try:
        cuda = _library()
        _check(cuda.cuInit(0))
        device = _integer(cuda.cuDeviceGet, 0)
    except (OSError, CudaError):
        return None
    name = ctypes.create_string_buffer(256)
    _check(cuda.cuDeviceGetName(name, len(name), device))
    major, minor, multiprocessors, l2_bytes = (
        _integer(cuda.cuDeviceGetAttribute, attribute, device)
        for attribute in (_MAJOR, _MINOR, _MULTIPROCESSORS, _L2_BYTES)
    )
    version = _integer(cuda.cuDriverGetVersion)
    return {
        "name": name.value.decode(),
        "target": f"cuda:{major}{minor}",
        "multiprocessors": multiprocessors,
        "l2_bytes": l2_bytes,
        "driver": f"CUDA {version // 1000}.{version % 1000 // 10}",
    }


def main(channel: Channel) -> None:
    channel.emit("device", describe_device())


class Kernel:
    """A loaded binary. Torch must have made the device's context current."""

    def __init__(self, cubin: bytes, binary: Json) -> None:
        cuda, module = _library(), ctypes.c_void_p()
        self._binary, self._function = binary, ctypes.c_void_p()
        _check(cuda.cuModuleLoadData(ctypes.byref(module), cubin))
        _check(cuda.cuModuleGetFunction(ctypes.byref(self._function), module, binary["entry"].encode()))
        if binary["shared_bytes"] > _DEFAULT_SHARED_BYTES:  # as Triton's own loader does
            _check(cuda.cuFuncSetCacheConfig(self._function, _PREFER_SHARED))
            _check(cuda.cuFuncSetAttribute(self._function, _MAX_DYNAMIC_SHARED_BYTES, binary["shared_bytes"]))

    def bind(self, tensors: dict[str, Any], scratch: Any) -> Callable[[], None]:
        """A function that launches the kernel on these tensors, on the default stream."""
        binary, launch = self._binary, _library().cuLaunchKernel
        slots = (ctypes.c_uint64 * len(binary["parameters"]))()
        for index, parameter in enumerate(binary["parameters"]):
            if parameter.get("value"):
                slots[index] = int.from_bytes(bytes.fromhex(parameter["value"]), "little")
            else:
                slots[index] = (
                    tensors[parameter["tensor"]] if parameter.get("tensor") else scratch
                ).data_ptr()
        pointers = (ctypes.c_void_p * len(slots))(
            *(ctypes.addressof(slots) + 8 * i for i in range(len(slots)))
        )
        shape = (*binary["grid"], binary["threads"], 1, 1, binary["shared_bytes"])

        def call(keep_alive: object = (slots, tensors, scratch)) -> None:
            _check(launch(self._function, *shape, None, pointers, None))

        return call
