"""Triton's configs as `triage tune` varies them and writes them down."""

import copy
from collections.abc import Mapping
from typing import Any

from triage.worker import versions


def varied(config: Any, changes: Mapping[str, int]) -> Any:
    new = copy.copy(config)
    new.kwargs = {name: changes.get(name, value) for name, value in config.kwargs.items()}
    for name in changes.keys() - new.kwargs.keys():
        setattr(new, name, changes[name])
    return new


def source_of(config: Any) -> str:
    """The expression that makes `config`."""
    values = ", ".join(f'"{name}": {value!r}' for name, value in config.kwargs.items())
    options = versions.config_label(config).split(", ")
    options = options[next(at for at, each in enumerate(options) if each.startswith("num_warps=")) :]
    hook = [f"pre_hook={getattr(config.pre_hook, '__name__', '...')}"] if config.pre_hook else []
    return f"triton.Config({{{values}}}, {', '.join(options + hook)})"


def launch_label(options: Mapping[str, Any]) -> str:
    """The one config of a kernel that has no autotuner."""
    stages = f", num_stages={options['num_stages']}" if "num_stages" in options else ""
    return f"num_warps={options.get('num_warps', 4)}{stages}"
