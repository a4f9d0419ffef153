"""What users stored opens in every later release. Never rewrite a stored file: add a new version."""

import json
import zipfile
from pathlib import Path

import pytest
import typer.main

from triage.builds.source.recipe import BuildTable
from triage.cli.main import build_app
from triage.commands.sweep.plan import SweepTable
from triage.config import load_settings
from triage.executors.slurm.resources import SlurmTable
from triage.picks.settings import PickSettings
from triage.review.selection import ReviewTable

V1 = Path(__file__).parent / "stored/v1"
V2 = V1.with_name("v2")


@pytest.mark.parametrize(
    ("stored", "kind", "words"),
    [
        (V1, "live", "No regression and 3 fixes"),
        (V1, "commits", "The fix is 71add52905"),
        (V1, "compare", "0.84x that of eager"),
        (V1, "explain", "1 of 1 case regressed from 3.8.0 to 3.9.0"),
        (V1, "tune", "No proposed config beats the list"),
        (V1, "verify", "183.6"),
        (V2, "commits", "The regression is b0f8332c7d"),
        (V2, "compare", "0.80x that of eager"),
        (V2, "cross", "Inconclusive from torch 2.11.0"),
        (V2, "explain", "1 of 1 case regressed from 3.9.0 to 3.8.0"),
        (V2, "llvm", "It breaks in LLVM 21.1.8"),
        (V2, "reduce", "cut from 22 to 9 lines"),
        (V2, "sweep", "1 pass, 1 fail"),
        (V2, "tune", "687.8"),
        (V2, "verify", "100.0 to 200.0"),
    ],
)
def test_run_opens(cli, tmp_path, stored, kind, words):
    with zipfile.ZipFile(stored / "runs.zip") as runs:
        runs.extractall(tmp_path)
    ran = cli("report", tmp_path / kind, "--out", "report.md")
    assert ran.code == (1 if words.startswith("Inconclusive") else 0)
    assert words in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize(
    ("stored", "summary"),
    [(V1, "3 regressions and 2 fixes from 3.0.0 to 3.9.0."), (V2, "No change from 3.1.0 to 3.3.0.")],
)
def test_bundle_and_results_open(cli, stored, summary):
    ran = cli(
        "report", stored / "bisect-bundle.zip", "--results", stored / "bisect-bundle.results.json", "--json"
    )
    assert ran.json["summary"] == summary


def test_another_runs_values_are_not_hidden_in_a_new_one(cli, tmp_path, index, script):
    with zipfile.ZipFile(V1 / "bisect-bundle.zip") as bundle:
        header = json.loads(bundle.read("run.json"))
    header["request"]["question"]["environment"]["variables"] = ["LAYOUT=blocked"]
    folder = tmp_path / "cache/runs" / header["id"]
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(header))
    probe = script("assert version == '3.0.0', 'no blocked layout'")
    ran = cli("bisect", "--script", probe, "--good", "3.0.0", "--bad", "3.1.0", "--json")
    assert ran.json["changes"][0]["signature"] == "AssertionError: no blocked layout"


def test_settings_open():
    settings = load_settings(V1 / "triage.toml")
    assert (settings.threshold, settings.cache_cap, settings.autotune) == (3, 20 << 30, "full")
    assert settings.table("build", BuildTable).flags == ("-g0",)
    assert settings.table("picks", PickSettings).branch_prefix == "backport"
    assert settings.table("sweep", SweepTable).sizes == {"gemm": {"NI": 16}}
    assert settings.table("review", ReviewTable).min_confidence == "high"
    assert settings.table("slurm", SlurmTable).build_memory == 64 << 30


@pytest.mark.parametrize("stored", [V1, V2])
def test_no_command_or_flag_is_gone(stored):
    commands = typer.main.get_command(build_app([])).commands
    for name, *flags in map(str.split, (stored / "flags.txt").read_text().splitlines()):
        offered = {flag for each in commands[name].params for flag in (*each.opts, *each.secondary_opts)}
        assert set(flags) - offered == set(), name
