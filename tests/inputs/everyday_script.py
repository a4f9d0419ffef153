"""Makes its tensors in every usual way, and launches through autograd, an autotuner and a custom operator."""

import numpy as np
import torch
import triton
import triton.language as tl


@triton.jit
def scale(source, target, factor, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at, mask=at < count) * factor, mask=at < count)


@triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 512}, num_warps=8)], key=["count"])
@triton.heuristics({"EVEN": lambda given: given["count"] % given["BLOCK"] == 0})
@triton.jit
def gather_add(table, index, total, count, stride, unused, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    picked = tl.load(table + tl.load(index + at, mask=at < count, other=0) * stride)
    tl.store(total + at, tl.load(total + at, mask=at < count) + picked, mask=at < count)


def scaled(x, factor):
    assert x.is_cuda and x.device.type == "cuda"
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    with torch.cuda.device(x.device):
        scale[(triton.cdiv(x.numel(), 256),)](x, y, factor, x.numel(), BLOCK=256)
    return y


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return scaled(x, 2.0)

    @staticmethod
    def backward(context, dy):
        return scaled(dy.contiguous().half(), 2.0).float()


@torch.library.custom_op("everyday::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return scaled(x, 3.0)


assert torch.cuda.is_available()
scaled(torch.randn(101, device="cuda"), 1.5)
scaled(torch.randn(102).cuda(), 1.5)
scaled(torch.ones(103).to("cuda:0", torch.float16), 1.5)
scaled(torch.from_numpy(np.arange(104, dtype=np.float32)).to(torch.device("cuda")), 1.5)
scaled(torch.tensor([1.0, 2.0, 3.0], device="cuda"), 1.5)
scaled(torch.nn.Linear(8, 105).cuda()(torch.rand(1, 8, device=0)), 1.5)
scaled(torch.randn(106, device="cuda", generator=torch.Generator(device="cuda").manual_seed(1)), 1.5)
with torch.device("cuda"):
    scaled(torch.zeros(107), 1.5)
triple(torch.randn(108, device="cuda"))
Double.apply(torch.randn(109, device="cuda", requires_grad=True)).sum().backward()

table, index = torch.randn(5000, device="cuda"), torch.randint(0, 5000, (4096,), device="cuda")
table[[1, 2]] = 7.0
total = torch.zeros(4096, device="cuda")
for _ in range(3):
    assert 0 < index.max().item() < 5000 and table[1] == 7  # inputs may be read, also after a launch
    gather_add[lambda config: (triton.cdiv(4096, config["BLOCK"]),)](table, index, total, 4096, 1, None)

torch.set_default_device("cuda")
x = torch.rand(110)
y = scaled(x[x >= 0], 1.5)
torch.cuda.synchronize()
print(y, triton.testing.do_bench(lambda: scaled(x, 1.5)))
assert torch.allclose(y, x * 1.5)
torch.testing.assert_close(y.cpu(), x.cpu() * 1.5)
