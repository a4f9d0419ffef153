"""Reviews a suite: traces each file, applies the rules, and merges their findings."""

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from triage.analysis.verdict import Unchecked, Verdict
from triage.model.results import Result
from triage.model.targets import Target
from triage.review.expressions import TooLarge, functions
from triage.review.findings import CONFIDENCES, RULES, Finding, Framework
from triage.review.layout import Kernel, Suite
from triage.review.rules import covers, division, fills, jax, loops, masks, precision, resources, updates
from triage.review.rules.context import Context
from triage.review.sources import Module, Project
from triage.review.suppress import Suppressions
from triage.review.tracer import trace_function, trace_module
from triage.review.traces import Launch, RuleMatch, Trace
from triage.review.values import Value
from triage.review.x64 import X64
from triage.wording import counted

_LAUNCH_RULES: tuple[Callable[[Launch, Context], Iterable[RuleMatch]], ...] = (
    precision.narrowing_casts,
    precision.fixed_accumulators,
    precision.tf32_dots,
    masks.missing_masks,
    covers.partial_covers,
    fills.reduction_fills,
    fills.dot_fills,
    fills.stencil_fills,
    fills.masked_rows,
    division.zero_divisions,
    updates.float_atomics,
    updates.unrestored_buffers,
    resources.config_limits,
)
_MOST_TOO_LARGE = 3  # in one file; each costs as much as a whole suite


@dataclass(frozen=True)
class Review:
    findings: list[Finding]  # the suppressed ones too
    files: int  # those with Triton or JAX code
    skipped: dict[str, str]  # file, and why it was not read
    upgrade: str | None = None  # the Tritons whose API it was held against, in place of the other rules

    @property
    def reported(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.suppressed]

    @property
    def unchecked(self) -> list[Unchecked]:
        step = "Fix it, or name a folder without it"
        return [
            Unchecked(file, f"it was not read in full ({reason.rstrip('.')}). {step}", is_part=True)
            for file, reason in self.skipped.items()
        ]

    @property
    def verdict(self) -> Verdict:
        failures = [Result(outcome="fail", signature=finding.rule) for finding in self.reported]
        verdict = Verdict(failures=failures, unchecked=self.unchecked)
        counts = f"{counted(len(failures), 'finding')} in {counted(self.files, 'file')}"
        if self.upgrade:
            counts += f", for {self.upgrade}"
        if verdict.status == "inconclusive":
            return replace(verdict, headline=f"Inconclusive: {counts}, but {verdict.doubt}.")
        return replace(verdict, headline=f"{counts}.")

    def as_json(self) -> dict[str, object]:
        findings = [finding.model_dump(exclude={"suppressed", "about"}) for finding in self.reported]
        return {
            "findings": findings,
            "suppressed": len(self.findings) - len(findings),
            "skipped": self.skipped,
        }


def review(suite: Suite, target: Target) -> Review:
    """Applies every rule to the suite's files."""
    return _Reader(suite, target).read()


class _Reader:
    def __init__(self, suite: Suite, target: Target) -> None:
        self._suite, self._project = suite, Project()
        self._context = Context(self._project, target)
        self._x64 = X64(suite, self._project)
        self._seen: set[ast.AST] = set()
        self._found: dict[tuple[Path, int, str], Finding] = {}
        self._suppressions: dict[Module, Suppressions] = {}
        self._kernels: dict[Path, list[Kernel]] = {}
        for kernel in suite.kernels:
            self._kernels.setdefault(kernel.file, []).append(kernel)

    def read(self) -> Review:
        # Kernels go first, so that shared helpers are read with the arguments that they really get.
        paths = sorted(self._suite.sources, key=lambda path: path not in self._kernels)
        modules = list(filter(None, map(self._relevant, paths)))
        for module in modules:
            self._read(module)
        findings = sorted(
            self._found.values(), key=lambda finding: (finding.file, finding.line, finding.rule)
        )
        skipped = {self._suite.relative(path): why for path, why in self._project.skipped.items()}
        return Review(findings, len(modules), dict(sorted(skipped.items())))

    def _relevant(self, path: Path) -> Module | None:
        text = self._project.text(path)
        if path in self._kernels:
            return self._project.module(path)
        if "triton" not in text and "jax" not in text:
            return None
        module = self._project.module(path)
        if module and (module.imports_jax or module.may_use_kernels):
            return module
        return None

    def _read(self, module: Module) -> None:
        """The module's top level, then each function that no earlier trace has entered. Callers go first."""
        kernels = self._kernels.get(module.path, [])
        self._context.runs_in_fp64 = self._suite.is_npbench or any(kernel.reference for kernel in kernels)
        entries = {kernel.entry for kernel in kernels}
        ordered = sorted(
            module.functions,
            key=lambda node: (node.name not in entries, module.text.count(node.name) > 1, -node.lineno),
        )
        too_large: list[str] = []
        for node in (None, *ordered):
            if (node in self._seen and node.name not in entries) or len(too_large) == _MOST_TOO_LARGE:
                continue
            seen = set[ast.AST]()
            try:
                self._check(module, node, seen, kernels)
                self._seen |= seen
            except (TooLarge, RecursionError):
                too_large.append(node.name if node else "the top level")
                self._project.skipped[module.path] = f"Too much to follow in {', '.join(too_large)}."

    def _check(
        self, module: Module, node: ast.FunctionDef | None, seen: set[ast.AST], kernels: list[Kernel]
    ) -> None:
        if node:
            trace = trace_function(self._project, module, node, seen)
        else:
            trace = trace_module(self._project, module, seen)
        for launch in trace.launches:
            for rule in _LAUNCH_RULES:
                self._add(rule(launch, self._context), "triton", kernels, launch.kernel.name)
        uses_jax = module.imports_jax or any(kernel.framework == "jax" for kernel in kernels)
        if uses_jax:
            self._add([*jax.lost_updates(trace), *jax.traced_branches(trace)], "jax", kernels)
            wide = list(jax.wide_types(trace))
            if wide and not self._x64.is_set_for(module):
                self._add(wide, "jax", kernels)
        framework: Framework = "jax" if uses_jax else "triton"
        if kernels:
            framework = kernels[0].framework
        for ours, reference in self._with_references(node, trace, kernels):
            self._add(loops.loop_bounds(ours, reference), framework, kernels)

    def _with_references(
        self, node: ast.FunctionDef | None, trace: Trace, kernels: list[Kernel]
    ) -> Iterator[tuple[Trace, Callable[[], Trace]]]:
        """Each trace that has a reference, with what traces that reference."""
        for kernel in kernels[:1]:
            if not kernel.reference or not kernel.reference.is_file():
                continue
            home = self._project.module(kernel.reference)
            if home and node and (not kernel.info or node.name == kernel.entry):
                twin = home.definitions.get(node.name)
                if isinstance(twin, ast.FunctionDef):
                    yield trace, partial(trace_function, self._project, home, twin, set())
        for value in trace.values:
            if value.path in ("triage.Case", "triage.case.Case"):
                run = self._tracer_of(value.keywords.get("run"))
                reference = self._tracer_of(value.keywords.get("reference"))
                if run and reference:
                    yield run(), reference

    def _tracer_of(self, argument: Value | None) -> Callable[[], Trace] | None:
        if argument:
            for function in functions(argument)[:1]:
                if isinstance(function.node, ast.FunctionDef):
                    return partial(trace_function, self._project, function.module, function.node, set())
        return None

    def _add(
        self, hits: Iterable[RuleMatch], framework: Framework, kernels: list[Kernel], function: str = ""
    ) -> None:
        for hit in hits:
            module, rule = hit.site.module, RULES[hit.rule]
            if module not in self._suppressions:
                self._suppressions[module] = Suppressions(module)
            key = module.path, hit.site.line, hit.rule
            old = self._found.get(key)
            if old is None or CONFIDENCES.index(hit.confidence) < CONFIDENCES.index(old.confidence):
                self._found[key] = Finding(
                    file=self._suite.relative(module.path),
                    line=hit.site.line,
                    rule=hit.rule,
                    category=rule.category,
                    framework=framework,
                    confidence=hit.confidence,
                    reason=hit.reason,
                    fix=rule.fix,
                    function=function,
                    about=list(hit.about),
                    suppressed=self._suppressions[module].covers(hit.rule, hit.site.line),
                )
            names = {kernel.name for kernel in kernels}
            if old:
                names.update(old.kernels)
            self._found[key].kernels = sorted(names)
