"""One launch of a matrix product that is autotuned over 100 configs."""

import itertools

import torch
import triton
import triton.language as tl

TILES = [(32, 64), (64, 32), (64, 64), (64, 128), (128, 64), (32, 128), (128, 32), (128, 128), (64, 256)]
CONFIGS = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, num_warps=warps, num_stages=stages)
    for (rows, columns), depth, warps, stages in itertools.product(TILES, (32, 64), (4, 8), (2, 3, 4))
]


@triton.autotune(CONFIGS[:100], key=["size"])
@triton.jit
def product(out, left, right, size, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, size, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        a = tl.load(left + rows * size + inner[None, :], (rows < size) & (inner[None, :] < size), 0.0)
        b = tl.load(right + inner[:, None] * size + columns, (inner[:, None] < size) & (columns < size), 0.0)
        total = tl.dot(a, b, total)
    tl.store(out + rows * size + columns, total.to(tl.float16), (rows < size) & (columns < size))


def grid(config):
    return triton.cdiv(4096, config["ROWS"]), triton.cdiv(4096, config["COLUMNS"])


left, right = (torch.randn(4096, 4096, device="cuda", dtype=torch.float16) for _ in range(2))
product[grid](torch.empty_like(left), left, right, 4096)
