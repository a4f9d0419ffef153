"""A run is a folder that holds a request and its observations. Verdicts and reports are computed from it.

Each observation is saved when it is made, so resuming, adding timings later and rendering again are one
mechanism. The layout is `run.json`, `observations/<kind>/*.json` and `blobs/`.
"""

import contextlib
import datetime
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

import triage
from triage.cache import Cache
from triage.errors import BadInput, did_you_mean
from triage.files import digest, write_atomic

VERSION = 1


class Record(BaseModel):
    """The base of all that is stored. A later release may add fields, with defaults."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


Model = TypeVar("Model", bound=BaseModel)


class Versioned(Record):
    version: int = VERSION


class Header(Versioned):
    id: str
    kind: str
    started: str
    triage: str
    request: dict[str, Any]


def parse_stored(model: type[Model], content: bytes, what: str) -> Model:
    """A file that carries a format version. `what` names it in errors."""
    try:
        if Versioned.model_validate_json(content).version > VERSION:
            raise BadInput(f"{what} was written by a newer triage. Upgrade triage to open it.")
        return model.model_validate_json(content)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = f"{'.'.join(map(str, problem['loc']))} {problem['msg']}".strip()
        raise BadInput(
            f"{what} is damaged, or is another kind of file ({reason}). Check the path."
        ) from error


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.header = parse_stored(Header, (folder / "run.json").read_bytes(), f"The run {folder}")

    @property
    def id(self) -> str:
        return self.header.id

    @property
    def blobs(self) -> Path:
        return self.folder / "blobs"

    def request(self, model: type[Model]) -> Model:
        return parse_stored(model, json.dumps(self.header.request).encode(), f"The run {self.id}")

    def save(self, kind: str, key: str, record: BaseModel) -> None:
        write_atomic(self._path(kind, key), record.model_dump_json(exclude_none=True))

    def load(self, kind: str, key: str, model: type[Model]) -> Model | None:
        """None if it was never made, or is damaged: it can then be made again."""
        return _read(self._path(kind, key), model)

    def load_all(self, kind: str, model: type[Model]) -> list[Model]:
        paths = sorted((self.folder / "observations" / kind).glob("*.json"))
        return [record for path in paths if (record := _read(path, model))]

    def observe(self, kind: str, key: str, model: type[Model], make: Callable[[], Model]) -> Model:
        """The saved observation, or a new one, saved."""
        record = self.load(kind, key, model)
        if record is None:
            self.save(kind, key, record := make())
        return record

    def keep_blobs(self, paths: Iterable[Path]) -> None:
        """Blobs are named by their content, so one that is already here is the same."""
        self.blobs.mkdir(exist_ok=True)
        for path in paths:
            kept = self.blobs / path.name
            if not kept.exists() or kept.stat().st_size != path.stat().st_size:
                try:
                    os.link(path, kept)
                except OSError:
                    write_atomic(kept, path.read_bytes())

    def finish(self) -> None:
        (self.folder / "finished").touch()

    def _path(self, kind: str, key: str) -> Path:
        return self.folder / "observations" / kind / f"{digest(key)}.json"


def _read(path: Path, model: type[Model]) -> Model | None:
    try:
        return model.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


@contextlib.contextmanager
def start_run(
    cache: Cache, kind: str, request: BaseModel, *, fresh: bool = False, reuse_finished: bool = True
) -> Iterator[Run]:
    """The latest run of this request, to go on with, or a new one. Equal commands take turns.

    Without `reuse_finished` only an interrupted run goes on: for probes whose inputs cannot all be known.
    """
    values = request.model_dump(mode="json")
    # Defaults are left out, so that a field added later does not orphan a run that waits for a GPU.
    stem = f"{kind}-{digest(request.model_dump(mode='json', exclude_defaults=True))[:10]}"
    with cache.lock(stem):
        numbers = [
            int(path.parent.name.rpartition("-")[2]) for path in cache.root.glob(f"runs/{stem}-*/run.json")
        ]
        folder = cache.root / "runs" / f"{stem}-{max(numbers, default=0)}"
        if (
            fresh
            or not _read(folder / "run.json", Header)
            or (not reuse_finished and (folder / "finished").exists())
        ):
            folder = folder.with_name(f"{stem}-{max(numbers, default=0) + 1}")
            now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
            header = Header(id=folder.name, kind=kind, started=now, triage=triage.__version__, request=values)
            write_atomic(folder / "run.json", header.model_dump_json(indent=2))
        for partial in folder.rglob(".*.partial"):
            partial.unlink(missing_ok=True)
        yield Run(folder)


def run_folders(cache: Cache) -> list[Path]:
    """Oldest first."""
    headers = sorted(cache.root.glob("runs/*/run.json"), key=lambda path: path.stat().st_mtime)
    return [path.parent for path in headers]


def run_folder(cache: Cache, run_id: str) -> Path:
    if not re.fullmatch(r"\w[\w-]*", run_id):
        raise BadInput(f"{run_id!r} is not a run's id. Check the file that it came from.")
    return cache.root / "runs" / run_id


def find_run(cache: Cache, name: str) -> Run:
    """By its folder, its id, or `last`."""
    folders = run_folders(cache)
    named = [folder for folder in folders if name in (folder.name, "last")]
    for folder in (Path(name), *reversed(named)):
        if (folder / "run.json").is_file():
            return Run(folder)
    hint = did_you_mean(name, (folder.name for folder in folders))
    raise BadInput(f"There is no run {name!r}.{hint} `triage cache` lists the saved runs.")
