"""What each command makes of one replay's findings on outputs."""

from dataclasses import replace

import pytest

from tests.specs import probe_spec, script_subject
from triage.analysis.cause.judging import Judge
from triage.analysis.scan import read_scan
from triage.commands.verify.judge import BeforeAfter
from triage.migration import from_version_1
from triage.model.devices import Device
from triage.model.kernels import Binary, Gap, Launch, Recording
from triage.model.observations import Checked, Observation, Results
from triage.model.results import Result, untestable
from triage.model.spec import ScanRequest
from triage.model.studies import Study
from triage.model.timings import OutputChange, Timing
from triage.runs import validated

NAMES = ["old", "new", "newest"]
LAUNCHES = {name: Launch(case="k 8", kernel="k", binaries=[Binary(fingerprint=name)]) for name in NAMES}
OLD, NEW, NEWEST = (launch.fingerprint for launch in LAUNCHES.values())
WRONG = Result(outcome="fail", signature="y is wrong")
APART = OutputChange(
    variants=[OLD, NEW], output="y", is_tolerated=False, changed=1, elements=8, largest_error=2
)
ROUNDED = replace(APART, is_tolerated=True)


def timing(results=None, **facts):
    results = dict.fromkeys((OLD, NEW, NEWEST), Result()) | (results or {})
    samples = {name: [10] * 32 for name, result in results.items() if result.outcome != "untestable"}
    return Timing(case="k 8", results=results, samples=samples, **facts)


def observed(timed, names):
    spec = probe_spec(subject=script_subject("s.py"), exact=timed.exact)
    seen = [
        Observation(variant=n, recording=Recording(result=Result(), launches=[LAUNCHES[n]])) for n in names
    ]
    device = Device(name="GPU", target="cuda:90", multiprocessors=1, l2_bytes=1, driver="")
    return (
        spec,
        seen,
        [Results(run="", made="", device=device, torch="", flush_bytes=0, timings=[timed], checks={})],
    )


def scanned(timed, names=NAMES[:2]):
    spec, seen, results = observed(timed, names)
    return read_scan(ScanRequest(spec=spec, revisions=names), seen, results).verdict


@pytest.mark.parametrize(
    ("timed", "kinds", "status", "symptom", "ruling"),
    [
        (timing({NEW: WRONG}, output_changes=[APART]), ["regression"], "found", "outputs", "failed"),
        (timing({OLD: WRONG}, output_changes=[APART]), ["fix"], "found", None, "verified"),
        (timing(output_changes=[APART]), ["difference"], "found", "outputs", "applies"),
        (timing(output_changes=[ROUNDED]), [], "none", None, "verified"),
        (timing(output_changes=[ROUNDED], exact=True), ["difference"], "found", "outputs", "failed"),
        (timing(doubts=["the check always fails"]), [], "inconclusive", None, "applies"),
    ],
    ids=["broken", "fixed", "undecided", "bits", "exact", "doubt"],
)
def test_bisect_explain_and_verify_agree(timed, kinds, status, symptom, ruling):
    verdict = scanned(timed)
    assert ([change.kind for change in verdict.changes], verdict.status) == (kinds, status)
    assert verdict.has_findings == bool(symptom)
    study = Study(case="k 8", good=LAUNCHES["old"], bad=LAUNCHES["new"])
    assert Judge(study, [timed], 5).symptom == symptom
    spec, seen, results = observed(timed, NAMES[:2])
    assert BeforeAfter(spec, *seen, results).ruling.status == ruling


def test_a_change_of_bits_comes_with_its_share_and_its_largest_error():
    (change,) = scanned(timing(output_changes=[ROUNDED])).bit_changes
    assert change.summary.endswith("y in 1 of 8 elements (12.5%), by up to 2")


def test_the_neighbours_of_a_revision_that_the_driver_refuses_are_compared():
    refused = untestable("the driver cannot load it", "driver-too-old")
    timed = timing({NEW: refused}, output_changes=[replace(APART, variants=[OLD, NEWEST])])
    verdict = scanned(timed, NAMES)
    assert [each.outcome for each in verdict.outcomes.values()] == ["pass", "untestable", "pass"]
    assert [change.suspects for change in verdict.changes] == [("new", "newest")]
    assert scanned(timed).status == "inconclusive"


def test_outputs_that_could_not_be_replayed_are_no_all_clear_even_if_speed_is_not_asked_about():
    spec, seen, results = observed(timing({NEW: untestable("its inputs cannot be made again")}), NAMES[:2])
    request = ScanRequest(spec=spec.model_copy(update={"probes": ["correctness"]}), revisions=NAMES[:2])
    verdict = read_scan(request, seen, results).verdict
    assert verdict.status == "inconclusive" and "inputs cannot be made again" in verdict.headline


def test_what_version_1_blamed_on_the_later_revision_is_a_difference():
    failed = {"outcome": "fail", "signature": "y differs from the first revision's output"}
    stored = {"case": "k 8", "results": {OLD: {}, NEW: failed}, "samples": {OLD: [1] * 32, NEW: [1] * 32}}
    (change,) = scanned(validated(Timing, from_version_1(stored))).changes
    assert (change.kind, change.summary) == (
        "difference",
        "the outputs differ, and nothing shows which are wrong: y",
    )


@pytest.mark.parametrize(("launches", "status"), [(NAMES[:2], "inconclusive"), (["old", "old"], "none")])
def test_a_pass_in_the_interpreter_clears_only_equal_machine_code(launches, status):
    spec = observed(timing(), NAMES)[0]
    subject = replace(spec.subject, has_references=True)
    spec = spec.model_copy(update={"probes": ["correctness"], "subject": subject})
    checked = Checked(where="interpreter", result=Result(), cases={"k": Result()})
    recordings = [Recording(result=Result(), launches=[LAUNCHES[each]]) for each in launches]
    seen = [
        Observation(variant=n, recording=r, checked=checked) for n, r in zip(NAMES, recordings, strict=False)
    ]
    assert read_scan(ScanRequest(spec=spec, revisions=NAMES[:2]), seen, []).verdict.status == status


def test_checks_that_a_replay_leaves_out_are_no_all_clear():
    spec, seen, results = observed(timing(), NAMES[:2])
    recording = replace(seen[1].recording, unrun_checks=[Gap(what="the check", reason="it repeats")])
    seen[1] = seen[1].model_copy(update={"recording": recording})
    assert (
        read_scan(ScanRequest(spec=spec, revisions=NAMES[:2]), seen, results).verdict.status == "inconclusive"
    )
