import functools
import time

import pytest

from tests.picks.hub import TOKEN, Hub
from tests.picks.support import shas
from triage.errors import BadInput
from triage.picks.github import api_url
from triage.picks.pulls import END
from triage.picks.settings import PickSettings
from triage.picks.sources import Listings

BRANCH = "cherry-pick/release/pr-2"


@pytest.fixture
def hub(project, tmp_path, monkeypatch):
    project.picks = [
        project.set(f"Pick {name} (#{n})", name, value=100) for n, name in enumerate(["a_3", "b_3", "c_3"], 2)
    ]
    hub = Hub(project.clone(tmp_path / "remote.git", "--bare"))
    project.git("remote", "add", "origin", "../remote.git")
    project.plan = functools.partial(project.plan, github_url=hub.url, github_repo="org/project")
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    yield hub
    hub.server.shutdown()
    hub.server.server_close()


def _actions(plan):
    return [(group["pushed"], group["pull_request_action"]) for group in plan["groups"]]


def test_drafts_are_opened_once_and_then_updated(project, hub):
    project.plan(2, 3)
    assert not hub.writes and not hub.tip(BRANCH)
    plan = project.plan(2, 3, open_prs=True)
    assert _actions(plan) == [("created", "created")] * 2
    assert [(pull["base"], pull["draft"]) for pull in hub.pulls] == [("release", True)] * 2
    assert hub.tip(BRANCH) == project.sha(BRANCH)
    assert hub.pulls[0]["html_url"] in plan["groups"][0]["tracker_comment"]
    assert _actions(project.plan(2, 3, open_prs=True)) == [("unchanged", "unchanged")] * 2
    assert hub.writes == ["POST", "POST"]

    hub.pulls[0]["body"] += "\r\n\r\nTested by hand."
    hub.pulls[1]["state"] = "closed"
    later = project.set("Later (#9)", "a_3", value=200)
    assert _actions(project.plan(9, 3, open_prs=True)) == [(None, "closed"), ("updated", "updated")]
    assert len(hub.pulls) == 2 and later in hub.pulls[0]["body"]
    assert hub.pulls[0]["body"].endswith("Tested by hand.")

    hub.pulls[0]["body"] = hub.pulls[0]["body"].replace(END, "")
    for action in ("updated", "unchanged"):
        assert _actions(project.plan(9, open_prs=True)) == [("unchanged", action)]
        assert "Tested by hand." in hub.pulls[0]["body"]


def test_commits_that_someone_pushed_are_never_overwritten(project, hub):
    project.plan(2, open_prs=True)
    remote = ("-C", hub.remotes["org"], "-c", "user.name=Other", "-c", "user.email=other@example.invalid")
    theirs = project.git(*remote, "commit-tree", "-p", BRANCH, "-m", "By hand", f"{BRANCH}^{{tree}}")
    project.git(*remote, "branch", "--force", BRANCH, theirs)
    assert _actions(project.plan(2, open_prs=True)) == [("kept", "unchanged")]
    [group] = project.plan(project.set("Later", "a_3", value=200), open_prs=True)["groups"]
    assert "did not make" in group["problem"] and hub.tip(BRANCH) == theirs


def test_a_failure_half_way_is_completed_without_duplicates(project, hub):
    exhausted = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3000}
    hub.faults = [
        ("GET", 429, {"Retry-After": 0}, False),
        ("POST", 502, {}, True),
        ("POST", 403, exhausted, False),
    ]
    plan = project.plan(2, 3, 4, open_prs=True)
    assert [bool(group["pull_request"]) for group in plan["groups"]] == [True, False, False]
    assert "rate limit" in plan["groups"][1]["problem"]
    hub.allows_drafts = False
    assert not any(group["problem"] for group in project.plan(2, 3, 4, open_prs=True)["groups"])
    assert [pull["draft"] for pull in hub.pulls] == [True, False, False]


def test_from_a_fork(project, hub, tmp_path):
    hub.remotes["me"] = project.clone(tmp_path / "fork.git", "--bare")
    project.git("remote", "add", "fork", "git@hub.invalid:me/project.git")
    project.git("config", f"url.{hub.remotes['me']}.insteadOf", "git@hub.invalid:me/project.git")
    project.plan(2, open_prs=True, push_remote="fork")
    assert [pull["head"] for pull in hub.pulls] == [f"me:{BRANCH}"] and not hub.tip(BRANCH)


def test_bad_input_is_refused_before_anything_is_written(project, hub, cli, monkeypatch):
    project.branch("releases", "release")
    hub.pages["/branches"] = [{"name": "main"}, {"name": "release"}]
    with pytest.raises(BadInput, match="Did you mean release"):
        project.plan(2, open_prs=True, branch="releases")
    with pytest.raises(BadInput, match="not a branch"):
        project.plan(2, open_prs=True, branch=project.start)
    flags = ("--open-prs", "--github-url", hub.url, "--github-repo", "org/project")
    monkeypatch.setenv("GITHUB_TOKEN", "wrong-secret")
    ran = cli("cherry-pick-plan", "release", 2, *flags, cwd=project.path)
    assert ran.code == 1 and "401" in ran.stderr and "wrong-secret" not in ran.stdout + ran.stderr
    assert not hub.writes and not project.git("branch", "--list", "cherry-pick/*")


def test_picks_by_label_and_milestone_over_several_pages(project, hub):
    rebased = project.set("No number in its title", "c_20", value=1)
    listed = [{"number": number, "pull_request": {}} for number in (2, 3, 4, 50, 51)] + [{"number": 60}]
    hub.pages |= {
        "/labels": [{"name": name} for name in ("bug", "docs", "backport")],
        "/issues?backport": listed,
    }
    hub.pages |= {"/milestones": [{"title": "3.0.1", "number": 7}], "/issues?7": listed[:1]}
    hub.pages |= {
        "/pulls/50": {"merged_at": "2024", "merge_commit_sha": rebased},
        "/pulls/51": {"merged_at": None},
    }
    plan = project.plan(listings=Listings(label="backport"))
    assert shas(plan) == [[sha] for sha in (*project.picks, rebased)]
    assert plan["notes"] == ["#51 is not on main. It is left out."]
    assert shas(project.plan(listings=Listings(milestone="3.0.1"))) == [project.picks[:1]]
    with pytest.raises(BadInput, match="Did you mean backport"):
        project.plan(listings=Listings(label="backprot"))


def test_picks_from_a_tracker_and_from_a_batch(project, hub):
    url = "https://github.com/org/project/pull"
    form = f"Link to landed trunk PR:\r\n* {url}/2\r\n\r\nLink to release branch PR:\r\n* {url}/3"
    comments = [{"body": form}, {"body": "I think #3 broke it"}, {"body": "- #4"}, {"body": None}]
    hub.pages |= {"/issues/70": {"body": "Ask below."}, "/issues/70/comments": comments}
    first, second, third = project.picks
    assert shas(project.plan(listings=Listings(tracker="70"))) == [[first], [third]]
    messages = [
        f"Reworded\n\n(cherry picked from commit {first})",
        "Pick b_3 (#3)",
        "Pick c_3",
        "Bump the version",
    ]
    commits = [{"sha": "0" * 40, "commit": {"message": message}} for message in messages]
    hub.pages |= {"/pulls/80": {"commits": 4}, "/pulls/80/commits": commits}
    plan = project.plan(listings=Listings(split_pr=f"{url}/80"))
    assert shas(plan) == [[first], [second], [third]] and "Bump the version" in plan["notes"][0]


def test_addresses_of_the_api():
    assert api_url(PickSettings()) == "https://api.github.com"
    assert api_url(PickSettings(github_url="https://hub.invalid/")) == "https://hub.invalid/api/v3"
