"""The options that several commands share. None means "not given": `load_settings` then looks further.

`writable=True` marks a file that the command writes. A file that any other parameter names is an input.
"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from triage.config import PYTORCH_NIGHTLY
from triage.files import shipped
from triage.redaction.echoes import without_credentials
from triage.targets import TARGETS


def kernel_names() -> list[str]:
    """Where none fits what was typed, the shell offers files."""
    return [path.stem for path in shipped("kernels").glob("*.py")]


def target_names() -> list[str]:
    return list(TARGETS)


def split_at_dashes(words: list[str]) -> tuple[list[str], list[str]]:
    """The words before and after `--`. Typer drops it, and hands them over as one list."""
    count = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    at = max(len(words) - count, 0)
    return words[:at], words[at:]


def wheel_sources(given: list[str] | None) -> list[str]:
    """The values of --wheels, with each folder absolute."""
    sources = []
    for source in given or ():
        is_folder = "://" not in source and source != PYTORCH_NIGHTLY
        sources.append(str(Path(source).absolute()) if is_folder else source)
    return sources


def build_flags(config: Path | None, optimize: bool | None, wheels: list[str]) -> list[str]:
    """Those that a printed command needs to get the same builds."""
    flags = [f"--config={config}"] if config else []
    if optimize is not None:
        flags.append("--optimize" if optimize else "--no-optimize")
    return flags + [f"--wheels={without_credentials(source)}" for source in wheels]


Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
Out = Annotated[
    Path | None, Option("--out", metavar="FILE", writable=True, help="Write the Markdown report here.")
]
Html = Annotated[
    Path | None,
    Option("--html", metavar="FILE", writable=True, help="Also write the report as one HTML page."),
]
Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="Settings file, instead of the nearest triage.toml.")
]
Templates = Annotated[
    Path | None,
    Option("--templates", metavar="DIR", help="Your Jinja templates; they replace those shipped."),
]
FailOnFindings = Annotated[bool, Option("--fail-on-findings", help="Exit 3 on a regression or finding.")]
Repo = Annotated[
    str | None, Option("--repo", metavar="PATH|URL", help="The git repository. Default: the current folder.")
]
Python = Annotated[str | None, Option("--python", metavar="PATH", help="The interpreter that probes run in.")]
Timeout = Annotated[
    float | None, Option("--timeout", metavar="SECONDS", help="Time limit of one probe. Default: 600.")
]
MemoryLimit = Annotated[
    str | None, Option("--memory-limit", metavar="SIZE", help="Memory limit of one probe, such as 8GB.")
]
Jobs = Annotated[int | None, Option("--jobs", "-j", help="The most probes at a time. Default: one a core.")]
Executor = Annotated[
    str | None,
    Option("--executor", metavar="local|slurm", help="Where builds and probes run. Default: local."),
]
Target = Annotated[
    str | None,
    Option(
        "--target",
        autocompletion=target_names,
        help="GPU to compile for, such as cuda:90 or hip:gfx942. Default: this GPU, or cuda:90.",
    ),
]
Offline = Annotated[bool | None, Option("--offline", help="Use only what is in the cache.")]
IndexUrl = Annotated[
    str | None, Option("--index-url", metavar="URL", help="Package index, instead of pip's or uv's.")
]
Distribution = Annotated[
    str | None, Option("--distribution", metavar="NAME", help="Triton's name on the index. Default: triton.")
]
With = Annotated[
    list[str] | None,
    Option("--with", metavar="REQUIREMENT", help="Put a package in front for probes, such as numpy==1.26.4."),
]
Env = Annotated[list[str] | None, Option("--env", metavar="NAME=VALUE", help="Set a variable for probes.")]
Threshold = Annotated[
    str | None,
    Option("--threshold", metavar="PERCENT", help="Smallest change of speed to report. Default: 5."),
]
Budget = Annotated[
    float | None, Option("--budget", metavar="SECONDS", help="Longest timing of one case. Default: 10.")
]
Flush = Annotated[
    str | None,
    Option(
        "--flush", metavar="SIZE", help="Bytes written before each timed launch. Default: 4 x the L2 cache."
    ),
]
Autotune = Annotated[
    str | None,
    Option("--autotune", metavar="N|full", help="Use only the first N configs of an autotuned kernel."),
]
Exact = Annotated[
    bool | None, Option("--exact", help="Any change in the bits of a kernel's outputs is a finding.")
]
Kernel = Annotated[
    str | None,
    Option(
        "--kernel",
        metavar="NAME|FILE",
        help="A built-in kernel, a kernel file, pytest tests, a script that launches kernels, IR or a cache.",
        autocompletion=kernel_names,
    ),
]
KernelToRun = Annotated[
    str | None,
    Option(
        "--kernel",
        metavar="NAME|FILE",
        help="A built-in kernel, a kernel file, pytest tests, or a script that launches kernels.",
        autocompletion=kernel_names,
    ),
]
Bundle = Annotated[
    Path | None, Option("--bundle", metavar="FILE", writable=True, help="Write the bundle for a GPU here.")
]
Junit = Annotated[
    Path | None,
    Option("--junit", metavar="FILE", writable=True, help="Also write the outcomes as JUnit XML."),
]
Results = Annotated[
    list[Path] | None, Option("--results", metavar="FILE", help="Add the results that `triage replay` wrote.")
]
Fresh = Annotated[bool, Option("--fresh", help="Start a new run instead of going on with the saved one.")]
