"""What an exception means for a probe."""

import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import triage
from triage.api.failures import with_api_fault
from triage.model.results import Death, Outcome, Place, Result, failure, untestable
from triage.signatures import failed_in_a_pass, signature
from triage.worker.startup import triage_passes, triage_warnings


class CannotProbe(BaseException):
    """The probe cannot go on, through no fault of the revision. A script's `except Exception` lets it by."""


class Done(BaseException):
    """The job has what it needs, so the rest of the subject need not run."""


class Unsupported(Exception):
    """One kernel was written for another Triton, which is no fault of this revision."""


def result_of(error: BaseException, stderr: str = "", outcome: Outcome = "fail") -> Result:
    """`stderr` is what native code printed before it."""
    if isinstance(error, (CannotProbe, Unsupported)):
        return untestable(error)
    if isinstance(error, SystemExit) and not error.code:
        return Result()
    text = stderr + _whole_traceback(error)
    result = failure(outcome, signature(text), text)
    triton = getattr(sys.modules.get("triton"), "__file__", None)
    if not triton:
        return result
    if failed_in_a_pass(text) and not result.compiler_pass:
        note = stage_watcher().last_failure()
        if note:
            result = result.after(Death(**triage_passes.examine(note)))
    package = Path(triton).parent
    return with_api_fault(result, reversed(list(_places(error, package))), package)


def _whole_traceback(error: BaseException) -> str:
    """An error that is caught at the launch lacks the frames of the script that led there."""
    whole = traceback.TracebackException.from_exception(error)
    caller = error.__traceback__ and error.__traceback__.tb_frame.f_back
    if caller:
        whole.stack[:0] = traceback.extract_stack(caller)
    return "".join(whole.format())


def stage_watcher() -> Any:
    """The copy of `triage_passes` that watches this process."""
    return sys.modules.get("triage_passes", triage_passes)


def warning_watcher() -> Any:
    """The copy of `triage_warnings` that watches this process."""
    return sys.modules.get("triage_warnings", triage_warnings)


def _places(error: BaseException, triton: Path) -> Iterator[Place]:
    """The user's line behind an error, and then behind each error that it wraps."""
    own = f"{triton}/", f"{Path(triage.__file__).parent}/", stage_watcher().__file__, "<"
    seen: list[BaseException] = []
    inner: BaseException | None = error
    while inner is not None and inner not in seen:
        seen.append(inner)
        frames = [
            each for each in traceback.extract_tb(inner.__traceback__) if not each.filename.startswith(own)
        ]
        place = getattr(inner, "triage_place", None)  # see startup/triage_warnings.py
        if place:
            yield place
        elif frames and frames[-1].lineno:
            yield str(Path(frames[-1].filename).absolute()), frames[-1].lineno
        inner = inner.__context__ if inner.__suppress_context__ and not inner.__cause__ else inner.__cause__
