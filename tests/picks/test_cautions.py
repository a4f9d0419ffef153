import pytest

from tests.picks.support import Project, shas, warnings


@pytest.mark.parametrize(
    ("definition", "use", "name"),
    [
        ({"util.py": "def clamp_it(x):\n    return x\n"}, {"user.py": "y = util.clamp_it(3)\n"}, "clamp_it"),
        ({"util.py": "LIMIT = 3\n"}, {"user.py": "run(LIMIT, fast=True)\n"}, "LIMIT"),
        ({"u.h": "int widthOf(Type t);\n"}, {"u.cpp": "int f() {\n  return widthOf(t);\n}\n"}, "widthOf"),
        ({"Ring.h": "#pragma once\n"}, {"u.cpp": '#include "lib/Ring.h"\n'}, "Ring"),
        ({"b.cc": 'py::class_<X>(m, "Handle");\n'}, {"user.py": "h = native.Handle()\n"}, "Handle"),
        ({"D.td": "def D_Space : Attr;\n"}, {"u.cpp": "auto s =\n  SpaceAttr::get(c);\n"}, "SpaceAttr"),
        ({"D.td": 'def D_X : Op<"wide_dot">;\n'}, {"t.mlir": "%0 = d.wide_dot %a\n"}, "wide_dot"),
    ],
)
def test_a_name_that_only_an_unpicked_commit_defines(project, definition, use, name):
    defines, pick = project.commit("Define", definition), project.commit("Use", use)
    project.commit("Remove both", dict.fromkeys([*definition, *use]) if name == "widthOf" else {})
    plan = project.plan(pick)
    [found] = [warning for warning in plan["warnings"] if warning["kind"] == "missing-symbol"]
    assert (found["sha"], found["related"]) == (pick, [defines]) and name in found["symbols"]
    both = project.plan(pick, defines)
    assert shas(both) == [[defines, pick]]
    assert "missing-symbol" not in [kind for kind, *_ in warnings(both)]


def test_locals_comments_and_libraries_are_not_missing(project):
    project.commit("Other", {"other.py": "def scale(total):\n    return math.hypot(total, 1)\nwidth = 1\n"})
    code = '# like scale\ndef mine(total):\n    width = math.hypot(total, 2)\n    print("the scale")\n'
    assert warnings(project.plan(project.commit("Pick", {"mine.py": code}))) == []


def test_llvm_bumps(tmp_path):
    project = Project(tmp_path / "project", {"cmake/llvm-hash.txt": "aaa\n"})
    early = project.commit("Early C++", {"early.cpp": "int early;\n"})
    bump = project.commit("Bump", {"cmake/llvm-hash.txt": "bbb\n"})
    late = project.commit("Late C++", {"late.cpp": "auto level = NewLevel::Normal;\n"})
    python = project.set("Python", "a_3", value=1)
    assert warnings(project.plan(early, late, python)) == [("llvm-pin", late, [bump])]
    assert warnings(project.plan(bump)) == [("llvm-pin", bump, [])]


def test_later_repairs_of_picks_and_of_what_the_branch_has(project):
    had = project.set("Had (#2)", "a_3", value=100)
    pick = project.set("Pick (#3)", "b_3", value=100)
    dropped = project.set("Dropped (#4)", "c_3", value=100)
    project.git("revert", "--no-edit", dropped)
    revert = project.sha()
    named = project.set("Fix a crash from #2 (#5)", "a_30", value=1)
    unnamed = project.set("Adjust the value (#6)", "b_3", value=101)
    project.set("Fix something else (#7)", "b_30", value=1)
    project.on_release(("cherry-pick", had))
    plan = project.plan(pick, dropped)
    assert {(w["kind"], w["sha"], *w["related"], w["relation"]) for w in plan["warnings"]} == {
        ("follow-up", had, named, "fix"),
        ("follow-up", pick, unnamed, "rewrite"),
        ("follow-up", dropped, revert, "revert"),
    }
    assert warnings(project.plan(pick, unnamed, named)) == []
    plan = project.plan(revert, named)
    assert (warnings(plan), plan["groups"][0]["empty"]) == ([("revert", revert, [dropped])], True)


def test_suggestions_are_ranked_and_leave_out_code_that_the_branch_never_had(project):
    had = project.set("Had (#2)", "a_3", value=100)
    project.commit("Add a feature (#3)", {"feature.py": "x = 1\n"})
    project.commit("Fix the feature (#4)", {"feature.py": "x = 2\n"})
    quiet = project.set("Use the other bound (#5)", "b_3", value=4)
    cited = project.set("Round down (#6)\n\nFixes #900", "b_20", value=4)
    project.set("[NFC] Refactor (#7)", "c_3", value=4)
    project.commit("Fix a typo (#8)", {"README.md": "text\n"})
    follow_up = project.set("Fix the value (#9)", "a_3", value=101)
    project.on_release(("cherry-pick", had))
    plan = project.plan()
    assert shas(plan) == [[follow_up], [cited], [quiet]]
    members = [group["commits"][0] for group in plan["groups"]]
    assert {member["role"] for member in members} == {"suggested"}
    assert "#2" in members[0]["reasons"][0] and "#900" in members[1]["reasons"][0]
    assert shas(project.plan(max_suggestions=1, exclude=["9"])) == [[cited]]
