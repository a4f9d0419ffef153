"""Which components to mix, and the smallest set of BAD's that shows the symptom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from triage.analysis.cause.judging import Judge
from triage.model.components import PIPELINE, Component
from triage.model.studies import CompiledVariant, StageDiff

_NOT_RUN = "the mixes of the two compilers have not run on a GPU yet"


@dataclass(frozen=True)
class Blame:
    """Where the symptom comes from. It has no components when the evidence is short."""

    components: list[Component] = field(default_factory=list)
    compiler_pass: str | None = None
    is_span: bool = False  # a part of them could be tried neither alone nor in a mix that is like GOOD
    also: list[list[Component]] = field(default_factory=list)  # other sets, as small, that show it too
    trigger: list[Component] = field(default_factory=list)  # whose change leads ptxas into its fault
    doubt: str | None = None  # why it has no components


def differing(stage_diff: StageDiff | None) -> list[Component]:
    """All from the first whose output differs. LLVM IR is kept only after both lowering and optimiser."""
    same = stage_diff.same if stage_diff else []
    if any(stage not in ("ttir", "ttgir") for stage in same) or "ttgir" in same:
        return list(PIPELINE[PIPELINE.index("lowering") :])
    return list(PIPELINE[1:] if "ttir" in same else PIPELINE)


def sets_to_try(components: Sequence[Component]) -> Iterator[list[Component]]:
    """The smallest first: singles, pairs, runs of neighbours, and all but one."""
    for size in range(1, len(components)):
        for chosen in combinations(components, size):
            is_run = components.index(chosen[-1]) - components.index(chosen[0]) == size - 1
            if size <= 2 or is_run or size == len(components) - 1:
                yield list(chosen)


def blame(judge: Judge) -> Blame:
    if judge.api_fault:
        return Blame(["api"])
    crossing = judge.study.crossing
    if not judge.symptom or not crossing:
        return Blame(compiler_pass=judge.dying_pass)
    if judge.symptom in ("outputs", "slower") and not judge.compares_telling_config:
        return Blame(doubt="another autotune config shows it than the one that was taken apart")
    trip = judge.untrue_round_trip
    if trip and not judge.awaits_gpu(trip):
        return Blame(doubt=f"run one by one, {trip.side.upper()}'s components do not give code like its own")
    if trip:
        return Blame(doubt=_NOT_RUN)
    if crossing.obstacle:
        found = Blame(doubt=crossing.obstacle)
    else:
        found = _smallest(judge, crossing.components, crossing.mixes)
    if judge.symptom == "outputs" and "ptx" in judge.bad.stages:
        found = _of_wrong_outputs(judge, found)
    return replace(found, compiler_pass=_pass_of(judge, found))


def _pass_of(judge: Judge, found: Blame) -> str | None:
    """The one that dies; else LLVM's without which it goes; else the first that differs in TTGIR."""
    if judge.dying_pass:
        return judge.dying_pass
    if "llvm-opt" in found.components and llvm_pass(judge):
        return llvm_pass(judge)
    if "ttgir" in found.components and not found.is_span and judge.pass_diff:
        return judge.pass_diff.name
    return None


def _smallest(judge: Judge, components: list[Component], mixes: Sequence[CompiledVariant]) -> Blame:
    """A mix that does not compile or run leaves the wider span. One that awaits the GPU leaves no answer."""
    showing = [mix.from_bad for mix in mixes if judge.likeness(mix) == "bad"] or [components]
    size = min(map(len, showing))
    first, *also = [each for each in showing if len(each) == size]
    if any(len(mix.from_bad) <= size and judge.awaits_gpu(mix) for mix in mixes):
        return Blame(doubt=_NOT_RUN)
    parts = [mix for mix in mixes if set(mix.from_bad) < set(first)]
    cleared = [set(mix.from_bad) for mix in mixes if judge.likeness(mix) == "good"]
    untested = [set(mix.from_bad) for mix in parts if judge.likeness(mix) is None]
    is_span = any(not any(part <= wider for wider in cleared) for part in untested)
    if len(first) == len(components) > 1 and all(judge.likeness(mix) is None for mix in parts):
        return Blame(doubt="no IR of one revision is taken by the other")
    return Blame(_with_frontend(first), is_span=is_span, also=[_with_frontend(each) for each in also])


def _with_frontend(components: list[Component]) -> list[Component]:
    return ["frontend", *components] if "ttir" in components else components


def _of_wrong_outputs(judge: Judge, found: Blame) -> Blame:
    """PTX that is right when ptxas does not optimise it is right, whichever component changed it."""
    unoptimised = judge.unoptimised("ptxas")
    if not unoptimised or judge.awaits_gpu(unoptimised):
        return Blame(doubt="its PTX has not run with ptxas's optimiser off yet")
    if judge.likeness(unoptimised) != "good":
        return found
    return Blame(["ptxas"], trigger=[each for each in found.components if each != "ptxas"])


def llvm_pass(judge: Judge) -> str | None:
    """The one pass without which BAD is like GOOD. Among several, the first that was tried."""
    for variant in judge.study.variants:
        if variant.knob and variant.knob.turns_off and judge.likeness(variant) == "good":
            return variant.knob.turns_off
    return None
