"""Which component gets the blame, from given mixes. `test_command.py` mixes real compilers."""

import pytest

from tests.commands.explain.support import NEW, OLD, binary, failing, finding, mix, swap, under
from triage.analysis.cause import knobs
from triage.analysis.cause.backends import backend_diff
from triage.analysis.cause.components import differing, sets_to_try
from triage.analysis.halving import first_showing
from triage.model.kernels import Binary
from triage.model.results import untestable
from triage.model.studies import Crossing, StageDiff

LATE = ["lowering", "llvm-opt", "llvm-backend", "ptxas"]
PTX = {"ptx": "0" * 32}
GOOD, BAD = binary("good", stages=PTX), binary("bad", stages=PTX)
UNPARSED = Binary(result=untestable("it cannot parse that IR"))


def timed(microseconds, unparsed=lambda _: False, *variants, **more):
    """`microseconds` gives a mix's time from what it has of BAD, or None if it was not timed."""
    mixes, times = [], {"good": 100, "bad": 200, **more}
    for chosen in sets_to_try(LATE):
        name = "+".join(chosen)
        mixes.append(mix(UNPARSED if unparsed(set(chosen)) else binary(name), *chosen))
        if not unparsed(set(chosen)) and microseconds(set(chosen)):
            times[name] = microseconds(set(chosen))
    return finding(GOOD, BAD, *variants, times=times, crossing=Crossing(components=LATE, mixes=mixes))


@pytest.mark.parametrize("cause", [["lowering"], ["llvm-opt", "ptxas"], LATE[:3], LATE])
def test_the_smallest_set_that_is_slow_is_blamed(cause):
    blame = timed(lambda chosen: 195 if chosen >= set(cause) else 101).blame
    assert (blame.components, blame.is_span, blame.also) == (cause, False, [])


def test_two_halves_of_a_slowdown_are_blamed_together():
    found = timed(lambda chosen: 100 * 1.41 ** len(chosen & {"lowering", "ptxas"}))
    assert (found.blame.components, found.project) == (["lowering", "ptxas"], "Triton")


def test_a_second_component_that_does_it_alone_is_named():
    found = timed(lambda chosen: 200 if chosen & {"llvm-opt", "ptxas"} else 100)
    assert "It also shows with only ptxas from BAD" in found.cause_text


def test_where_the_ir_does_not_cross_the_span_is_named():
    found = timed(
        lambda c: 200 if "lowering" in c else 100, lambda c: "lowering" in c and "llvm-opt" not in c
    )
    assert (found.blame.components, found.blame.is_span) == (["lowering", "llvm-opt"], True)
    assert "does not cross" in found.cause_text
    assert timed(lambda _: 100, lambda _: True).blame.components == []


def test_nobody_is_blamed_before_the_mixes_are_timed():
    found = timed(lambda chosen: None if chosen == {"ptxas"} else 200)
    assert (found.blame.components, "have not run on a GPU" in found.cause_text) == ([], True)


@pytest.mark.parametrize(("without", "named"), [(101, "licm"), (150, None)])
def test_a_pass_is_named_only_if_its_absence_cures(without, named):
    variant = under(knobs.without_pass("licm"), binary("off"))
    found = timed(lambda chosen: 200 if "llvm-opt" in chosen else 100, lambda _: False, variant, off=without)
    assert (found.blame.compiler_pass, found.project) == (named, "LLVM")


def test_a_mix_that_fails_in_another_way_does_not_show_the_failure():
    mixes = [mix(failing("other"), "ttgir"), mix(failing("bug"), "lowering")]
    crossing = Crossing(components=["ttgir", *LATE], mixes=mixes)
    assert finding(GOOD, failing("bug"), crossing=crossing).blame.components == ["lowering"]


@pytest.mark.parametrize(
    ("ran", "wrong", "components", "fault"),
    [
        (["O0"], [], ["ptxas"], "ptxas"),
        (["O0"], ["O0"], ["lowering"], "triton"),
        ([], [], [], "undecided"),
    ],
)
def test_one_ptxas_is_cleared_of_wrong_outputs_only_by_turning_it_off(ran, wrong, components, fault):
    found = finding(
        GOOD,
        BAD,
        under(knobs.PTXAS_OFF, binary("O0")),
        times=dict.fromkeys(["good", "bad", "lowered", *ran], 100),
        wrong=["bad", "lowered", *wrong],
        ptxas=(OLD, OLD),
        crossing=Crossing(components=LATE, mixes=[mix(binary("lowered"), "lowering")]),
    )
    assert (found.blame.components, found.cause) == (components, fault)
    if fault == "ptxas":
        assert (found.project, found.line(found.workarounds[0])) == ("NVIDIA", "export DISABLE_PTXAS_OPT=1")


def test_only_components_from_the_first_difference_on_are_mixed():
    assert differing(StageDiff(stage="llir", same=["ttgir"])) == LATE
    assert differing(StageDiff(stage="ttgir", same=["ttir"])) == ["ttgir", *LATE]
    assert differing(None) == ["ttir", "ttgir", *LATE]


def test_the_first_pass_that_shows_it_is_found():
    assert [first_showing(110, lambda limit, at=at: limit >= at) for at in (0, 1, 92, 110)] == [
        None,
        1,
        92,
        110,
    ]


def test_a_backend_is_compared_by_component_without_comments():
    before = """
def make_llir(src):
    passes.add_cse(pm)  # a comment
    slp = "bf16" in src
    llvm.optimize_module(mod, slp=slp)
"""
    after = before.replace('"bf16" in src', "True").replace("a comment", "another")
    assert backend_diff("llvm-opt", before, after) == "-slp = 'bf16' in src\n+slp = True"
    assert backend_diff("lowering", before, after) == ""


@pytest.mark.parametrize(("round_trip", "components"), [(198, ["lowering"]), (102, [])])
def test_a_round_trip_with_other_code_must_behave_like_its_side(round_trip, components):
    crossing = Crossing(
        components=LATE, mixes=[mix(binary("a"), "lowering")], round_trips=[mix(binary("trip"), *LATE)]
    )
    times = {"good": 100, "bad": 200, "a": 200, "trip": round_trip, "knob": 100}
    found = finding(GOOD, BAD, under(knobs.LLVM_OFF, binary("knob")), times=times, crossing=crossing)
    assert (found.blame.components, bool(found.workarounds)) == (components, bool(components))


def test_a_part_that_is_harmless_in_a_wider_mix_leaves_no_span():
    mixes = [
        mix(binary("a"), "lowering"),
        mix(UNPARSED, "llvm-opt"),
        mix(failing("bug"), "lowering", "llvm-opt"),
        mix(binary("b"), "llvm-opt", "llvm-backend"),
    ]
    found = finding(GOOD, failing("bug"), crossing=Crossing(components=LATE, mixes=mixes))
    assert (found.blame.components, found.blame.is_span) == (["lowering", "llvm-opt"], False)


@pytest.mark.parametrize(
    ("ptxas", "project", "reason"),
    [((OLD, NEW), "NVIDIA", ""), ((NEW, OLD), "Triton", "to ship"), ((OLD, OLD), "Triton", "calls it")],
)
def test_nvidia_gets_no_report_of_tritons_flags_or_of_what_it_has_fixed(ptxas, project, reason):
    swaps = [] if ptxas[0] == ptxas[1] else [swap("bad", binary("a")), swap("good", failing("bug"))]
    crossing = Crossing(components=LATE, mixes=[mix(failing("bug"), "ptxas")])
    found = finding(GOOD, failing("bug"), *swaps, ptxas=ptxas, crossing=crossing)
    assert (found.blame.components, found.project, reason in found.cause_text) == (["ptxas"], project, True)


@pytest.mark.parametrize(
    ("shared", "good", "project"),
    [(None, "3.8.0", "LLVM"), ("7d5d", "3.8.0", "Triton"), (None, "3.10.0", "Triton")],
)
def test_llvm_gets_no_report_of_tritons_settings_or_of_what_it_has_fixed(shared, good, project):
    crossing = Crossing(components=LATE, mixes=[mix(failing("bug"), "llvm-backend")], shared_llvm=shared)
    found = finding(GOOD, failing("bug"), crossing=crossing)
    found.sides.names["good"] = good
    assert (found.blame.components, found.project) == (["llvm-backend"], project)


def test_another_ptxas_is_tried_from_where_triton_first_asks_for_its_version():
    """Up to 3.4, Triton refuses that of CUDA 13 there, although it would assemble the PTX."""
    (knob,) = [
        each for each in knobs.candidates("outputs", "cuda", {"13.0": "/ptxas"}) if each.is_other_ptxas
    ]
    assert knob.component == "llvm-backend"
