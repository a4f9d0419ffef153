"""A tiled transpose: squares of 2048 and 8192 and an odd shape, fp32 and fp16."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from triage import Case

TILE = 64


@triton.jit
def transpose(source, target, rows, columns, SIDE: tl.constexpr):
    row = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]
    column = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[None, :]
    live = (row < rows) & (column < columns)
    tl.store(target + column * rows + row, tl.load(source + row * columns + column, mask=live), mask=live)


def run(source: Any) -> Any:
    rows, columns = source.shape
    target = source.new_empty((columns, rows))
    transpose[(triton.cdiv(rows, TILE), triton.cdiv(columns, TILE))](source, target, rows, columns, TILE)
    return target


def reference(source: Any) -> Any:
    return source.t().contiguous()


def inputs(rows: int, columns: int, dtype: Any, device: str) -> list[Any]:
    return [torch.randn(rows, columns, dtype=dtype, device=device)]


def cases() -> Iterator[Case]:
    for name, dtype in (("fp32", torch.float32), ("fp16", torch.float16)):
        for rows, columns in ((2048, 2048), (8192, 8192), (4099, 5003)):
            yield Case(
                f"{rows}x{columns} {name}",
                inputs=partial(inputs, rows, columns, dtype),
                small=partial(inputs, rows // 32, columns // 32, dtype),
                run=run,
                reference=reference,
                tolerance=0,
            )
