"""Wheels that someone has built already, in folders or on indexes, found by the sha in their names."""

import re
from collections.abc import Sequence

_SHA = re.compile(r"(?<![0-9a-z])(?:git|g)?([0-9a-f]{7,64})(?![0-9a-z])")


class Prebuilt:
    def __init__(self, sources: Sequence[str]) -> None:
        self._sources = sources

    def has(self, commit: str) -> bool:
        return False
