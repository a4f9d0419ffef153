"""Builds a commit and probes it."""

import contextlib

from triage.bisect.commits.journal import Journal
from triage.bisect.commits.metrics import run_for_number
from triage.bisect.commits.records import Tested
from triage.builds.build import Build
from triage.builds.source.builder import SourceBuilder, Unbuildable
from triage.builds.source.stored import Made
from triage.history.repository import Repository
from triage.probes.lab import Lab
from triage.probes.records import Result
from triage.probes.script import run_script
from triage.scan import live, observe
from triage.scan.table import overall


class Bench:
    def __init__(
        self, lab: Lab, journal: Journal, repository: Repository, builder: SourceBuilder, *, retry: bool
    ) -> None:
        """With `retry`, commits that failed to build in other runs are tried again. The ends always are."""
        self._retry = retry
        self._lab, self._journal, self._repository, self._builder = lab, journal, repository, builder

    def test(self, commit: str, *, confirming: bool = False, ahead_of: int | None = None) -> None:
        journal, builds_before = self._journal, self._builder.builds
        title = self._repository.commits([commit], files=False)[0].title
        try:
            exact, retry = confirming or journal.doubt is not None, self._retry or commit in journal.ends
            made = self._builder.make(commit, exact=exact, retry=retry)
        except Unbuildable as error:
            failure = {
                "error": str(error),
                "lasting": error.lasting and commit not in journal.ends,
                "log": error.log and str(error.log),
            }
            earlier = journal.tested[commit] if confirming else Tested(commit=commit, title=title)
            journal.add_tested(earlier.model_copy(update=failure | {"confirming": confirming}))
            self._lab.progress.note(f"{commit[:10]}: {error}")
            return
        cost_a_build = self._builder.builds > builds_before
        tested = Tested(
            commit=commit, title=title, confirming=confirming, ahead_of=ahead_of if cost_a_build else None
        )
        result = self._probe(tested, made)
        self._lab.progress.note(
            f"{commit[:10]}: {result.outcome}{f' ({result.signature})' if result.signature else ''}"
        )

    def repeat(self, commit: str, runs: int) -> None:
        """Run the script until it has run `runs` times under this commit."""
        build = self.build_of(commit)
        while len((tested := self._journal.tested[commit]).runs) < runs:
            self._lab.progress.status(f"Running under {commit[:10]} ({len(tested.runs) + 1} of {runs})")
            self._journal.add_tested(tested.model_copy(update={"runs": [*tested.runs, self._run(build)]}))

    def refresh(self) -> None:
        """Probe a kernel again where that needs no build: the files that it imports may have changed."""
        for tested in list(self._journal.tested.values()) if self._journal.question.subject else ():
            if tested.origin and (made := self._builder.find(tested.commit, tested.native)):
                self._probe(tested, made)

    def build_of(self, commit: str) -> Build:
        """The build that the commit's observations were made with."""
        tested = self._journal.tested[commit]
        found = self._builder.find(commit, tested.native)
        return (found or self._builder.make(commit, exact=tested.origin == "source")).build

    def _probe(self, tested: Tested, made: Made) -> Result:
        journal, request = self._journal, self._journal.request
        facts = {
            "origin": made.origin,
            "build": made.build.key,
            "native": made.native,
            "patches": list(made.patches),
        }
        tested = tested.model_copy(update=facts | {"seconds": made.seconds, "cpu_seconds": made.cpu_seconds})
        if request.question.subject:
            observed = observe.observe(
                self._lab, journal.run, request.question, tested.commit, lambda _: made.build
            )
            self._run_live(observed, made.build)
            journal.add_tested(tested, observed)
            return overall(request.question, live.with_live(request.question, observed, journal.results))
        self._lab.progress.status(f"Running under {tested.commit[:10]}")
        runs = [self._run(made.build)]
        while not request.metric and len(runs) < request.question.repeat:
            runs.append(self._run(made.build))
        journal.add_tested(tested.model_copy(update={"runs": runs}))
        return next((result for result in runs if not result.passed), runs[0])

    def _run_live(self, observed: observe.Observed, build: Build) -> None:
        """Where a recording does not do, only running the kernel shows its cases."""
        lab, journal = self._lab, self._journal
        if (cases := live.live_cases(lab, journal.question, [observed])) != []:
            live.time_revisions(lab, journal.run, journal.question, [observed], lambda _: build, cases)
            journal.reload_results()

    def _run(self, build: Build) -> Result:
        request = self._journal.request
        with self._lab.executor.hold_gpu() if self._lab.gpu else contextlib.nullcontext():
            if request.metric:
                return run_for_number(self._lab, build, request.question.command, request.metric)[0]
            return run_script(self._lab, build, request.question.command)[0]
