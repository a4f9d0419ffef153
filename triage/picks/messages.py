"""What a commit message says about itself and about other commits."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from triage.history.commits import Commit


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


_TRAILER = re.compile(r"cherry[- ]picked from(?: commit)?:? ([0-9a-f]{7,40})\b", re.IGNORECASE)
_SHA = re.compile(r"(?<![\w-])[0-9a-f]{7,40}(?![\w-])")
_NUMBER = re.compile(r"(?:(?<!&)#|/pull/|/issues/|\bPR ?)(\d{1,9})\b")
# A permalink's sha says where main stood that day. Logs and stack frames hold shas and numbers of their own.
_QUOTATION = re.compile(
    r"/(?:blob|tree|blame|raw|archive|compare|actions)/\S+|raw\.githubusercontent\.com/\S+"
    r"|^ *```(?s:.*?)^ *```|^ *#\d+ +0x.*|<!--(?s:.*?)-->",
    re.MULTILINE,
)
_RESOLVED = re.compile(r"^Pull Request resolved:\s+\S+/pull/(\d{1,9})\b", re.MULTILINE)
_REVERT_TITLE = re.compile(r"^\W*(?:\[[^]]*\]\s*|\w+: )*(?:revert(?:s|ed|ing)?|back out|roll ?back)\b", re.I)
_REVERTS = re.compile(r"\brevert(?:s|ed|ing)?\b(?: of)?:?(?: (?:commit|PR))?\s+(\S+)", re.IGNORECASE)
_QUOTED = re.compile(r'"(.+)"')
_CITED_BUG = re.compile(
    r"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|bug|issue):?\s+(?P<short>[\w./-]*#\d+)"
    r"|https?://\S+?/(?P<project>[\w.-]+/[\w.-]+)(?:/-)?/issues/(?P<number>\d+)|\bCVE-\d+-\d+",
    re.IGNORECASE,
)
# The two orders in which a message says where a bug came from, and Linux's trailer for it.
_BLAME = re.compile(
    r"""
    (?:\b(?:it|this|bug|regression|crash|failure|issue)(?:\s+(?:was|is))?\s+(?:came\s+with|(?:introduced|caused)\s+(?:by|in))
      |\bregress(?:ion|ed)\s+(?:by|from|in|since)|\bbroken\s+(?:by|since)|^Fixes:
    )\s+(?:(?:commit|PR)\s+)?(?P<after>\S+)
    |(?<!\S)(?P<before>\S+)\s+(?:broke|(?:introduced|caused)\s+(?:an?|the|this)\s+(?:bug|regression|crash))\b
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_FIX = _words(r"(?:bug|hot)?fix(?:e[sd]|ing|up)?|repairs?|corrects?|work ?around|follow[- ]?up|restores?")
_FAULT = _words(
    r"bugs?|crash\w*|segfaults?|regress\w+|miscompil\w+|incorrect\w*|wrong\w*|broke|broken|hangs?|deadlocks?"
    r"|race|leaks?|overflows?|out[- ]of[- ]bounds?|use[- ]after[- ]free|uninitiali[sz]ed|failures?|corrupt\w*"
)
_REGRESSION = _words(r"regress\w+|broke|broken by|no longer works?|used to work")
_HARM = _words(
    r"crash\w*|segfault\w*|sigsegv|abort\w*|assertion|miscompil\w+|incorrect\w*|wrong\w*|hangs?|deadlocks?"
    r"|races?|leaks?|(?:over|under)flows?|out[- ]of[- ]bounds?|use[- ]after[- ]free|corrupt\w*"
    r"|uninitiali[sz]ed|undefined behaviou?r|illegal memory|silent\w*|compatibility"
    r"|fail(?:s|ed) to|(?-i:[A-Z]\w+Error)"
)
_LINKS = re.compile(r"/(?:pull/|issues/|[\w.-]+#)\d")
_OF_A_PROJECT = re.compile(r"(?<![\w.-])[\w.-]+/([\w.-]+)(?:#|/(?:pull|issues)/)\d+")
_GUARD = _words(r"prevent|avoid|handle|guard|don'?t|do not|disable|ensure|missing|properly|compatibility")
_CHORE = _words(
    r"nfc|refactor\w*|clean ?ups?|renam\w+|typos?|docs?|documentation|comments?|format\w*|lint\w*|style"
    r"|unused|dead code|simplif\w+|readme|spelling"
)
_FEATURE = _words(r"add(?:s|ed)?|implement\w*|introduc\w+|support|feat|new|enable|expose")
_DECORATION = re.compile(r"\[[^]]*\]|\(#\d+\)|^\W*(?:cherry[- ]?pick|backport)\w*(?: of)?", re.IGNORECASE)


@dataclass(frozen=True)
class Mentions:
    shas: frozenset[str] = frozenset()  # whole or abbreviated
    numbers: frozenset[int] = frozenset()

    @classmethod
    def of(cls, text: str) -> "Mentions":
        return cls(frozenset(_SHA.findall(text)), frozenset(map(int, _NUMBER.findall(text))))


def pr_number(commit: Commit) -> int | None:
    resolved = _RESOLVED.search(commit.body)
    return commit.pr or (int(resolved[1]) if resolved else None)


def mentions(commit: Commit, is_ours: Callable[[str], bool] | None = None) -> Mentions:
    """The commits and PRs that it speaks of, except its own PR. `is_ours` judges a project by its name."""
    text = _QUOTATION.sub(" ", commit.message)
    if is_ours and _LINKS.search(text):
        text = _OF_A_PROJECT.sub(lambda link: link[0] if is_ours(link[1]) else " ", text)
    found = Mentions.of(text)
    return Mentions(found.shas, found.numbers - {pr_number(commit)})


def blamed(commit: Commit) -> Mentions:
    """The commits and PRs that it calls the cause of its bug."""
    words = [found["after"] or found["before"] for found in _BLAME.finditer(commit.message)]
    return Mentions.of(" ".join(words))


def picked_from(message: str) -> list[str]:
    return _TRAILER.findall(message)


def bare_title(title: str) -> str:
    """The words of a title that survive a cherry-pick by hand."""
    return " ".join(re.findall(r"\w+", _DECORATION.sub(" ", _DECORATION.sub(" ", title)).lower()))


def has_revert_title(commit: Commit) -> bool:
    return bool(_REVERT_TITLE.match(commit.title))


def is_revert(commit: Commit) -> bool:
    return has_revert_title(commit) or "This reverts commit" in commit.body


def revert_targets(commit: Commit) -> tuple[Mentions, str | None]:
    """What a revert names as its target, and the title that it quotes."""
    if not is_revert(commit):
        return Mentions(), None
    title = commit.title if has_revert_title(commit) else ""  # a squash may hold a revert of its own work
    quoted = _QUOTED.search(title)
    # Of a quoted title, only its own number is the target's: the rest is what the target spoke of.
    own = re.findall(r"\(#\d+\)$", quoted[1]) if quoted else []
    named = Mentions.of(" ".join([_QUOTED.sub("", title), *own, *_REVERTS.findall(commit.body)]))
    return Mentions(named.shas, named.numbers - {commit.pr}), quoted[1] if quoted else None


def cited_bugs(commit: Commit) -> list[str]:
    """Such as "#12", "llvm/llvm-project#34" and the names of CVEs."""
    lines = [
        line for line in commit.message.splitlines() if "#" in line or "/issues/" in line or "CVE" in line
    ]
    found = _CITED_BUG.finditer("\n".join(lines))
    named = (
        f"{bug['project']}#{bug['number']}" if bug["project"] else bug["short"] or bug[0] for bug in found
    )
    return list(dict.fromkeys(named))


@lru_cache(maxsize=1 << 12)
def fix_strength(commit: Commit) -> int:
    """2 if the title tells of a fix, 1 if it hints at one or the body tells of one, or else 0."""
    if _CHORE.search(commit.title) and not _FAULT.search(commit.title):
        return 0
    if _FIX.search(commit.title) or _FAULT.search(commit.title):
        return 2
    opening = _opening(commit)
    return int(bool(_GUARD.search(commit.title) or _FIX.search(opening) or _FAULT.search(opening)))


def guards(commit: Commit) -> bool:
    """Whether its title reads as that of a fix without the word, as "Avoid underflow" does."""
    return bool(_GUARD.search(commit.title)) and not is_chore(commit)


def tells_of_regression(commit: Commit) -> bool:
    text = re.sub(r"(?i)regression[ _-]test", "", f"{commit.title}\n{_opening(commit)}")
    return bool(_REGRESSION.search(text))


def tells_of_harm(commit: Commit) -> bool:
    """Of a crash, a hang, a leak or a wrong result."""
    return bool(_HARM.search(f"{commit.title}\n{_opening(commit)}"))


def _opening(commit: Commit) -> str:
    """A long body lists the fixes made during review."""
    return commit.body[:600]


@lru_cache(maxsize=1 << 12)
def claims_a_fix(commit: Commit) -> bool:
    """By its title, or by a bug that it cites."""
    return fix_strength(commit) == 2 or bool(cited_bugs(commit))


def is_chore(commit: Commit) -> bool:
    return bool(_CHORE.search(commit.title))


def is_feature(commit: Commit) -> bool:
    """Whether its title says so before it tells of any fix. To add a missing check is no feature."""
    title = _DECORATION.sub(" ", commit.title)
    feature, fix = _FEATURE.search(title), _FIX.search(title)
    if not feature or (fix and fix.start() < feature.start()):
        return False
    return not re.search(r"(?i)\b(?:missing|back|work ?around|guard)\b", title[feature.end() :][:25])
