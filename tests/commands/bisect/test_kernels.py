import json
import zipfile
from pathlib import Path

import pytest

from tests.manual import from_manual
from triage.config import load_settings
from triage.errors import BadInput
from triage.measure.bundles import open_bundle
from triage.measure.environment import Environment
from triage.measure.replay import time_here
from triage.model.devices import Device
from triage.progress import Silent

pytestmark = pytest.mark.once

TESTS = Path(__file__).parents[2]
BUNDLE = TESTS / "stored/v1/bisect-bundle.zip"
RESULTS = TESTS / "stored/v1/bisect-bundle.results.json"


def steps(ran):
    return {(c["case"].split()[0], c["kind"], c["after"], c["evidence"]) for c in ran.json["changes"]}


@pytest.fixture
def altered(tmp_path):
    """The stored H100 results, after `change` has been applied to the forward kernel's timing."""

    def write(change):
        results = json.loads(RESULTS.read_text())
        results["timings"] = [t for t in results["timings"] if t["case"] == "ln_fwd 4096x16384 bf16"]
        change(results["timings"][0])
        (tmp_path / "results.json").write_text(json.dumps(results))
        return tmp_path / "results.json"

    return write


@pytest.mark.triton
def test_without_a_gpu_the_verdict_is_from_code_and_a_bundle_is_written(cli, releases, tmp_path):
    command = from_manual("slowdown.md", "wide_layer_norm.py", "--json")
    ran = cli(*command, "--out", "r.md")
    assert (ran.code, ran.json["status"], ran.json["timed"]) == (0, "found", False)
    assert ("ln_fwd", "regression", "3.9.0", "codegen") in steps(ran)
    assert {change["ratio"] for change in ran.json["changes"]} == {None}
    report = (tmp_path / "r.md").read_text()
    assert report.index("not timed") < report.index("pip install triton==3.8.0") < report.index("| Change |")
    assert "with no change found</summary>" in report
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "bundle.zip").stat().st_size < 1 << 20
    asked = cli(*command, "--probe", "perf")
    assert (asked.code, asked.json["status"]) == (1, "needs-gpu")


@pytest.mark.triton
def test_script_that_launches_nothing_is_inconclusive(cli, releases, script):
    ran = cli("bisect", "--kernel", script(""), "--good", "3.8.0", "--bad", "3.9.0", "--json")
    assert (ran.code, ran.json["status"]) == (1, "inconclusive")
    assert "launched no Triton kernel" in ran.json["summary"]


def test_results_from_a_gpu_make_the_report_the_timed_one(cli, tmp_path):
    assert {step[3] for step in steps(cli("report", BUNDLE, "--json"))} == {"codegen"}
    ran = cli("report", RESULTS, "--json", "--out", "r.md")
    assert steps(ran) == {
        ("ln_fwd", "regression", "3.9.0", "timing"),
        ("ln_bwd", "regression", "3.2.0", "timing"),
        ("ln_bwd", "regression", "3.5.0", "timing"),
        ("ln_bwd", "fix", "3.6.0", "timing"),
        ("ln_bwd", "fix", "3.8.0", "timing"),
    }
    worst = ran.json["changes"][0]
    assert worst["interval"][0] < worst["ratio"] == pytest.approx(1.58, abs=0.01)
    report = (tmp_path / "r.md").read_text()
    assert "NVIDIA H100" in report and "triage replay" not in report


def test_wrong_outputs_on_the_gpu_are_a_regression(cli, altered):
    def spoil(timing):
        timing["results"][list(timing["results"])[-1]] = {"outcome": "fail", "signature": "Y differs"}

    ran = cli("report", BUNDLE, "--results", altered(spoil), "--json")
    assert {step for step in steps(ran) if step[0] == "ln_fwd"} == {
        ("ln_fwd", "regression", "3.9.0", "outcome")
    }


def test_noisy_timing_blames_nothing(cli, altered):
    def blur(timing):
        timing["samples"] = {name: [100.0] * 16 for name in timing["samples"]}
        timing["samples"][list(timing["samples"])[-1]] = [90.0, 130.0] * 8

    ran = cli("report", BUNDLE, "--results", altered(blur), "--json")
    assert "ln_fwd" not in {step[0] for step in steps(ran)}
    assert [each["after"] for each in ran.json["unclear"]] == ["3.9.0"]


def test_slowdown_made_of_small_steps_is_reported(cli, altered):
    def creep(timing):
        timing["samples"] = {name: [100 * 1.03**at] * 16 for at, name in enumerate(timing["samples"])}

    ran = cli("report", BUNDLE, "--results", altered(creep), "--json")
    (change,) = [each for each in ran.json["changes"] if each["case"].startswith("ln_fwd")]
    assert len(change["suspects"]) > 2 and change["ratio"] > 1.1


def test_own_template(cli, tmp_path):
    (tmp_path / "bisect.md.j2").write_text("{{ verdict.status }} {{ verdict.changes | length }}")
    cli("report", BUNDLE, "--templates", tmp_path, "--out", "r.md")
    assert (tmp_path / "r.md").read_text() == "found 2"
    (tmp_path / "bisect.md.j2").write_text("\n{{ broken")
    assert "line 2" in cli("report", BUNDLE, "--templates", tmp_path).stderr


@pytest.mark.triton
def test_replay_needs_a_gpu(cli):
    ran = cli("replay", BUNDLE, "--results", "r.json", env={"CUDA_VISIBLE_DEVICES": ""})
    assert ran.code == 1 and "no GPU here" in ran.stderr


def test_wrong_gpu_is_named_with_the_way_out():
    with Environment(load_settings(), Silent()) as env:
        env.gpu = Device(
            name="NVIDIA A100", target="cuda:80", multiprocessors=108, l2_bytes=1, driver="CUDA 12.4"
        )
        with pytest.raises(BadInput, match=r"for cuda:90, and this GPU is NVIDIA A100.*--target cuda:80"):
            time_here(env, *open_bundle(env.cache, BUNDLE))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("../../../escaped", "x", "outside"),
        ("bundle.json", '{"version": 99}', "newer triage"),
        ("bundle.json", "{", "damaged"),
        (
            "run.json",
            '{"id": "../x", "kind": "", "started": "", "triage": "", "request": {}}',
            "not a run's id",
        ),
    ],
)
def test_bad_bundle_is_refused(cli, tmp_path, name, content, message):
    with zipfile.ZipFile(BUNDLE) as good, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        for member, data in ({each: good.read(each) for each in good.namelist()} | {name: content}).items():
            bad.writestr(member, data)
    ran = cli("replay", "bad.zip")
    assert ran.code == 2 and message in ran.stderr
    assert not list(tmp_path.rglob("escaped"))


def test_results_of_another_run_are_refused(cli, tmp_path):
    (tmp_path / "other.json").write_text(json.dumps(json.loads(RESULTS.read_text()) | {"run": "bisect-0-1"}))
    ran = cli("report", BUNDLE, "--results", "other.json")
    assert ran.code == 2 and "bisect-0-1" in ran.stderr
