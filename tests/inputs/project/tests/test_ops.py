import mylib
import torch


def test_scale():
    x = torch.randn(4096, device="cuda")
    torch.testing.assert_close(mylib.scale(x), 2 * x)


def test_transpose():
    x = torch.randn(32, 32, device="cuda")
    assert torch.equal(mylib.transpose(x), x.T)
