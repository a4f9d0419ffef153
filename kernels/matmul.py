"""An autotuned fp16 matrix product: 4096 cubed, and a shape that no tile divides."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from triage import Case

# Rows, columns and warps of a tile, the likeliest first: `--autotune N` keeps the first N.
TILES = (
    (128, 256, 8),
    (128, 128, 4),
    (256, 128, 8),
    (64, 128, 4),
    (128, 128, 8),
    (128, 64, 4),
    (64, 256, 4),
    (64, 64, 4),
)
CONFIGS = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, num_warps=warps, num_stages=stages)
    for depth, stages in ((64, 3), (64, 4), (32, 4), (128, 3))
    for rows, columns, warps in TILES
]


@triton.autotune(CONFIGS, key=["m", "n", "k"])
@triton.jit
def matmul(a, b, c, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    # Neighbouring blocks walk down bands of eight tile rows, so that they share operands in the L2 cache.
    per_band = 8 * tl.cdiv(n, COLUMNS)
    band, place = tl.program_id(0) // per_band, tl.program_id(0) % per_band
    height = tl.minimum(tl.cdiv(m, ROWS) - 8 * band, 8)
    row = (8 * band + place % height) * ROWS + tl.arange(0, ROWS)[:, None]
    column = place // height * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    inner = tl.arange(0, DEPTH)
    left, right = a + row * k + inner[None, :], b + inner[:, None] * n + column
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, DEPTH):
        live = inner < k - start
        tile = tl.load(left, mask=(row < m) & live[None, :], other=0.0)
        total = tl.dot(tile, tl.load(right, mask=live[:, None] & (column < n), other=0.0), total)
        left += DEPTH
        right += DEPTH * n
    tl.store(c + row * n + column, total.to(c.dtype.element_ty), mask=(row < m) & (column < n))


def run(a: Any, b: Any) -> Any:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty((m, n))
    matmul[lambda tile: (triton.cdiv(m, tile["ROWS"]) * triton.cdiv(n, tile["COLUMNS"]),)](a, b, c, m, n, k)
    return c


def inputs(m: int, n: int, k: int, device: str) -> list[Any]:
    return [torch.randn(shape, dtype=torch.float16, device=device) for shape in ((m, k), (k, n))]


def cases() -> Iterator[Case]:
    for large, small in (((4096, 4096, 4096), (128, 256, 128)), ((2000, 3024, 1040), (130, 272, 80))):
        name = "x".join(map(str, large))
        yield Case(
            f"{name} fp16",
            inputs=partial(inputs, *large),
            small=partial(inputs, *small),
            run=run,
            reference=torch.matmul,
        )
