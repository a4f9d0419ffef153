import pytest

from triage.builds.source.logs import first_error

ENDING = """ninja: build stopped: subcommand failed.
Traceback (most recent call last):
subprocess.CalledProcessError: Command '['cmake', '--build', '.']' returned non-zero exit status 1.
Backend subprocess exited when trying to invoke build_wheel
"""


@pytest.mark.parametrize(
    ("log", "line", "cause"),
    [
        (
            "[3/9] c++ -Werror -c error.cpp\n/w/lib/A.cpp:3:1: warning: x\n"
            "\x1b[1m/w/lib/A.cpp:7:2: \x1b[31merror: no member named 'f'\n/w/lib/A.cpp:9:2: error: later\n",
            "lib/A.cpp:7:2: error: no member named 'f'",
            "code",
        ),
        (
            "CMake Error at CMakeLists.txt:63 (find_package):\n  Could not find MLIR\n  with any of\n",
            "CMake Error at CMakeLists.txt:63 (find_package): Could not find MLIR",
            "unknown",
        ),
        ("ld.lld: error: undefined symbol: f()\n", "ld.lld: error: undefined symbol: f()", "link"),
        ("ModuleNotFoundError: No module named 'x'\n", "ModuleNotFoundError: No module named 'x'", "unknown"),
        ("error: <urlopen error timed out>\n", "error: <urlopen error timed out>", "machine"),
        (
            "c++: fatal error: Killed signal terminated program cc1plus\n",
            "c++: fatal error: Killed signal terminated program cc1plus",
            "machine",
        ),
        (
            "A.cpp:9:1: fatal error: error writing to a.s: No space left on device\n",
            "A.cpp:9:1: fatal error: error writing to a.s: No space left on device",
            "disk",
        ),
    ],
)
def test_finds_the_cause_and_not_the_last_line(log, line, cause):
    error = first_error((log + ENDING).splitlines(), "/w")
    assert (error.line, error.cause) == (line, cause)


def test_an_exit_with_a_message_gives_that_message():
    log = ["running bdist_wheel", "this commit is unsupported", ENDING.splitlines()[-1]]
    assert first_error(log).line == "this commit is unsupported"


@pytest.mark.parametrize(
    "log",
    [
        "curl: (18) transfer closed with 1024 bytes remaining to read",
        "curl: (22) The requested URL returned error: 502",
        "curl: (28) Operation too slow",
        "curl: (92) HTTP/2 stream 0 was not closed cleanly: INTERNAL_ERROR (err 2)",
        "tarfile.ReadError: unexpected end of data",
        "fatal: unable to access 'googletest.git/': The requested URL returned error: 502",
        "collect2: fatal error: ld terminated with signal 9 [Killed]",
        "lib/A.cpp:1:10: fatal error: 'mlir/Dialect/Arith/IR/Arith.h' file not found",
        "include/triton/Dialect/Ops.h:9:10: fatal error: 'triton/Dialect/Ops.h.inc' file not found",
        "python/src/ir.cc:1:10: fatal error: Python.h: No such file or directory",
        "/home/.triton/llvm/include/mlir/IR/Value.h:9:1: error: unterminated comment",
        "error: something that nobody has seen before",
    ],
)
def test_only_the_sources_own_failures_count_as_lasting(log):
    error = first_error([log, *ENDING.splitlines()], "/w")
    assert (error.line, error.is_the_sources) == (log, False)


def test_a_header_or_a_source_that_the_commit_lacks_is_its_own_failure():
    for log in ("lib/A.cpp:1:10: fatal error: 'triton/B.h' file not found", "  Cannot find source file:"):
        assert first_error([log]).is_the_sources
