"""Puts a question to one revision."""

import re
from collections.abc import Callable

from triage.builds.build import Build
from triage.errors import Untestable
from triage.files import digest
from triage.probes import codegen, correctness
from triage.probes.lab import Lab
from triage.probes.records import Checked, Launch, Recording, Result, untestable
from triage.probes.script import run_script
from triage.runs import Record, Run
from triage.scan.request import Question

KIND = "revisions"


class Observed(Record):
    revision: str
    unavailable: Result | None = None  # why there is no build
    script: Result | None = None
    again: Result | None = None  # the script once more, since a change rests on it
    recording: Recording | None = None
    checked: Checked | None = None
    checked_key: str | None = None  # what `checked` depends on


def observe(lab: Lab, run: Run, question: Question, revision: str, get: Callable[[str], Build]) -> Observed:
    """Probe `revision` and save what was seen. What an earlier call saw is kept where it still holds."""
    earlier = run.load(KIND, revision, Observed)
    if earlier and earlier.script:
        return earlier
    try:
        observed = _probe(lab, run, question, get(revision), earlier).model_copy(
            update={"revision": revision}
        )
    except Untestable as reason:
        if earlier and not earlier.unavailable:  # such as a pruned wheel, while offline
            return earlier
        observed = Observed(revision=revision, unavailable=untestable(reason))
    if observed != earlier:
        run.save(KIND, revision, observed)
    return observed


def confirm(lab: Lab, run: Run, question: Question, observed: Observed, build: Build) -> None:
    lab.progress.status(f"Running under {observed.revision} again, to confirm a change")
    run.save(
        KIND, observed.revision, observed.model_copy(update={"again": _run_script(lab, question, build)})
    )


def _run_script(lab: Lab, question: Question, build: Build) -> Result:
    runs = (run_script(lab, build, question.command)[0] for _ in range(question.repeat))
    return next((result for result in runs if not result.passed), Result())


def _probe(lab: Lab, run: Run, question: Question, build: Build, earlier: Observed | None) -> Observed:
    subject = question.subject
    if not subject:
        lab.progress.status(f"Running under {build.revision}")
        return Observed(revision=build.revision, script=_run_script(lab, question, build))
    # Even a check of results alone records: a compile tells a broken kernel from the interpreter's limits.
    lab.progress.status(f"Compiling under {build.revision}")
    recording = codegen.record(lab, run, build, subject, codegen.choose_target(lab))
    if not question.wants("correctness") or not subject.has_cases:
        return Observed(revision=build.revision, recording=recording)
    key = digest(lab.key, build.key, recording.tape)
    checked = earlier.checked if earlier and earlier.checked_key == key else None
    if not checked or not checked.result.passed:
        lab.progress.status(f"Checking results under {build.revision}")
        checked = correctness.check(lab, build, subject)
    return Observed(revision=build.revision, recording=recording, checked=checked, checked_key=key)


def matching(result: Result, pattern: str | None) -> Result:
    """With `--match`, any other failure says nothing about the bug."""
    if pattern and result.failed and not re.search(pattern, f"{result.signature}\n{result.detail or ''}"):
        return result.model_copy(update={"outcome": "untestable"})
    return result


def contender_id(question: Question, revision: str, launch: Launch) -> str:
    if launch.live:
        return launch.live
    return f"{launch.fingerprint} {revision}" if question.time_all else launch.fingerprint
