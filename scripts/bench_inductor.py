"""Are the kernels that are generated without a GPU those that a GPU generates, and what does it cost?

    python scripts/bench_inductor.py parity FOLDER --python PYTHON
    python scripts/bench_inductor.py cost [SCRIPT] --python PYTHON

For `parity`, FOLDER/NAME/ holds each output_code.py that tests/inputs/models/NAME.py wrote on a GPU, with the
same torch as PYTHON's. With TORCHINDUCTOR_CACHE_DIR set, they are the files there that begin with `# AOT ID`.

`cost` sets two releases, with no compile cached, against the least that they take: the script generated
once, and Inductor itself compiling every kernel under each.
"""

import argparse
import ast
import difflib
import pickletools
import re
import resource
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from unittest import mock

from triage.config import load_settings
from triage.measure import codegen
from triage.measure.environment import Environment
from triage.measure.observe import observe, side_by_side
from triage.measure.runs import RunOptions, open_run
from triage.measure.spec import make_spec
from triage.measure.variants import of_revision
from triage.model.spec import ScanRequest
from triage.progress import Silent

ROOT = Path(__file__).parents[1]
MODELS = ROOT / "tests/inputs/models"
RELEASES = ["3.6.0", "3.7.1"]
# Of the installed Triton's files, for Inductor's caches. It does not reach the compiler.
INSTALLATION = re.compile(r"'backend_hash': '\w+'")
COMPILE_ALL = """
import pathlib, runpy, sys
sys.path.append(sys.argv[1])
from triage.worker.compiler.versions import use_stand_in_driver
from torch._inductor.runtime import triton_helpers, triton_heuristics
use_stand_in_driver()
triton_helpers.set_driver_to_gpu = lambda: None
for file in pathlib.Path(sys.argv[2]).iterdir():
    for value in runpy.run_path(str(file)).values():
        if isinstance(value, triton_heuristics.CachingAutotuner):
            value.precompile(warm_cache_only=True)
"""


def kernels_in(wrappers: Iterable[str]) -> list[str]:
    """The source of each, with its configs, hints and options."""
    kernels = []
    for wrapper in wrappers:
        for node in ast.walk(ast.parse(wrapper)):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "async_compile.triton":
                kernels.append(INSTALLATION.sub("'backend_hash': ''", ast.literal_eval(node.args[1])))
    return kernels


def wrappers_in(folder: str) -> Iterator[str]:
    """Only the worker's torch could load these pickles, but their text can be read."""
    for file in Path(folder).iterdir():
        content = file.read_bytes()
        for _, value, _ in pickletools.genops(content) if b"# AOT ID" in content else ():
            if isinstance(value, str) and value.startswith("# AOT ID"):
                yield value


def generate(env: Environment, script: Path) -> list[str]:
    spec = make_spec(env, kernel=str(script))
    assert spec.subject
    variant = of_revision(RELEASES[0], env.prebuilt.get)
    with open_run(env, "bisect", ScanRequest(spec=spec, revisions=RELEASES), RunOptions()) as run:
        graphs = codegen.generate(env, run, variant, spec.subject, codegen.choose_target(env))
    if graphs.shortfall:
        print(f"{script.stem}: {graphs.shortfall}")
    return kernels_in(wrappers_in(graphs.folder))


def parity(folder: Path, python: str, shows_differences: bool) -> None:
    print("| Model | On the GPU | Without | Equal |\n|---|---|---|---|")
    for script in sorted(MODELS.glob("*.py")):
        theirs = Counter(kernels_in(file.read_text() for file in (folder / script.stem).glob("*.py")))
        if not theirs:
            continue
        with Environment(load_settings(python=python), Silent()) as env:
            ours = Counter(generate(env, script))
        print(
            f"| {script.stem} | {theirs.total()} | {ours.total()} | {(ours & theirs).total()} |", flush=True
        )
        for kernel in ours - theirs if shows_differences else ():
            nearest = max(theirs, key=lambda other: len(set(other.split()) & set(kernel.split())))
            sys.stdout.writelines(
                difflib.unified_diff(nearest.splitlines(True), kernel.splitlines(True), n=0)
            )


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def cost(script: Path, python: str) -> None:
    settings = load_settings(python=python, timeout=3000)
    with Environment(settings, Silent()) as env, tempfile.TemporaryDirectory() as temporary:
        variants = [of_revision(name, env.prebuilt.get) for name in RELEASES]
        start = cpu_seconds()
        kernels = generate(env, script)
        env.servers.close()  # a process's CPU time counts once it has ended
        generating = cpu_seconds() - start

        start = cpu_seconds()
        spec = make_spec(env, kernel=str(script))
        empty = mock.Mock(side_effect=lambda *_, **__: tempfile.mkdtemp(dir=temporary))
        cold = mock.patch.multiple(codegen, compiles_folder=empty, assemblies_folder=empty)
        with cold, open_run(env, "bisect", ScanRequest(spec=spec, revisions=RELEASES), RunOptions()) as run:
            for observed in side_by_side(env, spec, lambda each: observe(env, run, spec, each), variants):
                recording = observed.recording
                assert recording and recording.result.passed and not recording.gaps, recording
        env.servers.close()
        recording_both = cpu_seconds() - start
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1 << 20)

        sources = Path(temporary, "kernels")
        sources.mkdir()
        for number, kernel in enumerate(kernels):
            (sources / f"{number}.py").write_text(kernel)
        start = cpu_seconds()
        for variant in variants:
            with env.cache.scratch() as scratch:
                words = [env.python.path, "-c", COMPILE_ALL, str(ROOT), str(sources)]
                done = env.run(env.command(variant, words, scratch))
                assert not done.returncode, done.stderr
        compiling = cpu_seconds() - start
    ratio = (generating + recording_both) / (generating + compiling)
    print(
        f"{len(kernels)} kernels. CPU seconds: generating {generating:.0f}, compiling twice {compiling:.0f},"
    )
    print(f"triage {generating + recording_both:.0f}: {ratio:.2f} times. Largest worker: {peak:.2f} GiB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["parity", "cost"])
    parser.add_argument("path", type=Path, nargs="?", default=MODELS / "two_models.py")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--diff", action="store_true", help="show how the unequal kernels differ")
    arguments = parser.parse_args()
    if arguments.what == "parity":
        parity(arguments.path, arguments.python, arguments.diff)
    else:
        cost(arguments.path, arguments.python)


if __name__ == "__main__":
    main()
