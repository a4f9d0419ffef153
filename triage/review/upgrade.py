"""Reviews source for an upgrade: its uses of Triton's API, held against the new build and the old."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from triage.api.problems import Api, Problem
from triage.api.sources import Source, Sources
from triage.builds.python import Python
from triage.errors import BadInput, TriageError, Untestable
from triage.model.variants import Build
from triage.review.findings import RULES, Confidence, Finding
from triage.review.layout import Suite
from triage.review.reader import Review
from triage.review.sources import Module, Project
from triage.review.suppress import Suppressions

_MAY_USE_TRITON = re.compile(r"triton|\btl\b|\bjit\b|import \*")


@dataclass(frozen=True)
class Triton:
    revision: str
    package: Path


@dataclass(frozen=True)
class Upgrade:
    new: Triton
    old: Triton | None = None

    @property
    def title(self) -> str:
        return f"Triton {self.new.revision}" + (f" against {self.old.revision}" if self.old else "")


def find_triton(get: Callable[[str], Build], revision: str, python: Python) -> Triton:
    """The package of a revision that `get` builds."""
    try:
        folder = get(revision).folder
    except Untestable as reason:
        raise TriageError(f"{revision} cannot be read: {reason}. Name a revision near it.") from reason
    package = folder / "triton" if folder else python.triton_folder
    if not package or not (package / "__init__.py").is_file():
        raise BadInput(f"{revision} holds no package triton. Name a release, or a wheel of Triton.")
    return Triton(revision, package)


def review_upgrade(suite: Suite, upgrade: Upgrade) -> Review:
    """The findings of the category `api`."""
    project = Project()

    def parse(path: Path) -> ast.Module | None:
        module = project.module(path)
        return module.tree if module else None

    users = Sources(parse)
    new = Api(upgrade.new.package, users)
    old = Api(upgrade.old.package, users) if upgrade.old else None
    findings: list[Finding] = []
    files = 0
    for path in suite.sources:
        source = users.get(path) if _MAY_USE_TRITON.search(project.text(path)) else None
        module = source and project.module(path)
        try:
            if source and module and new.is_used_in(source):
                files += 1
                problems = list(new.problems(source, old))
                findings += _findings(suite, module, source, problems, upgrade)
        except RecursionError:
            project.skipped[path] = "Too much to follow."
    findings.sort(key=lambda finding: (finding.file, finding.line, finding.rule))
    skipped = {suite.relative(path): why for path, why in sorted(project.skipped.items())}
    return Review(findings, files, skipped, upgrade.title)


def _findings(
    suite: Suite, module: Module, source: Source, problems: list[Problem], upgrade: Upgrade
) -> Iterator[Finding]:
    suppressions = Suppressions(module)
    for problem in _worth_telling(problems):
        rule = f"api-{problem.kind}"
        scopes = source.scopes_around(problem.node)
        yield Finding(
            file=suite.relative(module.path),
            line=problem.line,
            rule=rule,
            category="api",
            framework="triton",
            confidence=_confidence(problem),
            reason=_reason(problem, upgrade),
            fix=RULES[rule].fix,
            function=next((scope.name for scope in scopes if isinstance(scope, ast.FunctionDef)), ""),
            kernels=sorted(kernel.name for kernel in suite.kernels if kernel.file == module.path),
            suppressed=suppressions.covers(rule, problem.line),
        )


def _worth_telling(problems: list[Problem]) -> Iterator[Problem]:
    """Each once a line. What is guarded and was missing before is code for yet another Triton."""
    seen = set()
    for problem in sorted(problems, key=lambda problem: problem.is_guarded):
        key = problem.line, problem.name, problem.fault
        if key not in seen and not (problem.is_old and (problem.is_guarded or not problem.is_certain)):
            seen.add(key)
            yield problem


def _confidence(problem: Problem) -> Confidence:
    if problem.is_guarded or problem.is_old:
        return "low"
    if problem.kind == "deprecated":
        return "medium" if problem.is_certain else "low"
    return "high" if problem.is_certain else "medium"


def _reason(problem: Problem, upgrade: Upgrade) -> str:
    reason = f"In Triton {upgrade.new.revision}, `{problem.short_name}` {problem.fault}"
    if problem.quote:
        quote = problem.quote.replace("`", "").rstrip(".")
        reason += f': "{quote}"'
    reason += "."
    if problem.is_old and upgrade.old:
        reason += f" It fails under {upgrade.old.revision} too."
    if problem.is_guarded:
        reason += " This use is guarded, so check what runs in its place."
    return reason
