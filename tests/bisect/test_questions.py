import pytest

from triage.bisect.questions import ask
from triage.config import load_settings
from triage.probes.lab import Lab
from triage.progress import Silent


@pytest.mark.parametrize("words", [["./check"], ["sh", "check"], ["sh", "check::test_one"]])
def test_an_edited_probe_is_another_question(tmp_path, monkeypatch, words):
    """Or an interrupted run would go on, and mix the outcomes of two probes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRIAGE_CACHE_DIR", str(tmp_path / "cache"))
    probe = tmp_path / "check"
    probe.touch(0o755)
    with Lab(load_settings(), Silent()) as lab:
        first = ask(lab, words=words)
        assert ask(lab, words=words) == first
        probe.write_text("exit 1")
        assert ask(lab, words=words) != first
