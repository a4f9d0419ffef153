"""The one writer, on a tuning that is written out here."""

from dataclasses import replace
from pathlib import Path

import pytest

from triage.cache import Cache
from triage.commands.tune.request import KIND, TuneRequest
from triage.measure import observe
from triage.measure.replay import save_results
from triage.model.devices import Device
from triage.model.kernels import Binary, Launch, Recording, Tuning
from triage.model.observations import Observation, Results
from triage.model.results import Result
from triage.model.spec import EnvironmentInfo, ProbeSpec
from triage.model.timings import Timing
from triage.runs import start_run

SPEC = ProbeSpec(
    typed=["--kernel", "k.py"],
    target="cuda:90",
    threshold=5,
    budget=1,
    timeout=1,
    environment=EnvironmentInfo(python="python", python_version="3.11"),
)


@pytest.fixture
def tuning(tmp_path):
    """A saved run in which the listed config takes 100 µs, and the proposal `times`."""

    def save(times):
        listed = Binary(config="BLOCK=64", tuning=Tuning(source="triton.Config(64)", listed=1))
        tuned = Tuning(source="triton.Config(512)", listed=1, reason="it is small")
        launch = Launch(
            case="k 8", kernel="k", binaries=[listed, replace(listed, config="BLOCK=512", tuning=tuned)]
        )
        samples = {"BLOCK=64": [100] * len(times), "BLOCK=512": times}
        timing = Timing(case="k 8", results=dict.fromkeys(samples, Result()), samples=samples)
        device = Device(name="GPU", target="cuda:90", multiprocessors=1, l2_bytes=1, driver="")
        request = TuneRequest(spec=SPEC, revision="installed", build="")
        with start_run(Cache(tmp_path / "cache"), KIND, request) as run:
            recording = Recording(result=Result(), launches=[launch])
            run.save(observe.KIND, "installed", Observation(variant="installed", recording=recording))
            facts = {"run": run.id, "made": "", "torch": "", "flush_bytes": 0, "checks": {}}
            save_results(run, Results(device=device, timings=[timing], **facts))
        return run.id

    return save


def test_a_win_gets_its_side_files_and_exit_status(call, tuning, tmp_path):
    ran = call("report", tuning([50] * 64), "--out", "r.md", "--json", "--fail-on-findings")
    assert (ran.code, ran.json["status"]) == (3, "found")
    assert [ran.json[key] for key in ("report", "csv", "pull_request")] == ["r.md", "r.csv", "r.pr.md"]
    assert "| 100.0 | 50.0 | 0.50x (0.50 to 0.50) |" in (tmp_path / "r.pr.md").read_text()


def test_an_unclear_gain_is_no_all_clear_but_the_table_is_an_answer(call, tuning, tmp_path):
    ran = call("report", tuning([94, 94, 96, 96] * 16), "--out", "r.md", "--json", "--fail-on-findings")
    assert (ran.code, ran.json["status"], "pull_request" in ran.json) == (0, "inconclusive", False)
    assert "`BLOCK=512` takes 0.950x (0.940 to 0.960)" in (tmp_path / "r.md").read_text()


def test_a_proposal_that_may_only_be_slower_leaves_no_doubt(call, tuning):
    assert call("report", tuning([104, 104, 106, 106] * 16), "--json").json["status"] == "none"


def test_a_bad_template_of_a_side_file_writes_nothing(call, tuning, tmp_path):
    (tmp_path / "own/tune").mkdir(parents=True)
    (tmp_path / "own/tune/pull_request.md.j2").write_text("{{ broken")
    ran = call("report", tuning([50] * 64), "--out", "r.md", "--templates", "own")
    assert (ran.code, list(tmp_path.glob("r.*"))) == (2, [])


def test_a_report_opens_with_the_configs_to_add(call, tuning, tmp_path):
    call("report", tuning([50] * 64), "--out", "r.md")
    parts = (tmp_path / "r.md").read_text().split("\n\n")
    assert parts[2:5] == ["## Next", "Add to `k`:", "```python\ntriton.Config(512),\n```"]


def test_the_html_page_has_the_rows_that_the_markdown_leaves_out(call, tuning, tmp_path, monkeypatch):
    monkeypatch.setattr("triage.commands.tune.report.MAX_CONFIGS", 1)
    call("report", tuning([50] * 64), "--out", "r.md", "--html", "r.html")
    assert "| `BLOCK=64`" not in (tmp_path / "r.md").read_text()
    assert "<td><code>BLOCK=64</code>" in (tmp_path / "r.html").read_text()


def test_the_html_page_has_the_plot_when_the_report_goes_to_a_stream(call, tmp_path):
    bundle = Path(__file__).parents[1] / "stored/v1/bisect-bundle.zip"
    call("report", bundle, "--out", "/dev/null", "--html", "r.html")
    assert 'src="data:image/png' in (tmp_path / "r.html").read_text()
