"""Chooses what `--verify` runs."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from triage.bisect.commits.records import CommitRequest
from triage.errors import BadInput
from triage.probes.lab import Lab
from triage.scan.questions import ask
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


def named_check(lab: Lab, named: Named) -> Check:
    if named.test and (named.kernel or named.script or named.words):
        raise BadInput("Name one thing to run: --test COMMAND, --kernel NAME|FILE, or --script FILE.")
    if named.test:
        question = ask(lab, words=["sh", "-c", named.test]).model_copy(update={"typed": ["--", named.test]})
        return Check(question=question, shown=named.test, in_checkout=True)
    question = ask(lab, kernel=named.kernel, script=named.script, words=named.words)
    return Check(question=question, shown=shlex.join(question.typed).removeprefix("-- "))


def bisected_check(lab: Lab, request: CommitRequest) -> Check:
    """The bisect's own question, put to the files as they are now."""
    asked, subject = request.question, request.question.subject
    if subject:
        kernel = (
            subject.name
            if Path(subject.name).suffix == "" and not Path(subject.name).exists()
            else subject.path
        )
        question = ask(lab, kernel=kernel, words=subject.arguments, probes=asked.probes, live=asked.live)
        question = question.model_copy(
            update={
                "subject": question.subject and question.subject.model_copy(update={"name": subject.name})
            }
        )
    else:
        question = ask(lab, words=asked.command, repeat=asked.repeat)
    question = question.model_copy(update={"typed": asked.typed})
    return Check(question=question, shown=shlex.join(asked.typed).removeprefix("-- "), metric=request.metric)


def default_check(lab: Lab, files: Mapping[str, str], *, has_wheel: bool) -> Check:
    """`files` are those of the branch."""
    if not has_wheel:
        raise BadInput(
            "The branch has no setup.py or pyproject.toml to build. Say what to run with --test COMMAND."
        )
    if "python/triton/runtime/jit.py" in files:
        return named_check(lab, Named(kernel=_DEFAULT_KERNEL))
    shown = "import of the wheel's packages"
    question = ask(lab, words=[lab.python.path, "-c", _IMPORT_ALL])
    return Check(question=question.model_copy(update={"typed": ["--", shown]}), shown=shown)
