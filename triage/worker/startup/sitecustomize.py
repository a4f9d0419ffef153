"""Runs as each Python of a probe starts. It makes the revision win, and notes that it was imported.

Python puts the script's folder ahead of PYTHONPATH, and a wrapper may replace that variable or start a Python
that ignores it. `python sitecustomize.py PROGRAM ARG...` starts PROGRAM with the variable restored.

Any Python may run it, so it imports nothing of triage's, and little else.
"""

# ruff: noqa: PTH118, PTH119, PTH120, PTH123
import contextlib
import functools
import importlib.util
import itertools
import json
import os
import subprocess
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

SETTINGS, STARTED, IMPORTED = "settings.json", "started", "imported"
OWNER = "TRIAGE_PROBE"  # the folder of the innermost probe, where one triage runs another
_IGNORED = "TRIAGE_IGNORED_VARIABLES"
_OLDEST_REPORTING = (3, 9)
_FOLDER = os.path.dirname(__file__)


def keep_path(
    arguments: "Sequence[str]", variables: "Mapping[str, str]", settings: "dict[str, Any]"
) -> "tuple[list[str], dict[str, str]]":
    """The same command, but sure to have the probe's folders first on its path."""
    front, words, kept = settings["front"], list(arguments), dict(variables)
    if kept.get(OWNER, front[0]) != front[0]:
        return words, kept
    given = kept["PYTHONPATH"].split(os.pathsep) if kept.get("PYTHONPATH") else []
    kept["PYTHONPATH"] = os.pathsep.join(front + [entry for entry in given if entry not in front])
    if words[0] in settings["pythons"]:
        words = [words[0], *_heeding_variables(words[1:], settings["isolating"])]
    if words != list(arguments):  # it is to ignore all other variables still, and to pass them on
        ignored = {name: kept.pop(name) for name in list(kept) if name.startswith("PYTHON")}
        kept["PYTHONPATH"] = os.pathsep.join(front)
        kept["PYTHONDONTWRITEBYTECODE"] = "1"
        kept[_IGNORED] = json.dumps(ignored)
    return words, kept


def _heeding_variables(words: "list[str]", isolating: str) -> "list[str]":
    """Python's arguments without -E, and with what else -I means in its place. With -S, they stay."""
    changed, rest = [], list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-" and not rest[0].startswith("--"):
        word = rest.pop(0)[1:]
        flags = "".join(itertools.takewhile(lambda letter: letter not in "cmWX", word))
        valued = word[len(flags) :]
        if "S" in flags:
            return words
        letters = flags.replace("E", "").replace("I", isolating) + valued
        if letters:
            changed.append("-" + letters)
        if valued.startswith(("c", "m")):
            break
        if len(valued) == 1 and rest:
            changed.append(rest.pop(0))
    return changed + rest


@functools.lru_cache(maxsize=1)
def _settings() -> "Any":
    with open(os.path.join(_FOLDER, SETTINGS)) as file:
        return json.load(file)


def note(name: str) -> None:
    """Add this process's id to that file of the startup folder."""
    with contextlib.suppress(OSError), open(os.path.join(_FOLDER, name), "a") as file:
        file.write(f"{os.getpid()}\n")


class _RevisionFirst:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name.startswith(("_pytest.", "unittest.")) and os.environ.get(OWNER, _FOLDER) == _FOLDER:
            _watch_runner(name)
        if name.startswith("triton.") and "triage_warnings" in sys.modules:
            sys.modules["triage_warnings"].watch_errors()
            sys.modules["triage_passes"].watch_stages()
        if name == "triton.backends" and _is_revision(getattr(sys.modules["triton"], "__file__", None)):
            _hide_foreign_backends()
        if name not in _settings()["packages"]:
            return None
        spec = PathFinder.find_spec(name, [_settings()["home"]])
        if not spec or not spec.has_location:  # a namespace package has parts elsewhere too
            note(IMPORTED)
            return None
        if name == "triton" and "triage_warnings" not in sys.modules:
            if "triage_passes" not in sys.modules:  # a worker brings its own
                sys.modules["triage_passes"] = _own_module("triage_passes")
            sys.modules["triage_warnings"] = _own_module("triage_warnings")
            sys.modules["triage_warnings"].watch_warnings(os.path.dirname(str(spec.origin)))
        for finder in sys.meta_path:  # that of an outer probe too
            if hasattr(finder, "watch_for_triage"):
                finder.watch_for_triage(spec)
        return spec

    @staticmethod
    def watch_for_triage(spec: "Any") -> None:
        """To look a package up is not yet to import it."""
        if not _is_revision(spec.origin):
            return
        step = "get_code" if spec.origin.endswith(".py") else "exec_module"
        load = getattr(spec.loader, step)

        def noting(*args: object) -> object:
            vars(spec.loader).pop(step, None)
            note(IMPORTED)
            return load(*args)

        setattr(spec.loader, step, noting)


def _is_revision(file: "str | None") -> bool:
    home = _settings()["home"]
    return bool(file and home and file.startswith(home + os.sep))


def _hide_foreign_backends() -> None:
    """An installed Triton of another name, such as triton-xpu, lists back ends that the revision lacks."""
    from importlib import metadata

    listed: Any = metadata.Distribution.entry_points

    def is_foreign(point: metadata.EntryPoint) -> bool:
        if point.group != "triton.backends" or not point.value.startswith("triton."):
            return False
        return not os.path.isdir(os.path.join(_settings()["home"], *point.value.split(".")))  # noqa: PTH112

    def entry_points(distribution: metadata.Distribution) -> object:
        points = listed.fget(distribution)
        return type(points)(itertools.filterfalse(is_foreign, points))

    setattr(metadata.Distribution, "entry_points", property(entry_points))  # noqa: B010


def _own_module(name: str) -> "Any":
    spec = PathFinder.find_spec(name, [_FOLDER])  # a script may have replaced sys.path
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _watch_runner(module: str) -> None:
    """`module` is about to be imported."""
    if sys.version_info[:2] < _OLDEST_REPORTING:
        return
    if module == "unittest.case":
        _own_module("triage_tests").watch_unittest(sys.modules["unittest.result"].TestResult)
    # PYTEST_PLUGINS would also reach a child that has lost the path, and end it with an ImportError.
    config: Any = sys.modules.get("_pytest.config")
    if hasattr(config, "default_plugins") and "triage_tests" not in config.default_plugins:
        config.default_plugins += ("triage_tests",)


def _keep_path_in_children() -> None:
    start: Any = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_with_path(self: object, args: "Any", *more: object, **options: "Any") -> None:
        given = os.environ if options.get("env") is None else options["env"]
        words = [os.fsdecode(word) for word in args] if isinstance(args, (list, tuple)) else []
        is_python = bool(words) and os.path.basename(words[0]).startswith(("python", "pytest"))
        if (is_python or "PYTHONPATH" in given) and not more:
            variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
            kept, variables = keep_path(words or [""], variables, _settings())
            if variables != dict(given):
                args, options["env"] = kept if words else args, variables
        start(self, args, *more, **options)

    setattr(subprocess.Popen, "__init__", start_with_path)  # noqa: B010


def _run_the_hidden_one() -> None:
    later = itertools.dropwhile(lambda entry: entry != _FOLDER, sys.path)
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in later if entry != _FOLDER])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def load(name: str) -> None:
    """Import one of the revision's packages in the place of its stub."""
    spec = _RevisionFirst.find_spec(name)
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def move_to(folder: str) -> None:
    """In a fork, become a Python of the probe that has this startup folder."""
    global _FOLDER, __file__
    left = _settings()["front"]
    _FOLDER, __file__ = folder, os.path.join(folder, "sitecustomize.py")
    _settings.cache_clear()
    front = _settings()["front"]
    sys.path[:] = front + [entry for entry in sys.path if entry not in left]
    given = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join(front + [entry for entry in given if entry not in left])
    os.environ["PATH"] = os.environ.get("PATH", os.defpath).replace(left[0], front[0])
    importlib.invalidate_caches()
    note(STARTED)


def _install() -> None:
    note(STARTED)
    os.environ.update(json.loads(os.environ.pop(_IGNORED, "{}")))
    sys.meta_path.insert(0, _RevisionFirst)
    _keep_path_in_children()
    for name in _settings()["packages"]:  # a .pth file may have imported it
        if _is_revision(getattr(sys.modules.get(name), "__file__", None)):
            note(IMPORTED)


if __name__ == "sitecustomize":
    try:
        if not sys.flags.no_site:
            _run_the_hidden_one()
    finally:
        _install()
elif __name__ == "__main__":
    os.execve(sys.argv[1], *keep_path(sys.argv[1:], os.environ, _settings()))
