import pytest

from triage.history.areas import is_native, rebuild_share, suspicion


@pytest.mark.parametrize(
    "path",
    [
        "docs/conf.py",
        "test/TritonGPU/combine.mlir",
        "third_party/nvidia/unittest/CMakeLists.txt",
        "python/triton/language/core.py",
        "third_party/nvidia/backend/driver.c",
    ],
)
def test_these_keep_the_native_library(path):
    assert not is_native(path)
    assert rebuild_share([path]) == 0


@pytest.mark.parametrize(
    "path", ["python/setup.py", "python/build_helpers.py", "python/src/ir.cc", "llvm-hash.txt", "unheard.of"]
)
def test_these_need_a_build(path):
    assert is_native(path)
    assert rebuild_share([path]) > 0


def test_an_interface_costs_more_than_a_source_and_a_pin_costs_all():
    paths = ["lib/A.cpp", "include/triton/Dialect/Triton/IR/TritonOps.td", "cmake/llvm-hash.txt"]
    source, interface, pin = (rebuild_share([path]) for path in paths)
    assert source < interface < pin == 1


def test_another_vendors_commit_is_unlikely_but_possible():
    amd = ["third_party/amd/lib/A.cpp"]
    assert 0 < suspicion(amd, "cuda:90") < 0.05
    assert suspicion(amd, "hip:gfx942") == suspicion(amd) == suspicion(["lib/A.cpp"], "cuda:90")
    assert 0 < suspicion(["README.md"]) < suspicion(amd, title="[NFC] Rename") < suspicion(amd)
