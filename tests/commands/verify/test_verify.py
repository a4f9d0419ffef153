"""--verify and --from-run, on generated repositories that build into real wheels."""

import shlex
import sys

import pytest

from tests.gitrepo import GitRepo
from tests.toyrepo import BROKEN, INIT, ToyRepo, front

pytestmark = pytest.mark.once

PYTHON = shlex.quote(sys.executable)


def value_is(number):
    return f"{PYTHON} -S -c 'import toy; assert toy.value() == {number}, toy.value()'"


@pytest.fixture
def toy(tmp_path):
    repo = ToyRepo(tmp_path / "toy")
    repo.branch("release")
    return repo


@pytest.fixture
def plan(cli, toy):
    def run(*arguments, branch="release", code=0):
        flags = ("--repo", toy.path, "--config", toy.settings(), "--json")
        ran = cli("cherry-pick-plan", branch, *flags, *arguments)
        assert ran.code == code, ran.stderr
        return ran.json

    return run


def roles(group):
    return [(commit["sha"], commit["role"]) for commit in group["commits"]]


def test_a_pick_that_lacks_a_helper_is_completed(toy, plan):
    toy.filler(2)
    helper = toy.commit("Add a helper (#1)", {"lib/helper.h": "#define SCALE_OF(x) (2 * (x))\n"})
    toy.filler(2)
    source = '#include "helper.h"\nint value(void) { return SCALE_OF(100); }\n'
    pick = toy.commit("Double the value (#2)", {"lib/value.c": source})
    assert roles(plan("2")["groups"][0]) == [(pick, "requested")]

    result = plan("2", "--verify", "--test", value_is(200), "--apply")

    [group] = result["groups"]
    assert group["status"] == "verified"
    assert roles(group) == [(helper, "prerequisite"), (pick, "requested")]
    assert "helper.h" in group["commits"][0]["error_without"]
    assert result["builds"] == len(toy.built()) == 3  # the branch, the pick alone, and the first guess
    assert not result["warnings"]
    assert toy.sha(f"{group['branch']}^{{tree}}") == group["tree"]
    for words in (
        "| Before | After |",
        "fail: AssertionError: 100 | pass |",
        "toy.value() == 200",
        "Hardware:",
    ):
        assert words in group["body"]
    assert "a wheel from its sources" in group["body"]


def test_what_no_name_points_to_is_found_by_halving(toy, plan):
    first = toy.commit("Change a constant", {"python/toy/one.txt": "1"})
    toy.filler(1, "python/toy/a.py")
    second = toy.commit("Change another", {"python/toy/two.txt": "2"})
    counts = "import pathlib\nfiles = pathlib.Path(__file__).parent.glob('*.txt')\n"
    counts += "OFFSET = sum(int(file.read_text()) for file in files)\n"
    pick = toy.commit("Read the offset", {"python/toy/front.py": counts + "assert OFFSET == 3\n"})

    [group] = plan(pick, "--verify")["groups"]  # with no check named, the wheel is imported

    assert group["status"] == "verified"
    assert roles(group) == [(first, "prerequisite"), (second, "prerequisite"), (pick, "requested")]

    [group] = plan(pick, "--verify", "--max-trials", 2)["groups"]
    assert (group["status"], roles(group)) == ("failed", [(pick, "requested")])
    assert "--max-trials 2" in group["body"]


def test_a_trial_that_passes_by_luck_names_no_prerequisite(toy, plan, tmp_path):
    toy.filler(1, "python/toy/a.py")
    pick = toy.commit("Bring a race", front(1))
    count = tmp_path / "count"
    race = f"import toy\nif toy.value() != 100:\n    print(file=open({str(count)!r}, 'a'), flush=True)\n"
    (tmp_path / "race.py").write_text(f"{race}    assert len(open({str(count)!r}).read()) == 4, 'lost'\n")

    [group] = plan(pick, "--verify", "--test", f"{PYTHON} -S {tmp_path}/race.py")["groups"]

    assert (group["status"], roles(group)) == ("failed", [(pick, "requested")])
    assert "both passed and failed" in group["body"]


def test_a_chain_of_helpers_is_followed_unless_one_is_excluded(toy, plan):
    inner = toy.commit("Add a base", {"python/toy/base.py": "def base_offset():\n    return 5\n"})
    text = "from toy.base import base_offset\ndef wide_offset():\n    return base_offset()\n"
    outer = toy.commit("Add a helper", {"python/toy/wide.py": text})
    pick = toy.commit(
        "Use it", {"python/toy/front.py": "from toy.wide import wide_offset\nOFFSET = wide_offset()\n"}
    )

    result = plan(pick, "--verify", "--", sys.executable, "-S", "-c", "import toy; assert toy.value() == 105")
    assert [commit["sha"] for commit in result["groups"][0]["commits"]] == [inner, outer, pick]
    assert result["groups"][0]["status"] == "verified"

    [group] = plan(pick, "--verify", "--exclude", inner, "--apply")["groups"]
    assert group["status"] == "failed"
    assert "toy.wide" in group["verification"]["verdict"]
    assert not toy.git("branch", "--list", "cherry-pick/*")


def test_a_branch_that_fails_or_does_not_build_blames_no_group(toy, plan):
    pick = toy.filler(1, "python/toy/a.py")
    [group] = plan(pick, "--verify", "--test", value_is(7), code=1)["groups"]
    assert (group["status"], "fails without the group too" in group["body"]) == ("applies", True)

    toy.branch("broken", toy.commit("Break it", BROKEN))
    [group] = plan(toy.filler(1, "python/toy/a.py"), "--verify", branch="broken", code=1)["groups"]
    assert (group["status"], "the branch itself does not build" in group["body"]) == ("applies", True)


def test_a_project_without_a_wheel_is_tested_in_a_checkout(cli, tmp_path):
    repo = GitRepo(tmp_path / "plain")
    repo.commit("Start", {"check.sh": "true\n"})
    repo.branch("release")
    helper = repo.commit("Add a tool", {"tool.sh": "true\n"})
    pick = repo.commit("Use the tool", {"check.sh": "sh ./tool.sh\n"})
    command = ("cherry-pick-plan", "release", pick, "--repo", repo.path, "--verify", "--json")

    refused = cli(*command)
    [group] = cli(*command, "--test", "sh check.sh").json["groups"]

    assert (refused.code, "--test" in refused.stderr) == (2, True)
    assert ([commit["sha"] for commit in group["commits"]], group["status"]) == ([helper, pick], "verified")
    assert "Built: Nothing" in group["body"]
    assert not repo.git("status", "--porcelain")


@pytest.fixture
def bisect(cli, toy, tmp_path):
    script = tmp_path / "check.py"
    script.write_text("import toy\nassert toy.value() == 100, 'wrong value'\n")

    def run(*arguments):
        ran = cli(
            "bisect", "--script", script, "--repo", toy.path, "--config", toy.settings(), "--json", *arguments
        )
        return ran.json["run"]

    return run


def exposure(cli, toy, run):
    branches = ("--branch", "release", "--branch", "cut", "--branch", "main")
    [bug] = cli("contains", "--from-run", run, *branches, "--repo", toy.path, "--json").json["bugs"]
    return list(bug["branches"].values())


def test_the_fix_of_a_bisect_is_planned_and_verified(toy, plan, bisect, cli):
    bug = toy.commit("Shift the value (#1)", front(1))
    toy.branch("cut")
    fix = toy.commit("Shift it back (#2)", {"python/toy/__init__.py": INIT + "OFFSET -= 1\n"})
    run = bisect("--find", "fix", "--bad", bug, "--good", toy.filler(1, "python/toy/a.py"))

    [group] = plan("--from-run", run, "--verify", branch="cut")["groups"]
    assert (roles(group), group["status"]) == ([(fix, "requested")], "verified")
    assert "a bisect found that it fixes" in group["body"]
    assert "wrong value | pass |" in group["body"]
    assert exposure(cli, toy, "last") == ["maybe-affected", "maybe-affected", "fixed"]

    [group] = plan("--from-run", run, "--verify", "--exclude", bug)["groups"]  # this branch never had the bug
    assert group["status"] == "failed"


def test_a_culprit_without_a_fix_is_reverted(toy, plan, bisect):
    bug = toy.commit("Shift the value (#1)", front(1))
    toy.branch("cut", toy.filler(1, "python/toy/a.py"))
    run = bisect("--good", toy.first, "--bad", "cut")

    result = plan("--from-run", run, "--verify", "--apply", branch="cut")

    [group] = result["groups"]
    assert (roles(group), group["revert"], group["status"]) == ([(bug, "requested")], True, "verified")
    assert group["title"] == "[cut] Revert: Shift the value (#1)"
    assert toy.git("show", f"{group['branch']}:python/toy/front.py") == "OFFSET = 0"
    assert f"This reverts commit {bug}" in toy.git("log", "-1", "--format=%b", group["branch"])
    assert result["tree"] == group["tree"]

    toy.switch("cut")
    toy.filler(1, "python/toy/b.py")
    assert plan("--from-run", run, "--apply", branch="cut")["groups"][0]["applied"] == "updated"
    toy.commit("Build on the shift", front(2))
    [group] = plan("--from-run", run, branch="cut")["groups"]
    assert (group["status"], group["conflict"]["paths"]) == ("conflicts", ["python/toy/front.py"])

    unaffected = plan("--from-run", run)
    assert not unaffected["groups"]
    assert "needs no fix" in unaffected["notes"][0]


def test_the_sources_own_revert_goes_before_a_new_one(toy, plan, bisect, cli):
    toy.filler(1, "python/toy/a.py")
    bug = toy.commit("Shift the value (#1)", front(1))
    toy.git("revert", "--no-edit", bug)
    toy.branch("cut", toy.first)
    toy.switch("release")
    toy.git("cherry-pick", "-x", bug)  # the bisect blames this copy, of which the source says nothing

    run = bisect("--good", toy.first, "--bad", "release")

    [group] = plan("--from-run", run)["groups"]

    assert exposure(cli, toy, run) == ["affected", "not-affected", "fixed"]
    assert (roles(group), group["revert"]) == ([(toy.sha("main"), "requested")], False)


def test_a_number_that_a_script_prints_goes_into_the_table(toy, plan, cli, tmp_path):
    toy.commit("Make it slow", front(50))
    toy.branch("cut")
    command = ("--", sys.executable, "-S", "-c", "import toy; print(toy.value())")
    flags = ("--repo", toy.path, "--config", toy.settings(), "--metric", "lower", "--json")
    run = cli("bisect", "--good", toy.first, "--bad", "cut", *flags, *command).json["run"]

    [group] = plan("--from-run", run, "--verify", branch="cut")["groups"]

    assert group["status"] == "verified"
    assert "| 150 | 100 | 0.67x |" in group["body"]
    [saved] = cli("report", group["verification"]["run"], "--json").json["groups"]
    assert (saved["status"], saved["table"]) == ("verified", group["verification"]["table"])


def test_bad_input_is_refused_before_any_build(cli, toy, bisect):
    unsettled = bisect("--good", toy.first, "--bad", toy.filler(1, "python/toy/a.py"))
    builds = len(toy.built())
    for arguments, words in (
        (("--test", "true"), "without --verify"),
        (("--verify", "--test", "true", "--probe", "perf"), "--probe needs --kernel"),
        (("--from-run", "nonesuch"), "There is no run"),
        (("--from-run", unsettled), "has not settled on one commit"),
        (("--verify", "--test", "true", "--script", "x.py"), "Name one thing"),
        (("--verify", "--script", "x.py"), "There is no script"),
    ):
        ran = cli("cherry-pick-plan", "release", "--repo", toy.path, "--config", toy.settings(), *arguments)
        assert (ran.code, words in " ".join(ran.stderr.split())) == (2, True), ran.stderr
    assert len(toy.built()) == builds
