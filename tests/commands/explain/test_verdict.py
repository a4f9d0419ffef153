"""Whole explanations of given binaries: their status, JSON and rendered reports."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.commands.explain.support import NEW, OLD, binary, failing, launch, swap
from tests.specs import probe_spec
from triage.analysis.changes import Change
from triage.cache import Cache
from triage.commands.bisect import summaries
from triage.commands.explain.records import KIND, ExplainRequest, Explanation
from triage.commands.explain.report import explain_report
from triage.commands.explain.reproducers import is_like
from triage.model.kernels import Recording
from triage.model.results import Result
from triage.model.studies import Reproducer, StageDiff, Study
from triage.reports.writer import Destination, write
from triage.runs import start_run

SPEC = probe_spec()
GOOD, BAD = binary("good", unplayable="it is made up"), binary("bad", 66, unplayable="it is made up")


@pytest.fixture
def run(tmp_path):
    request = ExplainRequest(spec=SPEC, good="3.8.0", bad="3.9.0", builds=[])
    with start_run(Cache(tmp_path / "cache"), KIND, request) as started:
        yield started


def explained(run, good, bad, stage_diff=None, **more):
    """The JSON, and the report."""
    cut = Reproducer(text="print()", checked="It was run.")
    study = Study(
        case="kernel 8", good=launch(good), bad=launch(bad), stage_diff=stage_diff, deep=True, reproducer=cut
    )
    facts = {"tapes": dict.fromkeys(("good", "bad"), "0" * 32), "ptxas": {"good": OLD, "bad": NEW}} | more
    run.save(KIND, "", Explanation(studies=[study], **facts))
    report = explain_report(run, Destination(run))
    return report.verdict.as_json() | report.json, write(report, Destination(run))["report"].read_text()


def test_amd_assembly_is_the_interfaces_ptx_and_keeps_its_name(run):
    result, report = explained(run, GOOD, BAD, StageDiff(stage="amdgcn", same=["llir"]), ptxas={})
    [case] = result["cases"]
    assert (case["first_differing_stage"], case["stage_name"], case["fault"]) == ("ptx", "AMDGCN", "triton")
    assert "First differing stage: AMDGCN" in report
    assert "no ptxas runs for this target" in report


@pytest.mark.parametrize(
    ("stage_diff", "ptxas", "cause"),
    [
        (None, {"good": OLD}, "triton"),
        (StageDiff(stage="llir", fails=True), {"good": OLD, "bad": NEW}, "triton"),
        (StageDiff(stage="binary", fails=True), {"good": OLD, "bad": NEW}, "undecided"),
        (None, {"good": OLD, "bad": NEW}, "undecided"),
    ],
)
def test_without_a_swap_a_failure_is_tritons_only_if_ptxas_is_out_of_it(run, stage_diff, ptxas, cause):
    result, report = explained(run, GOOD, failing("bug"), stage_diff, ptxas=ptxas)
    assert (result["cases"][0]["fault"], "The cause is in Triton" in report) == (cause, cause == "triton")


@pytest.mark.parametrize(
    ("seen", "status", "words"),
    [
        ({}, "none", "No case regressed"),
        ({"unreached": ["kernel 9"]}, "inconclusive", "3.9.0 does not launch every case"),
        ({"script_failure": "AttributeError: gone"}, "found", "fails under 3.9.0: AttributeError: gone"),
    ],
)
def test_equal_code_is_no_answer_if_the_script_stops_early(run, seen, status, words):
    result, _ = explained(run, GOOD, GOOD, StageDiff(), **seen)
    assert (result["status"], words in result["summary"]) == (status, True)


def test_the_order_is_questioned_only_if_bad_works(run):
    assert "GOOD comes first" in explained(run, failing("bug"), BAD)[0]["summary"]
    assert "GOOD comes first" not in explained(run, failing("bug"), failing("bug"))[0]["summary"]


@pytest.mark.parametrize(("evidence", "cause"), [("timing", "ptxas"), ("outcome", "undecided")])
def test_a_summary_does_not_judge_a_wrong_result_by_registers(run, monkeypatch, evidence, cause):
    study = Study(case="kernel 8", good=launch(GOOD), bad=launch(BAD))
    swapped = study.model_copy(update={"variants": [swap("bad", GOOD), swap("good", BAD)]})
    sides = {side: Recording(result=Result(), ptxas=ptxas) for side, ptxas in (("good", OLD), ("bad", NEW))}
    change = Change("kernel 8", "regression", "3.8.0", "3.9.0", ("3.9.0",), evidence, "")
    monkeypatch.setattr(summaries, "_worst", lambda *_: [(change, sides, study)])

    [summary] = summaries.load_summaries(SimpleNamespace(load=lambda *_: swapped), SPEC, [change])

    assert summary.as_json()["fault"] == cause


def test_the_command_offered_has_none_of_bisects_own_flags():
    bisected = SPEC.model_copy(update={"live": True, "time_all": True, "match": "x", "probes": ["perf"]})
    assert bisected.explain_command("a", "b") == "triage explain --kernel k.py a b --timeout=1"


def test_a_reproducer_may_have_the_other_sides_grid_but_no_other_code():
    regridded = replace(binary("other"), grid=[792, 1, 1])
    assert is_like(regridded, GOOD)
    assert not is_like(regridded, BAD)
    assert not is_like(binary("other"), GOOD)
