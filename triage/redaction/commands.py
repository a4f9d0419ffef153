"""Hides values where they are given: in variables, the options of a command, and URLs."""

import contextlib
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from triage.redaction import echoes
from triage.redaction.harmless import HIDDEN, is_harmless, is_plain

_VARIABLE = re.compile(r"(\+{0,2}[A-Za-z_][\w.-]*)=(.*)", re.DOTALL)
_UPPER_CASE_VARIABLE = re.compile("[A-Z_][A-Z0-9_]*=[^=]")
_OPTION = re.compile(r"(--?[A-Za-z][\w.:-]*)(?:=(.*))?", re.DOTALL)
_JOINED_OPTION = re.compile(r"(-[A-Za-z])(?![a-z-]*$|[\w.-]*=.)(.{4,})", re.DOTALL)  # such as -pPASSWORD
_QUERY = re.compile(r"(?<=[?&;])([\w.-]+)=([^&;#\s]*)")
_SHELL_TOKEN = re.compile(
    rf"""(?P<word>(?:{HIDDEN}|'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|<>()])+)|[;&|\n()<>]""", re.DOTALL
)
_EXPANSION = re.compile(r"\$(?:\w+|\{\w+\}|$)")
# The options of well-known programs whose values say what to run.
_TOOLS = {
    "python": ("-m", "-c", "-W", "-X"),
    "pytest": ("-k", "-m", "-p", "-W", "--tb", "--dist", "--deselect", "--ignore", "--import-mode"),
    "lit": ("--filter",),
}
# Their options that take no value. What follows one is a test's path, which may exist only in the checkout.
_SWITCHES = {
    "pytest": re.compile("-[qvxsl]+|-r[A-Za-z]+|--(quiet|verbose|exitfirst|lf|ff|forked|disable-warnings)"),
    "lit": re.compile("-[qvsa]+|--(quiet|verbose|succinct)"),
}
_SHELLS = ("sh", "bash", "dash", "zsh")
_MAX_DEPTH = 4
_LAUNCHERS = (None, "env", "nice", "time", "timeout", "srun", "python", *_SHELLS)


@dataclass
class Hider:
    """Reads the words of one command, in order, and gives each as it may be shown."""

    own: bool = False  # the words are triage's flags, of which only a few take what may be secret
    learns: bool = False  # what is hidden here is from now on hidden in output too
    _depth: int = 0  # of commands inside quotes
    _program: str | None = None
    _option: str | None = None  # the word before, if this one may be its value

    def words(self, words: Iterable[str]) -> list[str]:
        return [self._word(word) for word in words]

    def typed(self, words: Sequence[str]) -> list[str]:
        """Triage's flags that name a probe. One word alone after `--` is the shell command of `--test`."""
        if len(words) == 2 and words[0] == "--":
            return ["--", self.shell(words[1])]
        self.own = True
        return self.words(words)

    def shell(self, text: str) -> str:
        """A shell's command line. A word with nothing to hide stays as it was written."""
        return _SHELL_TOKEN.sub(self._token, text)

    def variable(self, text: str) -> str:
        found = _VARIABLE.fullmatch(text)
        if found:
            return f"{found[1]}={self.value(found[1], found[2])}"
        return text if text in os.environ else self.value("", text)

    def value(self, name: str, value: str) -> str:
        shown = self.urls(value)
        if is_plain(value):
            return shown
        if is_harmless(name, value):
            return echoes.hide_in_code(shown)
        return self._hide(name, value)

    def urls(self, text: str) -> str:
        """Hides the user, the password and the query's values."""
        if "://" not in text:
            return text
        text = echoes.CREDENTIALS.sub(lambda found: self._hide_credentials(found[0]), text)
        before, mark, rest = text.partition("://")
        return before + mark + _QUERY.sub(lambda found: f"{found[1]}={self.value(found[1], found[2])}", rest)

    def _hide_credentials(self, credentials: str) -> str:
        user, _, password = credentials.partition(":")
        self._hide("", password or user)
        return self._hide("", credentials)

    def _hide(self, name: str, value: str) -> str:
        if self.learns:
            echoes.learn_secret(name, value)
        return HIDDEN

    def _token(self, found: re.Match[str]) -> str:
        token = found["word"]
        if token is None:  # another command begins, or a file's name
            self.own, self._program, self._option = False, None, None
            return found[0]
        word = token
        with contextlib.suppress(ValueError):
            (word,) = shlex.split(token)
        if "'" not in token:
            word = _EXPANSION.sub("", word)  # `$TOKEN` only names a secret
        shown = self._word(word)
        if shown == word:
            return token
        rest = shown.replace(HIDDEN, "x")  # in quotes, NAME=value would be no assignment
        return shown if shlex.quote(rest) == rest else shlex.quote(shown)

    def _word(self, word: str) -> str:
        if self.learns:
            echoes.learn_tokens(word)
        option, self._option = self._option, None
        if word == "--":
            self.own, self._program = False, None
            return word
        switches = _SWITCHES.get(self._program or "")
        if switches and switches.fullmatch(word):
            return word
        joined = None if self.own else _JOINED_OPTION.fullmatch(word)
        if joined and joined[1] in _TOOLS.get(self._program or "", ()):
            return joined[1] + self._value_of(joined[1], joined[2])
        if joined:
            return joined[1] + self.value(joined[1], joined[2])
        found = _OPTION.fullmatch(word)
        if found and found[2] is not None:
            return f"{found[1]}={self._value_of(found[1], found[2])}"
        if found:
            self._option = None if re.fullmatch(r"-[A-Za-z]\d+", word) else word  # -j8 has its value
            return word
        if option:
            return self._value_of(option, word)
        return self._operand(word)

    def _value_of(self, option: str, value: str) -> str:
        if option == "--env":
            return self.variable(value)
        if self.own:
            return self._own_value(option, value)
        if self._program in _SHELLS and re.fullmatch("-[a-z]*c", option):
            return self._nested(value)
        if option in _TOOLS.get(self._program or "", ()):
            shown = echoes.hide_in_code(self.urls(value))
        elif _UPPER_CASE_VARIABLE.match(value):  # as in `env -i NAME=value`
            return self.variable(value)
        else:
            shown = self.value(option, value)
        if self._program in _LAUNCHERS and option not in ("-W", "-X"):  # as in `python -m pytest`
            self._note_program(shown)
        return shown

    def _own_value(self, option: str, value: str) -> str:
        if option == "--test":
            return self._nested(value)
        shown = self.urls(value)
        if self.learns:
            echoes.learn_public(shown)
            if option == "--match" and _is_pattern(value):
                echoes.learn_match(value)
        return shown

    def _operand(self, word: str) -> str:
        if _VARIABLE.fullmatch(word):
            return self.variable(word)
        if self.own:
            return self._own_value("", word)
        if len(word.split()) > 1 and not os.path.lexists(word):  # as in `ssh host "COMMAND"`
            return self._nested(word)
        self._note_program(word)
        return word if is_plain(word) else echoes.hide_in_output(self.urls(word))

    def _nested(self, text: str) -> str:
        if self._depth >= _MAX_DEPTH:
            return self._hide("", text)
        return Hider(learns=self.learns, _depth=self._depth + 1).shell(text)

    def _note_program(self, word: str) -> None:
        """After `python script.py`, the options are the script's."""
        name = PurePath(word).name.rstrip("0123456789.")
        is_launched = self._program in _LAUNCHERS
        if is_launched and name == "triage":
            self.own = True
        elif name in _TOOLS or name in _SHELLS or (is_launched and name):
            self._program = name


def shown_command(words: Iterable[str]) -> str:
    """For a report's reader to repeat."""
    return shlex.join(Hider().words(words))


def shown_check(text: str) -> str:
    """A shell command, or the flags of triage that name a probe."""
    return Hider(own=text.startswith("--")).shell(text)


def learn_arguments(words: Iterable[str]) -> None:
    """The words after `triage`."""
    Hider(own=True, learns=True).words(words)


def learn_variables(given: Mapping[str, str] | None = None) -> None:
    """Those that probes and builds inherit, and those `given` to them."""
    hider = Hider(learns=True)
    for folder in (Path.cwd(), sys.prefix):
        echoes.learn_public(str(folder))
    for name, value in os.environ.items():
        hider.urls(value)
        if value.startswith("/") and is_plain(value):
            echoes.learn_public(value)
        elif not is_harmless(name, value):
            echoes.learn_secret(name, value, echoes.SHORTEST_INHERITED)
    for name, value in (given or {}).items():
        hider.value(name, value)


def _is_pattern(text: str) -> bool:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError):
        return False
    return True
