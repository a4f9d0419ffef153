from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument, Option

from triage.builds.revisions import INSTALLED
from triage.cli import options
from triage.cli.groups import Output, Probing, Timing
from triage.cli.measuring import (
    Cases,
    open_environment,
    required_kernel,
    revisions_for,
    run_options,
)
from triage.cli.presenting import present
from triage.commands.tune.measure import run_tune
from triage.commands.tune.request import plan
from triage.errors import BadInput
from triage.measure.spec import make_spec
from triage.model.subjects import NO_ARGUMENTS


def tune(
    words: Annotated[
        list[str] | None, Argument(metavar="[-- ARGS...]", help="The script's arguments.")
    ] = None,
    kernel: options.KernelToRun = None,
    revision: Annotated[str, Option(metavar="REV", help="The Triton to tune under.")] = INSTALLED,
    case: Cases = None,
    propose: Annotated[
        bool, Option("--propose/--no-propose", help="Also try configs that the kernel's traits call for.")
    ] = True,
    live: Annotated[
        bool, Option("--live", help="Launch through Triton, and do not replay binaries.")
    ] = False,
    repo: options.Repo = None,
    *,
    timing: Timing,
    probing: Probing,
    output: Output,
) -> None:
    """Check and time each autotune config of a kernel, and propose configs that its list lacks."""
    settings = output.settings(timing, probing, repo=repo)
    view = output.view(settings, timing.bundle)
    kernel = required_kernel(kernel, "tune")
    with open_environment(settings, probing) as env:
        spec = make_spec(env, kernel=kernel, words=words or (), live=live, will_record=not live)
        if spec.is_ir:
            raise BadInput(
                f"tune times configs, and {NO_ARGUMENTS}. Give the script that launches the kernel. "
                "`triage explain` tries other options on IR, and compares their resources."
            )
        revisions = revisions_for(env, spec)
        request = plan(env, revisions, spec, revision, case or (), proposing=propose)
        run = run_tune(env, revisions.get(request.revision), request, run_options(timing, probing))
    raise typer.Exit(present(run, replace(view, builds=revisions.builds)))
