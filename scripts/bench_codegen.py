"""How often is a change that is called from generated code really there, and how many large steps are found?

    python scripts/bench_codegen.py record FOLDER    # no GPU: writes a bundle for each script of the corpus
    triage replay FOLDER/NAME.zip                    # on the GPU, for each
    python scripts/bench_codegen.py score RESULTS...

`score` estimates each launch again from the saved binaries, so a new calibration needs no compile and no GPU.
The scripts named held_out_* must stay out of any calibration.
"""

import argparse
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from triage.analysis.codegen import Suspicion, suspect_launch
from triage.analysis.ratios import timing_ratio
from triage.cache import Cache
from triage.config import load_settings
from triage.measure.bundles import read_results
from triage.measure.environment import Environment
from triage.measure.observe import observe
from triage.measure.runs import RunOptions, open_run
from triage.measure.saved import load_observations
from triage.measure.spec import make_spec
from triage.measure.stages import stage_texts
from triage.measure.timing import time_in_order
from triage.measure.variants import of_revision
from triage.model.kernels import Binary, Launch, Recording, View
from triage.model.spec import ScanRequest
from triage.model.variants import Variant
from triage.progress import Silent
from triage.runs import Run, find_run
from triage.targets import find_target
from triage.vendors import vendor_of

CORPUS = Path(__file__).parents[1] / "tests/inputs/corpus"
RELEASES = ["3.1.0", "3.2.0", "3.3.1", "3.4.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0", "3.9.0"]
LIBRARIES = {"liger": ["liger-kernel==0.6.4"], "fla": ["fla-core==0.3.2", "einops"]}
REAL, LARGE = 1.05, 1.2


@dataclass(frozen=True)
class Step:
    """Two neighbouring releases whose code for one case differs."""

    kernel: str
    where: str
    is_held_out: bool
    ratio: float
    suspicion: Suspicion | None

    @property
    def is_large(self) -> bool:
        return max(self.ratio, 1 / self.ratio) >= LARGE

    @property
    def is_right(self) -> bool:
        if not self.suspicion:
            return False
        return self.ratio > REAL if self.suspicion.kind == "regression" else self.ratio < 1 / REAL


def record(script: Path, folder: Path) -> None:
    is_fla = "fla" in script.stem  # it is autotuned, and compiles under 3.3 to 3.8
    releases = RELEASES[2:-1] if is_fla else RELEASES
    settings = load_settings(timeout=3000, budget=0.5, autotune=1 if is_fla else None)
    requirements = [each for word in script.stem.split("_") for each in LIBRARIES.get(word, [])]
    with Environment(settings, Silent(), requirements) as env:

        def find(name: str) -> Variant:
            return of_revision(name, env.prebuilt.get)

        spec = make_spec(env, kernel=str(script), probes=["perf"])
        with open_run(env, "bisect", ScanRequest(spec=spec, revisions=releases), RunOptions()) as run:
            seen = [observe(env, run, spec, find(name)) for name in releases]
            time_in_order(env, run, spec, seen, find, folder / f"{script.stem}.zip")


def steps_of(cache: Cache, path: Path) -> Iterator[Step]:
    results = read_results(path)
    run = find_run(cache, results.run)
    request = run.request(ScanRequest)
    script = Path(request.spec.name).stem
    timings = {timing.case: timing for timing in results.timings}
    rows: dict[str, list[tuple[str, Launch]]] = {}
    for observed in load_observations(run, request.revisions):
        for launch in estimated(run, observed.recording, request.spec.target) if observed.recording else ():
            if launch.case in timings and launch.fingerprint in timings[launch.case].samples:
                rows.setdefault(launch.case, []).append((observed.variant, launch))
    for case, row in rows.items():
        for (_, before), (release, after) in pairwise(row):
            ratio = timing_ratio(timings[case], before.fingerprint, after.fingerprint)
            if ratio and before.fingerprint != after.fingerprint:
                held_out = script.startswith("held_out")
                suspicion = suspect_launch(before, after)
                yield Step(
                    f"{script} {after.kernel}", f"{case} in {release}", held_out, ratio.value, suspicion
                )


def estimated(run: Run, recording: Recording, target: str) -> Iterator[Launch]:
    tape = json.loads((run.blobs / str(recording.tape)).read_bytes())
    for launch in recording.launches:
        views = tape[launch.step]["tensors"]
        yield replace(launch, binaries=[with_cost(run, each, views, target) for each in launch.usable])


def with_cost(run: Run, binary: Binary, views: dict[str, View], target: str) -> Binary:
    moved = {}
    for parameter in binary.parameters:
        if parameter.tensor and not parameter.value:
            view = views[parameter.tensor]
            bits = re.search(r"\d+", view["dtype"])
            size = min(math.prod(view["shape"]) * (int(bits[0]) // 8 if bits else 1), view["bytes"])
            moved["read", view["storage"], view["offset"]] = size * parameter.reads
            moved["written", view["storage"], view["offset"]] = size * parameter.writes
    stages = {"cubin": (run.blobs / str(binary.code)).read_bytes(), **stage_texts(run.blobs, binary)}
    cost = vendor_of(target).estimate(
        binary, stages, find_target(target), binary.integers, sum(moved.values())
    )
    return replace(binary, cost=cost)


def show(part: str, steps: list[Step], *, details: bool) -> None:
    called = [step for step in steps if step.suspicion and step.suspicion.is_likely]
    hints = [step for step in steps if step.suspicion and not step.suspicion.is_likely]
    large = [step for step in steps if step.is_large]
    found = [step for step in called if step.is_right and step.is_large]
    right = sum(step.is_right for step in called)
    cells = [len({step.kernel for step in steps}), len(steps), f"{right} of {len(called)}"]
    cells += [f"{len(found)} of {len(large)}", f"{sum(step.is_right for step in hints)} of {len(hints)}"]
    print(f"| {part} | {' | '.join(map(str, cells))} |")
    for step in steps if details else ():
        if step in called or step.is_large:
            print(f"    {step.where}: {step.ratio:.2f}x, {step.suspicion}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("record").add_argument("folder", type=Path)
    scoring = parts.add_parser("score")
    scoring.add_argument("results", type=Path, nargs="+")
    scoring.add_argument("--details", action="store_true", help="list each change and each large step")
    arguments = parser.parse_args()
    if arguments.part == "record":
        for script in sorted(CORPUS.glob("*.py")):
            record(script, arguments.folder)
        return
    cache = Cache(load_settings().cache_dir)
    steps = [step for path in arguments.results for step in steps_of(cache, path)]
    print("| Part | Kernels | Steps | Changes that are right | Steps of 20% found | Hints that are right |")
    show("Calibration", [step for step in steps if not step.is_held_out], details=arguments.details)
    show("Held out", [step for step in steps if step.is_held_out], details=arguments.details)


if __name__ == "__main__":
    main()
