"""Chooses what `--verify` runs."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from triage.commands.verify.records import Check
from triage.errors import BadInput
from triage.measure.environment import Environment
from triage.measure.spec import make_spec
from triage.model.commits import CommitRequest
from triage.model.spec import ProbeSpec

_DEFAULT_KERNEL = "layer_norm"
_IMPORT_ALL = (  # the build follows the startup folder
    "import importlib, os, pkgutil\n"
    "for found in pkgutil.iter_modules(os.environ['PYTHONPATH'].split(os.pathsep)[1:2]):\n"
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


def named_check(env: Environment, named: Named, probes: Sequence[str]) -> Check:
    if named.test and (named.kernel or named.script or named.words):
        raise BadInput("Name one thing to run: --test COMMAND, --kernel NAME|FILE, or --script FILE.")
    if named.test:
        return _command_check(env, ["sh", "-c", named.test], probes, shown=named.test, in_checkout=True)
    spec = make_spec(env, kernel=named.kernel, script=named.script, words=named.words, probes=probes)
    return Check(spec=spec, shown=_shown(spec))


def bisected_check(env: Environment, request: CommitRequest, probes: Sequence[str]) -> Check:
    """The bisect's own probe spec, put to the files as they are now."""
    asked, subject = request.spec, request.spec.subject
    if subject:
        is_built_in = not Path(subject.name).suffix and not Path(subject.name).exists()
        kernel, probes = subject.name if is_built_in else subject.path, probes or asked.probes
        spec = make_spec(env, kernel=kernel, words=subject.arguments, probes=probes, live=asked.live)
        assert spec.subject
        as_named = replace(spec.subject, name=subject.name)  # the cases are known by it
        spec = spec.model_copy(update={"subject": as_named})
    else:
        spec = make_spec(env, words=asked.command, probes=probes, repeat=asked.repeat)
    spec = spec.model_copy(update={"typed": asked.typed})
    return Check(spec=spec, shown=_shown(spec), metric=request.metric)


def default_check(env: Environment, files: Mapping[str, str], probes: Sequence[str]) -> Check:
    """`files` are those of the branch."""
    if "python/triton/runtime/jit.py" in files:
        return named_check(env, Named(kernel=_DEFAULT_KERNEL), probes)
    words = [env.python.path, "-c", _IMPORT_ALL]
    return _command_check(env, words, probes, shown="import of the wheel's packages", in_checkout=False)


def _command_check(
    env: Environment, words: Sequence[str], probes: Sequence[str], *, shown: str, in_checkout: bool
) -> Check:
    spec = make_spec(env, words=words, probes=probes).model_copy(update={"typed": ["--", shown]})
    return Check(spec=spec, shown=shown, in_checkout=in_checkout)


def _shown(spec: ProbeSpec) -> str:
    flags = [f"--probe={probe}" for probe in spec.probes]
    return shlex.join([*flags, *spec.typed]).removeprefix("-- ")
