"""Runs a reproducer on both revisions. It is offered only if it shows what the script showed."""

from pathlib import Path

from triage.explain.judging import binary_of
from triage.explain.records import Reproducer, Revisited, Side, Study
from triage.explain.trials import Trials
from triage.files import digest, write_atomic
from triage.probes import codegen, perf
from triage.probes.records import Binary, Launch, Subject
from triage.probes.script import run_script


def check_reproducer(trials: Trials, study: Study, found: Revisited) -> Reproducer:
    if not found.reproducer:
        return Reproducer(checked=f"The kernel cannot be put in a file of its own: {found.unwritable}.")
    text = found.reproducer
    key = digest(text, study.good.fingerprint, study.bad.fingerprint)
    saved = trials.run.load("reproducers", key, Reproducer)
    if saved and saved.text:
        return saved
    # In a folder of its own, it cannot lean on the files beside the script.
    path = trials.run.folder / "trials" / digest(text) / "reproducer.py"
    write_atomic(path, text)
    on_gpu = perf.can_time(trials.lab, codegen.choose_target(trials.lab).name)
    launches: dict[Side, Launch] = {"good": study.good, "bad": study.bad}
    for side, launch in launches.items():
        if problem := _problem(trials, side, path, binary_of(launch, study.config), on_gpu):
            return Reproducer(
                checked=f"A reproducer was cut, but under {trials.builds[side].revision} {problem}."
            )
    where = "on the GPU" if on_gpu else "without a GPU"
    shows = "the same machine code and launch" if study.bad.result.passed else "the same outcome"
    checked = Reproducer(
        text=text, checked=f"It was run under both revisions {where}, and gave {shows} as the script."
    )
    trials.run.save("reproducers", key, checked)
    return checked


def _problem(trials: Trials, side: Side, path: Path, expected: Binary, on_gpu: bool) -> str | None:
    lab, build = trials.lab, trials.builds[side]
    lab.progress.status(f"Running the reproducer under {build.revision}")
    subject = Subject(name=path.name, path=str(path), content=path.parent.name, has_cases=False)
    recording = codegen.record(lab, trials.run, build, subject, codegen.choose_target(lab))
    if not recording.launches or (expected.result.passed and recording.result.failed):
        return f"it fails: {recording.result.signature}"
    got = recording.launches[0].binaries[0]
    if (got.result.outcome, got.result.signature) != (expected.result.outcome, expected.result.signature):
        return f"it ends otherwise than the script: {got.result.signature or 'it compiles'}"
    if got.fingerprint != expected.fingerprint:
        return "it gives other machine code than the script"
    if on_gpu and expected.result.passed:
        with lab.executor.hold_gpu():
            result = run_script(lab, build, [lab.python.path, str(path)])[0]
        return None if result.passed else f"it fails on the GPU: {result.signature}"
    return None
