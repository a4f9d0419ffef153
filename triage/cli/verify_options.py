"""The flags of `cherry-pick-plan` that say what `--verify` runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from triage.cli import options
from triage.cli.groups import Group
from triage.errors import BadInput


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
        if not self.verify and (flag := next((name for name, on in (flags | others).items() if on), None)):
            raise BadInput(f"--{flag} has no effect without --verify. Add --verify, or drop it.")

    def split_command(self, arguments: list[str]) -> tuple[list[str], list[str]]:
        """The picks, and the words after `--`. Without `--verify`, every word is a pick."""
        return options.split_at_dashes(arguments) if self.verify else (arguments, [])
