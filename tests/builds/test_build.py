import os
import subprocess
import sys
import zipfile

from triage.builds.build import unpack_build


def test_the_first_of_two_builds_wins_and_the_users_sitecustomize_still_runs(tmp_path):
    for name in ("inner", "outer"):
        with zipfile.ZipFile(tmp_path / "w.whl", "w") as wheel:
            wheel.writestr("triton/__init__.py", f"print({name!r})")
        unpack_build(tmp_path / "w.whl", tmp_path / name)
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("print('own')")
    path = os.pathsep.join(str(tmp_path / name) for name in ("inner", "outer", "own"))
    done = subprocess.run(
        [sys.executable, "-c", "import triton"], env={"PYTHONPATH": path}, capture_output=True
    )
    assert (done.stdout.split(), done.stderr) == ([b"own", b"inner"], b"")
