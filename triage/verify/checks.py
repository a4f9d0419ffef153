"""Chooses what `--verify` runs."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from triage.bisect.commits.records import CommitRequest
from triage.errors import BadInput
from triage.probes.lab import Lab
from triage.scan.questions import ask
from triage.scan.request import Question
from triage.verify.records import Check

_DEFAULT_KERNEL = "layer_norm"
_IMPORT_ALL = (
    "import importlib, os, pkgutil\n"
    "for found in pkgutil.iter_modules(os.environ['PYTHONPATH'].split(os.pathsep)[:1]):\n"
    "    importlib.import_module(found.name)"
)


@dataclass(frozen=True)
class Named:
    """The flags that name a check."""

    kernel: str | None = None
    script: Path | None = None
    words: Sequence[str] = ()
    test: str | None = None

    def __bool__(self) -> bool:
        return bool(self.kernel or self.script or self.words or self.test)


def named_check(lab: Lab, named: Named, probes: Sequence[str]) -> Check:
    if named.test and (named.kernel or named.script or named.words):
        raise BadInput("Name one thing to run: --test COMMAND, --kernel NAME|FILE, or --script FILE.")
    if named.test:
        return _command_check(lab, ["sh", "-c", named.test], probes, shown=named.test, in_checkout=True)
    question = ask(lab, kernel=named.kernel, script=named.script, words=named.words, probes=probes)
    return Check(question=question, shown=_shown(question))


def bisected_check(lab: Lab, request: CommitRequest, probes: Sequence[str]) -> Check:
    """The bisect's own question, put to the files as they are now."""
    asked, subject = request.question, request.question.subject
    if subject:
        is_built_in = not Path(subject.name).suffix and not Path(subject.name).exists()
        kernel, probes = subject.name if is_built_in else subject.path, probes or asked.probes
        question = ask(lab, kernel=kernel, words=subject.arguments, probes=probes, live=asked.live)
        assert question.subject
        as_named = question.subject.model_copy(update={"name": subject.name})  # the cases are known by it
        question = question.model_copy(update={"subject": as_named})
    else:
        question = ask(lab, words=asked.command, probes=probes, repeat=asked.repeat)
    question = question.model_copy(update={"typed": asked.typed})
    return Check(question=question, shown=_shown(question), metric=request.metric)


def default_check(lab: Lab, files: Mapping[str, str], probes: Sequence[str]) -> Check:
    """`files` are those of the branch."""
    if "python/triton/runtime/jit.py" in files:
        return named_check(lab, Named(kernel=_DEFAULT_KERNEL), probes)
    words = [lab.python.path, "-c", _IMPORT_ALL]
    return _command_check(lab, words, probes, shown="import of the wheel's packages", in_checkout=False)


def _command_check(
    lab: Lab, words: Sequence[str], probes: Sequence[str], *, shown: str, in_checkout: bool
) -> Check:
    question = ask(lab, words=words, probes=probes).model_copy(update={"typed": ["--", shown]})
    return Check(question=question, shown=shown, in_checkout=in_checkout)


def _shown(question: Question) -> str:
    flags = [f"--probe={probe}" for probe in question.probes]
    return shlex.join([*flags, *question.typed]).removeprefix("-- ")
