"""Reviews a suite: traces each file, applies the rules, and merges their findings."""

import ast
import gc
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from triage.suites.findings import CONFIDENCES, RULES, Finding, Framework
from triage.suites.layout import Kernel, Suite
from triage.suites.review.expressions import TooLarge, functions
from triage.suites.review.rules import division, fills, jax, loops, masks, precision, resources, updates
from triage.suites.review.rules.context import Context
from triage.suites.review.sources import Module, Project
from triage.suites.review.suppress import Suppressions
from triage.suites.review.tracer import trace_function, trace_module
from triage.suites.review.traces import Hit, Launch, Trace
from triage.targets import Target

_LAUNCH_RULES: tuple[Callable[[Launch, Context], Iterable[Hit]], ...] = (
    precision.narrowing_casts,
    precision.fixed_accumulators,
    precision.tf32_dots,
    masks.missing_masks,
    masks.partial_covers,
    fills.reduction_fills,
    fills.stencil_fills,
    fills.masked_rows,
    division.zero_divisions,
    updates.float_atomics,
    updates.unrestored_buffers,
    resources.config_limits,
)


@dataclass(frozen=True)
class Review:
    findings: list[Finding]  # the suppressed ones too
    files: int  # those with Triton or JAX code
    skipped: dict[str, str]  # file, and why it was not read

    @property
    def reported(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.suppressed]

    def as_json(self) -> dict[str, object]:
        findings = [finding.model_dump(exclude={"suppressed"}) for finding in self.reported]
        return {
            "findings": findings,
            "suppressed": len(self.findings) - len(findings),
            "skipped": self.skipped,
        }


def review(suite: Suite, target: Target) -> Review:
    # Tracing makes many small objects that stay alive, so frequent collections would be wasted.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 50, 50)
    try:
        return _Reader(suite, target).read()
    finally:
        gc.set_threshold(*thresholds)


class _Reader:
    def __init__(self, suite: Suite, target: Target) -> None:
        self._suite, self._project = suite, Project()
        self._context = Context(self._project, target)
        self._seen: set[ast.AST] = set()
        self._found: dict[tuple[Path, int, str], Finding] = {}
        self._suppressions: dict[Module, Suppressions] = {}
        self._kernels: dict[Path, list[Kernel]] = {}
        for kernel in suite.kernels:
            self._kernels.setdefault(kernel.file, []).append(kernel)

    def read(self) -> Review:
        # Kernels go first, so that shared helpers are read with the arguments that they really get.
        paths = sorted(self._suite.sources, key=lambda path: path not in self._kernels)
        modules = [module for path in paths if (module := self._relevant(path))]
        for module in modules:
            try:
                self._read(module)
            except (TooLarge, RecursionError):
                self._project.skipped[module.path] = "Its calls or expressions nest too deeply to follow."
        findings = sorted(
            self._found.values(), key=lambda finding: (finding.file, finding.line, finding.rule)
        )
        skipped = {self._suite.relative(path): why for path, why in self._project.skipped.items()}
        return Review(findings, len(modules), dict(sorted(skipped.items())))

    def _relevant(self, path: Path) -> Module | None:
        text = self._project.text(path)
        return (
            self._project.module(path) if path in self._kernels or "triton" in text or "jax" in text else None
        )

    def _read(self, module: Module) -> None:
        kernels = self._kernels.get(module.path, [])
        self._context.runs_in_fp64 = self._suite.is_npbench or any(kernel.reference for kernel in kernels)
        uses_jax = any(path.partition(".")[0] == "jax" for path in module.imports.values())
        framework: Framework = kernels[0].framework if kernels else "jax" if uses_jax else "triton"
        for node, trace in self._traces(module, {kernel.entry for kernel in kernels}):
            for launch in trace.launches:
                for rule in _LAUNCH_RULES:
                    self._add(rule(launch, self._context), "triton", kernels, launch.kernel.name)
            if uses_jax or framework == "jax":
                self._add([*jax.lost_updates(trace), *jax.traced_branches(trace)], "jax", kernels)
                if (wide := list(jax.wide_types(trace))) and not self._has_x64(module):
                    self._add(wide, "jax", kernels)
            for ours, reference in self._with_references(node, trace, kernels):
                self._add(loops.loop_bounds(ours, reference), framework, kernels)

    def _traces(self, module: Module, entries: set[str]) -> Iterator[tuple[ast.FunctionDef | None, Trace]]:
        """The module's top level, then each function that no earlier trace has entered. Callers go first."""
        yield None, trace_module(self._project, module, self._seen)
        is_called = {node: module.text.count(node.name) > 1 for node in module.functions}
        for node in sorted(
            module.functions,
            key=lambda node: (node.name not in entries, is_called[node], -node.lineno),
        ):
            if node not in self._seen or node.name in entries:
                yield node, trace_function(self._project, module, node, self._seen)

    def _with_references(
        self, node: ast.FunctionDef | None, trace: Trace, kernels: list[Kernel]
    ) -> Iterator[tuple[Trace, Callable[[], Trace]]]:
        for kernel in kernels[:1]:
            home = (
                self._project.module(kernel.reference)
                if kernel.reference and kernel.reference.is_file()
                else None
            )
            twin = home.definitions.get(node.name) if home and node else None
            if home and isinstance(twin, ast.FunctionDef) and (not kernel.info or twin.name == kernel.entry):
                yield trace, partial(trace_function, self._project, home, twin, set())
        for case in (value for value in trace.values if value.path in ("triage.Case", "triage.case.Case")):
            pair = [
                found
                for name in ("run", "reference")
                if name in case.keywords
                for found in functions(case.keywords[name])[:1]
            ]
            traces = [
                partial(trace_function, self._project, f.module, f.node, set())
                for f in pair
                if isinstance(f.node, ast.FunctionDef)
            ]
            if len(traces) == 2:
                yield traces[0](), traces[1]

    def _has_x64(self, module: Module) -> bool:
        """Whether the module sets the flag, or a file does that is loaded with it."""
        own = self._project.imported_files(module.path) | {
            folder / "__init__.py" for folder in module.path.parents
        }
        if any(jax.ENABLES_X64.search(self._project.text(path)) for path in own if os.path.isfile(path)):  # noqa: PTH113
            return True
        return any(
            self._is_runner(path) or module.path in self._project.imported_files(path)
            for path in self._x64_files
        )

    @cached_property
    def _x64_files(self) -> list[Path]:
        texts = ((path, self._project.text(path)) for path in self._suite.all_sources)
        return [path for path, text in texts if "x64" in text.lower() and jax.ENABLES_X64.search(text)]

    def _is_runner(self, path: Path) -> bool:
        """Whether it may load kernels by name, which no import statement shows."""
        if self._suite.is_npbench:
            return not path.name.endswith(("_jax.py", "_jax_lib.py"))
        return path.name == "conftest.py" or bool(
            re.search(r"importlib|runpy|\bexec\(|__import__", self._project.text(path))
        )

    def _add(
        self, hits: Iterable[Hit], framework: Framework, kernels: list[Kernel], function: str = ""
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
                    suppressed=self._suppressions[module].covers(hit),
                )
            self._found[key].kernels = sorted(
                {*(old.kernels if old else ()), *(kernel.name for kernel in kernels)}
            )
