"""Packages put in front of a probe's Python, from the cache. The user's environment is never changed."""

import importlib.metadata
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from triage import process
from triage.builds.python import Python
from triage.cache import Cache
from triage.errors import BadInput, Untestable
from triage.files import digest

_INSTALL_SECONDS = 1800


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

    def folders(self, requirements: Sequence[str]) -> list[Path]:
        """A folder for each requirement, then one for each of their needs that the Python does not meet.

        Pip would also bring torch and Triton for a library that needs them, so needs are followed here.
        """
        queue = [parse_requirement(text) for text in requirements]
        named = {canonicalize_name(requirement.name) for requirement in queue} | {"torch", "triton"}
        folders = []
        for requirement in queue:
            folders.append(self._install(requirement))
            for need in self._needs(folders[-1], requirement.extras):
                if canonicalize_name(need.name) not in named and not self._is_met(need):
                    named.add(canonicalize_name(need.name))
                    queue.append(need)
        return folders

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

    def _install(self, requirement: Requirement) -> Path:
        wanted = (
            f"{requirement.name} @ {requirement.url}"
            if requirement.url
            else f"{requirement.name}{requirement.specifier}"
        )

        def fill(folder: Path) -> None:
            if self._offline:
                raise Untestable(f"{wanted} is not in the cache, and --offline forbids the download")
            pip = [sys.executable, "-I", "-m", "pip", "--python", self._python.path, "install", "--no-input"]
            options = [
                "--no-deps",
                "--no-compile",
                "--prefer-binary",
                "--ignore-installed",
                "--target",
                str(folder),
            ]
            env = {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "TMPDIR": str(folder.parent)}
            done = process.run(process.Command([*pip, *options, wanted], env, timeout=_INSTALL_SECONDS))
            if not done.ok:
                errors = [line for line in done.stderr.splitlines() if line.lower().startswith("error")]
                raise Untestable(f"cannot install {wanted}: {errors[-1] if errors else 'pip failed'}")

        return self._cache.entry("packages", digest(wanted, self._python.abi), fill)
