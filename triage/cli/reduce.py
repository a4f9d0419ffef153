import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from triage.cli import options
from triage.cli.groups import Output, Probing
from triage.cli.measuring import (
    Cases,
    KernelArguments,
    open_environment,
    required_kernel,
    revisions_for,
)
from triage.cli.presenting import present
from triage.commands.reduce.reduce import ReduceOptions, run_reduce
from triage.errors import BadInput
from triage.files import is_stream
from triage.measure.spec import make_spec


def reduce(
    good: Annotated[str, Argument(metavar="GOOD", help="A revision under which the kernel is fine.")],
    bad: Annotated[str, Argument(metavar="BAD", help="One under which it fails, is wrong or is slower.")],
    words: KernelArguments = None,
    kernel: options.Kernel = None,
    case: Cases = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE.py", writable=True, help="Write the script here. It always holds the best so far."
        ),
    ] = None,
    stop_after: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Stop trying this long after the start.")
    ] = None,
    repo: options.Repo = None,
    target: options.Target = None,
    threshold: options.Threshold = None,
    budget: options.Budget = None,
    flush: options.Flush = None,
    autotune: options.Autotune = None,
    exact: options.Exact = None,
    json: options.Json = False,
    templates: options.Templates = None,
    config: options.Config = None,
    *,
    probing: Probing,
) -> None:
    """Shrink a kernel while GOOD stays good and BAD keeps its symptom, into a script that stands alone."""
    kernel = required_kernel(kernel, "reduce")
    if not out or out.suffix not in (".py", ".ttir", ".ttgir", ".mlir") or is_stream(out):
        raise BadInput("Name a file for the reduced script with --out FILE.py.")
    deadline = None if stop_after is None else time.monotonic() + stop_after
    output = Output(templates=templates, json=json, config=config)
    timing = {"target": target, "threshold": threshold, "budget": budget, "flush": flush}
    settings = output.settings(probing, repo=repo, autotune=autotune, exact=exact, **timing)
    view = output.view(settings)
    with open_environment(settings, probing) as env:
        spec = make_spec(env, kernel=kernel, words=words or ())
        revisions = revisions_for(env, spec)
        run = run_reduce(
            env, revisions, spec, (good, bad), ReduceOptions(out, case or (), deadline, probing.fresh)
        )
    raise typer.Exit(present(run, replace(view, builds=revisions.builds)))
