"""Whether a kernel's results are those expected."""

from collections.abc import Sequence
from typing import Any

import torch

# fp32 allows for `tl.dot`, which cuts its operands to tf32 by default.
_TOLERANCE = {torch.float64: 1e-8, torch.float32: 4e-3, torch.float16: 2e-2, torch.bfloat16: 6e-2}
_FP8_TOLERANCE = 0.3


def default_tolerance(dtype: Any) -> float:
    if dtype.is_complex:
        dtype = dtype.to_real()
    return _TOLERANCE.get(dtype, _FP8_TOLERANCE) if dtype.is_floating_point else 0.0


def compare(got: Sequence[Any], want: Sequence[Any], tolerance: float | None) -> dict[str, str]:
    """The result of a check. The counts go in its detail, so that one fault keeps one signature."""
    if len(got) != len(want):
        return {"outcome": "fail", "signature": f"{len(got)} results where the reference has {len(want)}"}
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if ours.shape != theirs.shape:
            detail = f"{tuple(ours.shape)} where the reference has {tuple(theirs.shape)}"
            return {"outcome": "fail", "signature": f"result {index} has the wrong shape", "detail": detail}
        wrong = count_wrong(ours, theirs, default_tolerance(ours.dtype) if tolerance is None else tolerance)
        if wrong:
            detail = f"{wrong:,} of {ours.numel():,} elements are beyond the tolerance"
            return {
                "outcome": "fail",
                "signature": f"result {index} differs from the reference",
                "detail": detail,
            }
    if not any(tensor.numel() for tensor in got):
        return {"outcome": "untestable", "signature": "the results are empty, so nothing was compared"}
    return {"outcome": "pass"}


def count_wrong(got: Any, want: Any, tolerance: float) -> int:
    """Elements further from `want` than `tolerance` times their size plus the tensor's typical size."""
    got, want = (torch.view_as_real(t.resolve_conj()) if t.is_complex() else t for t in (got, want))
    want = want.to(got.device)
    if not got.is_floating_point() and not tolerance:
        return int((got != want).sum())
    wide = torch.float64 if got.dtype.itemsize == 8 else torch.float32
    got, want = got.to(wide), want.to(wide)
    size = want.abs().nan_to_num(0.0, 0.0)
    close = (got - want).abs() <= tolerance * (size + size.mean())
    return int((~(close | (got == want) | (got.isnan() & want.isnan()))).sum())
