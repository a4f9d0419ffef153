"""Tests every revision in a range. It never halves the range: a bug may come and go between two that pass."""

import functools
from pathlib import Path

from triage.analysis.changes import find_changes
from triage.analysis.table import build_rows, overall
from triage.builds.releases import as_version
from triage.builds.revisions import Prebuilt
from triage.errors import BadInput
from triage.measure.environment import Environment
from triage.measure.observe import confirm, observe, side_by_side
from triage.measure.timing import time_in_order
from triage.measure.variants import of_revision
from triage.model.observations import Observation
from triage.model.spec import ProbeSpec, ScanRequest
from triage.runs import Run

KIND = "bisect"


def plan_scan(
    prebuilt: Prebuilt, spec: ProbeSpec, good: str | None, bad: str | None, *, fix: bool
) -> ScanRequest:
    good, bad = good and prebuilt.check(good), bad and prebuilt.check(bad)
    older, newer = (bad, good) if fix else (good, bad)
    revisions = _between(prebuilt, older, newer) if older else _default_range(prebuilt, newer)
    if len(set(revisions)) < 2:
        raise BadInput(
            f"The range holds only {', '.join(set(revisions))}. Give a --good and a --bad that differ."
        )
    passed_over = []
    if not older:
        every = _between(prebuilt, revisions[0], revisions[-1])
        passed_over = [name for name in every if name not in revisions]
    wheels = {name: prebuilt.content(name) for name in revisions if not as_version(name)}
    return ScanRequest(spec=spec, revisions=revisions, passed_over=passed_over, wheels=wheels)


def _default_range(prebuilt: Prebuilt, newest: str | None) -> list[str]:
    limit = prebuilt.version(newest) if newest else None
    lines = [str(version) for version in prebuilt.releases.newest_of_lines(limit)]
    return lines if not newest or newest in lines else [*lines, newest]


def _between(prebuilt: Prebuilt, first: str, last: str | None) -> list[str]:
    """The two ends, oldest first, and the releases between them."""
    last = last or str(prebuilt.releases.versions()[-1])
    low, high = prebuilt.version(first), prebuilt.version(last)
    if not low or not high:
        return [first, last]
    if low > high:
        first, last, low, high = last, first, high, low
    return [first, *(str(version) for version in prebuilt.releases.versions() if low < version < high), last]


def scan(env: Environment, run: Run, request: ScanRequest, bundle: Path | None) -> None:
    spec = request.spec
    find = functools.partial(of_revision, get=env.prebuilt.get)

    def test(revision: str) -> Observation:
        observed = observe(env, run, spec, find(revision))
        env.progress.note(f"{revision}: {overall(spec, observed).shown}")
        return observed

    def test_again(observed: Observation) -> None:
        confirm(env, run, spec, find(observed.variant), observed)

    seen = side_by_side(env, spec, test, request.revisions)
    if spec.subject:
        time_in_order(env, run, spec, seen, find, bundle)
        return
    # The script may be flaky.
    changes = find_changes(build_rows(spec, seen, []), request.revisions, spec.threshold).changes
    sides = {name for change in changes for name in (change.before, change.after)}
    side_by_side(env, spec, test_again, [observed for observed in seen if observed.variant in sides])
