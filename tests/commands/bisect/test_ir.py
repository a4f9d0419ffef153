"""IR under real releases, with a Python that has no torch."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.toyrepo import ToyRepo
from triage.measure import codegen, worker
from triage.measure.runs import RunOptions, open_run
from triage.measure.spec import make_spec
from triage.measure.variants import of_revision
from triage.vendors import vendor_of

pytestmark = [pytest.mark.triton, pytest.mark.once]

INPUTS = Path(__file__).parents[2] / "inputs/ir"
CHAINED_DOT = INPUTS / "chained_dot.ttir"

FILL_CACHE = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

triton.runtime.cache.triton_key = lambda: triton.__version__

@triton.jit
def add(x, n):
    at = x + tl.arange(0, 256)
    tl.store(at, tl.load(at) + n)

@triton.jit
def evict(x, n):
    tl.store(x, tl.load(x + n, eviction_policy="evict_last"))

for kernel in (add, evict):
    source = triton.compiler.ASTSource(kernel, {"x": "*fp32", "n": "i32"})
    triton.compile(source, GPUTarget("cuda", 80, 32), {"num_warps": 2})
"""

# A layout without its parent fails an assertion in the parser.
ABORTS_PARSER = """module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func public @aborts(%a: tensor<4xf32, #ttg.slice<{dim = 0}>>) {
    tt.return
  }
}
"""

# A commit's Triton is a release's.
AS_RELEASE = """import importlib.util, sys
spec = importlib.util.spec_from_file_location("triton", "{folder}/triton/__init__.py")
sys.modules["triton"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["triton"])
"""


@pytest.fixture
def bare(cli, releases, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    python = f"--python={tmp_path}/bare/bin/python"
    return lambda command, *words: cli(command, "--json", python, *words)


def outcomes(ran):
    rows = [row for row in ran.json["cases"] if row["where"] == "compiler"]
    return {row["case"]: [cell["outcome"] for cell in row["revisions"]] for row in rows}


def test_a_crash_is_explained_and_its_reproducer_is_a_subject(bare):
    ran = bare("explain", "--kernel", CHAINED_DOT, "3.1.0", "3.3.1", "--out=e.md", "--", "num_warps=8")
    (case,) = ran.json["cases"]
    assert (ran.json["status"], case["first_differing_stage"]) == ("found", "llir")
    assert [each["line"] for each in case["workarounds"]] == ["# Pass num_warps=4 to this launch"]
    assert any("num_warps=8 from the command line" in note for note in ran.json["notes"])

    ran = bare("compare", "--kernel", case["reproducer"], "3.1.0", "3.2.0")
    assert outcomes(ran) == {"mix": ["pass", "crash"]}
    assert "getTotalOutDimSize" in ran.json["changes"][0]["signature"]


def test_a_log_that_a_release_cannot_parse_is_no_regression(bare):
    ran = bare("compare", "--kernel", INPUTS / "crash.txt", "3.2.0", "3.3.1")
    old, new = ran.json["revisions"]
    assert (old["outcome"], ran.json["changes"]) == ("untestable", [])
    assert "cannot parse" in old["signature"]
    assert "instrN >= numColsPerChunk" in new["signature"]


def test_a_cache_of_two_releases_and_its_trace(bare, env, tmp_path):
    cache = tmp_path / "triton-cache"
    (tmp_path / "fill.py").write_text(FILL_CACHE)
    for release in ("3.8.0", "3.9.0"):
        variables = {"PYTHONPATH": str(env.prebuilt.get(release).folder), "TRITON_CACHE_DIR": str(cache)}
        subprocess.run([sys.executable, tmp_path / "fill.py"], check=True, env=os.environ | variables)
    before = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}

    ran = bare("bisect", "--kernel", cache, "--good=3.8.0", "--bad=3.9.0")
    assert outcomes(ran) == {
        "add": ["pass", "pass"],
        "evict from 3.8.0": ["pass", "untestable"],
        "evict from 3.9.0": ["untestable", "pass"],
    }
    assert (ran.json["status"], ran.json["changes"], ran.json["bundle"]) == ("inconclusive", [], None)
    assert before == {path: path.stat().st_mtime_ns for path in cache.rglob("*")}

    # From a trace, a release gives the very machine code that it had put in the cache.
    entry = next(path for path in cache.glob("*/add.json") if '"3.9.0"' in path.read_text())
    metadata = json.loads(entry.read_text())
    payload = {"metadata": metadata, "file_content": {"add.ttir": entry.with_suffix(".ttir").read_text()}}
    launch = {"grid": [4096], "extracted_args": {"x": {"memory_usage": 1 << 24}, "n": {"value": 7}}}
    events = [
        {"event_type": "compilation", "payload": payload},
        {"event_type": "launch", "compilation_metadata": metadata} | launch,
    ]
    (tmp_path / "trace.ndjson").write_text("\n".join(map(json.dumps, events)))
    (launch,), blobs = record(env, tmp_path / "trace.ndjson", "3.9.0")
    (binary,) = launch.binaries
    cubins = (blobs / binary.code, entry.with_suffix(".cubin"))
    ours, theirs = (vendor_of("cuda:80").read_code({"cubin": path.read_bytes()}) for path in cubins)
    assert ours == theirs
    assert (binary.grid, binary.threads, binary.cost.is_complete) == ([4096, 1, 1], 64, True)
    assert binary.cost.memory > 10


def record(env, path, release):
    spec = make_spec(env, kernel=str(path))
    variant = of_revision(release, env.prebuilt.get)
    with open_run(env, "test", spec, RunOptions()) as run:
        target = codegen.target_for(env, spec)
        return codegen.record(env, run, variant, spec.subject, target, own_targets=True).launches, run.blobs


def test_no_number_of_aborts_in_the_parser_is_a_failure(env, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "MAX_CRASHES", 1)
    modules = [ABORTS_PARSER, ABORTS_PARSER.replace("@aborts", "@also"), CHAINED_DOT.read_text()]
    (tmp_path / "three.mlir").write_text("// -----\n".join(modules))
    launches, _ = record(env, tmp_path / "three.mlir", "3.3.1")
    assert [launch.result.outcome for launch in launches] == ["untestable", "untestable", "pass"]
    assert "Assertion" in launches[0].result.signature


def test_commits(cli, env, tmp_path):
    def triton(release):
        return {"python/triton/__init__.py": AS_RELEASE.format(folder=env.prebuilt.get(release).folder)}

    repo = ToyRepo(tmp_path / "toy")
    repo.settings()
    good = repo.commit("Compile", triton("3.1.0"))
    culprit = repo.commit("Break", triton("3.2.0"))
    repo.filler()
    flags = ["--repo", repo.path, "--good", good, "--json", "--probe=codegen"]
    ran = cli("bisect", "--kernel", CHAINED_DOT, *flags, "--", "num_warps=8")
    assert [change["suspects"] for change in ran.json["changes"]] == [[culprit]]
