from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument, Option

from triage.cache import Cache
from triage.cli import options
from triage.cli.groups import Output, Probing, Timing
from triage.cli.measuring import (
    Cases,
    open_environment,
    revisions_for,
    run_options,
)
from triage.cli.presenting import present
from triage.commands.compare.measure import run_compare
from triage.commands.compare.plan import CompareOptions, plan
from triage.commands.compare.results import start_merge
from triage.errors import BadInput


def compare(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[REV...] [-- ARGS...]",
            help="Revisions (by default `installed`), then a script's arguments. With --merge, files.",
        ),
    ] = None,
    kernel: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="A built-in kernel or a file. Two give a Before and an After."),
    ] = None,
    provider: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Beside Triton, only: eager, default, reduce-overhead or max-autotune. May be repeated.",
        ),
    ] = None,
    pass_: Annotated[
        list[str] | None,
        Option("--pass", metavar="forward|backward|both", help="Only this pass. May be repeated."),
    ] = None,
    case: Cases = None,
    merge: Annotated[
        bool, Option("--merge", help="Merge the .results.json files of several machines.")
    ] = False,
    flush_sweep: Annotated[
        bool, Option("--flush-sweep", help="Also time with other sizes of flush.")
    ] = False,
    moving_inputs: Annotated[
        bool, Option("--moving-inputs", help="Let CUDA graphs copy their inputs on each call, as by default.")
    ] = False,
    repo: options.Repo = None,
    junit: options.Junit = None,
    *,
    timing: Timing,
    probing: Probing,
    output: Output,
) -> None:
    """Time a kernel under Triton revisions beside torch eager and torch.compile."""
    settings = output.settings(timing, probing, repo=repo)
    view = output.view(settings, timing.bundle)
    if merge and kernel:
        raise BadInput("--merge reads results and measures nothing. Leave out --kernel.")
    if merge:
        raise typer.Exit(present(start_merge(Cache(settings.cache_dir), words or ()), view))
    names, arguments = options.split_at_dashes(words or [])
    asked = CompareOptions(
        kernel or (), names, arguments, provider or (), pass_ or (), case or (), flush_sweep, moving_inputs
    )
    with open_environment(settings, probing) as env:
        revisions = revisions_for(env)
        request = plan(env, revisions, asked)
        if junit and request.subjects[0].is_kernel_file:
            raise BadInput(
                "--junit is for tests and scripts. For a kernel file, use it with `triage bisect`."
            )
        run = run_compare(env, revisions, request, run_options(timing, probing))
    raise typer.Exit(present(run, replace(view, junit=junit, builds=revisions.builds)))
