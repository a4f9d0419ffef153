"""A checkout, a wheel and a git URL, installed as the manual says. Probes run in this Python."""

import json
import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

import triage
from tests.manual import shell_line

pytestmark = [pytest.mark.once, pytest.mark.triton]


@pytest.fixture
def install(root, tmp_path):
    """Runs a line of the manual, with another source for its `.`. Returns the new `bin` folder."""
    env = os.environ | {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "links")}
    env |= {"UV_PYTHON": sys.executable, "UV_CONSTRAINT": str(root / "requirements.txt")}
    env["PATH"] = f"{Path(sys.executable).parent}:{Path(find_uv_bin()).parent}:{env['PATH']}"

    def run(line, source=".", **variables):
        line = line.replace(" .", f" {shlex.quote(str(source))}").replace("~", str(tmp_path / "tools"))
        subprocess.run(["bash", "-c", line], cwd=root, env=env | variables, check=True)
        (folder,) = tmp_path.glob("tools/*/bin")
        return folder

    return run


def check_main_job(bin_folder, folder):
    def run(program, *arguments):
        return subprocess.run([bin_folder / program, *arguments], cwd=folder, capture_output=True, text=True)

    assert str(bin_folder.parent) in run("python", "-c", "import triage; print(triage.__file__)").stdout
    scan = ["bisect", "--kernel", "transpose", "--good", "3.7.1", "--bad", "3.8.0", "--probe", "codegen"]
    without_torch = run("triage", *scan)
    assert without_torch.returncode == 2 and "--python" in without_torch.stderr

    ran = run("triage", *scan, "--python", sys.executable, "--target", "cuda:90", "--json", "--out", "r.md")
    assert ran.returncode == 0, ran.stderr
    assert [each["outcome"] for each in json.loads(ran.stdout)["revisions"]] == ["pass", "pass"]
    assert "transpose" in (folder / "r.md").read_text()
    # Help imports every command, and so finds a dependency that is not declared.
    assert "cherry-pick-plan" in run("triage", "--help").stdout
    modules = "git, github, matplotlib, pygit2, unearth, triage.builds.source.step, triage.reports.page"
    lazy = run("python", "-c", f"import {modules}")
    assert lazy.returncode == 0, lazy.stderr


def test_a_wheel_runs_the_main_job(root, install, releases, tmp_path):
    # Through the source distribution, as a release is made.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, root], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as packed:
        names = set(packed.namelist())
    data = [*root.glob("templates/**/*.j2"), *root.glob("kernels/*.py")]
    assert names >= {f"triage/_data/{path.relative_to(root)}" for path in data}
    assert names >= {str(path.relative_to(root)) for path in root.glob("triage/**/*.py")}
    check_main_job(install(shell_line("reference.md", "python3 scripts/install"), wheel), tmp_path)


def test_a_git_url_runs_the_main_job(root, install, releases, tmp_path):
    if not (root / ".git").exists():
        pytest.skip("This is not a git checkout.")
    check_main_job(install(shell_line("reference.md", "uv tool"), f"git+{root.as_uri()}"), tmp_path)


def test_the_readmes_install_command(install, tmp_path):
    (excluded := tmp_path / "excluded.txt").write_text("torch\ntriton\n")  # they are gigabytes
    folder = install(shell_line("README.md", "uv tool"), UV_EXCLUDE=str(excluded))
    printed = subprocess.check_output([folder / "triage", "--version"], cwd=tmp_path, text=True)
    assert printed == f"triage {triage.__version__}\n"
