"""Runs what the user gave: a plain script, or the cases of a kernel file."""

import random
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from triage.case import Case, Inputs
from triage.worker.channel import CannotProbe


@dataclass(frozen=True)
class Phase:
    """The forward or backward part of a case: what the kernel gave, and what the reference gave."""

    name: str
    got: list[Any]
    want: list[Any]


def seed() -> None:
    """Every revision gets the same random inputs."""
    random.seed(0)
    torch.manual_seed(0)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(0)


def run_file(path: str, name: str = "__main__", arguments: Sequence[str] = ()) -> dict[str, Any]:
    """Run a file as `python FILE` would."""
    sys.argv[:] = [path, *arguments]
    sys.path.insert(0, str(Path(path).parent))
    seed()
    return runpy.run_path(path, run_name=name)


def load_cases(path: str) -> list[Case]:
    cases = list(run_file(path, "triage_kernel_file")["cases"]())
    if not cases or not all(isinstance(case, Case) for case in cases):
        raise CannotProbe(
            f"cases() in {Path(path).name} must yield at least one triage.Case, and nothing else."
        )
    names = [case.name for case in cases]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise CannotProbe(f"Two cases in {Path(path).name} are named {repeated!r}. Give each its own name.")
    return cases


def phase_names(path: str, case: Case) -> list[str]:
    stem = Path(path).stem
    if case.backward:
        return [f"{stem} forward {case.name}", f"{stem} backward {case.name}"]
    return [f"{stem} {case.name}"]


def run_case(path: str, case: Case, inputs: Inputs, device: str) -> Iterator[Phase]:
    """Each phase of a case, beside its reference. The reference gets its own copy of the inputs."""
    names = phase_names(path, case)
    seed()
    ours = list(inputs(device))
    theirs = [copy(value) for value in ours]
    got, want = call(case.run, ours), call(case.reference, theirs)
    yield Phase(names[0], [tensor.detach() for tensor in got], [tensor.detach() for tensor in want])
    if case.backward:
        upstream = [torch.randn_like(tensor) for tensor in got]
        want = gradients(want, theirs, upstream)
        yield Phase(names[1], gradients(got, ours, upstream), want)


def copy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().clone().requires_grad_(value.requires_grad)


def call(function: Callable[..., Any], arguments: list[Any]) -> list[Any]:
    result = function(*arguments)
    tensors = list(result) if isinstance(result, (tuple, list)) else [result]
    if not tensors or not all(isinstance(tensor, torch.Tensor) for tensor in tensors):
        raise CannotProbe("A case's run and reference must return tensors. Return what they write.")
    return tensors


def gradients(outputs: list[Any], inputs: list[Any], upstream: list[Any]) -> list[Any]:
    leaves = [value for value in inputs if isinstance(value, torch.Tensor) and value.requires_grad]
    pairs = [
        (out, grad.to(out.dtype)) for out, grad in zip(outputs, upstream, strict=True) if out.requires_grad
    ]
    if not leaves or not pairs:
        raise CannotProbe("A case with backward=True needs an input and a result that require a gradient.")
    return list(torch.autograd.grad([out for out, _ in pairs], leaves, [grad for _, grad in pairs]))
