"""What the measuring commands share on the command line."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

from triage.builds.resolve import Revisions
from triage.builds.source.scope import needs_of
from triage.cli.groups import Probing, Timing
from triage.cli.output import progress
from triage.config import Settings
from triage.errors import BadInput
from triage.measure.environment import Environment
from triage.measure.runs import RunOptions
from triage.model.spec import ProbeSpec

Cases = Annotated[
    list[str] | None,
    Option("--case", metavar="WORDS", help="Only the cases whose names hold these words. May be repeated."),
]
KernelArguments = Annotated[
    list[str] | None, Argument(metavar="[-- ARGUMENT...]", help="The arguments of the kernel's file.")
]
BuildAhead = Annotated[
    int,
    Option("--build-ahead", metavar="N", min=0, help="Builds that may be wasted to save a trip to a GPU."),
]


def run_options(timing: Timing, probing: Probing) -> RunOptions:
    return RunOptions(probing.fresh, timing.results or (), timing.bundle)


def required_kernel(kernel: str | None, verb: str) -> str:
    """The value of --kernel, for a command that does `verb` to it."""
    if not kernel:
        raise BadInput(
            f"Name what to {verb} with --kernel NAME|FILE. `triage kernels` lists the built-in ones."
        )
    return kernel


@contextlib.contextmanager
def open_environment(settings: Settings, probing: Probing) -> Iterator[Environment]:
    """Its progress is shown while it lasts."""
    with progress() as shown, Environment(settings, shown, probing.with_ or (), probing.env or ()) as env:
        yield env


def revisions_for(env: Environment, spec: ProbeSpec | None = None, **build_flags: object) -> Revisions:
    """With a `spec`, a commit's build has only what that needs."""
    needs = needs_of(spec) if spec else None
    return Revisions(env.prebuilt, env.settings, env.cache, env.progress, needs, **build_flags)
