"""Reads a saved scan or search, for `analysis` to judge."""

from pathlib import Path

from packaging.version import Version

from triage.analysis.commits.findings import Search, read_search
from triage.analysis.crossing import CrossedStacks, read_crossing
from triage.analysis.scan import Scan, read_scan
from triage.builds.releases import as_version
from triage.measure import observe
from triage.measure.bundles import BUNDLE_NAME
from triage.measure.inputs import current_inputs
from triage.measure.journal import Journal
from triage.measure.replay import load_results
from triage.model.crossings import CrossRequest
from triage.model.observations import Observation
from triage.model.spec import ScanRequest
from triage.runs import Run


def saved_bundle(run: Run) -> Path | None:
    """The run's bundle, on the machine that wrote it."""
    path = run.folder / BUNDLE_NAME
    return path if path.exists() else None


def why_no_bundle(run: Run) -> str:
    """For a run that was asked for a bundle, and wrote none."""
    launches = []
    for observed in run.load_all(observe.KIND, Observation):
        launches += observed.recording.launches if observed.recording else []
    usable = [launch for launch in launches if launch.result.passed]
    nothing_left = "nothing is left for a replay to time or compare. --probe, --live or this GPU may be why"
    if not launches and current_inputs(run):  # a study of two revisions keeps no observations
        return nothing_left
    if not launches:
        return "no launch was recorded. Only the kernels that a --kernel launches can be bundled"
    if not usable:
        return "no launch compiles"
    if all(launch.unplayable for launch in usable):
        return f"{usable[0].kernel} cannot be replayed, as {usable[0].unplayable}"
    return nothing_left


def load_observations(run: Run, variants: list[str]) -> list[Observation]:
    """Those that were made, in the order of `variants`."""
    loaded = [run.load(observe.KIND, name, Observation) for name in variants]
    return [observed for observed in loaded if observed]


def load_scan(run: Run) -> Scan:
    """A bisect over releases."""
    request = run.request(ScanRequest)
    seen = load_observations(run, request.revisions)
    has_bundle = saved_bundle(run) is not None
    return read_scan(request, seen, load_results(run), has_bundle=has_bundle, order=_in_order(request))


def load_crossing(run: Run) -> CrossedStacks:
    """Two torches under two Tritons."""
    request = run.request(CrossRequest)
    names = [name for torch in (request.good, request.bad) for name in request.scan_under(torch).revisions]
    seen = load_observations(run, names)
    return read_crossing(request, seen, load_results(run), has_bundle=saved_bundle(run) is not None)


def load_search(run: Run) -> Search:
    """A bisect over commits, with the scan that it continues if that is here. A bundle does not carry it."""
    journal = Journal(run)
    scan = None
    if journal.request.scan:
        folder = run.folder.with_name(journal.request.scan)
        if (folder / "run.json").exists():
            scan = load_scan(Run(folder))
    return read_search(journal, scan, has_bundle=journal.awaits_bundle and saved_bundle(run) is not None)


def _in_order(request: ScanRequest) -> list[str]:
    """The tested revisions, with those passed over in their places."""
    order = list(request.revisions)
    for name in request.passed_over:
        place = 0
        for other in order:
            version = as_version(other)
            if not version or version >= Version(name):
                break
            place += 1
        order.insert(place, name)
    return order
