"""`triage bisect` on generated repositories, through real wheel builds."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.toyrepo import BACKEND, BROKEN, MENDED, ToyRepo, front, library
from tests.waiting import is_alive, wait_for

pytestmark = pytest.mark.once
CHECK = "import toy; assert toy.value() < 150, f'value is {toy.value()}'"


@pytest.fixture
def repo(tmp_path):
    made = ToyRepo(tmp_path / "toy")
    made.settings()
    return made


def arguments(repo, good, bad, *flags, code=CHECK):
    ends = ["--good", good, "--bad", bad]
    return ["bisect", "--repo", repo.path, *ends, "--json", *flags, "--", sys.executable, "-S", "-c", code]


@pytest.fixture
def bisect(cli, repo):
    return lambda *given, **code: cli(*arguments(repo, *given, **code))


def blamed(ran):
    assert ran.json["status"] == "found", ran.stdout + ran.stderr
    return [(change["kind"], change["suspects"]) for change in ran.json["changes"]]


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()
    }


def test_finds_the_commit_and_tells_its_story_leaving_a_dirty_checkout_alone(cli, repo, bisect):
    repo.commit("Pin", {"cmake/llvm-hash.txt": "aaaa\n"})
    repo.git("tag", "v1.0.0")
    parent = repo.filler(2, "docs/notes.md")
    title = "Bump | `LLVM` <b> @someone (#77)"
    culprit = repo.commit(title, library(200) | {"cmake/llvm-hash.txt": "bbbb\n"})
    repo.filler(1, "python/toy/filler.py")
    repo.git("tag", "v1.1.0")
    repo.git("revert", "--no-edit", culprit)
    repo.git("tag", "v1.2.0")
    (repo.path / "lib/value.c").write_text("unsaved work")
    (repo.path / "untracked").write_text("")
    repo.settings(env={"LLVM_SYSPATH": "/opt/llvm"})
    before = snapshot(repo.path)

    ran = bisect("v1.0.0", "v1.1.0", "--fail-on-findings")
    assert (ran.code, blamed(ran)) == (3, [("regression", [culprit])])
    change = ran.json["changes"][0]
    assert (change["before"], change["after"], change["evidence"]) == (parent, culprit, "outcome")
    commit = change["commit"]
    assert (commit["pr"], commit["releases"]) == (77, ["1.1.0", "1.2.0"])
    assert commit["pins"] == [{"name": "llvm", "old": "aaaa", "new": "bbbb"}]
    (revert,) = commit["follow_ups"]
    assert (revert["sha"], revert["relation"], revert["releases"]) == (repo.sha(), "revert", ["1.2.0"])
    assert ran.json["builds"] == len(repo.built()) <= 4
    assert {parent, culprit} <= set(repo.built())
    assert "commits left" in ran.stderr
    assert snapshot(repo.path) == before

    report = Path(ran.json["report"]).read_text()
    assert report.count("LLVM_SYSPATH") == 1 and "from `aaaa` to `bbbb`" in report
    assert "@someone" not in report and "<b>" not in report
    assert cli("report", ran.json["run"], "--json").json["changes"] == ran.json["changes"]
    again = bisect("v1.0.0", "v1.1.0")
    assert (again.json["builds"], again.json["changes"]) == (0, ran.json["changes"])


def test_python_changes_are_built_only_to_confirm_even_beside_a_checkouts_own_triton(cli, repo):
    good = repo.commit("Package", {"python/triton/__init__.py": "TIME = 100\n"})
    slow = repo.commit("Slow", {"python/triton/__init__.py": "TIME = 120\n"})
    bad = repo.filler(1, "python/toy/filler.py")
    command = [sys.executable, "-c", "import triton; print(triton.TIME, 'ms')"]
    flags = ["--good", good, "--bad", bad, "--metric", "lower", "--json", "--config", repo.settings()]
    ran = cli("bisect", *flags, "--", *command, cwd=repo.path / "python")
    assert (blamed(ran), ran.json["changes"][0]["ratio"]) == ([("regression", [slow])], 1.2)
    assert repo.built() == [good, slow]


def test_steps_over_broken_commits_and_names_all_suspects_that_they_hide(repo, bisect):
    project = repo.read("pyproject.toml")
    hidden = [
        repo.commit("Unbuildable", BROKEN),
        repo.commit("Break", library(200) | MENDED | {"pyproject.toml": None}),
        repo.commit("Mend", {"pyproject.toml": project}),
    ]
    ran = bisect(repo.first, "main")
    assert blamed(ran) == [("regression", hidden)]
    assert (ran.json["changes"][0]["before"], ran.json["changes"][0]["commit"]) == (repo.first, None)
    skipped = next(each for each in ran.json["revisions"] if each["revision"] == hidden[0])
    assert skipped["outcome"] == "untestable" and "missing" in skipped["signature"]
    assert Path(skipped["log"]).is_file()


@pytest.mark.parametrize("native_after", [False, True])
def test_a_docs_commit_that_the_build_reads_is_found_despite_reuse(repo, bisect, native_after):
    """Reuse makes the ends seem the same, or lays the change on the next native commit."""
    good = repo.commit("Include", library('\n#include "../docs/value.md"\n') | {"docs/value.md": "100"})
    culprit = repo.commit("Only docs", {"docs/value.md": "200"})
    assert blamed(bisect(good, repo.filler(int(native_after)))) == [("regression", [culprit])]


def test_a_harmless_commit_is_not_blamed_for_a_reused_library(repo, bisect):
    """A shipped Python file also feeds the native build."""
    generate = (
        '    exec(open("python/toy/limits.py").read(), names := {})\n'
        '    open("lib/limit.h", "w").write(str(100 + names["N"]))\n'
    )
    backend = BACKEND.replace("    command =", generate + "    command =")
    files = {"tools/backend.py": backend, "python/toy/limits.py": "N = 0\n"}
    good = repo.commit("Generate", files | library('\n#include "limit.h"\n'))
    repo.commit("Both sides move by 5", {"python/toy/limits.py": "N = 5\n"} | front(-5))
    culprit = repo.commit("Break", front(-4))
    ran = bisect(good, culprit, code="import toy; assert toy.value() == 100")
    assert blamed(ran) == [("regression", [culprit])]


def test_prebuilt_wheels_from_a_folder_and_an_index_save_the_builds(cli, repo, bisect, tmp_path):
    shas = [repo.first, repo.filler(), repo.commit("Break", library(200))]
    assert blamed(bisect(shas[0], shas[2], "--builders", "3")) == [("regression", [shas[2]])]
    wheels = {
        path: (path.parent / "record.json").read_text() for path in tmp_path.glob("cache/commits/*/*.whl")
    }
    listed = "index/toy/toy-1.0+git" + shas[2][:8] + "-py3-none-any.whl"
    names = [
        f"folder/{shas[0]}/toy-1.0-py3-none-any.whl",
        f"folder/toy-1.0+{shas[1][:10]}-py3-none-any.whl",
        listed,
    ]
    for sha, name in zip(shas, names, strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        next(path for path, record in wheels.items() if sha in record).rename(tmp_path / name)
    (tmp_path / "index/toy/index.html").write_text(f'<a href="{Path(listed).name}">{Path(listed).name}</a>')
    flags = ["--wheels", "folder", "--wheels", (tmp_path / "index").as_uri(), "--distribution", "toy"]
    ran = cli(*arguments(repo, shas[0], shas[2], *flags), env={"TRIAGE_CACHE_DIR": str(tmp_path / "empty")})
    assert (blamed(ran), ran.json["builds"]) == ([("regression", [shas[2]])], 0)


def test_a_change_between_releases_goes_on_into_their_commits(cli, repo, tmp_path):
    repo.git("tag", "v3.0.0")
    culprit = repo.commit("Break", library(200))
    repo.git("branch", "release/3.1.x")
    (tmp_path / "index/toy").mkdir(parents=True)
    links = ""
    for version, value in (("3.0.0", 100), ("3.1.0", 200)):
        (tmp_path / "toy.py").write_text(f"def value(): return {value}")
        name = f"toy-{version}-py3-none-any.whl"
        subprocess.run(
            [sys.executable, "-m", "zipfile", "-c", f"index/toy/{name}", "toy.py"], cwd=tmp_path, check=True
        )
        links += f'<a href="{name}">{name}</a>'
    (tmp_path / "toy.py").unlink()
    (tmp_path / "index/toy/index.html").write_text(links)
    index = ["--index-url", (tmp_path / "index").as_uri(), "--distribution", "toy"]
    ran = cli(*arguments(repo, "3.0.0", "3.1.0", *index))
    assert blamed(ran) == [("regression", [culprit])]
    assert [each["revision"] for each in ran.json["revisions"]][:3] == ["3.0.0", "3.1.0", repo.first]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_in_mid_build_loses_only_that_build(repo, bisect, tmp_path, number):
    culprit, bad = repo.commit("Break", library(200)), repo.filler()
    repo.settings(env={"TOY_HOLD": str(tmp_path / "hold-")})
    hold = tmp_path / f"hold-{culprit}"
    hold.touch()
    command = [Path(sys.executable).with_name("triage"), *arguments(repo, repo.first, bad)]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_for(lambda: culprit in repo.built())
        process.send_signal(number)
    builder = int(repo.build_log.read_text().split()[-1])
    wait_for(lambda: not is_alive(builder))
    hold.unlink()
    ran = bisect(repo.first, bad)
    assert (blamed(ran), ran.json["builds"]) == ([("regression", [culprit])], 1)
    assert repo.built() == [repo.first, bad, culprit, culprit]
    assert repo.git("worktree", "list").count("\n") == 0
    assert not list((tmp_path / "cache/scratch").iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--good", "mian"], "Did you mean main"),
        (["--good", "main", "--bad", "HEAD"], "are one commit"),
        (["--bad", "main"], "needs both ends"),
        (["--good", "installed", "--bad", "main"], "no place among the commits"),
        (["--good", "main", "--metric-pattern", "("], "not a regular expression"),
    ],
)
def test_bad_input(cli, repo, flags, message):
    ran = cli("bisect", *flags, "--", "true", cwd=repo.path)
    assert (ran.code, repo.built()) == (2, [])
    assert message in ran.stderr


def test_a_copy_of_a_fix_that_fails_on_the_new_branch_is_a_finding(repo, bisect):
    base = repo.commit("Break", library(200))
    repo.branch("release")
    repo.switch("release")
    fix = repo.commit("Cure (#5)", front(-100))
    repo.switch("main")
    repo.commit("Worse", library(300))
    repo.git("cherry-pick", "-x", fix)
    ran = bisect("release", "main", "--fail-on-findings")
    assert (ran.code, blamed(ran)) == (3, [("fix", [fix])])
    assert base in [each["revision"] for each in ran.json["revisions"]]
