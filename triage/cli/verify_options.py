"""The flags of `cherry-pick-plan` that bring in a bisect's run, builds and probes."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from triage.cache import Cache
from triage.cli.output import check_output_file
from triage.config import Settings
from triage.errors import BadInput
from triage.picks.settings import PickSettings
from triage.picks.workspace import Workspace
from triage.progress import Progress

if TYPE_CHECKING:  # a plain plan starts faster without them
    from triage.verify.from_run import Bisected, Remedies
    from triage.verify.verifier import Verifier

_KEPT_FROM_A_BISECT = ("target", "threshold", "budget", "timeout", "flush", "autotune")


def split_command(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The picks, and the words after `--`. Typer hands them over as one list."""
    count = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    at = max(len(arguments) - count, 0)
    return arguments[:at], arguments[at:]


@dataclass(frozen=True)
class Checking:
    verify: bool
    from_run: str | None
    kernel: str | None
    script: Path | None
    words: Sequence[str]
    test: str | None
    requirements: Sequence[str]
    env: Sequence[str]
    results: Sequence[Path]
    bundle: Path | None

    def __post_init__(self) -> None:
        check_output_file(self.bundle, "--bundle")
        flags = ("kernel", "script", "test", "results", "bundle")
        if not self.verify and (flag := next((name for name in flags if getattr(self, name)), None)):
            raise BadInput(f"--{flag} has no effect without --verify. Add --verify, or drop it.")

    @contextlib.contextmanager
    def open(
        self, workspace: Workspace, settings: Settings, table: PickSettings, cache: Cache, progress: Progress
    ) -> Iterator[tuple["Remedies | None", "Verifier | None"]]:
        bisected = self._bisected(cache)
        remedies = bisected.remedies(workspace, cache) if bisected else None
        if not self.verify:
            yield remedies, None
            return
        from triage.probes.lab import Lab
        from triage.verify.checks import Named
        from triage.verify.verifier import Wishes, open_verifier

        named = Named(self.kernel, self.script, self.words, self.test)
        named = named if named or bisected else Named(test=table.test)
        requirements, env = self.requirements, self.env
        if bisected and not named:
            asked = bisected.request.question
            kept = {
                name: getattr(asked, name)
                for name in _KEPT_FROM_A_BISECT
                if name not in settings.model_fields_set
            }
            settings = settings.model_copy(update=kept)
            requirements, env = (
                requirements or asked.environment.requirements,
                [*asked.environment.reusable_variables, *env],
            )
        wishes = Wishes(named, bisected, table.max_trials, self.results, self.bundle)
        with (
            Lab(settings, progress, requirements, env) as lab,
            open_verifier(lab, workspace, wishes) as verifier,
        ):
            yield remedies, verifier

    def _bisected(self, cache: Cache) -> "Bisected | None":
        if not self.from_run:
            return None
        from triage.verify.from_run import open_bisected

        return open_bisected(cache, self.from_run)
