"""Tries programs under both revisions, several at a time."""

import contextlib
import copy
import itertools
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, replace
from pathlib import Path

from triage.analysis.cause.judging import Judge
from triage.analysis.changes import failure_kind
from triage.analysis.reduction.search import Program, Reduced
from triage.analysis.reduction.symptoms import Seen, seen_by
from triage.analysis.table import group_timings
from triage.errors import BadInput
from triage.measure import codegen
from triage.measure.environment import Environment
from triage.measure.recompile import SIDES
from triage.measure.replay import comparison_of, new_plan, time_here, variant_launch
from triage.measure.subjects import find_subject
from triage.measure.unoptimised import with_unoptimised
from triage.model.kernels import Recording
from triage.model.results import untestable
from triage.model.spec import ProbeSpec
from triage.model.studies import Side, Study
from triage.model.timings import Timing
from triage.model.variants import Build, Variant
from triage.progress import Silent
from triage.runs import Run

_PATIENCE = 10  # a step of a trial may take so many times as long as the whole first trial
_LEAST_TIMEOUT = 20


@dataclass(frozen=True)
class Tried:
    seen: Seen | None
    outputs: Sequence[str] = ()  # the parameters that the kernel writes


class Tester:
    """`target` is what the start shows. Until the start has been tried, it is what the subject showed."""

    def __init__(
        self,
        env: Environment,
        run: Run,
        spec: ProbeSpec,
        builds: Mapping[Side, Build],
        target: Seen,
    ) -> None:
        self.patient_env = env  # with the whole of --timeout
        self.env = copy.copy(env)
        self.env.progress = Silent()
        self.spec = spec
        self.builds = builds
        self.target = target
        self.count = 0
        self.kept: dict[str, Tried] = {}  # by the text of each program that showed the symptom
        self.on_trial: Callable[[], None] = lambda: None
        self._run = run

    def begin(self, start: Program, suffix: str) -> bool:
        """Whether the start shows the subject's symptom. Its own failure and slowdown count from then on."""
        self._suffix = suffix
        began = time.monotonic()
        tried = self._try(start, lambda _: True)
        if not tried.seen or tried.seen.symptom != self.target.symptom:
            return False
        self.target = tried.seen
        self.kept[start.text] = tried
        limit = max(_LEAST_TIMEOUT, _PATIENCE * (time.monotonic() - began))
        self.env.settings = self.env.settings.model_copy(update={"timeout": min(limit, self.spec.timeout)})
        return True

    def until_one_shows(
        self, programs: Iterator[Reduced], is_safe: Callable[[Reduced], bool]
    ) -> list[Reduced]:
        """A `search.Test`. After a success it starts no more, and waits for those under way."""
        shown: list[Reduced] = []
        running: dict[futures.Future[Tried], Reduced] = {}
        with futures.ThreadPoolExecutor(self.env.jobs) as pool:
            try:
                while True:
                    for program in itertools.islice(programs, 0 if shown else self.env.jobs - len(running)):
                        running[pool.submit(self._try, program, is_safe)] = program
                    if not running:
                        return shown
                    for done in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                        program = running.pop(done)
                        if self._note(program, done.result()):
                            shown.append(program)
            except BaseException:
                self.env.servers.stop()
                raise

    def shows(self, program: Program) -> bool:
        """Of a file as it is written, which is no candidate."""
        return self.target.is_kept_by(self._try(program, lambda _: True).seen)

    def _note(self, program: Program, tried: Tried) -> bool:
        self.count += 1
        self.on_trial()
        if not self.target.is_kept_by(tried.seen):
            return False
        self.kept[program.text] = tried
        return True

    @contextlib.contextmanager
    def file_of(self, program: Program) -> Iterator[Path]:
        """In a folder of its own, so that it can lean on nothing."""
        with self.env.cache.scratch() as folder:
            path = folder / f"reduced{self._suffix}"
            path.write_text(program.text, encoding="utf-8")
            yield path

    def _try(self, program: Reduced, is_safe: Callable[[Reduced], bool]) -> Tried:
        """The cheapest reason to reject it comes first. What is not safe never reaches the GPU."""
        with self.file_of(program) as path, self._throwaway_run() as run:
            bad = self._record(run, path, "bad")
            if not bad.launches or not self._compiles_alike(bad):
                return Tried(None)
            recordings: dict[Side, Recording] = {"good": self._record(run, path, "good"), "bad": bad}
            if not recordings["good"].launches:
                return Tried(None)
            study = Study(case=bad.launches[0].case, good=recordings["good"].launches[0], bad=bad.launches[0])
            judge = Judge(study, [], self.spec.threshold)
            needs_gpu = self.target.symptom in ("outputs", "slower")
            if not (judge.differences.untimed if needs_gpu else judge.symptom) or not is_safe(program):
                return Tried(None)
            if needs_gpu:
                timings = replayed(
                    self.env, run, self.spec, recordings, [study], self.target.symptom == "slower"
                )
                judge = replace(judge, timings=timings.get(study.case, []))
        written = [each.tensor for each in judge.good.parameters if each.tensor and each.writes]
        return Tried(seen_by(judge), written)

    def _compiles_alike(self, bad: Recording) -> bool:
        result = bad.launches[0].result
        return (
            failure_kind(result) == self.target.failure if self.target.symptom == "fails" else result.passed
        )

    def variant(self, side: Side) -> Variant:
        return Variant(name=side, build=self.builds[side])

    def _record(self, run: Run, path: Path, side: Side) -> Recording:
        try:
            subject = find_subject(str(path))
        except BadInput as error:  # an edit has spoilt it
            return Recording(result=untestable(error))
        target = codegen.target_for(self.env, self.spec)
        with self.env.cache.scratch() as compiles:
            variant = self.variant(side)
            return codegen.record(
                self.env, run, variant, subject, target, own_targets=True, compiles=compiles
            )

    @contextlib.contextmanager
    def _throwaway_run(self) -> Iterator[Run]:
        """Nobody needs the binaries and timings of hundreds of trials."""
        with self.env.cache.scratch() as folder:
            shutil.copyfile(self._run.folder / "run.json", folder / "run.json")
            yield Run(folder)


def replayed(
    env: Environment,
    run: Run,
    spec: ProbeSpec,
    recordings: Mapping[Side, Recording],
    studies: Sequence[Study],
    needs_speed: bool = True,
) -> dict[str, list[Timing]]:
    """By case: the outputs and times of those whose code differs, from this machine's GPU."""
    comparisons = []
    for study in studies:
        good, bad = (variant_launch(recordings[side], getattr(study, side)) for side in SIDES)
        if good and bad and good.id != bad.id:
            comparisons.append(
                comparison_of(study.case, [good, bad], [(good.id, bad.id)] if needs_speed else [])
            )
    if not comparisons:
        return {}
    plan = with_unoptimised(env, run, new_plan(env, spec.target, comparisons))
    return group_timings([time_here(env, run, plan)])
