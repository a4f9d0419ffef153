"""Writing files that a kill cannot leave half done, hashing and unpacking."""

import contextlib
import hashlib
import json
import os
import shutil
import uuid
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from triage.errors import BadInput

MAX_UNPACKED_BYTES = 32 << 30

Stamp = tuple[int, int]

_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def is_stream(path: Path) -> bool:
    """Such as /dev/stdout, even when it leads to a file. It is never replaced, and nothing goes beside it."""
    return path.exists() and (not path.is_file() or path.absolute().parent in _STREAM_FOLDERS)


def write_atomic(path: Path, data: str | bytes) -> None:
    """Replace `path` in one step: a reader sees the old content or the new."""
    content = data.encode("utf-8", "replace") if isinstance(data, str) else data
    if is_stream(path):
        with path.open("ab") as stream:
            stream.write(content)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def stamp_of(path: Path | None) -> Stamp | None:
    """It changes when the file is written again. None if there is no such file."""
    if not path or not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def digest(*parts: object) -> str:
    """A stable short hash of JSON-like values."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    state = hashlib.new(algorithm)
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            state.update(chunk)
    return state.hexdigest()


def unpack_zip(archive: Path, folder: Path) -> None:
    """Unpack a wheel or bundle, keeping execute bits. No member can land outside `folder`."""
    try:
        with zipfile.ZipFile(archive) as source:
            members = [member for member in source.infolist() if not member.is_dir()]
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise BadInput(f"{archive} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Check the file.")
            for member in members:
                _unpack_member(source, member, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInput(f"{archive} is not a whole zip file ({error}). Copy or build it again.") from error


def _unpack_member(source: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path) -> None:
    name = PurePosixPath(member.filename)
    if name.is_absolute() or ".." in name.parts or not name.parts:
        raise BadInput(f"{source.filename} holds {member.filename!r}, a path outside it. Do not use it.")
    target = folder / name
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open(member) as packed, target.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked, 1 << 20)
    if member.external_attr >> 16 & 0o111:
        target.chmod(0o755)


def folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += Path(parent, name).lstat().st_size
            except FileNotFoundError:  # another run removed it meanwhile
                continue
    return total


def shipped(name: str) -> Path:
    """The folder `templates` or `kernels`: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name


def size_and_time(path: str) -> tuple[int, int] | None:
    """None if there is nothing at `path`, which may be any variable's value."""
    try:
        status = os.stat(path)  # noqa: PTH116  # an empty value is not the current folder
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def stamps_in(package: Path) -> list[tuple[str, int, int]]:
    """The size and time of each of its files. In an editable Triton, the backends are links to folders."""
    stamps = []
    for folder, inner, names in os.walk(package, followlinks=True):
        inner[:] = [name for name in inner if name != "__pycache__"]
        for name in names:
            with contextlib.suppress(OSError):
                status = Path(folder, name).stat()
                stamps.append((f"{folder}/{name}", status.st_size, status.st_mtime_ns))
    return sorted(stamps)
