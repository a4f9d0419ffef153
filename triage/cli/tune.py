from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument, Option

from triage.builds.resolve import Revisions
from triage.builds.revisions import INSTALLED
from triage.cli import options
from triage.cli.compare_options import Cases
from triage.cli.groups import Output, Probing, Timing
from triage.cli.output import progress
from triage.cli.presenting import present
from triage.errors import BadInput
from triage.probes.bundles import add_results
from triage.probes.lab import Lab
from triage.probes.live_peer import find_device, find_other_gpu
from triage.runs import start_run
from triage.scan.questions import ask
from triage.targets import TARGETS
from triage.tune import measure
from triage.tune.request import KIND, TuneRequest


def tune(
    words: Annotated[
        list[str] | None, Argument(metavar="[-- ARGS...]", help="The script's arguments.")
    ] = None,
    kernel: options.Kernel = None,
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
    if not kernel:
        raise BadInput("Name what to tune with --kernel NAME|FILE. `triage kernels` lists the built-in ones.")
    with progress() as shown, Lab(settings, shown, probing.with_ or (), probing.env or ()) as lab:
        question = ask(lab, kernel=kernel, words=words or (), live=live)
        other = None if settings.target else find_other_gpu(lab)
        if other and other[1].target in TARGETS:
            question = question.model_copy(update={"target": other[1].target})
        revisions = Revisions(lab.prebuilt, settings, lab.cache, shown)
        name = revisions.check(revision)
        build = revisions.get(name)
        triton = lab.python.triton_version if name == INSTALLED else None
        request = TuneRequest(
            question=question,
            revision=name,
            build=build.key,
            triton=triton,
            cases=case or [],
            proposing=propose,
        )
        # Without a GPU the run waits for a bundle's results. With one, a second call measures again.
        with start_run(
            lab.cache, KIND, request, fresh=probing.fresh, reuse_finished=not find_device(lab)
        ) as run:
            for path in timing.results or ():
                add_results(run, path)
            measure.tune(lab, run, request, build, timing.bundle)
            run.finish()
    raise typer.Exit(present(run, replace(view, builds=revisions.builds)))
