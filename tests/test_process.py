import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.waiting import wait_for
from triage.process import KEPT_OUTPUT_BYTES, Command, in_parallel, run

DAEMON = "setsid sleep 300 & echo $! > pid"


def is_gone(pid_file):
    return not Path(f"/proc/{pid_file.read_text().strip()}").exists()


@pytest.mark.parametrize(("rest", "exceeded"), [("; sleep 300", "timeout"), ("", None)])
def test_nothing_outlives_the_command(tmp_path, rest, exceeded):
    assert run(Command(["sh", "-c", DAEMON + rest], cwd=tmp_path, timeout=2)).exceeded == exceeded
    assert is_gone(tmp_path / "pid")


def test_nothing_outlives_a_killed_triage(tmp_path):
    code = f"from triage.process import *; run(Command(['sh', '-c', '{DAEMON}; sleep 300']))"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, start_new_session=True) as parent:
        wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        os.killpg(parent.pid, signal.SIGKILL)
    wait_for(lambda: is_gone(tmp_path / "pid"), seconds=20)


def test_flood_keeps_the_start_and_the_end():
    done = run(Command(["sh", "-c", "echo first; yes | head -c 200000000; echo last"]))
    assert done.stdout.startswith("first\n") and done.stdout.endswith("last\n")
    assert len(done.stdout) < 3 * KEPT_OUTPUT_BYTES


def test_memory_limit_counts_all_processes():
    hog = f"{sys.executable} -c 'import time; x = b\"1\" * (60 << 20); time.sleep(60)'"
    done = run(Command(["sh", "-c", f"{hog} & {hog} & wait"], memory_bytes=100 << 20, timeout=30))
    assert done.exceeded == "memory"


def test_missing_program_is_a_result():
    done = run(Command(["no-such-program"]))
    assert done.returncode == 127 and "no-such-program" in done.stderr


def test_an_error_ends_the_other_commands(tmp_path):
    def work(fails):
        if fails:
            wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
            raise KeyError
        run(Command(["sh", "-c", DAEMON + "; sleep 300"], cwd=tmp_path))

    with pytest.raises(KeyError):
        in_parallel(work, [False, True], 2)
    assert is_gone(tmp_path / "pid")
    assert run(Command(["true"])).ok
