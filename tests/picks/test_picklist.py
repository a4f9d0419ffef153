import pytest

from triage.errors import BadInput
from triage.picks.picklist import MAX_FILE_BYTES, from_file

URL = "https://github.com/triton-lang/triton/pull"
LISTS = [
    "4049\n4015\n",
    "4049, 4015,",
    "#4049 and #4015",
    "# Picks for 3.0.1\n\n- [x] #4049 fix for 3.8 (see #1)\n* [ ] 4015: remove 2 options\n",
    "Release 3.0 picks\n=================\n1. PR 4049\n2) PR #4015\n",
    f"Picks:\n{URL}/4049/files#diff-1\n- [the other]({URL}/4015) please\n",
    "pr,title\n4049,Use 2 dicts\n4015,Remove\n",
    "| PR | Why |\n|---|---|\n| #4049 | 128 threads |\n| #4015 | options |\n",
    "Use dict unpacking (#4049)\n\u2022 triton-lang/triton#4015\n",
    "#4049 128 threads hang\n// 4000 is out\n`4015`\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("text", LISTS)
def test_lists_read_the_same_however_they_are_saved(tmp_path, text, encoding):
    (tmp_path / "picks").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert [found.value for found in from_file(tmp_path / "picks")] == ["4049", "4015"]


def test_shas_and_ranges(tmp_path):
    (tmp_path / "picks").write_text("- E8BC45DF9 [AMD] Title (#4126)\nv3.0.0..main\n")
    found = [(item.kind, item.value) for item in from_file(tmp_path / "picks")]
    assert found == [("sha", "e8bc45df9"), ("range", "v3.0.0..main")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("4049\n40x5\n", "line 2"),
        ("40x5\n4049\n", "line 1"),
        ("4049\n\nTitle (#1) (#2)\n", "line 3.*#1 or #2"),
        ("# nothing\n", "no picks"),
        ("1\n" * MAX_FILE_BYTES, "limit"),
    ],
    ids=["typo", "first-typo", "ambiguous", "empty", "huge"],
)
def test_bad_lists_name_their_line(tmp_path, text, message):
    (tmp_path / "picks").write_text(text)
    with pytest.raises(BadInput, match=message):
        from_file(tmp_path / "picks")
