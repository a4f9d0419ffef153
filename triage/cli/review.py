"""`triage review`: read a suite's Triton and JAX source, and report what looks wrong."""

import os
import shlex
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from pydantic import BeforeValidator, Field

from triage.cli import options
from triage.cli.output import FOUND_EXIT_STATUS, check_output_file, print_json, say, tell
from triage.config import Settings, Table, load_settings
from triage.errors import BadInput, did_you_mean
from triage.files import write_atomic
from triage.reports.render import check_templates
from triage.reports.text import counted, without_credentials
from triage.suites import annotate as annotations
from triage.suites.findings import CONFIDENCES, RULES, Finding
from triage.suites.layout import Suite, comma_list, find_suite, select
from triage.suites.report import REPORT_NAME, suite_report
from triage.suites.review import reader
from triage.suites.sarif import sarif as as_sarif
from triage.targets import DEFAULT_TARGET, find_target

SuitePath = Annotated[
    Path, typer.Argument(metavar="PATH", help="An npbench tree, a folder of kernels, or one file.")
]
Only = Annotated[
    list[str] | None,
    typer.Option(
        "--only", metavar="NAME", help="Just these kernels: names or globs, repeated or with commas."
    ),
]
Frameworks = Annotated[
    list[str] | None, typer.Option("--framework", metavar="triton|jax", help="Just this framework.")
]
Sarif = Annotated[
    Path | None, typer.Option("--sarif", metavar="FILE", help="Also write the findings as SARIF.")
]
Annotate = Annotated[
    bool, typer.Option("--annotate", help="Add a TODO that points at the report to each faulty kernel.")
]
_SHOWN = 40


class ReviewTable(Table):
    min_confidence: Literal["high", "medium", "low"] = "low"
    ignore: Annotated[list[str], BeforeValidator(comma_list)] = Field(default=[])


def review(
    path: SuitePath,
    only: Only = None,
    framework: Frameworks = None,
    min_confidence: Annotated[
        str | None,
        typer.Option(metavar="high|medium|low", help="Leave out less certain findings. Default: low."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Leave out a rule or a category.")
    ] = None,
    target: options.Target = None,
    out: options.Out = None,
    sarif: Sarif = None,
    annotate: Annotate = False,
    templates: options.Templates = None,
    json: options.Json = False,
    fail_on_findings: options.FailOnFindings = False,
    config: options.Config = None,
) -> None:
    """Read Triton and JAX kernels without running them, and report likely faults."""
    settings = load_settings(config, target=target, templates=templates)
    table = settings.table("review", ReviewTable, min_confidence=min_confidence, ignore=ignore or None)
    out = out or Path(REPORT_NAME)
    check_output_file(out, "--out")
    check_output_file(sarif, "--sarif")
    check_templates(settings.templates)
    suite = select(find_suite(path), only or [], framework or [])
    found = read_suite(suite, settings, table, framework or [])
    if not found.files:
        raise nothing_read(path, found)
    if annotate and _annotate(suite, found.findings, out):
        found = read_suite(suite, settings, table, framework or [])  # the comments have moved lines
    write_atomic(out, suite_report(suite.root.name, found, None, command_line(), settings.templates))
    if sarif:
        write_atomic(sarif, as_sarif(found.findings, suite.root))
    findings = [finding for finding in found.findings if not finding.suppressed]
    for file, reason in found.skipped.items():
        tell(f"Not read: {file}: {reason}", "yellow")
    if json:
        print_json({"root": suite.root, "report": out, "kernels": [], **review_json(found)})
    else:
        _summarize(suite, findings, out)
    if fail_on_findings and findings:
        raise typer.Exit(FOUND_EXIT_STATUS)


def read_suite(suite: Suite, settings: Settings, table: ReviewTable, frameworks: list[str]) -> reader.Review:
    names = {*RULES, *(rule.category for rule in RULES.values())}
    for name in set(table.ignore) - names:
        raise BadInput(f"Unknown rule {name!r} to ignore.{did_you_mean(name, names)}")
    found = reader.review(suite, find_target(settings.target or DEFAULT_TARGET))
    wanted = CONFIDENCES[: CONFIDENCES.index(table.min_confidence) + 1]
    findings = [
        finding
        for finding in found.findings
        if finding.confidence in wanted
        and not {finding.rule, finding.category} & set(table.ignore)
        and (not frameworks or finding.framework in frameworks)
    ]
    return replace(found, findings=findings)


def nothing_read(path: Path, found: reader.Review) -> BadInput:
    if found.skipped:
        file, reason = next(iter(found.skipped.items()))
        return BadInput(f"Nothing in {path} could be read. {file}: {reason}")
    return BadInput(f"No file in {path} uses Triton or JAX. Name the folder that holds the kernels.")


def review_json(found: reader.Review) -> dict[str, object]:
    findings = [
        finding.model_dump(exclude={"suppressed"}) for finding in found.findings if not finding.suppressed
    ]
    return {"findings": findings, "suppressed": len(found.findings) - len(findings), "skipped": found.skipped}


def command_line() -> str:
    return shlex.join(["triage", *map(without_credentials, sys.argv[1:])])


def _annotate(suite: Suite, findings: list[Finding], report: Path) -> int:
    entries = {kernel.file: kernel.entry for kernel in suite.kernels}
    sure: dict[Path, list[Finding]] = {}
    for finding in findings:
        if finding.confidence == "high" and not finding.suppressed:
            sure.setdefault(suite.root / finding.file, []).append(finding)
    added = 0
    for file in sure.keys() & set(suite.sources):
        summary = "suspected " + ", ".join(dict.fromkeys(finding.rule for finding in sure[file]))
        added += annotations.annotate(file, entries.get(file) or sure[file][0].function, summary, report)
    tell(f"Added a TODO to {counted(added, 'file')}.")
    return added


def _summarize(suite: Suite, findings: list[Finding], report: Path) -> None:
    ranked = sorted(findings, key=lambda finding: CONFIDENCES.index(finding.confidence))
    for finding in ranked[:_SHOWN]:
        place = f"{os.path.relpath(suite.root / finding.file)}:{finding.line}"
        say(f"{place}: {finding.rule} ({finding.confidence}): {finding.reason}")
    counts = Counter(finding.confidence for finding in findings)
    levels = ", ".join(f"{counts[level]} {level}" for level in CONFIDENCES)
    shown = f" The first {_SHOWN} are above." if len(findings) > _SHOWN else ""
    say(f"{counted(len(findings), 'finding')} ({levels}).{shown} Report: {report}", "bold")
