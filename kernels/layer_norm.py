"""Layer norm, forward and backward: 4096 rows of 1024 to 16384 and an odd width, fp32 and bf16."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from triage import Case

EPSILON = 1e-5


@triton.jit
def layer_norm_forward(x, gain, shift, y, stats, width, epsilon, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, BLOCK)
    live = column < width
    values = tl.load(x + row * width + column, mask=live, other=0.0).to(tl.float32)
    mean = tl.sum(values, 0) / width
    deviation = tl.where(live, values - mean, 0.0)
    scale = 1 / tl.sqrt(tl.sum(deviation * deviation, 0) / width + epsilon)
    tl.store(stats + 2 * row, mean)
    tl.store(stats + 2 * row + 1, scale)
    result = deviation * scale * tl.load(gain + column, mask=live, other=0.0).to(tl.float32)
    result += tl.load(shift + column, mask=live, other=0.0).to(tl.float32)
    tl.store(y + row * width + column, result.to(y.dtype.element_ty), mask=live)


@triton.jit
def layer_norm_backward(x, gain, stats, dy, dx, partials, rows, width, BLOCK: tl.constexpr):
    """Each block takes every n-th row, and leaves its share of the two parameter gradients in `partials`."""
    block = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    live = column < width
    gains = tl.load(gain + column, mask=live, other=0.0).to(tl.float32)
    gain_sum = tl.zeros((BLOCK,), tl.float32)
    shift_sum = tl.zeros((BLOCK,), tl.float32)
    for row in range(block, rows, tl.num_programs(0)):
        at = tl.cast(row, tl.int64) * width + column
        scale = tl.load(stats + 2 * row + 1)
        normal = (tl.load(x + at, mask=live, other=0.0).to(tl.float32) - tl.load(stats + 2 * row)) * scale
        upstream = tl.load(dy + at, mask=live, other=0.0).to(tl.float32)
        gain_sum += upstream * normal
        shift_sum += upstream
        pulled = upstream * gains
        correction = (tl.sum(pulled, 0) + normal * tl.sum(pulled * normal, 0)) / width
        tl.store(dx + at, ((pulled - correction) * scale).to(dx.dtype.element_ty), mask=live)
    tl.store(partials + 2 * block * width + column, gain_sum, mask=live)
    tl.store(partials + (2 * block + 1) * width + column, shift_sum, mask=live)


def _tiling(width: int) -> dict[str, int]:
    block = triton.next_power_of_2(width)
    return {"BLOCK": block, "num_warps": min(max(block // 512, 4), 16)}


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, gain: Any, shift: Any) -> Any:
        rows, width = x.shape
        y, stats = torch.empty_like(x), x.new_empty((rows, 2), dtype=torch.float32)
        layer_norm_forward[(rows,)](x, gain, shift, y, stats, width, EPSILON, **_tiling(width))
        context.save_for_backward(x, gain, stats)
        return y

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        x, gain, stats = context.saved_tensors
        rows, width = x.shape
        blocks = min(rows, 128 * max(1, 8192 // width))
        dx, partials = torch.empty_like(x), stats.new_empty((blocks, 2, width))
        layer_norm_backward[(blocks,)](
            x, gain, stats, dy.contiguous(), dx, partials, rows, width, **_tiling(width)
        )
        return dx, *partials.sum(0).to(gain.dtype)


def reference(x: Any, gain: Any, shift: Any) -> Any:
    return torch.nn.functional.layer_norm(x, gain.shape, gain, shift, EPSILON)


def inputs(rows: int, width: int, dtype: Any, device: str) -> list[Any]:
    shapes = ((rows, width), (width,), (width,))
    return [torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for shape in shapes]


def cases() -> Iterator[Case]:
    for name, dtype, tolerance in (("fp32", torch.float32, 1e-4), ("bf16", torch.bfloat16, None)):
        for width in (1024, 4096, 5003, 8192, 16384):
            yield Case(
                f"4096x{width} {name}",
                inputs=partial(inputs, 4096, width, dtype),
                small=partial(inputs, 5, width, dtype),
                run=LayerNorm.apply,
                reference=reference,
                backward=True,
                tolerance=tolerance,
            )
