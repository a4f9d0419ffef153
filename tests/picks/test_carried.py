from tests.picks.support import shas


def _states(plan):
    found = [*plan["already_picked"], *plan["not_carried"]]
    return {item["sha"]: (item["state"], item.get("carried_by") or item["named_by"]) for item in found}


def test_a_squash_carries_what_it_holds_and_not_what_it_names(project):
    first = project.set("First (#2)", "a_3", "a_4", "a_5", value=100)
    rewrite = project.set("Rewrites the first (#3)", "a_4", "a_5", "a_6", value=200)
    unnamed = project.set("Never named (#4)", "b_3", value=100)
    named = project.set("Only named (#5)", "c_3", value=100)
    project.set("Has the number of the release's own PR (#6)", "c_20", value=100)
    squash = project.on_release(
        ("cherry-pick", "-n", first, rewrite, unnamed), ("commit", "-m", "Pick #2, #3 and #5 (#6)")
    )
    plan = project.plan(2, 5)
    carried = dict.fromkeys([first, rewrite, unnamed], ("carried", squash))
    assert _states(plan) == carried | {named: ("named-only", squash)}
    assert shas(plan) == [[named]]


def test_adapted_and_reverted_picks(project):
    adapted = project.set("Adapted (#2)", "a_3", "a_9", "a_15", value=100)
    dropped = project.set("Dropped (#3)", "b_3", value=100)
    project.switch("release")
    by_hand = project.set(f"Backport\n\n(cherry picked from commit {adapted})", "a_3", "a_9", value=100)
    project.git("cherry-pick", "-x", dropped)
    picked = project.sha()
    project.on_release(("revert", "--no-edit", "HEAD"))
    plan = project.plan(2, 3)
    assert _states(plan) == {adapted: ("adapted", by_hand), dropped: ("reverted", picked)}
    assert shas(plan) == [[dropped]]
    assert "has 67% of its lines" in plan["notes"][0] and "reverted it on the branch" in plan["notes"][1]
    needs_it = project.plan(project.set("Builds on it", "b_3", value=200))
    assert "#3 was picked before" in needs_it["notes"][0]
    again = project.on_release(("revert", "--no-edit", "HEAD"))
    assert _states(project.plan(3))[dropped] == ("carried", again)


def test_the_same_line_in_another_place_is_not_a_pick(project):
    pick = project.edit("Stop early", "a.py", "a_3 = 3\n", "a_3 = 3\nreturn None\n")
    project.switch("release")
    project.edit("Stop late", "a.py", "a_30 = 30\n", "a_30 = 30\nreturn None\n")
    project.switch("main")
    plan = project.plan(pick)
    assert (plan["already_picked"], shas(plan)) == ([], [[pick]])


def test_a_pick_that_came_in_parts_or_before_the_cut(project):
    whole = project.set("Whole", "a_3", "b_3", value=100)
    project.switch("release")
    project.set("One half", "a_3", value=100)
    last = project.set("The other half", "b_3", value=100)
    project.switch("main")
    plan = project.plan(whole, "#1")
    assert _states(plan) == {whole: ("carried", last), project.start: ("carried", project.start)}
    assert plan["groups"] == []


def test_picks_that_change_no_line(project):
    empty = project.commit("Start the checks again")
    (project.path / "a.py").chmod(0o755)
    mode = project.commit("Let it run")
    project.set("Not picked", "b_3", value=100)
    project.git("mv", "b.py", "moved.py")
    rename = project.commit("Move")
    project.on_release(("cherry-pick", "-x", "--allow-empty", empty, rename, mode))
    assert [found["sha"] for found in project.plan(mode)["already_picked"]] == [empty, mode, rename]
    project.on_release(("revert", "--no-edit", "HEAD"))
    assert shas(project.plan(mode)) == [[mode]]
