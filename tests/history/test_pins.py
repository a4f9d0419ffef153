from triage.history.pins import PinChange, pin_changes, read_pins, touches_pins

OLD = {"cmake/llvm-hash.txt": "aaaa\n", "cmake/nvidia-toolchain-version.txt": b"12.4.99\n"}
NEW = {
    "cmake/llvm-info.json": '{"llvm_hash": "aaaa", "build_number": 1}',
    "cmake/nvidia-toolchain-version.json": '{"ptxas": "12.9.86", "ptxas-blackwell": "13.3", "cupti": "1"}',
}


def test_reads_each_layout():
    assert read_pins({"llvm-hash.txt": "bbbb"}.get) == {"llvm": "bbbb"}
    assert read_pins(OLD.get) == {"llvm": "aaaa", "ptxas": "12.4.99"}
    assert read_pins(NEW.get) == {"llvm": "aaaa", "ptxas": "12.9.86", "ptxas-blackwell": "13.3"}


def test_a_pin_that_moves_to_another_file_has_not_changed():
    assert pin_changes(OLD.get, NEW.get) == [
        PinChange("ptxas", "12.4.99", "12.9.86"),
        PinChange("ptxas-blackwell", None, "13.3"),
    ]


def test_a_damaged_file_holds_no_pin():
    assert (
        read_pins({"cmake/llvm-info.json": "<<<<<<<", "cmake/nvidia-toolchain-version.json": "[]"}.get) == {}
    )


def test_the_file_for_llvms_own_build_is_no_pin():
    assert touches_pins(["README.md", "cmake/llvm-info.json"])
    assert not touches_pins(["cmake/llvm-build-info.json"])
