from enum import Enum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from triage.bisect import scan
from triage.bisect.questions import ask
from triage.builds.revisions import is_prebuilt
from triage.cli import options
from triage.cli.output import progress
from triage.cli.presenting import View, present
from triage.config import load_settings
from triage.errors import BadInput
from triage.probes.bundles import add_results
from triage.probes.lab import Lab
from triage.runs import start_run


class Find(str, Enum):
    regression = "regression"
    fix = "fix"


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
    find: Annotated[Find, Option(help="With fix, the bad revision is the older one.")] = Find.regression,
    probe: Annotated[
        list[str] | None,
        Option(metavar="correctness|codegen|perf", help="Run only this probe. May be repeated."),
    ] = None,
    match: Annotated[
        str | None, Option(metavar="REGEX", help="Count only failures that match; others are untestable.")
    ] = None,
    target: options.Target = None,
    threshold: options.Threshold = None,
    budget: options.Budget = None,
    flush: options.Flush = None,
    time_all: Annotated[
        bool, Option("--time-all", help="Time revisions with equal machine code too.")
    ] = False,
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
    offline: options.Offline = None,
    index_url: options.IndexUrl = None,
    distribution: options.Distribution = None,
    out: options.Out = None,
    templates: options.Templates = None,
    json: options.Json = False,
    fail_on_findings: options.FailOnFindings = False,
    config: options.Config = None,
) -> None:
    """Find the Triton releases or commits at which a kernel broke, slowed down or was fixed."""
    settings = load_settings(
        config,
        target=target,
        threshold=threshold,
        budget=budget,
        flush=flush,
        autotune=autotune,
        python=python,
        timeout=timeout,
        memory_limit=memory_limit,
        jobs=jobs,
        offline=offline,
        index_url=index_url,
        distribution=distribution,
        templates=templates,
    )
    view = View(json, out, settings.templates, fail_on_findings, bundle)
    if odd := next((name for name in (good, bad) if name and not is_prebuilt(name)), None):
        raise BadInput(f"{odd!r} is not a published version, a wheel file or `installed`.")
    with progress() as shown, Lab(settings, shown, with_ or (), env or ()) as lab:
        question = ask(
            lab,
            kernel=kernel,
            script=script,
            words=words or (),
            probes=probe or (),
            match=match,
            time_all=time_all,
        )
        request = scan.plan_scan(lab.prebuilt, question, good, bad, fix=find is Find.fix)
        with start_run(lab.cache, scan.KIND, request, fresh=fresh, reuse_finished=bool(kernel)) as run:
            for path in results or ():
                add_results(run, path)
            scan.scan(lab, run, request, bundle)
            run.finish()
    raise typer.Exit(present(run, view))
