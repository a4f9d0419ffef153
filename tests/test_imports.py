"""The direction of imports. Those inside functions count too, except where it says otherwise."""

import ast
import graphlib
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "triage"

# Lowest first. A part imports from its own layer and those before it. The longest matching name counts.
LAYERS = (
    (
        "errors",
        "progress",
        "files",
        "decoding",
        "guard",
        "process",
        "signatures",
        "excerpts",
        "case",
        "wording",
        "redaction",
    ),
    ("model", "vendors", "targets", "api"),
    ("migration", "analysis", "cache", "config", "runs", "reports", "selection"),
    ("sampler", "blobs"),
    ("worker", "history"),
    ("executors",),
    ("builds",),
    ("measure",),
    ("picks", "review"),
    ("commands",),
    ("cli", "__main__"),
)
# These run in the user's Python, which has none of triage's dependencies.
IN_WORKER = ("worker", "case", "signatures", "targets", "errors", "files", "selection", "wording")
IN_WORKER += (
    "analysis.ratios",
    "analysis.cause.locations",
    "sampler",
    "blobs",
    "guard",
    "vendors",
    "redaction",
    "api",
    "excerpts",
)
IN_WORKER += tuple(f"model.{name}" for name in ("costs", "devices", "jobs", "kernels", "messages", "results"))
IN_WORKER += tuple(
    f"model.{name}"
    for name in (
        "components",
        "subjects",
        "sessions",
        "reductions",
        "sweeps",
        "targets",
        "timings",
        "variants",
    )
)
PROBED = {"torch", "triton", "jax"}
ONLY_IN = {
    "typer": "cli",
    "rich": "cli",
    "submitit": "executors.slurm",
    "git": "history",
    "pygit2": "history",
}
ONLY_IN |= {"github": "picks"} | dict.fromkeys(PROBED, "worker")
PURE = {
    "__future__",
    "bisect",
    "collections",
    "dataclasses",
    "enum",
    "functools",
    "heapq",
    "itertools",
    "math",
}
PURE |= {"operator", "random", "statistics", "typing"}
PURE_TEXT = {"ast", "difflib", "pathlib", "re", "shlex", "struct", "textwrap"}
BELOW_ANALYSIS = ("analysis", "model", "targets", "vendors", "wording")


def read_sources():
    paths = (path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")
    names = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in paths}
    return {name.removesuffix(".__init__"): path.read_text() for name, path in names.items()}


def is_in(module, *parts):
    return any(module == part or module.startswith(f"{part}.") for part in parts)


def layer(module):
    found = [(len(part), at) for at, parts in enumerate(LAYERS) for part in parts if is_in(module, part)]
    return max(found)[1] if found else None


def imported(nodes, modules):
    """Triage's own modules, and the top-level names of all others."""
    own, others = set(), set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                top, _, rest = name.partition(".")
                if top == "triage":
                    own.add(rest if rest in modules else rest.rpartition(".")[0])
                else:
                    others.add(top or "a relative name")
    return own - {""}, others


def faults_of(module, tree, modules):
    own, others = imported(ast.walk(tree), modules)
    if layer(module) is None:
        yield "is in no layer"
        return
    yield from (f"imports {name}, a higher layer" for name in own if (layer(name) or 0) > layer(module))
    yield from (f"imports {name}" for name in others if name in ONLY_IN and not is_in(module, ONLY_IN[name]))
    yield from (f"imports {name}" for name in others & {"a relative name"})
    if is_in(module, *IN_WORKER):
        foreign = others - sys.stdlib_module_names - PROBED - {"numpy", "ml_dtypes", "pytest"}
        yield from (f"imports {name} in the user's Python" for name in foreign)
        yield from (f"imports {name} in the user's Python" for name in own if not is_in(name, *IN_WORKER))
    if is_in(module, "analysis.search"):
        impure = (others - PURE) | {name for name in own if not is_in(name, "analysis")}
        yield from (f"imports {name}, but must do no I/O" for name in impure)
    if is_in(module, "analysis"):
        impure = (others - PURE - PURE_TEXT) | {name for name in own if not is_in(name, *BELOW_ANALYSIS)}
        yield from (f"imports {name}, but must do no I/O" for name in impure)
    if module.startswith("commands."):
        command = ".".join(module.split(".")[:2])
        siblings = {name for name in own if is_in(name, "commands") and not is_in(name, command)}
        yield from (f"imports {name} of another command" for name in siblings)
    calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    is_program = is_in(module, "cli", "worker", "guard", "builds.source.step", "builds.source.tools")
    if calls & {"print", "sys.stdout.write", "sys.stderr.write"} and not is_program:
        yield "prints"


def package_cycles(trees):
    """Two parts of one layer must not need each other."""
    needs = {}
    for module, tree in trees.items():
        part = module.partition(".")[0]
        own = imported(ast.walk(tree), trees)[0]
        needs.setdefault(part, set()).update({name.partition(".")[0] for name in own} - {part})
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return [f"a cycle of parts: {' <- '.join(error.args[1])}"]
    return []


def faults(sources):
    trees = {module: ast.parse(text) for module, text in sources.items()}
    found = [
        f"{module} {fault}" for module, tree in trees.items() for fault in faults_of(module, tree, trees)
    ]
    # What is imported on loading: it must have no cycle, and must not bring torch into triage's own process.
    at_top = {module: imported(tree.body, trees) for module, tree in trees.items()}
    try:
        order = list(
            graphlib.TopologicalSorter({module: own for module, (own, _) in at_top.items()}).static_order()
        )
    except graphlib.CycleError as error:
        return [*found, f"a cycle: {' <- '.join(error.args[1])}"]
    found += package_cycles(trees)
    heavy = set()
    for module in (module for module in order if module in at_top):
        own, others = at_top[module]
        if others & PROBED or own & heavy:
            heavy.add(module)
    return found + [f"{module} loads torch, Triton or JAX" for module in heavy if not is_in(module, "worker")]


def test_compiling_ir_loads_no_torch():
    sources = read_sources()
    loaded, waiting = set(), {"worker.jobs.compile_ir"}
    while waiting:
        module = waiting.pop()
        loaded.add(module)
        own, others = imported(ast.parse(sources[module]).body, sources)
        assert not others & {"torch", "numpy"}, module
        waiting |= own - loaded


def test_imports_go_one_way():
    assert faults(read_sources()) == []


@pytest.mark.parametrize(
    ("sources", "told"),
    [
        ({"builds.a": "def f():\n from triage.cli import options"}, "a higher layer"),
        ({"history.a": "from triage.measure import pool", "measure.pool": ""}, "a higher layer"),
        ({"commands.a": "import torch.fx"}, "imports torch"),
        ({"worker.a": "import pydantic"}, "in the user's Python"),
        ({"worker.a": "from triage.cache import Cache"}, "in the user's Python"),
        ({"analysis.search.a": "from pathlib import Path"}, "no I/O"),
        ({"analysis.a": "from triage.runs import Run"}, "no I/O"),
        ({"commands.a.x": "import triage.commands.b.y", "commands.b.y": ""}, "of another command"),
        ({"picks.a": "print(1)"}, "prints"),
        ({"measure.a": "import triage.worker.b", "worker.b": "import triton"}, "measure.a loads torch"),
        ({"picks.a": "from triage.picks import b", "picks.b": "from triage.picks.a import x"}, "a cycle"),
        (
            {"cache.a": "import triage.runs.b", "runs.c": "import triage.cache.d"},
            "a cycle of parts",
        ),
        ({"new": ""}, "is in no layer"),
    ],
)
def test_each_rule_can_fail(sources, told):
    assert any(told in fault for fault in faults(sources))
