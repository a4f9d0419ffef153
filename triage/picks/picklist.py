"""Reads picks from the command line and from lists, however people write them."""

import csv
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from triage.decoding import read_text
from triage.errors import BadInput

MAX_FILE_BYTES = 1 << 20
MAX_PICKS = 2000
_MAX_ROW = 100_000  # characters; Python reads no longer field of a CSV file

_URL = re.compile(
    r"(?:https?://)?[\w.:-]+/(?P<project>[\w.-]+/[\w.-]+)/"
    r"(?:pulls?/\d+/(?:commits|changes)/(?P<inner>[0-9a-f]{7,40})|pulls?/(?P<pr>\d{1,9})|commit/(?P<sha>[0-9a-f]{7,40}))"
    r"(?:[/#?.]\S*)?",
    re.IGNORECASE,
)
_PR = re.compile(r"(?:(?P<project>[\w.-]+/[\w.-]+)#|#|(?:pr|gh)[-#]?)(?P<pr>\d{1,9})", re.IGNORECASE)
_SHA = re.compile(r"[0-9a-f]{7,40}", re.IGNORECASE)
_RANGE = re.compile(r"[\w#][^\s.]*(?:\.[^\s.]+)*\.\.\.?[\w#]\S*")
_LINK = re.compile(r"\[[^]]{0,300}\]\((https?://[^)\s]{1,300}/(?:pull|commit)/[^)\s]+)\)")
_BULLET = re.compile(r"^(?:\s*(?:[-*+>|•–—·◦▪]|\d{1,3}[.)](?=\s+\S)|\[[ xX✓]?\]|pick(?=\s)))*\s*")  # noqa: RUF001
_WORD_PR = re.compile(r"\b(?:PR|pull request)s?[ :]+#?(?=\d)", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b-\u200d\ufeff]")
_PUNCTUATION = "`*_\"'()<>[]:.!"
_JOINERS = (",", ";", "/", "&", "+", "and", "then")
_SEPARATORS = (",", ";", ":", "|", "-", "\u2013", "\u2014", ">")
_NAME = re.compile(r"[^\W\d][\w./~^-]*")
_OWN_NUMBER = re.compile(r"\(#(\d{1,9})\)")
_COMMENT = re.compile(r"$|#(?!\d)|//|```|[-=*_|: ]+$")
_TRAILING_COMMENT = re.compile(r"\s(?:#(?!\d)|//).*")
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_STRUCK = re.compile(r"~~.*?(?:~~|$)|<(del|s|strike)>.*?(?:</\1>|$)|(?<!\S)~[^~]+~(?!\S)")
_TABLE_RULE = re.compile(r"\s*(?=[^|]*\|)(?=[^-]*-)[-:| ]+\s*")
_ASKING = re.compile(r"(?:cherry-?)?pick|take|backport|include|add|also|please", re.IGNORECASE)
_CITING = re.compile(
    r"see|by|from|of|in|to|for|after|before|with|needs|issue|bug|(?:fix|close|resolve|revert)(?:e?[sd])?",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"(?:rejected|dropped|skip(?:ped)?|drop|excluded?|declined|deferred|postponed"
    r"|(?:do not|don't|won't|not) (?:to )?(?:be )?(?:pick|take|backport|includ|need|want)\w*)\b(?: this)?",
    re.IGNORECASE,
)
_ORIGIN = r"(?:(?:trunk|main|upstream|source|original|landed) )+"
_COLUMNS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        _ORIGIN + r"(?:pr|pull request|commit|sha)",
        r"(?:pr|pull(?:[ _]request)?|pick)s?(?:[ _]?(?:#|no|number|id|url|link))?",
        r"(?:commit|sha|hash)s?(?:[ _](?:sha|hash|id))?",
        r"url|link",
    )
)
_ONE_EACH = "Write one pick on each line, and put remarks after '# '"
_START_WITH = "Start the line with the pick, or with '# '"


@dataclass(frozen=True)
class Reference:
    # Digits may be a PR or the start of a sha. A heading is a name if git knows it.
    kind: Literal["pr", "digits", "sha", "range", "name", "heading"]
    value: str
    place: str  # where it was written, for messages
    project: str | None = None  # "owner/name", from a URL

    def __str__(self) -> str:
        return f"#{self.value}" if self.kind == "pr" else self.value

    @property
    def is_pr(self) -> bool:
        """Seven digits or more may be the start of a sha."""
        return self.kind == "pr" or (self.kind == "digits" and len(self.value) < 7)

    def ends(self) -> list["Reference"]:
        """Of a range."""
        if "..." in self.value:
            raise BadInput(f"Write the range {self} with two dots.")
        return from_arguments(self.value.split("..", 1))


def parse_word(word: str, place: str) -> Reference | None:
    word = word.strip(_PUNCTUATION)
    if url := _URL.fullmatch(word):
        if url["pr"]:
            return Reference("pr", url["pr"], place, url["project"])
        return Reference("sha", (url["inner"] or url["sha"]).lower(), place)
    if pr := _PR.fullmatch(word):
        return Reference("pr", pr["pr"], place, pr["project"])
    if re.fullmatch("[0-9]{1,40}", word):
        return Reference("digits", word, place)
    if _SHA.fullmatch(word):
        return Reference("sha", word.lower(), place)
    return Reference("range", word, place) if _RANGE.fullmatch(word) else None


def from_arguments(arguments: Sequence[str], place: str = "") -> list[Reference]:
    """Here any name that git knows is a pick too."""
    words = [word for argument in arguments for word in re.split(r"[,\s]+", argument) if word]
    if arguments and not words and not place:  # an unset shell variable must not plan the suggestions
        raise BadInput("The pick is empty. Name one, or give none for suggestions.")
    return [parse_word(word, place) or Reference("name", word, place) for word in words]


def from_file(path: Path) -> list[Reference]:
    """Only the picks. A line that could be read in two ways is an error that names it."""
    text = _INVISIBLE.sub("", read_text(path, MAX_FILE_BYTES))
    lines = _HTML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text).split("\n")
    is_cherry = any(re.match(r"\+ [0-9a-f]{7,}\b", line) for line in lines)
    reader = _Reader()
    for number, line in enumerate(lines, 1):
        if is_cherry and re.match(r"- [0-9a-f]{7,}\b", line):
            doubt = "may be what `git cherry` found on the branch"
            raise _ambiguous(f"{path}, line {number}", line, doubt, "Remove it, or use one kind of bullet")
        reader.read(line.strip(), "".join(lines[number : number + 1]), f"{path}, line {number}")
    if all(reference.kind == "heading" for reference in reader.found):
        raise BadInput(
            f"{path} holds no picks. Write one on each line, or leave --picks-file out for suggestions."
        )
    return reader.found


class _Reader:
    def __init__(self) -> None:
        self.found: list[Reference] = []
        self._heading = ""
        self._table: _Table | None = None

    def read(self, line: str, following: str, place: str) -> None:
        if re.match(r"#+\s", line):
            self._enter(line, is_comment=True)
        if not line and self._table and self._table.separator == "|":
            self._table = None
        if _COMMENT.match(line):
            return
        table = _Table.headed_by(line, place)
        if table or _TABLE_RULE.fullmatch(following):
            self._table = table
        if table:
            return
        if _is_heading(line, following):
            self._enter(line, is_comment=False)
            return
        references = self._references(line, place)
        if references and _REFUSAL.match(self._heading):
            raise _ambiguous(place, line, f"is under {self._heading!r}", "Move it, or strike it out")
        self.found += references

    def _enter(self, heading: str, is_comment: bool) -> None:
        """A comment that names a pick is a remark on that one, and heads nothing."""
        if not (is_comment and re.search(r"\d{3}", heading)):
            self._heading = heading.strip("#*[]: ")

    def _references(self, line: str, place: str) -> list[Reference]:
        if self._table and self._table.separator in line:
            return self._table.picks(line, place)
        references = parse_line(line, place)
        if references or _STRUCK.search(line):
            return references
        words = _description(line).split()
        first = "".join(words[:1]).strip(_PUNCTUATION)
        is_name = bool(_NAME.fullmatch(first))
        if not self.found and (len(words) > 1 or first.isalpha()) and not re.match(r"#?\d", first):
            may_be_name = is_name and (len(words) == 1 or not first.isalpha())
            return [Reference("heading", first, place)] if may_be_name else []
        if is_name and (len(words) == 1 or not first.isalpha()):
            return [Reference("name", first, place)]
        raise _no_pick(place, line)


@dataclass(frozen=True)
class _Table:
    separator: str
    columns: Sequence[int]  # those that hold picks, the best first

    @classmethod
    def headed_by(cls, line: str, place: str) -> "_Table | None":
        separator = next((each for each in "|\t,;" if each in line), None)
        if separator is None:
            return None
        names = [cell.strip(_PUNCTUATION + " ") for cell in _cells(line, separator)]
        if any(parse_word(word, place) for name in names for word in name.split()):
            return None
        columns = []
        for kind in _COLUMNS:
            found = [at for at, name in enumerate(names) if kind.fullmatch(name)]
            if found[1:]:
                raise _ambiguous(place, line, "has several columns of picks", "Keep one of them")
            columns += found
        return cls(separator, columns) if columns else None

    def picks(self, line: str, place: str) -> list[Reference]:
        cells = _cells(line, self.separator)
        filled = [cells[at] for at in self.columns if at < len(cells) and cells[at]]
        if not filled:
            raise _no_pick(place, line)
        found = parse_line(filled[0], place)
        if not found and not _STRUCK.search(filled[0]):
            raise _no_pick(place, line)
        if found and any(_STRUCK.match(cell) or _REFUSAL.fullmatch(cell) for cell in cells):
            raise _ambiguous(place, line, "may be turned down", "Strike out its pick, or the remark")
        return found


def parse_line(line: str, place: str) -> list[Reference]:
    """The picks that a line starts with or, without any, the one that it ends with."""
    text = _description(line)
    if _STRUCK.match(text):
        return _after_struck(text, line, place)
    text = _STRUCK.sub(" ", text)
    if "|" in text or "\t" in text:
        found = _in_cells(text, line, place)
        if found:
            return found
    words = _words(text)
    found, rest = _leading(words, place)
    if not found:
        return _trailing(text, words, line, place)
    if rest and _REFUSAL.fullmatch(" ".join(rest).strip(_PUNCTUATION + "-, ")):
        raise _ambiguous(place, line, "may be turned down", "Strike it out, or drop the remark")
    _check_rest(found, rest, line, place)
    return found


def _description(line: str) -> str:
    """Without its bullet and its comment, and with links and "PR 12" as single words."""
    text = _TRAILING_COMMENT.sub("", _BULLET.sub("", line, count=1))
    return _WORD_PR.sub("#", _LINK.sub(r" \1 ", text)).strip()


def _words(text: str) -> list[str]:
    """A comma is a word of its own, and so is a slash between two numbers."""
    words = []
    for word in re.findall(r"[,;|]|[^\s,;|]+", text):
        if re.fullmatch(r"#?\d+(?:[/+&]#?\d+)+", word):
            words += re.split("([/+&])", word)
        else:
            words.append(word)
    return words


def _leading(words: Sequence[str], place: str) -> tuple[list[Reference], Sequence[str]]:
    """The list of picks at the start, and the words that follow it."""
    found: list[Reference] = []
    end = 0
    for at, word in enumerate(words):
        if found and word in _JOINERS:
            continue
        reference = None if found and word.startswith("(") else parse_word(word, place)
        if not reference or (word.isalpha() and words[1:]):  # "defaced" is no sha
            break
        opens_text = words[at + 1 : at + 2] and _is_text(words[at + 1], place) and word.isdigit()
        if found and opens_text:
            if found[0].kind != "digits" or len(word) < len(found[0].value):
                break  # as in "#4049 128 threads hang"
            raise _ambiguous(place, " ".join(words), f"may or may not pick {word}", _ONE_EACH)
        found.append(reference)
        end = at + 1
    lengths = [len(each.value) for each in found if each.kind in ("digits", "pr")]
    for each in found:
        if each.kind == "digits" and len(each.value) + 1 < max(lengths) < 7:
            raise _ambiguous(place, " ".join(words), f"may or may not pick {each}", _ONE_EACH)
    return found, words[end:]


def _is_text(word: str, place: str) -> bool:
    return word[0].isalpha() and word not in _JOINERS and not parse_word(word, place)


def _check_rest(found: Sequence[Reference], rest: Sequence[str], line: str, place: str) -> None:
    """A description may hold numbers, but not what reads as one more item of the list."""
    for before, word in itertools.pairwise(rest):
        other = parse_word(word, place)
        if before not in _JOINERS or not other or word.isalpha() or word.startswith("("):
            continue
        is_alike = found[0].kind == "digits" and len(other.value) >= len(found[0].value)
        if other.kind != "digits" or is_alike:
            raise _ambiguous(place, line, f"may or may not pick {other}", _ONE_EACH)
    own = _OWN_NUMBER.findall(" ".join(rest))
    if own and found[-1].kind == "digits" and len(found[-1].value) < 7 and found[-1].value not in own:
        raise _ambiguous(place, line, f"could mean {found[-1]} or #{own[-1]}", _START_WITH)


def _trailing(text: str, words: Sequence[str], line: str, place: str) -> list[Reference]:
    """As in "Fix the hang (#4049)" or "Please pick #4049". Any other number is part of a title."""
    own = list(dict.fromkeys(_OWN_NUMBER.findall(text)))
    if own[1:]:
        raise _ambiguous(place, line, f"could mean #{' or #'.join(own)}", _START_WITH)
    if _REFUSAL.match(text) and (not own or ":" in text) and re.search(r"\d{3}|#\d", text):
        raise _ambiguous(place, line, "may be turned down", _START_WITH)
    if own:
        return [Reference("pr", own[0], place)]
    for at, word in enumerate(words[1:], 1):
        reference = parse_word(word, place)
        before = words[at - 1]
        if not reference or word.isalpha() or reference.kind == "range":
            continue
        if reference.kind == "digits" and not (before.endswith((",", ";", ":")) and at == len(words) - 1):
            continue
        is_set_off = before.endswith(_SEPARATORS) or _ASKING.fullmatch(before) or "://" in word
        if not is_set_off or _CITING.fullmatch(before.strip(_PUNCTUATION)):
            raise _ambiguous(place, line, f"may only speak of {reference}", _START_WITH)
        found, rest = _leading(words[at:], place)
        _check_rest(found, rest, line, place)
        return found
    return []


def _after_struck(text: str, line: str, place: str) -> list[Reference]:
    """The remark on a struck-out pick is no pick, unless it is only a list."""
    words = list(itertools.dropwhile(_JOINERS.__contains__, _words(_STRUCK.sub(" ", text))))
    found, rest = _leading(words, place)
    if found and not rest:
        return found
    if "|" not in text and any(re.search(r"#\d|/pull/\d|^\d{3,}$", word) for word in words):
        raise _ambiguous(place, line, "is partly struck out", "Give what is picked a line of its own")
    return []


def _in_cells(text: str, line: str, place: str) -> list[Reference]:
    """A row of a table whose heading names no column of picks."""
    cells = [cell.strip() for cell in re.split(r"[|\t]", text) if cell.strip()]
    lists = []
    for cell in cells:
        found, rest = _leading(_words(cell), place)
        if found and not rest:
            lists.append(found)
    if lists[1:] and len(lists) == len(cells):
        return _leading(_words(" ".join(cells)), place)[0]
    marked = [found for found in lists if found[0].kind != "digits"] or lists
    if marked[1:]:
        raise _ambiguous(place, line, "has several columns that may be picks", "Head the right one 'PR'")
    if marked and marked[0][0].kind == "digits" and _OWN_NUMBER.search(text):
        raise _ambiguous(place, line, "has several columns that may be picks", "Head the right one 'PR'")
    return marked[0] if marked else []


def _cells(line: str, separator: str) -> list[str]:
    if separator == "|":
        return [cell.strip() for cell in re.split(r"(?<!\\)\|", line.removeprefix("|"))]
    row = next(csv.reader([line[:_MAX_ROW]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _is_heading(line: str, following: str) -> bool:
    if _leading(_words(_description(line))[:1], "")[0] or _TABLE_RULE.fullmatch(line):
        return False
    heads_table = _TABLE_RULE.fullmatch(following) and "|" in line and not re.search(r"\d", line)
    if line.endswith(":") or heads_table:
        return True
    is_marked = re.fullmatch(r"\*\*.*\*\*|\[\D[^]]*\]", line) or re.fullmatch(r"\s*[-=]{3,}\s*", following)
    return bool(is_marked) and not _OWN_NUMBER.search(line)


def _ambiguous(place: str, line: str, doubt: str, step: str) -> BadInput:
    return BadInput(f"{place}: {line.strip()[:80]!r} {doubt}. {step}.")


def _no_pick(place: str, line: str) -> BadInput:
    return BadInput(
        f"{place}: {line.strip()[:80]!r} holds no pick. Write a PR number, a URL, a sha or a"
        " range, or start the line with '# '."
    )
