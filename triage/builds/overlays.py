"""Packages put in front of a probe's Python, from the cache. The user's environment is never changed."""

import functools
import importlib.metadata
import json
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from triage import process
from triage.builds.pip_config import PipConfig, pip_command
from triage.builds.python import Python
from triage.cache import Cache
from triage.errors import BadInput, Untestable
from triage.files import digest, file_digest

_INSTALL_SECONDS = 1800
_PINNED = re.compile(r"@[0-9a-f]{40}\b|[#&]sha256=")  # a URL that names its content


def parse_requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise BadInput(f"--with {text!r} is not a requirement. Write it as numpy==1.26.4.") from error
    if canonicalize_name(requirement.name) == "triton":
        raise BadInput("--with cannot name Triton, which is what varies. Name revisions instead.")
    return requirement


class Overlays:
    def __init__(self, cache: Cache, python: Python, *, offline: bool) -> None:
        self._cache, self._python, self._offline = cache, python, offline
        self._installed: dict[str, Path] = {}
        self._installing = threading.Lock()

    def folders(self, requirements: Sequence[str], *, are_users: bool = False) -> list[Path]:
        """A folder for each requirement, then one for each of their needs that the Python does not meet.

        Pip would also bring torch and Triton for a library that needs them, so needs are followed here.
        The user's own packages may have been built again under the same name and version.
        """
        queue = [parse_requirement(text) for text in requirements]
        named = {canonicalize_name(requirement.name) for requirement in queue} | {"torch", "triton"}
        folders: list[Path] = []
        for requirement in queue:
            folders.append(self._install(requirement, are_users))
            if are_users and len(folders) <= len(requirements):
                folders[-1] = self._newest(requirement, folders[-1])
            for need in self._needs(folders[-1], requirement.extras):
                if canonicalize_name(need.name) not in named and not self._is_met(need):
                    named.add(canonicalize_name(need.name))
                    queue.append(need)
        return folders

    def _newest(self, requirement: Requirement, kept: Path) -> Path:
        """The index may have gained a version that fits since `kept` was installed."""
        is_pinned = any(each.operator == "==" and "*" not in each.version for each in requirement.specifier)
        if is_pinned or requirement.url or self._offline:
            return kept
        options = ["--dry-run", "--report", "-", "--quiet", "--retries", "0"]
        try:
            with self._cache.scratch() as scratch:
                done = self._pip_install(f"{requirement.name}{requirement.specifier}", options, scratch)
        except Untestable:
            return kept
        if not done.ok:  # as with --offline
            return kept
        version = json.loads(done.stdout)["install"][0]["metadata"]["version"]
        if version in (each.version for each in importlib.metadata.distributions(path=[str(kept)])):
            return kept
        return self._install(Requirement(f"{requirement.name}=={version}"), is_users=True)

    def _is_met(self, need: Requirement) -> bool:
        version = self._python.packages.get(canonicalize_name(need.name))
        return version is not None and (not version or need.specifier.contains(version, prereleases=True))

    def _needs(self, folder: Path, extras: set[str]) -> list[Requirement]:
        version = self._python.version
        python = {"python_full_version": version, "python_version": version.rpartition(".")[0]}
        found = importlib.metadata.distributions(path=[str(folder)])
        needs = [Requirement(line) for distribution in found for line in distribution.requires or ()]
        return [
            need
            for need in needs
            if not need.marker
            or any(need.marker.evaluate(python | {"extra": extra}) for extra in extras | {""})
        ]

    def _install(self, requirement: Requirement, is_users: bool) -> Path:
        if requirement.url:
            wanted = f"{requirement.name} @ {requirement.url}"
        else:
            wanted = f"{requirement.name}{requirement.specifier}"
        with self._installing:
            if wanted not in self._installed:
                sources = self._local_sources(requirement) if is_users else []
                self._installed[wanted] = self._entry(wanted, requirement.url, sources)
            return self._installed[wanted]

    def _entry(self, wanted: str, url: str | None, sources: list[Path]) -> Path:
        """A folder or a URL may hold anything by now, so it is installed again and kept by its content."""
        is_local = bool(sources) or urlsplit(url or "").scheme.endswith("file")

        def fill(folder: Path) -> None:
            if self._offline and not is_local:
                raise Untestable(f"{wanted} is not in the cache, and --offline forbids the download")
            self._run_pip(wanted, folder)

        if not url or sources or _PINNED.search(url):
            return self._cache.entry(
                "packages", digest(wanted, self._python.abi, *map(file_digest, sources)), fill
            )
        with self._cache.scratch() as scratch:
            made = scratch / "site"
            fill(made)
            files = sorted(path for path in made.rglob("*") if path.is_file())
            key = digest({str(path.relative_to(made)): file_digest(path) for path in files})
            return self._cache.entry("packages", key, lambda folder: _move_into(made, folder))

    def _local_sources(self, requirement: Requirement) -> list[Path]:
        """The file that it names, or the files of its name that pip finds on this machine."""
        if requirement.url:
            return [path for path in _local_paths([requirement.url]) if path.is_file()]
        name = canonicalize_name(requirement.name)
        folders = _local_paths(self._pip.find_links)
        folders += [index / name for index in _local_paths(self._pip.index_urls)]
        files = [path for folder in folders for path in sorted(folder.glob("*")) if path.is_file()]
        return [path for path in files if re.match(rf"{name}-\d", canonicalize_name(path.name))]

    @functools.cached_property
    def _pip(self) -> PipConfig:
        return PipConfig(None)

    def _pip_install(self, wanted: str, words: Sequence[str], scratch: Path) -> process.Completed:
        pip = [*pip_command(), "--python", self._python.path, "install", "--no-input"]
        options = ["--no-deps", "--no-compile", "--prefer-binary", "--ignore-installed", "--no-cache-dir"]
        env = {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "TMPDIR": str(scratch)}
        if self._offline:
            options += ["--no-index", *(f"--find-links={url}" for url in _local_paths(self._pip.find_links))]
        else:
            env |= self._pip.variables_for(canonicalize_name(Requirement(wanted).name))
        return process.run(process.Command([*pip, *options, *words, wanted], env, timeout=_INSTALL_SECONDS))

    def _run_pip(self, wanted: str, folder: Path) -> None:
        done = self._pip_install(wanted, ["--target", str(folder)], folder.parent)
        if not done.ok:
            errors = [line for line in done.stderr.splitlines() if line.lower().startswith("error")]
            raise Untestable(f"cannot install {wanted}: {errors[-1] if errors else 'pip failed'}")


def _local_paths(urls: Sequence[str]) -> list[Path]:
    return [Path(unquote(url.path)) for url in map(urlsplit, urls) if url.scheme == "file"]


def _move_into(source: Path, folder: Path) -> None:
    for path in source.iterdir():
        path.rename(folder / path.name)
