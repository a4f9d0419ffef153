"""Layer norm, forward and backward: 4096 rows of 1024 to 16384 and an odd width, fp32 and bf16."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from triage import Case

EPSILON = 1e-5
RESIDENT_BLOCKS = 392  # a multiple of eight, and three for each multiprocessor of an H100


@triton.jit
def layer_norm_forward(
    x,
    gain,
    shift,
    y,
    stats,
    rows,
    epsilon,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    EARLY: tl.constexpr,
):
    if BLOCK < WIDTH:
        unaligned_rows(x, gain, shift, y, stats, rows, epsilon, WIDTH, BLOCK)
    else:
        whole_rows(x, gain, shift, y, stats, rows, epsilon, WIDTH, BLOCK, ROWS, EARLY)


@triton.jit
def whole_rows(
    x,
    gain,
    shift,
    y,
    stats,
    rows,
    epsilon,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    EARLY: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, BLOCK)[None, :]
    in_width = column < WIDTH
    live = in_width if ROWS == 1 else in_width & (row < rows)
    values = tl.load(
        x + row * WIDTH + column, live, other=0.0, eviction_policy="evict_first" if BLOCK <= 4096 else ""
    )
    if EARLY:
        gains, shifts = parameters(gain, shift, column, in_width)
    mean = tl.sum(values.to(tl.float32), 1)[:, None] / WIDTH
    deviation = tl.where(in_width, values - mean, 0.0)
    scale = tl.rsqrt(tl.sum(deviation * deviation, 1)[:, None] / WIDTH + epsilon)
    if not EARLY:
        gains, shifts = parameters(gain, shift, column, in_width)
    tl.store(y + row * WIDTH + column, deviation * scale * gains + shifts, live)
    tl.store(stats + 2 * row, mean, row < rows)
    tl.store(stats + 2 * row + 1, scale, row < rows)


@triton.jit
def parameters(gain, shift, column, live):
    """Every row reads them, so they stay in the cache."""
    gains = tl.load(gain + column, live, other=0.0, eviction_policy="evict_last")
    return gains, tl.load(shift + column, live, other=0.0, eviction_policy="evict_last")


@triton.jit
def unaligned_rows(x, gain, shift, y, stats, rows, epsilon, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """A row that starts anywhere is an aligned body and tail, which move 16 bytes at a time, and its edges.

    The grid is a multiple of eight, so a block's rows are aligned alike and share one load of the parameters.
    """
    first, stride = tl.program_id(0), tl.num_programs(0)
    head = (8 - first % 8) * WIDTH % 8
    inner = (WIDTH - head) // 8 * 8
    body = tl.arange(0, 4)[:, None] * (BLOCK // 4) + tl.arange(0, BLOCK // 4)[None, :]
    tail = BLOCK + tl.arange(0, BLOCK // 4)[None, :]
    edge = tl.where(tl.arange(0, 16) < head, 0, inner) + tl.arange(0, 16)
    in_tail, in_edge = tail < inner, edge < WIDTH
    gains, shifts = tl.load(gain + head + body), tl.load(shift + head + body)
    tail_gains, tail_shifts = tl.load(gain + head + tail, in_tail), tl.load(shift + head + tail, in_tail)
    edge_gains, edge_shifts = tl.load(gain + edge, in_edge), tl.load(shift + edge, in_edge)
    ahead = tl.load(x + first.to(tl.int64) * WIDTH + edge, in_edge, other=0.0)
    for row in tl.range(first, rows, stride, num_stages=4):
        start = tl.cast(row, tl.int64) * WIDTH
        aligned = (start + head) // 8 * 8
        a = tl.load(x + aligned + body).to(tl.float32)
        b = tl.load(x + aligned + tail, in_tail, other=0.0).to(tl.float32)
        c = ahead.to(tl.float32)  # too narrow for the pipeline, so it is loaded a row ahead
        ahead = tl.load(
            x + start + stride * WIDTH + edge, edge < tl.where(row + stride < rows, WIDTH, 0), other=0.0
        )
        mean = (tl.sum(tl.sum(a, 0)[None, :] + b) + tl.sum(c)) / WIDTH
        a, b, c = a - mean, tl.where(in_tail, b - mean, 0.0), tl.where(in_edge, c - mean, 0.0)
        scale = tl.rsqrt((tl.sum(tl.sum(a * a, 0)[None, :] + b * b) + tl.sum(c * c)) / WIDTH + epsilon)
        tl.store(stats + 2 * row, mean)
        tl.store(stats + 2 * row + 1, scale)
        tl.store(y + aligned + body, a * scale * gains + shifts)
        tl.store(y + aligned + tail, b * scale * tail_gains + tail_shifts, in_tail)
        tl.store(y + start + edge, c * scale * edge_gains + edge_shifts, in_edge)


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


def _backward_tiling(width: int) -> dict[str, int]:
    block = triton.next_power_of_2(width)
    return {"BLOCK": block, "num_warps": min(max(block // 512, 4), 16)}


def _forward_tiling(rows: int, width: int) -> tuple[int, dict[str, int]]:
    block = triton.next_power_of_2(width)
    body = block // 2
    if width % 16 and body + 8 <= width <= body + body // 4:
        warps = min(max(body // 1024, 1), 16)
        return min(rows, RESIDENT_BLOCKS), {"BLOCK": body, "ROWS": 1, "num_warps": warps}
    together = min(max(4096 // block, 1), 4)
    warps = 4 if block < 4096 else min(max(block // 2048, 8), 16)
    return triton.cdiv(rows, together), {"BLOCK": block, "ROWS": together, "num_warps": warps}


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, gain: Any, shift: Any) -> Any:
        rows, width = x.shape
        y, stats = torch.empty_like(x), x.new_empty((rows, 2), dtype=torch.float32)
        blocks, tiling = _forward_tiling(rows, width)
        # Loading the parameters before the sums hides their latency. Wide 16-bit rows would lose occupancy.
        early = width <= 4096 or x.element_size() == 4
        layer_norm_forward[(blocks,)](x, gain, shift, y, stats, rows, EPSILON, width, EARLY=early, **tiling)
        context.save_for_backward(x, gain, stats)
        return y

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        x, gain, stats = context.saved_tensors
        rows, width = x.shape
        blocks = min(rows, 128 * max(1, 8192 // width))
        dx, partials = torch.empty_like(x), stats.new_empty((blocks, 2, width))
        layer_norm_backward[(blocks,)](
            x, gain, stats, dy.contiguous(), dx, partials, rows, width, **_backward_tiling(width)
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
