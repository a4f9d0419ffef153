"""What git records of a commit."""

import re
from dataclasses import dataclass

# Each record starts with an empty field, which no file name can be. The rest keeps the user's settings out.
_FIELDS = ("", "%H", "%P", "%an", "%ae", "%ct", "%s", "%b")
LOG_OPTIONS = (
    "-z",
    "--format=" + "%x00".join(_FIELDS),
    "--encoding=UTF-8",
    "--no-show-signature",
    "--no-color",
    "--no-notes",
)

_MERGED_PR = re.compile(r"Merge pull request #(\d{1,9})\b")
_SQUASHED_PR = re.compile(r"\(#(\d{1,9})\)")


def decode(data: bytes) -> str:
    """Text that `encode` turns back into the same bytes, valid UTF-8 or not."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    author: str
    email: str
    time: int  # when it was committed, in Unix seconds
    title: str
    body: str
    files: tuple[str, ...] = ()  # changed from the first parent; a rename lists both names

    @property
    def short(self) -> str:
        return self.sha[:10]

    @property
    def message(self) -> str:
        return f"{self.title}\n\n{self.body}".strip()

    @property
    def pr(self) -> int | None:
        """The pull request that landed it. Earlier numbers in a title are those of other PRs."""
        if merged := _MERGED_PR.match(self.title):
            return int(merged[1])
        numbers = list(_SQUASHED_PR.finditer(self.title))
        if not numbers or self.title[numbers[-1].end() :].startswith('"'):  # Revert "Title (#1)"
            return None
        return int(numbers[-1][1])


def parse_log(output: bytes) -> list[Commit]:
    """The records of `git log` with `LOG_OPTIONS`, with or without `--name-only`."""
    fields, commits, at = output.split(b"\0")[:-1], [], 0
    while at < len(fields):
        end = at + len(_FIELDS)
        sha, parents, author, email, time, title, body = (
            value.decode("utf-8", "replace") for value in fields[at + 1 : end]
        )
        at = end
        while at < len(fields) and fields[at]:
            at += 1
        names = [decode(name) for name in fields[end:at]]
        files = (names[0].removeprefix("\n"), *names[1:]) if names else ()
        commits.append(
            Commit(sha, tuple(parents.split()), author, email, int(time or 0), title, body.strip(), files)
        )
    return commits
