"""How often does a revision, timed against itself, show a change? Needs the bundle's GPU.

    python scripts/calibrate_timer.py BUNDLE [--trials 200]

Each trial takes a case and a binary from the bundle, loads that binary twice as two contenders, and times
them as `triage replay` does. The fingerprint shortcut is off, so both are really timed.
"""

import argparse
import itertools
from collections import Counter
from pathlib import Path

from triage.config import load_settings
from triage.probes import perf
from triage.probes.bundles import open_bundle
from triage.probes.lab import Lab
from triage.progress import Silent


def against_itself(trial: int, contender: perf.Contender) -> perf.Contest:
    twins = [contender.model_copy(update={"id": name}) for name in ("first", "second")]
    return perf.contest(f"trial {trial}", twins, [("first", "second")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    with Lab(load_settings(), Silent()) as lab:
        run, job = open_bundle(lab.cache, arguments.bundle)
        contenders = itertools.cycle(each for contest in job.contests for each in contest.contenders)
        contests = [against_itself(trial, next(contenders)) for trial in range(arguments.trials)]
        results = perf.time_here(lab, run, job.model_copy(update={"contests": contests, "checks": []}))
    ratios = [ratio for timing in results.timings if (ratio := timing.ratio("first", "second"))]
    directions = Counter(ratio.direction(job.threshold) for ratio in ratios)
    print(f"{results.device.name}: {len(ratios)} trials at a threshold of {job.threshold:g}%")
    print(
        f"false changes: {directions['slower'] + directions['faster']}, inconclusive: {directions['unclear']}"
    )
    print(f"ratios from {min(r.value for r in ratios):.4f} to {max(r.value for r in ratios):.4f}")


if __name__ == "__main__":
    main()
