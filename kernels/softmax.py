"""Softmax over rows: 4096 rows of 1024 to 16384 and an odd width, fp32 and fp16."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from triage import Case


@triton.jit
def softmax(x, y, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, live = tl.program_id(0).to(tl.int64) * width + column, column < width
    scores = tl.load(x + at, mask=live, other=float("-inf")).to(tl.float32)
    weights = tl.exp(scores - tl.max(scores, 0))
    tl.store(y + at, (weights * (1 / tl.sum(weights, 0))).to(y.dtype.element_ty), mask=live)


def run(x: Any) -> Any:
    y, block = torch.empty_like(x), triton.next_power_of_2(x.shape[1])
    softmax[(len(x),)](x, y, x.shape[1], BLOCK=block, num_warps=min(max(block // 512, 4), 16))
    return y


def reference(x: Any) -> Any:
    return torch.softmax(x, 1)


def inputs(rows: int, width: int, dtype: Any, device: str) -> list[Any]:
    return [torch.randn(rows, width, dtype=dtype, device=device)]


def cases() -> Iterator[Case]:
    for name, dtype, tolerance in (("fp32", torch.float32, 1e-4), ("fp16", torch.float16, None)):
        for width in (1024, 5003, 16384):
            yield Case(
                f"4096x{width} {name}",
                inputs=partial(inputs, 4096, width, dtype),
                small=partial(inputs, 3, width, dtype),
                run=run,
                reference=reference,
                tolerance=tolerance,
            )
