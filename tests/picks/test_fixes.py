from tests.picks.support import Project, lines, shas
from triage.history.repository import Repository
from triage.picks.picklist import from_arguments
from triage.picks.releases.contains import find_commits


def _suggested(plan):
    return {found["pr"]: found for found in plan["suggestions"]}


def test_the_default_plan_holds_fixes_with_their_repairs_and_lists_the_rest(project):
    had = project.set("Had (#2)", "a_3", value=100)
    project.commit("Add a feature (#3)", {"feature.py": "x = 1\n"})
    project.commit("Fix the feature (#4)", {"feature.py": "x = 2\n"})
    project.set("Use the other bound (#5)", "b_3", value=4)
    project.set("Fix both bounds (#6)", "b_3", "c_3", value=5)
    crash = project.set("Fix a crash (#7)", "b_20", value=4)
    repair = project.set("Fix what #7 broke (#8)", "b_30", value=4)
    project.set("[NFC] Refactor (#9)", "c_10", value=4)
    of_pick = project.set("Fix the value (#10)", "a_3", value=101)
    project.set("Fix a hang (#11)", "c_20", value=4)
    project.set("Fix what #11 broke (#12)", "c_30", "b_3", value=6)
    cited = project.set(
        "Round down (#13)\n\nFixes https://github.com/llvm/llvm-project/issues/5", "a_20", value=4
    )
    project.on_release(("cherry-pick", had))
    plan = project.plan()
    assert sorted(shas(plan)) == sorted([[of_pick], [crash, repair], [cited]])
    assert [warning for warning in plan["warnings"] if warning["severity"] != "low"] == []
    suggested = _suggested(plan)
    assert next(iter(suggested)) == 10 and 9 not in suggested
    planned = {pr: found["category"] for pr, found in suggested.items() if found["planned"]}
    assert (planned.keys(), planned[10], planned[7]) == ({7, 8, 10, 13}, "regression", "critical")
    assert (suggested[3]["category"], suggested[5]["category"]) == (None, None)
    assert "lacks the code" in suggested[4]["obstacle"]
    assert suggested[6]["obstacle"] == "It needs #5, which is no fix."
    assert suggested[11]["obstacle"].startswith("It was later fixed by #12, which needs #5")
    assert "Criteria Category:\n* Regression fixes: " in plan["groups"][0]["tracker_comment"]
    assert "## Fixes that are not planned" in plan["report"]
    assert shas(project.plan(max_suggestions=1, exclude=["10", "8"])) == [[cited]]
    assert all(found["planned"] for found in project.plan(all_suggestions=True)["suggestions"])


def test_a_fix_goes_without_a_test_that_needs_a_feature(tmp_path):
    project = Project(tmp_path / "project", {"tests/test_a.py": "one = 1\n"})
    project.commit("Add a feature (#2)", {"b.py": "b = 1\n", "tests/test_a.py": "one = 2\n"})
    fix = project.commit("Fix a crash (#3)", {"a.py": "a = 1\n", "tests/test_a.py": "one = 3\n"})
    workflow = project.commit("Fix the nightly job (#4)", {".github/workflows/ci.yml": "on: push\n"})
    quiet = project.set("Skip terminators (#6)\n\nThe pass crashed on them.", "c_20", value=4)
    project.set("Fix the bound (#5)", "c_3", value=4)
    project.switch("release")
    project.set("Its own bound", "c_3", value=5)
    project.switch("main")
    plan = project.plan()
    assert shas(plan) == [[fix], [quiet], [workflow]]
    assert _suggested(plan)[5]["obstacle"] == "It conflicts with the branch's own changes."
    [partial], _, [other] = (group["commits"] for group in plan["groups"])
    assert (partial["adaptation"]["left_out"], other["category"]) == (["tests/test_a.py"], "release-branch")


def test_a_fork_prefers_its_own_commits_and_qualifies_the_numbers_of_upstream(tmp_path):
    backends = {f"third_party/{name}/x.py": lines("x") for name in ("amd", "intel")}
    project = Project(tmp_path / "project", {"python/triton/__init__.py": "", **backends})
    project.branch("upstream")
    own = project.edit("Fix our back end (#7)", "third_party/intel/x.py", "= 3\n", "= 4\n")
    project.switch("upstream")
    theirs = project.set("Fix a crash (#7)", "a_3", value=100)
    project.edit("Fix another back end (#8)", "third_party/amd/x.py", "= 3\n", "= 4\n")
    project.switch("main")
    project.merge("upstream", "Merge upstream (#9)")
    plan = project.plan()
    assert [found["sha"] for found in plan["suggestions"]] == [own, theirs]
    assert [group["title"].rpartition(" ")[2] for group in plan["groups"]] == [
        "(#7)",
        "(triton-lang/triton#7)",
    ]
    assert "https://github.com/triton-lang/triton/pull/7" in plan["groups"][1]["tracker_comment"]
    assert shas(project.plan(7)) == [[own]]
    assert shas(project.plan("triton-lang/triton#7")) == [[theirs]]
    references = from_arguments(["7", "triton-lang/triton#7"])
    contained = find_commits(Repository.open(project.path), "main", references)
    assert [commit.sha for commit in contained] == [own, theirs]
