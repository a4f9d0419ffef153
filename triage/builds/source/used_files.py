"""The files that the build settings use, so that editing one of them makes a new recipe."""

import os
import re
import string
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from triage.files import digest, file_digest

_MAX_TEXT_BYTES = 1 << 20
_MAX_FILES = 1000
_WORD = re.compile(r"[^\s'\"`;&|<>()=,:@]+")
_QUOTED = re.compile(r"\"([^\"\n]+)\"|'([^'\n]+)'")
_WRITTEN = re.compile(r"(?:>|\btee(?: -a)? |\btouch )\s*(\"[^\"\n]+\"|'[^'\n]+'|[^\s;&|<>()]+)")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".cmake")
_NOT_INPUTS = ("/proc/", "/sys/", "/dev/")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`text` with its `$NAME`s and a leading `~` replaced. Unknown names stay."""
    return os.path.expanduser(string.Template(text).safe_substitute(variables))  # noqa: PTH111


def used_files(texts: Iterable[str], variables: Mapping[str, str]) -> dict[str, str]:
    """The state of each file that `texts` name, and of those that the scripts among them name in turn."""
    found: dict[str, str] = {}
    pending: list[tuple[str, Path | None]] = [(text, None) for text in texts]
    while pending and len(found) < _MAX_FILES:
        text, beside = pending.pop()
        for path in _named_files(text, beside, variables):
            if str(path) in found:
                continue
            try:
                found[str(path)] = _state(path)
                if _is_script(path):
                    pending.append((path.read_text(errors="replace"), path.parent))
            except PermissionError:
                continue
    return found


def llvm_state(folder: str) -> str:
    """Changes when an LLVM of the user's own is built again."""
    libraries = sorted(Path(folder).glob("lib/lib*.*"))
    return digest([(path.name, _size_and_time(path)) for path in libraries if path.is_file()])


def _named_files(text: str, beside: Path | None, variables: Mapping[str, str]) -> Iterator[Path]:
    """`beside` is the folder of the script that holds `text`."""
    words = [text, *_WORD.findall(text), *(double or single for double, single in _QUOTED.findall(text))]
    words = [expand(word, variables) for word in words]
    written = {expand(word.strip("'\""), variables) for word in _WRITTEN.findall(text)}
    folders = [beside] if beside else []
    if re.search(r"\bcd\s", text):
        folders += [Path(word) for word in words if word.startswith("/") and os.path.isdir(word)]  # noqa: PTH112
    for word in words:
        if word in written or word.endswith(".log") or word.startswith(_NOT_INPUTS):
            continue
        # A script finds its neighbours in many ways, such as "$here/x" and "$(dirname "$0")/x".
        tail = re.sub(r"^(\$[^/]*)?/", "", word)
        for path in (Path(word), *(folder / tail for folder in folders)):
            if path.is_absolute():
                yield from filter(os.path.isfile, _matches(path))


def _matches(path: Path) -> list[Path]:
    """A name such as `*.patch` stands for the files that it matches. A bare `*` is no more than a folder."""
    if "*" in path.name and path.name.strip("*") and "**" not in path.name:
        return sorted(path.parent.glob(path.name))
    return [path]


def _state(path: Path) -> str:
    return file_digest(path) if path.stat().st_size <= _MAX_TEXT_BYTES else _size_and_time(path)


def _size_and_time(path: Path) -> str:
    return f"{path.stat().st_size} {path.stat().st_mtime_ns}"


def _is_script(path: Path) -> bool:
    if path.stat().st_size > _MAX_TEXT_BYTES:
        return False
    return path.suffix in _SCRIPT_SUFFIXES or path.read_bytes().startswith(b"#!")
