import zipfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from triage.cache import Cache
from triage.cli import options
from triage.cli.presenting import View, present
from triage.config import load_settings
from triage.probes.bundles import add_results, open_bundle, read_results
from triage.runs import Run, find_run


def report(
    run: Annotated[
        str,
        Argument(
            metavar="RUN", help="A run's id or folder, `last`, a bundle, or a results file of `replay`."
        ),
    ],
    results: options.Results = None,
    out: options.Out = None,
    templates: options.Templates = None,
    json: options.Json = False,
    fail_on_findings: options.FailOnFindings = False,
    config: options.Config = None,
) -> None:
    """Render a saved run again, with timings from a GPU or with your own templates."""
    settings = load_settings(config, templates=templates)
    view = View(json, out, settings.templates, fail_on_findings)
    found = _open(Cache(settings.cache_dir), run)
    for path in results or ():
        add_results(found, path)
    raise typer.Exit(present(found, view))


def _open(cache: Cache, name: str) -> Run:
    path = Path(name)
    if not path.is_file():
        return find_run(cache, name)
    if path.name == "run.json":
        return Run(path.parent)
    if zipfile.is_zipfile(path) or path.suffix == ".zip":
        return open_bundle(cache, path)[0]
    run = find_run(cache, read_results(path).run)
    add_results(run, path)
    return run
