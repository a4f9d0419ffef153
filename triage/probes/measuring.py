"""The run of a command whose answer is a measurement."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from triage.errors import BadInput
from triage.probes.bundles import add_results, read_results
from triage.probes.lab import Lab
from triage.probes.live_peer import find_device
from triage.runs import Record, Run, start_run


@dataclass(frozen=True)
class Handling:
    """The flags that say how a run is begun and carried. They are no part of its request."""

    fresh: bool = False
    results: Sequence[Path] = ()
    bundle: Path | None = None


@contextlib.contextmanager
def measuring(lab: Lab, kind: str, request: Record, handling: Handling, *, again: bool) -> Iterator[Run]:
    """With `again`, a finished run is measured anew where there is a GPU. Elsewhere it waits for results."""
    reuse = not again or bool(handling.results) or not find_device(lab)
    with start_run(lab.cache, kind, request, fresh=handling.fresh, reuse_finished=reuse) as run:
        for path in handling.results:
            if again and read_results(path).run != run.id:
                raise BadInput(
                    f"{path} holds the results of another run. See them with `triage report {path}`."
                )
            add_results(run, path)
        yield run
        run.finish()
