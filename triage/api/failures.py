"""Whether a failure is that of a use of an API that the build does not have."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from triage.api.problems import Api, Problem
from triage.api.sources import Sources
from triage.model.results import ApiFault, Place, Result

_QUOTED = 40  # characters: a signature may be cut short


def with_api_fault(result: Result, places: Iterable[Place], triton: Path) -> Result:
    """`places` are where it may have failed, the likeliest first. `triton` is the folder of the package."""
    if result.outcome != "fail":
        return result
    for file, line in places:
        try:
            fault = _fault_at(Path(file), line, result.signature or "", triton)
        except RecursionError:
            fault = None
        if fault:
            return replace(result, api=fault)
    return result


def _fault_at(file: Path, line: int, signature: str, triton: Path) -> ApiFault | None:
    sources = Sources()  # a file may have changed since the last failure
    source = sources.get(file)
    if not source or file.is_relative_to(triton):
        return None
    for problem in Api(triton, sources).problems_at(source, line):
        if _accounts_for(problem, signature):
            return ApiFault(
                name=problem.short_name,
                is_removed=problem.kind == "removed",
                file=str(file),
                line=problem.line,
                module="/".join([*source.package, file.name]),
            )
    return None


def _accounts_for(problem: Problem, signature: str) -> bool:
    """A line may fail for another reason before it reaches the API."""
    if problem.kind == "changed":
        return "argument" in signature
    if problem.kind == "deprecated":
        return False
    if problem.quote:
        return problem.quote[:_QUOTED] in signature
    return problem.name.rpartition(".")[2] in signature or signature.startswith("ModuleNotFoundError")
