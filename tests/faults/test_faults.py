import contextlib
import fcntl
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.once
JOBS = ["release_scan", "commit_search", pytest.param("sweep", marks=pytest.mark.triton), "apply"]


@pytest.fixture(params=JOBS)
def job(request):
    found = request.getfixturevalue(request.param)
    found.arguments.insert(1, "--json")
    return found


def processes_using(cache):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"TRIAGE_CACHE_DIR={cache}\0".encode() in environment.read_bytes():
                found.append(environment.with_name("cmdline").read_bytes())
    return found


def wait_for_no_process(cache):
    deadline = time.monotonic() + 30
    while left := processes_using(cache):
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


def assert_nothing_left(cache, folder):
    assert not processes_using(cache)
    assert not list(cache.glob("scratch/*"))
    assert not [*folder.glob("*/.git/**/*.lock"), *folder.glob("*/.git/worktrees/*")]
    assert not list(cache.glob("runs/**/.*.partial"))
    for path in cache.glob("locks/*"):
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_kill_at_any_point_changes_nothing_about_the_next_run(cli, job, tmp_path):
    command, started = [Path(sys.executable).with_name("triage"), *job.arguments], time.monotonic()
    reference = subprocess.run(command, cwd=tmp_path, capture_output=True)
    seconds, expected = time.monotonic() - started, job.answer(json.loads(reference.stdout))
    chance, kills = random.Random(0), 0
    while kills < job.faults:
        job.undo()
        env = {"TRIAGE_CACHE_DIR": str(cache := tmp_path / "killed")}
        shutil.rmtree(cache, ignore_errors=True)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | env, start_new_session=True, **quiet
        ) as run:
            try:
                run.wait(seconds * chance.uniform(0.3, 1))  # the earlier part is Python's start
                seconds *= 0.8  # it ended first: aim earlier
            except subprocess.TimeoutExpired:
                chance.choice([os.kill, os.killpg])(run.pid, signal.SIGKILL)
                kills += 1
        wait_for_no_process(cache)
        again = cli(*job.arguments, env=env)
        assert (again.code, job.answer(again.json)) == (reference.returncode, expected), again.stderr
        assert_nothing_left(cache, tmp_path)


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_is_an_error_and_never_a_verdict(cli, job, small_disk, tmp_path):
    env = {"TRIAGE_CACHE_DIR": str(cache := small_disk / "cache")}
    expected = job.answer(cli(*job.arguments, env=env).json)
    needed, chance = shutil.disk_usage(small_disk).used, random.Random(0)
    for _ in range(max(job.faults // 3, 1)):
        job.undo()
        shutil.rmtree(cache)
        (small_disk / "filler").write_bytes(bytes((32 << 20) - int(needed * chance.random())))
        short = cli(*job.arguments, env=env)
        if short.stdout:
            assert job.answer(short.json) == expected
        else:
            assert short.code == 1 and "space" in short.stderr, short.stderr
        (small_disk / "filler").unlink()
        assert job.answer(cli(*job.arguments, env=env).json) == expected
        assert_nothing_left(cache, tmp_path)
