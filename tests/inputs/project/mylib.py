"""A small library of kernels, one of which uses block pointers."""

import torch
import triton
import triton.language as tl


@triton.jit
def _scale(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))


@triton.jit
def _transpose(x, y, N: tl.constexpr):
    tile = tl.load(tl.make_block_ptr(x, (N, N), (N, 1), (0, 0), (N, N), (1, 0)))
    at = tl.arange(0, N)
    tl.store(y + at[:, None] + N * at[None, :], tile)


def scale(x):
    y = torch.empty_like(x)
    _scale[(len(x) // 128,)](x, y, 128)
    return y


def transpose(x):
    y = torch.empty_like(x)
    _transpose[(1,)](x, y, len(x))
    return y
