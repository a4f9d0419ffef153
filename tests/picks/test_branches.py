import contextlib
import os
import random
import signal
import subprocess
import sys
import time

BRANCH = "cherry-pick/release/pr-2"
KILLS = int(os.environ.get("TRIAGE_TEST_KILLS", "5"))


def _applied(plan):
    return [(group["branch"], group["applied"]) for group in plan["groups"]]


def test_apply_keeps_authors_and_leaves_the_checkout_alone(project):
    pick = project.commit("Pick (#2)", {"new.py": "x = 1\n"}, author="Ada <ada@example.invalid>")
    (project.path / "a.py").write_text("staged")
    project.git("add", "a.py")
    (project.path / "b.py").write_text("unstaged")
    before = project.git("status", "--porcelain", "--branch"), (project.path / ".git/index").read_bytes()
    plan = project.plan(2, apply=True)
    assert _applied(plan) == [(BRANCH, "created")]
    assert (project.path / ".git/index").read_bytes() == before[1]
    assert project.git("status", "--porcelain", "--branch") == before[0]
    shown = project.git("show", "-s", "--format=%an %cn %T %P %b", BRANCH)
    assert shown == f"Ada Committer {plan['tree']} {project.start} (cherry picked from commit {pick})"
    project.git("fsck", "--strict")


def test_a_second_run_updates_and_never_overwrites(project):
    project.set("First (#2)", "a_3", value=100)
    project.set("Second (#3)", "a_3", value=200)
    project.plan(2, apply=True)
    assert _applied(project.plan(2, apply=True)) == [(BRANCH, "unchanged")]
    project.switch(BRANCH)
    assert "checked out" in project.plan(3, apply=True)["groups"][0]["problem"]
    project.switch("main")
    assert _applied(project.plan(3, apply=True)) == [(BRANCH, "updated")]
    project.on_release(("commit", "--allow-empty", "-m", "The release moves on"))
    assert _applied(project.plan(3, apply=True)) == [(BRANCH, "updated")]
    assert project.sha(f"{BRANCH}~2") == project.sha("release")

    project.switch(BRANCH)
    (project.path / "b.py").write_text("amended")
    project.git("commit", "--all", "--amend", "--no-edit")
    amended = project.sha()
    project.switch("main")
    assert _applied(project.plan(3, apply=True)) == [(BRANCH, "kept")]
    assert _applied(project.plan(project.set("Third", "a_3", value=300), apply=True)) == [(BRANCH, "refused")]
    assert project.sha(BRANCH) == amended


def test_a_kill_during_apply_changes_nothing_about_the_next_run(project):
    for number, name in enumerate(["a_3", "a_4", "b_3", "c_3"], 2):
        project.set(f"Pick (#{number})", name, value=100)
    command = [sys.executable, "-m", "triage", "cherry-pick-plan", "release", "3", "4", "5", "--apply"]

    def finish():
        project.plan(3, 4, 5, apply=True)
        made = project.git("for-each-ref", "refs/heads/cherry-pick")
        project.git("branch", "-D", *(line.split("refs/heads/")[1] for line in made.splitlines()))
        return made

    expected, chance = finish(), random.Random(0)
    started = time.monotonic()
    subprocess.run(command, cwd=project.path, check=True, capture_output=True)
    seconds = time.monotonic() - started
    assert finish() == expected
    for _ in range(KILLS):
        with subprocess.Popen(
            command, cwd=project.path, stdout=subprocess.DEVNULL, start_new_session=True
        ) as run:
            time.sleep(seconds * chance.uniform(0.6, 1))  # the earlier part is Python's start
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
        assert finish() == expected
        assert not list(project.path.glob(".git/**/*.lock"))
    assert project.git("status", "--porcelain") == ""
    project.git("fsck", "--strict")
