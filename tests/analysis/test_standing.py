import pytest

from tests.scans import scan_of
from triage.reports.scan import how_to_pin


@pytest.mark.parametrize(
    ("cases", "pinned"),
    [
        ("ok ok ok ok", None),
        ("fail ok ok ok", None),
        ("ok ok fail fail", "3.2.0"),
        ("ok ok spills spills", "3.2.0"),
        ("ok ? ? fail", "3.1.0"),  # any between may be the first bad one
        ("ok fail fail ok", "3.4.0"),
        ("ran ran differs differs", "3.2.0"),
        ("100 300 300 102", "3.4.0"),
        ("100 300 300 240", "3.1.0"),
        ("250 100 200 200", "3.2.0"),  # the user has its speed
        ("ok ok fail fail, fail fail fail ok", None),
        ("ok ok ok fail, fail ok ok ok", "3.3.0"),
        # It is broken itself.
        ("ok ok fail fail, fail fail fail fail", None),
        ("ok ok ok fail, ? ? fail ?", "3.2.0"),
        # It was not put to the test.
        ("ok fail ok ?", "3.3.0"),
        ("ok fail ok -", "3.3.0"),
        ("ok ok ok fail, ok ok ? ok", "3.2.0"),
        ("100 300 100 ok", "3.3.0"),
        ("ran wrong ok ok", "3.1.0"),
        # Steps under the threshold add up.
        ("100 200 104 108", "3.3.0"),
    ],
)
def test_the_release_to_pin(cases, pinned):
    scan = scan_of({f"k{place}": words for place, words in enumerate(cases.split(","))})
    assert list(how_to_pin(scan).values()) == ([f"pip install triton=={pinned}"] if pinned else [])


def test_the_newest_release_is_pinned_in_any_order_and_beside_other_revisions():
    scan = scan_of({"k": "ok ok ok fail"}, ["3.10.0", "3.9.0", "installed", "3.8.0"])
    assert list(how_to_pin(scan).values()) == ["pip install triton==3.10.0"]
