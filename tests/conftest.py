import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture(autouse=True)
def _own_settings(tmp_path, monkeypatch):
    """No test sees the developer's settings, token or cache."""
    for name in list(os.environ):
        if name.startswith(("TRIAGE_", "GITHUB_", "GH_")) and not name.startswith("TRIAGE_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TRIAGE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def releases(_own_settings, monkeypatch):
    """A cache that tests share, so that each real release is downloaded once."""
    folder = Path(os.environ.get("TRIAGE_TEST_CACHE") or Path(sys.prefix) / "test-cache")
    monkeypatch.setenv("TRIAGE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a process of its own."""

    def run(*arguments, cwd=tmp_path, env=None):
        done = subprocess.run(
            [Path(sys.executable).with_name("triage"), *map(str, arguments)],
            cwd=cwd,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Ran(done.returncode, done.stdout, done.stderr)

    return run
