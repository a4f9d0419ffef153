"""Hides a secret where a program prints it again. The secrets are those that this process has learnt."""

import base64
import functools
import json
import math
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

from triage.files import write_atomic
from triage.redaction.harmless import HIDDEN, is_harmless, is_plain

# A shorter value would be found in output by chance.
SHORTEST_GIVEN, SHORTEST_INHERITED = 4, 6
_SHORTEST_PART = 6

# Up to the last @, since a password may hold one. It may also hold a slash, unlike a port.
CREDENTIALS = re.compile(r"(?<=://)(?!git@)(?:[^/\s]+|[^/\s:@]+:(?!\d*/)[^\s@]+)(?=@)")
# The tokens of GitHub, GitLab, Hugging Face, PyPI, AWS, Google, Slack, NVIDIA and model APIs, and JWTs.
_TOKEN = re.compile(
    r"""
    (?:gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{40,}|glpat-[\w-]{20,}|hf_[A-Za-z\d]{34,}|pypi-AgE[\w-]{50,}
      |A[KS]IA[A-Z\d]{16}(?![A-Za-z\d])|AIza[\w-]{35}|xox[abeprs]-\d[\w-]{20,}|nvapi-[\w-]{40,}
      |sk-(?=[\w-]{0,40}[A-Z])[\w-]{40,}|eyJ[\w-]{10,500}\.eyJ[\w-]+\.[\w-]+)
    """,
    re.ASCII | re.VERBOSE,
)
_SECRET_NAME = re.compile("(?i)token|secret|pass|pwd|key|auth|credential|cookie|(?<![a-z])pat(?![a-z])")
_SEPARATORS = re.compile(r"""[\s"',;:=&?@{}\[\]]+""")
_WORD_LIKE = re.compile(r"[A-Z]?[a-z\d_./+-]*|.{,5}")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16,}")
_HASH = re.compile(r"[\da-f]{16,40}")

_secrets: set[tuple[str, str]] = set()  # each with the name of its variable or option
_public: set[str] = {HIDDEN}
_match: list[str] = []


def forget() -> None:
    """Begin a command."""
    _secrets.clear()
    _public.intersection_update([HIDDEN])
    _match.clear()
    refresh()


def refresh() -> None:
    """Call it when what is harmless has changed."""
    _hunted.cache_clear()


def learn_secret(name: str, value: str, shortest: int = SHORTEST_GIVEN) -> None:
    """A program may also print one line or field of it, such as the token of `Bearer TOKEN`."""
    found = {value.strip()} if len(value.strip()) >= shortest else set()
    for part in _SEPARATORS.split(value):
        if len(part) >= _SHORTEST_PART and (not _WORD_LIKE.fullmatch(part) or re.search(r"\d", part)):
            found.add(part)
    _secrets.update((name, each) for each in found)
    refresh()


def learn_tokens(text: str) -> None:
    """A token is known by its shape. Its encoded forms are known only once it is learnt."""
    for token in _TOKEN.findall(text):
        learn_secret("", token)


def learn_public(text: str) -> None:
    """What the user names openly, such as a kernel or a branch, is no secret if a variable holds it too."""
    _public.add(text)
    refresh()


def learn_match(pattern: str) -> None:
    """`--match` is to see a failure's text as it was printed."""
    _match[:] = [pattern]


def match_pattern() -> str | None:
    """That of `--match`."""
    return _match[0] if _match else None


def matched_in(text: str) -> str | None:
    """The pattern of `--match`, if it fits the text."""
    return _match[0] if _match and re.search(_match[0], text, re.MULTILINE) else None


def without_credentials(text: str) -> str:
    """With the user and password of each URL left out, for a URL that must still be usable."""
    return re.sub(f"{CREDENTIALS.pattern}@", "", text)


def hide_in_output(text: str) -> str:
    """For what a probe or a build printed, and for messages. No code may depend on the rest of such text."""
    text = CREDENTIALS.sub(HIDDEN, text)
    for secret in _hunted().every:
        if secret in text:
            text = _replace(secret, text)
        if len(secret) > _SHORTEST_PART:
            text = _replace_cut(secret, text)
    return _TOKEN.sub(HIDDEN, text)


def hide_in_code(text: str) -> str:
    """For code and compiler flags, where any word may be some variable's value by chance."""
    for secret in _hunted().named:
        text = _replace(secret, text)
    return hide_keys(text)


def hide_keys(text: str) -> str:
    """For any text, also with names, ids and code in it: only what none of those can be is replaced."""
    text = CREDENTIALS.sub(HIDDEN, text)
    for secret in _hunted().keys:
        text = text.replace(secret, HIDDEN)
    return _TOKEN.sub(HIDDEN, text)


def hide_in_log(path: Path) -> None:
    """Rewrite a log that is kept, if it holds a secret."""
    text = path.read_bytes().decode(errors="replace")
    hidden = hide_in_output(text)
    if hidden != text:
        write_atomic(path, hidden)


def hide_in_failure(signature: str | None, detail: str | None) -> dict[str, str]:
    """The fields of a `Result` that change."""
    changed = {}
    for name, text in {"signature": signature, "detail": detail}.items():
        hidden = text and hide_in_output(text)
        if hidden and hidden != text:
            changed[name] = hidden
    if changed and (pattern := matched_in(f"{signature}\n{detail or ''}")):
        changed["matched"] = pattern
    return changed


class _Hunted(NamedTuple):
    """The forms of the secrets, the longest first."""

    every: list[str]
    named: list[str]  # of variables and options that are named like a secret
    keys: list[str]  # those that look random, and unlike a commit's or a build's hash


@functools.cache
def _hunted() -> _Hunted:
    public = "\0".join(_public.copy())
    forms, named = set(), set()
    for name, value in _secrets.copy():
        if is_harmless(name, value) or value in public:
            continue
        spellings = _spellings(value) | _in_base64(value)
        forms |= spellings
        if _SECRET_NAME.search(name):
            named |= spellings
    every = sorted(forms, key=lambda form: (-len(form), form))
    return _Hunted(every, [form for form in every if form in named], list(filter(_is_key, every)))


def _spellings(value: str) -> set[str]:
    """As Python, JSON, a URL or a shell would write it, and as a signature has it: on one line."""
    quoted = (
        repr(f'{value}"')[1:-2],
        repr(value)[1:-1],
        json.dumps(value)[1:-1],
        value.replace("'", "'\"'\"'"),
    )
    data = value.encode(errors="replace")
    in_url = quote(data), quote(data, safe=""), quote_plus(data), unquote(value)
    forms = {value, " ".join(value.split()), *quoted, *in_url}
    return {form for form in forms if len(form) >= SHORTEST_GIVEN and not is_plain(form)}


def _in_base64(value: str) -> set[str]:
    """Alone, and at each of its three offsets in a longer text, such as `user:password`."""
    data = value.encode(errors="replace")
    if len(data) < _SHORTEST_PART:
        return set()
    forms = set()
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        forms.add(encode(data).decode())
        for offset in range(3):
            # A character holds six bits. Those at the ends also hold bits of the neighbours.
            first, end = math.ceil(offset * 8 / 6), (offset + len(data)) * 8 // 6
            forms.add(encode(bytes(offset) + data)[first:end].decode())
    return forms


def _is_key(secret: str) -> bool:
    runs = _RANDOM_RUN.findall(secret)
    return bool(runs) and not _HASH.fullmatch(secret) and secret.split() == [secret]


def _replace(secret: str, text: str) -> str:
    """A value that could be a word is replaced only where it stands alone: `fast`, but not `faster`."""
    if not _WORD_LIKE.fullmatch(secret) or _is_key(secret):
        return text.replace(secret, HIDDEN)
    start = r"(?:(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=%[\dA-F]{2})|(?<=\dm)|(?<=\W-[A-Za-z]))"
    return re.sub(rf"{start}{re.escape(secret)}(?![A-Za-z\d])", HIDDEN, text)


def _replace_cut(secret: str, text: str) -> str:
    """Long output is cut, perhaps inside a secret. A cut is at an end of the text, or has dots."""
    if secret[:_SHORTEST_PART] not in text and secret[-_SHORTEST_PART:] not in text:
        return text
    pieces = text.split("...")
    for at, piece in enumerate(pieces):
        for length in range(min(len(secret) - 1, len(piece)), _SHORTEST_PART - 1, -1):
            if piece.endswith(secret[:length]):
                piece = piece[:-length] + HIDDEN
            if piece.startswith(secret[-length:]):
                piece = HIDDEN + piece[length:]
        pieces[at] = piece
    return "...".join(pieces)
