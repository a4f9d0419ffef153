"""Suspects that are tested in place, and ends that are not built, through real wheel builds."""

import sys
from pathlib import Path

import pytest

from tests.toyrepo import ToyRepo, library
from triage.builds.source import recipe

pytestmark = pytest.mark.once

# A published wheel of the fake index has no library, and tells its value by a file.
CHECK = """import pathlib, toy
if hasattr(toy, "value"):
    value = toy.value()
else:
    value = int(pathlib.Path(toy.__file__).with_name("value.txt").read_text())
assert value < 150, "it is too large"
"""


@pytest.fixture
def repo(tmp_path):
    made = ToyRepo(tmp_path / "toy")
    settings = made.settings()
    settings.write_text('distribution = "toy"\n' + settings.read_text())
    return made


@pytest.fixture
def bisect(call, repo):
    def search(good, bad="HEAD", *flags):
        ends = ["--good", good, "--bad", bad, "--repo", repo.path]
        return call("bisect", *ends, "--json", *flags, "--", sys.executable, "-S", "-c", CHECK).json

    return search


def dear(repo, count):
    """Commits that seem to rebuild much, and unlikely to matter. Returns the last."""
    for _ in range(count):
        text = repo.sha()
        repo.commit("Another vendor's", {f"third_party/amd/lib/{number}.h": text for number in range(8)})
    return repo.sha()


def around(repo, title, files):
    """A commit with dear ones on both sides."""
    dear(repo, 3)
    sha = repo.commit(title, files)
    dear(repo, 3)
    return sha


def moves(answer):
    return [(trial["commit"], trial["move"], trial["conflicts"]) for trial in answer["trials"]]


def test_a_revert_and_an_application_settle_it_and_lead_to_a_plan(call, repo, bisect):
    culprit = around(repo, "Raise it", library(200) | {"test/value.txt": "200\n"})
    bad = repo.commit(
        "Its test changes, so that git's own revert conflicts", {"test/value.txt": "two hundred\n"}
    )
    objects = repo.git("count-objects")

    answer = bisect(repo.first)
    (change,) = answer["changes"]
    assert (change["suspects"], change["proof"], change["cured_by_revert"]) == (
        [culprit],
        "revert-and-apply",
        True,
    )
    assert (change["before"], change["after"]) == (repo.first, bad)
    assert moves(answer) == [(culprit, "revert", False), (culprit, "apply", False)]
    assert answer["builds"] == 4 and culprit not in repo.built()
    assert repo.git("count-objects") == objects

    again = bisect(repo.first)
    assert (again["builds"], again["changes"]) == (0, [change])
    shown = " ".join(call("report", "last").stdout.split())
    assert f"Reverting it on {bad[:10]} takes the change away, and applying it to {repo.first[:10]}" in shown
    assert f"--from-run={again['run']}" in shown
    repo.git("branch", "release", "HEAD~1")
    plan = call("cherry-pick-plan", "release", "--repo", repo.path, "--from-run", again["run"], "--json")
    assert "a bisect blames it for" in plan.stdout and culprit in plan.stdout


def publish(index, repo, version, value, **files):
    repo.git("tag", f"v{version}")
    index.add(version, name="toy", files={"toy/value.txt": str(value), **files})


def origins(answer):
    return {each["revision"]: each["build"] for each in answer["revisions"]}


def test_published_releases_serve_as_ends(index, repo, bisect):
    publish(index, repo, "3.1.0", 100)
    good = dear(repo, 1)
    culprit = around(repo, "Raise it", library(200))
    bad = repo.sha()
    publish(index, repo, "3.2.0", 200)
    repo.git("remote", "add", "origin", "git@example.invalid:someone/fork.git")

    answer = bisect("v3.1.0", "v3.2.0")
    assert answer["changes"][0]["suspects"] == [culprit]
    assert (origins(answer)[repo.first], origins(answer)[bad]) == ("release", "release")
    assert "Release tags of someone/fork that hold it: 3.2.0" in Path(answer["report"]).read_text()
    assert sorted(repo.built()) == sorted([culprit, repo.sha(f"{culprit}^")])

    answer = bisect(good, "HEAD~1")
    assert answer["changes"][0]["suspects"] == [culprit]
    assert origins(answer)[good] == "stand-in" and good not in repo.built()
    assert origins(answer)[repo.sha("HEAD~1")] == "source"
    assert any("published 3.1.0" in each["reason"] for each in answer["unchecked"])


def test_no_verdict_rests_on_a_release(index, repo, bisect):
    """The fork's tag has other code than the release, and the stand-in is good where the good end is not."""
    publish(index, repo, "3.1.0", 100)
    repo.commit("Raise it before the range", library(200))
    good = dear(repo, 1)
    dear(repo, 12)
    publish(index, repo, "3.2.0", 100, **{"toy/other.py": "not_in_this_fork = True\n"})

    answer = bisect(good, "v3.2.0")
    assert (answer["status"], answer["changes"]) == ("inconclusive", [])
    assert "fails under every revision" in answer["summary"]
    assert set(origins(answer).values()) == {"source"} and answer["builds"] <= 5


def test_pytorchs_nightly_index_has_wheels_under_two_names(index, repo, bisect, monkeypatch):
    monkeypatch.setattr(recipe, "_PYTORCH_NIGHTLY_URL", index.url)
    parent, culprit = repo.filler(), repo.commit("Raise it", library(200))
    for name, version, value in [
        ("pytorch_toy", f"3.0.0+{repo.first[:10]}", 100),
        ("pytorch_toy", f"3.2.0+git{parent[:8]}", 100),
        ("toy", f"3.6.0+git{culprit[:8]}", 200),
    ]:
        files = {"toy/value.txt": str(value)} | ({} if name == "toy" else {"toy/__init__.py": ""})
        file = index.add(version, name=name, files=files)
        index.links[file] = index.links[file].replace("+", "%2B", 1)

    answer = bisect(repo.first, "HEAD", "--wheels", "pytorch-nightly")
    assert (answer["changes"][0]["suspects"], answer["builds"]) == ([culprit], 0)
    assert set(origins(answer).values()) == {"prebuilt"}


def test_builds_that_lack_the_failure_of_the_published_wheel_are_no_all_clear(index, repo, bisect):
    """As when it comes with an LLVM that the settings replace. The second call finds both ends built."""
    repo.filler()
    publish(index, repo, "3.2.0", 200)
    for builds in (2, 0):
        answer = bisect(repo.first, "v3.2.0")
        assert (answer["status"], answer["changes"], answer["builds"]) == ("inconclusive", [], builds)
        assert (
            "ready-made wheel of v3.2.0 (pass to fail: AssertionError: it is too large)" in answer["summary"]
        )
