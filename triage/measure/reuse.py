"""Lets an observation of a built-in kernel stand. Of no other subject is it known what it reads."""

import functools
import os
from pathlib import Path

import triage
from triage.files import digest, size_and_time, stamps_in
from triage.measure.environment import Environment
from triage.measure.subjects import built_in_kernels
from triage.model.observations import Observation
from triage.model.spec import ProbeSpec
from triage.model.variants import Variant
from triage.runs import Run
from triage.worker.compiler.variables import have_effects

_OF_THE_SHELL = ("_", "OLDPWD", "PWD", "SHLVL")


def basis_of(env: Environment, spec: ProbeSpec, variant: Variant) -> str | None:
    """A hash of all that the observation depends on. None if that is not known."""
    subject = variant.subject or spec.subject
    if not subject or Path(subject.path) not in built_in_kernels().values():
        return None
    if not variant.build or variant.compiling or env.requirements:
        return None
    variables = {name: value for name, value in os.environ.items() if name not in _OF_THE_SHELL}
    variables |= {**env.variables, **variant.variables}
    if have_effects(variables) or _is_script(env.python.path):  # a wrapper may set any variable
        return None
    named_files = {name: size_and_time(value) for name, value in variables.items() if os.path.isfile(value)}  # noqa: PTH113
    return digest(
        [subject.content, spec.probes, spec.target, env.autotune_cap, repr(env.gpu)],
        [variant.build.key, list(variant.requirements), env.python.path, env.python.packages],
        [variables, named_files, _own_code()],
    )


def still_holds(run: Run, earlier: Observation, basis: str | None) -> bool:
    """A failure may have been the machine's, so that is looked at again."""
    recording, checked = earlier.recording, earlier.checked
    if not basis or earlier.basis != basis or not recording:
        return False
    results = [recording.result, *(launch.result for launch in recording.launches)]
    if checked:
        results.append(checked.result)
        for result in checked.cases.values():
            if result.outcome != "untestable" or checked.where == "gpu":  # the interpreter's limits last
                results.append(result)
    blobs = [recording.tape]
    for launch in recording.launches:
        for binary in launch.usable:
            blobs += [binary.code, *binary.stages.values()]
    return all(result.passed for result in results) and all(
        (run.blobs / str(each)).exists() for each in blobs
    )


def _is_script(program: str) -> bool:
    with Path(program).open("rb") as file:
        return file.read(2) == b"#!"


@functools.cache
def _own_code() -> str:
    return digest(stamps_in(Path(triage.__file__).parent))
