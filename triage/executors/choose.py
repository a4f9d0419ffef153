"""The executor that the settings name."""

from triage.cache import Cache
from triage.config import Settings
from triage.executors.base import Executor
from triage.executors.local import LocalExecutor
from triage.executors.slurm.claims import cancel_orphans
from triage.executors.slurm.executor import SlurmExecutor
from triage.progress import Progress


def open_executor(settings: Settings, cache: Cache, progress: Progress) -> Executor:
    cancel_orphans(cache, progress)  # for a local run too: it may take the work tree of an orphan's build
    if settings.executor == "slurm":
        return SlurmExecutor(settings, cache, progress)
    return LocalExecutor(settings, cache)
