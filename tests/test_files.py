import subprocess
import sys


def test_a_report_to_stdout_joins_the_file_that_stdout_leads_to(tmp_path):
    write = "import pathlib, triage.files as f; f.write_atomic(pathlib.Path('/dev/stdout'), 'report ')"
    (tmp_path / "log").write_text("before ")
    with (tmp_path / "log").open("a") as log:
        subprocess.run([sys.executable, "-c", f"{write}; print('after')"], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "before report after\n"
