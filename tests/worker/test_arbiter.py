"""Who is blamed for outputs that differ. Functions stand in for the launches."""

import itertools

import pytest

from triage.model.kernels import Binary, Check, Closeness, Launch
from triage.model.results import Result
from triage.model.timings import VariantLaunch

pytestmark = pytest.mark.triton


def right():
    import torch

    return torch.linspace(1, 2, 1000)


def wrong():
    y = right()
    y[:250] += 0.5
    return y


def launchable(name, *configs, unoptimised=None):
    from triage.worker.device.arbiter import Launchable

    launches = {f"c{index}": lambda y=y: {"y": y() if callable(y) else y} for index, y in enumerate(configs)}
    return Launchable(name, launches, lambda: None if unoptimised is None else {"y": unoptimised})


def judged(*launchables, exact=False, covered=()):
    from triage.worker.device.arbiter import OutputArbiter, Rulings

    rulings = Rulings(covered={name: {"y"} for name in covered})
    arguments = {"x": right().bfloat16(), "y": right()}
    OutputArbiter(arguments, rulings, exact=exact).judge(launchables)
    return rulings


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_unoptimised_compile_blames_the_wrong_variant_wherever_it_stands(order):
    outputs = {"a": right(), "wrong": wrong(), "b": right()}
    row = [launchable(name, y, unoptimised=right()) for name, y in outputs.items()]
    assert list(judged(*(row[at] for at in order)).failures) == ["wrong"]


@pytest.mark.parametrize("unoptimised", [lambda: None, wrong], ids=["none", "wrong too"])
def test_without_a_reference_the_outputs_differ_and_neither_is_blamed(unoptimised):
    rulings = judged(
        launchable("a", wrong(), unoptimised=unoptimised()), launchable("b", right(), unoptimised=right())
    )
    (change,) = rulings.changes.values()
    assert (rulings.failures, change.is_tolerated) == ({}, False)
    assert change.shown == "y in 250 of 1,000 elements (25%), by up to 0.5, with c0"


def test_every_config_is_compared_and_so_is_one_that_only_the_later_variant_has():
    old = launchable("old", right(), right(), unoptimised=right())
    for configs in ([right(), wrong()], [right(), right(), wrong()]):
        failures = judged(old, launchable("new", *configs, unoptimised=right())).failures
        assert list(failures) == ["new"] and failures["new"].signature.endswith(f"c{len(configs) - 1}")


def test_configs_that_differ_alike_under_both_variants_are_no_change():
    from triage.worker.device.arbiter import Rulings

    assert judged(launchable("a", right(), wrong()), launchable("b", right(), wrong())) == Rulings()


@pytest.mark.parametrize(("factor", "is_tolerated"), [(1.00001, True), (1.02, False)])
def test_an_output_is_judged_by_its_own_dtype_beside_a_coarser_input(factor, is_tolerated):
    (change,) = judged(launchable("a", right()), launchable("b", right() * factor)).changes.values()
    assert (change.is_tolerated, change.changed) == (is_tolerated, 1000)
    assert change.largest_error == pytest.approx(2 * (factor - 1), rel=0.02)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "bfloat16", "complex64", "int8", "bool"])
def test_bits_are_compared_in_any_dtype_and_layout(dtype):
    import torch

    old, new = (torch.tensor([[0, 1], [last, 1]]).to(getattr(torch, dtype)).T for last in (0, 1))
    (change,) = judged(launchable("a", old), launchable("b", new)).changes.values()
    assert (change.changed, change.largest_error) == (1, 1)


def test_equal_nans_are_no_change_and_a_new_one_has_no_finite_error():
    holed = right().where(right() > 1, float("nan"))
    assert not judged(launchable("a", holed), launchable("b", holed.clone())).changes
    (change,) = judged(launchable("a", right()), launchable("b", holed)).changes.values()
    assert (change.is_tolerated, change.largest_error) == (False, None)


def test_what_the_scripts_check_accepts_of_both_is_only_a_change_of_bits():
    rulings = judged(launchable("a", right()), launchable("b", wrong(), unoptimised=right()), covered="ab")
    assert (rulings.failures, [each.is_tolerated for each in rulings.changes.values()]) == ({}, [True])


@pytest.mark.parametrize("exact", [False, True])
def test_bits_that_vary_under_both_variants_are_no_change_and_no_all_clear_for_exact(exact):
    count = itertools.count()

    def summed():
        return right() + 1e-6 * next(count)

    rulings = judged(launchable("a", summed), launchable("b", summed), exact=exact)
    assert (rulings.changes, bool(rulings.doubts)) == ({}, exact)


def test_a_race_that_only_one_variant_has_is_a_difference():
    racing = itertools.cycle([right(), wrong()]).__next__
    (change,) = judged(launchable("a", right()), launchable("b", racing)).changes.values()
    assert not change.is_tolerated


def checked(revisions, fails, *, is_binding=True):
    """`revisions` pairs the code of this kernel with that of another. `fails` takes one of each."""
    from triage.worker.device.arbiter import CheckArbiter, Rulings

    check = Check(
        case="s.py, line 9",
        launches=["this", "other"],
        got=[],
        want=[],
        step=0,
        closeness=Closeness(),
        is_binding=is_binding,
    )
    launches, others = [], {}
    for index, (this, other) in enumerate(revisions):
        launch = Launch(case="this", kernel="this", binaries=[Binary(entry=this)])
        launches.append(VariantLaunch(id=this, tape=f"{index:032}", launch=launch, checks=[check]))
        others[launches[-1].tape] = other

    def run(variant, _, binary):
        is_wrong = fails(binary.entry, others[variant.tape])
        return Result(outcome="fail", signature="it fails") if is_wrong else Result()

    rulings = Rulings()
    CheckArbiter(launches, run, rulings).judge()
    return rulings


@pytest.mark.parametrize(
    ("revisions", "fails", "blamed"),
    [
        (["ax", "by"], lambda this, other: this == "a", ["a"]),
        (["ax", "by"], lambda this, other: other == "y", []),
        (["ax", "ay"], lambda this, other: other == "y", []),
        (["ax", "by"], lambda this, other: this == "b" or other == "y", ["b"]),
        (["ax", "by"], lambda this, other: this == "b" and other == "y", ["b"]),
    ],
    ids=["the first", "the other kernel", "the same code", "each", "only together"],
)
def test_a_check_of_two_kernels_blames_the_one_that_breaks_it(revisions, fails, blamed):
    rulings = checked(revisions, fails)
    assert (list(rulings.failures), rulings.doubts) == (blamed, [])


@pytest.mark.parametrize("is_binding", [True, False])
def test_a_check_that_always_fails_blames_nobody_and_if_it_binds_leaves_doubt(is_binding):
    rulings = checked(["ax", "by"], lambda *_: True, is_binding=is_binding)
    assert (rulings.failures, bool(rulings.doubts), bool(rulings.notes)) == ({}, is_binding, not is_binding)


@pytest.mark.parametrize(("covered", "has_doubt"), [("", True), ("ab", False)])
def test_an_output_that_varies_widely_is_unchecked_unless_a_check_passes(covered, has_doubt):
    sides = [launchable(name, itertools.cycle([right(), wrong()]).__next__) for name in "ab"]
    assert bool(judged(*sides, covered=covered).doubts) == has_doubt


def test_a_masks_fill_excuses_no_error_in_the_other_elements():
    old, new = (y.where(right() < 1.5, -1e9) for y in (right(), wrong()))
    (change,) = judged(launchable("a", old), launchable("b", new)).changes.values()
    assert not change.is_tolerated
