from tests.picks.support import Project, lines, shas
from triage.cache import Cache
from triage.history.repository import Repository
from triage.picks.presence import open_lookup


def _answers(project, commits, branch, source="main"):
    repository = Repository.open(project.path)
    with open_lookup(repository, project.sha(source), Cache(project.path.parent / "cache")) as lookup:
        found = lookup.find(repository.commits(commits, files=False), project.sha(branch))
    return [(each.state, each.by and each.by.sha) for each in found.values()]


def test_every_answer_in_both_directions(project):
    first = project.set("First (#2)", "a_3", "a_4", "a_5", value=100)
    rewrite = project.set("Rewrites it (#3)", "a_4", "a_5", "a_6", value=200)
    adapted = project.set("Adapted (#4)", "b_3", "b_9", value=100)
    absent = project.set("Absent (#5)", "c_3", value=100)
    feature = project.commit("Add a feature (#6)", {"new.py": "x = 1\n"})
    fix = project.commit("Fix the feature (#7)", {"new.py": "x = 2\n"})
    squash = project.on_release(("cherry-pick", "-n", first, rewrite), ("commit", "-m", "Squash"))
    project.switch("release")
    half = project.set(f"Half\n\n(cherry picked from commit {adapted})", "b_3", value=100)
    own = project.set("Release only", "c_30", value=100)
    project.switch("main")
    assert _answers(project, [project.start, first, adapted, absent, feature, fix], "release") == [
        ("has", project.start),
        ("has", squash),
        ("adapted", half),
        ("lacks", None),
        ("lacks", None),
        ("not-affected", None),
    ]
    project.git("revert", "--no-edit", absent)
    assert _answers(project, [absent], "main") == [("reverted", project.sha())]
    assert _answers(project, [half, own], "main", source="release") == [("has", adapted), ("lacks", None)]


def test_only_a_fix_of_code_that_is_new_is_not_needed(project):
    telling = "".join(f"a_long_and_telling_name_{number} = 0\n" for number in range(9))
    project.commit("Grow", {"c.py": lines("c") + telling})
    project.git("branch", "--force", "release")
    project.commit("Add a feature (#2)", {"new.py": "x = 1\n"})
    project.set("Take any size (#3)", "a_3", value=100)
    project.set("Tidy (#4)", "b_3", value=100)
    project.commit("Move (#5)", {"c.py": lines("c"), "moved.py": telling})
    of_new_file = project.commit("Fix a race (#6)", {"new.py": "x = 2\n"})
    of_named = project.set("Fix a crash (#7)\n\nIt came with #3.", "a_3", value=101)
    project.set("Fix the value (#8)", "b_3", value=101)
    project.edit("Fix the moved code (#9)", "moved.py", "4 = 0", "4 = 1")
    plan = project.plan(6, 7, 8, 9)
    assert [group["status"] for group in plan["groups"]] == ["applies"] * 2 + ["not-affected"] * 2
    assert shas(plan)[2:] == [[of_new_file], [of_named]]
    assert plan["groups"][3]["not_affected"] == "It fixes #3, which the branch lacks."
    assert [group["status"] for group in project.plan(2, 6)["groups"]] == ["applies"]


def test_to_name_the_commit_that_rewrote_the_lines_clears_no_branch(project):
    rewrite = project.set("Take any size (#2)", "a_3", "a_13", "a_23", "a_33", value=100)
    project.commit(
        "Go faster (#3)", {"b.py": lines("b").replace("b_3 = 3", "b_3 = 9"), "test/fast.mlir": "x\n"}
    )
    fixes = [
        project.set(
            "Fix an overflow (#4)\n\nFound while reading the code introduced in #2.", "a_3", value=101
        ),
        project.set("Fix a crash (#5)\n\nThis is a regression from #2.", "a_13", value=101),
        project.set(f"Fix a hang (#6)\n\nFixes: {rewrite[:12]}", "a_23", value=101),
        project.set("Fix a leak (#7)\n\n#2 broke small sizes.", "a_33", value=101),
        project.set("Fix a crash (#8)\n\nSee #3: test/fast.mlir aborts.", "b_3", value=101),
    ]
    assert [state for state, _ in _answers(project, fixes, "release")] == ["lacks"] + ["not-affected"] * 4
    plan = project.plan(4)
    assert shas(plan) == [[rewrite, fixes[0]]]
    assert any(note.startswith("The branch may not need #4.") for note in plan["notes"])


def test_a_fix_is_needed_after_half_a_fix_a_refactoring_or_a_move(tmp_path):
    def body(name):
        return "".join(f"{name}_total_{number} = compute_offset({name}, {number})\n" for number in range(8))

    project = Project(tmp_path / "project", {"short.py": "x = n // 2\nkeep = 1\n", "long.py": body("n")})
    project.set("Fix an overflow (#2)", "a_3", value=100)
    project.set("[NFC] Rename (#3)", "b_3", value="three")
    project.commit(
        "Split", {"short.py": "keep = 1\n", "c.py": lines("c") + "x = n // 2\n", "n.py": lines("n")}
    )
    project.commit("Extract a helper", {"long.py": "", "helper.py": body("k")})
    fixes = [
        project.set("Fix the overflow fully\n\nFollow-up to #2.", "a_3", value=200),
        project.set("Fix an old crash\n\nSeen in #3.", "b_3", value=200),
        project.edit("Fix the rounding", "c.py", "n // 2", "(n + 1) // 2"),
        project.edit("Fix the helper", "helper.py", "(k, 4)", "(k, 44)"),
    ]
    assert _answers(project, fixes, "release") == [("lacks", None)] * 4


def test_what_a_merge_or_a_revert_under_a_new_name_takes_back_is_reverted(project):
    project.branch("side")
    inherited = project.set("Fix (#2)", "a_3", value=100)
    dropped = project.set("Fix (#3)", "b_3", value=100)
    picked = project.set("Fix (#4)", "c_3", value=100)
    project.switch("side")
    project.git("cherry-pick", "-x", picked)
    revert = project.on_release(
        ("merge", inherited),
        ("mv", "a.py", "z.py"),
        ("commit", "-m", "Move"),
        ("revert", "--no-edit", inherited),
    )
    merges = [project.on_release(("merge", "-s", "ours", "-m", "Merge", each)) for each in (dropped, "side")]
    answers = _answers(project, [inherited, dropped, picked], "release")
    assert answers == [("reverted", sha) for sha in (revert, *merges)]
    assert shas(project.plan(4)) == [[picked]]


def test_a_branch_has_a_commit_only_with_all_of_its_code(tmp_path):
    block = "if (a) {\n  one();\n  two();\n  three();\n}\n"
    project = Project(tmp_path / "project", {"x.cpp": block, "d.py": lines("d"), "e.py": lines("e")})
    many = [f"a_{number}" for number in range(40)]
    large = project.set("Fix much (#2)", *many, "b_3", value=100)
    halved = project.set("Fix two (#3)", "c_3", "d_3", value=100)
    moved_brace = block.replace("}\n", "").replace("one();\n", "one();\n}\n")
    braced = project.commit("Fix a block (#4)", {"x.cpp": moved_brace, "e.py": lines("e", 41)})
    project.switch("release")
    project.set("Fix much (#2) (#9)", *many, value=100)
    project.git("cherry-pick", "-x", halved)
    project.set("Calm down", "d_3", value=3)
    project.commit("Grow", {"e.py": lines("e", 41)})
    project.switch("main")
    states = [state for state, _ in _answers(project, [large, halved, braced], "release")]
    assert states == ["adapted", "adapted", "lacks"]
