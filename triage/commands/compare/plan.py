"""Turns the command line's words into the providers of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

from triage.builds.releases import as_version
from triage.builds.resolve import Revisions
from triage.builds.revisions import INSTALLED, is_prebuilt
from triage.commands.compare.records import EAGER, MODES, PASSES, PROVIDERS, TRITON, CompareRequest, Provider
from triage.errors import BadInput, did_you_mean
from triage.measure.environment import Environment
from triage.measure.spec import make_spec
from triage.measure.subjects import find_subject
from triage.model.subjects import Subject
from triage.redaction.echoes import without_credentials

MAX_TRITONS = 16  # each is a process that holds a case's tensors on the GPU
_SHORT_SHA = 10


@dataclass(frozen=True)
class CompareOptions:
    kernels: Sequence[str]
    revisions: Sequence[str]
    arguments: Sequence[str] = ()  # of each kernel's file
    providers: Sequence[str] = ()
    passes: Sequence[str] = ()
    cases: Sequence[str] = ()
    flush_sweep: bool = False
    moving_inputs: bool = False

    def __post_init__(self) -> None:
        if not self.kernels:
            raise BadInput(
                "Name what to compare with --kernel NAME|FILE. `triage kernels` lists the built-in ones."
            )
        for flag, given, valid in (("provider", self.providers, PROVIDERS), ("pass", self.passes, PASSES)):
            for name in given:
                if name not in valid:
                    hint = did_you_mean(name, valid)
                    raise BadInput(f"Unknown --{flag} {name!r}.{hint} Choose from {', '.join(valid)}.")
        if len(self.kernels) * max(len(self.revisions), 1) > MAX_TRITONS:
            raise BadInput(
                f"That is over {MAX_TRITONS} kernels and revisions. For a range, use `triage bisect`."
            )

    @property
    def typed(self) -> list[str]:
        repeated = {
            "kernel": self.kernels[1:],
            "provider": self.providers,
            "pass": self.passes,
            "case": self.cases,
        }
        flags = [f"--{flag}={value}" for flag, values in repeated.items() for value in values]
        switches = {"--flush-sweep": self.flush_sweep, "--moving-inputs": self.moving_inputs}
        return [*flags, *(flag for flag, is_on in switches.items() if is_on), *self.revisions]


def plan(env: Environment, revisions: Revisions, options: CompareOptions) -> CompareRequest:
    spec = make_spec(env, kernel=options.kernels[0], words=options.arguments)
    subjects = [find_subject(name, options.arguments) for name in dict.fromkeys(options.kernels)]
    if len({subject.is_ir for subject in subjects}) > 1:
        raise BadInput("One --kernel is IR and another is not. Give files of one kind.")
    if len({subject.is_kernel_file for subject in subjects}) > 1:
        raise BadInput("One --kernel is a kernel file and another a plain script. Give files of one kind.")
    names = list(dict.fromkeys(map(revisions.check, options.revisions or [INSTALLED])))
    tritons = _tritons(subjects, names)
    # torch.compile is written for the Triton that torch was installed with.
    under = INSTALLED if env.python.triton_folder else names[-1]
    torches = [Provider(name=EAGER, kind="eager", revision=under)]
    torches += [Provider(name=f"compile {mode}", kind="compile", mode=mode, revision=under) for mode in MODES]
    wanted = [each for each in torches if not options.providers or (each.mode or EAGER) in options.providers]
    repo = [] if all(map(is_prebuilt, names)) else [f"--repo={without_credentials(env.settings.repo or '.')}"]
    return CompareRequest(
        spec=spec,
        revisions=[each.name for each in tritons],
        wheels={
            name: env.prebuilt.content(name) for name in names if is_prebuilt(name) and not as_version(name)
        },
        subjects=subjects,
        providers=tritons + (wanted if subjects[0].is_kernel_file else []),
        passes=[name for name in PASSES if name in (options.passes or PASSES)],
        cases=list(options.cases),
        flush_sweep=options.flush_sweep,
        moving_inputs=options.moving_inputs,
        typed=[*options.typed, *repo],
    )


def _tritons(subjects: list[Subject], revisions: list[str]) -> list[Provider]:
    """Each file under each revision, named by what tells it from the others."""
    providers = []
    for revision in revisions:
        for index, subject in enumerate(subjects):
            parts = [subject.name] if len(subjects) > 1 else []
            parts += [revision] if len(revisions) > 1 or not parts else []
            providers.append(
                Provider(name=" under ".join(parts), kind="triton", revision=revision, file=index)
            )
    return providers


def title(provider: Provider) -> str:
    """A provider as a report's column names it."""
    if provider.kind != TRITON:
        return provider.name
    name = provider.name
    if not is_prebuilt(provider.revision):
        name = name.replace(provider.revision, provider.revision[:_SHORT_SHA])
    return f"Triton {name}" if provider.name == provider.revision else name
