"""One input to every command that can take it gives one answer. They run whole, on the fake GPU."""

import json
import sys

import pytest

from tests.device_inputs import ARGMAX, TOO_LARGE, write_kernel_file, write_revisions, write_script
from tests.fake_device import device_file
from tests.toyrepo import ToyRepo, front
from triage.config import load_settings
from triage.measure.correctness import check
from triage.measure.environment import Environment
from triage.measure.live import time_live
from triage.measure.replay import load_results
from triage.measure.runs import RunOptions, open_run
from triage.measure.spec import make_spec
from triage.measure.variants import of_revision
from triage.progress import Silent

pytestmark = pytest.mark.once

NO_MEMORY = "the GPU has too little free memory"
FLIPPING = """
    if not launch.is_live:
        flips = int(launch.config.partition("FLIPS=")[2].partition(",")[0])
        best = launch.tensors["best"].copy_(launch.tensors["x"].argmax(1))
        best[:flips] = 1 - best[:flips]
    return 100
"""
# It prints its number only while something else holds the GPU's lock.
LOCKED_METRIC = """import fcntl, os, toy
with open(os.path.join(os.environ["TRIAGE_CACHE_DIR"], "locks", "gpu.lock"), "a") as lock:
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        print(toy.value())
    else:
        open("unlocked", "w").close()
"""


@pytest.fixture
def toy(tmp_path):
    repo = ToyRepo(tmp_path / "toy")
    repo.settings()
    repo.branch("release")
    return repo


def ended(records):
    return {(each["outcome"], each["signature"].startswith(NO_MEMORY)) for each in records}


def target_of_run(tmp_path, ran):
    header = json.loads((tmp_path / "cache/runs" / ran.json["run"] / "run.json").read_text())
    request = header["request"]
    return request.get("spec", request)["target"]


@pytest.mark.triton
def test_out_of_memory_is_untestable_and_the_target_is_the_local_gpus(cli, tmp_path, monkeypatch):
    gpu = device_file(tmp_path / "gpu.py", target="cuda:80")
    kernel = ["--kernel", write_kernel_file(tmp_path / "k.py", TOO_LARGE, count=64)]
    ends = write_revisions(tmp_path)
    untestable = {("untestable", True)}

    def run(command, *arguments):
        ran = cli(command, "--json", "--fail-on-findings", *arguments, env=gpu)
        assert ran.code != 3 and target_of_run(tmp_path, ran) == "cuda:80"
        return ran

    # What a bisect does under each revision, for one alone.
    monkeypatch.setenv("TRIAGE_TEST_DEVICE", gpu["TRIAGE_TEST_DEVICE"])
    with Environment(load_settings(), Silent()) as env:
        spec = make_spec(env, kernel=str(kernel[1]))
        installed = of_revision("installed", env.prebuilt.get)
        (checked,) = check(env, installed, spec.subject).cases.values()
        with open_run(env, "bisect", spec, RunOptions()) as saved:
            time_live(env, saved, spec, [installed])
            live = load_results(saved)[0].live["installed"].result
    assert (ended([checked.as_json(), live.as_json()]), spec.target) == (untestable, "cuda:80")

    compared = run("compare", *kernel, "--provider=triton")
    assert (ended(compared.json["measurements"]), compared.json["status"]) == (untestable, "inconclusive")

    tuned = run("tune", *kernel, "--no-propose")  # by replay
    assert (ended(tuned.json["cases"][0]["configs"]), tuned.json["status"]) == (untestable, "inconclusive")
    tuned = run("tune", *kernel, "--no-propose", "--live")
    assert (ended(tuned.json["revisions"]), tuned.json["status"]) == (untestable, "inconclusive")

    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 4096.00 GiB."
    script = run("bisect", *ends, "--", sys.executable, "-S", "-c", f"raise SystemExit({error!r})")
    assert (ended(script.json["revisions"]), script.json["status"]) == (untestable, "inconclusive")

    swept = run("sweep", kernel[1])
    assert [(row["outcome"], NO_MEMORY in json.dumps(row)) for row in swept.json["kernels"]] == [
        ("untestable", True)
    ]


@pytest.mark.triton
def test_one_flipped_argmax_passes_and_a_thousand_fail(cli, releases, tmp_path):
    gpu = device_file(tmp_path / "gpu.py", FLIPPING, interprets=True)
    script = write_script(tmp_path / "s.py", ARGMAX)
    for method in ([], ["--live"]):
        ran = cli("tune", "--kernel", script, "--no-propose", "--json", *method, env=gpu)
        (case,) = ran.json["cases"]
        assert [config["outcome"] for config in case["configs"]] == ["pass", "pass", "fail"]
        assert case["configs"][2]["signature"] == "best differs from the first config's output"
        assert "The first may be the wrong one" in ran.json["summary"]


def test_a_metric_is_sampled_under_the_gpus_lock(cli, toy, tmp_path):
    gpu = device_file(tmp_path / "gpu.py")
    toy.branch("cut", toy.commit("Make it slow", front(50)))
    flags = ["--repo", toy.path, "--json"]
    command = ["--", sys.executable, "-S", "-c", LOCKED_METRIC]
    bisect = cli("bisect", "--good", toy.first, "--bad", "cut", "--metric=lower", *flags, *command, env=gpu)
    assert [change["ratio"] for change in bisect.json["changes"]] == [1.5]
    plan = cli("cherry-pick-plan", "cut", "--from-run", bisect.json["run"], "--verify", *flags, env=gpu)
    assert "| 150 | 100 | 0.67x |" in plan.json["groups"][0]["body"]
    assert not (tmp_path / "unlocked").exists()


@pytest.mark.triton
def test_a_slowdown_that_is_timed_live_is_a_finding_and_is_not_verified(cli, releases, toy, tmp_path):
    gpu = device_file(
        tmp_path / "gpu.py",
        "launch.keep_host(500 * launch.blocks)\nreturn 100 * launch.blocks",
        interprets=True,
    )
    slow = toy.commit("Halve the block", front(-32))
    # A launch that takes an address as an integer cannot be replayed, so --verify times it live by itself.
    body = "from toy.front import OFFSET\n"
    body += "x = torch.randn(64, device=DEVICE)\nlaunch(x, by=x.data_ptr(), BLOCK=64 + OFFSET)\n"
    flags = ["--kernel", write_script(tmp_path / "s.py", body), "--repo", toy.path, "--json"]
    gpu["TRIAGE_BUDGET"] = "3600"
    bisect = cli("bisect", "--good", toy.first, "--bad", slow, "--live", *flags, env=gpu)
    assert {each["case"]: (each["suspects"], each["ratio"]) for each in bisect.json["changes"]} == {
        "scale 64 fp32": ([slow], 2),
        "scale launch overhead": ([slow], round(1020 / 520, 4)),
    }
    (group,) = cli("cherry-pick-plan", "release", slow, "--verify", *flags, env=gpu).json["groups"]
    assert group["status"] == "failed" and "2.00x" in group["body"]


WRONG_WITH_TWO_BLOCKS = """
    if not launch.is_live:
        launch.tensors["y"].copy_(2.5 * launch.tensors["x"] + launch.blocks // 2)
    return 100
"""


@pytest.mark.triton
def test_a_live_search_of_commits_follows_other_outputs(cli, releases, toy, tmp_path):
    gpu = device_file(tmp_path / "gpu.py", WRONG_WITH_TWO_BLOCKS, interprets=True)
    wrong = toy.commit("Halve the block", front(-32))
    body = "from toy.front import OFFSET\nlaunch(torch.randn(64, device=DEVICE), BLOCK=64 + OFFSET)\n"
    flags = ["--kernel", write_script(tmp_path / "s.py", body), "--repo", toy.path, "--json"]
    ran = cli("bisect", "--good", toy.first, "--bad", wrong, "--live", *flags, env=gpu)
    assert [(each["suspects"], each["evidence"]) for each in ran.json["changes"]] == [([wrong], "outcome")]


@pytest.mark.triton
def test_outputs_that_ran_only_live_are_unchecked_unless_they_reach_a_check(cli, releases, tmp_path):
    body = """
        x = torch.randn(32, device=DEVICE)
        torch.zeros(int(launch(x, BLOCK=64)[0] > 0))
        launch(x[:24], BLOCK=64)
        assert torch.allclose(launch(x[:16], BLOCK=64), 2.5 * x[:16])
        print(torch.allclose(launch(x[:8], BLOCK=64), 2.5 * x[:8]))
        twice = launch(launch(x[:4], BLOCK=64).repeat(3), BLOCK=64)
        torch.testing.assert_close({"y": twice.double()[:4]}, {"y": 6.25 * x[:4].double()})
        os.environ["FAKE_CAPTURE"] = "1"
        launch(x[:2], BLOCK=64), launch(x[:3], BLOCK=64)
        del os.environ["FAKE_CAPTURE"]
        launch(x[:3], BLOCK=64)
        assert torch.allclose(launch(x[:3], BLOCK=64), 2.5 * x[:3])
    """
    gpu = device_file(tmp_path / "gpu.py", interprets=True)
    flags = ["--kernel", write_script(tmp_path / "s.py", body), *write_revisions(tmp_path), "--json"]
    ran = cli("bisect", *flags, env=gpu)
    reasons = {each["what"]: each["reason"] for each in ran.json["unchecked"]}
    assert (ran.code, reasons.keys()) == (1, {"scale 24 fp32", "scale 8 fp32", "scale 2 fp32"})
    assert "CUDA graph" in reasons["scale 2 fp32"]


@pytest.mark.triton
def test_one_revision_lists_a_launch_that_it_could_not_time(cli, releases, tmp_path):
    body = """
        launch(torch.randn(32, device=DEVICE), BLOCK=64)
        os.environ["FAKE_CAPTURE"] = "1"
        launch(torch.randn(16, device=DEVICE), BLOCK=64)
    """
    gpu = device_file(tmp_path / "gpu.py", interprets=True)
    ran = cli("compare", "--kernel", write_script(tmp_path / "s.py", body), "--json", env=gpu)
    assert (ran.code, [each["what"] for each in ran.json["unchecked"]]) == (1, ["scale 16 fp32"])
