"""The kernel-file API: a file defines `cases()`, which yields `Case`s."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

Inputs = Callable[[str], Sequence[Any]]


@dataclass(frozen=True)
class Case:
    """One call of a kernel, and what it should return.

    Attributes:
        name: Tells the cases of one file apart, such as "4096x1024 fp32".
        inputs: Takes a device name and returns the arguments of `run` and `reference`.
        run: Launches the Triton kernel and returns a tensor or a tuple of tensors.
        reference: Computes the same with torch.
        small: Like `inputs`, at a size that the interpreter finishes in seconds.
            Without it the case is checked only on a GPU.
        backward: Also differentiate `run` by the inputs that require a gradient.
        tolerance: The largest error allowed, as a share of the element's size plus the
            tensor's typical size. The default follows the result's dtype.
    """

    name: str
    _: KW_ONLY
    inputs: Inputs
    run: Callable[..., Any]
    reference: Callable[..., Any]
    small: Inputs | None = None
    backward: bool = False
    tolerance: float | None = None
