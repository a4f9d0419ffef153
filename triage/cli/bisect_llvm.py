from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument, Option

from triage.cli import options
from triage.cli.groups import Output, Probing, Timing
from triage.cli.measuring import (
    BuildAhead,
    Cases,
    KernelArguments,
    open_environment,
    required_kernel,
    revisions_for,
    run_options,
)
from triage.cli.presenting import present
from triage.commands.bisect.llvm.start import LlvmOptions, run_llvm_search
from triage.commands.bisect.options import DEFAULT_BUILD_AHEAD
from triage.measure.spec import make_spec
from triage.redaction.echoes import without_credentials


def bisect_llvm(
    good: Annotated[str, Argument(metavar="GOOD", help="A Triton under which the kernel is fine.")],
    bad: Annotated[str, Argument(metavar="BAD", help="A Triton under which it is slower, wrong or fails.")],
    words: KernelArguments = None,
    kernel: options.Kernel = None,
    case: Cases = None,
    llvm: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="An llc, or a folder with llc or bin/llc. Give one for each LLVM."),
    ] = None,
    llvm_repo: Annotated[
        str | None, Option(metavar="PATH|URL", help="LLVM's repository, to search between the two pins.")
    ] = None,
    llvm_good: Annotated[
        str | None, Option(metavar="REV", help="A commit of LLVM in place of GOOD's pin.")
    ] = None,
    llvm_bad: Annotated[str | None, Option(metavar="REV", help="The same for BAD's.")] = None,
    build_ahead: BuildAhead = DEFAULT_BUILD_AHEAD,
    repo: Annotated[
        str | None, Option(metavar="PATH|URL", help="Triton's repository, if GOOD or BAD is a commit.")
    ] = None,
    optimize: Annotated[
        bool | None, Option("--optimize/--no-optimize", help="As in bisect, for Triton's commits.")
    ] = None,
    wheels: Annotated[
        list[str] | None, Option(metavar="DIR|URL", help="As in bisect, for Triton's commits.")
    ] = None,
    *,
    timing: Timing,
    probing: Probing,
    output: Output,
) -> None:
    """Find the LLVM release or commit behind a regression of two Tritons, with only opt and llc."""
    kernel = required_kernel(kernel, "bisect")
    settings = output.settings(timing, probing, repo=repo)
    view = output.view(settings, timing.bundle)
    wheels = options.wheel_sources(wheels)
    flags = [f"--repo={without_credentials(repo)}"] if repo else []
    asked = LlvmOptions(
        good=good,
        bad=bad,
        cases=case or (),
        binaries=llvm or (),
        repo=llvm_repo,
        commits={"good": llvm_good, "bad": llvm_bad},
        build_ahead=build_ahead,
        flags=flags + options.build_flags(output.config, optimize, wheels),
    )
    with open_environment(settings, probing) as env:
        spec = make_spec(env, kernel=kernel, words=words or ())
        revisions = revisions_for(env, spec, optimize=optimize, wheels=wheels or None)
        run = run_llvm_search(env, revisions, spec, asked, run_options(timing, probing))
    raise typer.Exit(present(run, replace(view, builds=revisions.builds)))
