"""The live timer against a device that is made up: it runs dry unless it has enough work in hand."""

import time
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.triton


@pytest.mark.parametrize(("needed", "lead", "taken"), [(0, 0, 50), (5, 8, 50), (1000, 2, 900)])
def test_the_host_s_gaps_are_kept_out_of_device_time_or_else_owned_up_to(needed, lead, taken):
    from triage.worker.live_timer import LiveTimer, Work

    timer, work = LiveTimer(0, "cpu"), Work(lambda: None)
    event = SimpleNamespace(
        record=lambda: None,
        query=lambda: work.lead < needed,
        elapsed_time=lambda _: 0.9 if work.lead < needed else 0.05,
    )
    timer._api, timer._lead = SimpleNamespace(Event=lambda **_: event), timer._flushed
    assert (timer.device(work), work.lead, work.waits) == (taken, lead, taken == 900)


@pytest.mark.parametrize(
    ("device", "hip", "properties", "flush"),
    [
        ("cuda", None, {"L2_cache_size": 50 << 20}, 200 << 20),
        ("cuda", "6.4", {"L2_cache_size": 4 << 20}, 1 << 30),
        ("xpu", None, {"last_level_cache_size": 192 << 20}, 768 << 20),
        ("xpu", None, {}, 256 << 20),
    ],
)
def test_the_flush_follows_the_last_level_cache(monkeypatch, device, hip, properties, flush):
    import torch

    from triage.worker.timer import Timer

    api = SimpleNamespace(current_device=int, get_device_properties=lambda _: SimpleNamespace(**properties))
    monkeypatch.setattr(torch, device, api)
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch, "empty", lambda *_, **__: [])
    assert Timer(None, device).flush_bytes == flush


def test_inductor_ranks_its_configs_by_the_live_timer(tmp_path):
    from triage.worker.compare import _with_our_timer
    from triage.worker.live_link import Turns
    from triage.worker.live_timer import LiveTimer

    session = SimpleNamespace(timer=LiveTimer(0, "cpu"), turns=Turns(str(tmp_path / "turns"), list))
    benchmark = _with_our_timer(session, lambda call, **options: options)
    assert 2 <= benchmark(lambda: time.sleep(0.002), warmup=25, rep=100) < 2000
    assert benchmark(list, quantiles=[0.5]) == {"quantiles": [0.5]}
