"""GitHub's REST API through PyGithub, with paging and bounded waits for rate limits."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from triage.errors import BadInput, TriageError
from triage.history.repository import Repository
from triage.picks.remotes import Project, projects
from triage.picks.settings import PickSettings
from triage.progress import Progress
from triage.redaction.echoes import hide_in_output, learn_secret

PUBLIC_API = "https://api.github.com"
MAX_PAGES = 100

_ATTEMPTS = 4
_LOOPBACK = ("127.0.0.1", "localhost", "::1")

Json = dict[str, Any]


class GitHubError(TriageError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None if there was no reply

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status >= 500


def api_url(settings: PickSettings) -> str:
    """A remote's host is never assumed to be GitHub Enterprise: it would be sent the token."""
    host = os.environ.get("GH_HOST")
    url = settings.github_url or os.environ.get("GITHUB_API_URL") or f"https://{host or 'github.com'}"
    parts = urlsplit(url)
    if parts.hostname in ("github.com", "api.github.com"):
        return PUBLIC_API
    is_api = parts.path.strip("/") or parts.hostname in _LOOPBACK or (parts.hostname or "").startswith("api.")
    return url.rstrip("/") + ("" if is_api else "/api/v3")


def web_host(url: str) -> str:
    return (urlsplit(url).hostname or "").removeprefix("api.")


def find_project(repository: Repository, settings: PickSettings) -> Project | None:
    host = web_host(api_url(settings))
    if settings.github_repo:
        return Project(host, *settings.github_repo.split("/"))
    found = projects(repository).values()
    return next((project for project in found if project.host == host or host in _LOOPBACK), None)


def _find_token(url: str) -> str | None:
    enterprise = () if url == PUBLIC_API else ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
    for name in ("TRIAGE_GITHUB_TOKEN", *enterprise, "GH_TOKEN", "GITHUB_TOKEN"):
        token = os.environ.get(name, "").strip()
        if not token:
            continue
        if not re.fullmatch(r"[!-~]+", token):
            raise BadInput(f"{name} holds spaces or other characters that no token has. Set it again.")
        if url.startswith("http:") and urlsplit(url).hostname not in _LOOPBACK:
            raise BadInput(f"{url} would carry the token unencrypted. Give its https address.")
        learn_secret(name, token)
        return token
    return None


class GitHub:
    def __init__(self, repository: Repository, settings: PickSettings, progress: Progress) -> None:
        import github

        self.url, self._max_wait, self._progress = api_url(settings), settings.max_wait, progress
        project = find_project(repository, settings)
        if project is None:
            raise BadInput(
                f"No remote points at {web_host(self.url)}. Give --github-repo OWNER/NAME, and for GitHub"
                " Enterprise --github-url."
            )
        self.project, self.token = project, _find_token(self.url)
        # PyGithub's own retries would repeat a POST, and wait for a rate limit without end.
        self._requester = github.Github(
            auth=github.Auth.Token(self.token) if self.token else None,
            base_url=self.url,
            retry=None,
            timeout=30,
            seconds_between_requests=None,
            seconds_between_writes=settings.write_interval,
        ).requester
        self.asked_for, self.root = str(project), f"/repos/{project}"
        try:
            about = self.get("")
        except GitHubError as error:
            if error.status != 404:
                raise
            raise BadInput(
                f"GitHub has no repository {project} that you may see. Check --github-repo."
            ) from error
        full_name = about.get("full_name", str(project))  # it may have moved
        self.project = Project(project.host, *full_name.split("/"))
        self.root = f"/repos/{self.project}"

    def get(self, path: str) -> Json:
        return dict(self._call("GET", self.root + path)[1])

    def write(self, verb: str, path: str, content: Json) -> Json:
        return dict(self._call(verb, self.root + path, content=content)[1])

    def each(self, path: str, **query: object) -> Iterator[Json]:
        url, parameters = self.root + path, {**query, "per_page": 100}
        for _ in range(MAX_PAGES):
            headers, items = self._call("GET", url, parameters)
            yield from items
            following = re.search(r'<([^>]+)>;\s*rel="next"', headers.get("link", ""))
            if not following:
                return
            url, parameters = following[1], {}
        raise BadInput(f"{self.project}{path} has over {MAX_PAGES} pages. Choose something narrower.")

    def _call(
        self, verb: str, url: str, query: Json | None = None, content: Json | None = None
    ) -> tuple[Json, Any]:
        attempt = 0
        while True:
            attempt += 1
            try:
                return self._requester.requestJsonAndCheck(verb, url, query or None, input=content)
            except Exception as cause:  # PyGithub lets the errors of requests and json through
                error, wait = self._explain(cause, verb, url)
            if wait is None and error.may_pass and verb != "POST":  # a POST may have taken effect
                wait = 2 ** (attempt - 2)
            if wait is None or wait > self._max_wait or attempt == _ATTEMPTS:
                raise error
            self._progress.note(f"{error.args[0].partition('. ')[0]}. Trying again in {wait:.0f} s.")
            time.sleep(wait)

    def _explain(self, cause: Exception, verb: str, url: str) -> tuple[GitHubError, float | None]:
        """The error to show, and the seconds to wait if it is a rate limit."""
        status, data = getattr(cause, "status", None), getattr(cause, "data", None)
        said = _message(data) if status else f"{type(cause).__name__}: {cause}"
        said = hide_in_output(said)[:400]
        wait = _rate_limit_wait(status, getattr(cause, "headers", None) or {}, said)
        if wait is not None:
            step = "Run the same command then" + ("" if self.token else ", or set GITHUB_TOKEN")
            return GitHubError(
                f"GitHub's rate limit is reached. It lifts in {wait:.0f} s. {step}.", status
            ), wait
        steps = {401: "Check GITHUB_TOKEN.", 403: "Check that the token may write pull requests."}
        step = steps.get(status or 0, "Run the same command to go on." if not status or status >= 500 else "")
        reply = f"answered {status}" if status else "gave no answer"
        return GitHubError(
            f"GitHub {reply} to {verb} {urlsplit(url).path}. {said.rstrip('.')}. {step}".strip(), status
        ), None


def _message(data: object) -> str:
    if not isinstance(data, dict):
        return str(data)
    details = [
        str(error.get("message", error) if isinstance(error, dict) else error)
        for error in data.get("errors", [])
    ]
    return ": ".join([str(data.get("message", "")), *details])


def _rate_limit_wait(status: int | None, headers: Mapping[str, str], said: str) -> float | None:
    if status not in (403, 429):
        return None
    if headers.get("retry-after", "").isdigit():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        return max(float(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    return 60 if status == 429 or "rate limit" in said.lower() else None
