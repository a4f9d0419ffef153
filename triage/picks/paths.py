"""Kinds of files, by conventions that hold in most projects."""

import re
from functools import lru_cache
from pathlib import PurePosixPath

_TEST = re.compile(r"(?:^|/)(?:unit_?)?test(?:s|ing|data)?/|(?:^|/)(?:test_|conftest)[^/]*$|[_.]test\.\w+$")
_DOCUMENT = re.compile(r"(?:^|/)docs?/|\.(?:md|rst|adoc)$|(?:^|/)(?:README|CHANGE|NEWS|LICENSE|CODEOWNERS)")
_EXAMPLE = re.compile(r"(?:^|/)(?:examples?|tutorials?)/")
_AUTOMATION = re.compile(r"^\.")
PYTHON = (".py", ".pyi", ".pyx")
_CPP = (".cpp", ".cc", ".cxx", ".h", ".hpp", ".td", ".inc")
_CODE = (*_CPP, *PYTHON, ".c", ".cu", ".cuh", ".mlir", ".rs", ".go", ".js", ".ts", ".java", ".rb")


@lru_cache(maxsize=1 << 14)
def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


@lru_cache(maxsize=1 << 14)
def is_product(path: str) -> bool:
    """Not a test, a document or CI."""
    return not (is_test(path) or _DOCUMENT.search(path) or _AUTOMATION.match(path))


def is_document(path: str) -> bool:
    """Prose, whose change no code depends on."""
    return bool(_DOCUMENT.search(path)) and not is_code(path)


@lru_cache(maxsize=1 << 14)
def is_aside(path: str) -> bool:
    """A test, a document or an example."""
    return is_test(path) or is_document(path) or path.startswith("docs/") or bool(_EXAMPLE.search(path))


def is_shipped(path: str) -> bool:
    """Of the product, and no example."""
    return is_product(path) and not is_aside(path)


def is_cpp(path: str) -> bool:
    return path.endswith(_CPP)


def is_code(path: str) -> bool:
    return path.endswith(_CODE)


def module_name(path: str) -> str:
    """What imports or includes the file."""
    file = PurePosixPath(path)
    return file.parent.name if file.stem == "__init__" else file.stem
