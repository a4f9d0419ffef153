from collections import Counter
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from triage.cache import Cache, Entry
from triage.cli import options
from triage.cli.output import print_json, say
from triage.config import load_settings
from triage.files import folder_bytes
from triage.runs import run_folders

_SHOWN_RUNS = 10


class Action(str, Enum):
    size = "size"
    prune = "prune"
    clear = "clear"


def cache(
    action: Annotated[
        Action, Argument(help="prune: remove the least recently used down to the cap. clear: remove all.")
    ] = Action.size,
    cap: Annotated[
        str | None,
        Option("--cap", "--cache-cap", metavar="SIZE", help="The size to prune to. Default: 40GB."),
    ] = None,
    json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show the cache's size and saved runs, or prune it. Saved runs and entries in use are never removed."""
    settings = load_settings(config, cache_cap=cap)
    store = Cache(settings.cache_dir)
    removed = []
    if action is not Action.size:
        removed = store.prune(0 if action is Action.clear else settings.cache_cap)
    entries = store.entries()
    areas = _bytes_by_area(store, entries)
    counts = Counter(entry.area for entry in entries)
    runs = [folder.name for folder in run_folders(store)]
    freed = sum(entry.bytes for entry in removed)
    if json:
        sizes = {"bytes": sum(areas.values()), "cap_bytes": settings.cache_cap, "freed_bytes": freed}
        print_json({"path": store.root, **sizes, "areas": areas, "runs": runs})
        return
    if action is not Action.size:
        say(f"Removed {len(removed)} entries, {_size(freed)}.")
    say(f"{store.root}: {_size(sum(areas.values()))}, capped at {_size(settings.cache_cap)}", "bold")
    for area, size in areas.items():
        if size:
            count = f"  {counts[area]} entries" if counts[area] else ""
            say(f"  {area:<12}{_size(size):>12}{count}")
    if runs:
        say(f"Saved runs, the {min(len(runs), _SHOWN_RUNS)} last used of {len(runs)}:", "bold")
    for name in reversed(runs[-_SHOWN_RUNS:]):
        say(f"  {name}")


def _bytes_by_area(store: Cache, entries: list[Entry]) -> dict[str, int]:
    """What the user keeps in the same folder is not counted."""
    areas = {path.name: 0 for path in store.root.iterdir() if path.is_dir()}
    for entry in entries:
        areas[entry.area] += entry.bytes
    others = [*run_folders(store), *store.root.glob("clones/*.git"), store.root / "listings"]
    for folder in filter(Path.is_dir, others):
        areas[folder.relative_to(store.root).parts[0]] += folder_bytes(folder)
    return dict(sorted(areas.items()))


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.1f} MiB"
