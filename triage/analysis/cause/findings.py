"""One case's findings, in the words and figures that reports and JSON show."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from triage.analysis.cause.components import Blame, blame
from triage.analysis.cause.judging import Cause, Judge, Likeness, launch_of, slower_than, timed_ratio
from triage.analysis.cause.knobs import line_of
from triage.analysis.cause.stages import STAGE_NAMES
from triage.analysis.cause.statements import Project, blame_text, is_newer, project_of, why_for_triton
from triage.analysis.cause.workarounds import changed_call
from triage.analysis.changes import api_json
from triage.analysis.codegen import Suspicion, suspect
from triage.analysis.outputs import compare_outputs
from triage.model.kernels import Binary, Launch, Ptxas
from triage.model.studies import OTHER, CompiledVariant, Side, Stage, StageDiff, Study, are_one_ptxas
from triage.model.timings import Timing
from triage.wording import counted, short_revision

_LIKE: dict[Likeness | None, str] = {
    "good": "like good",
    "between": "in between",
    "bad": "like bad",
    None: "",
}
_BEFORE_TRITON = re.compile(
    r'(?<=File ")[^"\n]*/(?=triton/(?:backends|compiler|experimental|language|runtime)/)'
)


@dataclass(frozen=True)
class Sides:
    names: Mapping[Side, str]
    ptxas: dict[Side, Ptxas]
    old_ptxas_file: str | None = None

    @property
    def is_fixed(self) -> bool:
        """Whether GOOD is known to be the newer one."""
        return is_newer(self.names["good"], self.names["bad"])

    def short(self, side: Side) -> str:
        return short_revision(PurePath(self.names[side]).name)


@dataclass(frozen=True)
class Tried:
    """A variant, with what was seen of it."""

    variant: CompiledVariant
    change: str
    microseconds: float | None
    ratio: float | None  # over the bad side's time
    outputs: str  # "same", "differ" or "not compared"
    verdict: str
    helps: bool

    @property
    def binary(self) -> Binary:
        return self.variant.binary

    @property
    def is_for_the_process(self) -> bool:
        """It holds for every kernel, and not for one launch."""
        return self.variant.swapped or self.variant.knob is not None

    @property
    def language(self) -> str:
        """Of the line that makes it."""
        needs_python = self.variant.knob and self.variant.knob.llvm_options
        return "sh" if self.is_for_the_process and not needs_python else "python"

    def as_json(self) -> dict[str, Any]:
        result = self.binary.result
        return {
            "evidence": "timing" if self.microseconds else "codegen",
            "outcome": result.outcome,
            "signature": result.signature,
            **resources_json(self.binary),
            "microseconds": self.microseconds,
            "ratio": self.ratio and round(self.ratio, 4),
            "outputs": self.outputs,
        }


def resources_json(binary: Binary) -> dict[str, Any]:
    resources = binary.resources() | {"occupancy": binary.occupancy}
    return resources if binary.fingerprint else dict.fromkeys(resources)


@dataclass(frozen=True)
class Finding:
    judge: Judge
    sides: Sides
    timings: Mapping[str, list[Timing]]

    @property
    def study(self) -> Study:
        return self.judge.study

    @property
    def cause(self) -> Cause | None:
        return self.judge.cause(are_one_ptxas(self.sides.ptxas))

    @cached_property
    def blame(self) -> Blame:
        return blame(self.judge)

    @property
    def project(self) -> Project:
        """Who should get the bug report."""
        return "Triton" if self._why_for_triton else project_of(self.judge, self.blame)

    @property
    def _why_for_triton(self) -> str | None:
        return why_for_triton(self.judge, self.blame, self.sides.ptxas, is_fixed=self.sides.is_fixed)

    @property
    def backend_diff(self) -> str:
        """The lines of Triton's Python back end that changed how the blamed components are set up."""
        diffs = self.study.crossing.backend_diffs if self.study.crossing else {}
        return "\n".join(diffs[each] for each in self.blame.components if diffs.get(each))

    @property
    def stage(self) -> Stage | None:
        return self.study.stage_diff.stage if self.study.stage_diff else None

    @property
    def stage_name(self) -> str | None:
        return STAGE_NAMES[self.stage].removeprefix("the ") if self.stage else None

    @property
    def times(self) -> tuple[float | None, float | None]:
        return self.judge.microseconds(self.study.good), self.judge.microseconds(self.study.bad)

    @property
    def summary(self) -> str:
        """What was seen of the case."""
        judge, study = self.judge, self.study
        launches: dict[Side, Launch] = {"good": study.good, "bad": study.bad}
        for side, launch in launches.items():
            result = launch.result if launch.result.failed else judge.row.cells[side].result
            if not result.passed:
                verb = "fails" if result.failed else "is untestable"
                return f"{verb} under {self.sides.short(side)}: {result.cause(was_there=side == 'bad')}"
        if study.good.fingerprint == study.bad.fingerprint:
            return "the same machine code and launch"
        if judge.symptom == "outputs":
            return next(
                change.summary for change in judge.differences.changes if change.evidence == "outcome"
            )
        suspicion = suspect(judge.good, judge.bad) if judge.bad.result.passed else None
        if judge.bad.result.failed:
            suspicion = Suspicion(
                "regression", f"the config {study.config} fails: {judge.bad.result.signature}"
            )
        if not judge.ratio:
            seen = suspicion.reason if suspicion else "the code differs, with no sign of another speed"
            return f"{seen} (not timed)"
        ratio = f"{judge.ratio.value:.2f}x"
        if judge.differences.unclear:
            ratio += ", too near the threshold to call"
        before, after = self.times
        text = f"{before:,.1f} to {after:,.1f} µs ({ratio})"
        if suspicion and (suspicion.kind == "regression") == (judge.ratio.value > 1):
            text += f"; {suspicion.reason}"
        return text

    @property
    def stage_text(self) -> str:
        """The first differing stage, in sentences."""
        stage_diff = self.study.stage_diff
        if self.judge.api_fault:
            return f"{self.sides.short('bad')} stops in the Python source, before it makes any IR."
        if not stage_diff:
            return "One side does not get through the compiler, so no stages are compared."
        if not stage_diff.stage:
            return "The machine code and the launch are the same."
        if stage_diff.fails:
            return f"{self.sides.short('bad')} fails while it makes {STAGE_NAMES[stage_diff.stage]}."
        text = f"First differing stage: {self.stage_name}."
        same = [STAGE_NAMES[stage] for stage in stage_diff.same]
        if len(same) == 1:
            text += f" {same[0]} is the same."
        elif same:
            text += f" {', '.join(same[:-1])} and {same[-1]} are the same."
        return text

    @property
    def cause_text(self) -> str | None:
        """Where the cause is, and how that is known."""
        text = self._component_text()
        if not self.judge.dying_pass:
            return text
        victim = f"The pass that dies is {self.judge.dying_pass}, which may be only the victim."
        return f"{text} {victim}" if text else victim

    def _component_text(self) -> str | None:
        if self.blame.components and not self.judge.api_fault:
            return f"{blame_text(self.judge, self.blame)} {self._why_for_triton or ''}".rstrip()
        text = self._triton_or_ptxas()
        if self.blame.doubt:
            return f"{text or ''} No component is named: {self.blame.doubt.rstrip('.')}.".lstrip()
        return text

    def _triton_or_ptxas(self) -> str | None:
        ptxas, cause, stage_diff = self.sides.ptxas, self.cause, self.study.stage_diff
        fault = self.judge.api_fault
        if fault:
            step = f"port the code, or stay on {self.sides.short('good')}"
            return f"The cause is the {fault.described()}. That is no bug of Triton's: {step}."
        if cause and stage_diff and stage_diff.fails_before_ptxas:
            return "The cause is in Triton: the compile fails before the assembler runs."
        if len(ptxas) < 2:
            where = f"under {self.sides.short(OTHER[next(iter(ptxas))])}" if ptxas else "for this target"
            return f"The cause is in Triton: no ptxas runs {where}." if cause else None
        old, new = ptxas["good"].version, ptxas["bad"].version
        if old == new:
            opening = "The cause is in Triton: both" if cause == "triton" else "Both"
            return f"{opening} use ptxas {old}, so no swap was run."
        if not cause:
            return f"ptxas goes from {old} to {new}."
        if not self.swaps:
            return f"ptxas goes from {old} to {new}, and may have a part in it."
        text = {
            "triton": f"The cause is in Triton: it stays with the old ptxas ({old}), so ptxas is cleared.",
            "ptxas": f"The cause is in ptxas: it comes with {new} and goes with {old}, under either Triton.",
            "both": f"It takes the new Triton and the new ptxas together ({old} to {new}).",
            "either": f"The new Triton alone shows it, and so does the new ptxas ({old} to {new}).",
            "undecided": f"Swapping ptxas {old} and {new} does not show the cause.",
        }[cause]
        if self.judge.evidence == "codegen":
            text += " Judged from generated code, not timed."
        return text

    @property
    def error(self) -> str:
        """The bad side's, with Triton's files named from its package on."""
        return _BEFORE_TRITON.sub("", self.study.bad.result.detail or "")

    @property
    def made_from(self) -> str | None:
        """Of a kernel of `torch.compile`."""
        return self.study.bad.origin.shown if self.study.bad.origin else None

    @property
    def last_resort(self) -> str | None:
        """What is left to a user of `torch.compile`, where nothing that Inductor lets them set helps."""
        origin = self.study.bad.origin
        if not origin or not self.judge.symptom or self.workarounds or self.judge.api_fault:
            return None
        what = f"{PurePath(origin.file).name}, line {origin.line}" if origin.file else "these operators"
        return (
            "No option that torch.compile passes on to Triton undoes it. "
            f"Stay on {self.sides.short('good')}, or keep {what} out of the graph "
            "with torch.compiler.disable (not tried)."
        )

    @property
    def review_command(self) -> str | None:
        """The one that lists every use of a removed API in the package where this one is."""
        fault, names = self.judge.api_fault, self.sides.names
        if not fault:
            return None
        package = fault.file.removesuffix(fault.module) + fault.module.partition("/")[0]
        return shlex.join(
            ["triage", "review", package, f"--triton={names['bad']}", f"--against={names['good']}"]
        )

    @cached_property
    def tried(self) -> list[Tried]:
        return [self._tried(variant) for variant in self.study.variants]

    @property
    def swaps(self) -> list[Tried]:
        return [each for each in self.tried if each.variant.swapped]

    @cached_property
    def mixes(self) -> list[Tried]:
        return [self._tried(mix) for mix in self.study.crossing.mixes] if self.study.crossing else []

    @property
    def options(self) -> list[Tried]:
        """Of LLVM's many passes, only those whose absence helps."""
        own = [each for each in self.tried if each.variant.side == "bad"]
        return [each for each in own if each.helps or not (each.variant.knob and each.variant.knob.turns_off)]

    @property
    def workarounds(self) -> list[Tried]:
        """The fastest first. Among those within 2%, or not timed, those that keep the launch come first."""
        helping = [each for each in self.tried if each.helps]

        def cost(tried: Tried) -> float:
            """What holds for a whole process may slow other kernels down, so it must be clearly faster."""
            return (tried.ratio or 0) * (1.05 if tried.is_for_the_process else 1)

        best = min(filter(None, map(cost, helping)), default=0)
        helping.sort(key=lambda each: each.binary.threads != self.judge.good.threads)
        return sorted(helping, key=lambda each: max(cost(each), best * 1.02))

    def _tried(self, variant: CompiledVariant) -> Tried:
        judge, launch = self.judge, self.judge.launch(variant)
        parts = [f"ptxas from {self.sides.short(OTHER[variant.side])}"] if variant.swapped else []
        if variant.keywords:
            parts.append(variant.keywords)
        if variant.knob:
            parts.append(variant.knob.name)
        if variant.dropped:
            parts.append(f"without {counted(len(variant.dropped), 'config')}")
        change = ", ".join([*parts, *variant.from_bad])
        ran, ratio = judge.ran(launch), timed_ratio(judge.timings, self.study.bad, launch)
        outputs = "not compared"
        if ran.failed:
            outputs = "differ"
        elif ran.passed and not ran.detail and judge.row.cells["good"].result.passed:
            outputs = "same"
        helps, failure = judge.helps(variant), ran if ran.failed else variant.binary.result
        if failure.failed and failure.signature == self.study.bad.result.signature:
            verdict = "fails like bad"
        elif not failure.passed:
            verdict = f"{failure.outcome}: {failure.signature}"
        elif (
            variant.binary.fingerprint == judge.bad.fingerprint
            and variant.side == "bad"
            and not variant.from_bad
        ):
            verdict = "no change to the code"
        else:
            verdict = _LIKE[judge.likeness(variant)]
        return Tried(
            variant,
            change,
            judge.microseconds(launch),
            ratio.value if ratio else None,
            outputs,
            verdict,
            helps,
        )

    def line(self, tried: Tried) -> str:
        """What to write, to get this variant."""
        line = self._line(tried)
        if not self.study.bad.origin or not tried.is_for_the_process:
            return line
        line += "\n# Empty Inductor's cache once, as it keeps the old binaries."
        if tried.language == "python":
            line += "\n# Set TORCHINDUCTOR_COMPILE_THREADS=1, so that it compiles in this process."
        return line

    def _line(self, tried: Tried) -> str:
        variant, site = tried.variant, self.study.site
        options = variant.keywords
        if variant.swapped:
            name = PurePath(self.sides.ptxas["bad"].path).name.upper().replace("-", "_")
            variable = f"TRITON_{name if name.startswith('PTXAS') else 'PTXAS'}_PATH"
            also = f"  # and launch with {options}" if options else ""
            return f"export {variable}={shlex.quote(self.sides.old_ptxas_file or '')}{also}"
        if variant.knob:
            return line_of(variant.knob)
        origin = self.study.bad.origin
        if variant.dropped and origin and origin.lookup_key:
            return origin.config_line(variant.binary.config)
        if variant.dropped:
            return "\n".join(f"# From the autotuner's configs, remove ({each})" for each in variant.dropped)
        if origin and origin.lookup_key:
            return origin.config_line(self.study.config, variant.options)
        if origin:
            return f"# In its launch or its autotuner's config ({self.study.config}), set {options}"
        if self.study.config and self.judge.symptom in ("fails", "outputs"):
            return f"# In the autotuner's config ({self.study.config}), set {options}"
        if self.study.config:
            return f"# Among the autotuner's configs, add one that is ({self.study.config}) with {options}"
        return (site and changed_call(site, variant.options)) or f"# Pass {options} to this launch"

    def neighbours(self, tried: Tried) -> Iterator[tuple[str, str]]:
        """The kernel's other cases, and what this change does to each."""
        for each in self.study.neighbours:
            if not tried.variant.swapped and each.variant.options == tried.variant.options:
                yield (
                    each.launch.case,
                    _effect(self.timings.get(each.launch.case, []), each.launch, each.variant),
                )


def _effect(timings: list[Timing], launch: Launch, variant: CompiledVariant) -> str:
    changed = launch_of(launch, variant)
    results = [
        variant.binary.result,
        *(t.results[changed.fingerprint] for t in timings if changed.fingerprint in t.results),
    ]
    if failure := next((result for result in results if result.failed), None):
        return f"fails: {failure.signature}"
    if changed.fingerprint == launch.fingerprint:
        return "no change to the code"
    outputs = compare_outputs(timings, launch.fingerprint, changed.fingerprint)
    if outputs and outputs.is_finding:
        return f"gives other outputs: {outputs.figures}"
    if ratio := timed_ratio(timings, launch, changed):
        return f"{ratio.value:.2f}x the time"
    return f"{slower_than(launch.usable[0], variant.binary) or 'no worse resources'} (not timed)"


def _in_json(stage: Stage | None) -> str | None:
    """`ptx` stands for the assembly of any vendor."""
    return "ptx" if stage == "amdgcn" else stage


def case_json(finding: Finding) -> dict[str, Any]:
    judge, stage_diff, names = finding.judge, finding.study.stage_diff or StageDiff(), finding.sides.names

    def option(tried: Tried) -> dict[str, Any]:
        return {"change": tried.change, **tried.as_json()}

    def swap(tried: Tried) -> dict[str, Any]:
        side = tried.variant.side
        return {"revision": names[side], "ptxas_from": names[OTHER[side]], **tried.as_json()}

    return {
        "case": finding.study.case,
        "config": finding.study.config or None,
        "origin": finding.study.bad.origin and finding.study.bad.origin.as_json(),
        "symptom": judge.symptom,
        "evidence": judge.evidence,
        "summary": finding.summary,
        "ratio": judge.ratio and round(judge.ratio.value, 4),
        "good": resources_json(judge.good) | {"microseconds": finding.times[0]},
        "bad": resources_json(judge.bad) | {"microseconds": finding.times[1]},
        "first_differing_stage": _in_json(finding.stage),
        "stage_name": finding.stage_name,
        "same_stages": [_in_json(stage) for stage in stage_diff.same],
        "diff": stage_diff.diff,
        "operations": stage_diff.operations,
        "instructions": stage_diff.mix,
        "layouts": {"gone": stage_diff.layouts_gone, "new": stage_diff.layouts_new},
        "fault": finding.cause,
        **api_json(judge.api_fault),
        "components": finding.blame.components,
        "pass": finding.blame.compiler_pass,
        "first_differing_pass": judge.pass_diff and judge.pass_diff.name,
        "project": finding.project if finding.study.crossing and finding.blame.components else None,
        "mixes": [{"from_bad": each.variant.from_bad, **each.as_json()} for each in finding.mixes],
        "swaps": [swap(tried) for tried in finding.swaps],
        "workarounds": [option(tried) | {"line": finding.line(tried)} for tried in finding.workarounds],
        "tried": [option(tried) for tried in finding.options],
    }
