"""Makes cases of the kernels that were found: it completes their options, folds duplicates and names them."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from triage.errors import BadInput
from triage.files import digest
from triage.model.kernels import Gap
from triage.model.subjects import IrContents, IrKernel, Options
from triage.targets import TARGETS
from triage.wording import counted
from triage.worker.ir import options, text

MAX_KERNELS = 20_000
_NAMED_KERNELS = 3


def gather(name: str, found: Iterable[IrKernel | Gap], words: Sequence[str]) -> IrContents:
    """`name` is the subject's, and `words` followed `--`. Raises `BadInput`."""
    typed = options.from_words(words)
    distinct: dict[str, IrKernel] = {}
    gaps = []
    versions: Counter[str] = Counter()
    for each in found:
        if isinstance(each, Gap):
            gaps.append(each)
            continue
        versions[each.version] += 1
        key = digest(text.canonical(each.text), each.stage, sorted(each.options.items()), each.target)
        if key not in distinct or _blocks(each) > _blocks(distinct[key]):
            distinct[key] = each
        if len(distinct) > MAX_KERNELS:
            raise BadInput(f"{name} has over {MAX_KERNELS:,} distinct kernels. Give a part of it.")
    kernels = [kernel for kernel in distinct.values() if not _never_ran(kernel)] or list(distinct.values())
    if not kernels:
        why = f"{gaps[0].what}: {gaps[0].reason}" if gaps else "Check the path"
        raise BadInput(f"{name} has no kernel that can be compiled. {why}.")
    notes = list(_notes(kernels, typed))
    repeats = versions.total() - len(distinct)
    if repeats:
        notes.append(f"Folded, as they have another's IR and options: {repeats:,} of {versions.total():,}.")
    if any(versions):
        makers = [f"{name or 'an unnamed version'} ({count:,})" for name, count in versions.most_common()]
        notes.append(f"The IR was made by Triton {', '.join(makers)}.")
    if len(kernels) < len(distinct):
        notes.append(
            f"Left out: {counted(len(distinct) - len(kernels), 'config')} that never ran, for needing more "
            "shared memory than the GPU has."
        )
    completed = [replace(kernel, options=_taken(kernel, typed) | kernel.options) for kernel in kernels]
    return IrContents(kernels=_named(completed), gaps=gaps, notes=notes)


def _blocks(kernel: IrKernel) -> int:
    return math.prod(kernel.launch.grid) if kernel.launch else 0


def _never_ran(kernel: IrKernel) -> bool:
    """An autotuner compiles such a config, and steps over it."""
    target = TARGETS.get(kernel.target or "")
    return target is not None and kernel.shared_bytes > target.shared_per_block


def _is_open(kernel: IrKernel, name: str) -> bool:
    is_compiled_in = kernel.stage == "ttgir" and name in options.LAUNCH_OPTIONS
    return name not in kernel.options and not is_compiled_in


def _taken(kernel: IrKernel, typed: Options) -> Options:
    return {name: value for name, value in typed.items() if _is_open(kernel, name)}


def _notes(kernels: list[IrKernel], typed: Options) -> Iterator[str]:
    """Where the options come from, for each group of kernels that have them from the same places."""
    groups: dict[tuple[tuple[str, ...], bool], list[IrKernel]] = defaultdict(list)
    for kernel in kernels:
        names = dict.fromkeys([*options.LAUNCH_OPTIONS, *typed])
        groups[tuple(name for name in names if _is_open(kernel, name)), kernel.stage == "ttgir"].append(
            kernel
        )
    for (left_open, is_ttgir), group in groups.items():
        yield f"Options of {_listed(group)}: {'; '.join(_sources(group, left_open, typed))}."
        if is_ttgir:
            yield (
                f"{_listed(group)}: only the stages after TTGIR are tested, and few releases parse "
                "another's TTGIR. Give the kernel's TTIR if it has one."
            )


def _sources(group: list[IrKernel], left_open: Sequence[str], typed: Options) -> Iterator[str]:
    held = [name for name in dict.fromkeys([*options.LAUNCH_OPTIONS, *typed]) if name not in left_open]
    shown = []
    for name in held:
        values = {kernel.options.get(name) for kernel in group}
        shown.append(name if len(values) > 1 or None in values else f"{name}={values.pop()}")
    if shown:
        yield f"{', '.join(shown)} from the input"
    taken = _taken(group[0], typed)
    if taken:
        yield f"{', '.join(options.spelled(taken))} from the command line"
    defaults = [name for name in left_open if name not in typed]
    if defaults:
        example = f"to set one, end the command with -- {defaults[0]}=N"
        yield f"Triton's defaults for {', '.join(defaults)} ({example})"
    unused = {name: typed[name] for name in held if name in typed}
    if any(kernel.options.get(name) != value for name, value in unused.items() for kernel in group):
        yield f"the input overrides {', '.join(options.spelled(unused))} of the command line"


def _listed(kernels: list[IrKernel]) -> str:
    names = [kernel.name for kernel in kernels]
    if len(names) > _NAMED_KERNELS or len(set(names)) < len(names):
        return f"{len(names):,} kernels"
    return ", ".join(names)


def _dtypes(kernel: IrKernel) -> str:
    pointers = [kind for kind in text.argument_types(kernel.text) if kind.startswith("!tt.ptr<")]
    return ",".join(dict.fromkeys(kind.removeprefix("!tt.ptr<").rstrip(">") for kind in pointers))


def _named(kernels: list[IrKernel]) -> list[IrKernel]:
    """After the kernel, and what tells it from the others of that name."""
    groups: dict[str, list[IrKernel]] = defaultdict(list)
    for kernel in kernels:
        groups[kernel.name].append(kernel)
    named = []
    for name in sorted(groups):
        for kernel, case in zip(groups[name], _told_apart(groups[name]), strict=True):
            named.append(replace(kernel, case=case))
    return sorted(named, key=lambda kernel: kernel.case)


def _traits(group: list[IrKernel]) -> Iterator[list[str]]:
    """The most telling first. Each has a word for every kernel, which may be empty."""
    yield [kernel.target or "" for kernel in group]
    yield from _settings([kernel.constants for kernel in group])
    yield [text.tiles(kernel.text) for kernel in group]
    yield [_dtypes(kernel) for kernel in group]
    yield from _settings([kernel.options for kernel in group])
    yield [kernel.version and f"from {kernel.version}" for kernel in group]


def _settings(tables: Sequence[Mapping[str, object]]) -> Iterator[list[str]]:
    for name in dict.fromkeys(itertools.chain(*tables)):
        yield [f"{name}={table[name]}" if name in table else "" for table in tables]


def _told_apart(group: list[IrKernel]) -> list[str]:
    names = [kernel.name for kernel in group]
    if len(group) == 1:
        return names
    for words in _traits(group):
        longer = [f"{name} {word}".rstrip() for name, word in zip(names, words, strict=True)]
        if len(set(longer)) > len(set(names)):
            names = longer
    counts = Counter(names)
    cases = []
    for name, kernel in zip(names, group, strict=True):
        cases.append(f"{name} in {kernel.place}" if counts[name] > 1 else name)
    # Two copies of a cache have the same places.
    counts = Counter(cases)
    for index, kernel in enumerate(group):
        if counts[cases[index]] > 1:
            cases[index] += f" {digest(kernel.text, kernel.options)[:6]}"
    return cases
