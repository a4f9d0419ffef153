"""Only a built-in kernel's observation is reused, and only while nothing about it has changed."""

import shutil

import pytest

from tests.specs import probe_spec
from triage.measure import observe
from triage.measure.subjects import built_in_kernels, find_subject
from triage.model.kernels import Recording
from triage.model.observations import Observation
from triage.model.results import Result
from triage.model.stored import Record
from triage.model.variants import Build, Variant
from triage.runs import start_run

TAPE = "0" * 32


@pytest.fixture
def probes(env, monkeypatch):
    """Observes, and says whether that took a probe."""
    probed = []

    def probe(env, run, spec, variant, *_):
        probed.append(variant)
        run.blobs.mkdir(exist_ok=True)
        (run.blobs / TAPE).touch()
        result = Result(outcome="timeout" if variant.name == "slow" else "pass")
        return Observation(variant=variant.name, recording=Recording(result=result, tape=TAPE))

    monkeypatch.setattr(observe, "probe", probe)
    with start_run(env.cache, "test", Record(), fresh=True) as run:

        def probes(kernel="softmax", name="one", key="key"):
            probed.clear()
            variant = Variant(name=name, build=Build(name, key, None))
            observe.observe(env, run, probe_spec(subject=find_subject(kernel)), variant)
            return bool(probed)

        probes.blobs = run.blobs
        yield probes


def test_a_built_in_kernel_runs_again_only_after_a_change(probes, tmp_path, monkeypatch):
    assert [probes(), probes()] == [True, False]
    assert probes(key="rebuilt")
    ptxas = tmp_path / "ptxas"
    ptxas.write_text("old")
    monkeypatch.setenv("TRITON_PTXAS_PATH", str(ptxas))
    assert [probes(), probes()] == [True, False]
    ptxas.write_text("another")
    assert [probes(), probes()] == [True, False]
    (probes.blobs / TAPE).unlink()
    assert probes()
    monkeypatch.setenv("TRITON_KERNEL_OVERRIDE", "1")  # the files that it reads are not known
    assert [probes(), probes()] == [True, True]


def test_a_users_copy_and_a_failure_always_run_again(probes, tmp_path):
    copy = str(shutil.copy(built_in_kernels()["softmax"], tmp_path))
    assert [probes(copy), probes(copy)] == [True, True]
    assert [probes(name="slow"), probes(name="slow")] == [True, True]
