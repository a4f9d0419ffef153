"""How long work tells the command line where it stands, without printing."""

from typing import Protocol


class Progress(Protocol):
    def note(self, message: str) -> None:
        """A line that stays on the screen."""

    def status(self, message: str) -> None:
        """What is under way now; it replaces the last status."""


class Silent:
    def note(self, message: str) -> None:
        pass

    def status(self, message: str) -> None:
        pass
