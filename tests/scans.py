"""A scan that is written as a table, and judged as a real one is."""

from triage.analysis.scan import read_scan
from triage.model.devices import Device
from triage.model.kernels import Binary, Launch, Recording
from triage.model.observations import Observation, Results
from triage.model.results import Result, untestable
from triage.model.spec import EnvironmentInfo, ProbeSpec, ScanRequest
from triage.model.subjects import Subject
from triage.model.timings import OutputChange, Timing

RELEASES = ["3.1.0", "3.2.0", "3.3.0", "3.4.0"]
FAILURE = Result(outcome="fail", signature="it broke")


def scan_of(cases, revisions=RELEASES, **environment):
    """Each case has a word for each revision.

    A number is its microseconds. `ok`, `same` and `spills` compile, and are not run. `fail` and `?` do not
    compile, and `-` is not launched. `ran`, `wrong` and `differs` were replayed, and not timed.
    """
    table = {case: dict(zip(revisions, words.split(), strict=True)) for case, words in cases.items()}
    seen = []
    for name in revisions:
        launches = [_launch(case, name, row[name]) for case, row in table.items() if row[name] != "-"]
        seen.append(Observation(variant=name, recording=Recording(result=Result(), launches=launches)))
    timings = [timing for case, row in table.items() if (timing := _timing(case, row)).results]
    device = Device(name="GPU", target="cuda:90", multiprocessors=1, l2_bytes=1, driver="")
    results = Results(run="", made="", device=device, torch="", flush_bytes=0, timings=timings, checks={})
    spec = ProbeSpec(
        subject=Subject(kind="script", name="k.py", path="k.py", content="", has_references=False),
        typed=["--kernel", "k.py"],
        target="cuda:90",
        threshold=5,
        budget=1,
        timeout=1,
        environment=EnvironmentInfo(python="python", python_version="3.11", **environment),
    )
    return read_scan(ScanRequest(spec=spec, revisions=revisions), seen, [results] if timings else [])


def _launch(case, revision, word):
    result = {"fail": FAILURE, "?": untestable("it cannot be told")}.get(word, Result())
    code = word if word == "same" else revision
    resources = {"registers": 64, "blocks_per_sm": 4, "occupancy": 0.5}
    binary = Binary(fingerprint=code, result=result, stack_bytes=1000 * (word == "spills"), **resources)
    return Launch(case=case, kernel="k", binaries=[binary])


def _timing(case, row):
    results, samples, differing = {}, {}, []
    for revision, word in row.items():
        name = _launch(case, revision, word).fingerprint
        if word.isdigit():
            samples[name] = [float(word)] * 64
        if word.isdigit() or word in ("ran", "wrong", "differs"):
            results[name] = FAILURE if word == "wrong" else Result()
        if word == "differs":
            differing.append(name)
    others = [name for name in results if name not in differing]
    changes = [
        OutputChange(variants=[one, other], output="y", is_tolerated=False)
        for one in others
        for other in differing
    ]
    return Timing(case=case, results=results, samples=samples, output_changes=changes)
