"""The `triage` command: finds the subcommand, and turns errors into a message and an exit status."""

import errno
import gc
import importlib
import signal
import sys
from typing import Annotated

import typer

import triage
from triage.cli.groups import with_flags
from triage.cli.help import Command
from triage.cli.output import hide_secrets_on_stderr, say, tell
from triage.errors import BadInput, TriageError
from triage.redaction.commands import learn_arguments, learn_variables
from triage.redaction.harmless import HIDDEN

# Syntax trees and observations are many small objects, and hardly any are garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# Each is the function of that name in the module of that name, with underscores for hyphens.
COMMANDS: tuple[str, ...] = (
    "bisect",
    "bisect-llvm",
    "replay",
    "explain",
    "reduce",
    "compare",
    "tune",
    "cherry-pick-plan",
    "contains",
    "release-only",
    "release-notes",
    "sweep",
    "review",
    "report",
    "doctor",
    "kernels",
    "cache",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"triage {triage.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the Triton change that broke or slowed a kernel, plan cherry-picks, and triage kernel suites.

    \b
    Examples:
      triage bisect --kernel train_step.py
      triage explain --kernel train_step.py 3.8.0 3.9.0
      triage cherry-pick-plan release/3.0.x
    """


def build_app(arguments: list[str]) -> typer.Typer:
    """The application, with only the command that `arguments` names, so that it starts fast."""
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    named = [word for word in arguments[:1] if word in COMMANDS]
    for command in named or COMMANDS:
        name = command.replace("-", "_")
        function = getattr(importlib.import_module(f"triage.cli.{name}"), name)
        app.command(command, cls=Command, short_help=function.__doc__)(with_flags(function))
    return app


def _learn_secrets(arguments: list[str]) -> None:
    learn_variables()
    learn_arguments(arguments)
    for word in arguments:
        if HIDDEN in word:
            raise BadInput(f"{word!r} is from a report, which hides the value. Put the value in its place.")


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    hide_secrets_on_stderr()
    try:
        _learn_secrets(sys.argv[1:])
        build_app(sys.argv[1:])(prog_name="triage")
    except TriageError as error:
        tell(f"error: {error}", "red")
        sys.exit(error.exit_status)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        step = "Free some space (see `triage cache`)" if full else "Correct that"
        tell(f"error: {error}. {step}, then run the same command to go on.", "red")
        sys.exit(1)
