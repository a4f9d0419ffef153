"""Opens the run of a `--verify`, with its check, its probes' settings and its builder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from triage.builds.source.builder import SourceBuilder
from triage.builds.source.sources import fetch_missing_files
from triage.builds.source.workspace import project_folder
from triage.config import Settings
from triage.errors import BadInput, Untestable
from triage.picks.planner import Request
from triage.picks.records import Plan
from triage.picks.settings import PickSettings
from triage.picks.workspace import Workspace
from triage.probes.bundles import add_results
from triage.probes.lab import Lab
from triage.progress import Progress
from triage.runs import start_run
from triage.verify.bench import Bench
from triage.verify.checks import Named, bisected_check, default_check, named_check
from triage.verify.from_run import Remedies
from triage.verify.records import KIND, Check, VerifyRequest
from triage.verify.verifier import Verifier

_KEPT_FROM_A_BISECT = ("target", "threshold", "budget", "timeout", "flush", "autotune")


@dataclass(frozen=True)
class Wishes:
    named: Named
    table: PickSettings
    remedies: Remedies | None
    probes: Sequence[str]
    requirements: Sequence[str]
    env: Sequence[str]
    results: Sequence[Path]
    bundle: Path | None
    fresh: bool


def verified_plan(
    workspace: Workspace, request: Request, wishes: Wishes, settings: Settings, progress: Progress
) -> Plan:
    """What is wrong with the check or the build settings is refused before any planning."""
    with _open_lab(wishes, settings, progress) as lab:
        builder = SourceBuilder(workspace.sandbox.repository, lab.settings, lab.cache, progress)
        files = workspace.quick.base_files
        has_wheel = bool(builder.recipe.table.command) or _has_project(files)
        check, base = _choose_check(lab, wishes, files, has_wheel), workspace.blobs.tree_of(workspace.base)
        fetch_missing_files(workspace.repository, workspace.base)  # the sandbox has no remote to ask
        asked = VerifyRequest(check=check, branch=workspace.branch, base=base, recipe=builder.recipe.key)
        is_kernel = check.question.subject is not None
        with start_run(lab.cache, KIND, asked, fresh=wishes.fresh, reuse_finished=is_kernel) as run:
            for path in wishes.results:
                add_results(run, path)
            bench = Bench(lab, run, workspace, builder if has_wheel else None, retry=wishes.fresh)
            remedies = wishes.remedies
            plan = Verifier(
                bench,
                max_trials=wishes.table.max_trials,
                bundle=wishes.bundle,
                # Another check than the bisect's own need not show what the bisect saw.
                expected=remedies.expected if remedies and not wishes.named else {},
                earlier=remedies.results if remedies else (),
            ).plan(request)
            run.finish()
    return plan


def _open_lab(wishes: Wishes, settings: Settings, progress: Progress) -> Lab:
    """The bisect's check runs as it ran then, except for what the user sets now."""
    if wishes.named or not wishes.remedies:
        return Lab(settings, progress, wishes.requirements, wishes.env)
    asked = wishes.remedies.bisect.question
    kept = {name: getattr(asked, name) for name in set(_KEPT_FROM_A_BISECT) - settings.model_fields_set}
    requirements = wishes.requirements or asked.environment.requirements
    env = [*asked.environment.reusable_variables, *wishes.env]
    return Lab(settings.model_copy(update=kept), progress, requirements, env)


def _choose_check(lab: Lab, wishes: Wishes, files: Mapping[str, str], has_wheel: bool) -> Check:
    check: Check | None
    if wishes.named:
        check = named_check(lab, wishes.named, wishes.probes)
    elif wishes.remedies:
        check = bisected_check(lab, wishes.remedies.bisect, wishes.probes)
    elif wishes.table.test:
        check = named_check(lab, Named(test=wishes.table.test), wishes.probes)
    else:
        check = default_check(lab, files, wishes.probes) if has_wheel else None
    if check is None or (check.question.subject and not has_wheel):
        raise BadInput(
            "The branch has no setup.py or pyproject.toml to build. Say what to run with --test COMMAND."
        )
    return check


def _has_project(files: Mapping[str, str]) -> bool:
    try:
        project_folder(files)
    except Untestable:
        return False
    return True
