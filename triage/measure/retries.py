"""When a recording is made again in another way. Its compiles so far are kept, so that is quick."""

from collections.abc import Sequence
from dataclasses import replace

from triage.model.jobs import Cut, Job, RecordJob
from triage.model.messages import CompileEnded, Message, WentAhead
from triage.model.results import Result, untestable
from triage.model.variants import Generate, Recompile
from triage.wording import counted

_LAST_PART = 0.25  # of the time limit. A worker that ended a compile within it was not stuck.


def next_try(job: Job, result: Result, sent: Sequence[Message], seconds: float) -> Job | None:
    """`sent` is from the process that has just ended with `result`. `seconds` was its limit."""
    if not isinstance(job, RecordJob) or job.resumes or job.cut:
        return None
    ended = [message for message in sent if isinstance(message, CompileEnded)]
    if result.category == "host-memory" and ended and job.processes > 1:
        return replace(job, processes=1)  # compiles side by side are no revision's fault
    can_be_cut = not job.subject.is_suite and not isinstance(job.compiling, Generate | Recompile)
    if result.outcome == "timeout" and ended and can_be_cut:
        if seconds - ended[-1].seconds < _LAST_PART * seconds:
            result = untestable(
                f"{seconds:g} s were too few. The {counted(len(ended), 'compile')} so far are kept: "
                "run the same command to go on, or raise --timeout."
            )
        return replace(job, cut=Cut(steps=[each.step for each in ended], result=result), processes=1)
    if any(isinstance(message, WentAhead) for message in sent):
        return replace(job, may_go_ahead=False)
    return None
