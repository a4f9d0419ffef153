"""Crosses the torches of two Pythons with their two Tritons."""

from dataclasses import replace
from pathlib import Path

from triage.analysis.crossing import Corner, read_crossing
from triage.analysis.table import overall
from triage.builds.releases import as_version
from triage.builds.revisions import INSTALLED
from triage.commands.bisect.options import BisectOptions
from triage.errors import BadInput
from triage.measure.environment import Environment
from triage.measure.observe import confirm, observe, side_by_side
from triage.measure.runs import RunOptions, open_run
from triage.measure.saved import load_crossing, saved_bundle
from triage.measure.timing import time_rows
from triage.measure.variants import of_revision
from triage.model.crossings import KIND, CrossRequest, Stack
from triage.model.observations import Observation
from triage.model.results import untestable
from triage.model.spec import ProbeSpec
from triage.model.variants import Variant
from triage.reports.summary import INDENT, MAX_LISTED, Line, change_lines, how_to_time, more
from triage.reports.writer import Destination, Page, Report
from triage.runs import Run
from triage.wording import counted

MAX_CHANGES = 60


def run_crossing(env: Environment, spec: ProbeSpec, options: BisectOptions) -> Run:
    """`env` is that of the new Python."""
    request = _plan(env, spec, options)
    variants = {}
    for torch in (request.good, request.bad):
        for triton in (request.good, request.bad):
            variants[torch.beside(triton)] = _variant(env, torch, triton)

    def spec_of(variant: Variant) -> ProbeSpec:
        command = [str(variant.python) if word == env.python.path else word for word in spec.command]
        return spec.model_copy(update={"command": command})

    def test(variant: Variant) -> Observation:
        observed = observe(env, run, spec_of(variant), variant)
        env.progress.note(f"{variant.name}: {overall(spec, observed).shown}")
        return observed

    def test_again(observed: Observation) -> None:
        variant = variants[observed.variant]
        confirm(env, run, spec_of(variant), variant, observed)

    with open_run(env, KIND, request, RunOptions(options.fresh, options.results), spec) as run:
        seen = side_by_side(env, spec, test, variants.values())
        if spec.subject:
            names = [request.scan_under(torch).revisions for torch in (request.good, request.bad)]
            rows = [[observed for observed in seen if observed.variant in row] for row in names]
            time_rows(env, run, spec, rows, variants.__getitem__, options.search_options.bundle)
        elif read_crossing(request, seen, [], has_bundle=False).blames:  # the script may be flaky
            side_by_side(env, spec, test_again, seen)
    return run


def _plan(env: Environment, spec: ProbeSpec, options: BisectOptions) -> CrossRequest:
    assert options.good_python
    if options.fix or options.metric or options.names_a_commit:
        raise BadInput(
            "--good-python crosses two torches with two releases or wheels of Triton. "
            "Leave out --metric, --find fix and commits; search those under one --python."
        )
    old = env.under(options.good_python)
    if old.python.path == env.python.path:
        raise BadInput("--good-python and --bad-python are one Python. Name the old one and the new one.")
    good, bad = _stack(old, options.good), _stack(env, options.bad)
    if good.torch == bad.torch:
        raise BadInput(
            f"Both Pythons have {good.torch}, so there are no two to cross. "
            f"Compare their Tritons with --good={good.triton} --bad={bad.triton}."
        )
    wheels = {}
    for each, stack in ((old, good), (env, bad)):
        if not as_version(stack.triton):
            wheels[stack.triton_name] = each.prebuilt.content(stack.triton)
    if good.triton_name == bad.triton_name and good.triton != bad.triton:  # two wheel files of one name
        good = good.model_copy(update={"triton_name": good.triton})
        bad = bad.model_copy(update={"triton_name": bad.triton})
    named = {"good-python": good.python, "bad-python": bad.python, "good": options.good, "bad": options.bad}
    typed = [f"--{flag}={value}" for flag, value in named.items() if value]
    return CrossRequest(spec=spec, good=good, bad=bad, wheels=wheels, typed=typed)


def _stack(env: Environment, named: str | None) -> Stack:
    """Its Triton is the one named, else the one that it has, else the one that its torch pins."""
    python = env.python
    if "torch" not in python.packages:
        raise BadInput(f"{python.path} has no torch. Name the Python that your model ran in.")
    torch = python.packages["torch"]
    if not named and python.triton_folder:
        version = as_version(python.triton_version or "")
        is_published = (
            env.settings.distribution in python.packages and version in env.prebuilt.releases.versions()
        )
        named = str(version) if is_published else INSTALLED
    triton = env.prebuilt.check(named or f"torch=={torch}")
    shown = f"{python.triton_version} (installed)" if triton == INSTALLED else Path(triton).name
    return Stack(python=python.path, torch=f"torch {torch}", triton=triton, triton_name=f"Triton {shown}")


def _variant(env: Environment, torch: Stack, triton: Stack) -> Variant:
    name = torch.beside(triton)
    if triton.triton == INSTALLED and triton.triton_name != torch.triton_name:
        reason = "that Triton is no published release. Give its wheel to --good or --bad"
        return Variant(name=name, unavailable=untestable(reason), python=torch.python)
    variant = of_revision(triton.triton, env.under(torch.python).prebuilt.get)
    return replace(variant, name=name, python=torch.python)


def crossing_report(run: Run, to: Destination) -> Report:
    """The report of a saved crossing."""
    crossing = load_crossing(run)
    request, spec = crossing.request, crossing.request.spec
    bundle = to.bundle(saved_bundle(run)) if crossing.awaits_bundle else None
    states = {corner.name: _state(corner) for corner in crossing.corners}
    width = max(map(len, states))
    lines = [Line(f"  {name:<{width}}  {state}") for name, state in states.items()]
    for blame in crossing.blames[:MAX_LISTED]:
        lines += [*change_lines([blame.change]), Line(f"{INDENT}cause: {blame.cause}")]
    steps = how_to_time(bundle, spec.target)
    good, bad = request.good, request.bad
    if crossing.cause in ("triton", "both", "either") and INSTALLED not in (good.triton, bad.triton):
        flags = f"--python={bad.python}", f"--good={good.triton}", f"--bad={bad.triton}"
        steps["To follow Triton's part"] = spec.command_line(*flags)
    variables = {
        "spec": spec,
        "results": crossing.scans[-1].results,
        "crossing": crossing,
        "states": states,
        "next_steps": steps,
        "command": spec.command_line(*request.typed),
        "max_changes": MAX_CHANGES,
    }
    return Report(
        verdict=crossing.verdict,
        page=Page("crossing.md.j2", variables),
        json=crossing.as_json(),
        lines=lines + more(len(crossing.blames)),
        bundle=bundle,
        next_steps=steps,
    )


def _state(corner: Corner) -> str:
    step = corner.step
    if not step:
        return corner.result.shown
    how = "with the kernels timed" if corner.is_timed else "by estimate"
    return f"pass, {counted(len(step.cases), 'kernel')}, {step.total:,.1f} µs {how}"
