import random

from tests.gitrepo import GitRepo
from triage.history.blobs import Blobs


def _edited(chance, base, side):
    lines = list(base)
    for place in sorted(chance.sample(range(200, 225), 2), reverse=True):
        lines[place : place + chance.randrange(3)] = [f"{side} {place}\n"] * chance.randrange(1, 3)
    return lines


def test_merges_in_memory_agree_with_git(tmp_path):
    made, chance, outcomes = GitRepo(tmp_path / "project"), random.Random(0), set()
    blobs = Blobs(made.path / ".git")
    base = [f"this is line number {number}\n" for number in range(400)]
    for _ in range(30):
        versions = {"base": base, "ours": _edited(chance, base, "a"), "theirs": _edited(chance, base, "b")}
        for name, lines in versions.items():
            (made.path / name).write_text("".join(lines))
        merged = blobs.merge(*made.git("hash-object", "-w", *versions).split())
        expected = made.git("merge-file", "--stdout", "ours", "base", "theirs", check=False)
        assert blobs.text(merged).decode().strip() == ("" if "<<<<<<<" in expected else expected)
        outcomes.add(merged is None)
    assert outcomes == {True, False}
