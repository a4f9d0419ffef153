"""RMS norm, forward: 4096 rows of 1024 to 16384 and an odd width, fp32 and bf16."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from triage import Case

EPSILON = 1e-6


@triton.jit
def rms_norm(x, gain, y, width, epsilon, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, live = tl.program_id(0).to(tl.int64) * width + column, column < width
    values = tl.load(x + at, mask=live, other=0.0).to(tl.float32)
    scale = 1 / tl.sqrt(tl.sum(values * values, 0) / width + epsilon)
    result = values * scale * tl.load(gain + column, mask=live, other=0.0).to(tl.float32)
    tl.store(y + at, result.to(y.dtype.element_ty), mask=live)


def run(x: Any, gain: Any) -> Any:
    y, block = torch.empty_like(x), triton.next_power_of_2(x.shape[1])
    rms_norm[(len(x),)](x, gain, y, x.shape[1], EPSILON, BLOCK=block, num_warps=min(max(block // 512, 4), 16))
    return y


def reference(x: Any, gain: Any) -> Any:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(1, keepdim=True) + EPSILON) * gain).to(x.dtype)


def inputs(rows: int, width: int, dtype: Any, device: str) -> list[Any]:
    return [torch.randn(shape, dtype=dtype, device=device) for shape in ((rows, width), (width,))]


def cases() -> Iterator[Case]:
    for name, dtype, tolerance in (("fp32", torch.float32, 1e-4), ("bf16", torch.bfloat16, None)):
        for width in (1024, 5003, 16384):
            large, small = partial(inputs, 4096, width, dtype), partial(inputs, 3, width, dtype)
            yield Case(
                f"4096x{width} {name}",
                inputs=large,
                small=small,
                run=run,
                reference=reference,
                tolerance=tolerance,
            )
