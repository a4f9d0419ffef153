"""`--verify`: builds the branch with and without each group, runs a check on both, and completes a group."""

import functools
import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from triage.commands.verify.judge import BeforeAfter, Expectation, Ruling
from triage.commands.verify.records import KIND, Verified
from triage.commands.verify.search import Completer, FlakyTrial, OutOfTrials
from triage.commands.verify.tester import Tester
from triage.measure.bundles import BUNDLE_NAME
from triage.measure.inputs import on_same_data
from triage.measure.replay import load_results
from triage.measure.timing import time_in_order
from triage.model.observations import Results
from triage.model.results import Result, untestable
from triage.picks.planner import MissingPrerequisite, Request, make_plan
from triage.picks.records import Group, Plan, Verification
from triage.wording import counted


class Verifier:
    def __init__(
        self,
        tester: Tester,
        *,
        max_trials: int,
        bundle: Path | None,
        expected: Mapping[str, Expectation],
        earlier: Sequence[Results],
    ) -> None:
        """`expected`, by sha, and the `earlier` timings come from a bisect."""
        self._tester, self._max_trials, self._bundle = tester, max_trials, bundle
        self._expected, self._earlier = expected, earlier
        self._env, self._run = tester.env, tester.run
        self._workspace, self._check = tester.workspace, tester.check
        self._searches: dict[str, str] = {}  # by tree: how a search that found nothing ended

    def plan(self, request: Request) -> Plan:
        """The plan, with its groups completed and verified."""
        plan = make_plan(self._workspace, request, self._env.progress)
        if lacking := self._complete(plan, request):
            plan = make_plan(self._workspace, replace(request, lacking=lacking), self._env.progress)
        self._verify(plan)
        return plan

    def _complete(self, plan: Plan, request: Request) -> dict[int, MissingPrerequisite]:
        """The commits that the plan's groups turn out to lack."""
        lacking: dict[int, MissingPrerequisite] = {}
        for group in (group for group in plan.groups if group.is_deliverable and not group.is_revert):
            expectation, commits = self._expectation(group), self._workspace.numbers(group)
            failure = self._confirmed(str(group.head), expectation).ruling.failure
            if not failure or not self._max_trials:
                continue
            self._env.progress.note(
                f"{group.picks[0].pick.label}: {failure.signature}. Looking for what it lacks"
            )
            completer = Completer(
                self._workspace,
                commits,
                functools.partial(self._test, expectation),
                excluded=request.excluded,
                max_prerequisites=request.max_prerequisites,
                max_trials=self._max_trials,
            )
            try:
                found = completer.complete(failure) or {}
                ending = f"Found no unpicked commit that fixes it ({counted(completer.trials, 'trial')})."
            except OutOfTrials:
                found, ending = {}, f"The search for what it lacks ended at --max-trials {completer.trials}."
            except FlakyTrial:
                found, ending = {}, "The search for what it lacks ended, as one state both passed and failed."
            lacking |= {commit: MissingPrerequisite(commits[-1], error) for commit, error in found.items()}
            if not found:
                self._searches[str(group.tree)] = ending
        return lacking

    def _verify(self, plan: Plan) -> None:
        """Give each group that applies its status and its figures."""
        groups = [group for group in plan.groups if group.is_deliverable]
        for group in groups:
            saved = Verified(
                title=group.picks[0].pick.title,
                tree=str(group.tree),
                expected=self._expectation(group),
                edited=self._tester.edited(str(group.head)),
            )
            self._run.save("groups", saved.tree, saved)
        self._time([self._compare(str(group.head), self._expectation(group)) for group in groups])
        for group in groups:
            comparison = self._confirmed(str(group.head), self._expectation(group))
            group.status, group.verification = comparison.ruling.status, self._describe(group, comparison)
            group.is_withheld = comparison.ruling.is_unchecked
            if comparison.ruling.awaits_gpu and (self._run.folder / BUNDLE_NAME).exists():
                plan.bundle = self._bundle or self._run.folder / BUNDLE_NAME
        plan.builds = self._tester.builds

    def _time(self, comparisons: Sequence[BeforeAfter]) -> None:
        """On this machine's GPU, or else through a bundle."""
        built = [side for each in comparisons for side in (each.before, each.after) if side.recording]
        if built and (self._env.gpu or self._bundle or any(each.ruling.awaits_gpu for each in comparisons)):
            time_in_order(
                self._env, self._run, self._check.spec, built, self._tester.variant_of, self._bundle
            )

    def _expectation(self, group: Group) -> Expectation | None:
        return next((self._expected[sha] for sha in group.shas if sha in self._expected), None)

    def _compare(self, head: str, expected: Expectation | None) -> BeforeAfter:
        before, after = self._tester.observe(self._workspace.base), self._tester.observe(head)
        # A timing belongs to the machine code, so the bisect's serves where that and the tensors
        # are the same. Its outputs were compared with a good commit's, and those of this run only with
        # the branch's.
        own, earlier = load_results(self._run), on_same_data(self._run, self._earlier)
        results = [*earlier, *own] if expected and expected.evidence == "outcome" else [*own, *earlier]
        check = self._check
        numbers, edited = self._tester.numbers(before, after), self._tester.edited(head)
        return BeforeAfter(check.spec, before, after, results, expected, check.metric, numbers, edited)

    def _confirmed(self, head: str, expected: Expectation | None) -> BeforeAfter:
        """Where a command fails a group, both sides run again: it may be flaky."""
        if self._compare(head, expected).ruling.status == "failed" and self._tester.observe(head).script:
            self._tester.confirm(self._workspace.base)
            self._tester.confirm(head)
        return self._compare(head, expected)

    def _test(self, expected: Expectation | None, head: str) -> Result:
        """A command runs again: a pass by luck would name a harmless commit. Raises `FlakyTrial`."""
        comparison = self._compare(head, expected)
        result = _result_of(comparison.ruling)
        self._tester.confirm(head)
        again = self._tester.observe(head).again
        if again:
            after = comparison.after.model_copy(update={"runs": [again], "again": None})
            if _result_of(replace(comparison, after=after).ruling).passed != result.passed:
                raise FlakyTrial
        return result

    def _describe(self, group: Group, comparison: BeforeAfter) -> Verification:
        timed, spec, shown = comparison.timed_by(), self._check.spec, self._check.shown
        if timed:
            hardware = f"{timed.device.name}, driver for {timed.device.driver}"
            ran = "Their binaries were timed on one GPU in shuffled rounds; the table has medians."
            if not timed.run.startswith(KIND):
                ran += " The times are the bisect's, of the same machine code."
        else:
            hardware = spec.environment.gpu or f"{platform.machine()} CPU, no GPU"
            ran = f"Compiled for {spec.target}; nothing was timed." if spec.subject else ""
        return Verification(
            verdict=comparison.ruling.text,
            search=self._searches.get(str(group.tree)),
            built=self._tester.how_built(comparison.before, comparison.after),
            command=f"triage cherry-pick-plan --verify {shown}" if spec.subject else shown,
            ran=ran,
            hardware=hardware,
            table=comparison.table(),
            run=self._run.id,
            unchecked=comparison.unchecked(group.picks[0].pick.label),
        )


def _result_of(ruling: Ruling) -> Result:
    if ruling.status == "verified" or ruling.awaits_gpu or ruling.is_unclear:
        return Result()
    return ruling.failure or untestable(ruling.text)
