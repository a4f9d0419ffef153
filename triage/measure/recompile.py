"""Compiles chosen cases again: with other launch options, or with the other side's ptxas."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from triage import process
from triage.analysis.cause.knobs import PTXAS_VARIABLES
from triage.measure.environment import Environment
from triage.measure.observe import probe
from triage.measure.stages import stage_texts
from triage.model.components import Option
from triage.model.kernels import Binary, Launch, Recording
from triage.model.results import Result, untestable
from triage.model.spec import ProbeSpec
from triage.model.studies import OTHER, CompiledVariant, Side, Study
from triage.model.variants import Build, Prints, Recompile, RecompiledCase, Variant
from triage.process import in_parallel
from triage.runs import Run

SIDES: tuple[Side, Side] = ("good", "bad")


def with_options(
    launch: Launch, config: str, options: Sequence[Mapping[str, Option]], reproducer: Prints | None = None
) -> RecompiledCase:
    return RecompiledCase(
        case=launch.case,
        kernel=launch.kernel,
        step=launch.step,
        config=config,
        options=[dict(each) for each in options],
        reproducer=reproducer,
    )


def recording_of(env: Environment, run: Run, spec: ProbeSpec, variant: Variant) -> Recording:
    """The generated code alone. The run keeps what a study makes of it."""
    observed = probe(env, run, spec.model_copy(update={"probes": ["codegen"]}), variant)
    return observed.recording or Recording(result=observed.unavailable or Result())


@dataclass(frozen=True)
class Trials:
    """Two builds with their recordings of one subject."""

    env: Environment
    run: Run
    spec: ProbeSpec
    builds: Mapping[Side, Build]
    recordings: Mapping[Side, Recording]

    def variant(self, side: Side) -> Variant:
        return Variant(name=self.builds[side].revision, build=self.builds[side])

    def recompile(
        self, side: Side, cases: Sequence[RecompiledCase], variables: Mapping[str, str] | None = None
    ) -> Recording:
        """Its launches are those of `cases` that were reached, with a binary for each set of options."""
        if not cases:
            return Recording(result=Result())
        plan = Recompile(tape=str(self.recordings[side].tape), cases=list(cases))
        variant = replace(self.variant(side), variables=variables or {}, compiling=plan)
        return recording_of(self.env, self.run, self.spec, variant)

    def ptxas_file(self, side: Side) -> Path | None:
        ptxas, package = self.recordings[side].ptxas, self._package(side)
        return package / ptxas.path if ptxas and package else None

    def _package(self, side: Side) -> Path | None:
        folder = self.builds[side].folder
        return folder / "triton" if folder else self.env.python.triton_folder

    def other_ptxas(self) -> dict[str, str]:
        """By version, the files of those that neither side runs: in the two wheels, and on the PATH."""
        files = [shutil.which("ptxas")]
        for side in SIDES:
            own = self.ptxas_file(side)
            files += sorted(map(str, own.parent.glob("ptxas*"))) if own else []
        found = {}
        for file in filter(None, files):
            said = self.env.run(process.Command([file, "--version"], timeout=self.env.settings.timeout))
            version = re.search(r"\bV(\d[\d.]*)", said.stdout)
            if version:
                found[version[1]] = file
        used = {each.ptxas.version for each in self.recordings.values() if each.ptxas}
        return {version: file for version, file in found.items() if used and version not in used}

    def swap_ptxas(self, studies: Sequence[Study]) -> dict[str, list[CompiledVariant]]:
        """For each case: the bad side with the good side's ptxas, then the good side with the bad side's."""
        swaps: dict[str, list[CompiledVariant]] = {study.case: [] for study in studies}
        good, bad = self.recordings["good"].ptxas, self.recordings["bad"].ptxas
        if not good or not bad or good.version == bad.version:
            return swaps
        reaching = [
            study for study in studies if not (study.stage_diff and study.stage_diff.fails_before_ptxas)
        ]
        for found in in_parallel(lambda side: self._swap(side, reaching), SIDES[::-1], self.env.jobs):
            for case, variant in found.items():
                swaps[case].append(variant)
        return swaps

    def _swap(self, side: Side, studies: Sequence[Study]) -> dict[str, CompiledVariant]:
        """Each case through `side`'s own compile path and flags, with the other side's ptxas."""
        launches: dict[str, Launch] = {study.case: getattr(study, side) for study in studies}
        cases = [with_options(launches[study.case], study.config, [{}]) for study in studies]
        found = self._with_other_ptxas(side, cases)
        # Triton derives the PTX version from ptxas, and knows no CUDA that is newer than itself.
        again = []
        for case in cases:
            if found[case.case].binary.result.category == "ptxas-too-new":
                version = self._ptx_version(launches[case.case])
                if version:
                    again.append(replace(case, options=[{"ptx_version": version}]))
        return found | self._with_other_ptxas(side, again)

    def _with_other_ptxas(self, side: Side, cases: Sequence[RecompiledCase]) -> dict[str, CompiledVariant]:
        variables = dict.fromkeys(PTXAS_VARIABLES, str(self.ptxas_file(OTHER[side])))
        recording = self.recompile(side, cases, variables)
        binaries = {launch.case: launch.binaries[0] for launch in recording.launches}
        reason = recording.result.signature or "the script did not reach this launch again"
        ran, meant = recording.ptxas, self.recordings[OTHER[side]].ptxas
        if ran and meant and ran.version != meant.version:
            binaries = {}
            reason = f"Triton ran ptxas {ran.version} in place of {meant.version}"
        found = {}
        for case in cases:
            binary = binaries.get(case.case) or Binary(result=untestable(reason))
            found[case.case] = CompiledVariant(
                side=side, swapped=True, options=case.options[0], binary=binary
            )
        return found

    def disassemble(self, side: Side, binary: Binary) -> str:
        """Empty where that side has no nvdisasm. Torch brings a ptxas without one."""
        ptxas, package = self.ptxas_file(side), self._package(side)
        tool = ptxas.with_name("nvdisasm") if ptxas else None
        if tool and package and not tool.is_file():
            tool = package / "backends/nvidia/bin/nvdisasm"
        if not tool or not tool.is_file() or not binary.code:
            return ""
        with self.env.cache.scratch() as scratch:
            arguments = [str(tool), "--print-code", str(self.run.blobs / binary.code)]
            command = process.Command(arguments, timeout=self.env.settings.timeout, log=scratch / "sass")
            if not self.env.run(command).ok:
                return ""
            return (scratch / "sass").read_text(errors="replace")

    def _ptx_version(self, launch: Launch) -> int | None:
        if not launch.usable:
            return None
        ptx = stage_texts(self.run.blobs, launch.usable[0]).get("ptx", "")
        version = re.search(r"^\.version (\d+)\.(\d)", ptx, re.MULTILINE)
        return int(version[1] + version[2]) if version else None
