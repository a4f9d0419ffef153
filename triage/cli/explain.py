from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument, Option

from triage.bisect.questions import ask
from triage.builds.resolve import Revisions
from triage.cli import options
from triage.cli.output import progress
from triage.cli.presenting import View, present
from triage.config import load_settings
from triage.errors import BadInput
from triage.explain.explain import run_explain
from triage.probes.lab import Lab


def explain(
    good: Annotated[str, Argument(metavar="GOOD", help="A revision under which the kernel is fine.")],
    bad: Annotated[str, Argument(metavar="BAD", help="A revision under which it is slower, or fails.")],
    words: Annotated[
        list[str] | None, Argument(metavar="[-- ARGUMENT...]", help="The arguments of the kernel's file.")
    ] = None,
    kernel: options.Kernel = None,
    case: Annotated[
        list[str] | None,
        Option(metavar="WORDS", help="Only the cases whose names hold these words. May be repeated."),
    ] = None,
    repo: Annotated[
        str | None, Option(metavar="PATH|URL", help="Triton's repository, to rank the commits in between.")
    ] = None,
    target: options.Target = None,
    threshold: options.Threshold = None,
    budget: options.Budget = None,
    flush: options.Flush = None,
    autotune: options.Autotune = None,
    bundle: options.Bundle = None,
    results: options.Results = None,
    fresh: options.Fresh = False,
    python: options.Python = None,
    with_: options.With = None,
    env: options.Env = None,
    timeout: options.Timeout = None,
    memory_limit: options.MemoryLimit = None,
    jobs: options.Jobs = None,
    executor: options.Executor = None,
    offline: options.Offline = None,
    index_url: options.IndexUrl = None,
    distribution: options.Distribution = None,
    out: options.Out = None,
    templates: options.Templates = None,
    json: options.Json = False,
    fail_on_findings: options.FailOnFindings = False,
    config: options.Config = None,
) -> None:
    """Show where two revisions part, whose fault it is and a way round, and cut a reproducer."""
    if not kernel:
        raise BadInput("Name the kernel to explain with --kernel NAME|FILE.")
    settings = load_settings(
        config,
        repo=repo,
        target=target,
        threshold=threshold,
        budget=budget,
        flush=flush,
        autotune=autotune,
        python=python,
        timeout=timeout,
        memory_limit=memory_limit,
        jobs=jobs,
        executor=executor,
        offline=offline,
        index_url=index_url,
        distribution=distribution,
        templates=templates,
    )
    view = View(json, out, settings.templates, fail_on_findings, bundle)
    with progress() as shown, Lab(settings, shown, with_ or (), env or ()) as lab:
        question = ask(lab, kernel=kernel, words=words or ())
        revisions = Revisions(lab.prebuilt, settings, lab.cache, shown)
        run = run_explain(
            lab,
            revisions,
            question,
            (good, bad),
            cases=case or (),
            results=results or (),
            bundle=bundle,
            fresh=fresh,
        )
    raise typer.Exit(present(run, replace(view, builds=revisions.builds)))
