"""The loop of a search over commits: read the search state, do what it lacks, and again."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from triage.analysis.codegen import suspect_launch
from triage.analysis.commits.log import merge_key, span_key
from triage.analysis.commits.signals import Outcomes, Resources, Times
from triage.analysis.commits.state import SearchState, Stretch, search_state
from triage.analysis.search.brackets import Bracket
from triage.analysis.search.choice import CostModel, choose, is_exhausted
from triage.analysis.search.suspects import MOVES, next_trial, steered
from triage.builds.source.builder import SourceBuilder
from triage.commands.bisect.commits import timing
from triage.commands.bisect.commits.commit_info import read_commit_info
from triage.commands.bisect.commits.prior import RankingPrior
from triage.commands.bisect.commits.routes import route_between, routes_into_merge
from triage.commands.bisect.commits.tester import Tester
from triage.commands.bisect.commits.trials import TrialMaker
from triage.commands.bisect.options import SearchOptions
from triage.errors import TriageError
from triage.history.repository import Repository
from triage.measure.bundles import BUNDLE_NAME, write_bundle
from triage.measure.environment import Environment
from triage.measure.journal import Journal
from triage.measure.method import replays_here
from triage.measure.replay import time_here
from triage.model.commits import Route, Span
from triage.process import in_parallel
from triage.runs import Run
from triage.wording import counted, duration

_MOST_TRIES = 3  # of one timing job


class CommitSearch:
    def __init__(
        self,
        env: Environment,
        run: Run,
        repository: Repository,
        builder: SourceBuilder,
        search_options: SearchOptions,
    ) -> None:
        self._env, self._repository, self._builder, self._options = env, repository, builder, search_options
        self._journal = Journal(run)
        self._tester = Tester(env, self._journal, repository, builder, retry=search_options.retry_builds)
        self._builders = builder.recipe.table.builders
        self._prior = RankingPrior(env, self._journal, repository, self._tester.variant_of)
        self._trials = TrialMaker(env, self._journal, repository, builder)
        self._jobs: Counter[str] = Counter()

    def run(self) -> None:
        """Go on until the search is done, or waits for a GPU that is elsewhere."""
        journal = self._journal
        journal.forget_transient_failures()
        for span in journal.request.spans:
            if (key := span_key(span.start, span.end)) not in journal.routes:
                route = route_between(self._repository, span.start, span.end, journal.spec.target)
                journal.add_routes(key, [route])
        with contextlib.closing(self._trials):
            self._trials.restore()
            self._tester.refresh()
            while self._advance(state := search_state(journal)):
                pass
        for span in journal.request.spans:
            self._tester.try_wheels(span, is_wanted=_shows_no_change(state, span))
        read_commit_info(journal, self._repository, self._env.cache, state)
        if state.untimed:
            journal.add_bundle()
            write_bundle(journal.run, timing.gpu_job(self._env, journal, state.untimed), self._options.bundle)
        else:
            (journal.run.folder / BUNDLE_NAME).unlink(missing_ok=True)

    def _advance(self, state: SearchState) -> bool:
        journal = self._journal
        if state.untested:
            self._test([*state.untested, *self._for_spare_builders(state)][: self._builders])
        elif state.unrouted:
            parent, merge, forward = state.unrouted[0]
            self._env.progress.note(f"{merge[:10]} is a merge; going on into what it merged")
            routes = routes_into_merge(self._repository, parent, merge, forward, journal.spec.target)
            journal.add_routes(merge_key(parent, merge, forward), routes)
        elif state.reruns:
            self._tester.repeat(*next(iter(state.reruns.items())))
        elif state.untimed and journal.request.metric:
            timing.sample_script(self._env, journal, self._tester, state.untimed)
        elif live := timing.live_stretches(journal, state.untimed):
            self._count_try(repr([(each.signal.case, each.ends) for each in live]))
            timing.time_live(self._env, journal, self._tester, live)
        elif state.untimed and replays_here(self._env, journal.spec):
            self._time_here(state)
        elif state.open:
            stretch = state.open[0]
            if self._needs_a_trip(stretch) or not self._try_suspect(stretch):
                self._narrow(stretch)
        elif state.inexact:
            self._confirm(state)
        elif self._options.build_ahead and state.guide.has_work:
            return self._advance(state.guide)
        elif state.guide.found:  # to guess at other changes would cost more builds than finding this one did
            return False
        else:
            return self._build_ahead(state.untimed)
        return True

    def _test(self, commits: Iterable[str], *, confirming: bool = False, ahead_of: int | None = None) -> None:
        def test(commit: str) -> None:
            self._tester.test(commit, confirming=confirming, ahead_of=ahead_of)

        in_parallel(test, dict.fromkeys(commits), self._builders)

    def _for_spare_builders(self, state: SearchState) -> list[str]:
        """While the ends are built, builders with nothing to do start on the range."""
        spare, span = self._builders - len(state.untested), self._journal.request.spans[0]
        if spare < 1 or not state.untested.keys() >= {span.start, span.end}:
            return []
        route = self._journal.routes[span_key(span.start, span.end)][0]
        chosen = choose(_cost_model(route, {}, exact=False), Bracket(0, route.last), count=spare)
        return [route.shas[at] for at in chosen]

    def _try_suspect(self, stretch: Stretch) -> bool:
        """Revert or apply the best suspect, if that should cost less than a test within the stretch."""
        journal, (low, high) = self._journal, stretch.bracket
        if self._builders > 1:
            return False
        if any(
            low < at < high and stretch.route.shas[at] not in journal.tested for at in self._built(stretch)
        ):
            return False
        bases = {"apply": journal.tested[stretch.ends[0]], "revert": journal.tested[stretch.ends[1]]}
        moves = [move for move in MOVES if bases[move].origin in ("source", "reused")]
        chosen = next_trial(self._cost_model(stretch), stretch.bracket, stretch.tried, moves)
        if not chosen:
            return False
        position, move = chosen
        step = stretch.route.steps[position - 1]
        if step.is_merge or step.moves_pin or step.twin or step.commit != stretch.route.shas[position]:
            return False
        if move == "apply" and _rests_on_what_is_undone(stretch, position):
            return False
        self._trials.make(move, step.commit, *stretch.ends)
        return True

    def _needs_a_trip(self, stretch: Stretch) -> bool:
        """Whether each test waits for a GPU that is elsewhere."""
        signal, spec = stretch.signal, self._journal.spec
        on_gpu = isinstance(signal, Times) or (isinstance(signal, Outcomes) and signal.awaited is not None)
        return on_gpu and bool(spec.subject) and not spec.environment.gpu

    def _narrow(self, stretch: Stretch, ahead_of: int | None = None) -> None:
        chosen = self._choose(stretch)
        self._env.progress.note(self._outlook(stretch, self._cost_model(stretch)))
        self._test((stretch.route.shas[at] for at in chosen), ahead_of=ahead_of)

    def _choose(self, stretch: Stretch) -> list[int]:
        route, (low, high) = stretch.route, stretch.bracket
        tested = {at for at, sha in enumerate(route.shas) if sha in self._journal.tested}
        unbuilt = [at for at in (low, high) if self._journal.tested[route.shas[at]].release]
        built = self._built(stretch)
        chosen = choose(self._cost_model(stretch), stretch.bracket, tested, built, self._builders, unbuilt)
        if route.turn and low < route.turn < high and route.turn not in tested:
            return [route.turn, *(at for at in chosen if at != route.turn)][: self._builders]
        return chosen

    def _built(self, stretch: Stretch) -> set[int]:
        shas, (low, high) = stretch.route.shas, stretch.bracket
        built = self._builder.at_hand(shas[low : high + 1])
        built |= {sha for sha, tested in self._journal.tested.items() if tested.origin and not tested.release}
        return {at for at, sha in enumerate(shas) if sha in built}

    def _is_free(self, stretch: Stretch) -> bool:
        """Whether narrowing it takes no build."""
        cost_model, built = self._cost_model(stretch), self._built(stretch)
        return all(any(cost_model.jump(other, at) == 0 for other in built) for at in self._choose(stretch))

    def _outlook(self, stretch: Stretch, cost_model: CostModel) -> str:
        low, high = stretch.bracket
        expected = cost_model.tests_left(stretch.bracket)
        tests = math.ceil(expected)
        cost = cost_model.cost_left(stretch.bracket) * expected / math.log2(high - low)
        seconds = self._builder.cold_seconds() * cost / math.log2(self._builders + 1)
        building = f" and {duration(seconds)} of building" if seconds >= 1 else ""
        ends = "..".join(sha[:10] for sha in stretch.ends)
        return f"{high - low} commits left in {ends}: about {counted(tests, 'more test')}{building}"

    def _confirm(self, state: SearchState) -> None:
        journal = self._journal
        overturned = [sha for sha, t in journal.tested.items() if t.confirming and sha not in state.bounds]
        if overturned and not journal.doubt:
            self._env.progress.note("Reused builds have misled the search, so each commit is now built")
            journal.raise_doubt(overturned[0])
        else:
            self._test(list(state.inexact)[: self._builders], confirming=True)

    def _time_here(self, state: SearchState) -> None:
        job = timing.gpu_job(self._env, self._journal, state.untimed)
        self._count_try(repr(job))
        time_here(self._env, self._journal.run, job)
        self._journal.reload_results()

    def _count_try(self, job: str) -> None:
        self._jobs[job] += 1
        if self._jobs[job] > _MOST_TRIES:
            raise TriageError("The GPU gave no timing. Run `triage doctor`, then the same command to go on.")

    def _build_ahead(self, untimed: list[Stretch]) -> bool:
        """Find where the machine code changes before it is timed, so that one trip to a GPU settles more."""
        journal, awaited = self._journal, len(self._journal.results)
        narrowest = [each for each in untimed if not _has_tested_inside(each, journal)]
        is_guess = len({each.ends for each in narrowest}) > 1  # with one gap, the change can be nowhere else
        gaps: dict[tuple[str, str], Stretch] = {}
        for each in sorted(narrowest, key=_suspected_factor, reverse=True):
            if not each.proof:
                gaps.setdefault(each.ends, each)
        roomy = [each for each in gaps.values() if not is_exhausted(each.bracket, each.unusable)]
        guesses = sum(tested.ahead_of == awaited for tested in journal.tested.values())
        may_build = (guesses if is_guess else 0) < self._options.build_ahead
        if not may_build:
            roomy = list(filter(self._is_free, roomy))
        if not roomy:
            return False
        likeliest = max(roomy, key=lambda each: self._cost_model(_whole(each)).mass(each.bracket))
        if not (may_build and _guide(likeliest) and self._try_suspect(likeliest)):
            self._narrow(likeliest, awaited if is_guess else None)
        return True

    def _cost_model(self, stretch: Stretch) -> CostModel:
        exact = bool(self._journal.doubt) or not self._builder.recipe.table.reuse_native
        plain = _cost_model(stretch.route, {}, exact=exact)
        factors = self._prior.factors(stretch, plain.cost_left(stretch.bracket))
        return steered(_cost_model(stretch.route, factors, exact=exact), stretch.bracket, stretch.tried)


def _shows_no_change(state: SearchState, span: Span) -> bool:
    readings = {ends for each, _, ends in state.ends if each is span}
    return bool(readings) and readings.isdisjoint(("differ", "unmeasured", "unclear"))


def _cost_model(route: Route, factors: Mapping[str, float], *, exact: bool) -> CostModel:
    weights = [step.weight * factors.get(step.commit, 1) for step in route.steps]
    return CostModel([0, *weights], [0, *(max(step.rebuild, 0.001 * exact) for step in route.steps)])


def _rests_on_what_is_undone(stretch: Stretch, position: int) -> bool:
    """Whether the suspect follows a commit that is reverted after it.

    Both ends lack that commit. So both trials would confirm a suspect that is harmless until the revert.
    """
    earlier = stretch.route.steps[stretch.bracket.low : position - 1]
    return any(step.twin and step.twin > position for step in earlier)


def _guide(stretch: Stretch) -> Resources | None:
    return stretch.signal.guide if isinstance(stretch.signal, Times) else None


def _suspected_factor(stretch: Stretch) -> float:
    """Of the cases whose code changes in one stretch, the one that seems to change most is followed first."""
    guide = _guide(stretch)
    if not guide:
        return 0
    suspicion = suspect_launch(*(guide.launches[sha] for sha in stretch.ends))
    if not suspicion or (suspicion.kind == "regression") != guide.rising:
        return 0
    return suspicion.factor


def _whole(stretch: Stretch) -> Stretch:
    return replace(stretch, bracket=Bracket(0, stretch.route.last))


def _has_tested_inside(stretch: Stretch, journal: Journal) -> bool:
    inside = range(stretch.bracket.low + 1, stretch.bracket.high)
    return any(stretch.route.shas[at] in journal.tested and at not in stretch.unusable for at in inside)
