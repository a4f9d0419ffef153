"""Groups of flags that several commands share. A command takes a group as one parameter."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

from triage.cli import options
from triage.cli.presenting import View
from triage.config import Settings, load_settings


class Group:
    title: ClassVar[str]


@dataclass(frozen=True)
class Timing(Group):
    title = "Timing"
    target: options.Target = None
    threshold: options.Threshold = None
    budget: options.Budget = None
    flush: options.Flush = None
    autotune: options.Autotune = None
    bundle: options.Bundle = None
    results: options.Results = None


@dataclass(frozen=True)
class Probing(Group):
    title = "Probes"
    python: options.Python = None
    with_: options.With = None
    env: options.Env = None
    timeout: options.Timeout = None
    memory_limit: options.MemoryLimit = None
    jobs: options.Jobs = None
    executor: options.Executor = None
    offline: options.Offline = None
    index_url: options.IndexUrl = None
    distribution: options.Distribution = None
    fresh: options.Fresh = False


@dataclass(frozen=True)
class Output(Group):
    title = "Output and settings"
    out: options.Out = None
    templates: options.Templates = None
    json: options.Json = False
    fail_on_findings: options.FailOnFindings = False
    config: options.Config = None

    def settings(self, *groups: Group, **flags: object) -> Settings:
        """A group's flag that is named like a setting sets it."""
        given = {name: value for group in (self, *groups) for name, value in vars(group).items()}
        named = {name: value for name, value in given.items() if name in Settings.model_fields}
        return load_settings(self.config, **named, **flags)

    def view(self, settings: Settings, bundle: Path | None = None) -> View:
        return View(self.json, self.out, settings.templates, self.fail_on_findings, bundle)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as Typer needs it: with the flags of each group in place of the group's parameter."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if parameter.annotation in Group.__subclasses__()
    }

    @functools.wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        command(**given)

    flat = [parameter for name, parameter in parameters.items() if name not in groups]
    flat += [_flag(field, group.title) for group in groups.values() for field in dataclasses.fields(group)]
    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call


def _flag(field: "dataclasses.Field[Any]", title: str) -> inspect.Parameter:
    kind, option = get_args(field.type)
    option = copy.copy(option)
    option.rich_help_panel = title
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=Annotated[kind, option]
    )
