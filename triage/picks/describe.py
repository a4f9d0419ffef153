"""The words of a plan: pull request titles and descriptions, tracker comments and the report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from triage.history.repository import Repository
from triage.picks import forks
from triage.picks.github import find_project
from triage.picks.records import (
    Group,
    Pick,
    Plan,
    PlanWarning,
)
from triage.picks.settings import PickSettings
from triage.reports.quoting import quoted
from triage.reports.render import render
from triage.reports.text import markdown, one_line, plain
from triage.wording import counted, cut

MAX_TITLE = 256
MAX_BODY = 60_000  # GitHub takes 65,536; the rest is for what people add

# A title is not Markdown, but a squash copies it into a commit, where these ping and close.
_ACTIVE = re.compile(r"@(?=\w)|\b(?:clos|fix|resolv)(?=(?:e|es|ed)?:?\s+(?:\S*#\d|gh-\d|https?://))", re.I)
_COMMENT = re.compile(r"^<!--.*?-->", re.DOTALL | re.MULTILINE)
# Triton's template for a PR ends in this list.
_CHECKLIST = re.compile(r"^#* ?New contributor declaration$.*", re.DOTALL | re.MULTILINE)
_NO_PROSE = re.compile(r"-{3}|\w+(?:-\w+)+: |#* ?\w+:?$")  # a rule, a trailer or a heading
_TRAILERS = re.compile(
    r"^(?:[\w-]+-(?:by|id)|Reviewed By|Differential Revision|Pull Request resolved|Backport-note):.*"
    r"|^-{9}$|^\(cherry picked from commit \w+\)$",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Style:
    templates: Path | None = None
    target: str | None = None  # the branch's name where the pull requests go
    source_repo: str | None = None  # "owner/name", where the PR numbers are not the target's own
    web: str | None = None  # the address of the project that the PR numbers belong to
    upstream: str | None = None  # "owner/name" of the project that a fork merges

    def reference(self, pick: Pick) -> str:
        """Markdown that GitHub links to the pick's PR."""
        if pick.is_upstream:
            return f"{self.upstream}#{pick.pr}" if self.upstream else pick.commit.short
        return f"{self.source_repo or ''}#{pick.pr}" if pick.pr else pick.commit.short

    def warned(self, warning: PlanWarning) -> str:
        """The message in Markdown. Its own labels, which come before any quoted title, stay links."""
        text = _inline(warning.message)
        for pick in (warning.pick, *warning.related):
            text = re.sub(rf"{re.escape(_inline(pick.label))}(?!\w)", self.reference(pick), text, count=1)
        return text

    def description(self, pick: Pick, limit: int) -> str:
        """What its author wrote, as a block quote. Empty if there is only a title."""
        body = pick.commit.body
        if pick.commit.title.startswith("Merge pull request #"):
            body = body.removeprefix(pick.title)
        body = _TRAILERS.sub("", _CHECKLIST.sub("", _COMMENT.sub("", body)))
        if pick.is_upstream:
            return quoted(body, self.upstream and f"https://github.com/{self.upstream}", limit)
        return quoted(body, self.web, limit)

    def address(self, pick: Pick) -> str:
        if pick.is_upstream and self.upstream:
            return f"https://github.com/{self.upstream}/pull/{pick.pr}"
        if not self.web or pick.is_upstream:
            return self.reference(pick)
        return f"{self.web}/pull/{pick.pr}" if pick.pr else f"{self.web}/commit/{pick.sha}"


def style_for(
    repository: Repository, settings: PickSettings, templates: Path | None, target: str | None
) -> Style:
    """With links to the repository's project, if a remote or a setting names one."""
    project = find_project(repository, settings)
    web = f"https://{project.host}/{settings.source_repo or project}" if project else None
    upstream = settings.upstream_repo or forks.usual_upstream(repository)
    return Style(templates, target, settings.source_repo, web, upstream)


def describe(plan: Plan, style: Style) -> None:
    """Fill in each group's texts. Call it again when a group has changed."""
    for group in plan.groups:
        title = _ACTIVE.sub(
            lambda match: match[0] + "\u200b", one_line(_render("pr_title.txt", plan, style, group=group))
        )
        group.title = cut(title, MAX_TITLE)
        group.body = _body(plan, group, style)
        group.tracker_comment = _render("tracker_comment.md", plan, style, group=group).strip()


def report(plan: Plan, style: Style) -> str:
    return _render("plan.md", plan, style)


def overview(plans: Sequence[Plan], templates: Path | None) -> str:
    """What each of several branches gets."""
    return plain(render("picks/branches.md.j2", templates, plans=plans))


def _render(name: str, plan: Plan, style: Style, **context: object) -> str:
    helpers = {
        "reference": style.reference,
        "address": style.address,
        "warned": style.warned,
        "mermaid": _mermaid,
        "opening": _opening,
        "description": style.description,
        "counted": counted,
    }
    target = style.target or plan.branch
    return plain(render(f"picks/{name}.j2", style.templates, plan=plan, target=target, **helpers, **context))


def _body(plan: Plan, group: Group, style: Style) -> str:
    for brief in (False, True):
        body = _render("pr_body.md", plan, style, group=group, brief=brief).strip()
        if len(body.encode()) <= MAX_BODY:
            return body
    note = "\n\nThe rest is cut for length. Each commit names its origin in its last line."
    return body.encode()[: MAX_BODY - len(note)].decode(errors="ignore").rpartition("\n")[0] + note


def _inline(text: str) -> str:
    """As `markdown`, for text that does not start a line."""
    return markdown(f"x {text}")[2:]


def _mermaid(text: str, width: int = 60) -> str:
    """For use between double quotes."""
    line = cut(one_line(text), width, "...")
    return re.sub(r"[^A-Za-z0-9 .,/-]", lambda match: f"#{ord(match[0])};", line)


def _opening(body: str, width: int = 500) -> str:
    """The first paragraph of a message, unless it is only trailers."""
    without_comments = re.sub(r"(?s)<!--.*?-->", "", body)
    for paragraph in map(one_line, re.split(r"\n\s*\n", without_comments)):
        if paragraph and not _NO_PROSE.match(paragraph):
            return cut(paragraph, width)
    return ""
