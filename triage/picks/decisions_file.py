"""The decisions file. People edit it by hand, so writing keeps their comments and their order."""

import re
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from triage.config import parse_toml
from triage.decoding import decode_text, read_text
from triage.errors import BadInput, did_you_mean
from triage.files import write_atomic
from triage.picks.decisions import Decision, Decisions
from triage.picks.picklist import Reference, parse_word
from triage.picks.records import Ruling
from triage.picks.selection import select
from triage.picks.workspace import Workspace
from triage.reports import outputs
from triage.reports.text import one_line

FILE_NAME = "triage-decisions.toml"
VERSION = 1
_RULINGS: tuple[Ruling, ...] = ("accept", "partial", "reject")
_READ_TO = "read_to"
_MAX_BYTES = 1 << 20
_LIKE_A_COMMENT = re.compile(r"[ \t]*#(\d+)[ \t]*=")


class DecisionsFile:
    def __init__(self, workspace: Workspace, branch: str, named: Path | None) -> None:
        """Without a `named` file, it is the usual one at the top of the work tree."""
        self._workspace, self._branch, self._is_named = workspace, branch, named is not None
        top = workspace.repository.work_tree
        self._path = named or (top / FILE_NAME if top else None)
        outputs.protect(self._path)

    def read(self) -> Decisions:
        """What is decided for the branch. With no usual file, nothing is."""
        if self._is_named and self._path and not self._path.exists():
            raise BadInput(f"{self._path} does not exist. Check --decisions, or start it with --mark-read.")
        text, place = self._text()
        branches = _parse(text, place)
        if self._branch in branches:
            return self._resolve(branches[self._branch], place)
        if not branches:
            return Decisions()
        return Decisions(
            notes=[f"{place} has decisions for {', '.join(branches)}, and none for {self._branch}."]
        )

    def record(self, decided: Mapping[int, Decision], read_to: str | None = None) -> Path:
        """Add to the file, and return its path. A new decision replaces an earlier one on the same commit."""
        import tomlkit  # a plain plan starts faster without it

        if self._path is None:
            raise BadInput("The repository has no work tree to keep decisions in. Give --decisions FILE.")
        text, place = self._text()
        if place != str(self._path) and self._path.exists():
            raise BadInput(
                f"The decisions for {self._branch} are in {place}, and {self._path} is another version."
                " Check out that branch, or copy the table."
            )
        earlier = _parse(text, place).get(self._branch, {})
        document = tomlkit.parse(text if text.strip() else f"version = {VERSION}\n")
        table = document.setdefault(self._branch, tomlkit.table(is_super_table=not read_to))
        standing = self._standing(earlier, decided.keys(), place)
        for commit, decision in decided.items():
            pick = self._workspace.catalog.pick(commit)
            key, reason, comment = pick.sha[:12], one_line(decision.reason), one_line(pick.commit.title)
            for ruling, key in standing[commit]:
                if (ruling == "reject") == (decision.ruling == "reject"):
                    reason = reason or earlier[ruling][key]
                comment = table[ruling][key].trivia.comment or comment
                if ruling != decision.ruling:
                    del table[ruling][key]
            is_inline = isinstance(table, tomlkit.items.InlineTable)
            entries = table.setdefault(
                decision.ruling, tomlkit.inline_table() if is_inline else tomlkit.table()
            )
            entry = tomlkit.string(reason)
            if not isinstance(entries, tomlkit.items.InlineTable):
                entry.comment(comment)
            entries[key] = entry
        if read_to:
            table[_READ_TO] = read_to
        written = tomlkit.dumps(document)
        self._resolve(_parse(written, place)[self._branch], place)  # never leave a file that cannot be read
        write_atomic(self._path, written)
        return self._path

    def _standing(
        self, table: Mapping[str, Any], changed: Set[int], place: str
    ) -> dict[int, list[tuple[Ruling, str]]]:
        """For each of the `changed` commits, the rulings and keys under which the file has it."""
        found: dict[int, list[tuple[Ruling, str]]] = {commit: [] for commit in changed}
        for ruling in _RULINGS:
            for key in table.get(ruling, ()):
                commits = self._commits(key, place)
                for commit in changed & set(commits):
                    if len(commits) > 1:
                        raise BadInput(f"The range {key} in {place} decides that pick. Change it there.")
                    found[commit].append((ruling, key))
        return found

    def _text(self) -> tuple[str, str]:
        """And where it is from. A branch keeps the copy that it was cut with, which knows nothing of it."""
        copies = []
        for text, place in self._copies():
            if self._branch in _parse(text, place):
                return text, place
            copies.append((text, place))
        return copies[0] if copies else ("", str(self._path))

    def _copies(self) -> Iterator[tuple[str, str]]:
        """Whatever is checked out, the usual file counts if either branch has it."""
        if self._path and self._path.exists():
            yield read_text(self._path, _MAX_BYTES), str(self._path)
        workspace = self._workspace
        if not self._is_named:
            for name, sha in ((workspace.branch, workspace.base), (workspace.source, workspace.source_sha)):
                data = workspace.repository.read_file(sha, FILE_NAME)
                if data is not None:
                    yield decode_text(data, f"{name}:{FILE_NAME}"), f"{name}:{FILE_NAME}"

    def _resolve(self, table: Mapping[str, Any], place: str) -> Decisions:
        by_commit: dict[int, Decision] = {}
        for ruling in _RULINGS:
            for key, reason in table.get(ruling, {}).items():
                for commit in self._commits(key, place):
                    other = by_commit.setdefault(commit, Decision(ruling, reason)).ruling
                    if other != ruling:
                        raise BadInput(f"In {place}, {key} is under both {other} and {ruling}. Keep one.")
        read_to = None
        if _READ_TO in table:
            read_to = self._sha_of(table[_READ_TO].strip(), place)
        return Decisions(by_commit, read_to)

    def _commits(self, key: str, place: str) -> list[int]:
        """Empty for a commit of the branch's own history."""
        return select(self._workspace, [_reference(key, place)]).picks

    def _sha_of(self, word: str, place: str) -> str:
        """A branch's name would move, and so hide every new commit."""
        reference = _reference(word, f"{_READ_TO} in {place}")
        if reference.kind == "range":
            raise BadInput(f"{_READ_TO} in {place} takes one commit, not the range {word}.")
        sha = self._workspace.repository.find(word) if len(word) >= 7 and reference.kind != "pr" else None
        if sha:  # it may be ahead of a stale source
            return sha
        found = select(self._workspace, [reference])
        return self._workspace.history.commits[found.picks[0]].sha if found.picks else found.older[0].sha


def _reference(key: str, place: str) -> Reference:
    reference = parse_word(key.strip(), place)
    if reference is None:
        raise BadInput(f"{place}: {key!r} is not a sha, a PR number or a URL. Correct it.")
    return reference


def _parse(text: str, place: str) -> dict[str, dict[str, Any]]:
    """The table of each branch."""
    if not text.strip():
        return {}
    for number, line in enumerate(text.split("\n"), 1):
        if found := _LIKE_A_COMMENT.match(line):
            raise BadInput(
                f"{place}, line {number}: TOML takes #{found[1]} for a comment."
                f" Write {found[1]} without the #, or start the line with '# '."
            )
    tables = parse_toml(text, place)
    version = tables.pop("version", None)
    if isinstance(version, int) and version > VERSION:
        raise BadInput(
            f"{place} has format version {version}, and this triage reads {VERSION}. Upgrade triage."
        )
    if str(version) != str(VERSION):
        raise BadInput(f"{place} must start with the line `version = {VERSION}`.")
    for branch, table in tables.items():
        if not isinstance(table, dict) or branch in _RULINGS:
            raise BadInput(
                f'In {place}, {branch} is outside a branch\'s table, such as ["release/3.0.x".accept].'
            )
        _check_branch(branch, table, place)
    return tables


def _check_branch(branch: str, table: Mapping[str, Any], place: str) -> None:
    for key, value in table.items():
        if key == _READ_TO:
            if not isinstance(value, str):
                raise BadInput(f"In {place}, put the value of {_READ_TO} in quotes.")
        elif key not in _RULINGS:
            hint = did_you_mean(key, [*_RULINGS, _READ_TO])
            hint = hint or " It takes accept, partial, reject and read_to. Put a branch's name in quotes."
            raise BadInput(f"Unknown key {key!r} under {branch} in {place}.{hint}")
        elif not isinstance(value, dict) or not all(isinstance(reason, str) for reason in value.values()):
            raise BadInput(f'In {place}, each line of ["{branch}".{key}] must be like: 4049 = "the reason"')
