"""`triage explain` on real releases. The results file holds an H200's timings of these very binaries."""

import json
import re
import zipfile
from pathlib import Path

import pytest

from tests.gitrepo import GitRepo
from tests.manual import from_manual
from triage.builds.resolve import Revisions
from triage.commands.bisect import summaries
from triage.commands.explain import study
from triage.commands.explain.explain import run_explain
from triage.commands.explain.records import KIND, Explanation
from triage.config import load_settings
from triage.measure.environment import Environment
from triage.measure.runs import RunOptions
from triage.measure.saved import load_scan
from triage.measure.spec import make_spec
from triage.model.kernels import Recording
from triage.model.results import Result
from triage.model.studies import Reproducer
from triage.progress import Silent
from triage.runs import find_run

INPUTS = Path(__file__).parents[2] / "inputs"
WIDE = INPUTS / "timing" / "wide_layer_norm.py"
LAUNCH = """    compiled_kernel = ln_fwd[(M,)](
        x, y, w, b, mean, rstd, N, N, 1e-5, BLOCK=N, num_warps=warps)
"""


@pytest.mark.triton
def test_the_forward_kernel_needs_both_the_new_triton_and_the_new_ptxas(releases, cli, tmp_path, monkeypatch):
    script = tmp_path / "forward.py"
    script.write_text(WIDE.read_text().partition("    ln_fwd[")[0] + LAUNCH)
    # Running it takes two more processes, and the next test does that.
    monkeypatch.setattr(
        study, "check_reproducer", lambda _, __, cut: Reproducer(text=cut.reproducer, checked="")
    )
    repo = GitRepo(tmp_path / "triton")
    repo.git("tag", "v3.8.0", repo.commit("Start"))
    bump = repo.commit("Update LLVM", {"cmake/llvm-hash.txt": "1"})
    repo.commit("Change masked loads", {"third_party/nvidia/lib/TritonNVIDIAGPUToLLVM/Load.cpp": "1"})
    repo.git("tag", "v3.9.0", repo.commit("Change the front end", {"python/triton/language/core.py": "1"}))

    with Environment(load_settings(repo=str(repo.path)), Silent()) as env:
        revisions = Revisions(env.prebuilt, env.settings, env.cache, Silent())
        spec = make_spec(env, kernel=str(script))
        run = run_explain(env, revisions, spec, ("3.8.0", "3.9.0"), ["ln_fwd 16384"], RunOptions(fresh=True))
    result = cli("report", run.id, "--out", "report.md", "--html", "page.html", "--json").json
    page = (tmp_path / result["html"]).read_text()
    assert page.count('data-line="case0-4"') > 8 and "ln_bwd" not in page  # a load, in each stage and side

    [case] = result["cases"]
    assert [(case[side]["registers"], case[side]["blocks_per_sm"]) for side in ("good", "bad")] == [
        (64, 2),
        (66, 1),
    ]
    assert (case["first_differing_stage"], case["same_stages"], case["fault"]) == (
        "llir",
        ["ttir", "ttgir"],
        "both",
    )
    swaps = [(swap["revision"], swap["ptxas_from"], swap["registers"]) for swap in case["swaps"]]
    assert swaps == [("3.9.0", "3.8.0", 64), ("3.8.0", "3.9.0", 64)]
    assert (case["components"], case["pass"]) == (["llvm-opt", "ptxas"], "slp-vectorizer")
    assert [mix["registers"] for mix in case["mixes"] if mix["from_bad"] == case["components"]] == [82]
    assert "-    disable_slp_vectorizer = 'bf16' in ttgir" in (tmp_path / "report.md").read_text()
    best = case["workarounds"][0]
    assert (best["change"], best["evidence"]) == ("maxnreg=64", "codegen")
    assert best["line"].startswith("ln_fwd[(M,)](\n    x, y,")
    assert best["line"].endswith("BLOCK=N, num_warps=warps, maxnreg=64)")
    assert [each["sha"] for each in case["llvm_bumps"]] == [case["likely_commits"][0]["sha"]] == [bump]
    assert "It is not timed" in (tmp_path / "report.md").read_text()
    reproducer = (tmp_path / case["reproducer"]).read_text()
    assert "ln_bwd" not in reproducer
    assert reproducer in (tmp_path / case["issue"]).read_text()
    with zipfile.ZipFile(result["bundle"]) as bundle:
        comparisons = json.loads(bundle.read("bundle.json"))["plan"]["comparisons"]
    assert [comparison["case"] for comparison in comparisons] == [case["case"], "ln_fwd 4096x4096 bf16"]

    measured = json.loads((INPUTS / "explain" / "h200.results.json").read_text()) | {"run": result["run"]}
    (tmp_path / "results.json").write_text(json.dumps(measured))
    timed = cli("report", "results.json", "--json", "--out", "report.md", "--fail-on-findings")

    [case] = timed.json["cases"]
    assert (timed.code, timed.json["bundle"], case["evidence"], case["fault"]) == (3, None, "timing", "both")
    ways = {way["change"]: round(way["microseconds"]) for way in case["workarounds"]}
    assert ways == {
        "maxnreg=64": 79,
        "ptxas from 3.8.0": 76,
        "num_warps=8": 78,
        "LLVM without slp-vectorizer": 79,
    }
    assert (case["components"], case["pass"]) == (["llvm-opt", "ptxas"], "slp-vectorizer")
    assert case["workarounds"][0]["change"] == "maxnreg=64"
    assert re.search(r"`ln_fwd 4096x4096 bf16`: 1\.0\dx the time", (tmp_path / "report.md").read_text())

    # A bisect's short form, from the same recordings and with the binaries that were just compiled.
    [found] = [each for each in run.load(KIND, "", Explanation).studies if each.deep]
    swapped = {found.case: [variant for variant in found.variants if variant.swapped]}
    capped = Recording(result=Result(), launches=[found.bad.with_only(found.variants[0].binary)])
    monkeypatch.setattr(summaries.Trials, "swap_ptxas", lambda *_: swapped)
    monkeypatch.setattr(summaries.Trials, "recompile", lambda *_: capped)
    scan = cli(
        "bisect", "--kernel", script, "--good=3.8.0", "--bad=3.9.0", "--probe=codegen", "--fresh", "--json"
    ).json
    assert [each["fault"] for each in scan["explanations"]] == ["undecided"]
    scanned = find_run(env.cache, scan["run"])
    summaries.deepen_summaries(env, scanned, spec, load_scan(scanned).verdict.changes, env.prebuilt.get)
    assert (
        cli("report", scanned.id, "--out", "report.md", "--json").json["explanations"][0]["fault"] == "both"
    )
    report = (tmp_path / "report.md").read_text()
    assert "First differing stage: LLVM IR" in report and "not timed: `maxnreg=64`" in report


@pytest.mark.triton
def test_a_compile_error_is_placed_and_its_reproducer_takes_along_all_that_it_needs(releases, cli, tmp_path):
    inputs = {"tests/inputs/timing/wide_layer_norm.py": INPUTS / "explain" / "tangled.py"}
    inputs |= {"3.8.0": "3.9.0", "3.9.0": "3.8.0", "why.md": tmp_path / "why.md"}
    command = from_manual("explain.md", "explain", replacing=inputs)

    [case] = cli(*command, "--json").json["cases"]

    assert (case["symptom"], case["first_differing_stage"], case["fault"]) == ("fails", "ttir", "triton")
    assert (case["swaps"], case["config"]) == ([], "BLOCK=512, num_warps=4, num_stages=3")
    assert "'<=' not supported" in case["summary"]
    text = Path(case["reproducer"]).read_text()  # offered only if it gave one's code and the other's error
    assert "helpers" not in text
    assert "torch.randint(100, 600," in text
    assert text.count("source_memory.as_strided") == 2
    assert text in Path(case["issue"]).read_text()
    refused = cli(*command, "--case", "gater")
    assert (refused.code, "Did you mean gather" in refused.stderr) == (2, True)


@pytest.mark.triton
def test_bad_input_is_refused(releases, cli):
    for arguments, words in (
        (("3.8.0", "3.9.0"), "--kernel"),
        (("--kernel", "softmax", "3.8.0", "3.8"), "one revision"),
        (("--kernel", "softmax", "3.8.0", "3.9.0", "--repo", "nowhere"), "not a folder"),
    ):
        ran = cli("explain", *arguments)
        assert (ran.code, words in ran.stderr) == (2, True), ran.stderr
