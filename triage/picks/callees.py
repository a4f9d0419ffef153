"""Functions, keywords and arguments that a pick calls for and the branch lacks, though it has their words.

A call is reported where the source declared it before the pick, the branch's version of that file does not,
and nothing else on the branch could be what it means.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

from triage.history.changes import Change
from triage.picks import identifiers, paths
from triage.picks.syntax import cpp, python
from triage.picks.syntax.records import Call, Definition
from triage.picks.workspace import Workspace

_HEADERS = (".h", ".hpp", ".cuh")
_SOURCES = (".cpp", ".cc", ".cxx", ".cu")
_COMMON = 25  # files: a C++ name that so many have is the branch's own, or a library's
_CALLED = re.compile(rb"\b([A-Za-z_]\w+)(?:<[^;()]{0,200}>|\[[^]\n]{0,200}\])?\(")
# A type and then a name, before the first bracket or "=" of a statement.
_DECLARED = re.compile(rb"(?!\s*(?:return|else)\b)[^(=]*[\w>*&][\s*&]+(?:\w+::)*(\w+)\(")
_CALL_LINES = 12  # above an argument, in which its function is looked for
_COMMENT = re.compile(rb"//.*")
_STATEMENTS = bytes.maketrans(b"{}", b";;")
_BUILT_IN = {name for kind in (str, bytes, list, dict, set, int, float) for name in dir(kind)}


class Callees:
    def __init__(self, workspace: Workspace) -> None:
        self._read = workspace.blobs.kept_text
        self._workspace, self._history, self._blobs = workspace, workspace.history, workspace.blobs
        self._definitions = cache(self._definitions_in)
        self._new_heads = cache(self._new_heads_in)
        self._homes_by_name = cache(self._index)
        self._unanswered = cache(self._unanswered_in)

    def lacking(self, pick: int, group: Sequence[int]) -> Iterator[tuple[str, int]]:
        """Each call that neither the branch nor `group` answers, with the commit that does."""
        for change in self._history.changes[pick]:
            for call, author in self._unanswered(change):
                if author not in group and not self._is_supplied(call, change, group):
                    yield str(call), author

    def _unanswered_in(self, change: Change) -> list[tuple[Call, int]]:
        found: dict[Call, int] = {}
        for call in sorted(self._calls(change), key=lambda call: (str(call), call.arguments or -1)):
            if replace(call, keyword=None, arguments=None) in found:
                continue
            for file in self._homes(call, change):
                author = self._author(call, file, change)
                if author is not None and not self._has_another(call, change):
                    found[call] = author
                    break
        return list(found.items())

    def _calls(self, change: Change) -> set[Call]:
        """The file is parsed only if it names, in or just above its new lines, something that has changed."""
        language = _language(change.path)
        if not language:
            return set()
        lines: set[int] = set()
        near: list[bytes] = []
        text, split = self._blobs.text(change.new), self._blobs.lines(change.new)
        for _, _, start, end in self._blobs.hunks(change.old, change.new):
            lines.update(range(start, end))
            near += split[_statement_start(split, start) : end] if end > start else ()
        code = b"\n".join(near)
        names = set(_CALLED.findall(code)) | identifiers.imported(code)
        if names:
            own = self._new_heads(change.file, change.old)
            names = {name for name in names if name in own or name in self._homes_by_name(language)}
        if names and language == "python":
            return python.calls(text, lines, names)
        found: set[Call] = set()
        for name in names:
            found.update(call for call, span in cpp.calls(text, name.decode()) if not lines.isdisjoint(span))
        return found

    def _homes(self, call: Call, change: Change) -> list[str]:
        """The files in which the source may have declared the function anew."""
        name, language = call.name.encode(), _language(change.path)
        own = [change.file] if name in self._new_heads(change.file, change.old) else []
        others = self._homes_by_name(language).get(name, [])
        if language == "cpp":
            return own + others
        if call.is_method:
            return [] if call.name in _BUILT_IN else own + list(filter(paths.is_product, others))
        if call.module:
            return [file for file in others if _is_in(file, call.module, change.path)]
        return own

    def _author(self, call: Call, file: str, user: Change) -> int | None:
        """The absent commit since which the file answers the call."""
        earlier = [change for change in self._history.by_file[file] if change.commit < user.commit]
        if not earlier or not self._answers(call, file, earlier[-1].new, user):
            return None
        if self._answers(call, file, self._on_branch(file), user):
            return None
        for change in reversed(earlier):
            if self._history.is_merge(change.commit) or not self._may_declare(change, call):
                continue
            if not self._answers(call, file, change.old, user):
                return None if self._workspace.has(change.commit) else change.commit
        return None

    def _may_declare(self, change: Change, call: Call) -> bool:
        """Whether a change is worth parsing: its new lines are at the call's name or keyword."""
        lines = self._blobs.lines(change.new)
        word = (call.keyword or call.name).encode()
        for _, _, start, end in self._blobs.hunks(change.old, change.new):
            code = b"\n".join(lines[_statement_start(lines, start) : end + 1])
            if word in code or call.name.encode() in code:
                return True
        return False

    def _answers(self, call: Call, file: str, blob: str | None, user: Change) -> bool:
        is_python = file.endswith(".py")
        for definition in self._definitions(is_python, blob, call.name):
            if definition.is_private and file.endswith(_SOURCES) and file != user.file:
                continue
            # In C++ a method calls the others of its class by their bare names.
            fits = definition.is_method == call.is_method or (not is_python and definition.is_method)
            if fits and definition.takes(call):
                return True
        return False

    def _is_supplied(self, call: Call, user: Change, group: Sequence[int]) -> bool:
        for commit in group:
            for change in self._history.changes[commit]:
                if _language(change.path) != _language(user.path) or not self._may_declare(change, call):
                    continue
                answers = self._answers(call, change.file, change.new, user)
                if answers and not self._answers(call, change.file, change.old, user):
                    return True
        return False

    def _has_another(self, call: Call, user: Change) -> bool:
        """Whether the call may mean something else that the branch has, or that a library has."""
        name, language = call.name.encode(), _language(user.path)
        if language == "python" and not call.is_method and not call.module:
            return False
        files = [(path, blob, text) for path, blob, text in self._branch_texts[language] if name in text]
        if language == "python":
            return self._has_python(call, user, files)
        word = re.compile(name + rb"(?<!\w" + name + rb")\s*[(<]")  # a literal start is found faster
        files = [(path, blob, text) for path, blob, text in files if word.search(text)]
        if len(files) > _COMMON:
            return True
        for path, blob, text in files:
            if path.endswith(".td") or self._answers(call, path, blob, user):
                return True
            is_called = any(other == call for other, _ in cpp.calls(text, call.name))
            if is_called and not self._definitions(False, blob, call.name):
                return True
        return False

    def _has_python(self, call: Call, user: Change, files: Sequence[tuple[str, str, bytes]]) -> bool:
        if call.module:
            files = [each for each in files if _is_in(each[0], call.module, user.path)]
        if any(self._answers(call, path, blob, user) for path, blob, _ in files):
            return True
        plain = replace(call, keyword=None, arguments=None)
        if any(self._answers(plain, path, blob, user) for path, blob, _ in files):
            return False  # the function is the project's own, and does not take these arguments
        if call.module:
            passed_on = re.compile(rb"(?m)^(?:from \S+ import .*\b|    )" + call.name.encode() + rb"(?:,|$)")
            return any(
                passed_on.search(text)
                for path, _, text in files
                if paths.module_name(path) == call.module[-1]
            )
        return any(f".{call.name}(".encode() in text for _, _, text in files)

    def _on_branch(self, file: str) -> str | None:
        return self._workspace.in_memory.on_base(file)

    def _definitions_in(self, is_python: bool, blob: str | None, name: str) -> list[Definition]:
        syntax = python if is_python else cpp
        found: list[Definition] = syntax.definitions(self._blobs.text(blob), name)
        return found

    def _new_heads_in(self, file: str, blob: str | None) -> set[bytes]:
        """The names that this version may declare otherwise than the branch's does."""
        if blob == self._on_branch(file):
            return set()
        ours, theirs = self._read(self._on_branch(file)), self._read(blob)
        if file.endswith(".py"):
            return {name for name, _, _ in python.heads(theirs) - python.heads(ours)}
        statements = _statements(theirs) - _statements(ours)
        return {head[1] for head in map(_DECLARED.match, statements) if head}

    def _index(self, language: str | None) -> dict[bytes, list[str]]:
        """By name, the modules or headers whose last version may declare it anew."""
        found = defaultdict(list)
        for file, changes in self._history.by_file.items():
            if (
                _language(file) == language
                and identifiers.serves_others(file)
                and not file.endswith(_SOURCES)
            ):
                for name in self._new_heads(file, changes[-1].new or changes[-1].old):
                    found[name].append(file)
        return found

    @cached_property
    def _branch_texts(self) -> dict[str | None, list[tuple[str, str, bytes]]]:
        found: dict[str | None, list[tuple[str, str, bytes]]] = defaultdict(list)
        for path, blob in self._workspace.in_memory.base_files.items():
            language = "cpp" if path.endswith(".td") else _language(path)
            if language:
                found[language].append((path, blob, self._read(blob)))
        return found


def _language(path: str) -> str | None:
    if path.endswith(".py"):
        return "python"
    return "cpp" if path.endswith(_HEADERS + _SOURCES) else None


def _statements(text: bytes) -> set[bytes]:
    return set(_COMMENT.sub(b"", text).translate(_STATEMENTS).split(b";"))


def _statement_start(lines: Sequence[bytes], line: int) -> int:
    start = line
    while start > max(line - _CALL_LINES, 0) and lines[start - 1].rstrip().endswith((b",", b"(")):
        start -= 1
    return start


def _is_in(path: str, module: Sequence[str], importer: str) -> bool:
    """Whether the file is that module, or in that package, which may pass its names on."""
    parts = path.removesuffix(".py").split("/")
    if list(module) == ["."]:
        return path.startswith(importer.rpartition("/")[0])
    return all(name in parts for name in module if name != ".")
