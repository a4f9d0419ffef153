"""`triage sweep`: run each kernel of a suite against its reference, and find out why it fails."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel
from typer import Option

from triage.builds.revisions import INSTALLED
from triage.cli import options
from triage.cli.groups import Output, Probing
from triage.cli.output import check_output_file, print_json, progress, say, tell
from triage.cli.presenting import View
from triage.cli.review import (
    Annotate,
    Frameworks,
    Only,
    ReviewTable,
    Sarif,
    SuitePath,
    command_line,
    read_suite,
    review_json,
)
from triage.errors import BadInput, did_you_mean
from triage.files import write_atomic
from triage.probes.lab import UNTESTABLE_EXIT_STATUS, Lab
from triage.reports.text import counted
from triage.runs import Run
from triage.suites import annotate as annotations
from triage.suites.junit import junit as as_junit
from triage.suites.layout import Suite, find_suite, select
from triage.suites.report import REPORT_NAME, suite_report
from triage.suites.sarif import sarif as as_sarif
from triage.suites.sweep.diagnose import CAUSES, COMPILE_CAUSES, OUTCOMES
from triage.suites.sweep.plan import SweepTable, check_sizes, runnable_kernels
from triage.suites.sweep.result import Summary, Sweep, conclude
from triage.suites.sweep.sweeper import Sweeper
from triage.suites.sweep.verdicts import Row, judge

_FAILING = ("fail", "crash", "timeout")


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
    junit: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the outcomes as JUnit XML.")
    ] = None,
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
    check_output_file(junit, "--junit")
    check_output_file(sarif, "--sarif")
    if test_for not in (None, "any", *CAUSES):
        raise BadInput(f"Unknown cause {test_for!r} for --test-for.{did_you_mean(str(test_for), CAUSES)}")
    check_sizes(whole := find_suite(path), table)
    suite = select(whole, only or [], framework or [])
    runnable_kernels(suite, table)
    review_table = settings.table("review", ReviewTable)
    review = read_suite(suite, settings, review_table, framework or [])
    with progress() as shown, Lab(settings, shown, probing.with_ or (), probing.env or ()) as lab:
        sweeper = Sweeper(lab, suite, table)
        build = sweeper.build(triton)
        baseline = sweeper.baseline(against, fresh=probing.fresh) if against else None
        run, record = sweeper.sweep(build, fresh=probing.fresh, compile_only=test_for in COMPILE_CAUSES)
        if test_for:
            raise typer.Exit(_test(judge(record, review.findings), test_for))
        if annotate and _annotate(suite, judge(record, review.findings), view.out or Path(REPORT_NAME)):
            # The comments have moved lines. No kernel runs again.
            review = read_suite(suite, settings, review_table, framework or [])
            run, record = sweeper.sweep(build)
    summary = Summary(record=record, review=review, baseline=baseline, path=str(path), command=command_line())
    summary.save(run)
    result = conclude(summary)
    if junit:
        write_atomic(junit, as_junit(result.rows))
    if sarif:
        write_atomic(sarif, as_sarif(result.review.findings, suite.root))
    raise typer.Exit(present(run, view))


def present(run: Run, view: View) -> int:
    summary, out = Summary.load(run), view.out or Path(REPORT_NAME)
    result = conclude(summary)
    write_atomic(
        out,
        suite_report(Path(summary.record.root).name, result.review, result, summary.command, view.templates),
    )
    if view.json:
        print_json(
            {"run": run.id, "report": out}
            | summary.record.model_dump(exclude={"kernels"})
            | {name: [item.model_dump() for item in items] for name, items in _lists(result).items()}
            | review_json(result.review)
        )
    else:
        _summarize(result, run, out)
    failing = any(row.outcome in _FAILING for row in result.rows)
    broken = any(change.kind == "broken" for change in result.changes)
    answered = any(run.outcome != "untestable" for row in result.rows for run in row.runs)
    return view.exit_status(answered=answered, findings=broken if result.baseline else failing)


def _lists(result: Sweep) -> dict[str, Sequence[BaseModel]]:
    return {"kernels": result.rows, "groups": result.groups, "changes": result.changes}


def _test(rows: list[Row], cause: str) -> int:
    """The exit status of a test script. The last line is its signature."""
    diagnoses = [found for row in rows for run in row.runs for found in run.diagnoses]
    for found in diagnoses:
        if found.cause == cause or (cause == "any" and found.outcome in _FAILING):
            # Counts and sizes would give one fault many signatures.
            tell(found.error.signature if found.error else f"a kernel is wrong, with the cause {found.cause}")
            return 1
    # An earlier failure hides whether this one is there.
    hiding = ("crash", "timeout") if cause in COMPILE_CAUSES else ("crash", "timeout", "untestable")
    for found in diagnoses:
        if found.outcome in hiding or found.cause == "not-compiled":
            tell(found.evidence)
            return UNTESTABLE_EXIT_STATUS
    return 0


def _annotate(suite: Suite, rows: list[Row], report: Path) -> int:
    entries = {(kernel.name, kernel.framework): kernel for kernel in suite.kernels}
    added = 0
    for row in rows:
        if row.outcome in _FAILING:
            kernel = entries[row.name, row.framework]
            added += annotations.annotate(kernel.file, kernel.entry, f"{row.outcome} ({row.cause})", report)
    tell(f"Added a TODO to {counted(added, 'file')}.")
    return added


def _summarize(result: Sweep, run: Run, report: Path) -> None:
    width = max(len(row.name) for row in result.rows)
    for row in result.rows:
        if row.outcome != "pass":
            say(f"{row.outcome.upper():10} {row.name:{width}}  {row.framework:6}  {', '.join(row.causes)}")
    for group in result.groups:
        if len(names := dict.fromkeys(member[0] for member in group.members)) > 1:
            say(f"{', '.join(names)} share one error: {group.signature}")
    for change in result.changes:
        name = f"{change.name} {change.framework} {change.variant}"
        say(f"{change.kind}: {name}: {change.before} -> {change.after}")
    for framework in dict.fromkeys(row.framework for row in result.rows):
        counts = Counter(row.outcome for row in result.rows if row.framework == framework)
        tally = ", ".join(f"{counts[name]} {name}" for name in reversed(OUTCOMES) if counts[name])
        say(f"{framework}: {tally}", "bold")
    say(f"Report: {report} (run {run.id})")
