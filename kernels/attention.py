"""Attention with an online softmax, forward, fp16: causal and not, heads of 64 and 128."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from triage import Case


@triton.jit
def attention(
    q,
    k,
    v,
    out,
    length,
    scale,
    CAUSAL: tl.constexpr,
    HEAD: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
):
    head = tl.program_id(1).to(tl.int64) * length * HEAD
    query = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]
    feature = tl.arange(0, HEAD)[None, :]
    asking = tl.load(q + head + query * HEAD + feature, mask=query < length, other=0.0)
    peak = tl.full((QUERIES,), float("-inf"), tl.float32)
    mass = tl.zeros((QUERIES,), tl.float32)
    mixed = tl.zeros((QUERIES, HEAD), tl.float32)
    end = length
    if CAUSAL:
        end = tl.minimum(length, (tl.program_id(0) + 1) * QUERIES)
    for start in range(0, end, KEYS):
        key = start + tl.arange(0, KEYS)
        at, live = head + key[:, None] * HEAD + feature, key[:, None] < length
        visible = key[None, :] < length
        if CAUSAL:
            visible = visible & (key[None, :] <= query)
        scores = tl.dot(asking, tl.trans(tl.load(k + at, mask=live, other=0.0))) * scale
        scores = tl.where(visible, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))  # finite: every query sees the first key
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mass = mass * fade + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(asking.dtype), tl.load(v + at, mask=live, other=0.0), mixed * fade[:, None])
        peak = higher
    tl.store(
        out + head + query * HEAD + feature, (mixed / mass[:, None]).to(asking.dtype), mask=query < length
    )


def run(q: Any, k: Any, v: Any, causal: bool) -> Any:
    batch, heads, length, size = q.shape
    out, grid = torch.empty_like(q), (triton.cdiv(length, 128), batch * heads)
    attention[grid](
        q, k, v, out, length, size**-0.5, causal, size, QUERIES=128, KEYS=64, num_warps=8, num_stages=2
    )
    return out


def reference(q: Any, k: Any, v: Any, causal: bool) -> Any:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)


def inputs(shape: tuple[int, ...], causal: bool, device: str) -> list[Any]:
    return [*(torch.randn(shape, dtype=torch.float16, device=device) for _ in range(3)), causal]


def cases() -> Iterator[Case]:
    for size, causal in ((64, False), (64, True), (128, True)):
        yield Case(
            f"2x16x2048x{size}{' causal' if causal else ''} fp16",
            inputs=partial(inputs, (2, 16, 2048, size), causal),
            small=partial(inputs, (1, 2, 150, size), causal),
            run=run,
            reference=reference,
        )
