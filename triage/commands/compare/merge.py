"""Sets the results of several machines side by side, and says where they were not measured alike."""

import difflib
import itertools
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from triage.analysis.changes import Change
from triage.analysis.ratios import Ratio
from triage.analysis.verdict import Unchecked, Verdict
from triage.commands.compare.plan import title
from triage.commands.compare.providers import measurements, ratio
from triage.commands.compare.records import EAGER, CompareResults, Row
from triage.wording import counted

OUTLIER_PERCENT = 25
_MAX_DIFF_LINES = 200


@dataclass(frozen=True)
class Difference:
    kind: str  # source, shapes, versions or timer
    summary: str
    diff: str | None = None


@dataclass(frozen=True)
class Outlier:
    row: str
    provider: str
    machine: str
    ratio: float  # to eager
    elsewhere: float  # the median on the other machines

    @property
    def change(self) -> Change:
        """From the other machines to this one. Where this one is the better, the others lack its speed."""
        ratio = Ratio.exactly(self.ratio / self.elsewhere)
        summary = f"{self.ratio:.2f}x eager on {self.machine}, {self.elsewhere:.2f}x elsewhere"
        case, span = f"{self.row}, {self.provider}", ("the other machines", self.machine, (self.machine,))
        if ratio.value > 1:
            return Change(case, "regression", *span, "timing", summary, ratio)
        return Change(case, "fix", *span, "timing", summary, ratio, is_lacking=True)


@dataclass(frozen=True)
class Merged:
    machines: Mapping[str, CompareResults]

    @cached_property
    def _rows(self) -> dict[str, dict[str, Row]]:
        rows: dict[str, dict[str, Row]] = {}
        for machine, comparison in self.machines.items():
            for row in comparison.rows:
                rows.setdefault(row.name, {})[machine] = row
        return rows

    @property
    def rows(self) -> list[str]:
        return list(self._rows)

    @cached_property
    def providers(self) -> dict[str, str]:
        """Their titles, by name."""
        return {
            each.name: title(each) for comparison in self.machines.values() for each in comparison.providers
        }

    def row(self, name: str, machine: str) -> Row | None:
        return self._rows[name].get(machine)

    def to_eager(self, name: str, provider: str, machine: str) -> float | None:
        row = self.row(name, machine)
        found = ratio(row, EAGER, provider) if row else None
        return found.value if found else None

    @cached_property
    def outliers(self) -> list[Outlier]:
        """Where a provider stands much worse against eager than on the other machines, or much better."""
        found: list[Outlier] = []
        for row, name in itertools.product(self.rows, self.providers):
            found += self._outliers(row, name)
        return sorted(found, key=lambda each: -max(each.ratio / each.elsewhere, each.elsewhere / each.ratio))

    def _outliers(self, row: str, provider: str) -> Iterator[Outlier]:
        ratios = self._ratios(row, provider)
        if len(ratios) < 2:
            return
        usual = statistics.median(ratios.values())
        for machine, value in ratios.items():
            elsewhere = statistics.median(other for name, other in ratios.items() if name != machine)
            if len(ratios) == 2:  # neither is the usual one, so the worse is named
                is_apart = Ratio.exactly(value / elsewhere).direction(OUTLIER_PERCENT) == "slower"
            else:
                is_apart = Ratio.exactly(value / usual).direction(OUTLIER_PERCENT) != "same"
            if is_apart:
                yield Outlier(row, provider, machine, value, elsewhere)

    def _ratios(self, row: str, provider: str) -> dict[str, float]:
        """To eager, on each machine that has one."""
        ratios = {machine: self.to_eager(row, provider, machine) for machine in self.machines}
        return {machine: value for machine, value in ratios.items() if value}

    @cached_property
    def verdict(self) -> Verdict:
        """No outlier means nothing unless some provider has a ratio to eager on two machines."""
        verdict = Verdict(changes=[outlier.change for outlier in self.outliers])
        others = [name for name in self.providers if name != EAGER]
        if not any(len(self._ratios(row, name)) > 1 for row in self.rows for name in others):
            reason = "no provider was timed beside eager on one case on two machines"
            verdict = verdict.lacking(Unchecked(", ".join(self.machines), reason))
        if verdict.doubt:
            found = f"inconclusive, as {verdict.doubt}"
        else:
            found = counted(len(self.outliers), "outlier") if self.outliers else "no outlier"
        headline = f"Results from {', '.join(self.machines)}: {found}."
        if self.differences:
            kinds = dict.fromkeys(each.kind for each in self.differences)
            headline += f" They were not measured alike: see {', '.join(kinds)}."
        return replace(verdict, headline=headline)

    @cached_property
    def differences(self) -> list[Difference]:
        machines = list(self.machines.items())
        return [each for other in machines[1:] for each in _differences(*machines[0], *other)]

    def as_json(self) -> dict[str, Any]:
        return {
            "timed": True,
            "revisions": [],
            "changes": [],
            "devices": list(self.machines),
            "outliers": [
                {
                    "case": each.row,
                    "provider": each.provider,
                    "device": each.machine,
                    "ratio_to_eager": round(each.ratio, 4),
                    "elsewhere": round(each.elsewhere, 4),
                }
                for each in self.outliers
            ],
            "warnings": [vars(each) for each in self.differences],
            "measurements": [
                each | {"device": machine}
                for machine, comparison in self.machines.items()
                for each in measurements(comparison)
            ],
        }


def merge(comparisons: Sequence[CompareResults]) -> Merged:
    """Each machine is known by its GPU, with a number where two have the same."""
    seen: Counter[str] = Counter()
    machines = {}
    for comparison in comparisons:
        name = comparison.setup.device.name
        seen[name] += 1
        machines[name if seen[name] == 1 else f"{name} ({seen[name]})"] = comparison
    return Merged(machines)


def _differences(one: str, ours: CompareResults, other: str, theirs: CompareResults) -> Iterator[Difference]:
    if ours.setup.sources != theirs.setup.sources:
        old, new = ("\n".join(each.setup.sources).splitlines() for each in (ours, theirs))
        lines = list(difflib.unified_diff(old, new, one, other, lineterm=""))
        cut = [f"... and {len(lines) - _MAX_DIFF_LINES} more lines"] if len(lines) > _MAX_DIFF_LINES else []
        summary = f"The kernel's source differs between {one} and {other}."
        yield Difference("source", summary, "\n".join(lines[:_MAX_DIFF_LINES] + cut))
    tables = {
        "shapes": [{row.case: row.inputs for row in each.rows} for each in (ours, theirs)],
        "versions": [ours.setup.versions, theirs.setup.versions],
        "timer": [ours.setup.timer, theirs.setup.timer],
    }
    for kind, (here, there) in tables.items():
        for name, own, foreign in ((one, here, there), (other, there, here)):
            alone = [key for key in own if key not in foreign]
            if alone:
                yield Difference(kind, f"Only {name} has {', '.join(alone)}.")
        for key, value in here.items():
            if there.get(key, value) != value:
                yield Difference(kind, f"{key}: {value} on {one}; {there[key]} on {other}.")
