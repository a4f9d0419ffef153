"""Finds the first differing stage of two compiles of one kernel."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from triage.analysis.cause.syntax import Listing, layouts, read_stage, wiring
from triage.analysis.codegen import likeliest_config, suspect
from triage.model.kernels import Binary, Launch
from triage.model.results import Result
from triage.model.studies import Counts, Stage, StageDiff
from triage.wording import cut

STAGE_NAMES: dict[Stage, str] = {
    "ttir": "TTIR",
    "ttgir": "TTGIR",
    "llir": "LLVM IR",
    "ptx": "PTX",
    "amdgcn": "AMDGCN",
    "binary": "the binary",
}
_FAILING: dict[Stage, str] = {
    "binary": r"in make_(cubin|hsaco)|PTXASError",
    "amdgcn": "in make_amdgcn",
    "ptx": "in make_ptx",
    "llir": "in make_llir",
    "ttgir": "in (make_ttgir|gluon_to_ttgir)",
    "ttir": "in make_(ttir|ir)|CompilationError|CompileTimeAssertionFailure",
}
_DIFF_LINES = 30
_RUN_LINES = 6
_DIFF_WINDOW = 1500  # matching lines takes quadratic time, and only the first hunks are shown
_LINE_CHARACTERS = 320


def pair_of(before: Launch, after: Launch, preferred: str | None = None) -> tuple[Binary, Binary]:
    """The autotune config to compare: `preferred`, else the one that shows the change most plainly."""
    old = {binary.config: binary for binary in before.binaries}
    pairs = [(old[new.config], new) for new in after.binaries if new.config in old]

    if preferred is None and before.usable and all(binary.cost for binary in before.usable):
        preferred = likeliest_config(before).config

    def plainness(pair: tuple[Binary, Binary]) -> tuple[bool, ...]:
        good, bad = pair
        differs = good.result.passed and (good.fingerprint != bad.fingerprint or not bad.result.passed)
        fatal = after.result.failed and bad.result == after.result
        suspicion = suspect(good, bad) if differs and bad.result.passed else None
        worse = suspicion is not None and suspicion.kind == "regression"
        return differs, fatal, good.config == preferred, worse, bad.result.passed

    return max(pairs, key=plainness, default=(before.binaries[0], after.binaries[0]))


def compare(before: Binary, after: Binary, old: dict[str, str], new: dict[str, str]) -> StageDiff | None:
    """`old` and `new` hold each stage's text. None if they lack it, or a side failed at no known stage."""
    if before.fingerprint and before.fingerprint == after.fingerprint:
        return StageDiff()
    shared = [stage for stage in STAGE_NAMES if stage in old and stage in new]
    if not shared or any(binary.result.failed and not binary.fingerprint for binary in (before, after)):
        return of_failure(after.result, old) if before.fingerprint and old and after.result.failed else None
    listings = {stage: (read_stage(stage, old[stage]), read_stage(stage, new[stage])) for stage in shared}
    same = [stage for stage, (one, other) in listings.items() if one.lines == other.lines]
    # A difference that a later stage has undone cannot be the cause.
    first = next(iter(shared[shared.index(same[-1]) + 1 :] if same else shared), None)
    ours, theirs = layouts(old.get("ttgir", "")), layouts(new.get("ttgir", ""))
    kernel = listings.get("ttgir", listings[shared[0]])
    return StageDiff(
        stage=first or "binary",
        same=same,
        diff=short_diff(*listings[first]) if first else "",
        operations=_changed(*listings[first]) if first else {},
        rewired=_rewired(first, *listings[first]) if first else {},
        layouts_gone=sorted(ours - theirs),
        layouts_new=sorted(theirs - ours),
        mix=instruction_mix(*listings[shared[-1]]),
        mix_of=STAGE_NAMES[shared[-1]],
        kernel_operations=sorted(kernel[0].operations | kernel[1].operations),
    )


def of_failure(result: Result, good: dict[str, str]) -> StageDiff | None:
    """Where a compile ends: the result names the stage, or else its traceback does."""
    text = f"in {result.stage}" if result.stage else f"{result.signature}\n{result.detail}"
    stage = next((stage for stage, marks in _FAILING.items() if re.search(marks, text)), None)
    operations = read_stage("ttgir", good.get("ttgir", "")).operations
    return StageDiff(stage=stage, fails=True, kernel_operations=sorted(operations)) if stage else None


def with_machine_code(stage_diff: StageDiff, before: str, after: str) -> StageDiff:
    """Spills and scheduling show only in the disassembly."""
    old, new = read_stage("binary", before), read_stage("binary", after)
    if not old.lines or not new.lines:
        return stage_diff
    update: dict[str, object] = {"mix": instruction_mix(old, new), "mix_of": "SASS"}
    if stage_diff.stage == "binary":
        update |= {"diff": short_diff(old, new), "operations": _changed(old, new)}
    return stage_diff.model_copy(update=update)


def instruction_mix(before: Listing, after: Listing) -> Counts:
    """The total, then each instruction whose count changed, without its types and modifiers."""

    def kinds(listing: Listing) -> Counter[str]:
        found: Counter[str] = Counter()
        for name, count in listing.operations.items():
            found[re.sub(r"^(\w+(?:\.(?:global|shared|local|param|async))?).*", r"\1", name)] += count
        return found

    return {
        "all": (before.operations.total(), after.operations.total()),
        **_moved(kinds(before), kinds(after)),
    }


def _moved(old: Counter[str], new: Counter[str]) -> Counts:
    names = sorted(old | new, key=lambda name: (-abs(old[name] - new[name]), name))
    return {name: (old[name], new[name]) for name in names if old[name] != new[name]}


def _changed(before: Listing, after: Listing) -> Counts:
    """Operations whose number changed, then those that only changed a type, a layout or a constant."""
    old, new = Counter(before.unnamed), Counter(after.unnamed)
    lines = (old - new) + (new - old)
    named = {word for line in lines for word in re.findall(r"[A-Za-z][\w.:]*\w", line)}
    rewritten = {
        name: (n, n) for name, n in before.operations.items() if name in named and after.operations[name] == n
    }
    return _moved(before.operations, after.operations) | rewritten


def _rewired(stage: str, before: Listing, after: Listing) -> dict[str, int]:
    """A sum that turns from a chain into a tree has the same operations, but on other operands."""
    old, new = wiring(stage, before), wiring(stage, after)
    gone: Counter[str] = Counter()
    come: Counter[str] = Counter()
    for counts, only_here in ((gone, old - new), (come, new - old)):
        for (operation, *_), count in only_here.items():
            counts[operation] += count
    return dict((gone & come).most_common())


def short_diff(before: Listing, after: Listing) -> str:
    old, new = before.unnamed, after.unnamed
    if old == new:  # the same operations, on other operands
        old, new = before.lines, after.lines
    start = 0
    while start < min(len(old), len(new)) and old[start] == new[start]:
        start += 1
    window = slice(max(start - 1, 0), start + _DIFF_WINDOW)
    old, new = old[window], new[window]
    hunks: dict[str, list[str]] = {}  # by their changes: unrolled code repeats one many times
    for hunk in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(1):
        lines = ["@@"]
        for kind, i, j, k, m in hunk:
            lines += _run(" ", old[i:j]) if kind == "equal" else _run("-", old[i:j]) + _run("+", new[k:m])
        hunks.setdefault("".join(line for line in lines if not line.startswith(" ")), lines)
    shown = [line for lines in hunks.values() for line in lines]
    if len(shown) > _DIFF_LINES:
        shown[_DIFF_LINES:] = ["@@ and more"]
    return "\n".join(shown)


def _run(sign: str, lines: Sequence[str]) -> list[str]:
    shown = [f"{sign} {cut(line, _LINE_CHARACTERS, ' ...')}" for line in lines[:_RUN_LINES]]
    if len(lines) > _RUN_LINES:
        shown.append(f"{sign} ... {len(lines) - _RUN_LINES} more")
    return shown
