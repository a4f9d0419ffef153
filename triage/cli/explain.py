from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument, Option

from triage.cli import options
from triage.cli.groups import Output, Probing, Timing
from triage.cli.measuring import (
    Cases,
    KernelArguments,
    open_environment,
    required_kernel,
    revisions_for,
    run_options,
)
from triage.cli.presenting import present
from triage.commands.explain.explain import run_explain
from triage.measure.spec import make_spec


def explain(
    good: Annotated[str, Argument(metavar="GOOD", help="A revision under which the kernel is fine.")],
    bad: Annotated[str, Argument(metavar="BAD", help="A revision under which it is slower, or fails.")],
    words: KernelArguments = None,
    kernel: options.Kernel = None,
    case: Cases = None,
    repo: Annotated[
        str | None, Option(metavar="PATH|URL", help="Triton's repository, to rank the commits in between.")
    ] = None,
    *,
    timing: Timing,
    probing: Probing,
    output: Output,
) -> None:
    """Show the first differing stage of two revisions, the cause and a workaround, and cut a reproducer."""
    kernel = required_kernel(kernel, "explain")
    settings = output.settings(timing, probing, repo=repo)
    view = output.view(settings, timing.bundle)
    with open_environment(settings, probing) as env:
        spec = make_spec(env, kernel=kernel, words=words or ())
        revisions = revisions_for(env, spec)
        run = run_explain(env, revisions, spec, (good, bad), case or (), run_options(timing, probing))
    raise typer.Exit(present(run, replace(view, builds=revisions.builds)))
