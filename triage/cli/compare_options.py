"""What `compare` and `tune` share on the command line."""

from typing import Annotated

from typer import Option

from triage.cli.output import say
from triage.reports.outputs import Written

Cases = Annotated[
    list[str] | None,
    Option("--case", metavar="TEXT", help="Only the cases whose name holds this. May be repeated."),
]

_TITLES = {"report": "Report", "csv": "CSV", "results": "Results to merge", "pull_request": "PR description"}


def say_written(written: Written) -> None:
    say()
    for key, path in written.items():
        say(f"{_TITLES[key]}: {path}")
