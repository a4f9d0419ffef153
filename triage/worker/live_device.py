"""The device that live work runs on. CUDA, ROCm and XPU share torch's API; the CPU imitates it for tests."""

import time
from types import SimpleNamespace
from typing import Any

import torch

from triage.worker.channel import Channel, Json

REHEARSAL_NAME = "the CPU (a rehearsal in Triton's interpreter: these are not GPU times)"
# ROCm reports the L2 cache, and not the Infinity Cache behind it. This is that of an MI300X.
_INFINITY_CACHE_BYTES = 256 << 20


class _HostEvent:
    def __init__(self, enable_timing: bool = False) -> None:
        self._at = 0.0

    def record(self) -> None:
        self._at = time.perf_counter()

    def query(self) -> bool:
        return False  # the CPU has no queue that could run dry

    def elapsed_time(self, end: "_HostEvent") -> float:
        return (end._at - self._at) * 1000


_HOST = SimpleNamespace(
    Event=_HostEvent,
    synchronize=lambda: None,
    empty_cache=lambda: None,
    reset_peak_memory_stats=lambda: None,
    memory_allocated=lambda: 0,
    max_memory_allocated=lambda: 0,
    current_device=lambda: 0,
    get_device_properties=lambda _: SimpleNamespace(name=REHEARSAL_NAME, L2_cache_size=64 << 10),
)


def device_api(device: str) -> Any:
    return _HOST if device == "cpu" else getattr(torch, device)


def _properties(device: str) -> Any:
    api = device_api(device)
    return api.get_device_properties(api.current_device())


def last_level_cache_bytes(device: str) -> int:
    """0 where torch does not tell."""
    if device == "cuda" and torch.version.hip:
        return _INFINITY_CACHE_BYTES
    properties = _properties(device)
    return int(getattr(properties, "last_level_cache_size", 0) or getattr(properties, "L2_cache_size", 0))


def describe(device: str) -> Json:
    """A `probes.records.Device`."""
    properties = _properties(device)
    if device != "cuda":
        target, driver = device, f"{device} {getattr(properties, 'driver_version', '')}".strip()
    elif torch.version.hip:
        target, driver = f"hip:{properties.gcnArchName.partition(':')[0]}", f"ROCm {torch.version.hip}"
    else:
        target, driver = f"cuda:{properties.major}{properties.minor}", f"CUDA {torch.version.cuda}"
    units = getattr(properties, "multi_processor_count", 0) or getattr(properties, "gpu_subslice_count", 0)
    return {
        "name": properties.name,
        "target": target,
        "multiprocessors": units,
        "l2_bytes": last_level_cache_bytes(device),
        "driver": driver,
    }


def is_fault(error: BaseException) -> bool:
    """Whether the error has left the device unusable for this process."""
    marks = ("CUDA error", "Triton Error [CUDA]", "HIP error", "Triton Error [HIP]", "DEVICE_LOST")
    return any(mark in str(error) for mark in marks)


def main(channel: Channel) -> None:
    for device in ("cuda", "xpu"):
        if hasattr(torch, device) and device_api(device).is_available():
            channel.emit("device", [device, describe(device)])
            return
