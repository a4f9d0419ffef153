"""The names that source code uses and defines.

This reads words, not syntax, so that it serves many languages and the names that cross between them.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath

from triage.history.commits import encode
from triage.picks import paths

_MAX_LINE = 1000  # a longer one is generated or minified
_SEPARATE = re.sub(rb"\W", b" ", bytes(range(256)))

_HASH_COMMENT = re.compile(rb'(?s:""".*?""")|(?:^|\s)#.*', re.MULTILINE)
_SLASH_COMMENT = re.compile(rb"(?s:/\*.*?\*/)|(?:^|\s)//.*", re.MULTILINE)
_STRING = re.compile(rb'(?<!")"(?:[^"\\\n]|\\.)+"')

_NAME = rb"([A-Za-z_]\w*)"
_DEFINITIONS = (
    rb"\b(?:def|class|struct|enum|union|using|namespace|fn|func|function|type|trait|define)\s+(?:class\s+)?"
    + _NAME,
    rb"^(?:(?:export|pub|const|static|let|var) +)*" + _NAME + rb" *(?::[^=\n]+)?=(?!=)",
    rb"\bself\." + _NAME + rb" *(?::[^=\n]+)?=(?!=)",
    rb'(?:\bdef\w*|\bvalue|\battr|>)\(\s*(?:\w+,\s*)?"' + _NAME + rb'"',  # a binding for Python
)
_FIELD = rb"^    " + _NAME + rb" *(?::[\w.\[\], |]+)?(?:=[^=\n].*(?<!,))?$"  # of a Python class
# A type, then a name: `Value name(`, `int name;`, `bool Class::name(`.
_DECLARATION = (
    rb"(?:^|[(,]|[>\]] )[ \t]*(?!(?:return|else|new|throw|case)\b)"
    rb"(?:[\w:]+(?:<[^;(){}\n]*>)?[ \t\n*&]+){1,6}(?:\w+::)*" + _NAME + rb"(?=\s*(?:[(;={,)\[]|:(?!:)))"
)
_ENUMERATOR = rb"^[ \t]+([A-Zk]\w*)(?: = [^,\n]+)?,$"
_TARGETS = re.compile(
    rb"^[ \t]*([\w, ()]+?) *(?::[^=\n]+)?=(?!=)|\bfor ([\w, ()]+?) in\b|\bas (\w+)", re.MULTILINE
)
_PARAMETERS = re.compile(rb"[(,]\s*\**(\w+) *(?:=(?!=)|:(?!:))|\b(?:def \w+\(|lambda )([^:)=]*)")
_ATTRIBUTE = re.compile(rb"\." + _NAME)
_SCOPE = re.compile(rb"\b([A-Z]\w*)::")
_IMPORT = re.compile(rb"^[ \t]*(?:# *include|include|import|from)\b.*", re.MULTILINE)


def of(text: bytes) -> set[bytes]:
    return set(text.translate(_SEPARATE).split())


def is_name(word: bytes) -> bool:
    return len(word) > 2 and not word[:1].isdigit()


def may_define(path: str) -> bool:
    return paths.is_code(path) and not path.endswith(".mlir")


def serves_others(path: str) -> bool:
    """Whether other files may use what it defines. A C++ source does so through a header, or a binding."""
    if path.endswith((".cpp", ".cxx", ".cu")):
        return "python" in path or "bind" in path.lower()
    return may_define(path) and not PurePosixPath(path).name.startswith("test_")


def stem(path: str) -> set[bytes]:
    """The words of what imports or includes the file."""
    return of(encode(paths.module_name(path)))


def held(path: str, text: bytes) -> set[bytes]:
    """The words of a file. TableGen also makes names that it never spells."""
    found = of(text)
    return found.union(*map(_generated, found)) if path.endswith(".td") else found


def code(path: str, lines: Iterable[bytes]) -> bytes:
    """Without comments and sentences. A string of one word stays: it may name an op or a binding."""
    text = b"\n".join(line.rstrip(b"\r") for line in lines if len(line) <= _MAX_LINE)
    text = (_HASH_COMMENT if path.endswith((*paths.PYTHON, ".rb")) else _SLASH_COMMENT).sub(b"", text)
    return _STRING.sub(lambda string: b'""' if b" " in string[0] else string[0], text)


def defined(path: str, text: bytes) -> set[bytes]:
    if path.endswith(".td"):
        return held(path, re.sub(rb"(?s)(?:description|summary) = \[\{.*?\}\]", b"", text))
    patterns = [*_DEFINITIONS, _DECLARATION, _ENUMERATOR]
    if path.endswith(paths.PYTHON):
        patterns = [*_DEFINITIONS, _FIELD]
    names = set()
    for pattern in patterns:
        names.update(re.findall(pattern, text, re.MULTILINE))
    return names


def local(text: bytes) -> set[bytes]:
    """Variables and parameters."""
    parts = []
    for groups in _TARGETS.findall(text) + _PARAMETERS.findall(text):
        for part in groups:
            if not re.search(rb"\w\(", part):
                parts.append(part)
    return of(b" ".join(parts)) - set(_ATTRIBUTE.findall(text))


def imported(text: bytes) -> set[bytes]:
    return of(b" ".join(_IMPORT.findall(text)))


def scopes(text: bytes) -> set[bytes]:
    return set(_SCOPE.findall(text))


@lru_cache(maxsize=1 << 14)
def _generated(word: bytes) -> tuple[bytes, ...]:
    names = []
    for base in {word, word.partition(b"_")[2]} - {b""}:  # a record's prefix is dropped
        camel = b"".join(part[:1].upper() + part[1:] for part in base.split(b"_"))
        names += [base + suffix for suffix in (b"", b"Attr", b"Op", b"Type", b"Base", b"Options")]
        names += [verb + camel for verb in (b"get", b"set", b"create")]
    return tuple(names)
