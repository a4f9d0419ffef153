"""Bucketize by binary search, autotuned: 16 million fp32 values into 10 to 16385 buckets."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from triage import Case


@triton.autotune(
    [triton.Config({"BLOCK": 1024}), triton.Config({"BLOCK": 2048}, num_warps=8)], key=["count", "edges"]
)
@triton.jit
def bucketize(values, boundaries, buckets, count, edges, STEPS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(values + at, mask=at < count, other=0.0)
    # How many boundaries lie below the value. Strides that are powers of two would share a cache bank.
    below = tl.zeros((BLOCK,), tl.int32)
    for step in tl.static_range(STEPS):
        trial = below + (edges >> (step + 1)) + 1
        boundary = tl.load(boundaries + trial - 1, mask=trial <= edges, other=float("inf"))
        below = tl.where(boundary < value, trial, below)
    tl.store(buckets + at, below, mask=at < count)


def run(values: Any, boundaries: Any) -> Any:
    buckets, count, edges = torch.empty_like(values, dtype=torch.int32), len(values), len(boundaries)
    bucketize[lambda config: (triton.cdiv(count, config["BLOCK"]),)](
        values, boundaries, buckets, count, edges, edges.bit_length()
    )
    return buckets


def reference(values: Any, boundaries: Any) -> Any:
    return torch.bucketize(values, boundaries, out_int32=True)


def inputs(count: int, edges: int, device: str) -> list[Any]:
    return [torch.randn(count, device=device), torch.randn(edges, device=device).sort().values]


def cases() -> Iterator[Case]:
    for edges in (9, 1025, 16384):
        large, small = partial(inputs, 1 << 24, edges), partial(inputs, 3000, edges)
        yield Case(f"16777216 by {edges} fp32", inputs=large, small=small, run=run, reference=reference)
