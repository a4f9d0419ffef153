"""Which of torch and Triton slows a step, where the two Inductors write other kernels."""

import dataclasses

import pytest

from tests.specs import probe_spec, script_subject
from triage.analysis.crossing import STEP, read_crossing
from triage.model.costs import Cost
from triage.model.crossings import CrossRequest, Stack
from triage.model.kernels import Binary, Launch, Recording
from triage.model.observations import Observation, Results
from triage.model.results import Result, untestable
from triage.model.timings import Timing

OLD = Stack(python="old", torch="torch 1", triton="3.6.0", triton_name="Triton 3.6.0")
NEW = Stack(python="new", torch="torch 2", triton="3.7.1", triton_name="Triton 3.7.1")


def launch(number, microseconds, is_complete):
    idle = {field.name: 0 for field in dataclasses.fields(Cost)}
    cost = Cost(**idle | {"instructions": microseconds, "independent_groups": 1, "is_complete": is_complete})
    binary = Binary(fingerprint=f"{number} {microseconds}", cost=cost)
    return Launch(case=f"fused_{number}", kernel=f"fused_{number}", binaries=[binary])


def cross(*corners, is_complete=True, results=()):
    """Each corner is the times of its kernels, an error, or None if it cannot be tested."""
    spec = probe_spec(subject=script_subject("model.py"))
    names = [torch.beside(triton) for torch in (OLD, NEW) for triton in (OLD, NEW)]
    seen = []
    for name, times in zip(names, corners, strict=True):
        launches, result = [], untestable("too old")
        if isinstance(times, str):
            result = Result(outcome="fail", signature=times)
        elif times:
            launches, result = [launch(*each, is_complete) for each in enumerate(times)], Result()
        seen.append(Observation(variant=name, recording=Recording(result=result, launches=launches)))
    request = CrossRequest(spec=spec, good=OLD, bad=NEW, wheels={}, typed=[])
    return read_crossing(request, seen, results, has_bundle=True)


@pytest.mark.parametrize(
    ("corners", "cause"),
    [
        (([100], [100], [100, 100], [100, 100]), "torch"),
        (([100], [200], [50, 50], [50, 150]), "triton"),
        (([100], [100], [50, 50], [50, 150]), "both"),
        (([100], [150], [75, 75], [110, 110]), "both"),
        (([100], [100], None, [100, 100]), "undecided"),
        (([100], None, [100, 100], [100, 100]), "torch"),
    ],
)
def test_a_slower_step_is_traced_by_its_totals(corners, cause):
    crossing = cross(*corners)
    assert (crossing.blames[0].change.case, crossing.cause) == (STEP, cause)
    assert "not timed" in crossing.verdict.headline


@pytest.mark.parametrize(
    ("corners", "cause", "status"),
    [
        (([9], "error", [9], "error"), "triton", "found"),
        (([9], [9], "error", "error"), "torch", "found"),
        (([9], "error", "error", "error"), "either", "found"),
        (([9], "another", "another", "error"), "undecided", "found"),
        (([9], "error", None, [9]), None, "none"),
        (("error", "error", "error", "error"), None, "inconclusive"),
        (("another", [9], [9], "error"), None, "inconclusive"),
        ((None, [9], [9], "error"), None, "inconclusive"),
    ],
)
def test_a_failure_is_traced_by_its_kind(corners, cause, status):
    crossing = cross(*corners)
    assert (crossing.cause, crossing.verdict.status) == (cause, status)


def test_kernels_of_one_name_under_two_torches_are_not_compared():
    crossing = cross([20, 200], [20, 200], [200, 21], [200, 21])
    assert (crossing.blames, crossing.verdict.status) == ([], "needs-gpu")


def test_a_kernel_that_triton_slows_counts_even_if_the_step_hides_it():
    crossing = cross([1000, 20], [1000, 60], [20, 1000], [60, 1000])
    assert [(each.change.case, each.cause) for each in crossing.blames] == [("fused_0", "triton")]


def test_estimates_without_a_loops_length_blame_nothing():
    crossing = cross([100], [100], [100, 100], [100, 100], is_complete=False)
    assert (crossing.blames, crossing.verdict.status) == ([], "needs-gpu")


@pytest.mark.parametrize(("microseconds", "cause", "status"), [(56, "torch", "found"), (51, None, "none")])
def test_timings_overrule_the_estimates(microseconds, cause, status):
    timings = [
        Timing(case=each.case, results={each.fingerprint: Result()}, samples={each.fingerprint: [time] * 20})
        for each, time in (
            (launch(0, 100, True), 100),
            (launch(0, 90, True), microseconds),
            (launch(1, 90, True), microseconds),
        )
    ]
    results = Results.model_construct(timings=timings, checks={}, live={})
    crossing = cross([100], [100], [90, 90], [90, 90], results=[results])
    assert (crossing.cause, crossing.verdict.status) == (cause, status)
    assert all(change.evidence == "timing" for change in crossing.verdict.changes)


def test_the_same_machine_code_is_no_regression():
    assert cross([100], [100], [100], [100]).verdict.status == "none"
