"""What needs no Slurm."""

import errno
import fcntl
import math
import os
import time

import pytest

from triage.cache import Cache
from triage.config import load_settings
from triage.errors import BadInput
from triage.executors.slurm import claims, resources
from triage.executors.slurm.resources import Resources, SlurmTable, parse_minutes
from triage.progress import Silent

GIB = 1 << 30


def sized(monkeypatch, *sinfo, **table):
    monkeypatch.setattr(resources, "ask", lambda *_: [line.split("|") for line in sinfo])
    return Resources(load_settings(), SlurmTable(**table))


@pytest.mark.parametrize(
    ("limit", "minutes"), [("30:00", 30), ("4:00:00", 240), ("2-01:30:00", 2970), ("infinite", math.inf)]
)
def test_time_limits(limit, minutes):
    assert parse_minutes(limit) == minutes


def test_defaults_fit_a_node_that_declares_no_memory_and_no_gpu(monkeypatch):
    tiny = sized(monkeypatch, "debug*|2|1|30:00|(null)", gpu_partition="debug")
    assert tiny.options("build") == tiny.options("gpu") == {"partition": "debug", "cpus-per-task": 2}
    assert tiny.minutes("build", 4 * 3600) == 30


def test_requests_on_a_large_cluster(monkeypatch):
    monkeypatch.setenv("SBATCH_ACCOUNT", "kernels")
    sinfo = (
        "cpu*|8|16000|1-00:00:00|(null)",
        "cpu*|96|512000|1-00:00:00|(null)",
        "h100|64|1000000|infinite|gpu:h100:8(S:0-1)",
    )
    large = sized(monkeypatch, *sinfo, gpu_partition="h100", gpu_options={"--exclusive": True})
    assert large.options("build") == {
        "partition": "cpu",
        "account": "kernels",
        "cpus-per-task": 16,
        "mem": "65536M",
    }
    assert large.options("gpu").items() >= {"partition": "h100", "gres": "gpu:1", "exclusive": True}.items()
    assert large.memory("probe") > large.probe_memory == 16 * GIB
    own_way = sized(monkeypatch, *sinfo, gpu_partition="h100", gpu_options={"gpus": 1, "mem_per_gpu": "80G"})
    assert not own_way.options("gpu").keys() & {"gres", "mem"}


@pytest.mark.parametrize(
    ("executor", "told"), [("slurm", "There is no sbatch here"), ("slrum", "'local' or 'slurm'")]
)
def test_an_executor_that_cannot_be_had_is_refused(cli, tmp_path, executor, told):
    ran = cli("doctor", "--executor", executor, env={"PATH": str(tmp_path)})
    assert ran.code == 2 and told in ran.stderr


def test_a_file_system_without_locks_is_refused(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(BadInput, match="has no locks"):
        Cache(tmp_path)


def test_a_run_on_another_machine_is_known_by_its_heartbeat(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(claims.queue, "ask", lambda *words: asked.append(words) or [])
    cache, names = Cache(tmp_path), {age: f"triage-probe-{age:016x}" for age in (0, 1000)}
    for age, name in names.items():
        (folder := tmp_path / "slurm" / name).mkdir(parents=True)
        (folder / "owner").write_text("another-login-node")
        (folder / "heartbeat").touch()
        os.utime(folder / "heartbeat", (time.time() - age,) * 2)
    with monkeypatch.context() as stranger:
        stranger.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
        claims.cancel_orphans(cache, Silent())
    assert not asked
    claims.cancel_orphans(cache, Silent())
    assert [words[-1] for words in asked if words[0] == "scancel"] == [f"--name={names[1000]}"]
    assert [folder.name for folder in (tmp_path / "slurm").iterdir()] == [names[0]]
