"""Which cases `--case` chooses."""

from collections.abc import Sequence

from triage.errors import BadInput, did_you_mean
from triage.wording import listed

_LISTED_CASES = 12


def holds(name: str, text: str) -> bool:
    return all(word in name for word in text.split())


def select(names: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Each text chooses the case of that name, or else those that hold each of its words. No text: all."""
    loose = [text for text in texts if text not in names]
    chosen = {*texts, *(name for name in names for text in loose if holds(name, text))}
    return [name for name in names if name in chosen or not texts]


def check_selection(names: Sequence[str], texts: Sequence[str]) -> None:
    for text in texts:
        if names and not select(names, [text]):
            known = listed(names, _LISTED_CASES, "; ")
            raise BadInput(
                f"No case matches --case {text!r}.{did_you_mean(text, names)} The cases are: {known}."
            )
