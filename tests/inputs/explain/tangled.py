"""A kernel that leans on another module, a name clash, a function argument, indices and shared memory.

Triton 3.4 to 3.8 reject its flip without an axis.
"""

import helpers
import torch
import triton
import triton.language as tl
from triton.language import exp


@triton.jit
def shift(x):  # helpers has another function of this name
    return x - 2


@triton.jit
def finish(x):
    return exp(x)


@triton.autotune([triton.Config({"BLOCK": 512}), triton.Config({"BLOCK": 1024}, num_warps=8)], key=[])
@triton.heuristics({"EVEN": lambda arguments: arguments["n"] % 2 == 0})
@triton.jit(do_not_specialize=["n"])
def gather(
    source, target, places, n, LAST: tl.constexpr, KIND: tl.constexpr, EVEN: tl.constexpr, BLOCK: tl.constexpr
):
    at = tl.arange(0, BLOCK)
    x = tl.load(source + tl.load(places + at, mask=at < n, other=0))
    x = LAST(helpers.scaled(shift(x - tl.sum(x, 0))))
    tl.store(target + at, tl.flip(x).to(KIND), mask=at < n)


memory = torch.randn(4096, device="cuda")
places = torch.arange(100, 600, device="cuda")
gather[(1,)](memory[:1024], memory[2048:], places, 500, LAST=finish, KIND=tl.float16)
