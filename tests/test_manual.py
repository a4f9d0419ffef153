"""Every `triage` command in the manual is run, here or by its feature's test, unless it is listed below."""

import re
import shutil
import sys

import pytest
import typer.main

from tests.commands.bisect.llvm.support import llc_script, write_program
from tests.executors.conftest import cluster  # noqa: F401
from tests.manual import PAGES, ROOT, blocks, examples
from tests.npbench import Bench
from tests.toyrepo import ToyRepo, library
from triage.cli.main import build_app

CANNOT_RUN = {
    "replay bundle.zip": "needs a GPU",
    "bisect --kernel train_step.py --good 3.5.0 --bad 3.6.0 --live": "needs a GPU",
    "cherry-pick-plan release/3.0.x 4071 4144 --open-prs": "needs GitHub",
}
# Their pages show the output for upstream's history, npbench, real LLVMs, a GPU or one machine.
SHOWN_FOR_OTHER_INPUTS = ("commits.md", "release.md", "branches.md", "suite.md", "llvm.md", "cluster.md")
SHOWN_FOR_A_GPU = "compare --kernel layer_norm"
FLAGS_OF_OTHER_PROGRAMS = {
    "--junitxml",
    "--cov",
    "--maxfail",
    "--forked",
    "--continue",
    "--extra",
    "--unpinned",
}
FLAGS_IN_GENERAL = {"--help", "--help-all", "--install-completion", "--option", "--trials"}
STORED = ROOT / "tests/stored/v1"
TEXTS = [*PAGES.values(), ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]


def taken_by_other_tests():
    sources = "".join(path.read_text() for path in ROOT.glob("tests/*/**/test_*.py"))
    return re.findall(r'from_manual\(\s*"(\S+)",\s*"(.+?)"', sources)


TAKEN = taken_by_other_tests()


def left_to_run(page):
    parts = [part for name, part in TAKEN if name == page]
    runnable = [each for each in examples(page) if each.line not in CANNOT_RUN]
    return [each for each in runnable if not any(part in each.line for part in parts)]


@pytest.fixture(scope="module")
def commands():
    return typer.main.get_command(build_app([])).commands


def test_commands_that_cannot_run_are_parsed(commands):
    listed = [each for page in PAGES for each in examples(page) if each.line in CANNOT_RUN]
    assert len(listed) == len(CANNOT_RUN)
    for name, *words in (each.words for each in listed):
        commands[name].make_context(name, words)


def test_flags_in_the_prose_exist(commands):
    options = [option for command in commands.values() for option in command.params]
    offered = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    for page in PAGES.values():
        prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
        named = set(re.findall(r"(?<=[` ])--[a-z][a-z-]*", prose))
        assert named - offered - FLAGS_OF_OTHER_PROGRAMS - FLAGS_IN_GENERAL == set(), page.name


def test_links_lead_somewhere():
    for page in (*TEXTS, *ROOT.glob("docs/reports/*.md")):
        for link in re.findall(r"\]\((?!http)(\S+?)\)", page.read_text()):
            target, _, anchor = link.partition("#")
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, link)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page.name, link)


@pytest.fixture
def checkout(tmp_path):
    """A toy `~/triton`, with the names and files that the manual's commands use."""
    repo = ToyRepo(tmp_path / "triton")
    repo.settings()
    test = "import toy\ndef test_value():\n    assert toy.value() > 0\n"
    repo.git("tag", "v3.7.1", repo.commit("Add a test", {"python/test/unit/runtime/test_value.py": test}))
    repo.git("tag", "915b396c18")
    repo.git("tag", "bc4fb5fbca", repo.commit("Handle denorms (#3816)", {"docs/a.md": "a"}))
    repo.git("tag", "v3.8.0", repo.commit("Raise the value (#4035)", library(200)))
    repo.branch("release/3.0.x")
    repo.commit("Fix the value (#4071)", library(101))
    repo.commit("Fix a segfault (#4144)", {"lib/other.c": "int other;\n"})
    repo.commit("Skip a layout (#4170)", {"lib/layout.c": "int layout;\n", "tests/test_layout.py": "a = 1\n"})
    repo.switch("release/3.0.x")
    repo.commit("Test the layout", {"tests/test_layout.py": "a = 2\n"})
    repo.switch("main")

    folder = repo.path
    shutil.copytree(ROOT / "tests/inputs", folder / "tests/inputs")
    (folder / "repro.py").write_text("import toy; assert toy.value() < 150")
    (folder / "bench.py").write_text("import toy; print('TFLOPS:', 1000 / toy.value(), toy.value())")
    (folder / "double.py").write_text(blocks("kernel-files.md", "python")[0])
    (folder / "model.py").write_text(blocks("torch-compile.md", "python")[0])
    for gpu in ("h100", "h200"):
        shutil.copy(STORED / f"compare-{gpu}.results.json", folder / f"{gpu}.results.json")
    shutil.copy(STORED / "bisect-bundle.results.json", folder / "bundle.results.json")
    suite = Bench(folder / "npbench")
    suite.add_triton("softmax", restored=())
    for name in ("jacobi_1d", "k3mm"):
        suite.add(name, triton="def kernel(STEPS, x):\n    x *= 1.5 ** (STEPS - 1)")
    return folder


@pytest.fixture
def run_page(cli, checkout):
    """Runs a page's commands in order, and returns what each gave."""
    home = checkout.parent

    def run(page, replacing=None, **variables):
        env = {"TRIAGE_CONFIG": str(home / "triage.toml"), "TRIAGE_PYTHON": sys.executable} | variables
        given = []
        for example in left_to_run(page):
            words = [(replacing or {}).get(word, word).replace("~", str(home)) for word in example.words]
            ran = cli(*words, cwd=checkout / example.folder, env=env)
            assert ran.code == 0, (example.line, ran.stdout, ran.stderr)
            is_repeatable = page not in SHOWN_FOR_OTHER_INPUTS and not example.line.startswith(
                SHOWN_FOR_A_GPU
            )
            if example.first_line_shown and is_repeatable:
                assert ran.stdout.splitlines()[0] == example.first_line_shown
            given.append(ran)
        return given

    return run


WITH_A_TEST_OF_THEIR_OWN = (
    "slowdown.md",
    "reference.md",
    "release.md",
    "llvm.md",
    "cluster.md",
    "commits.md",
)


@pytest.mark.triton
@pytest.mark.parametrize(
    "page", [page for page in PAGES if left_to_run(page) and page not in WITH_A_TEST_OF_THEIR_OWN]
)
def test_a_pages_commands_run(releases, run_page, page):
    assert run_page(page)


@pytest.mark.triton
@pytest.mark.parametrize("page", ["slowdown.md", "reference.md"])
def test_commands_on_a_saved_run(cli, run_page, page):
    """In a cache of their own, since one of them prunes it."""
    cli("report", STORED / "bisect-bundle.zip")
    assert any("3.0.0 to 3.9.0" in ran.stdout for ran in run_page(page))


@pytest.mark.triton
def test_the_searches_of_commits(run_page):
    kernel, script, metric = run_page("commits.md")
    assert "the generated code is the same" in kernel.stdout
    assert "#4035" in script.stdout and "#4035" in metric.stdout


@pytest.mark.once
def test_the_release_cycle(cli, run_page, checkout):
    search = ["--script", "repro.py", "--good", "v3.7.1", "--bad", "v3.8.0"]
    run = cli("bisect", *search, "--config", checkout.parent / "triage.toml", "--json", cwd=checkout).json[
        "run"
    ]
    given = run_page("release.md", replacing={"commits-572389f6c6-1": run})
    assert "2 are verified" in given[1].stdout
    assert "Fixes a segfault" in (checkout / "triage-decisions.toml").read_text()


@pytest.mark.triton
def test_the_llvm_that_slows_a_kernel_is_found(env, run_page, checkout):
    for major, release in ((20, "3.4.0"), (21, "3.5.0"), (22, "3.4.0")):
        llc = llc_script(env.prebuilt.get(release).folder, f"{major}.1.8")
        write_program(checkout / f"llvm-{major}/bin/llc", llc)
    (ran,) = run_page("llvm.md")
    assert ran.stdout.startswith("It breaks in LLVM 21.1.8. It recovers in LLVM 22.1.8.")


@pytest.mark.once
@pytest.mark.triton
@pytest.mark.usefixtures("cluster")
def test_the_commands_for_slurm(run_page):
    _, search = run_page("cluster.md", TRIAGE_EXECUTOR="local")  # so that their flag decides
    assert "#4035" in search.stdout
