"""Names that a pick uses and the branch lacks. Such a pick applies, and then fails to build or run.

This reads words, not syntax, so that it serves every language and the names that cross between them.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import PurePosixPath

from triage.history.changes import Change
from triage.picks import paths
from triage.picks.workspace import Workspace

_SEPARATE = bytes(byte if (chr(byte).isalnum() and byte < 128) or byte == 95 else 32 for byte in range(256))
_HASH_COMMENT = re.compile(rb'(?s:""".*?""")|(?:^|\s)#.*', re.MULTILINE)
_SLASH_COMMENT = re.compile(rb"(?s:/\*.*?\*/)|(?:^|\s)//.*", re.MULTILINE)
_PROSE = re.compile(rb'"[^"\n]* [^"\n]*"')
_NAME = rb"([A-Za-z_]\w*)"
_DEFINITIONS = [
    rb"\b(?:def|class|struct|enum|union|using|namespace|fn|func|function|type|trait|defm|define)\s+"
    rb"(?:class\s+)?" + _NAME,
    rb"^(?:(?:export|pub|const|static|let|var)\s+)*" + _NAME + rb"\s*(?::[^=\n]+)?=(?!=)",
    rb"\bself\." + _NAME + rb"\s*(?::[^=\n]+)?=(?!=)",
    rb'(?:\bdef\w*|\bvalue|\battr|>)\(\s*(?:\w+,\s*)?"' + _NAME + rb'"',  # a binding for Python
]
_FIELD = rb"^    " + _NAME + rb"\s*:\s*[\w.\[\], |]+(?:=[^,\n]*)?$"
# A type, then a name: `Value name(`, `int name;`, `bool Class::name(`.
_DECLARATION = (
    rb"(?:^|[(,]|[>\]] )[ \t]*(?!return\b|else\b|new\b|throw\b|case\b)"
    rb"(?:[\w:]+(?:<[^;(){}\n]*>)?[ \t\n*&]+)+(?:\w+::)*" + _NAME + rb"(?=\s*(?:[(;={,)\[]|:(?!:)))"
)
_LOCAL = (
    rb"(?:\b(?:for|as)\s+|^[ \t]*(?:\w+,\s*)*|[(,]\s*\**)"
    + _NAME
    + rb"(?=\s*(?:,\s*\w+\s*)*(?:=(?!=)|:(?!:)|in\b))"
)
_PARAMETERS = re.compile(rb"\b(?:def \w+\(|lambda )([^:)]*)")
_SCOPE = re.compile(rb"\b([A-Z]\w*)::")
_IMPORT = re.compile(rb"^\s*(?:#\s*include|include|import|from)\b.*", re.MULTILINE)
_GENERATED = ("Attr", "Op", "Type", "Base", "Options")  # what TableGen appends to a name


@dataclass
class Lacking:
    defined_by: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))  # by unpicked commit
    foreign: list[str] = field(default_factory=list)  # C++ types that the project has never used


def _words(text: bytes) -> set[bytes]:
    return set(text.translate(_SEPARATE).split())


def _code(path: str, text: bytes) -> bytes:
    return (_HASH_COMMENT if path.endswith((".py", ".pyi", ".pyx", ".rb")) else _SLASH_COMMENT).sub(b"", text)


def _find(patterns: Iterable[bytes], text: bytes) -> set[bytes]:
    return {name for pattern in patterns for name in re.findall(pattern, text, re.MULTILINE)}


def _defined(path: str, code: bytes) -> set[bytes]:
    if path.endswith(".td"):
        return {name for word in _words(code) for name in _generated(word.decode())}
    if path.endswith(".mlir"):
        return set()
    return _find([*_DEFINITIONS, _FIELD if path.endswith((".py", ".pyi")) else _DECLARATION], code)


def _generated(word: str) -> Iterator[bytes]:
    for stem in {word, word.partition("_")[2]} - {""}:
        upper = "".join(part[:1].upper() + part[1:] for part in stem.split("_"))
        names = [
            stem,
            *(stem + suffix for suffix in _GENERATED),
            *(verb + upper for verb in ("get", "set", "create")),
        ]
        yield from (name.encode() for name in names)


class Symbols:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._history, self._blobs = workspace, workspace.history, workspace.blobs
        self._new_words = cache(self._new_words_in)
        self.lacking = cache(self._lacking)
        self._defines = cache(self._defined_by)

    def _lacking(self, pick: int, group: tuple[int, ...]) -> Lacking:
        """What `pick` uses that neither the branch nor `group` supplies."""
        changes = [change for change in self._history.changes[pick] if paths.is_code(change.path)]
        added = {change: self._added(change) for change in changes}
        used = {word for text in added.values() for word in _words(text) if len(word) > 2 and word[:1] > b"9"}
        used -= self._branch_words if used else set()
        for commit in group if used else ():
            for change in self._history.changes[commit]:
                used -= self._defines(change)
                if commit > pick:  # it may take the use away again
                    used -= self._new_words(change.old) - self._new_words(change.new)
        for text in added.values() if used else ():
            used -= _find([_LOCAL], text) - _find([rb"\." + _NAME], text)
            used -= {word for names in _PARAMETERS.findall(text) for word in _words(names)}
        return self._trace(pick, group, used, added) if used else Lacking()

    def _trace(
        self, pick: int, group: Sequence[int], used: set[bytes], added: dict[Change, bytes]
    ) -> Lacking:
        lacking, unseen = Lacking(), set(used)
        imported = used & {
            word for text in added.values() for line in _IMPORT.findall(text) for word in _words(line)
        }
        from_product = {
            w for change, text in added.items() if paths.is_product(change.path) for w in _words(text)
        }
        for file, changes in self._history.by_file.items():
            earlier = [change for change in changes if change.commit < pick]
            if not earlier or not paths.is_code(file):
                continue
            words = used & self._new_words(earlier[-1].new)
            unseen -= words
            if words and paths.is_test(file):
                words -= from_product
            if imported and earlier[0].old is None and earlier[-1].new:
                words |= imported & {PurePosixPath(earlier[-1].path).stem.encode("utf-8", "replace")}
            for word, author in self._authors(earlier, words, used):
                if author not in group and not self._workspace.has(author):
                    lacking.defined_by[author].append(word.decode())
        cpp = b"\n".join(text for change, text in added.items() if paths.is_cpp(change.path))
        lacking.foreign = sorted(word.decode() for word in unseen.intersection(_SCOPE.findall(cpp)))
        return _first_authors(lacking)

    def _authors(
        self, earlier: Sequence[Change], words: set[bytes], used: set[bytes]
    ) -> Iterator[tuple[bytes, int]]:
        """The commits that define `words` in one file. TableGen defines names that it never spells."""
        left = set(used) if earlier[-1].path.endswith(".td") else set(words)
        for change in earlier if left else ():
            if left and not self._history.is_merge(change.commit):
                found = left & self._defines(change)
                yield from ((word, change.commit) for word in sorted(found))
                left -= found

    def _added(self, change: Change) -> bytes:
        """The code that a change adds, without comments and sentences."""
        lines, hunks = self._blobs.lines(change.new), self._blobs.hunks(change.old, change.new)
        added = _code(change.path, b"\n".join(line for h in hunks for line in lines[h.new_start : h.new_end]))
        added = re.sub(rb"(?m)^.{2000,}$", b"", added)  # generated or minified
        return added if change.path.endswith(".td") else _PROSE.sub(b'""', added)

    def _defined_by(self, change: Change) -> frozenset[bytes]:
        if not paths.is_code(change.path):
            return frozenset()
        names = _defined(change.path, self._added(change))
        if change.new and (change.old is None or change.path != change.old_path):
            names |= _words(PurePosixPath(change.path).stem.encode("utf-8", "replace"))
        return frozenset(names - self._branch_words)

    def _new_words_in(self, blob: str | None) -> frozenset[bytes]:
        return frozenset(_words(self._blobs.text(blob)) - self._branch_words)

    @cached_property
    def _branch_words(self) -> set[bytes]:
        words: set[bytes] = set()
        for path, blob in self._workspace.quick.base_files.items():
            words |= _words(path.encode("utf-8", "replace"))
            if paths.is_code(path):
                found = _words(self._blobs.text(blob))
                words |= {n for w in found for n in _generated(w.decode())} if path.endswith(".td") else found
        return words


def _first_authors(lacking: Lacking) -> Lacking:
    """Keep each name under the first commit that defines it."""
    first, seen = Lacking(foreign=lacking.foreign), set[str]()
    for author, names in sorted(lacking.defined_by.items()):
        if new := sorted(set(names) - seen):
            first.defined_by[author] = new
            seen.update(new)
    first.foreign = [name for name in first.foreign if name not in seen]
    return first
