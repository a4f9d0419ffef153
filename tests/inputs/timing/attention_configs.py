"""One launch of causal attention that is autotuned over 100 configs."""

import itertools

import torch
import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"QUERIES": queries, "KEYS": keys}, num_warps=warps, num_stages=stages)
    for queries, keys, warps, stages in itertools.product(
        (32, 64, 128), (32, 64, 128), (2, 4, 8), (1, 2, 3, 4)
    )
]


@triton.autotune(CONFIGS[:100], key=["length"])
@triton.jit
def attend(out, q, k, v, length, scale, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    rows = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]
    queries = tl.load(q + head + rows * WIDTH, rows < length, 0.0)
    largest = tl.full((QUERIES,), -1e30, tl.float32)
    weight = tl.zeros((QUERIES,), tl.float32)
    total = tl.zeros((QUERIES, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * QUERIES, KEYS):
        seen = start + tl.arange(0, KEYS)
        keys = tl.load(k + head + seen[:, None] * WIDTH, seen[:, None] < length, 0.0)
        values = tl.load(v + head + seen[:, None] * WIDTH, seen[:, None] < length, 0.0)
        scores = tl.where(seen[None, :] <= rows, tl.dot(queries, tl.trans(keys)) * scale, -1e30)
        now_largest = tl.maximum(largest, tl.max(scores, 1))
        shares = tl.exp(scores - now_largest[:, None])
        fading = tl.exp(largest - now_largest)
        weight = weight * fading + tl.sum(shares, 1)
        total = tl.dot(shares.to(tl.float16), values, total * fading[:, None])
        largest = now_largest
    tl.store(out + head + rows * WIDTH, (total / weight[:, None]).to(tl.float16), rows < length)


def grid(config):
    return triton.cdiv(4096, config["QUERIES"]), 16


q, k, v = (torch.randn(16, 4096, 128, device="cuda", dtype=torch.float16) for _ in range(3))
attend[grid](torch.empty_like(q), q, k, v, 4096, 128**-0.5, 128)
