"""`--verify`: builds the branch with and without each group, runs a check on both, and completes a group."""

import contextlib
import functools
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from triage.builds.source.builder import SourceBuilder
from triage.builds.source.workspace import project_folder
from triage.errors import Untestable
from triage.picks.planner import Lack, Request, make_plan, numbers
from triage.picks.records import Group, Plan, Verification
from triage.picks.workspace import Workspace
from triage.probes.bundles import BUNDLE_NAME, add_results
from triage.probes.lab import Lab
from triage.probes.perf import load_results
from triage.probes.records import Result, untestable
from triage.runs import Run, start_run
from triage.scan.scan import time_scan
from triage.verify.bench import Bench
from triage.verify.checks import Named, bisected_check, default_check, named_check
from triage.verify.from_run import Bisected
from triage.verify.judge import Comparison, Expectation
from triage.verify.records import KIND, Verified, VerifyRequest
from triage.verify.search import Completer, OutOfTrials


@dataclass(frozen=True)
class Wishes:
    named: Named
    bisected: Bisected | None = None
    max_trials: int = 20
    results: Sequence[Path] = ()
    bundle: Path | None = None


class Verifier:
    def __init__(
        self, lab: Lab, run: Run, workspace: Workspace, builder: SourceBuilder | None, wishes: Wishes
    ) -> None:
        self._lab, self._run, self._workspace, self._builder, self._wishes = (
            lab,
            run,
            workspace,
            builder,
            wishes,
        )
        self._bench, self._check = Bench(lab, run, workspace, builder), run.request(VerifyRequest).check
        self._searches: dict[str, str] = {}  # by tree: how a search that found nothing ended

    def plan(self, request: Request, expected: Mapping[str, Expectation]) -> Plan:
        """The plan, with its groups completed and verified."""
        plan = make_plan(self._workspace, request, self._lab.progress)
        if lacking := self._complete(plan, request, expected):
            plan = make_plan(self._workspace, replace(request, lacking=lacking), self._lab.progress)
        self._verify(plan, expected)
        return plan

    def _complete(self, plan: Plan, request: Request, expected: Mapping[str, Expectation]) -> dict[int, Lack]:
        """The commits that the plan's groups turn out to lack."""
        lacking: dict[int, Lack] = {}
        for group in (group for group in plan.groups if group.is_deliverable and not group.is_revert):
            expectation, commits = self._expectation(group, expected), numbers(self._workspace, group)
            failure = self._compare(str(group.head), expectation).ruling.failure
            if not failure or not self._wishes.max_trials:
                continue
            self._lab.progress.note(
                f"{group.picks[0].pick.label}: {failure.signature}. Looking for what it lacks"
            )
            completer = Completer(
                self._workspace,
                commits,
                functools.partial(self._test, expectation),
                excluded=request.excluded,
                max_prerequisites=request.max_prerequisites,
                max_trials=self._wishes.max_trials,
            )
            try:
                found = completer.complete(failure) or {}
                ending = f"No unpicked commit mends that ({completer.trials} tried states)."
            except OutOfTrials:
                found, ending = {}, f"The search for what it lacks ended at --max-trials {completer.trials}."
            lacking |= {commit: Lack(commits[-1], error) for commit, error in found.items()}
            self._searches |= {} if found else {str(group.tree): ending}
        return lacking

    def _verify(self, plan: Plan, expected: Mapping[str, Expectation]) -> None:
        """Give each group that applies its status and its figures."""
        groups = [
            (group, self._expectation(group, expected)) for group in plan.groups if group.is_deliverable
        ]
        comparisons = [self._compare(str(group.head), expectation) for group, expectation in groups]
        for group, expectation in groups:
            saved = Verified(title=group.picks[0].pick.title, tree=str(group.tree), expected=expectation)
            self._run.save("groups", saved.tree, saved)
        built = [
            each
            for comparison in comparisons
            for each in (comparison.before, comparison.after)
            if each.recording
        ]
        if built and (
            self._lab.gpu
            or any(comparison.ruling.awaits_gpu for comparison in comparisons)
            or self._wishes.bundle
        ):
            time_scan(
                self._lab, self._run, self._check.question, built, self._bench.build, self._wishes.bundle
            )
        for group, expectation in groups:
            comparison = self._compare(str(group.head), expectation)
            group.status, group.verification = comparison.ruling.status, self._describe(group, comparison)
            if comparison.ruling.awaits_gpu and (self._run.folder / BUNDLE_NAME).exists():
                plan.bundle = self._wishes.bundle or self._run.folder / BUNDLE_NAME
        plan.builds = self._builder.builds if self._builder else 0

    def _expectation(self, group: Group, expected: Mapping[str, Expectation]) -> Expectation | None:
        """Another check than the bisect's own need not show what the bisect saw."""
        found = (expected[sha] for sha in group.shas if sha in expected)
        return None if self._wishes.named else next(found, None)

    def _compare(self, head: str, expected: Expectation | None) -> Comparison:
        before, after = self._bench.observe(self._workspace.base), self._bench.observe(head)
        # A timing belongs to the machine code, so the bisect's serves wherever that is the same. Its outputs
        # were compared with a good commit's, and those of this run only with the branch's.
        own, earlier = load_results(self._run), self._wishes.bisected.results if self._wishes.bisected else []
        results = [*earlier, *own] if expected and expected.evidence == "outcome" else [*own, *earlier]
        check = self._check
        return Comparison(
            check.question, before, after, results, expected, check.metric, self._bench.numbers(before, after)
        )

    def _test(self, expected: Expectation | None, head: str) -> Result:
        ruling = self._compare(head, expected).ruling
        if ruling.status == "verified" or ruling.awaits_gpu:
            return Result()
        return ruling.failure or untestable(ruling.verdict)

    def _describe(self, group: Group, comparison: Comparison) -> Verification:
        timed, question = comparison.timed_by(), self._check.question
        if timed:
            hardware = f"{timed.device.name}, driver for {timed.device.driver}"
            ran = "Their binaries were timed on one GPU in shuffled rounds; the table has medians."
            ran += " The times are the bisect's, of the same machine code." * (not timed.run.startswith(KIND))
        else:
            hardware = question.environment.gpu or f"{platform.machine()} CPU, no GPU"
            ran = f"Compiled for {question.target}; nothing was timed." if question.subject else ""
        return Verification(
            verdict=comparison.ruling.verdict,
            search=self._searches.get(str(group.tree)),
            built=self._built(comparison),
            command=self._check.shown,
            is_probe=question.subject is not None,
            ran=ran,
            hardware=hardware,
            table=comparison.table(),
            run=self._run.id,
        )

    def _built(self, comparison: Comparison) -> str:
        if not self._builder:
            return "Nothing: the project has no wheel, so its checkout was used."
        ways = {
            "source": "a wheel from its sources",
            "reused": "a wheel with the native library of a build that differs only in Python",
            "prebuilt": "a prebuilt wheel",
        }
        before, after = (
            ways[made.origin] if (made := self._bench.made.get(each.revision)) else "no wheel"
            for each in (comparison.before, comparison.after)
        )
        text = f"For the branch, {before}; with the group, {'the same way' if before == after else after}."
        patches = sorted({name for made in self._bench.made.values() for name in made.patches})
        pins = sorted(self._builder.recipe.overridden_pins())
        text += f" The build settings add patches ({', '.join(Path(p).name for p in patches)})." * bool(
            patches
        )
        return text + f" They override the pin of {' and '.join(pins)}." * bool(pins)


@contextlib.contextmanager
def open_verifier(lab: Lab, workspace: Workspace, wishes: Wishes) -> Iterator[Verifier]:
    """What is wrong with the check or the build settings is refused here, before any planning."""
    builder = SourceBuilder(workspace.sandbox.repository, lab.settings, lab.cache, lab.progress)
    has_wheel = bool(builder.recipe.table.command) or _has_project(workspace.quick.base_files)
    if wishes.named:
        check = named_check(lab, wishes.named)
    elif wishes.bisected:
        check = bisected_check(lab, wishes.bisected.request)
    else:
        check = default_check(lab, workspace.quick.base_files, has_wheel=has_wheel)
    base = workspace.blobs.tree_of(workspace.base)
    request = VerifyRequest(check=check, branch=workspace.branch, base=base, recipe=builder.recipe.key)
    with start_run(lab.cache, KIND, request, reuse_finished=check.question.subject is not None) as run:
        for path in wishes.results:
            add_results(run, path)
        yield Verifier(lab, run, workspace, builder if has_wheel else None, wishes)
        run.finish()


def _has_project(files: Mapping[str, str]) -> bool:
    try:
        project_folder(files)
    except Untestable:
        return False
    return True
