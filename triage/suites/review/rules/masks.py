"""Accesses that may leave their buffer, and blocks that may not cover it."""

import ast
from collections.abc import Iterator

from triage.suites.findings import Confidence
from triage.suites.review.algebra import polynomial, size_of
from triage.suites.review.rules.context import Context
from triage.suites.review.tiles import Lane, buffer_names, buffers, conditions, is_constexpr, lanes, mask_of
from triage.suites.review.traces import Hit, Launch
from triage.suites.review.values import Value, number, passed, remembered, walk


def missing_masks(launch: Launch, context: Context) -> Iterator[Hit]:
    masked = {key for access in launch.accesses for key in _bounded_ranges(access)}
    for access in launch.accesses:
        if any(map(_is_about_fit, access.guards)):
            continue
        for confidence, lack in _lacks(access, masked, launch):
            reason = f"`tl.{access.data}` on {buffer_names(access.args[0])} {lack}."
            yield Hit("missing-mask", access.site, confidence, reason)


def partial_covers(launch: Launch, context: Context) -> Iterator[Hit]:
    tuned = {name for config in (context.configs(launch) or [])[:1] for name in config.kwargs}
    for store in launch.calls("store"):
        for condition in conditions(mask_of(store)):
            if condition.op != "Lt":
                continue
            offsets, size = condition.args
            while offsets.op == "index":
                offsets = offsets.args[0]
            if not offsets.calls("arange") or len(offsets.args) != 2 or size.op != "param":
                continue
            block = offsets.args[1]
            if block.op == "param" and block.data in tuned and not _is_pruned(block, launch):
                reason = (
                    f"Only the first `{block.data}` of `{size.data}` elements are stored in "
                    f"{buffer_names(store.args[0])}, and autotuning picks the block by speed alone."
                )
                yield Hit("partial-cover", store.site, "high", reason)


def _lacks(access: Value, masked: set[int], launch: Launch) -> Iterator[tuple[Confidence, str]]:
    if _is_unchecked_block(access, launch):
        yield "medium", "has no `boundary_check`"
    if inclusive := _inclusive_bound(access):
        yield "medium", f"is masked by `{inclusive.text}`, which lets one element too many through"
    if shift := _unmasked_shift(access):
        yield (
            "medium",
            f"is {abs(shift):g} {'after' if shift > 0 else 'before'} the index that its mask bounds",
        )
    for lane, source in lanes(access.args[0], True).items():
        if any(map(lane.matches, _masked_lanes(access))) or _fits(source, launch):
            continue
        if doubt := _doubt(access, source, lane.key in masked, launch):
            lack = f"has a mask that leaves out `{source.text}`" if mask_of(access) else "has no mask"
            yield doubt[0], f"{lack}, and {doubt[1]}"


def _masked_lanes(access: Value) -> list[Lane]:
    mask = mask_of(access)
    return list(lanes(mask)) if mask else []


def _bounded_ranges(access: Value) -> Iterator[int]:
    """The keys of the ranges that the mask really cuts: `arange(0, n) < n` cuts nothing."""
    for condition in conditions(mask_of(access)):
        for lane, source in lanes(condition).items():
            if condition.op != "Lt" or polynomial(condition.args[1]) != polynomial(source.args[1]):
                yield lane.key


@remembered
def _is_about_fit(guard: Value) -> bool:
    """As in `if EVEN_K:` or `if start + BLOCK <= n:`, around the fast path without masks."""
    return any(
        item.op == "Mod" or (item.op == "param" and is_constexpr(item) and _names_fit(item.data, guard))
        for item in walk([guard])
    )


def _names_fit(name: str, guard: Value) -> bool:
    words = ("EVEN", "DIVISIBLE", "ALIGN", "MASK", "PAD", "BOUND", "FULL")
    return any(word in name.upper() for word in words) or guard.op in ("Lt", "LtE", "Gt", "GtE")


def _fits(source: Value, launch: Launch) -> bool:
    """Whether the block is one element, the size itself, or asserted to divide the size."""
    block = source.args[1]
    if (polynomial(block) - polynomial(source.args[0])).value == 1 or size_of(passed(block)):
        return True
    for assertion in (*launch.assertions, *launch.host.assertions):
        for item in walk([assertion]):
            if item.op == "Mod" and polynomial(item.args[1]).unknowns >= polynomial(block).unknowns:
                return True
    return False


def _doubt(
    access: Value, source: Value, masked_elsewhere: bool, launch: Launch
) -> tuple[Confidence, str] | None:
    block = source.args[1]
    sure: Confidence = "medium" if mask_of(access) and access.calls("load") else "high"
    moves = _moves_by(block, access.args[0])
    if passed(block).calls("next_power_of_2"):
        return sure if masked_elsewhere or not mask_of(access) else "medium", f"`{block.text}` is rounded up"
    if masked_elsewhere:
        return sure if moves else "medium", "other accesses mask the same range"
    if not moves:
        fixed = number(block) is not None and block.op != "param"
        doubtful = _has_size(launch) and not fixed and not mask_of(access)
        return ("low", "the block may exceed the size") if doubtful else None
    if _rounds_up(launch):
        return sure, "the grid is rounded up, so the last block may pass the end"
    if launch.grid and any(item.op == "FloorDiv" for item in walk([launch.grid])):
        return "low", "the grid is rounded down, so a remainder would be left out"
    return "medium", f"nothing shows that `{block.text}` divides the size"


def _has_size(launch: Launch) -> bool:
    """Whether the kernel takes a number at run time. If not, its blocks are all that it knows of sizes."""
    pointers = {buffer for access in launch.accesses for buffer in buffers(access.args[0])}
    numbers = (value for value in launch.parameters.values() if value not in pointers)
    return any(not is_constexpr(value) and "stride" not in value.data.lower() for value in numbers)


def _moves_by(block: Value, pointer: Value) -> bool:
    """Whether the block is one of several along its axis."""
    size = polynomial(block)
    for item in walk([pointer], lambda value: value.op == "param" or value.calls("load")):
        scales = item.op == "Mult" and not lanes(item)
        steps = item.args if scales else item.args[2:] if item.op == "counter" else ()
        if any(polynomial(step) == size for step in steps):
            return True
    return False


def _rounds_up(launch: Launch) -> bool:
    if launch.grid is None:  # a decorator may hold it
        return any("cdiv" in ast.dump(wrapper.site.node) for wrapper in launch.kernel.wrappers)
    return any(
        item.calls("cdiv", "ceil") or (item.op == "FloorDiv" and item.args[0].op in ("Add", "Sub", "USub"))
        for item in walk([launch.grid])
    )


def _is_unchecked_block(access: Value, launch: Launch) -> bool:
    blocks = set(launch.calls("make_block_ptr"))
    if not blocks or blocks.isdisjoint(walk(access.args[:1])):
        return False
    checked = access.argument(3, "boundary_check")
    asserted = any(item.op == "Mod" for item in walk([*launch.assertions, *launch.host.assertions]))
    return not (checked and checked.args) and not asserted and _rounds_up(launch)


def _inclusive_bound(access: Value) -> Value | None:
    for condition in conditions(mask_of(access)):
        if condition.op == "LtE" and lanes(condition.args[0]) and condition.args[1].op == "param":
            size = passed(condition.args[1])
            unshifted = () not in polynomial(condition.args[0]).terms
            if unshifted and (size_of(size) or size.calls("numel") or size.op == "param"):
                return condition
    return None


def _unmasked_shift(access: Value) -> float | None:
    """For a neighbour that is masked like the centre, as in `tl.load(x + i + 1, i < n)`: its distance."""
    parts, pointed = conditions(mask_of(access)), buffers(access.args[0])
    if len(parts) != 1 or parts[0].op != "Lt" or len(pointed) != 1:
        return None
    index, size = map(polynomial, parts[0].args)
    offset = polynomial(access.args[0]) - polynomial(pointed[0])
    shift = (offset - index).value
    if shift is None or not size.unknowns:
        return None
    past_the_end = shift + size.terms.get((), 0) > 0
    return shift if past_the_end or offset.terms.get((), 0) < 0 else None


def _is_pruned(block: Value, launch: Launch) -> bool:
    tuner = launch.kernel.wrapper("triton", "autotune")
    return bool(tuner and "prune_configs_by" in tuner.keywords) or block in walk(launch.assertions)
