"""Takes the two compilers apart for one case: the mixes of their components, the knobs, and LLVM's passes."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from triage.analysis.cause import components, knobs, passes
from triage.analysis.cause.backends import backend_diff
from triage.analysis.cause.judging import Judge
from triage.analysis.halving import first_showing
from triage.blobs import save_blob
from triage.builds.library import has_second_llvm, llvm_pin
from triage.errors import Untestable
from triage.measure.components import Mixer, open_mixer
from triage.measure.recompile import Trials
from triage.model.components import Component, Knob
from triage.model.kernels import Binary
from triage.model.results import untestable
from triage.model.studies import CompiledVariant, Crossing, PassDiff
from triage.targets import find_target
from triage.vendors import vendor_of


@dataclass(frozen=True)
class Crossed:
    crossing: Crossing
    variants: list[CompiledVariant] = field(default_factory=list)  # BAD under each knob
    option_names: list[str] = field(default_factory=list)  # that BAD takes


def cross(trials: Trials, judge: Judge) -> Crossed:
    differing = components.differing(judge.study.stage_diff)
    if "ttir" not in judge.good.stages:  # Gluon and TTGIR have none
        differing = components.differing(None)[2:]
    try:
        with open_mixer(trials, judge.study, differing) as mixer:
            return _Crosser(trials, judge, mixer).cross()
    except Untestable as reason:
        return Crossed(Crossing(obstacle=str(reason)))


class _Crosser:
    def __init__(self, trials: Trials, judge: Judge, mixer: Mixer) -> None:
        self._trials = trials
        self._judge = judge
        self._mixer = mixer
        self._all = mixer.components

    def cross(self) -> Crossed:
        option_names = self._mixer.compilers["bad"].options
        round_trips = self._inexact_round_trips()
        for trip in round_trips:
            if not trip.binary.result.passed:
                obstacle = (
                    f"{trip.side.upper()}'s components do not run one by one: {trip.binary.result.signature}"
                )
                return Crossed(Crossing(obstacle=obstacle), [], option_names)
        if not self._judge.bad.code and self._judge.likeness(self._mix(self._all)) != "bad":
            return Crossed(self._before_the_ir(), [], option_names)
        crossing = Crossing(
            components=self._all,
            mixes=list(self._mixes()),
            round_trips=round_trips,
            bad_inputs=self._bad_inputs(),
            llvm_calls=self._mixer.follow(self._all).llvm_calls,
            backend_diffs=self._backend_diffs(),
            pass_diff=self._pass_diff(),
            shared_llvm=self._shared_llvm(),
        )
        variants = list(self._under_knobs())
        study = self._judge.study.model_copy(update={"crossing": crossing, "variants": variants})
        if "llvm-opt" in components.blame(replace(self._judge, study=study)).components:
            variants += self._without_passes()
        return Crossed(crossing, variants, option_names)

    def _inexact_round_trips(self) -> list[CompiledVariant]:
        """Text does not keep all that LLVM goes by, and earlier compiles in a process leave options set."""
        inexact = []
        for plain, from_bad in ((self._judge.good, []), (self._judge.bad, self._all)):
            trip = self._mix(from_bad) if plain.code else None
            if trip and trip.binary.fingerprint != plain.fingerprint:
                inexact.append(trip)
        return inexact

    def _before_the_ir(self) -> Crossing:
        """BAD's later components do not show its failure. That clears them only if it fails before them."""
        stage_diff, route = self._judge.study.stage_diff, self._mixer.follow(self._all)
        if stage_diff and stage_diff.stage == "ttir":
            return Crossing(components=["ttir"], backend_diffs=self._backend_diffs())
        ending = route.result.signature or "they compile it"
        return Crossing(obstacle=f"run one by one, BAD's components end otherwise: {ending}")

    def _mix(self, from_bad: list[Component]) -> CompiledVariant:
        side, binary = self._mixer.compile(from_bad)
        return CompiledVariant(side=side, from_bad=from_bad, binary=binary)

    def _mixes(self) -> Iterator[CompiledVariant]:
        """A failure is judged at once, so no larger set is tried. The others wait for a GPU."""
        size = len(self._all)
        for from_bad in components.sets_to_try(self._all):
            if len(from_bad) > size:
                return
            mix = self._mix(from_bad)
            if self._judge.symptom == "fails" and self._judge.likeness(mix) == "bad":
                size = len(from_bad)
            yield mix

    def _under(self, knob: Knob) -> CompiledVariant:
        return CompiledVariant(knob=knob, binary=self._mixer.compile(self._all, knob)[1])

    def _under_knobs(self) -> Iterator[CompiledVariant]:
        route = self._mixer.follow(self._all)
        backend = find_target(self._trials.spec.target).backend
        for knob in knobs.candidates(self._judge.symptom, backend, self._trials.other_ptxas()):
            if knob.component not in route.inputs:
                continue
            # Warps that trade registers count on what the optimiser allocates, and might wait for ever.
            if knob == knobs.PTXAS_OFF and "setmaxnreg" in self._mixer.text(route.inputs["ptxas"]):
                yield CompiledVariant(
                    knob=knob, binary=Binary(result=untestable("its warps trade registers"))
                )
                continue
            variant = self._under(knob)
            if knob.is_unoptimised or self._is_other_code(variant):
                yield variant

    def _is_other_code(self, variant: CompiledVariant) -> bool:
        return variant.binary.result.passed and variant.binary.fingerprint != self._judge.bad.fingerprint

    def _without_passes(self) -> list[CompiledVariant]:
        """Where the code shows the symptom, a search finds one pass. Otherwise a GPU judges each."""
        listing = self._mixer.follow(self._all, knobs.pass_limit(-1)).ran.get("llvm-opt")
        passes = listing.llvm_passes if listing else []
        untimed = replace(self._judge, timings=[])
        if untimed.symptom:
            limit = first_showing(
                len(passes), lambda limit: untimed.likeness(self._under(knobs.pass_limit(limit))) == "bad"
            )
            found = self._under(knobs.without_pass(passes[limit - 1])) if limit else None
            if found and untimed.likeness(found) == "good":
                return [found]
        tried = (self._under(knobs.without_pass(name)) for name in dict.fromkeys(reversed(passes)))
        return [variant for variant in tried if self._is_other_code(variant)]

    def _pass_diff(self) -> PassDiff | None:
        """None where neither side reads the other's TTGIR: its spelling would then pass for a difference."""
        if "ttgir" not in self._all:
            return None
        good, bad = self._mixer.follow(()), self._mixer.follow(["ttgir"])
        if "lowering" not in good.inputs or "lowering" not in bad.inputs:
            return None
        if bad.ran["lowering"].result.outcome == "untestable":
            back = self._mixer.follow(self._all[self._all.index("lowering") :])
            if back.ran["lowering"].result.outcome == "untestable":
                return None
        ends = self._mixer.text(good.inputs["lowering"]), self._mixer.text(bad.inputs["lowering"])
        if not passes.differ(*ends):
            return None
        ttir = good.inputs["ttgir"]
        return passes.first_differing(
            passes.Trace(self._mixer.ttgir_passes("good", ttir), ends[0]),
            passes.Trace(self._mixer.ttgir_passes("bad", ttir), ends[1]),
        )

    def _bad_inputs(self) -> dict[Component, str]:
        kept = {}
        for component, blob in self._mixer.follow(self._all).inputs.items():
            kept[component] = save_blob(
                self._trials.run.blobs, zlib.compress(self._mixer.text(blob).encode())
            )
        return kept

    def _shared_llvm(self) -> str | None:
        python, builds = self._trials.env.python, self._trials.builds.values()
        if any(
            has_second_llvm(build, python, vendor_of(self._trials.spec.target).folder) for build in builds
        ):
            return None
        good, bad = (llvm_pin(build, python) for build in builds)
        return good if good == bad else None

    def _backend_diffs(self) -> dict[Component, str]:
        good, bad = self._mixer.compilers["good"].backend, self._mixer.compilers["bad"].backend
        return {component: backend_diff(component, good, bad) for component in self._all}
