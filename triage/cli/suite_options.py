"""What `triage sweep` and `triage review` both take from the command line."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from triage.reports.text import shown_command

SuitePath = Annotated[
    Path, typer.Argument(metavar="PATH", help="An npbench tree, a folder of kernels, or one file.")
]
Only = Annotated[
    list[str] | None,
    typer.Option(
        "--only", metavar="NAME", help="Just these kernels: names or globs, repeated or with commas."
    ),
]
Frameworks = Annotated[
    list[str] | None, typer.Option("--framework", metavar="triton|jax", help="Just this framework.")
]
Sarif = Annotated[
    Path | None, typer.Option("--sarif", metavar="FILE", help="Also write the findings as SARIF.")
]
Annotate = Annotated[
    bool, typer.Option("--annotate", help="Add a TODO that points at the report to each faulty kernel.")
]


def command_line() -> str:
    """For the report's reader to repeat."""
    return shown_command(["triage", *sys.argv[1:]])
