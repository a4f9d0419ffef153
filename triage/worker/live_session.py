"""What every live worker starts with: a link to its parent, a timer, and a Triton that waits its turn."""

import importlib
import platform
from typing import Any

import torch

from triage.worker import live_device
from triage.worker.channel import Channel, Json
from triage.worker.live_link import Link, Turns
from triage.worker.live_timer import LiveTimer


class Session:
    def __init__(self, channel: Channel, device: str, flush_bytes: int | None, turns: str) -> None:
        self.link, self.device = Link(channel), device
        self.api = live_device.device_api(device)
        self.timer = LiveTimer(flush_bytes, device)
        self.turns = Turns(turns, self.api.synchronize)
        self.tuned: dict[str, dict[str, float]] = {}  # by kernel: each config's microseconds, when last tuned
        self._triton: str | None = None

    def use_triton(self, autotune: int | None) -> None:
        from triton.runtime.autotuner import Autotuner

        from triage.worker import versions

        self._triton = importlib.import_module("triton").__version__
        versions.skip_installation_hash()
        if self.device == "cpu":
            importlib.import_module("triage.worker.interpreter").prepare()
        elif autotune:
            versions.cap_autotuning(autotune)
        bench = Autotuner._bench

        def watched(tuner: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
            with self.turns.alone():
                times = bench(tuner, *args, config=config, **kwargs)
            median = times[0] if isinstance(times, (list, tuple)) else times
            if median < float("inf"):
                self.tuned.setdefault(tuner.base_fn.__name__, {})[versions.config_label(config)] = (
                    median * 1e3
                )
            return times

        Autotuner._bench = watched

    def hello(self) -> Json:
        return {
            "device": live_device.describe(self.device),
            "flush_bytes": self.timer.flush_bytes,
            "python": platform.python_version(),
            "torch": torch.__version__,
            "triton": self._triton,
        }
