"""The loop of a search inside LLVM: read a case's state, do what it lacks, and again."""

from collections.abc import Sequence
from pathlib import Path

from triage.analysis.cause.judging import Judge, badness
from triage.analysis.llvm.state import State, differing_gaps, is_undecided, read_state, tested
from triage.analysis.search.brackets import Bracket
from triage.commands.bisect.llvm.sources import Binaries, Commits
from triage.commands.bisect.llvm.timing import comparisons_of
from triage.measure.llvm import Swapper, open_swapper
from triage.measure.method import choose_method, untimed
from triage.measure.recompile import Trials
from triage.measure.replay import timings_by_case
from triage.measure.sides import time_or_bundle
from triage.model.llvm import KIND, Attempt, LlvmLog, Setup, Trail
from triage.wording import counted

MAX_UNSUSPECTED_CASES = 3


class LlvmSearcher:
    def __init__(self, trials: Trials, log: LlvmLog, source: Binaries | Commits, build_ahead: int) -> None:
        """`build_ahead` builds may be wasted to save a trip to a GPU."""
        self._trials = trials
        self._log = log
        self._source = source
        self._build_ahead = build_ahead
        self._replays = choose_method(trials.env, trials.spec) == "replay"

    def run(self, bundle: Path | None, *, are_named: bool) -> None:
        """Go on until each case is done, or waits for a GPU that is elsewhere."""
        self._save()
        for case in self._chosen(are_named):
            with open_swapper(self._trials, self._trail(case).study) as swapper:
                while self._advance(case, swapper):
                    pass
        self._time_or_bundle(bundle)

    def _chosen(self, are_named: bool) -> list[str]:
        """Code shows no wrong output, and not every slowdown. With no suspect, the largest are tried."""
        judges = sorted(map(self._judge, self._log.trails), key=badness)
        regressed = [each for each in judges if each.symptom and not each.api_fault]
        undecided = [each for each in judges if is_undecided(each)]
        chosen = regressed + undecided if are_named else regressed or undecided[:MAX_UNSUSPECTED_CASES]
        return [each.study.case for each in chosen]

    def _advance(self, case: str, swapper: Swapper) -> bool:
        trail = self._trail(case)
        state = read_state(self._judge(trail), trail, self._log.row)
        if state.untried:
            assert state.setup
            self._try(case, swapper, state.setup, state.untried)
        elif state.awaits_gpu and self._replays:
            return self._time_here()
        elif brackets := state.open or self._worth_a_guess(trail, state):
            self._narrow(trail, swapper, state, brackets)
        else:
            return False
        return True

    def _worth_a_guess(self, trail: Trail, state: State) -> list[Bracket]:
        if not state.untimed or len(state.awaiting) > self._build_ahead:
            return []
        return differing_gaps(trail, self._log.row, state)

    def _narrow(self, trail: Trail, swapper: Swapper, state: State, brackets: list[Bracket]) -> None:
        assert isinstance(self._source, Commits) and state.setup
        left = sum(high - low for low, high in brackets)
        self._trials.env.progress.note(f"{counted(left, 'commit')} of LLVM left for {trail.study.case}")
        chosen = self._source.choose(brackets, tested(trail, self._log.row, state.setup).keys())
        self._try(trail.study.case, swapper, state.setup, chosen)

    def _try(self, case: str, swapper: Swapper, setup: Setup, names: Sequence[str | None]) -> None:
        progress = self._trials.env.progress
        if None in names:
            progress.status(f"Exchanging the two Tritons' own LLVMs for {case}")
            self._add(case, swapper.compile(setup, None))
        for llvm in self._source.get([name for name in names if name]):
            progress.status(f"Compiling {case} with {llvm.name}")
            self._log.llvms[llvm.name] = llvm
            self._add(case, swapper.compile(setup, llvm))

    def _time_here(self) -> bool:
        """Whether that told anything new."""
        before = self._count_untimed()
        self._time_or_bundle(None)
        return self._count_untimed() < before

    def _time_or_bundle(self, bundle: Path | None) -> None:
        trials = self._trials
        time_or_bundle(trials.env, trials.run, trials.spec, comparisons_of(self._log), bundle)

    def _count_untimed(self) -> int:
        return len(untimed(self._trials.run, comparisons_of(self._log)))

    def _add(self, case: str, attempt: Attempt) -> None:
        self._trail(case).attempts.append(attempt)
        self._save()

    def _save(self) -> None:
        self._trials.run.save(KIND, "", self._log)

    def _trail(self, case: str) -> Trail:
        return next(each for each in self._log.trails if each.study.case == case)

    def _judge(self, trail: Trail) -> Judge:
        timings = timings_by_case(self._trials.run).get(trail.study.case, [])
        return Judge(trail.study, timings, self._trials.spec.threshold)
