"""Measures `triage review` and `triage sweep` on an npbench tree, and holds a sweep against known outcomes.

python scripts/bench_suites.py NPBENCH [--sweep | --result SWEEP.json] [--measured measured.json]
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PRECISIONS = {"fp32": "float32", "fp64": "float64"}
CLASSES = ("pass", "wrong_only_while_autotuning", "wrong", "crash")
ROUNDS = 5


def run(*arguments: object) -> tuple[Json, float, float]:
    """The command's JSON, its wall seconds and its CPU seconds, with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "triage", *map(str, arguments), "--json"]
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"TRIAGE_CACHE_DIR": folder},
            stdout=subprocess.PIPE,
            check=True,
        )
        wall, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(done.stdout), wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def bench_review(suite: Path, measured: Json | None) -> None:
    rounds = [run("review", suite) for _ in range(ROUNDS)]
    wall, cpu = (
        statistics.median(found[1] for found in rounds),
        statistics.median(found[2] for found in rounds),
    )
    findings = rounds[0][0]["findings"]
    print(f"review: {len(findings)} findings, median of {ROUNDS}: {wall:.2f} s wall, {cpu:.2f} s CPU")
    with tempfile.TemporaryDirectory() as folder:
        large = tenfold(suite, Path(folder) / "suite")
        print(f"review of ten times the suite: {run('review', large)[2] / cpu:.1f} times the CPU")
    if measured:
        wrong = {name for key in PRECISIONS.values() for name in measured[key]["wrong_only_while_autotuning"]}
        flagged = {
            name
            for item in findings
            if item["category"] == "autotune" and item["confidence"] == "high"
            for name in item["kernels"]
        }
        print(
            f"flagged {len(wrong & flagged)} of the {len(wrong)} kernels that are wrong only while autotuning"
        )


def tenfold(suite: Path, copy: Path) -> Path:
    shutil.copytree(suite, copy, ignore=shutil.ignore_patterns(".git"))
    for number in range(1, 10):
        shutil.copytree(suite / "npbench/benchmarks", copy / f"npbench/benchmarks/copy{number}")
        for file in (suite / "bench_info").glob("*.json"):
            info = json.loads(file.read_text())
            info["benchmark"]["relative_path"] = f"copy{number}/{info['benchmark']['relative_path']}"
            (copy / "bench_info" / f"{file.stem}{number}_.json").write_text(json.dumps(info))
    return copy


def class_of(found: Json) -> str:
    if found["outcome"] == "fail":
        return "wrong_only_while_autotuning" if found["cause"] == "autotune" else "wrong"
    return str(found["outcome"])


def compare(sweep: Json, measured: Json) -> None:
    runs = {
        (row["name"], run["variant"]): run
        for row in sweep["kernels"]
        if row["framework"] == "triton"
        for run in row["runs"]
    }
    for variant, key in PRECISIONS.items():
        known = {name: kind for kind in CLASSES for name in measured[key][kind] if (name, variant) in runs}
        odd = {
            name: runs[name, variant] for name, kind in known.items() if class_of(runs[name, variant]) != kind
        }
        print(f"{variant}: {len(known) - len(odd)} of {len(known)} outcomes agree")
        for name, found in odd.items():
            print(f"  {name}: {class_of(found)} ({found['cause']}), where the file has {known[name]}")
        if sweep["gpu"]:
            varying = {name for name in known if runs[name, variant]["repeatable"] is False}
            differing = sorted(varying ^ set(measured[key]["not_bitwise_repeatable"]))
            print(f"  repeatability differs for: {', '.join(differing) or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=lambda name: Path(name).absolute())
    parser.add_argument("--sweep", action="store_true", help="also run a full sweep, which takes minutes")
    parser.add_argument("--result", type=Path, help="the JSON of a sweep that has run already")
    parser.add_argument("--measured", type=Path, help="kernel names by precision and class of outcome")
    arguments = parser.parse_args()
    measured = json.loads(arguments.measured.read_text()) if arguments.measured else None
    sweep = json.loads(arguments.result.read_text()) if arguments.result else None
    if not sweep:
        bench_review(arguments.suite, measured)
    if arguments.sweep:
        sweep, wall, cpu = run("sweep", arguments.suite)
        print(f"sweep on {sweep['gpu'] or 'no GPU'}: {wall:.0f} s wall, {cpu:.0f} s CPU")
    if sweep and measured:
        compare(sweep, measured)


if __name__ == "__main__":
    main()
