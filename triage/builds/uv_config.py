"""The package indexes that uv is set up for. It has no command that prints them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from pydantic import BaseModel, Field, ValidationError

from triage.config import parse_toml
from triage.decoding import read_text
from triage.errors import BadInput


class _Index(BaseModel):
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False  # only for the packages that name it
    format: str = "simple"


class _Source(BaseModel):
    index: str = ""  # its name
    marker: str = ""


class _Workspace(BaseModel):
    members: list[str] = []
    exclude: list[str] = []


class _Table(BaseModel):
    index: list[_Index] = []
    index_url: str | None = Field(None, alias="index-url")
    extra_index_url: list[str] = Field([], alias="extra-index-url")
    find_links: list[str] = Field([], alias="find-links")
    insecure_hosts: list[str] = Field([], alias="allow-insecure-host")
    no_index: bool = Field(default=False, alias="no-index")
    sources: dict[str, _Source | list[_Source]] = {}
    workspace: _Workspace | None = None
    pip: "_Table | None" = None


_Located = tuple[_Table, Path]  # with the folder that its paths start from


@dataclass(frozen=True)
class UvSettings:
    values: dict[str, str]  # under the names of pip's settings. The extra indexes come in uv's order.
    own_indexes: dict[str, str]  # of the packages that `[tool.uv.sources]` ties to one


def read() -> UvSettings:
    """Those that apply in the current folder. Raises `BadInput`."""
    projects = _projects()
    tables = list(_tables(projects[-1][1] if projects else Path.cwd()))
    lists: dict[str, list[str]] = {"extra-index-url": [], "find-links": [], "trusted-host": []}
    defaults: list[str | None] = []  # None takes PyPI away, and puts nothing in its place
    for index, folder in _indexes(tables):
        if index.explicit:
            defaults += [None] if index.default else []
        elif index.format == "flat":
            lists["find-links"].append(_address(index, folder))
        elif index.default:
            defaults.append(_address(index, folder))
        else:
            lists["extra-index-url"].append(_address(index, folder))
    lists["trusted-host"] = [host for table, _ in tables for host in table.insecure_hosts]
    values = {}
    if defaults and defaults[0]:
        values["index-url"] = defaults[0]
    elif defaults and lists["extra-index-url"]:
        values["index-url"] = lists["extra-index-url"].pop()
    elif defaults:
        values["no-index"] = "1"
    values |= {key: " ".join(members) for key, members in lists.items() if members}
    if any(table.no_index for table, _ in tables):
        return UvSettings(values | {"no-index": "1"}, {})
    return UvSettings(values, _own_indexes(projects))


def _indexes(tables: Iterable[_Located]) -> Iterator[tuple[_Index, Path]]:
    """Of several with one name, the first counts."""
    names = set()
    for table, folder in tables:
        indexes = list(table.index)
        indexes += [_Index(url=url) for url in table.extra_index_url]
        indexes += [_Index(url=url, format="flat") for url in table.find_links]
        if table.index_url:
            indexes.append(_Index(url=table.index_url, default=True))
        for index in indexes:
            if not index.name or index.name not in names:
                yield index, folder
            names.add(index.name)


def _own_indexes(projects: list[_Located]) -> dict[str, str]:
    named = {}
    for index, folder in _indexes([(_from_variables(), Path.cwd()), *projects]):
        if index.name and index.format != "flat":
            named[index.name] = _address(index, folder)
    own: dict[str, str] = {}
    for table, _ in projects:
        for package, sources in table.sources.items():
            for source in sources if isinstance(sources, list) else [sources]:
                if source.index in named and _applies(source):
                    own.setdefault(canonicalize_name(package), named[source.index])
    return own


def _applies(source: _Source) -> bool:
    try:
        return not source.marker or Marker(source.marker).evaluate()
    except ValueError as error:
        raise BadInput(f"uv's marker {source.marker!r} is not valid. Correct it.") from error


def _projects() -> list[_Located]:
    """The nearest, and then the root of the workspace that it is a member of."""
    folders = [each for each in (Path.cwd(), *Path.cwd().parents) if (each / "pyproject.toml").is_file()]
    projects = [(_of_project(folder) or _Table.model_validate({}), folder) for folder in folders[:2]]
    if len(projects) == 2 and not _is_member(folders[0], *projects[1]):
        projects.pop()
    return projects


def _is_member(folder: Path, table: _Table, root: Path) -> bool:
    def is_among(patterns: list[str]) -> bool:
        return any(fnmatch(str(folder), os.path.normpath(root / pattern)) for pattern in patterns)

    workspace = table.workspace
    return workspace is not None and is_among(workspace.members) and not is_among(workspace.exclude)


def _tables(start: Path) -> Iterator[_Located]:
    """An earlier one wins."""
    yield _from_variables(), Path.cwd()
    for table, folder in _files(start):
        if table.pip:
            yield table.pip, folder
        yield table, folder


def _from_variables() -> _Table:
    indexes = [_named(word) for word in os.environ.get("UV_INDEX", "").split()]
    if os.environ.get("UV_DEFAULT_INDEX"):
        indexes.append(_named(os.environ["UV_DEFAULT_INDEX"]).model_copy(update={"default": True}))
    return _Table.model_validate(
        {
            "index": indexes,
            "index-url": os.environ.get("UV_INDEX_URL"),
            "extra-index-url": os.environ.get("UV_EXTRA_INDEX_URL", "").split(),
            "find-links": [each for each in os.environ.get("UV_FIND_LINKS", "").split(",") if each],
            "allow-insecure-host": os.environ.get("UV_INSECURE_HOST", "").split(),
        }
    )


def _named(word: str) -> _Index:
    named = re.fullmatch(r"([\w.-]+)=(.+)", word)
    return _Index(name=named[1], url=named[2]) if named else _Index(url=word)


def _files(start: Path) -> Iterator[_Located]:
    """The nearest project's, the user's and the system's."""
    if os.environ.get("UV_CONFIG_FILE"):
        yield _of_file(Path(os.environ["UV_CONFIG_FILE"]).absolute())
        return
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return
    yield from _nearest(start)
    user = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    for folders in ([user], system):
        for folder in folders:
            file = Path(folder, "uv/uv.toml").expanduser()
            if file.is_file():
                yield _of_file(file)
                break


def _nearest(start: Path) -> Iterator[_Located]:
    for folder in (start, *start.parents):
        if (folder / "uv.toml").is_file():
            yield _of_file(folder / "uv.toml")
            return
        table = _of_project(folder)
        if table:
            yield table, folder
            return


def _of_file(file: Path) -> _Located:
    return _validated(_read(file), file), file.parent


def _of_project(folder: Path) -> _Table | None:
    try:
        content = _read(folder / "pyproject.toml")["tool"]["uv"]
    except (BadInput, KeyError, TypeError):  # uv too passes over one that it cannot read
        return None
    return _validated(content, folder / "pyproject.toml")


def _validated(content: object, file: Path) -> _Table:
    try:
        return _Table.model_validate(content)
    except ValidationError as error:
        key = next(iter(error.errors()[0]["loc"]), "tool.uv")
        raise BadInput(f"{file}: uv's `{key}` is not valid. Correct it, or give --index-url.") from error


def _read(file: Path) -> dict[str, Any]:
    return parse_toml(read_text(file), str(file))


def _address(index: _Index, folder: Path) -> str:
    """With the credentials that uv's variables give an index of that name."""
    if "://" not in index.url:
        return (folder / Path(index.url).expanduser()).as_uri()
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.name).upper()
    credentials = [os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD")]
    address = urlsplit(index.url)
    if not any(credentials):
        return index.url
    user = ":".join(quote(part, safe="") for part in credentials)
    return address._replace(netloc=f"{user}@{address.netloc.rpartition('@')[2]}").geturl()
