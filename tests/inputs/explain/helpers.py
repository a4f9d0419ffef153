import triton
import triton.language as tl

SCALE = tl.constexpr(3.0)


@triton.jit
def shift(x):
    return x + 1


@triton.jit
def scaled(x):
    return shift(x) * SCALE
