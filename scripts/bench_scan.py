"""The speed of a scan over releases, as ratios in one run.

    python scripts/bench_scan.py releases|readme|attention|matmul [--baseline REVISION|FOLDER]
    python scripts/bench_scan.py gpu BUNDLE

The first four run one command with this checkout and with an earlier triage, each on cached wheels with no
compile kept, and then repeat it. releases: a transpose from 3.0.0 to 3.9.0. readme: the README's command.
attention, matmul: a kernel of 100 configs, under the installed Triton alone.

gpu: the GPU time of replaying a bundle against one `do_bench` for each of its cases and revisions.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from triage import process
from triage.config import load_settings
from triage.measure.bundles import open_bundle
from triage.measure.environment import Environment
from triage.measure.replay import time_here
from triage.measure.saved import load_scan
from triage.measure.worker import NO_BUILD
from triage.progress import Silent

ROOT = Path(__file__).resolve().parent.parent
INPUTS = ROOT / "tests/inputs/timing"


MEASURED_TRIAGE = """
import atexit, resource, sys
from triage.cli.main import main
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr))
main()
"""

DO_BENCH = """
import json, sys, time, torch, triton.testing
from pathlib import Path
from triage.model.kernels import Binary
from triage.vendors import cuda_driver
from triage.worker.record.playback import Playback

blobs, seconds = Path(sys.argv[1]), 0.0
scratch = torch.empty(1 << 20, device="cuda")
def bind(binary, tensors):
    return cuda_driver.launcher(binary, (blobs / binary.code).read_bytes(), tensors, scratch)
triton.testing.do_bench(scratch.zero_)
for tape, end in json.loads(Path(sys.argv[2]).read_text()):
    steps = json.loads((blobs / tape).read_text())
    views = steps[end]["tensors"]
    made = Playback(steps, blobs, "cuda", lambda *step: bind(*step)()).make(list(views.values()), end)
    call = bind(Binary.from_tape(steps[end]["binary"]), dict(zip(views, made)))
    torch.cuda.synchronize()
    started = time.monotonic()
    triton.testing.do_bench(call)
    seconds += time.monotonic() - started
print(seconds)
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float  # of all its processes
    memory: int  # the main process's peak, in MiB

    def __str__(self) -> str:
        return f"{self.wall:.1f} s, {self.cpu:.1f} CPU s, main process {self.memory} MiB"


def scan(tree: Path, arguments: list[str], cache: Path, *, offline: bool = True) -> Cost:
    variables = {**os.environ, "TRIAGE_CACHE_DIR": str(cache)}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tree), os.environ.get("PYTHONPATH")]))
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    if offline:
        variables["TRIAGE_OFFLINE"] = "1"
    before = os.times()
    command = [sys.executable, "-c", MEASURED_TRIAGE, "bisect", *arguments]
    done = subprocess.run(command, env=variables, cwd=cache, capture_output=True, text=True, check=False)
    after = os.times()
    assert ": pass" in done.stderr or "likely" in done.stderr, done.stderr
    print(f"  {done.stdout.splitlines()[0]}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(after.elapsed - before.elapsed, cpu, int(done.stderr.split()[-1]) >> 10)


def arguments_of(part: str, folder: Path) -> list[str]:
    if part == "readme":
        return ["--kernel=layer_norm"]
    if part == "releases":
        return [f"--kernel={INPUTS}/transpose.py", "--good=3.0.0", "--bad=3.9.0"]
    wheel = folder / "triton-1.0-py3-none-any.whl"  # a scan needs two revisions, and this one costs nothing
    with zipfile.ZipFile(wheel, "w") as empty:
        empty.writestr("triton/__init__.py", "raise SystemExit(125)")
        empty.writestr("triton-1.0.dist-info/METADATA", "Name: triton\nVersion: 1.0\n")
    return [f"--kernel={INPUTS}/{part}_configs.py", f"--good={wheel}", "--bad=installed", "--probe=codegen"]


def side_by_side(part: str, baseline: str) -> None:
    downloads = load_settings().cache_dir
    downloads.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=downloads.parent) as name:
        folder = Path(name)
        old = Path(baseline).absolute()
        if not old.is_dir():
            old = folder / "baseline"
            subprocess.run(["git", "clone", "--quiet", "--shared", ROOT, old], check=True)
            subprocess.run(["git", "-C", old, "checkout", "--quiet", baseline], check=True)
        arguments = arguments_of(part, folder)
        print("Downloading the wheels, and warming the disk's cache")
        warm_up = [*arguments, "--autotune=1"]
        scan(ROOT, warm_up, downloads, offline=False)
        costs: list[Cost] = []
        for label, tree in ((baseline, old), ("this checkout", ROOT)):
            compileall.compile_dir(tree / "triage", quiet=1)
            cache = folder / f"cache-{len(costs)}"
            cache.mkdir()
            for area in ("wheels", "packages", "listings"):
                if (downloads / area).exists():
                    shutil.copytree(downloads / area, cache / area, copy_function=os.link)
            costs.append(scan(tree, arguments, cache))
            print(f"{label}: {costs[-1]}")
        print(f"repeat: {scan(ROOT, arguments, cache)}")
    old_cost, cost = costs
    print(f"On {process.cores()} cores: {cost.cpu / old_cost.cpu:.2f} of the CPU", end=", ")
    print(f"{cost.wall / old_cost.wall:.2f} of the wall time")


def gpu(bundle: Path) -> None:
    with Environment(load_settings(), Silent()) as env, env.cache.scratch() as scratch:
        run, job = open_bundle(env.cache, bundle)
        results = time_here(env, run, replace(job, checks=[]))
        places = {(c.case, e.id): (e.tape, e.launch.step) for c in job.comparisons for e in c.variants}
        cells = [(row.case, cell.variant_id) for row in load_scan(run).rows for cell in row.cells.values()]
        launches = [places[case, name] for case, name in cells if name]
        (scratch / "launches").write_text(json.dumps(launches))
        arguments = [sys.executable, "-c", DO_BENCH, str(run.blobs), str(scratch / "launches")]
        done = process.run(env.command(NO_BUILD, arguments, scratch))
    assert done.ok, done.stderr
    ours, theirs = sum(timing.seconds for timing in results.timings), float(done.stdout)
    print(f"{results.device.name}: {len(launches)} pairs of case and revision")
    print(f"do_bench {theirs:.1f} s, triage {ours:.1f} s with inputs and checks: ratio {ours / theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    for part in ("releases", "readme", "attention", "matmul"):
        parts.add_parser(part).add_argument("--baseline", default="060b0a5")
    parts.add_parser("gpu").add_argument("bundle", type=Path)
    arguments = parser.parse_args()
    if arguments.part == "gpu":
        gpu(arguments.bundle)
    else:
        side_by_side(arguments.part, arguments.baseline)


if __name__ == "__main__":
    main()
