"""What the plots show, before they are drawn."""

from tests.scans import scan_of
from triage.reports.heat import MAX_ROWS, MIN_ROWS, heat_map
from triage.reports.plots import Bars, _draw_bars
from triage.reports.scan import scan_report


def texts(plot):
    return {case: [tile.text for tile in tiles] for case, tiles in plot.rows}


def test_a_change_and_a_failure_are_drawn_before_any_quiet_case():
    quiet = {f"quiet {number}": "ok ok ok ok" for number in range(2 * MAX_ROWS)}
    plot = heat_map(scan_of(quiet | {"broken": "fail fail fail fail", "slow": "ok ok spills spills"}))
    assert [case for case, _ in plot.rows[:2]] == ["slow", "broken"]
    assert len(plot.rows) == MIN_ROWS and "Not drawn: 54 more cases with no change found." in plot.caption


def test_the_map_and_the_table_agree_on_the_same_code():
    scan = scan_of({"gap": "same - same same", "fixed": "fail same same ok"})
    assert texts(heat_map(scan)) == {
        "fixed": ["fail", "compiles", "=", "other code"],
        "gap": ["compiles", "not run", "compiles", "="],
    }
    table = scan_report(scan, "", None).page.variables["tables"]["code"]
    assert [[cell == "=" for cell in row.cells] for row in table] == [
        [False, False, True, False],
        [False, False, False, True],
    ]


def test_a_replay_that_only_checked_is_not_shown_as_a_timing():
    report = scan_report(scan_of({"k": "ran ran wrong ran"}), "", None)
    assert texts(report.plot) == {"k": ["compiles", "other code", "fail", "other code"]}
    assert "not timed" in report.plot.caption and not report.page.variables["tables"]["time"]


def test_a_bar_that_is_missing_is_marked_and_not_taken_for_the_fastest():
    axes = _draw_bars(Bars(["a", "b"], {"old": [1, 1000], "new": [None, 900]}, "µs"))
    assert [len(line.get_xdata()) for line in axes.lines] == [0, 1]
    assert "failed" in axes.get_title("left") and axes.get_yscale() == "log"
    assert Bars(["a"], {"old": [None]}, "µs").is_blank
