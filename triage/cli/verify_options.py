"""The flags of `cherry-pick-plan` that say what `--verify` runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from triage.cli import options
from triage.cli.groups import Group, Probing, Timing
from triage.errors import BadInput
from triage.picks.settings import PickSettings

if TYPE_CHECKING:
    from triage.commands.verify.from_run import Remedies
    from triage.commands.verify.start import VerifyOptions


@dataclass(frozen=True)
class Verifying(Group):
    title = "Verifying"
    verify: Annotated[
        bool, Option("--verify", help="Build and check the branch with and without each group.")
    ] = False
    test: Annotated[
        str | None, Option("--test", metavar="COMMAND", help="A shell command to run in a checkout of each.")
    ] = None
    kernel: options.Kernel = None
    script: Annotated[
        Path | None, Option("--script", metavar="FILE", help="A script, judged by its exit status.")
    ] = None
    probe: Annotated[
        list[str] | None,
        Option("--probe", metavar="correctness|codegen|perf", help="Run only this probe. May be repeated."),
    ] = None
    max_trials: Annotated[
        int | None,
        Option("--max-trials", metavar="N", help="Builds to spend on what one group lacks. Default: 20."),
    ] = None

    def check(self, **others: object) -> None:
        """Whoever gives one of these flags without `--verify` would take the plan for a checked one."""
        flags = {"test": self.test, "kernel": self.kernel, "script": self.script, "probe": self.probe}
        for flag, value in (flags | others).items():
            if value and not self.verify:
                raise BadInput(f"--{flag} has no effect without --verify. Add --verify, or drop it.")

    def for_verifier(
        self,
        words: list[str],
        table: PickSettings,
        remedies: "Remedies | None",
        probing: Probing,
        timing: Timing,
    ) -> "VerifyOptions":
        """All that `--verify` is told. `words` are those after `--`."""
        from triage.commands.verify.checks import Named
        from triage.commands.verify.start import VerifyOptions

        return VerifyOptions(
            named=Named(self.kernel, self.script, words, self.test),
            table=table,
            remedies=remedies,
            probes=self.probe or (),
            requirements=probing.with_ or (),
            variables=probing.env or (),
            results=timing.results or (),
            bundle=timing.bundle,
            fresh=probing.fresh,
        )

    def split_command(self, arguments: list[str]) -> tuple[list[str], list[str]]:
        """The picks, and the words after `--`. Without `--verify`, every word is a pick."""
        return options.split_at_dashes(arguments) if self.verify else (arguments, [])
