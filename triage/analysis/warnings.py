"""The warnings that Triton gave in a scan, by message."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from triage.model.results import TritonWarning
from triage.wording import listed, short_revision


@dataclass(frozen=True)
class Warned:
    """One message, with each revision and line that gave it."""

    message: str
    given: list[tuple[str, TritonWarning]]

    @property
    def short_revisions(self) -> str:
        names = dict.fromkeys(revision for revision, _ in self.given)
        return ", ".join(map(short_revision, names))

    @property
    def places(self) -> list[str]:
        """Each with its file's folder, which tells one `__init__.py` from another."""
        places = []
        for _, warning in self.given:
            if warning.file:
                places.append(f"{PurePath(*PurePath(warning.file).parts[-2:])}:{warning.line}")
        return list(dict.fromkeys(places))

    @property
    def short_places(self) -> str:
        return listed(self.places, 1)

    def as_json(self) -> list[dict[str, Any]]:
        return [{"revision": revision, **vars(warning)} for revision, warning in self.given]


def gather_warnings(by_revision: Mapping[str, Sequence[TritonWarning]]) -> list[Warned]:
    """In the order in which they first came."""
    messages: dict[str, list[tuple[str, TritonWarning]]] = {}
    for revision, warnings in by_revision.items():
        for warning in warnings:
            messages.setdefault(warning.message, []).append((revision, warning))
    return [Warned(message, given) for message, given in messages.items()]
