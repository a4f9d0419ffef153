"""The correctness probe: a kernel file against its references, on the GPU or else in the interpreter."""

from packaging.version import Version

from triage.builds.build import Build
from triage.builds.releases import as_version
from triage.errors import Untestable
from triage.probes.codegen import autotune_cap
from triage.probes.lab import Lab
from triage.probes.records import Checked, Result, Subject, untestable

INTERPRETER_ENV = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}


def interpreter_requirements(lab: Lab, build: Build) -> list[str]:
    """A NumPy that this revision's interpreter works with, unless the user chose one or has one.

    With NumPy 2, releases up to 3.1 are silently wrong. With 2.4, run-time loop bounds fail up to 3.6.
    """
    if any(requirement.lower().startswith("numpy") for requirement in lab.requirements):
        return []
    triton = lab.prebuilt.version(build.revision) or Version("0")  # a commit or a wheel may be of any age
    numpy = as_version(lab.python.packages.get("numpy", ""))
    if numpy and (triton >= Version("3.7") or numpy < Version("2.4" if triton >= Version("3.2") else "2")):
        return []
    return ["numpy==1.26.4" if Version(lab.python.version) < Version("3.13") else "numpy==2.3.5"]


def check(lab: Lab, build: Build, subject: Subject) -> Checked:
    job = {"path": subject.path, "device": "cuda" if lab.gpu else "cpu", "autotune": autotune_cap(lab)}
    try:
        if lab.gpu:
            with lab.executor.hold_gpu():
                worked = lab.work(build, "check", job, survive_crashes=True, needs_gpu=True)
        else:
            numpy = interpreter_requirements(lab, build)
            worked = lab.work(
                build, "check", job, survive_crashes=True, env=INTERPRETER_ENV, requirements=numpy
            )
    except Untestable as reason:
        return Checked(where="gpu" if lab.gpu else "interpreter", result=untestable(reason))
    result = Result(**worked.last("result")) if worked.last("result") else worked.result
    if result.outcome == "timeout" and not lab.gpu:  # the interpreter's speed says nothing about a kernel
        result = untestable(f"the interpreter gave {result.signature}")
    cases = {name: Result(**found) for name, found in worked.values("case")}
    return Checked(where="gpu" if lab.gpu else "interpreter", result=result, cases=cases)
