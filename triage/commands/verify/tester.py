"""Builds a state of the branch and probes it. A state is known by its tree, so none is probed twice."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from triage.builds.source.builder import SourceBuilder, Unbuildable
from triage.builds.source.sources import borrow_objects
from triage.builds.source.stored import CommitBuild
from triage.commands.verify.records import SAMPLED, VerifyRequest, load_numbers
from triage.measure import metric as metrics
from triage.measure import observe
from triage.measure.environment import Environment
from triage.measure.saved import load_observations
from triage.model.observations import Observation, Sampled
from triage.model.results import Result
from triage.model.variants import Build, Variant
from triage.picks.workspace import Workspace
from triage.runs import Run

_Probe = Callable[[Variant], Observation]
_ORIGINS = {"source": "a wheel from its sources", "prebuilt": "a prebuilt wheel"}


class Tester:
    """Without a `builder`, the project has no wheel, and its checkout stands in for one."""

    def __init__(
        self, env: Environment, run: Run, workspace: Workspace, builder: SourceBuilder | None, *, retry: bool
    ) -> None:
        """`retry` builds again what failed to build in other runs."""
        self.env, self.run, self.workspace, self._builder = env, run, workspace, builder
        self.check = run.request(VerifyRequest).check
        self._retry = retry
        self._seen: dict[str, Observation] = {}
        self._made: dict[str, CommitBuild] = {}  # by tree

    def observe(self, commit: str) -> Observation:
        tree = self.workspace.blobs.tree_of(commit)
        if tree not in self._seen:
            self._seen[tree] = self._observe(commit, tree, self._first)
        return self._seen[tree]

    def edited(self, commit: str) -> list[str]:
        """The branch's Python files that `commit` changes or removes, if the check reads the tree."""
        if not self.check.in_checkout:
            return []
        before, after = self.workspace.in_memory.base_files, self.workspace.blobs.files(commit)
        return [path for path, blob in before.items() if path.endswith(".py") and after.get(path) != blob]

    def confirm(self, commit: str) -> None:
        """Run a command again, since a group's failure rests on it."""
        observed = self.observe(commit)
        if observed.script and not observed.again:
            self._observe(commit, observed.variant, self._confirm)
            self._seen[observed.variant] = load_observations(self.run, [observed.variant])[0]

    def _first(self, variant: Variant) -> Observation:
        return observe.observe(self.env, self.run, self.check.spec, variant)

    def _confirm(self, variant: Variant) -> Observation:
        observed = self._seen[variant.name]
        observe.confirm(self.env, self.run, self.check.spec, variant, observed)
        return observed

    def _observe(self, commit: str, tree: str, probe: _Probe) -> Observation:
        variant = self._build(commit, tree)
        if variant.unavailable or (self._builder and not self.check.in_checkout):
            return probe(variant)
        if self.check.in_checkout:  # a test whose job is lost starts again in a clean checkout
            return self.env.executor.together(lambda: self._observe_checkout(commit, variant, probe))
        return self._observe_checkout(commit, variant, probe)

    def _build(self, commit: str, tree: str) -> Variant:
        if not self._builder:
            return Variant(name=tree)
        try:
            self._made[tree] = self._builder.make(commit, retry=self._retry)
        except Unbuildable as error:
            failure = Result(outcome="fail" if error.is_rejection else "untestable", signature=str(error))
            return Variant(name=tree, unavailable=failure)
        return self.variant_of(tree)

    def _observe_checkout(self, commit: str, variant: Variant, probe: _Probe) -> Observation:
        with self._checkout(commit) as folder:
            if not variant.build:
                variant = replace(variant, build=Build(commit, variant.name, folder))
            if self.check.in_checkout:
                variant = replace(variant, checkout=folder)
            return probe(variant)

    def variant_of(self, tree: str) -> Variant:
        """Of a tree that was built."""
        return Variant(name=tree, build=self._made[tree].build)

    @property
    def builds(self) -> int:
        return self._builder.builds if self._builder else 0

    def how_built(self, before: Observation, after: Observation) -> str:
        if not self._builder:
            return "Nothing: the project has no wheel, so its checkout was used."
        old, new = self._origin(before), self._origin(after)
        text = f"For the branch, {old}; with the group, {'the same' if old == new else new}."
        patches = {Path(name).name for made in self._made.values() for name in made.patches}
        if patches:
            text += f" The build settings add patches ({', '.join(sorted(patches))})."
        pins = self._builder.recipe.overridden_pins()
        if pins:
            text += f" The build settings override the pin of {' and '.join(sorted(pins))}."
        return text

    def _origin(self, side: Observation) -> str:
        made = self._made.get(side.variant)
        return _ORIGINS[made.origin] if made else "no wheel"

    @contextlib.contextmanager
    def _checkout(self, commit: str) -> Iterator[Path]:
        with self.env.cache.scratch() as folder:
            own = borrow_objects(self.workspace.sandbox.repository, folder)
            (own.git_dir / "HEAD").write_text(commit + "\n")
            own.git("-C", str(folder), "read-tree", "--reset", "-u", commit)
            yield folder

    def numbers(
        self, before: Observation, after: Observation
    ) -> tuple[Sequence[float], Sequence[float]] | None:
        """What the script prints under each, with the two taking turns."""
        metric, spec = self.check.metric, self.check.spec
        if not metric:
            return None
        for side in (before, after):
            if not side.script or not side.script.passed or side.variant not in self._made:
                return None
        key = f"{before.variant} {after.variant}"
        if not self.run.load(SAMPLED, key, Sampled):
            pair = self.variant_of(before.variant), self.variant_of(after.variant)
            numbers = metrics.sample_numbers(self.env, spec, metric, [pair], spec.threshold)
            dropped: dict[str, list[float]] = {name: [] for name in numbers.failures}
            self.run.save(SAMPLED, key, Sampled(order=0, samples=numbers.samples | dropped))
        return load_numbers(self.run, before.variant, after.variant)
