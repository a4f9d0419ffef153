"""Puts a script's own checks of its results on the tape, for a GPU to run them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from triage.model.kernels import Check, Closeness, Gap, Json, View
from triage.wording import ordinal
from triage.worker.record.conditions import bound_on_float, demanded_truth
from triage.worker.record.pending import on_tape, pending
from triage.worker.record.playback import needed_steps
from triage.worker.record.reads import demanded_at, is_forgiven, script_frame
from triage.worker.record.tape import SKIPPED, Tape, on_gpu

# Each check plays the tape from its start, so those of a long loop would take hours.
MAX_REPEATS = 16
_KEPT_ARRAYS = 8
EQUAL = Closeness(rtol=0, atol=0)
# A condition that rests on one of these compares a result with something. Any other only looks at it.
_COMPARING = ("sub", "rsub", "dist", "mse_loss", "eq.Tensor", "ne.Tensor")


class ScriptChecks:
    def __init__(self, tape: Tape) -> None:
        self.found: list[Check] = []
        self.test: str | None = None  # of a suite: the one under way
        self.unrun: list[Gap] = []
        self._tape = tape
        self._repeats: Counter[tuple[str, str]] = Counter()  # by place, and the case launched last
        self._comparing: set[tuple[str, str]] = set()  # those that do more than look, as for NaN
        self._counts: Counter[str] = Counter()  # by place
        self._arrays: dict[int, tuple[Any, Any]] = {}
        self._unchecked: set[int] = set()  # the storages of numbers that were read, and are in no check

    @property
    def omissions(self) -> set[str]:
        return {SKIPPED} if self._unchecked else set()

    def forget_reads(self) -> None:
        self._unchecked.clear()

    def assert_close(self, got: Any, want: Any, closeness: Closeness) -> None:
        """Of tensors, numbers, or containers of them."""
        if isinstance(got, Mapping) and isinstance(want, Mapping):
            got, want = [got[key] for key in want], list(want.values())
        if isinstance(got, list | tuple) and isinstance(want, list | tuple):
            for ours, theirs in zip(got, want, strict=True):
                self.assert_close(ours, theirs, closeness)
            return
        got, want = on_tape(got), on_tape(want)
        if self._tape.holds_results([got, want]):
            self._add(_uploaded(got), _uploaded(want), closeness, is_binding=True)

    def assert_broadcast(self, got: Any, want: Any, closeness: Closeness) -> None:
        """As NumPy asserts."""
        got, want = torch.broadcast_tensors(_uploaded(got), _uploaded(want))
        self.assert_close(got, want, closeness)

    def against_eager(
        self, graph: str, got: Sequence[Any], want: Sequence[Any], nudged: Sequence[Any], first_step: int
    ) -> None:
        """Of a compiled graph that began at `first_step`. It is too loose to cover any kernel's outputs."""
        tape = self._tape
        steps = range(first_step, len(tape.steps))
        launches = list(dict.fromkeys(tape.cases[index] for index in steps if index in tape.cases))
        if not launches:
            return
        check = Check(
            case=self._numbered(graph),
            launches=launches,
            got=[tape.view(tensor) for tensor in got],
            want=[tape.view(tensor) for tensor in (*want, *nudged)],
            step=len(tape.steps),
            is_against_eager=True,
        )
        self.found.append(check)

    def _numbered(self, place: str) -> str:
        self._counts[place] += 1
        if self._counts[place] > 1:
            return f"{place}, the {ordinal(self._counts[place])} time"
        return place

    def are_results(self, value: Any) -> bool:
        return self._tape.holds_results(value)

    def as_array(self, tensor: Any, array: Any) -> Any:
        """Remembers which tensor a NumPy array was made of, for `tensor_of`."""
        self._arrays[id(array)] = array, tensor.detach().clone()
        while len(self._arrays) > _KEPT_ARRAYS:
            del self._arrays[next(iter(self._arrays))]
        return array

    def tensor_of(self, value: Any) -> Any:
        """The tensor on the tape that an array or a number stands for. Anything else stays."""
        if id(value) in self._arrays:
            return self._arrays[id(value)][1]
        return on_tape(value)

    def are_close(self, got: Any, want: Any, closeness: Closeness) -> bool:
        """What `allclose` or `equal` answers. It is a check even if the script only prints the answer."""
        demanded = self._demanded()
        if demanded is False:
            self._tape.omissions.add(SKIPPED)
            return False
        got, want = torch.broadcast_tensors(_uploaded(got), _uploaded(want))
        self._add(got, want, closeness, is_binding=bool(demanded))
        return True

    def number(self, tensor: Any) -> Any:
        """What `item()` gives for a result. Raises `ReadsResults` if the script may depend on it."""
        value = self._tape.reads.made_up(tensor.dtype)
        if tensor.dtype is torch.bool:
            truth = self.decide(tensor)
            if truth is not None:
                return truth
        number = pending(tensor.detach().clone(), self.decide, value)
        self._unchecked.add(self._tape.view(number.tensor)["storage"])
        return number

    def plain_number(self, tensor: Any) -> float:
        """What `float()` gives. Python makes it a plain number, so only a bound beside the call is seen."""
        statement = self._tape.reads.allow()
        frame = script_frame()
        bound = bound_on_float(statement, frame.f_globals | frame.f_locals) if frame else None
        if not bound:
            self._tape.omissions.add(SKIPPED)
            return 0.0
        compare, limit = bound
        self.decide(compare(tensor.detach().double(), limit))
        demanded = demanded_truth(statement)
        return next(each for each in (0.0, math.inf, -math.inf, limit) if compare(each, limit) == demanded)

    def decide(self, condition: Any) -> bool | None:
        """If the statement under way demands a truth of `condition`, that is a check."""
        demanded = self._demanded()
        if demanded is None:
            return None
        got = condition.detach().bool()
        self._add(got, torch.full_like(got, demanded), EQUAL, is_binding=True, is_condition=True)
        return demanded

    def _demanded(self) -> bool | None:
        frame = script_frame()
        return demanded_at(frame) if frame else None

    def _add(
        self, got: Any, want: Any, closeness: Closeness, *, is_binding: bool, is_condition: bool = False
    ) -> None:
        tape, frame = self._tape, script_frame()
        place = f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}" if frame else "its end"
        if self.test:
            place += f", in {self.test}"
        if frame and is_forgiven(frame.f_code.co_filename, frame.f_lineno):
            is_binding = False
        repeat = place, next(reversed(tape.cases.values()), "")
        self._repeats[repeat] += 1
        if self._repeats[repeat] == MAX_REPEATS + 1 and is_binding and repeat in self._comparing:
            reason = f"the script repeats it, and a replay runs only the first {MAX_REPEATS}. Use --live"
            self.unrun.append(Gap(what=f"the check at {place}", reason=reason))
        if self._repeats[repeat] > MAX_REPEATS:
            tape.notes.add(f"Of a check that the script repeats on one case, the first {MAX_REPEATS} count.")
            self._unchecked.clear()
            return
        place = self._numbered(place)
        views = [tape.view(got), tape.view(want)]
        needed = needed_steps(tape.steps, (view["storage"] for view in views), len(tape.steps))
        steps = [tape.steps[index] for index in needed]
        for step in steps:
            self._unchecked.difference_update(step["writes"])
        self._unchecked.difference_update(view["storage"] for view in views)
        check = Check(
            case=place,
            launches=list(dict.fromkeys(tape.cases[index] for index in needed if index in tape.cases)),
            got=views[:1],
            want=views[1:],
            step=len(tape.steps),
            closeness=closeness,
            is_binding=is_binding and not any(step.get("is_sample") for step in steps),
        )
        if not is_condition or any(_compares(step) for step in _after_launches(steps)):
            check = with_coverage(check, tape)
            self._comparing.add(repeat)
        self.found.append(check)


def _uploaded(value: Any) -> Any:
    return value.detach() if on_gpu(value) else torch.as_tensor(value, device="cpu").detach().to("meta")


def _after_launches(steps: Sequence[Json]) -> Sequence[Json]:
    last = max((index for index, step in enumerate(steps) if "binary" in step), default=0)
    return steps[last:]


def _compares(step: Json) -> bool:
    name = step.get("op", "").removeprefix("aten.")
    if name and step["args"][1:] == step["args"][:1]:  # `x != x` looks for NaN
        return False
    return name in _COMPARING or name.partition(".")[0] in _COMPARING


def with_coverage(check: Check, tape: Tape) -> Check:
    """The check with the outputs that reach it whole. One that looks at a slice says nothing of the rest."""
    read: dict[int, int] = {}  # by storage: how many of its bytes reach the check
    pieces: dict[int, set[tuple[int, int]]] = {}  # by storage: the start and end of each contiguous view

    def note(views: Sequence[View]) -> None:
        for view in views:
            storage = view["storage"]
            if _is_contiguous(view):
                start = view["offset"] * getattr(torch, view["dtype"]).itemsize
                pieces.setdefault(storage, set()).add((start, start + _bytes(view)))
            read[storage] = max(read.get(storage, 0), _bytes(view), _longest_run(pieces.get(storage, ())))

    def is_whole(view: View) -> bool:
        return read.get(view["storage"], -1) >= _bytes(view)

    note(check.got + check.want)
    covers: dict[str, list[str]] = {}
    for index in reversed(needed_steps(tape.steps, list(read), check.step)):
        step = tape.steps[index]
        if "binary" in step:
            written = {each["tensor"] for each in step["binary"]["parameters"] if each["writes"]}
            whole = [name for name, view in step["tensors"].items() if name in written and is_whole(view)]
            if whole:
                note(list(step["tensors"].values()))
            if whole and index in tape.cases:
                covers[tape.cases[index]] = whole
        elif "op" in step:
            operands = _views_in([step["args"], list(step["kwargs"].values())])
            results = [view for view in step["results"] if view] or operands[:1]
            if any(map(is_whole, results)):
                note(operands)
    return replace(check, covers=covers)


def _bytes(view: View) -> int:
    sizes = [size for size, stride in zip(view["shape"], view["stride"], strict=True) if stride]
    return int(math.prod(sizes) * getattr(torch, view["dtype"]).itemsize)


def _is_contiguous(view: View) -> bool:
    step = 1
    for size, stride in zip(reversed(view["shape"]), reversed(view["stride"]), strict=True):
        if size != 1 and stride != step:
            return False
        step *= size
    return True


def _longest_run(pieces: Iterable[tuple[int, int]]) -> int:
    """Of pieces that touch, as those of a tensor that was split."""
    longest = start = end = 0
    for first, last in sorted(pieces):
        if first > end:
            start = first
        end = max(end, last)
        longest = max(longest, end - start)
    return longest


def _views_in(value: Any) -> list[View]:
    if isinstance(value, list):
        return [view for member in value for view in _views_in(member)]
    return [value] if isinstance(value, dict) and "storage" in value else []
