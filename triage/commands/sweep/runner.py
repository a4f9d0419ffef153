"""Runs a sweep's kernels side by side."""

import contextlib
from pathlib import Path

from triage import process
from triage.commands.sweep.plan import SweepRequest, entry_line
from triage.commands.sweep.records import KernelRecord, SweepRecord
from triage.commands.sweep.resuming import Checkpoints
from triage.commands.sweep.stages import Stages, Task
from triage.model.sweeps import WHOLE_FILE, StageRecord
from triage.review.layout import Kernel, Suite
from triage.review.sources import Project
from triage.wording import listed


def run_sweep(
    stages: Stages, request: SweepRequest, suite: Suite, checkpoints: Checkpoints, *, resume: bool
) -> SweepRecord:
    """Run every kernel: what one reads is not known, so an earlier result counts only with `resume`."""
    env = stages.env
    earlier = checkpoints.take_over() if resume else {}
    kernels = sorted(suite.runnable, key=lambda kernel: kernel.framework != "triton")
    tasks = [task for kernel in kernels for task in _tasks(kernel, request)]
    project = Project()
    with contextlib.ExitStack() as held:
        if request.gpu:  # a timing run that shares this cache must not meet sixteen kernels on its GPU
            held.enter_context(env.hold_gpu())
        seen = _run_all(stages, tasks, earlier, checkpoints)
    records = []
    for kernel in kernels:
        records.append(
            KernelRecord(
                name=kernel.name,
                framework=kernel.framework,
                file=suite.relative(kernel.file),
                line=entry_line(project, kernel),
                observations=[record for task in _tasks(kernel, request) for record in seen[task.name]],
            )
        )
    not_run = [suite.relative(file) for file in _not_run(suite, project)]
    if not_run:
        env.progress.note(
            f"Reviewed but not run, for lack of cases() or a bench_info file: {listed(not_run)}"
        )
    return SweepRecord(
        root=request.root,
        triton=request.triton,
        gpu=request.gpu,
        target=request.target,
        preset=request.preset,
        autotune=request.autotune,
        kernels=records,
        not_run=not_run,
        resumed=len(earlier),
    )


def _tasks(kernel: Kernel, request: SweepRequest) -> list[Task]:
    if not kernel.info:
        return [Task(kernel, WHOLE_FILE)]
    return [Task(kernel, precision) for precision in request.precisions]


def _not_run(suite: Suite, project: Project) -> list[Path]:
    """The files that look like kernels, and that no kernel of the sweep uses."""
    if suite.is_npbench:
        alike = [file for file in suite.sources if file.stem.rpartition("_")[2] in suite.frameworks]
    else:
        alike = [file for file in suite.sources if "triton.jit" in project.text(file)]
    used: set[Path] = set()
    for kernel in suite.runnable:
        used.update(project.imported_files(kernel.file))
    return [file for file in alike if file not in used]


def _run_all(
    stages: Stages, tasks: list[Task], earlier: dict[str, list[StageRecord]], checkpoints: Checkpoints
) -> dict[str, list[StageRecord]]:
    """By the task's name."""
    env = stages.env
    seen = dict(earlier)

    def observe(task: Task) -> None:
        seen[task.name] = stages.observe(task)
        checkpoints.save(task.name, seen[task.name])
        env.progress.status(f"{len(seen)} of {len(tasks)} done; the last was {task.name}")

    process.in_parallel(observe, [task for task in tasks if task.name not in earlier], env.jobs)
    if env.jobs > 1 and len(tasks) > 1:
        for task in tasks:
            if _ran_out_of_gpu_memory(seen[task.name]):  # other kernels may have filled it
                observe(task)
    return seen


def _ran_out_of_gpu_memory(records: list[StageRecord]) -> bool:
    return any(record.obstacle == "gpu-memory" for record in records)
