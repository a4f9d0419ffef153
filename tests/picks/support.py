"""A small project with a release branch, and a plan made in this process."""

from tests.gitrepo import GitRepo
from triage.cache import Cache
from triage.history.repository import Repository
from triage.picks import describe, picklist
from triage.picks.as_json import as_json
from triage.picks.plan_run import PlanRun
from triage.picks.planner import make_plan
from triage.picks.settings import PickSettings
from triage.picks.sources import Listings
from triage.picks.workspace import open_workspace
from triage.progress import Silent


def lines(name, count=40):
    return "".join(f"{name}_{number} = {number}\n" for number in range(count))


class Project(GitRepo):
    """`release` is cut from the first commit of `main`, which has a.py, b.py and c.py."""

    def __init__(self, path, files=None):
        super().__init__(path)
        self.start = self.commit("Start (#1)", {f"{name}.py": lines(name) for name in "abc"} | (files or {}))
        self.branch("release")

    def set(self, message, *names, value):
        """Commit a new value for lines such as "a_3"."""
        files = {}
        for name in names:
            file = f"{name[0]}.py"
            old = files.get(file) or self.read(file)
            files[file] = "".join(
                f"{name} = {value}\n" if line.startswith(f"{name} =") else line
                for line in old.splitlines(True)
            )
        return self.commit(message, files)

    def on_release(self, *commands):
        self.switch("release")
        for command in commands:
            self.git(*command)
        tip = self.sha()
        self.switch("main")
        return tip

    def replay(self, shas, base="release"):
        """The tree that plain `git cherry-pick` gives, or None on a conflict."""
        self.git("switch", "--quiet", "--detach", base)
        self.git("cherry-pick", "-m", "1", "--keep-redundant-commits", *shas, check=False)
        tree = None if self.git("ls-files", "--unmerged") else self.sha("HEAD^{tree}")
        if tree is None:
            self.git("cherry-pick", "--quit")
        self.git("switch", "--quiet", "--discard-changes", "main")
        return tree

    def plan(
        self,
        *picks,
        exclude=(),
        partial=(),
        resolve=(),
        apply=False,
        open_prs=False,
        listings=None,
        branch="release",
        **settings,
    ):
        cache = Cache(self.path.parent / "cache")
        table = PickSettings(write_interval=0, **settings)
        with open_workspace(Repository.open(self.path), branch, None, cache) as workspace:
            job = PlanRun(workspace, table, None, Silent(), apply=apply, open_prs=open_prs)
            references = picklist.from_arguments([str(pick) for pick in picks])
            to_resolve = picklist.from_arguments(resolve)
            request = job.request(
                references,
                picklist.from_arguments(exclude),
                listings or Listings(),
                picklist.from_arguments(partial),
                to_resolve,
            )
            request = job.with_decisions(request)
            plan = make_plan(workspace, request, Silent())
            job.show_decisions(plan, request)
            for reference in to_resolve:
                job.set_up_conflict(plan, reference, None)
            job.deliver(plan)
            return as_json(plan) | {"report": describe.report(plan, job.style)}


def shas(plan):
    return [[commit["sha"] for commit in group["commits"]] for group in plan["groups"]]


def warnings(plan):
    return [(warning["kind"], warning["sha"], warning["related"]) for warning in plan["warnings"]]
