"""One set of observations, put to the judging of every command, gets one answer."""

from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tests.specs import probe_spec
from triage.analysis.commits.findings import read_search
from triage.analysis.commits.log import SearchLog, span_key
from triage.analysis.scan import read_scan
from triage.commands.compare import records as compared
from triage.commands.compare.launches import read_launches
from triage.commands.compare.providers import read_comparison
from triage.commands.explain.cases import read_explanation
from triage.commands.explain.records import ExplainRequest, Explanation
from triage.commands.tune.cases import read_tuning
from triage.commands.tune.request import TuneRequest
from triage.commands.verify.judge import BeforeAfter
from triage.model import commits
from triage.model.devices import Device
from triage.model.kernels import Binary, Launch, Recording, Tuning
from triage.model.observations import Observation, Results, Sampled
from triage.model.results import Result
from triage.model.spec import Metric, ScanRequest
from triage.model.studies import Study
from triage.model.subjects import Subject
from triage.model.timings import Timing
from triage.runs import parse_stored

OLD, NEW = "a" * 40, "b" * 40
CASE = "kernel 8"
GPU = Device(name="GPU", target="cuda:90", multiprocessors=132, l2_bytes=1, driver="")
SUBJECT = Subject(name="k.py", path="k.py", content="", kind="kernel-file", has_references=True)
STORED = Path(__file__).parents[1] / "stored/v1"


@dataclass(frozen=True)
class Seen:
    """One case under two variants. Its time under the new one is `ratios` times that under the old."""

    ratios: tuple[float, ...] = ()  # none: it was not timed
    threshold: float = 5
    noise_floor: float = 0
    live: bool = False
    new_binaries: tuple[dict, ...] = ({},)  # how each autotune config differs under the new variant
    ran: Result = Result()  # under the new variant, on the GPU

    @property
    def spec(self):
        return probe_spec(subject=SUBJECT, threshold=self.threshold)

    def samples(self, name):
        ratios = [ratio for ratio in self.ratios for _ in range(2)] * 16
        return [100 * ratio if name == NEW else 100 for ratio in ratios]

    def launch(self, name):
        binaries = []
        for number, changes in enumerate(self.new_binaries):
            binary = Binary(config=str(number), fingerprint=f"{name} {number}", grid=[1], threads=32)
            binaries.append(replace(binary, **changes) if name == NEW else binary)
        return Launch(case=CASE, kernel="kernel", binaries=binaries)

    def observations(self):
        recordings = {name: Recording(result=Result(), launches=[self.launch(name)]) for name in (OLD, NEW)}
        return [Observation(variant=name, recording=each) for name, each in recordings.items()]

    def timing(self, ids):
        return Timing(
            case=CASE,
            results={ids[OLD]: Result(), ids[NEW]: self.ran},
            samples={ids[name]: self.samples(name) for name in ids},
            noise_floor=self.noise_floor,
        )

    def results(self, ids=None):
        if not self.ratios:
            return []
        live = {}
        if not ids and self.live:
            ids = {name: f"build of {name}" for name in (OLD, NEW)}
            for name in ids:
                live[name] = Recording(result=Result(), launches=[replace(self.launch(name), live=ids[name])])
        timing = self.timing(ids or {name: self.launch(name).fingerprint for name in (OLD, NEW)})
        facts = {"run": "", "made": "", "torch": "", "flush_bytes": 0, "checks": {}}
        return [Results(device=GPU, timings=[timing], live=live, **facts)]


def releases(seen):
    request = ScanRequest(spec=seen.spec, revisions=[OLD, NEW])
    return read_scan(request, seen.observations(), seen.results(), has_bundle=True).verdict


def search_log(spec, observations, metric=None, **observed):
    span = commits.Span(start=OLD, end=NEW, names=("old", "new"), rising=[True])
    return SearchLog(
        commits.CommitRequest(spec=spec, repo="", spans=[span], typed=[], recipe="", metric=metric),
        routes={span_key(OLD, NEW): [commits.Route(shas=[OLD, NEW], steps=[commits.Step(commit=NEW)])]},
        tested={sha: commits.Tested(commit=sha, origin="source", build=sha) for sha in (OLD, NEW)},
        observed={each.variant: each for each in observations},
        **observed,
    )


def between_commits(seen):
    spec = seen.spec if seen.ratios else seen.spec.model_copy(update={"probes": ["codegen"]})
    # A search times an unclear pair once more before it gives up.
    return read_search(search_log(spec, seen.observations(), results=seen.results() * 2)).verdict


def providers():
    return [compared.Provider(name=name, kind="triton", revision=name) for name in (OLD, NEW)]


def compare_launches(seen):
    request = compared.CompareRequest(
        spec=seen.spec, revisions=[OLD, NEW], subjects=[SUBJECT], providers=providers(), passes=[], typed=[]
    )
    return read_launches(request, seen.observations(), seen.results(), has_bundle=True).verdict


def compare_providers(seen):
    cells = {name: compared.Cell(result=Result(), device=seen.samples(name)) for name in (OLD, NEW)}
    if seen.ran.failed:
        cells[NEW] = compared.Cell(result=seen.ran)
    results = compared.CompareResults(
        kernel="k.py",
        command="",
        started="",
        threshold=seen.threshold,
        providers=providers(),
        setup=compared.Setup(device=GPU, versions={}, flush_bytes=0, timer={}, sources=[], cases=[CASE]),
        rows=[compared.Row(case=CASE, phase="forward", cells=cells, noise_floor=seen.noise_floor)],
    )
    return read_comparison(results).verdict


def explain(seen):
    request = ExplainRequest(spec=seen.spec, good=OLD, bad=NEW, builds=[])
    study = Study(case=CASE, good=seen.launch(OLD), bad=seen.launch(NEW), config="0")
    explanation = Explanation(studies=[study], tapes={}, ptxas={})
    results = replace(seen, live=False).results()
    return read_explanation(request, explanation, results, awaits_gpu=not results).verdict


def before_after(seen):
    return BeforeAfter(seen.spec, *seen.observations(), seen.results())


def verify(seen):
    return before_after(seen).verdict


def tune(seen):
    """The new variant is the listed config, so a slowdown is a win for the old one, the proposal."""
    binaries = [
        Binary(config=NEW, tuning=Tuning(source="", listed=1)),
        Binary(config=OLD, tuning=Tuning(source="", listed=1, reason="it is a test")),
    ]
    recording = Recording(result=Result(), launches=[Launch(case=CASE, kernel="kernel", binaries=binaries)])
    request = TuneRequest(spec=seen.spec, revision="installed", build="")
    return read_tuning(request, recording, seen.results({OLD: OLD, NEW: NEW}), {}).verdict


WITH_CODE = [releases, between_commits, compare_launches, explain, verify]
EVERY = [*WITH_CODE, compare_providers, tune]
WRONG = Result(outcome="fail", signature="Y differs")
UNCLEAR = (*[1.036] * 4, 1.043, *[1.057] * 4)
SPILLS = {"stack_bytes": 400}


@pytest.mark.parametrize("command", EVERY)
@pytest.mark.parametrize(
    ("seen", "status", "evidence"),
    [
        pytest.param(Seen((2,)), "found", ["timing"], id="2x"),
        pytest.param(Seen((2,), noise_floor=4, live=True), "found", ["timing"], id="2x live"),
        pytest.param(Seen((1.01,)), "none", [], id="1%"),
        pytest.param(Seen((1.03,), threshold=2), "found", ["timing"], id="3% in one process"),
        pytest.param(Seen((1.03,), threshold=2, noise_floor=4, live=True), "none", [], id="3% in two"),
        pytest.param(Seen(UNCLEAR), "inconclusive", [], id="1.043 (1.036 to 1.057)"),
        pytest.param(Seen((1,), ran=WRONG), "found", ["outcome"], id="wrong outputs"),
        pytest.param(Seen((1.01,), new_binaries=(SPILLS,)), "none", [], id="spills that cost nothing"),
    ],
)
def test_a_timed_case_gets_one_answer(command, seen, status, evidence):
    verdict = command(seen)
    assert (verdict.status, [change.evidence for change in verdict.changes]) == (status, evidence)
    assert verdict.has_findings == (status == "found")
    assert len(verdict.unclear) == (status == "inconclusive")


@pytest.mark.parametrize("command", WITH_CODE)
@pytest.mark.parametrize(
    ("binaries", "summaries"),
    [
        ((SPILLS,), ["spills 0 -> 400 bytes/thread (0)"]),
        (({},), []),
        ((SPILLS, {}, {}), []),
    ],
)
def test_generated_code_gets_one_answer(command, binaries, summaries):
    assert [change.summary for change in command(Seen(new_binaries=binaries)).changes] == summaries


@pytest.mark.parametrize(
    ("seen", "status"),
    [
        (Seen((2,), noise_floor=4, live=True), "failed"),
        (Seen(UNCLEAR), "applies"),
        (Seen(), "applies"),  # its code differs, and was not timed
        (Seen(tuple(1 / ratio for ratio in UNCLEAR)), "verified"),
        (Seen((1.03,), threshold=2, noise_floor=4, live=True), "verified"),
    ],
)
def test_a_group_is_verified_only_if_it_is_clearly_no_slower(seen, status):
    assert before_after(seen).ruling.status == status


@pytest.mark.parametrize(
    ("ratios", "better", "status"),
    [((2,), "lower", "found"), ((0.5,), "higher", "found"), (UNCLEAR, "lower", "inconclusive")],
)
def test_a_printed_number_gets_one_answer(ratios, better, status):
    seen, metric = Seen(ratios), Metric(better=better)
    spec = seen.spec.model_copy(update={"subject": None})
    observations = [Observation(variant=name, runs=[Result()] * 5) for name in (OLD, NEW)]
    samples = {name: seen.samples(name) for name in (OLD, NEW)}

    log = search_log(spec, observations, metric, sampled=[Sampled(order=0, samples=samples)] * 2)
    verified = BeforeAfter(spec, *observations, metric=metric, numbers=(samples[OLD], samples[NEW]))

    for verdict in (read_search(log).verdict, verified.verdict):
        assert (verdict.status, verdict.has_findings) == (status, status == "found")
    assert verified.ruling.status == ("failed" if status == "found" else "applies")


def test_a_step_that_is_not_clear_of_the_threshold_is_located_but_not_blamed():
    seen = Seen(UNCLEAR)
    search = read_search(search_log(seen.spec, seen.observations(), results=seen.results()))
    assert ([each.suspects for each in search.candidates], search.findings) == ([[NEW]], [])
    assert "1.043x (1.036 to 1.057)" in search.verdict.headline


def test_the_processes_of_a_version_1_comparison_have_the_noise_floor():
    stored = parse_stored(compared.CompareResults, (STORED / "compare-h100.results.json").read_bytes(), "")
    assert {row.noise_floor for row in stored.rows} == {4}


@pytest.mark.parametrize("version", [1, 2])
def test_report_opens_the_results_of_compare(cli, tmp_path, version):
    content = (STORED / "compare-h100.results.json").read_bytes()
    if version == 2:
        content = parse_stored(compared.CompareResults, content, "").model_dump_json().encode()
    (tmp_path / "r.results.json").write_bytes(content)

    ran = cli("report", "r.results.json", "--out", "r.md", "--json")

    assert (ran.code, ran.json["status"], "H100" in ran.json["device"]) == (0, "none", True)
    assert "## Device time" in (tmp_path / "r.md").read_text()
    assert (tmp_path / "r.results.json").read_bytes() == content
