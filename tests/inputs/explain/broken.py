"""Triton 3.4 to 3.8 reject the first kernel, and 3.0 and 3.1 crash on the second."""

import torch
import triton
import triton.language as tl


@triton.jit
def mirror(data, N: tl.constexpr):
    places = data + tl.arange(0, 4)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(places, tl.flip(tl.load(places)))


@triton.jit
def running(target, steps):
    state = tl.full((2, 1), 3.0, tl.float32)
    for step in range(steps):
        tl.store(target + step + tl.arange(0, 1), tl.sum(state, 0))
        state = state + 2.0


mirror[(1,)](torch.arange(64, device="cuda", dtype=torch.int32), 16)
running[(1,)](torch.empty(32, device="cuda"), 32)
