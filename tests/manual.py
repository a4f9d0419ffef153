"""The manual's examples, for the tests that run them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)


@dataclass
class Example:
    line: str  # what follows `triage`
    folder: str
    first_line_shown: str | None

    @property
    def words(self):
        return shlex.split(self.line, comments=True)


def blocks(page, language):
    return [text for kind, text in _BLOCK.findall(PAGES[page].read_text()) if kind == language]


def examples(page):
    """Each `triage` command in the page's code blocks. A `text` block shows the output of the one before."""
    found = []
    for kind, text in _BLOCK.findall(PAGES[page].read_text()):
        if kind == "text":
            found[-1].first_line_shown = text.splitlines()[0]
        if kind not in ("sh", "console"):
            continue
        folder = "."
        for line in text.replace("\\\n", "").splitlines():
            if line.startswith("cd "):
                folder = line.removeprefix("cd ")
            if command := re.match(r"(?:\w*\$ )?(?:scripts/)?triage (.*?)(?: +#.*)?$", line):
                found.append(Example(command[1], folder, None))
    return found


def from_manual(page, part, *flags, replacing=None):
    """The words of the page's one command that holds `part`, with more flags and the test's own inputs.

    test_manual.py looks for these calls, and leaves their commands to the tests that make them.
    """
    (example,) = [each for each in examples(page) if part in each.line]
    replacing = replacing or {}
    assert set(replacing) <= set(example.words)
    name, *words = [replacing.get(word, word) for word in example.words]
    return [name, *flags, *(ROOT / word if str(word).startswith("tests/") else word for word in words)]


def shell_line(page, start):
    """The page's one line of shell that starts so."""
    (line,) = [line for line in "".join(blocks(page, "sh")).splitlines() if line.startswith(start)]
    return line
