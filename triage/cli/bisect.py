from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from triage.cli import options
from triage.cli.groups import Output, Probing, Timing
from triage.cli.measuring import BuildAhead, open_environment, revisions_for
from triage.cli.presenting import present
from triage.commands.bisect.options import DEFAULT_BUILD_AHEAD, BisectOptions, SearchOptions, read_metric
from triage.commands.bisect.start import run_bisect
from triage.errors import BadInput
from triage.measure.spec import make_spec


class Find(str, Enum):
    regression = "regression"
    fix = "fix"


class Better(Enum):
    lower = "lower"
    higher = "higher"


def bisect(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[-- COMMAND...]", help="A command, judged by its exit status; or the file's arguments."
        ),
    ] = None,
    kernel: options.Kernel = None,
    script: Annotated[
        Path | None, Option(metavar="FILE", help="A script, judged by its exit status.")
    ] = None,
    good: Annotated[str | None, Option(metavar="REV", help="A revision that works.")] = None,
    bad: Annotated[str | None, Option(metavar="REV", help="A revision that does not.")] = None,
    good_python: Annotated[
        str | None,
        Option(metavar="PATH", help="The Python before an upgrade of torch: was it torch or Triton?"),
    ] = None,
    bad_python: Annotated[
        str | None, Option(metavar="PATH", help="The Python after that upgrade. Default: --python.")
    ] = None,
    repo: options.Repo = None,
    llvm_repo: Annotated[
        str | None,
        Option(metavar="PATH|URL", help="LLVM's repository, to go on into it if the culprit moves its pin."),
    ] = None,
    find: Annotated[Find, Option(help="With fix, the bad revision is the older one.")] = Find.regression,
    probe: Annotated[
        list[str] | None,
        Option(metavar="correctness|codegen|perf", help="Run only this probe. May be repeated."),
    ] = None,
    match: Annotated[
        str | None, Option(metavar="REGEX", help="Count only failures that match; others are untestable.")
    ] = None,
    any_failure: Annotated[
        bool, Option("--any-failure", help="Among commits, count failures unlike the bad end's too.")
    ] = False,
    repeat: Annotated[
        int, Option(metavar="N", min=1, max=1000, help="Run a flaky script N times under each revision.")
    ] = 1,
    metric: Annotated[
        Better | None, Option(help="Compare the last number that the script prints; this way is better.")
    ] = None,
    metric_pattern: Annotated[
        str | None, Option(metavar="REGEX", help="Take the script's number from this pattern's last match.")
    ] = None,
    optimize: Annotated[
        bool | None,
        Option("--optimize/--no-optimize", help="Optimise Triton itself. Default: except for --kernel."),
    ] = None,
    wheels: Annotated[
        list[str] | None,
        Option(metavar="DIR|URL", help="Prebuilt wheels of commits: a folder, an index, or pytorch-nightly."),
    ] = None,
    builders: Annotated[
        int | None, Option(metavar="N", help="Commits to build at a time. Default: 1.")
    ] = None,
    build_ahead: BuildAhead = DEFAULT_BUILD_AHEAD,
    time_all: Annotated[
        bool, Option("--time-all", help="Time revisions with equal machine code too.")
    ] = False,
    live: Annotated[
        bool, Option("--live", help="Time through Triton's own launcher on this GPU, with launch overhead.")
    ] = False,
    junit: options.Junit = None,
    *,
    timing: Timing,
    probing: Probing,
    output: Output,
) -> None:
    """Find the Triton releases or commits at which a kernel broke, slowed down or was fixed."""
    if bad_python and not good_python:
        raise BadInput("--bad-python needs --good-python. To probe in one Python, use --python.")
    probing = replace(probing, python=bad_python or probing.python)
    settings = output.settings(timing, probing, repo=repo)
    view = output.view(settings, timing.bundle)
    wheels = options.wheel_sources(wheels)
    named = {"good": good, "bad": bad, "find": "fix" if find is Find.fix else None}
    typed = [f"--{name}={value}" for name, value in named.items() if value]
    typed += options.build_flags(output.config, optimize, wheels)
    asked = BisectOptions(
        good=good,
        bad=bad,
        good_python=good_python,
        fix=find is Find.fix,
        typed=typed,
        any_failure=any_failure,
        llvm_repo=llvm_repo,
        metric=read_metric(metric and metric.value, metric_pattern, is_kernel=bool(kernel)),
        results=timing.results or (),
        fresh=probing.fresh,
        search_options=SearchOptions(build_ahead, timing.bundle, retry_builds=probing.fresh),
    )
    with open_environment(settings, probing) as env:
        spec = make_spec(
            env,
            kernel=kernel,
            script=script,
            words=words or (),
            probes=probe or (),
            match=match,
            time_all=time_all,
            live=live,
            repeat=repeat,
            will_record=True,
        )
        revisions = revisions_for(env, spec, optimize=optimize, wheels=wheels or None, builders=builders)
        run = run_bisect(env, revisions, spec, asked)
    raise typer.Exit(present(run, replace(view, junit=junit, builds=revisions.builds)))
