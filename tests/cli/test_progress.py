from tests.waiting import wait_for
from triage.cli import output


def test_a_log_gets_the_latest_status_once(monkeypatch):
    printed = []
    monkeypatch.setattr(output, "LOG_SECONDS", 0.01)
    monkeypatch.setattr(output, "tell", printed.append)
    with output.progress() as progress:
        for count, status in enumerate(["Compiling: 1 done", "Compiling: 2 done"], 1):
            progress.status(status)
            wait_for(lambda count=count: len(printed) == count)
        progress.note("3.9.0: pass")
    assert printed == ["Compiling: 1 done", "Compiling: 2 done", "3.9.0: pass"]
