"""What users stored opens in every later release. Never rewrite a stored file: add a new version."""

import zipfile
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored/v1"


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("live", "No regression and 3 fixes"),
        ("commits", "The fix is 71add52905"),
        ("compare", "0.84x that of eager"),
        ("explain", "1 of 1 case regressed from 3.8.0 to 3.9.0"),
        ("tune", "No proposed config beats the list"),
        ("verify", "183.6"),
    ],
)
def test_run_opens(cli, tmp_path, kind, words):
    with zipfile.ZipFile(STORED / "runs.zip") as runs:
        runs.extractall(tmp_path)
    assert cli("report", tmp_path / kind, "--out", "report.md").code == 0
    assert words in (tmp_path / "report.md").read_text()


def test_bundle_and_results_open(cli):
    ran = cli(
        "report", STORED / "bisect-bundle.zip", "--results", STORED / "bisect-bundle.results.json", "--json"
    )
    assert ran.json["summary"] == "3 regressions and 2 fixes from 3.0.0 to 3.9.0."
