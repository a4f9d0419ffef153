"""The HTML page, as a browser shows it."""

import pytest

from tests.browser import open_browser
from triage.model.kernels import Launch
from triage.model.studies import SourceLines, StageDiff, Study
from triage.reports import text
from triage.reports.listings import case_view
from triage.reports.page import html_page
from triage.reports.plots import HeatMap, Tile, draw

pytestmark = pytest.mark.once

FOREIGN = '<img src=x onerror="window.ran=1"></script><script>window.ran=1</script> [a](http://localhost:9)'
GOOD = """
#loc1 = loc("/src/k.py":2:4)
%0 = tt.load %p : tensor<4xf32> loc(#loc1)
%1 = arith.addf %0, %0 : tensor<4xf32> loc("/src/k.py":3:4)
"""
BAD = GOOD + f'%2 = ttg.convert_layout %1 {{note = "{FOREIGN}"}} loc(#loc1)\n'


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    rows = [("softmax", "1,200.5"), ("Softplus", "90.0"), (text.markdown(FOREIGN), "not timed")]
    markdown = f"# Of {text.code(FOREIGN)}\n\n![Times](r.png) ![far](http://localhost:9/a.png)\n\n"
    markdown += "| Case | µs |\n|---|--:|\n" + "".join(f"| {case} | {time} |\n" for case, time in rows)
    markdown += "\n<details><summary>Quiet</summary>\n\n| Case |\n|---|\n| softsign |\n\n</details>\n\n"
    markdown += f"| Name | Seen |\n|---|---|\n| `{'triton_red_fused_' * 20}` | 2x |\n\n"
    markdown += f"{text.fenced('</details>' + FOREIGN, 'python')}\n\n{FOREIGN.partition(' [')[0]}\n"
    launch = Launch.__new__(Launch)
    source = SourceLines(file="/src/k.py", first=2, lines=["x = tl.load(p)", f"y = x + x  # {FOREIGN}"])
    study = Study.model_construct(
        case=FOREIGN, good=launch, bad=launch, source=[source], stage_diff=StageDiff(stage="ttgir")
    )
    view = case_view(
        study, {"old": {"ttir": GOOD, "ttgir": GOOD}, FOREIGN: {"ttir": GOOD, "ttgir": BAD}}, "c"
    )
    picture = draw(HeatMap(["a", "b"], [("$x^$", [Tile("1"), Tile("fail", mark="failed")])], ""))
    (folder / "r.html").write_text(html_page(markdown, None, picture, [view]))
    with open_browser(folder / "profile") as browser:
        browser.open(folder / "r.html")
        yield browser


def test_it_loads_nothing_and_foreign_text_stays_text(page):
    requests = [each["request"]["url"].partition(":")[0] for each in page.seen("Network.requestWillBeSent")]
    assert set(requests) <= {"file", "data"} and requests.count("file") == 1
    assert page.seen("Runtime.exceptionThrown") == page.seen("Log.entryAdded") == []
    assert page.value("[window.ran, document.scripts.length, document.images.length]") == [None, 1, 1]
    assert page.value("document.images[0].naturalWidth") > 100
    for selector in ("h1", "td", "main pre", "h3", "h4", ".source .line", ".stage .line"):
        assert any(FOREIGN in shown for shown in page.texts(selector)), selector


def test_a_long_name_pushes_no_column_out_of_sight(page):
    assert page.value("[...document.querySelectorAll('table')].every(t => t.scrollWidth <= t.clientWidth)")


def test_a_table_sorts_by_value_and_is_filtered(page):
    page.click("th:nth-child(2)")
    assert page.texts("td:nth-child(2)")[:3] == ["not timed", "90.0", "1,200.5"]
    page.click("th:nth-child(2)")
    assert page.texts("td:nth-child(2)")[:3] == ["1,200.5", "90.0", "not timed"]
    page.value("document.querySelector('input').focus()")
    page.send("Input.insertText", text="SOFT")
    assert page.texts("td:first-child") == ["softmax", "Softplus", "softsign"]


def test_the_first_differing_stage_is_open_and_follows_a_source_line(page):
    assert page.texts("[aria-pressed=true]") == ["TTGIR (first to differ)"]
    assert page.texts(".source i") == ["1 -> 2", ""]
    assert ["convert_layout" in line for line in page.texts(".marked")] == [True]
    page.click(".source .line")
    operations = [line.split()[2] for line in page.texts(".stage .chosen")]
    assert operations == ["tt.load", "tt.load", "ttg.convert_layout"]
    page.click(".tabs button")
    assert len(page.texts(".stage .chosen")) == 2
