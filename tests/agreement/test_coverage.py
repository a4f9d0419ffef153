"""Finding nothing is an all-clear only for what was checked, and an ordinary clean run stays one."""

import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from tests.fake_index import wheel_bytes
from tests.gitrepo import GitRepo
from tests.toyrepo import ToyRepo, front

PYTHON = shlex.quote(sys.executable)
PYTEST = ("python", "-m", "pytest", "-q", "-p", "no:cacheprovider")
BUG = "import triton; assert triton.__version__ != '3.1.0', 'the bug'\n"
ASKS = "def usable(torch): return torch.cuda.is_available()\n"
SUITE = """
import os, pytest, triton
NEW = triton.__version__ == "3.1.0"
def test_fine(): pass
"""


@pytest.fixture(autouse=True)
def _quick_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def bisect(cli, tmp_path):
    for version in ("3.0.0", "3.1.0"):
        (tmp_path / f"{version}.whl").write_bytes(wheel_bytes(version))
    (tmp_path / "r.py").write_text(BUG)

    def run(*arguments, json=True, **more):
        flags = ["--good", "3.0.0.whl", "--bad", "3.1.0.whl", "--fail-on-findings", *["--json"] * json]
        return cli("bisect", *flags, *arguments, **more)

    return run


@pytest.fixture
def suite(tmp_path):
    return lambda text: (tmp_path / "test_s.py").write_text(SUITE + textwrap.dedent(text))


def changed(ran):
    return [(change["case"], change["kind"]) for change in ran.json["changes"]]


def unchecked(ran):
    return {each["what"]: each["reason"] for each in ran.json["unchecked"]}


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "python -c 'import triton'; export PYTHONPATH=$PWD; python3 r.py"],
        ["sh", "-c", "unset PYTHONPATH; exec python -BIWignore r.py"],
        [sys.executable, "-E", "-X", "utf8", "r.py"],
        [sys.executable, "-S", "r.py"],
        ["python", "-c", "import subprocess, sys; subprocess.check_call([sys.executable, 'r.py'], env={})"],
    ],
)
def test_the_revision_wins(bisect, command):
    ran = bisect("--", *command)
    assert (ran.code, ran.json["unchecked"]) == (3, []), ran.stdout


def test_an_isolated_python_stays_isolated_and_the_users_sitecustomize_runs(bisect, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("import sys; sys.own = True")
    (tmp_path / "i.py").write_text(
        "import os, sys, triton\nif hasattr(sys, 'own') or sys.flags.optimize: 1 / 0\n"
        "assert os.environ['PYTHONOPTIMIZE'] == '1'"
    )
    command = "PYTHONOPTIMIZE=1 python -I i.py && python -c 'import sys; sys.own'"
    ran = bisect("--", "sh", "-c", command, env={"PYTHONPATH": str(tmp_path / "own")})
    assert (ran.code, ran.json["status"], ran.json["unchecked"]) == (0, "none", [])


def test_a_colon_in_the_caches_path(bisect, tmp_path):
    assert bisect("--script", "r.py", env={"TRIAGE_CACHE_DIR": str(tmp_path / "ca:che")}).code == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "sh", "-c", f"PYTHONPATH=. {PYTHON} -c pass"], "keeps PYTHONPATH"),
        (["--", "python", "-c", "import importlib.util as u; u.find_spec('triton')"], "never imported"),
        (["--", "python", "-c", "open('missing.pt')"], "missing.pt"),
        (["--timeout", "1", "--", "sleep", "30"], "Raise --timeout"),
    ],
)
def test_a_command_that_checks_nothing(bisect, arguments, words):
    ran = bisect(*arguments)
    assert (ran.code, ran.json["status"], words in ran.json["summary"]) == (1, "inconclusive", True)
    assert ran.json["unchecked"] and "Not checked" in Path(ran.json["report"]).read_text()


@pytest.mark.parametrize("lines", [3000, 200_000])
def test_match_sees_all_of_the_output(bisect, script, lines):
    path = script(f"""
        if version == "3.1.0":
            print("log line\\n" * {lines} + "MISMATCH\\n" + "log line\\n" * {lines})
            sys.exit(1)
    """)
    assert bisect("--script", path, "--match", "^MISMATCH$").code == 3


def test_an_old_failure_hides_no_new_one(bisect, suite):
    suite("""
        def test_known(): assert 1 == 2
        def test_new(): assert not NEW, "the bug"
    """)
    ran = bisect("--", "sh", "-c", f"export PYTHONPATH=$PWD; {shlex.join(PYTEST)} | cat")
    assert (ran.code, changed(ran)) == (3, [("test_s.py::test_new", "regression")])
    assert ran.json["changes"][0]["signature"] == "AssertionError: the bug"
    assert list(unchecked(ran)) == ["test_s.py::test_known"]


def test_an_ordinary_suite_is_clean_and_says_what_it_left_out(bisect, suite):
    suite("""
        def test_known(): assert 1 == 2
        @pytest.mark.skip(reason="slow")
        def test_slow(): pass
        @pytest.mark.skipif(not NEW, reason="a new feature")
        def test_feature(): pass
        @pytest.mark.xfail
        def test_expected(): 1 / 0
        @pytest.mark.skip(reason="flaky on CUDA 12")
        def test_flaky(): pass
        @pytest.mark.parametrize("version", [triton.__version__])
        def test_named_after(version): pass
    """)
    ran = bisect("--", *PYTEST, json=False)
    assert (ran.code, "1 test failing" in ran.stdout) == (0, True), ran.stdout
    assert "test_s.py::test_slow: skipped: slow" in ran.stdout and "test_feature" not in ran.stdout


@pytest.mark.parametrize(
    ("tests", "after", "what", "words"),
    [
        ("pytestmark = pytest.mark.skip(reason='why')", "", "3.1.0.whl", "no test ran"),
        ("def test_a(): pytest.skip('needs a GPU')", "", "test_s.py::test_a", "skipped: needs a GPU"),
        ("def test_a(): NEW and pytest.skip('gone')", "", "test_s.py::test_a", "under 3.1.0.whl"),
        ("@pytest.mark.xfail\ndef test_a(): assert not NEW", "", "test_s.py::test_a", "expected to fail"),
        ("if not NEW:\n  def test_a(): pass", "", "test_s.py::test_a", "no such test under 3.1.0.whl"),
        (ASKS + "def test_a(): pytest.skip('unsupported')", "", "test_s.py::test_a", "Run it on a GPU"),
        ("", "--co", "3.1.0.whl", "only listed them"),
        ("def test_a(): 1 / 0\ndef test_b(): pass", "-x", "test_s.py::test_b", "stopped before it"),
        ("def test_a(): assert 0, 'new' if NEW else 'old'", "", "test_s.py::test_a", "not alike"),
        ("def test_a(): 1 / 0", "&& python r.py", "", "before a later step"),
    ],
)
def test_a_suite_with_a_gap(bisect, suite, tests, after, what, words):
    suite(tests)
    ran = bisect("--", "sh", "-c", f"{shlex.join(PYTEST)} {after}")
    assert (ran.code, ran.json["status"]) == (1, "inconclusive")
    assert words in (unchecked(ran)[what] if what else ran.json["summary"])


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(("after", "status"), [("", "none"), ("\tpython r.py\n", "inconclusive")])
def test_make_is_read_like_any_wrapper(bisect, suite, tmp_path, after, status):
    suite("def test_known(): 1 / 0")
    (tmp_path / "Makefile").write_text(f"RUN = {shlex.join(PYTEST)}\ntest:\n\t@$(RUN) test_s.py\n{after}")
    assert bisect("--", "make", "test").json["status"] == status


def test_a_crash_is_its_tests_and_a_flaky_test_hides_nothing(bisect, suite):
    suite("""
        def test_flaky():
            if NEW and not os.path.exists("seen"):
                open("seen", "w").close()
                assert False
        def test_crash(): NEW and os.abort()
    """)
    ran = bisect("--", *PYTEST)
    assert changed(ran) == [("test_s.py::test_crash", "regression")]
    assert "flaky" in unchecked(ran)["test_s.py::test_flaky"]


@pytest.mark.once
@pytest.mark.once
def test_commits_are_searched_test_by_test(cli, tmp_path):
    repo = ToyRepo(tmp_path / "toy")
    culprit = repo.commit("Shift", front(1))
    tests = "import toy\ndef test_known(): 1 / 0\ndef test_value(): assert toy.value() == 100\n"
    (tmp_path / "test_toy.py").write_text(tests)
    command = ("bisect", "--repo", repo.path, "--config", repo.settings(), "--json", "--bad", culprit)

    ran = cli(*command, "--good", repo.first, "--", *PYTEST)
    assert [(each["case"], each["after"]) for each in ran.json["changes"]] == [
        ("test_toy.py::test_value", culprit)
    ]
    for code in ("import toy; 1 / 0", "pass"):
        ran = cli(*command, "--good", repo.first, "--", "python", "-c", code)
        assert (ran.code, ran.json["status"]) == (1, "inconclusive")


@pytest.fixture
def verify(cli, tmp_path):
    repo = GitRepo(tmp_path / "project")
    tests = "import m\ndef test_known(): assert 1 == 2\ndef test_fine(): pass\n"
    tests += "if hasattr(m, 'add'):\n    def test_add(): assert m.add(1, 2) == 3\n"
    repo.commit("Start", {"m.py": "def add(a, b): return a + b\n", "test_m.py": tests})
    repo.branch("release")

    def run(files, *check):
        pick = repo.commit("Pick", files)
        repo.switch("release")
        flags = ("--verify", "--apply", "--json", "--fail-on-findings")
        ran = cli("cherry-pick-plan", "release", pick, *flags, *check, cwd=repo.path)
        is_delivered = bool(repo.git("branch", "--list", "cherry-pick/*"))
        return ran.code, ran.json["status"], ran.json["groups"][0]["status"], is_delivered

    return run


BREAKS = {"m.py": "def add(a, b): return a - b\n"}
RENAMED = "import m\ndef test_sum(): assert m.add(1, 2) == 3\n"
TEST = ("--test", f"cd . && {shlex.join(PYTEST)}")
ONLY_NEW = ("--test", f"{shlex.join(PYTEST)} -k test_new")
FLAKY = "test ! -e notes || test -e $TRIAGE_CACHE_DIR/seen || ! touch $TRIAGE_CACHE_DIR/seen"


@pytest.mark.parametrize(
    ("files", "check", "expected"),
    [
        (BREAKS, TEST, (3, "found", "failed", False)),
        (BREAKS, ("--", "python", "-c", "import m; assert m.add(1, 2) == 3"), (3, "found", "failed", False)),
        ({"test_n.py": "def test_n(): 1 / 0\n"}, TEST, (3, "found", "failed", False)),
        ({"test_n.py": "def test_new(): pass\n"}, ONLY_NEW, (0, "none", "verified", True)),
        ({"notes": ""}, ONLY_NEW, (1, "inconclusive", "applies", False)),
        ({"test_m.py": RENAMED}, TEST, (0, "none", "verified", True)),
        ({"m.py": ""}, TEST, (1, "inconclusive", "applies", False)),
        ({"notes": ""}, TEST, (0, "none", "verified", True)),
        ({"notes": ""}, ("--test", "pytset -q"), (1, "inconclusive", "applies", False)),
        ({"notes": ""}, ("--test", FLAKY), (1, "inconclusive", "applies", False)),
    ],
)
@pytest.mark.once
def test_verify(verify, files, check, expected):
    assert verify(files, *check) == expected


def test_review_of_a_file_that_does_not_parse(call, tmp_path):
    kernel = "import triton\n@triton.jit\ndef nothing(x):\n    pass\n"
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/a.py").write_text(kernel)
    clean = call("review", "suite", "--json")
    (tmp_path / "suite/b.py").write_text(f"{kernel}def f(:")
    ran = call("review", "suite", "--json")
    assert (clean.code, clean.json["status"], clean.json["unchecked"]) == (0, "none", [])
    assert (ran.code, ran.json["status"], list(unchecked(ran))) == (1, "inconclusive", ["b.py"])


UNITTEST = """
import unittest, triton
class Tests(unittest.TestCase):
    def test_known(self): self.fail("known")
    def test_new(self):
        with self.subTest():
            self.assertEqual(triton.__version__, "3.0.0")
@unittest.skip("needs a GPU")
class Skipped(unittest.TestCase):
    def test_a(self): pass
unittest.main()
"""


def test_unittest_is_compared_test_by_test_too(bisect, tmp_path):
    (tmp_path / "u.py").write_text(UNITTEST)
    assert changed(bisect("--script", "u.py")) == [("__main__.Tests::test_new", "regression")]
    ran = bisect("--script", "u.py", "--", "Skipped")
    assert (ran.code, "no test ran (skipped: needs a GPU)" in ran.json["summary"]) == (1, True)


@pytest.mark.parametrize("runner", [PYTEST, ("python", "-m", "unittest")])
def test_an_old_subtests_failure_hides_no_new_one(bisect, suite, runner):
    suite("""
        import unittest
        class Tests(unittest.TestCase):
            def test_sizes(self):
                for size in (1, 2, 3):
                    with self.subTest(size=size, op=object()):
                        self.assertFalse(size == 1 or (size == 3 and NEW))
    """)
    [(case, kind)] = changed(bisect("--", *runner))
    assert ("::test_sizes (size=3, op=" in case, kind) == (True, "regression")


def test_a_script_that_only_defines_tests_is_refused(bisect, suite):
    suite("def test_new(): assert not NEW")
    ran = bisect("--script", "test_s.py", json=False)
    assert (ran.code, "-- pytest test_s.py" in ran.stderr) == (2, True)


@pytest.mark.triton
def test_a_step_that_loads_the_installed_triton_is_seen(bisect):
    stray = f"PYTHONPATH=. {PYTHON} -c 'import time, triton; time.sleep(1)'"
    ran = bisect("--", "sh", "-c", f"python -c 'import triton'; {stray}")
    assert (ran.code, "loaded another Triton" in ran.json["summary"]) == (1, True)


def test_a_script_that_leaves_for_want_of_a_gpu_has_checked_nothing(bisect, script):
    ran = bisect("--script", script(ASKS))
    assert (ran.code, "give it to --kernel" in ran.json["summary"]) == (1, True)


def test_a_change_must_come_three_times(bisect, script):
    path = script("""
        with open(version, "a") as runs:
            assert version == "3.0.0" or runs.tell() == 2 or not runs.write("x")
    """)
    assert "flaky" in bisect("--script", path).json["summary"]


@pytest.mark.once
@pytest.mark.once
def test_a_pin_that_moves_and_is_overridden_was_not_tested(cli, tmp_path):
    repo = ToyRepo(tmp_path / "toy")
    bump = repo.commit("Bump", {"cmake/llvm-hash.txt": "b" * 40})
    flags = ("--repo", repo.path, "--config", repo.settings(), "--json", "--good", repo.first, "--bad", bump)
    ran = cli("bisect", *flags, "--", "python", "-c", "import toy", env={"LLVM_SYSPATH": str(tmp_path)})
    assert (ran.code, list(unchecked(ran))) == (1, ["the pins"])
