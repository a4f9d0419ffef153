"""The correctness probe: each case of a kernel file against its reference, on a GPU or in the interpreter."""

from collections.abc import Iterator
from typing import Any

from triage.case import Case
from triage.worker import interpreter, subjects, versions
from triage.worker.channel import CannotProbe, Channel, Json, failed, untestable
from triage.worker.closeness import compare
from triage.worker.live_device import is_fault


def main(channel: Channel, path: str, device: str, autotune: int | None, crashed: dict[str, Json]) -> None:
    try:
        versions.skip_installation_hash()
        if device == "cpu":
            interpreter.prepare()
        elif autotune:
            versions.cap_autotuning(autotune)
        cases = subjects.load_cases(path)
    except CannotProbe as reason:
        channel.emit("result", untestable(str(reason)))
        return
    for case in cases:
        names = subjects.phase_names(path, case)
        results = [crashed[case.name]] if case.name in crashed else list(_check(channel, path, case, device))
        if len(results) < len(names):
            results.append(
                untestable("the forward pass failed") if results[0]["outcome"] != "untestable" else results[0]
            )
        for name, result in zip(names, results, strict=True):
            channel.emit("case", [name, result])
    channel.emit("result", {"outcome": "pass"})


def _check(channel: Channel, path: str, case: Case, device: str) -> Iterator[Json]:
    inputs: Any = case.small if device == "cpu" else case.inputs
    if inputs is None:
        yield untestable("the case has no small inputs for the interpreter")
        return
    try:
        with channel.step(case.name):
            for phase in subjects.run_case(path, case, inputs, device):
                yield compare(phase.got, phase.want, case.tolerance)
    except CannotProbe as reason:
        yield untestable(str(reason))
    except Exception as error:
        result = failed(error, channel.step_log())
        if device == "cpu":  # much that compiles is beyond the interpreter; a compile tells the two apart
            result |= untestable(f"the interpreter raised {result['signature']}")
        elif is_fault(error):
            channel.give_up(case.name, result)
        yield result
