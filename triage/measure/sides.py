"""What a study of GOOD and BAD does first and last: it records both, and times them with its variants."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from triage.builds.resolve import Revisions
from triage.errors import BadInput, TriageError
from triage.measure.environment import Environment
from triage.measure.method import replay_or_bundle, untimed
from triage.measure.recompile import SIDES, Trials, recording_of
from triage.measure.replay import new_plan, variant_launch
from triage.model.kernels import Blob, Check, Launch, Ptxas, Recording
from triage.model.results import Result
from triage.model.spec import ProbeSpec
from triage.model.studies import Side
from triage.model.timings import Comparison, VariantLaunch
from triage.model.variants import Build, Variant
from triage.process import in_parallel
from triage.runs import Run

_ROUNDS = 32  # ranking variants against each other takes more than clearing a threshold


class Taped(Protocol):
    """What a study keeps of its two recordings, so that it can be replayed."""

    @property
    def tapes(self) -> Mapping[Side, Blob]: ...
    @property
    def ptxas(self) -> Mapping[Side, Ptxas]: ...
    @property
    def checks(self) -> Mapping[Side, list[Check]]: ...


def check_sides(revisions: Revisions, names: tuple[str, str]) -> tuple[str, str]:
    """GOOD and BAD as reports spell them. Nothing is fetched or built."""
    good, bad = map(revisions.check, names)
    if good == bad:
        raise BadInput(f"{names[0]} and {names[1]} are one revision. Give a GOOD and a BAD that differ.")
    return good, bad


def record_sides(env: Environment, run: Run, spec: ProbeSpec, builds: Mapping[Side, Build]) -> Trials:
    """Each must reach a kernel, unless BAD stops at an API that it no longer has."""

    def record(side: Side) -> Recording:
        recording = recording_of(env, run, spec, Variant(name=side, build=builds[side]))
        results = [recording.result, *recording.result.tests.values()]
        lacks_an_api = side == "bad" and any(result.api for result in results)
        if not recording.launches and not lacks_an_api:
            raise TriageError(
                f"{spec.name} reaches no kernel under {builds[side].revision}: "
                f"{str(recording.result.signature).rstrip('.')}. There is no generated code to compare; "
                "`triage bisect` follows such a failure."
            )
        return recording

    recordings = dict(zip(SIDES, in_parallel(record, SIDES, env.jobs), strict=True))
    return Trials(env, run, spec, builds, recordings)


def replayable(taped: Taped, launches: Sequence[tuple[Side, Launch]]) -> list[VariantLaunch]:
    """Those of `launches` that can be replayed, each on the tape of its side."""
    variants = []
    for side, launch in launches:
        recording = Recording(
            result=Result(),
            tape=taped.tapes[side],
            checks=taped.checks.get(side, []),
            ptxas=taped.ptxas.get(side),
        )
        variant = variant_launch(recording, launch)
        if variant:
            variants.append(variant)
    return variants


def time_or_bundle(
    env: Environment, run: Run, spec: ProbeSpec, comparisons: Iterable[Comparison], bundle: Path | None
) -> None:
    """Time those of `comparisons` that the run lacks, here or through a bundle."""
    plan = new_plan(env, spec.target, untimed(run, comparisons))
    replay_or_bundle(env, run, spec, replace(plan, min_rounds=_ROUNDS), bundle)
