"""The search over real histories. No wheel is built: a commit's behaviour follows from its files' names."""

import contextlib
import itertools
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.gitrepo import GitRepo
from triage.analysis.changes import failure_kind
from triage.builds.source.builder import Unbuildable
from triage.builds.source.recipe import BuildTable
from triage.builds.source.stored import CommitBuild
from triage.cache import Cache
from triage.commands.bisect.commits.search import CommitSearch
from triage.commands.bisect.commits.spans import span_between
from triage.commands.bisect.options import SearchOptions
from triage.history.repository import Repository
from triage.measure import metric, observe
from triage.measure.saved import load_search
from triage.model.commits import KIND, CommitRequest
from triage.model.results import Result
from triage.model.results import failure as failed
from triage.model.spec import EnvironmentInfo, Metric, ProbeSpec
from triage.model.variants import Build
from triage.progress import Silent
from triage.runs import start_run

pytestmark = pytest.mark.once


class History(GitRepo):
    def __init__(self, path):
        super().__init__(path)
        self._numbers, self._files = itertools.count(), {}
        self.borrowed = None  # the objects of reverts and applications
        self.first = self.add()

    def add(self, *names, drop=(), title=None):
        """A commit that makes the files `names`, or one that does not matter, and deletes `drop`."""
        files = dict.fromkeys(names or [f"filler{next(self._numbers)}"], "") | dict.fromkeys(drop)
        return self.commit(title or f"Change {' '.join(files)}", files)

    def files(self, sha):
        if sha not in self._files:
            self._files[sha] = set(self._listing(sha).split())
        return self._files[sha]

    def _listing(self, sha):
        repository = Repository(self.path / ".git", borrowed=self.borrowed)
        return repository.git("ls-tree", "--name-only", sha)

    def fork(self, name, start="HEAD"):
        self.git("switch", "--quiet", "--create", name, start)


class Builder:
    def __init__(self, history):
        self.history, self.builds, self.recipe = history, 0, SimpleNamespace(table=BuildTable())

    def make(self, commit, **_):
        if "broken" in self.history.files(commit):
            raise Unbuildable("it is broken")
        return CommitBuild(Build(commit, commit, Path()), "source", commit, ())

    def find(self, commit, _):
        return self.make(commit)

    def also_read(self, objects):
        self.history.borrowed = objects

    def at_hand(self, _):
        return set()

    def prebuilt(self, _):
        return None

    def cold_seconds(self):
        return 0


def failure(files):
    return "NameError" if "other" in files else "wrong" if any(f.startswith("bug") for f in files) else None


@pytest.fixture
def repo(tmp_path):
    return History(tmp_path / "history")


@pytest.fixture
def bisect(repo, tmp_path, monkeypatch):
    def search(
        good, bad="main", *, fix=False, fails=failure, prints=None, match=None, repeat=1, builder=None, **more
    ):
        """With a `builder` of its own, the run of the last call goes on."""

        def run_script(env, variant, command):
            files = repo.files(variant.build.revision)
            result = failed("fail", line, "") if (line := fails(files)) else Result()
            return result, SimpleNamespace(stdout=prints and prints(files))

        for module in (observe, metric):
            monkeypatch.setattr(module, "run_script", run_script)
        repository, cache = Repository.open(repo.path), Cache(tmp_path / "cache")
        executor = SimpleNamespace(together=lambda work, **_: work())
        env = SimpleNamespace(
            progress=Silent(), cache=cache, executor=executor, keep_gpu=contextlib.nullcontext
        )
        env.under = lambda _: env
        limits = {"threshold": 5, "budget": 1, "timeout": 1, "match": match, "repeat": repeat}
        environment = EnvironmentInfo(python="python", python_version="3")
        spec = ProbeSpec(typed=["--", "check"], target="cuda:90", environment=environment, **limits)
        spans = [span_between(repository, good, bad, fix=fix)]
        request = CommitRequest(spec=spec, repo="", spans=spans, typed=[], recipe="", **more)
        with start_run(cache, KIND, request, fresh=not builder) as run:
            CommitSearch(env, run, repository, builder or Builder(repo), SearchOptions()).run()
        cache.close()
        found = load_search(run)
        return found.verdict.as_json() | found.as_json()

    return search


def blamed(answer):
    assert answer["status"] == "found", answer["summary"]
    return [(change["kind"], change["suspects"]) for change in answer["changes"]]


def remarks(answer):
    return " ".join(answer["changes"][0]["remarks"])


def test_says_so_when_the_ends_give_nothing_to_search(repo, bisect):
    bad, fixed, unbuildable = repo.add("bug"), repo.add(drop=["bug"]), repo.add("broken")
    for answer, status, words in [
        (bisect(repo.first, fixed), "none", "The ends do not differ"),
        (bisect(bad, fixed), "none", "`--find fix` follows that"),
        (bisect(bad, repo.first), "none", f"--find regression --good {repo.first} --bad {bad}"),
        (bisect(repo.first, unbuildable), "inconclusive", "does not build: it is broken"),
        (bisect(bad, fixed, fails=lambda _: "No module named 'jax'"), "inconclusive", "starts under neither"),
    ]:
        assert (answer["status"], answer["changes"]) == (status, [])
        assert words in answer["summary"]
    assert blamed(bisect(bad, fixed, fix=True)) == blamed(bisect(fixed, bad, fix=True)) == [("fix", [fixed])]


def test_another_failure_is_untestable_unless_the_flags_count_it(repo, bisect):
    other, hidden = repo.add("other"), repo.add("bug", drop=["other"])
    repo.add()
    answer = bisect(repo.first)
    assert blamed(answer) == [("regression", [other, hidden])]
    assert "`NameError`. --any-failure" in remarks(answer)
    assert blamed(bisect(repo.first, any_failure=True)) == [("regression", [other])]
    assert blamed(bisect(repo.first, match="NameError|wrong")) == [("regression", [other])]
    answer = bisect(other)
    assert answer["status"] == "inconclusive" and "fails in another way" in answer["summary"]


@pytest.mark.parametrize(
    ("one", "other", "are_alike"),
    [
        ("value is 200", "value is -3.5e-4", True),
        ("max diff 0.9.", "max diff 12.25.", True),
        ("took 0.078s, 3x slower", "took 12s, 1.5x slower", True),
        ("3.0.0+git0d4682f0 is wrong", "3.1.0+gitba0d65e8 is wrong", True),
        ("exit status 1", "exit status 12", False),
        ("no fp16 here", "no fp32 here", False),
    ],
)
def test_numbers_and_shas_do_not_make_another_failure(one, other, are_alike):
    kinds = {failure_kind(Result(outcome="fail", signature=line)) for line in (one, other)}
    assert (len(kinds) == 1) == are_alike


def test_a_culprit_that_was_reverted_gives_way_to_the_one_that_stayed(repo, bisect):
    reverted = repo.add("bug1")
    for _ in range(6):
        repo.add()
    repo.git("revert", "--no-edit", reverted)
    revert, stayed = repo.sha(), repo.add("bug2")
    assert blamed(bisect(repo.first)) == [("regression", [stayed])]

    repo.fork("overlap", f"{revert}^")
    repo.add("bug3")
    repo.git("revert", "--no-edit", reverted)
    answer = bisect(repo.first, "overlap")
    assert blamed(answer) == [("regression", [reverted])]
    assert f"{repo.sha()[:10]} reverts" in remarks(answer)


def test_diverged_branches(repo, bisect):
    base = repo.add("bug")
    repo.branch("release")
    lacking = repo.add("unrelated", title="Fix")
    original = repo.commit("Cure the old bug (#5)", {"bug": None})
    repo.add()
    again = repo.add("bug2")
    repo.add()
    repo.switch("release")
    parent = repo.add()
    repo.git("cherry-pick", "-x", original)
    fix = repo.sha()
    repo.add()

    answer = bisect("release", lacking)
    assert blamed(answer) == [("fix", [fix])]
    change = answer["changes"][0]
    assert (change["before"], change["after"], change["missing_from"]) == (parent, fix, lacking)
    assert "never reached" in remarks(answer)
    assert base in [each["revision"] for each in answer["revisions"]]
    # Main has the fix too, so its absence cannot be the answer there.
    assert blamed(bisect("release")) == [("regression", [again])]

    repo.fork("same-title", base)
    repo.add(drop=["bug"], title="Fix")
    assert bisect("same-title", lacking)["changes"][0]["missing_from"] == lacking

    repo.fork("copy-fails", base)
    repo.add("bug3")
    repo.git("cherry-pick", "-x", original)
    answer = bisect("release", "copy-fails")
    assert answer["changes"][0]["missing_from"] is None and "has a copy" in remarks(answer)


def test_goes_into_a_merge_and_blames_the_merge_only_when_no_side_is_at_fault(repo, bisect):
    repo.fork("side")
    side = [repo.add(), repo.add("bug"), repo.add("left")]
    repo.switch("main")
    repo.add("right")
    merge = repo.merge("side", "Merge")
    assert blamed(bisect(repo.first)) == [("regression", [side[1]])]
    answer = bisect(repo.first, fails=lambda files: "clash" if {"left", "right"} <= files else None)
    assert blamed(answer) == [("regression", [merge])] and "merge itself" in remarks(answer)


def test_untestable_commits_around_a_merge_do_not_hide_its_branch(repo, bisect):
    repo.fork("side")
    repo.add()
    culprit = repo.add("bug")
    repo.add("broken")
    repo.switch("main")
    repo.add("other")
    repo.merge("side", "Merge")
    repo.add(drop=["broken", "other"])
    assert blamed(bisect(repo.first)) == [("regression", [culprit])]


def test_a_merge_that_is_entered_by_its_second_parent_has_suspects_on_its_first(repo, bisect):
    repo.fork("side")
    good = repo.add()
    repo.switch("main")
    hidden = [repo.add("broken"), repo.add("bug"), repo.merge("side", "Merge"), repo.add(drop=["broken"])]
    assert blamed(bisect(good)) == [("regression", hidden)]


@pytest.mark.parametrize("seed", range(4))
def test_the_culprit_is_a_suspect_in_any_graph(repo, bisect, seed):
    chance, branches, culprit = random.Random(seed), ["main"], None
    for number in range(14):
        repo.switch(branch := chance.choice(branches))
        faults, others = repo.files(repo.sha()) & {"broken", "other"}, sorted({*branches} - {branch})
        if number == 6:
            culprit = repo.add("bug")
        elif number % 5 == 1:
            branches.append(f"side{number}")
            repo.fork(branches[-1])
        elif others and chance.random() < 0.3:
            repo.merge(chance.choice(others), "Merge")
        else:
            repo.add(*chance.choice([[], [], ["broken"], ["other"]] if not faults else [[]]), drop=faults)
    repo.switch("main")
    for branch in branches[1:]:
        repo.merge(branch, "Merge")
    repo.add(drop=repo.files(repo.sha()) & {"broken", "other"})
    commits = repo.git("rev-list", "--topo-order", "main").split()
    passing = [sha for sha in commits if not repo.files(sha) & {"bug", "broken", "other"}]
    for good in (passing[0], passing[-1]):
        ((_, suspects),) = blamed(bisect(good))
        assert culprit in suspects


def suspect(repo, files):
    """The best suspect by its paths, between commits that seem dear to build and unlikely to matter."""

    def dear():
        for _ in range(3):
            text = repo.sha()
            repo.commit("Another vendor's", {f"third_party/amd/lib/{number}.h": text for number in range(8)})

    dear()
    sha = repo.commit("Suspect", files | {f"lib/{number}.c": "" for number in range(4)})
    dear()
    return sha


def moves(answer):
    return [(trial["commit"], trial["move"], trial["conflicts"]) for trial in answer["trials"]]


def test_a_suspect_that_acts_only_with_another_commit_or_beside_one_is_not_blamed(repo, bisect):
    earlier = repo.add("before")
    middle = suspect(repo, {"middle": ""})
    later = repo.add("after")
    repo.add()

    answer = bisect(repo.first, fails=lambda files: {"middle", "after"} <= files and "wrong")
    assert moves(answer)[:2] == [(middle, "revert", False), (middle, "apply", False)]
    assert blamed(answer) == [("regression", [later])] and answer["changes"][0]["proof"] == "neighbours"
    assert f"Reverting {middle[:10]}" in remarks(answer) and "only together" in remarks(answer)

    answer = bisect(repo.first, fails=lambda files: {"middle", "before"} & files and "wrong")
    assert moves(answer)[0] == (middle, "revert", False)
    assert blamed(answer) == [("regression", [earlier])] and not answer["changes"][0]["cured_by_revert"]


def test_an_application_that_fails_in_its_own_way_confirms_nothing(repo, bisect):
    repo.add("helper")
    middle = suspect(repo, {"middle": ""})
    later = repo.add("after")

    def fails(files):
        if "middle" in files and "helper" not in files:
            return "NameError"
        return {"middle", "after"} <= files and "wrong"

    answer = bisect(repo.first, fails=fails, any_failure=True)
    assert moves(answer)[:2] == [(middle, "revert", False), (middle, "apply", False)]
    assert blamed(answer) == [("regression", [later])]


def test_a_suspect_that_was_harmless_until_its_guard_was_reverted_is_not_blamed(repo, bisect):
    guard = repo.add("guard")
    middle = suspect(repo, {"middle": ""})
    repo.git("revert", "--no-edit", guard)
    answer = bisect(repo.first, fails=lambda files: "middle" in files and "guard" not in files and "wrong")
    assert blamed(answer) == [("regression", [repo.sha()])]
    assert f"Reverting {middle[:10]}" in remarks(answer)


def test_a_fix_is_tried_in_place_too(repo, bisect):
    bad = repo.add("bug")
    fix = suspect(repo, {"bug": None})
    answer = bisect("main", bad, fix=True)
    assert blamed(answer) == [("fix", [fix])]
    assert (answer["changes"][0]["proof"], answer["changes"][0]["cured_by_revert"]) == (
        "revert-and-apply",
        False,
    )


def test_a_suspect_that_conflicts_is_found_by_halving(repo, bisect):
    repo.commit("Before", {"shared": "1"})
    culprit = suspect(repo, {"shared": "2", "bug": ""})
    repo.commit("After", {"shared": "3"})
    answer = bisect(repo.first)
    assert moves(answer)[:2] == [(culprit, "revert", True), (culprit, "apply", True)]
    assert blamed(answer) == [("regression", [culprit])] and answer["changes"][0]["proof"] == "neighbours"


class Reusing(Builder):
    def make(self, commit, exact=False, **_):
        origin = "reused" if self.recipe.table.reuse_native and not exact else "source"
        return CommitBuild(Build(commit, commit, Path()), origin, origin, ())

    def find(self, commit, native):
        return CommitBuild(Build(commit, commit, Path()), native, native, ())


def test_a_run_that_goes_on_without_reuse_builds_what_it_had_not(repo, bisect):
    builder = Reusing(repo)
    repo.add(), repo.add("bug")
    assert bisect(repo.first, builder=builder)["revisions"][0]["build"] == "reused"
    builder.recipe.table = BuildTable(reuse_native=False)
    assert {each["build"] for each in bisect(repo.first, builder=builder)["revisions"]} == {"source"}


def test_a_flaky_script(repo, bisect):
    shas = [repo.add("bug") if number == 3 else repo.add() for number in range(8)]
    runs = itertools.count()
    answer = bisect(repo.first, repeat=6, fails=lambda files: next(runs) % 3 == 0 and failure(files))
    assert blamed(answer) == [("regression", [shas[3]])]
    assert "runs fail" in answer["changes"][0]["summary"]


def test_a_printed_number_that_grows_in_two_steps(repo, bisect):
    shas = [repo.add(), repo.add("slow"), repo.add(), repo.add(), repo.add("slower")]

    def prints(files):
        return f"took {150 if 'slower' in files else 120 if 'slow' in files else 100} ms"

    answer = bisect(repo.first, prints=prints, metric=Metric(better="lower"))
    assert blamed(answer) == [("regression", [shas[1]]), ("regression", [shas[4]])]
    assert [change["ratio"] for change in answer["changes"]] == [1.2, 1.25]
    assert bisect(repo.first, prints=prints, metric=Metric(better="higher"))["status"] == "none"
