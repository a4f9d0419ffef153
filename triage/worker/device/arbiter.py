"""Decides whose outputs are wrong. No variant is trusted for its place in the row.

The checks on the tapes decide first. For an output that none of them covers, a variant is wrong if its own
PTX, assembled without optimisation, gives what another variant gives. Any other difference blames neither.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

from triage.model.kernels import Binary, Check
from triage.model.results import Result
from triage.model.timings import OutputChange, VariantLaunch
from triage.worker.device.outputs import Distance, Tensors, distance

_LAUNCHES = 3  # of each binary, to see what varies by itself

RunCheck = Callable[[VariantLaunch, Check, Binary], Result]
"""Plays a variant's tape with a binary in place of the case's own. Untestable if it cannot be played."""

Outputs = Callable[[], Tensors]
"""Launches one binary on the inputs as they were at the start, and returns copies of its outputs."""


@dataclass
class Rulings:
    """What was found of one case, by variant id."""

    failures: dict[str, Result] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)
    covered: dict[str, set[str]] = field(default_factory=dict)  # the outputs that a check has passed
    changes: dict[tuple[str, str, str], OutputChange] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def fail(self, variant: str, config: str, signature: str, detail: str | None) -> None:
        if config:
            signature += f", with {config}"
        self.failures.setdefault(variant, Result(outcome="fail", signature=signature, detail=detail))

    def note(self, variant: str, text: str) -> None:
        self.notes.setdefault(variant, []).append(text)

    def leave_out(self, variants: Sequence[str], reason: str, *, exact: bool) -> None:
        """Outputs that could not be compared leave doubt, unless a check has passed under each variant."""
        for each in variants:
            self.note(each, reason)
        if exact:
            self.doubts.append(reason)
        elif not all(each in self.covered or each in self.failures for each in variants):
            self.doubts.append(f"{reason}. Make the script check its results")

    def add_change(self, change: OutputChange) -> None:
        key = (change.variants[0], change.variants[1], change.output)
        self.changes[key] = max(self.changes.get(key, change), change, key=_gravity)

    def result(self, variant: str) -> Result:
        notes = "; ".join(dict.fromkeys(self.notes.get(variant, ())))
        return self.failures.get(variant) or Result(detail=notes or None)


def _gravity(change: OutputChange) -> tuple[bool, int]:
    return not change.is_tolerated, change.changed


class CheckArbiter:
    """Runs the checks that depend on a case, with each config of each variant."""

    def __init__(self, launches: Sequence[VariantLaunch], run: RunCheck, rulings: Rulings) -> None:
        """`launches` are the variants that ran, and their twins."""
        self._launches = launches
        self._run = run
        self._rulings = rulings

    def judge(self) -> None:
        names = [check.case for launch in self._launches for check in launch.checks]
        for name in dict.fromkeys(names):
            holders = []
            for launch in self._launches:
                holders += [(launch, check) for check in launch.checks if check.case == name]
            self._judge_check(holders)

    def _judge_check(self, holders: list[tuple[VariantLaunch, Check]]) -> None:
        variants = {launch.id: (launch, check) for launch, check in holders}
        passed: list[tuple[VariantLaunch, Binary]] = []
        failed: list[tuple[VariantLaunch, Binary, Result]] = []
        for launch, check in variants.values():
            own = [holder for holder in holders if holder[0].id == launch.id]
            for binary in launch.launch.binaries:
                result = self._best(own, binary)
                if result.passed:
                    passed.append((launch, binary))
                elif result.failed:
                    failed.append((launch, binary, result))
                else:
                    self._rulings.note(
                        launch.id, f"the check at {check.case} was not run: {result.signature}"
                    )
        if failed and not passed:
            self._fails_everywhere(holders[0][1], failed)
            return
        for launch, binary, result in failed:
            if self._is_another_kernels_fault(launch, binary, holders, passed):
                passed.append((launch, binary))
            else:
                self._rulings.fail(launch.id, binary.config, str(result.signature), result.detail)
        for launch, _ in passed:
            covered = variants[launch.id][1].covers.get(launch.launch.case, ())
            self._rulings.covered.setdefault(launch.id, set()).update(covered)

    def _best(self, holders: Sequence[tuple[VariantLaunch, Check]], binary: Binary) -> Result:
        """A pass on any of these tapes, else a failure. The tapes differ in the other kernels."""
        results = []
        for launch, check in holders:
            results.append(self._run(launch, check, binary))
            if results[-1].passed:
                return results[-1]
        return max(results, key=lambda result: result.failed)

    def _is_another_kernels_fault(
        self,
        launch: VariantLaunch,
        binary: Binary,
        holders: Sequence[tuple[VariantLaunch, Check]],
        passed: Sequence[tuple[VariantLaunch, Binary]],
    ) -> bool:
        """Whether it passes among another variant's kernels, while no other binary cures its own tape."""
        inputs = launch.launch.inputs
        own = [holder for holder in holders if holder[0].id == launch.id]
        others = [each for each in holders if each[0].id != launch.id and each[0].launch.inputs == inputs]
        if not others or len(own[0][1].launches) < 2 or not self._best(others, binary).passed:
            return False
        cures = [good for owner, good in passed if owner.launch.inputs == inputs]
        return not any(self._best(own, cure).passed for cure in cures)

    def _fails_everywhere(self, check: Check, failed: Sequence[tuple[VariantLaunch, Binary, Result]]) -> None:
        """The check may be at fault itself, so it blames nobody."""
        text = f"{failed[0][2].signature} with every binary that was tried"
        if check.is_binding:
            self._rulings.doubts.append(f"{text}. Fix the check, or name a revision where it passes")
        elif check.closeness or check.is_against_eager:  # a kernel file's reference has a row of its own
            self._rulings.note(failed[0][0].id, text)


@dataclass(frozen=True)
class Launchable:
    """A variant that can be launched on the case's inputs."""

    id: str
    configs: Mapping[str, Outputs]
    unoptimised: Callable[[], Tensors | None]  # the outputs of its first config, if there is such a binary


@dataclass(frozen=True)
class _Launched:
    """The outputs of one config of one variant."""

    launchable: Launchable
    config: str
    outputs: Tensors
    varying: Mapping[str, Distance]  # from one launch to the next


class OutputArbiter:
    """Compares each config's outputs between all variants that have the same arguments."""

    def __init__(self, arguments: Tensors, rulings: Rulings, *, exact: bool) -> None:
        self._arguments = list(arguments.values())
        self._rulings = rulings
        self._exact = exact
        self._distinct: list[Any] = []  # the outputs of the first configs

    def judge(self, launchables: Sequence[Launchable]) -> None:
        """One config at a time, so that few copies of the outputs are held."""
        if len(launchables) < 2:
            return
        firsts = {each.id: self._shared(self._launch(each, next(iter(each.configs)))) for each in launchables}
        for config in dict.fromkeys(config for each in launchables for config in each.configs):
            launched = dict(firsts)
            for each in launchables:
                if config in each.configs and config != firsts[each.id].config:
                    launched[each.id] = self._launch(each, config)
            # A config that only the later variant has is held against the earlier one's first.
            for earlier, later in combinations(launched.values(), 2):
                if later.config == config:
                    self._compare(earlier, later)

    def _shared(self, launched: _Launched) -> _Launched:
        """Most variants give the same bits, and one copy then serves them all."""
        outputs = {}
        for name, tensor in launched.outputs.items():
            alike = (
                each for each in self._distinct if (each.shape, each.dtype) == (tensor.shape, tensor.dtype)
            )
            outputs[name] = next((each for each in alike if not self._distance(tensor, each)), tensor)
            if outputs[name] is tensor:
                self._distinct.append(tensor)
        return replace(launched, outputs=outputs)

    def _launch(self, launchable: Launchable, config: str) -> _Launched:
        outputs = launchable.configs[config]()
        varying: dict[str, Distance] = {}
        for _ in range(_LAUNCHES - 1):
            for name, again in launchable.configs[config]().items():
                apart = self._distance(again, outputs[name])
                if apart and (name not in varying or not apart.is_tolerated):
                    varying[name] = apart
        return _Launched(launchable, config, outputs, varying)

    def _compare(self, earlier: _Launched, later: _Launched) -> None:
        ids = [earlier.launchable.id, later.launchable.id]
        for name in later.outputs:
            is_covered = all(name in self._rulings.covered.get(each, ()) for each in ids)
            varying = [side.varying[name] for side in (earlier, later) if name in side.varying]
            if len(varying) == 2 and not any(each.is_tolerated for each in varying):
                self._rulings.leave_out(
                    ids, f"{name} varies from launch to launch, so it was not compared", exact=self._exact
                )
                continue
            apart = self._distance(later.outputs[name], earlier.outputs[name])
            if not apart and len(varying) == 1:  # it gave the other's outputs by chance
                apart = varying[0]
            is_tolerated = not apart or apart.is_tolerated or is_covered
            if is_tolerated and len(varying) == 2:
                if self._exact:
                    self._rulings.leave_out(ids, f"the bits of {name} vary from launch to launch", exact=True)
                continue
            if not apart:
                continue
            change = OutputChange(
                variants=ids, output=name, config=later.config, **vars(apart) | {"is_tolerated": is_tolerated}
            )
            self._rulings.add_change(change)
            if not is_tolerated:
                self._hold_against_unoptimised(earlier, later, change)
                self._hold_against_unoptimised(later, earlier, change)

    def _hold_against_unoptimised(self, suspect: _Launched, witness: _Launched, change: OutputChange) -> None:
        name = change.output
        if suspect.launchable.id in self._rulings.failures:
            return
        if name in self._rulings.covered.get(suspect.launchable.id, ()):
            return
        reference = suspect.launchable.unoptimised()
        if not reference or self._agree(suspect.outputs[name], reference[name]):
            return
        if not self._agree(witness.outputs[name], reference[name]):
            return
        second = witness.launchable.unoptimised()
        if second and not self._agree(second[name], reference[name]):
            return
        signature = f"{name} differs from what the unoptimised compile gives"
        self._rulings.fail(suspect.launchable.id, suspect.config, signature, change.shown)

    def _agree(self, got: Any, want: Any) -> bool:
        apart = self._distance(got, want)
        return not apart or apart.is_tolerated

    def _distance(self, got: Any, want: Any) -> Distance | None:
        return None if got is want else distance(got, want, self._arguments)
