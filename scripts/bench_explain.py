"""What finding the component adds to the CPU time of `triage explain`, on cached wheels and with no GPU.

    python scripts/bench_explain.py

Each case is explained with and without the crossing of the two compilers. No compile is taken from the cache.
"""

import os
from pathlib import Path
from unittest import mock

from triage.builds.resolve import Revisions
from triage.commands.explain import study
from triage.commands.explain.explain import run_explain
from triage.config import load_settings
from triage.measure.crossing import Crossed
from triage.measure.environment import Environment
from triage.measure.runs import RunOptions
from triage.measure.spec import make_spec
from triage.model.studies import Crossing
from triage.progress import Silent

INPUTS = Path(__file__).parents[1] / "tests/inputs/timing"
CASES: tuple[tuple[str, str, str, list[str]], ...] = (
    ("wide_layer_norm.py", "3.8.0", "3.9.0", []),
    ("wide_layer_norm.py", "3.4.0", "3.5.0", []),
    ("liger_layer_norm.py", "3.7.1", "3.8.0", ["liger-kernel==0.6.4"]),
)


def cpu_seconds(script: str, good: str, bad: str, requirements: list[str]) -> float:
    with Environment(load_settings(), Silent(), requirements) as env:
        revisions = Revisions(env.prebuilt, env.settings, env.cache, Silent())
        for release in (good, bad):
            revisions.get(release)
        started = sum(os.times()[:4])
        spec = make_spec(env, kernel=str(INPUTS / script))
        run_explain(env, revisions, spec, (good, bad), [], RunOptions(fresh=True))
    return sum(os.times()[:4]) - started


def main() -> None:
    os.environ["TRITON_ALWAYS_COMPILE"] = "1"
    print("| Script | Releases | CPU s without | With | Ratio |")
    for case in CASES:
        whole = cpu_seconds(*case)
        with mock.patch.object(study, "cross", return_value=Crossed(Crossing())):
            without = cpu_seconds(*case)
        print(f"| {case[0]} | {case[1]} to {case[2]} | {without:.1f} | {whole:.1f} | {whole / without:.2f} |")


if __name__ == "__main__":
    main()
