import sys

import pytest

from triage.cli.suite_options import command_line
from triage.reports.text import without_credentials


@pytest.mark.parametrize("secret", ["token", "user:password", "me@example.org:p@ss"])
def test_no_part_of_a_password_is_left(secret):
    text = f"cannot read https://{secret}@example.org/@team/x; ask a@example.org"
    assert without_credentials(text) == "cannot read https://example.org/@team/x; ask a@example.org"


def test_the_command_in_a_report_has_no_password_or_token(monkeypatch):
    words = "--index-url https://me:secret@example.org/simple --env HF_TOKEN=a --env=API_KEY=b --env A=c"
    monkeypatch.setattr(sys, "argv", ["triage", "sweep", *words.split()])
    shown = "--index-url https://example.org/simple --env HF_TOKEN=... --env=API_KEY=... --env A=c"
    assert command_line() == f"triage sweep {shown}"
