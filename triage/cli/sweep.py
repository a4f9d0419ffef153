"""`triage sweep`: run each kernel of a suite against its reference, and find out why it fails."""

from typing import Annotated

import typer
from typer import Option

from triage.builds.revisions import INSTALLED
from triage.cli import options
from triage.cli.groups import Output, Probing
from triage.cli.measuring import open_environment
from triage.cli.output import tell
from triage.cli.presenting import present
from triage.cli.suite_options import (
    Annotate,
    Frameworks,
    Only,
    Sarif,
    SuitePath,
    command_line,
    reserve_report,
)
from triage.commands.sweep.annotate import after_annotating, annotate_failures
from triage.commands.sweep.diagnose import COMPILE_CAUSES
from triage.commands.sweep.junit import as_junit
from triage.commands.sweep.outcomes import find_outcomes
from triage.commands.sweep.plan import SweepTable, check_sizes, check_suite
from triage.commands.sweep.result import conclude
from triage.commands.sweep.script import check_cause, script_result
from triage.commands.sweep.summary import Setup, Summary
from triage.commands.sweep.sweeper import Sweeper
from triage.files import write_atomic
from triage.review.layout import find_suite, select
from triage.review.report import REPORT
from triage.review.sarif import as_sarif
from triage.review.selection import ReviewTable, review_suite
from triage.wording import counted


def sweep(
    path: SuitePath,
    only: Only = None,
    framework: Frameworks = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="npbench's size preset. Default: S.")] = None,
    precision: Annotated[list[str] | None, Option(metavar="fp32|fp64", help="Just this precision.")] = None,
    autotune: Annotated[
        str | None,
        Option(metavar="N|full", help="How many usable configs of each kernel to try. Default: 4."),
    ] = None,
    triton: Annotated[str, Option(metavar="REV", help="The Triton revision to sweep with.")] = INSTALLED,
    against: Annotated[
        str | None,
        Option(
            metavar="SWEEP|REV",
            help="Show what changed since a saved run, a --json file or another revision.",
        ),
    ] = None,
    test_for: Annotated[
        str | None,
        Option(
            metavar="CAUSE|any",
            help="For `triage bisect`: write no report, and exit 1 if this cause is found.",
        ),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Keep what this command finished before it was interrupted.")
    ] = False,
    junit: options.Junit = None,
    sarif: Sarif = None,
    annotate: Annotate = False,
    target: options.Target = None,
    repo: options.Repo = None,
    *,
    probing: Probing,
    output: Output,
) -> None:
    """Run a suite's Triton and JAX kernels against their references, and find why they fail."""
    settings = output.settings(probing, autotune=autotune, target=target, repo=repo)
    table = settings.table("sweep", SweepTable, preset=preset, precision=precision or None)
    view = output.view(settings)
    check_cause(test_for)
    whole = find_suite(path)
    check_sizes(whole, table)
    suite = select(whole, only or [], framework or [])
    check_suite(suite, table)
    if not test_for:
        reserve_report(suite, view.out)
    review_table = settings.table("review", ReviewTable)
    with open_environment(settings, probing) as env:
        sweeper = Sweeper(env, suite, table, resume)
        review = review_suite(suite, review_table, sweeper.target)
        build = sweeper.build(triton)
        baseline = sweeper.baseline(against) if against else None
        run, record = sweeper.sweep(build, compile_only=test_for in COMPILE_CAUSES)
        sweeper.finish()
        if test_for:
            status, signature = script_result(find_outcomes(record, review.findings), test_for)
            tell(signature)
            raise typer.Exit(status)
        if annotate:
            added = annotate_failures(suite, find_outcomes(record, review.findings), view.out or REPORT)
            tell(f"Added a TODO to {counted(len(added), 'file')}.")
            if added:  # the comments have moved lines
                review = review_suite(suite, review_table, sweeper.target)
                record = after_annotating(record, suite, added)
    setup = Setup(
        path=str(path), python=probing.python, repo=repo, requirements=env.requirements, env=env.variables
    )
    summary = Summary(record=record, review=review, baseline=baseline, setup=setup, command=command_line())
    summary.save(run)
    result = conclude(Summary.load(run))  # as it is stored, without secrets
    if junit:
        write_atomic(junit, as_junit(result.rows))
    if sarif:
        write_atomic(sarif, as_sarif(result.review.findings, suite.root))
    raise typer.Exit(present(run, view))
