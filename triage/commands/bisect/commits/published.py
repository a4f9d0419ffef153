"""Finds the published release that can take the place of a span's end, so that the end is not built."""

import contextlib
from dataclasses import dataclass
from typing import Literal

from packaging.version import Version

from triage.analysis.commits.log import SearchLog, span_key
from triage.analysis.search.choice import CostModel
from triage.builds.releases import as_version
from triage.builds.source.reuse import member_names
from triage.errors import TriageError
from triage.history.repository import Repository
from triage.measure.environment import Environment
from triage.model.commits import Span
from triage.model.variants import Build

_LEAST_SAVING = 0.5  # of a cold build, for which a stand-in is worth its download and the doubt


@dataclass(frozen=True)
class PublishedEnd:
    build: Build
    origin: Literal["release", "stand-in"]


class PublishedEnds:
    def __init__(self, env: Environment, log: SearchLog, repository: Repository, *, stand_ins: bool) -> None:
        self._env, self._log, self._repository, self._stand_ins = env, log, repository, stand_ins

    def find(self, commit: str) -> PublishedEnd | None:
        """The end's own release; or, for the good end of a search for a regression, the nearest one."""
        build = self.own(commit)
        if build:
            return PublishedEnd(build, "release")
        spans = self._spans_of(commit)
        if len(spans) != 1 or not self._may_stand_in(spans[0], commit):
            return None
        try:
            version = self._nearest(self._published_tags(commit), spans[0])
            return PublishedEnd(self.get(str(version)), "stand-in") if version else None
        except TriageError:  # no index, or no wheel: the end is built
            return None

    def own(self, commit: str) -> Build | None:
        """The release that was built from this end."""
        if commit not in release_tags(self._repository).values():
            return None
        with contextlib.suppress(TriageError):
            for version, tagged in self._published_tags(commit).items():
                if tagged == commit and (build := self._own_build(version, commit)):
                    return build
        return None

    def get(self, release: str) -> Build:
        """Raises `Untestable` if it can no longer be had."""
        return self._env.prebuilt.get(release)

    def _spans_of(self, end: str) -> list[Span]:
        return [span for span in self._log.request.spans if end in (span.start, span.end)]

    def _published_tags(self, commit: str) -> dict[Version, str]:
        """The commit of each tag that is named like a release with a wheel for this Python."""
        tags = release_tags(self._repository)
        if not tags or self._log.request.metric:  # a number may depend on how the wheel was built
            return {}
        package = f"/{self._env.settings.distribution.replace('-', '_')}/__init__.py"
        paths = self._repository.git("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit).split("\0")
        if not any(f"/{path}".endswith(package) for path in paths):
            return {}
        releases = self._env.prebuilt.releases
        return {each: tags[each] for each in releases.versions() if each in tags and releases.has_wheel(each)}

    def _own_build(self, version: Version, commit: str) -> Build | None:
        """A fork's tag may bear a release's name on other code."""
        build = self.get(str(version))
        is_named = any(as_version(name) == version for span in self._spans_of(commit) for name in span.names)
        return build if is_named or is_built_from(build, self._repository, commit) else None

    def _may_stand_in(self, span: Span, commit: str) -> bool:
        """Never for the bad end: only that shows what the user came for."""
        if not self._stand_ins or span.rising != [True] or commit != span.start:
            return False
        route = self._log.routes[span_key(span.start, span.end)][0]
        if not route.steps[0].forward:
            return False
        costs = CostModel([0] * len(route.shas), [0, *(step.rebuild for step in route.steps)])
        return costs.jump(route.last, 0) >= _LEAST_SAVING

    def _nearest(self, tags: dict[Version, str], span: Span) -> Version | None:
        """By where its branch leaves the bad end's history. One from the later half is as likely bad."""
        distances = {}
        for version, tagged in tags.items():
            fork = self._repository.merge_base(tagged, span.end)
            if fork and self._distance(fork, span.start) < self._distance(fork, span.end):
                distances[version] = self._distance(fork, span.start)
        return min(distances, key=lambda version: (distances[version], version), default=None)

    def _distance(self, one: str, other: str) -> int:
        return int(self._repository.git("rev-list", "--count", f"{one}...{other}"))


def release_tags(repository: Repository) -> dict[Version, str]:
    """The commit of each tag that spells a version, such as `v3.7.1`."""
    tags = {}
    fields = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
    for line in repository.git("for-each-ref", fields, "refs/tags").split("\n"):
        name, *objects = line.split() or [""]
        if version := as_version(name.removeprefix("v")):
            tags[version] = objects[-1]
    return tags


def is_built_from(build: Build, repository: Repository, commit: str) -> bool:
    """Whether the wheel's Python modules are the commit's, but for `__init__.py`, which holds the version."""
    assert build.folder
    listing = repository.git("ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]
    blobs = {line.split()[2] for line in listing}
    for member, blob in member_names(build.folder, len(commit)).items():
        if member.endswith(".py") and not member.endswith("/__init__.py") and blob not in blobs:
            return False
    return True
