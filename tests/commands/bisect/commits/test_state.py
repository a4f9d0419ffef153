"""What a search over a kernel's commits asks for and says, from observations that are written here."""

from tests.agreement.test_verdicts import GPU, Seen
from triage.analysis.commits.findings import read_search
from triage.analysis.commits.labels import progress_label
from triage.analysis.commits.log import SearchLog, span_key
from triage.analysis.commits.state import search_state
from triage.analysis.commits.wheels import wheel_of
from triage.model import commits
from triage.model.kernels import Binary, Launch, Recording
from triage.model.observations import Observation, Results
from triage.model.results import Result
from triage.model.timings import Timing

SHAS = [str(number) * 40 for number in range(8)]
GOOD, CULPRIT, BAD = SHAS[0], SHAS[4], SHAS[-1]
REVERTED, APPLIED = "e" * 40, "f" * 40
TRIALS = [
    commits.Trial(commit=CULPRIT, move="revert", low=GOOD, high=BAD, made=REVERTED),
    commits.Trial(commit=CULPRIT, move="apply", low=GOOD, high=BAD, made=APPLIED),
]
CODE = {
    "fast": {"registers": 128, "stack_bytes": 256},
    "also fast": {"registers": 128, "stack_bytes": 256},
    "slow": {"registers": 32, "stack_bytes": 936},
    "also slow": {"registers": 32, "stack_bytes": 936},
    "halfway": {"registers": 128, "stack_bytes": 400},
    "slowish": {"registers": 128, "stack_bytes": 520},
    "fails": {"result": Result(outcome="fail", signature="it does not compile")},
}


def log_of(codes, *, stand_in=False, trials=(), timed=(), moves_pin=False, pins=None):
    span = commits.Span(start=GOOD, end=BAD, names=("good", "bad"), rising=[True])
    route = commits.Route(
        shas=SHAS, steps=[commits.Step(commit=sha, moves_pin=moves_pin) for sha in SHAS[1:]]
    )
    request = commits.CommitRequest(
        spec=Seen().spec, repo="", spans=[span], typed=[], recipe="", overridden_pins=pins or {}
    )
    log = SearchLog(request, routes={span_key(GOOD, BAD): [route]}, trials=list(trials))
    for sha, code in codes.items():
        binary = Binary(fingerprint=code, grid=[1], threads=32, **CODE[code])
        recording = Recording(result=Result(), launches=[Launch(case="k", kernel="k", binaries=[binary])])
        log.tested[sha] = commits.Tested(commit=sha, origin="source", build=sha)
        log.observed[sha] = Observation(variant=sha, recording=recording)
    if stand_in:
        log.tested[GOOD] = commits.Tested(commit=GOOD, origin="stand-in", release="3.7.0")
    if timed:
        ids = {log.observed[sha].recording.launches[0].fingerprint: codes[sha] for sha in timed}
        samples = {name: [300.0 if "slow" in code else 100.0] * 64 for name, code in ids.items()}
        timing = Timing(case="k", results=dict.fromkeys(ids, Result()), samples=samples)
        log.results = [
            Results(device=GPU, timings=[timing], run="", made="", torch="", flush_bytes=0, checks={})
        ]
    return log


def test_the_generated_code_leads_to_the_commit_and_one_trip_confirms_it():
    codes = {GOOD: "fast", BAD: "also slow"}
    assert [each.ends for each in search_state(log_of(codes, stand_in=True)).guide.open] == [(GOOD, BAD)]

    codes |= {SHAS[3]: "also fast", CULPRIT: "slow"}
    search = read_search(log_of(codes, stand_in=True), has_bundle=True)
    assert (search.verdict.status, search.findings) == ("needs-gpu", [])
    (likely,) = search.likely
    assert likely.change.suspects == (CULPRIT,)
    assert likely.change.summary == "spills 256 -> 936 bytes/thread, registers 128 -> 32"
    assert search.slow == {SHAS[3]: "code differs", CULPRIT: "likely slower", BAD: "likely slower"}
    assert [CULPRIT] not in [each.suspects for each in search.candidates]
    assert [CULPRIT] in [each["suspects"] for each in search.as_json()["candidates"]]

    search = read_search(log_of(codes, stand_in=True, timed=codes))
    assert [(each.change.suspects, each.change.evidence) for each in search.findings] == [
        ((CULPRIT,), "timing")
    ]
    assert "registers 128 -> 32" in search.findings[0].change.summary
    assert search.slow == {CULPRIT: "slower", BAD: "slower"}


def test_the_first_bundle_holds_the_revert_and_the_application():
    codes = {GOOD: "fast", BAD: "slow", REVERTED: "also fast", APPLIED: "also slow"}
    sent = {sha for each in search_state(log_of(codes, trials=TRIALS)).untimed for sha in each.ends}
    assert sent == set(codes)
    (finding,) = read_search(log_of(codes, trials=TRIALS, timed=sent)).findings
    assert (finding.change.suspects, finding.proof, finding.change.ratio.value) == (
        (CULPRIT,),
        "revert-and-apply",
        3,
    )
    assert search_state(log_of(codes, trials=TRIALS[:1], timed=sent)).found == []


def test_equal_machine_code_singles_out_a_suspect_that_the_code_does_not_show_to_be_slow():
    codes = {GOOD: "slow", BAD: "also slow", REVERTED: "slow", APPLIED: "also slow"}
    search = read_search(log_of(codes, trials=TRIALS), has_bundle=True)
    assert (search.findings, [each.suspects for each in search.candidates]) == ([], [[CULPRIT]])
    search = read_search(log_of(codes | {APPLIED: "fast"}, trials=TRIALS), has_bundle=True)
    assert [each.suspects for each in search.candidates] == [SHAS[1:]]


def test_the_good_end_is_built_where_its_stand_in_does_not_lead_to_a_good_commit():
    for codes in (
        {GOOD: "slow", BAD: "slow"},
        {GOOD: "fast", BAD: "also fast"},  # only a trip to a GPU would tell
        {GOOD: "fails", BAD: "fails"},
        {GOOD: "fast", **dict.fromkeys(SHAS[4:], "slow")},
        {GOOD: "fast", SHAS[1]: "slow", BAD: "slow"},
    ):
        assert list(search_state(log_of(codes, stand_in=True)).untested) == [GOOD]


def test_no_trip_to_a_gpu_is_made_for_what_may_only_set_a_release_apart_from_builds():
    for shas, to_build in (([SHAS[1], BAD], [GOOD]), (SHAS[4:], [GOOD]), (SHAS[5:], [])):
        log = log_of({GOOD: "fast", **dict.fromkeys(shas, "also fast")})
        log.tested[GOOD] = commits.Tested(commit=GOOD, origin="release", release="3.7.0")
        assert list(search_state(log).untested) == to_build


def test_only_a_commit_with_the_good_ends_code_is_said_to_pass():
    codes = {GOOD: "fast", SHAS[1]: "fast", SHAS[2]: "slow", SHAS[3]: "also fast", BAD: "also fast"}
    assert [progress_label(log_of(codes), sha) for sha in codes] == [
        "pass",
        "pass",
        "likely slower (spills 256 -> 936 bytes/thread, registers 128 -> 32)",
        "code differs (like the bad end's)",
        "code differs (from the good end's)",
    ]
    assert progress_label(log_of({BAD: "slow"}), BAD) == "compiles"
    cleared = log_of({GOOD: "fast", BAD: "halfway"}, timed=[GOOD, BAD])
    assert read_search(cleared).slow == {}


def test_spills_that_grow_in_two_small_steps_lead_to_both():
    codes = {GOOD: "fast", SHAS[3]: "halfway", BAD: "slowish"}
    assert [each.ends for each in search_state(log_of(codes)).guide.open] == [(GOOD, SHAS[3]), (SHAS[3], BAD)]
    codes |= {SHAS[2]: "fast", SHAS[5]: "halfway", SHAS[6]: "slowish"}
    likely = read_search(log_of(codes), has_bundle=True).likely
    assert [each.change.suspects for each in likely] == [(SHAS[3],), (SHAS[6],)]


def test_spills_that_creep_are_laid_on_no_commit(monkeypatch):
    codes = {SHAS[at]: f"step {at}" for at in (0, 1, 3, 5, 7)}
    for number, code in enumerate(codes.values()):
        monkeypatch.setitem(CODE, code, {"registers": 128, "stack_bytes": 256 + 50 * number})
    monkeypatch.setattr("triage.analysis.commits.signals.HINT_FACTOR", 1.5)
    guide = search_state(log_of(codes)).guide
    assert (guide.found, guide.open, [each.ends for each in guide.unproven]) == ([], [], [(GOOD, BAD)])


def test_builds_that_lack_the_slowdown_of_the_published_wheel_are_no_all_clear():
    log = log_of({GOOD: "fast", BAD: "fast"})
    assert read_search(log).verdict.status == "none"
    log.observed[wheel_of(BAD)] = log_of({BAD: "slow"}).observed[BAD]
    verdict = read_search(log).verdict
    assert (
        verdict.status == "inconclusive" and "ready-made wheel of bad (spills 256 -> 936" in verdict.headline
    )


def test_overridden_pins_are_told_once():
    pins = {"llvm": "LLVM_SYSPATH", "ptxas": "TRITON_PTXAS_PATH"}
    for moves_pin, status in ((True, "inconclusive"), (False, "none")):
        verdict = read_search(log_of({GOOD: "fast", BAD: "fast"}, moves_pin=moves_pin, pins=pins)).verdict
        (told,) = [*verdict.notes, *(each.reason for each in verdict.gaps)]
        assert "the same llvm (LLVM_SYSPATH) and ptxas (TRITON_PTXAS_PATH)" in told
        assert verdict.status == status


def test_timed_steps_that_cancel_out_between_the_ends_are_told():
    codes = {GOOD: "slow", SHAS[1]: "fast", SHAS[3]: "fast", CULPRIT: "also slow", BAD: "also slow"}
    verdict = read_search(log_of(codes, timed=codes)).verdict
    assert verdict.changes == []
    assert [note.partition(":")[0] for note in verdict.notes] == [
        "Between the ends, k has a fix from 0000000000 to 1111111111",
        "Between the ends, k has a regression from 3333333333 to 4444444444",
    ]
