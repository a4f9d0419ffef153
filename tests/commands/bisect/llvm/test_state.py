"""What a search inside LLVM concludes, from binaries with given resources and times."""

from dataclasses import replace

import pytest

from tests.commands.explain.support import binary, failing, launch
from triage.analysis.cause.judging import launch_of
from triage.analysis.llvm.findings import read_llvm_search
from triage.analysis.llvm.state import differing_gaps
from triage.analysis.search.choice import CostModel, choose
from triage.model.kernels import Binary
from triage.model.llvm import Attempt, Llvm, LlvmLog, LlvmRequest, LlvmRow, Trail
from triage.model.results import Result, untestable
from triage.model.spec import EnvironmentInfo, ProbeSpec
from triage.model.studies import CompiledVariant, Study
from triage.model.timings import Timing

GOOD, BAD = binary("good", 128, 232), binary("bad", 128, 448)
FINE, SPILLING, HALF = binary("fine", 128, 232), binary("spilling", 128, 432), binary("half", 128, 336)
UNBUILT = Binary(result=untestable("does not build"))
CRASH = replace(failing("LLVM ERROR: Cannot select"), ends_tuning=True)
SPEC = ProbeSpec(
    typed=["--kernel", "k.py"],
    target="cuda:90",
    threshold=5,
    budget=1,
    timeout=1,
    environment=EnvironmentInfo(python="python", python_version="3"),
)


class Search:
    """`made` is what each LLVM makes, or a function of the setup that gives that list."""

    def __init__(self, made, *, commits=True, backward=0, bad=BAD, control=None):
        self._made = made if callable(made) else lambda _: made
        self._control = control or (lambda setup: bad if setup.side == "good" else GOOD)
        names = [f"llvm{at}" for at in range(16 if callable(made) else len(made))]
        self.row = LlvmRow(names=names, are_commits=commits, backward=backward)
        self.trail = Trail(study=Study(case="kernel 8", good=launch(GOOD), bad=launch(bad)))
        self.timings = []

    def read(self):
        llvms = {name: Llvm(name=name, title="A title") for name in self.row.names}
        log = LlvmLog(row=self.row, trails=[self.trail], tapes={}, llvms=llvms)
        request = LlvmRequest(spec=SPEC, good="3.4.0", bad="3.5.0", builds=[])
        return read_llvm_search(request, log, {"kernel 8": self.timings})

    def run(self):
        """Until it is done, or waits for a GPU."""
        while True:
            state = self.read().cases[0].state
            names = state.untried
            if state.open:
                chosen = choose(CostModel.even(len(self.row.names) - 1), state.open[0], state.unusable, [0])
                names = [self.row.names[at] for at in chosen]
            if not names:
                return self.read()
            for name in names:
                self._compile(state.setup, name)

    def replay(self, times, wrong=()):
        """Both go by the binaries' names."""
        study = self.trail.study
        launches = [
            study.good,
            study.bad,
            *(launch_of(study.good, each.variant) for each in self.trail.attempts),
        ]
        ids = {each.binaries[0].fingerprint: each.fingerprint for each in launches if each.usable}
        differs = Result(outcome="fail", signature="Y is wrong")
        results = {ids[name]: differs if name in wrong else Result() for name in ids}
        samples = {ids[name]: [times.get(name, 100)] * 32 for name in ids}
        self.timings.insert(0, Timing(case="kernel 8", results=results, samples=samples))

    @property
    def tested(self):
        return [each.llvm for each in self.trail.attempts if each.llvm]

    def _compile(self, setup, name):
        made = self._made(setup)[self.row.names.index(name)] if name else self._control(setup)
        variant = CompiledVariant(side=setup.side, binary=made)
        self.trail.attempts.append(Attempt(setup=setup, llvm=name, variant=variant))


def found(read):
    return [(change.kind, *change.suspects) for change in read.verdict.changes]


def test_given_binaries_show_where_it_breaks_and_where_it_recovers():
    read = Search([FINE, SPILLING, FINE], commits=False).run()
    assert found(read) == [("regression", "llvm1"), ("fix", "llvm2")]
    assert read.verdict.headline.startswith("It breaks in llvm1. It recovers in llvm2. Judged from generated")


def test_a_break_is_not_laid_on_a_release_whose_predecessor_was_not_given():
    search = Search([FINE, SPILLING], commits=False)
    search.row = search.row.model_copy(update={"majors": [18, 22]})
    assert search.run().verdict.headline.startswith("It breaks between llvm0 and llvm1")


@pytest.mark.parametrize(
    ("own_majors", "changes"),
    [((21, 22), [("regression", "llvm1")]), ((22, 23), []), ((18, 19), []), ((19, 20), [])],
)
def test_a_step_outside_the_two_tritons_own_llvms_is_not_blamed(own_majors, changes):
    search = Search([FINE, SPILLING], commits=False)
    search.row = search.row.model_copy(update={"majors": [20, 21], "own_majors": own_majors})
    read = search.run()
    assert (found(read), read.verdict.status) == (changes, "found" if changes else "inconclusive")
    assert ("not what sets the two Tritons apart" in read.verdict.headline) != bool(changes)


@pytest.mark.parametrize("culprit", range(1, 9))
@pytest.mark.parametrize(("bad", "made"), [(BAD, SPILLING), (CRASH, CRASH)], ids=["spills", "crash"])
def test_each_commit_can_be_the_culprit(culprit, bad, made):
    read = Search([FINE] * culprit + [made] * (9 - culprit), bad=bad).run()
    assert (read.verdict.status, found(read)) == ("found", [("regression", f"llvm{culprit}")])


@pytest.mark.parametrize("hiding", [UNBUILT, failing("Assertion `other' failed")])
def test_what_is_untestable_or_fails_otherwise_is_not_blamed_alone(hiding):
    read = Search([FINE, FINE, hiding, hiding, CRASH, CRASH], bad=CRASH).run()
    assert found(read) == [("regression", "llvm2", "llvm3", "llvm4")]
    assert read.as_json()["changes"][0]["commit"] is None


@pytest.mark.parametrize("commits", [True, False])
@pytest.mark.parametrize(
    "made", [[FINE] * 3, [SPILLING] * 3, [UNBUILT, SPILLING, SPILLING], [FINE, FINE, HALF]]
)
def test_tools_that_do_not_reproduce_both_ends_blame_nothing(made, commits):
    search = Search(made, commits=commits)
    read = search.run()
    assert (read.verdict.status, read.verdict.answered, found(read)) == ("inconclusive", False, [])
    assert "the tools do not reproduce both ends" in read.verdict.headline
    assert read.as_json()["cases"][0]["reproduced"] is False
    assert ("llvm1" in search.tested) != commits


def test_no_llvm_is_built_if_the_tritons_own_llvms_make_no_difference():
    search = Search([FINE, SPILLING], control=lambda setup: FINE if setup.side == "good" else SPILLING)
    read = search.run()
    assert (read.verdict.status, search.tested) == ("inconclusive", [])
    assert "not in LLVM alone" in read.verdict.headline


def test_opt_and_then_bads_ir_are_tried_where_llc_does_not_show_it():
    def made(setup):
        shows = setup.side == "bad" and "opt" in setup.tools
        return [FINE] * 11 + [SPILLING if shows else FINE] * 5

    read = Search(made).run()
    assert found(read) == [("regression", "llvm11")]
    assert read.cases[0].setup_text == "opt and llc, on the LLVM IR of 3.5.0"


def test_both_steps_of_a_slowdown_are_found():
    search = Search([FINE] * 3 + [HALF] * 3 + [SPILLING] * 3)
    untimed = search.run().verdict
    assert untimed.status == "inconclusive"
    assert "too small to call a change: llvm2 to llvm3, llvm5 to llvm6" in untimed.headline
    search.replay({"bad": 150, "half": 125, "spilling": 150})
    assert found(search.run()) == [("regression", "llvm3"), ("regression", "llvm6")]


def test_a_step_that_undoes_a_commit_is_a_fix_that_bad_lacks():
    read = Search([FINE, FINE, SPILLING, SPILLING, SPILLING], backward=3).run()
    (change,) = read.verdict.changes
    assert (change.kind, change.before, change.after, change.suspects) == (
        "fix",
        "llvm2",
        "llvm1",
        ("llvm1",),
    )
    assert read.verdict.has_findings


def test_wrong_outputs_wait_for_a_gpu_and_equal_code_needs_no_second_trip():
    right, other, wrong = (binary(name, 128, 232) for name in ("right", "other", "wrong"))
    search = Search([right] * 3 + [other] * 3 + [wrong] * 3, bad=binary("bad", 128, 232))
    read = search.run()
    assert (read.verdict.status, search.tested) == ("needs-gpu", [])
    trips = 0
    while read.verdict.status == "needs-gpu":
        assert not read.verdict.changes and not read.verdict.answered
        state = read.cases[0].state
        assert not state.untimed or len(differing_gaps(search.trail, search.row, state)) == 2
        search.replay({}, wrong=("bad", "wrong"))
        trips += 1
        read = search.run()
    assert (found(read), trips) == ([("regression", "llvm6")], 3)
    assert read.verdict.changes[0].signature == "Y is wrong"


def test_a_timing_overrules_the_generated_code():
    slow = binary("slow", 128, 432)
    search = Search([FINE] * 2 + [SPILLING] * 4 + [slow] * 3)
    assert found(search.run()) == [("regression", "llvm2")]
    times = {"bad": 150, "slow": 150}
    search.replay(times)
    assert (search.read().is_unfinished, found(search.read())) == (True, [])
    (change,) = search.run().verdict.changes
    assert (change.suspects, change.evidence, change.ratio.value) == (
        ("llvm6",),
        "timing",
        pytest.approx(1.5),
    )


def test_a_timing_may_show_that_nothing_regressed():
    search = Search([FINE, SPILLING])
    search.run()
    search.replay({})
    assert (search.read().verdict.status, found(search.read())) == ("none", [])
