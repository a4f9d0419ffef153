"""Builds a commit and probes it."""

from triage.analysis.commits.labels import progress_label
from triage.analysis.commits.wheels import wheel_of
from triage.analysis.live import with_live
from triage.analysis.table import overall
from triage.builds.source.builder import SourceBuilder, Unbuildable
from triage.builds.source.stored import CommitBuild
from triage.commands.bisect.commits.published import PublishedEnds
from triage.errors import TriageError
from triage.history.repository import Repository
from triage.measure import observe, timing
from triage.measure.environment import Environment
from triage.measure.journal import Journal
from triage.model.commits import Span, Tested
from triage.model.observations import Observation
from triage.model.results import Result
from triage.model.variants import Build, Variant


class Tester:
    def __init__(
        self,
        env: Environment,
        journal: Journal,
        repository: Repository,
        builder: SourceBuilder,
        *,
        retry: bool,
    ) -> None:
        """With `retry`, commits that failed to build in other runs are tried again. The ends always are."""
        self._retry = retry
        self._env, self._journal, self._repository, self._builder = env, journal, repository, builder
        self._published = PublishedEnds(
            env, journal, repository, stand_ins=builder.recipe.table.builders == 1
        )

    def test(self, commit: str, *, confirming: bool = False, ahead_of: int | None = None) -> None:
        journal, builds_before = self._journal, self._builder.builds
        title = self._title(commit)
        if self._test_by_release(Tested(commit=commit, title=title)):
            return
        try:
            exact, retry = confirming or journal.doubt is not None, self._retry or commit in journal.ends
            made = self._builder.make(commit, exact=exact, may_reuse=True, retry=retry)
        except Unbuildable as error:
            failure = {
                "error": str(error),
                "lasting": error.lasting and commit not in journal.ends,
                "log": error.log and str(error.log),
            }
            earlier = Tested(commit=commit, title=title)
            if confirming and journal.tested[commit].origin == "prebuilt":  # that wheel is the commit's own
                earlier = journal.tested[commit]
            journal.add_tested(earlier.model_copy(update=failure | {"confirming": confirming}))
            self._env.progress.note(f"{commit[:10]}: {error}")
            return
        cost_a_build = self._builder.builds > builds_before
        tested = Tested(
            commit=commit, title=title, confirming=confirming, ahead_of=ahead_of if cost_a_build else None
        )
        result = self._probe(_with_build(tested, made), made.build)
        self._env.progress.note(f"{commit[:10]}: {self._shown(commit, result)}")

    def _title(self, commit: str) -> str:
        for trial in self._journal.trials:
            if trial.made == commit:
                return trial.title
        return self._repository.commits([commit], files=False)[0].title

    def _shown(self, commit: str, result: Result) -> str:
        return progress_label(self._journal, commit) if result.passed else result.shown

    def _test_by_release(self, tested: Tested) -> bool:
        """An end is first tried as a published wheel, unless it has a wheel of its own."""
        journal, commit = self._journal, tested.commit
        if commit not in journal.ends or commit in journal.tested or journal.doubt:
            return False
        if not self._builder.recipe.table.reuse_native or self._builder.at_hand([commit]):
            return False
        published = self._published.find(commit)
        if not published:
            return False
        build = published.build
        facts = {"origin": published.origin, "release": build.revision, "build": build.key}
        result = self._probe(tested.model_copy(update=facts), build)
        shown = self._shown(commit, result)
        self._env.progress.note(f"{commit[:10]}, by the published {build.revision}: {shown}")
        return True

    def try_wheels(self, span: Span, *, is_wanted: bool) -> None:
        """Probe the ready-made wheel of each end that was built here. Earlier probes go in any case."""
        journal = self._journal
        for commit in (span.start, span.end):
            name = wheel_of(commit)
            if journal.observed.pop(name, None):
                journal.run.remove(observe.KIND, name)
            build = self._ready_made(commit) if is_wanted else None
            if build:
                journal.observed[name] = self._observe(Variant(name=name, build=build))

    def _ready_made(self, commit: str) -> Build | None:
        if self._journal.tested[commit].origin not in ("source", "reused"):
            return None
        return self._builder.prebuilt(commit) or self._published.own(commit)

    def refresh(self) -> None:
        """Probe each commit again, since what the subject reads may have changed. It builds nothing."""
        journal = self._journal
        for tested in list(journal.tested.values()):
            if not tested.origin:
                continue
            is_borrowed = tested.release or tested.origin == "reused"
            if is_borrowed and not self._builder.recipe.table.reuse_native:  # it may have been set since
                journal.forget(tested.commit)
            elif tested.release:
                self._refresh_release(tested, tested.release)
            elif made := self._builder.find(tested.commit, tested.native):
                self._probe(_with_build(tested, made), made.build)
            else:
                journal.forget(tested.commit)
        journal.reload_results()

    def _refresh_release(self, tested: Tested, release: str) -> None:
        try:
            build = self._published.get(release)
        except TriageError:
            self._journal.forget(tested.commit)
            return
        self._probe(tested, build)

    def repeat(self, commit: str, runs: int) -> None:
        """Run the script until it has run `runs` times under this commit."""
        self._run_until(self._journal.tested[commit], self.variant_of(commit), runs)

    def variant_of(self, commit: str) -> Variant:
        """With the build that the commit's observations were made with."""
        tested = self._journal.tested[commit]
        if tested.release:
            return Variant(name=commit, build=self._published.get(tested.release))
        made = self._builder.find(commit, tested.native)
        made = made or self._builder.make(commit, exact=tested.origin == "source", may_reuse=True)
        return Variant(name=commit, build=made.build)

    def _observe(self, variant: Variant) -> Observation:
        journal = self._journal
        return observe.observe(self._env, journal.run, journal.spec, variant, journal.request.metric)

    def _probe(self, tested: Tested, build: Build) -> Result:
        env, journal, spec = self._env, self._journal, self._journal.spec
        variant = Variant(name=tested.commit, build=build)
        observed = self._observe(variant)
        # Where a recording does not do, only running the kernel shows its cases.
        if (
            spec.subject
            and timing.run_live_where_needed(env, journal.run, spec, [observed], lambda _: variant) != []
        ):
            journal.reload_results()
        journal.add_tested(tested, observed)
        if observed.runs and not journal.request.metric:
            self._run_until(tested, variant, spec.repeat)  # the search counts how often it fails
        return overall(spec, with_live(spec, observed, journal.results))

    def _run_until(self, tested: Tested, variant: Variant, runs: int) -> None:
        env, journal = self._env, self._journal
        observed = journal.observed[tested.commit]
        while len(observed.runs) < runs:
            env.progress.status(f"Running under {tested.commit[:10]} ({len(observed.runs) + 1} of {runs})")
            observed = observe.run_once_more(
                env, journal.run, journal.spec, variant, observed, journal.request.metric
            )
            journal.add_tested(tested, observed)


def _with_build(tested: Tested, made: CommitBuild) -> Tested:
    facts = {
        "origin": made.origin,
        "build": made.build.key,
        "native": made.native,
        "patches": list(made.patches),
        "cpu_seconds": made.cpu_seconds,
    }
    return tested.model_copy(update=facts)
