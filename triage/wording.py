"""Small pieces of English that messages share."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """Such as "1 case" or "3 cases"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def ordinal(number: int) -> str:
    """Such as "2nd" or "11th"."""
    suffix = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{'th' if number % 100 in (11, 12, 13) else suffix}"


def listed(names: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    """Such as "a, b and 3 more"."""
    text = separator.join(names[:most])
    return f"{text} and {len(names) - most} more" if len(names) > most else text


def cut(text: str, width: int, mark: str = "…") -> str:
    """At most `width` characters, of which the last are `mark` if it was longer."""
    return text if len(text) <= width else text[: width - len(mark)] + mark


def short_revision(name: str) -> str:
    """A whole sha is cut to ten digits. Any other name stays."""
    return name[:10] if len(name) == 40 and name.isalnum() else name


def duration(seconds: float) -> str:
    """Such as "40 s" or "12 min"."""
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"
