"""Timings count only while the subject gives its kernels the same inputs."""

import json

import pytest

from triage.blobs import save_blob
from triage.cache import Cache
from triage.config import load_settings
from triage.measure import codegen
from triage.measure.bundles import open_bundle, write_bundle
from triage.measure.environment import Environment
from triage.measure.inputs import begin_call, note_inputs, on_same_data
from triage.measure.observe import observe
from triage.measure.replay import load_results, new_results, save_results
from triage.measure.saved import load_observations
from triage.measure.spec import make_spec
from triage.model.devices import Device
from triage.model.kernels import Check, Recording
from triage.model.messages import Hello
from triage.model.results import Result
from triage.model.stored import Record
from triage.model.timings import ReplayPlan
from triage.model.variants import Build, Variant
from triage.progress import Silent
from triage.runs import start_run

GPU = Device(name="Stand-in", target="cuda:90", multiprocessors=1, l2_bytes=1, driver="none")


@pytest.fixture
def run(tmp_path):
    with start_run(Cache(tmp_path / "cache"), "test", Record()) as started:
        started.blobs.mkdir()
        begin_call(started)
        yield started


def see(run, *recordings, tolerance=None, key="build"):
    """Each recording is a word, with a letter for the content of each tensor."""

    def record(word):
        tape = save_blob(run.blobs, json.dumps([{"blob": letter} for letter in word]).encode())
        check = Check(case="c", launches=[], got=[], want=[], step=0, tolerance=tolerance)
        return Recording(result=Result(), tape=tape, checks=[check])

    note_inputs(run, key, record(recordings[0]), lambda: record(recordings[-1]))


def measure(run, live=None):
    results = new_results(run, GPU, Hello(python="", torch="", flush_bytes=0), [], live)
    save_results(run, results)
    return results


def test_other_data_or_another_check_outdates_a_timing_until_it_is_back(run):
    see(run, "ab")
    results = measure(run)
    see(run, "ab")
    see(run, "xy", key="another build")
    assert load_results(run) == [results]
    see(run, "ac")
    assert load_results(run) == []
    see(run, "ab", tolerance=0.1)
    assert load_results(run) == []
    see(run, "ab")
    assert load_results(run) == [results]


def test_a_tensor_that_differs_on_every_run_is_no_change_and_hides_none(run):
    see(run, "a1")
    results = measure(run)
    see(run, "a2", "a3")
    assert load_results(run) == [results]
    see(run, "b4", "b5")
    assert load_results(run) == []


def test_a_live_timing_lasts_for_one_call(run):
    results = measure(run, {"build": Recording(result=Result())})
    assert load_results(run) == [results]
    begin_call(run)
    assert load_results(run) == []


def test_an_older_bundle_brings_its_own_inputs_back(run, tmp_path):
    see(run, "a")
    results = measure(run)
    plan = ReplayPlan(target="cuda:90", threshold=5, budget=1, comparisons=[])
    bundle = write_bundle(run, plan, tmp_path / "old.zip")
    see(run, "b")
    assert (load_results(run), on_same_data(run, [results])) == ([], [])
    opened, plan = open_bundle(Cache(tmp_path / "cache"), bundle)
    assert plan.inputs == results.inputs
    assert load_results(opened) == on_same_data(opened, [results]) == [results]


def test_a_call_that_is_cut_short_leaves_nothing_that_saw_other_inputs(run, tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text("")

    def observe_one(name, content):
        tape = save_blob(run.blobs, json.dumps([{"blob": content}]).encode())
        monkeypatch.setattr(codegen, "record", lambda *_, **__: Recording(result=Result(), tape=tape))
        observe(env, run, spec, Variant(name=name, build=Build(name, name, None)))
        return [each.variant for each in load_observations(run, ["old", "new"])]

    with Environment(load_settings(), Silent()) as env:
        monkeypatch.setattr(env, "require", lambda _: None)
        spec = make_spec(env, kernel=str(tmp_path / "script.py"), probes=["codegen"])
        observe_one("old", "a")
        observe_one("new", "a")
        begin_call(run)
        assert observe_one("old", "a") == ["old", "new"]
        begin_call(run)
        assert observe_one("old", "b") == ["old"]
        assert observe_one("new", "b") == ["old", "new"]
