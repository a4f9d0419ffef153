"""Turns the command line's words into a probe spec."""

import re
from collections.abc import Sequence
from pathlib import Path

from triage.errors import BadInput, did_you_mean
from triage.measure import ir
from triage.measure.codegen import choose_target
from triage.measure.environment import Environment
from triage.measure.pool import require_gpu
from triage.measure.script import check_command, script_command
from triage.measure.subjects import find_subject
from triage.measure.variants import for_compiling
from triage.measure.worker import NO_BUILD
from triage.model.spec import PROBES, EnvironmentInfo, ProbeSpec
from triage.model.subjects import NO_ARGUMENTS


def describe_environment(env: Environment) -> EnvironmentInfo:
    return EnvironmentInfo(
        python=env.python.path,
        python_version=env.python.version,
        torch=env.python.packages.get("torch"),
        requirements=env.requirements,
        variables=[f"{name}={value}" for name, value in env.variables.items()],
        gpu=env.gpu.name if env.gpu else None,
        distribution=env.settings.distribution,
    )


def make_spec(
    env: Environment,
    *,
    kernel: str | None = None,
    script: Path | None = None,
    words: Sequence[str] = (),
    probes: Sequence[str] = (),
    match: str | None = None,
    time_all: bool = False,
    live: bool = False,
    repeat: int = 1,
    will_record: bool = False,
) -> ProbeSpec:
    """`words` follow `--`: the arguments of the kernel's or the script's file, or else a whole command."""
    _check(kernel, script, words, probes, match)
    if kernel and repeat > 1:
        raise BadInput("--repeat is for a script or command. A kernel's timing repeats until it is clear.")
    subject = find_subject(kernel, words) if kernel else None
    command = script_command(env, script, words) if script else [] if subject else list(words)
    own_targets = subject is not None and subject.is_ir and not env.settings.target
    own_target = None
    if subject and subject.is_ir:
        _check_for_ir(env, probes, live=live, time_all=time_all)
        own_target = ir.own_target(subject) if own_targets else None
        ir.for_target(subject, own_target or choose_target(env).name, keeps_own=own_targets)  # it may refuse
    elif subject:
        env.require("torch")
        if will_record:
            env.servers.prepare(for_compiling(NO_BUILD))  # while the GPU is found, and wheels are fetched
    else:
        check_command(env, command)
    if subject and subject.is_suite:
        env.require("pytest")
    if live and (not subject or (probes and "perf" not in probes)):
        raise BadInput("--live times a kernel's launches. Use it with --kernel, and with the perf probe.")
    if live:
        require_gpu(env)
    if env.settings.exact and (not subject or list(probes) == ["codegen"]):
        raise BadInput("--exact compares a kernel's outputs. Use it with --kernel, and not --probe codegen.")
    named = ["--kernel", kernel] if kernel else ["--script", str(script)] if script else []
    settings = env.settings
    return ProbeSpec(
        subject=subject,
        command=command,
        typed=[*named, *(["--", *words] if words else [])],
        probes=[probe for probe in PROBES if probe in probes],
        target=own_target or choose_target(env).name,
        own_targets=own_targets,
        threshold=settings.threshold,
        budget=settings.budget,
        timeout=settings.timeout,
        flush=settings.flush,
        autotune=env.autotune_cap,
        match=match,
        time_all=time_all,
        live=live,
        exact=settings.exact,
        repeat=repeat,
        environment=describe_environment(env),
    )


def _check_for_ir(env: Environment, probes: Sequence[str], *, live: bool, time_all: bool) -> None:
    flags = {"--live": live, "--time-all": time_all, "--exact": env.settings.exact}
    flags |= {f"--probe {probe}": probe != "codegen" for probe in probes}
    for flag, runs_kernels in flags.items():
        if runs_kernels:
            raise BadInput(f"{flag} runs kernels, and {NO_ARGUMENTS}. Leave it out, or give their script.")


def _check(
    kernel: str | None, script: Path | None, words: Sequence[str], probes: Sequence[str], match: str | None
) -> None:
    if (kernel and script) or not (kernel or script or words):
        raise BadInput("Name one thing to probe: --kernel NAME|FILE, --script FILE, or a command after --.")
    if unknown := next((probe for probe in probes if probe not in PROBES), None):
        raise BadInput(
            f"Unknown probe {unknown!r}.{did_you_mean(unknown, PROBES)} The probes are {', '.join(PROBES)}."
        )
    if probes and not kernel:
        raise BadInput("--probe needs --kernel. A script or command is judged by its exit status.")
    try:
        re.compile(match or "")
    except (re.error, RecursionError, OverflowError) as error:
        raise BadInput(f"--match {match!r} is not a regular expression: {error}.") from error
