"""Errors that reach the user as a message and an exit status, without a traceback."""

import difflib
from collections.abc import Iterable


class TriageError(Exception):
    """The command could not reach an answer. The message names the cause and the next step."""

    exit_status = 1


class BadInput(TriageError):
    """An argument, a setting or a file is wrong."""

    exit_status = 2


class Untestable(TriageError):
    """One revision cannot be probed: it has no wheel, or does not build. The others go on."""


def did_you_mean(word: str, valid: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the valid word nearest to `word`; empty if none is."""
    nearest = difflib.get_close_matches(word, list(valid), n=1, cutoff=0.4)
    return f" Did you mean {nearest[0]}?" if nearest else ""
