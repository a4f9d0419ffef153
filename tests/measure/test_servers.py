"""A job in a server's fork is as good as one in a Python of its own, and is guarded like one."""

import json
import sys
import threading

import pytest

from tests.measure.recordings import HEAD, record_with
from tests.waiting import is_alive
from triage import process
from triage.builds.python import inspect_python
from triage.config import load_settings
from triage.measure.environment import Environment
from triage.measure.worker import NO_BUILD, run_job
from triage.model.jobs import FindDevice
from triage.model.variants import Variant
from triage.progress import Silent

TELLS = """
import json, subprocess
daemon = subprocess.Popen(["sleep", "100"], start_new_session=True)
facts = {
    "version": triton.__version__,
    "seed": hash("text"),
    "knob": os.environ.get("TRITON_KNOB"),
    "threads": torch.get_num_threads(),
    "daemon": daemon.pid,
    "dynamo": torch.nn.functional.layer_norm(x, (256,)) is None or "torch._dynamo" in sys.modules,
}
open(__file__ + ".json", "w").write(json.dumps(facts))
if os.environ.get("TRITON_KNOB") == "hungry":
    held = b"x" * (900 << 20)
    time.sleep(30)
"""


def facts_of(script):
    return json.loads(script.with_suffix(".py.json").read_text())


@pytest.mark.triton
def test_revisions_share_one_import_and_nothing_else(releases, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.setenv("TRIAGE_MEMORY_LIMIT", "800MiB")
    script = tmp_path / "script.py"
    script.write_text(HEAD + TELLS)
    with Environment(load_settings(), Silent()) as env:
        hungry = record_with(env, script, "3.2.0", variables={"TRITON_KNOB": "hungry"})
        first = facts_of(script)
        record_with(env, script, "3.9.0")
        second = facts_of(script)
        assert not is_alive(second["daemon"])
        record_with(env, script, "3.9.0", variables={"OMP_NUM_THREADS": "3", "TORCH_SETTING": "1"})
        third = facts_of(script)
    assert hungry.result.category == "host-memory"
    assert [(each["version"], each["knob"]) for each in (first, second)] == [
        ("3.2.0", "hungry"),
        ("3.9.0", None),
    ]
    assert first["seed"] == second["seed"] != third["seed"]
    assert third["threads"] == 3
    assert not second["dynamo"]


@pytest.mark.triton
def test_a_python_that_imports_triton_as_it_starts_is_not_forked(env, tmp_path, monkeypatch):
    site = tmp_path / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text("import triton")
    monkeypatch.setenv("PYTHONPATH", str(site))
    script = tmp_path / "script.py"
    script.write_text(HEAD + TELLS)
    record_with(env, script, "3.9.0")
    assert facts_of(script)["version"] == "3.9.0"


@pytest.mark.triton
def test_a_script_that_ends_its_process_has_not_passed(env, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(HEAD + "os._exit(0)")
    assert record_with(env, script, "3.9.0").result.outcome == "untestable"


WRAPPER = """#!/bin/sh
export PATH={folder}/tools:$PATH PYTHONPATH=$PYTHONPATH:{folder}/modules TRITON_CACHE_DIR={folder}/shared
cd {folder}
exec {python} "$@"
"""
SURROUNDINGS = """
import json
names = ("PATH", "PYTHONPATH", "TRITON_CACHE_DIR")
facts = json.dumps([os.getcwd(), *(os.environ[name] for name in names)])
open(__file__ + ".json", "w").write(facts.replace(os.environ["TRITON_HOME"], "scratch"))
"""


@pytest.mark.triton
def test_a_fork_has_what_a_wrapper_gives_a_new_python(releases, tmp_path, monkeypatch):
    wrapper, script = tmp_path / "wrapper", tmp_path / "script.py"
    wrapper.write_text(WRAPPER.format(folder=tmp_path, python=sys.executable))
    wrapper.chmod(0o755)
    script.write_text(HEAD + SURROUNDINGS)
    monkeypatch.setenv("TRIAGE_PYTHON", str(wrapper))
    with Environment(load_settings(), Silent()) as env:
        record_with(env, script, "3.9.0")
        forked = facts_of(script)
        record_with(env, script, "3.9.0", afresh=True)
    assert forked == facts_of(script)
    assert (forked[0], forked[-1]) == (str(tmp_path), "scratch/triton-cache")


def test_a_server_that_is_slow_to_start_does_not_hold_up_ctrl_c(env, tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text("import time; time.sleep(1000)")
    variant = Variant(name="", variables={"PYTHONPATH": str(tmp_path)})
    env.servers.start(variant, ["slow"])
    waiting = threading.Event()
    wait = process.wait_for_input
    monkeypatch.setattr(process, "wait_for_input", lambda *args: waiting.set() or wait(*args))

    def interrupt():
        waiting.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        process.in_parallel(lambda work: work(), [lambda: run_job(env, FindDevice(), variant), interrupt], 2)
    env.servers.close()


def test_a_fork_runs_on_every_python(env):
    env.servers.start(NO_BUILD, ["asyncio"])  # from 3.12 on, it resets a fork's handling of signals
    assert run_job(env, FindDevice()).result.passed


def test_a_python_may_be_named_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "own").symlink_to(sys.executable)
    monkeypatch.chdir(tmp_path)
    assert inspect_python("./own").path == str(tmp_path / "own")
