"""Names a script's distinct launches, in the same words under every revision, recorded or live."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from triage.files import digest
from triage.model.kernels import Json
from triage.model.results import untestable
from triage.wording import ordinal
from triage.worker.compiler import descriptors
from triage.worker.errors import CannotProbe
from triage.worker.subjects.traits import Traits, is_unsteady, short_dtype, telling_words, traits_of

MAX_CASES = 10_000
# A loop that launches one kernel with a running index is not a thousand cases.
CASES_PER_SHAPE = 4
_LARGEST_MAGNITUDE = 7
NO_LAUNCH = untestable(
    "The script launched no Triton kernel. Make it call the kernel, or what torch.compile returns, "
    "on tensors with device='cuda'."
)


@dataclass(frozen=True)
class Sighting:
    """A launch, as far as it is the same whether it is recorded or live."""

    kernel: str
    label: str | None
    given: Json  # a `summary` of its arguments and options, without those that an autotuner adds
    scalars: Collection[str]
    tensors: Mapping[str, Any]
    grid: Sequence[int] | None  # None if it depends on a config

    @property
    def identity(self) -> str:
        return digest(self.label, self.kernel, self.given, self.grid)

    @property
    def plain_name(self) -> str:
        """After its workload or test, or else its largest tensor."""
        largest = max(self.tensors.values(), key=lambda tensor: tensor.numel(), default=None)
        return f"{self.kernel} {self.label or ('' if largest is None else describe_tensor(largest))}".strip()

    @property
    def traits(self) -> Traits:
        return traits_of(self.given, self.scalars, self.grid)


class CaseNames:
    """The first launch gets the plain name. Each later one of that name adds what tells it from those."""

    def __init__(self, notes: set[str]) -> None:
        self._notes = notes
        self._seen: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._names: dict[str, str] = {}  # by identity
        self._taken: set[str] = set()
        self._namesakes: dict[str, list[Traits]] = {}  # by plain name

    def add(self, launch: Sighting, *, fails: bool = False) -> str | None:
        """The name of a launch that is a new case.

        With `fails`, it has an error that none of the kernel's cases has.
        """
        if launch.identity in self._seen:
            return None
        self._seen.add(launch.identity)
        given, scalars = launch.given, launch.scalars
        shape = digest(launch.label, launch.kernel, {k: v for k, v in given.items() if k not in scalars})
        self._counts[shape] += 1
        size = launch.grid and math.prod(launch.grid).bit_length()
        kind = digest(shape, {name: specialised(given.get(name)) for name in sorted(scalars)}, size)
        kinds = {kind, *(f"{shape} {name} {_magnitude(name, given.get(name))}" for name in scalars)}
        is_new_kind = not kinds <= self._seen
        self._seen |= kinds
        if self._counts[shape] > CASES_PER_SHAPE and not is_new_kind:
            if fails:  # other revisions lack this case, so it must not change their names
                return f"{self.name_of(launch)} (launch {self._counts[shape]})"
            self._notes.add(
                f"Of {launch.kernel}'s launches that differ only in numbers, the first {CASES_PER_SHAPE} "
                "count, and each that compiles differently or has a grid or integer of another magnitude."
            )
            return None
        if len(self._names) >= MAX_CASES:
            raise CannotProbe(f"There are over {MAX_CASES:,} distinct launches. Give a part of them.")
        name = self._names[launch.identity] = self.name_of(launch)
        self._taken.add(name)
        self._namesakes.setdefault(launch.plain_name, []).append(launch.traits)
        return name

    def case_of(self, launch: Sighting) -> str | None:
        """The case that it repeats exactly, if any."""
        return self._names.get(launch.identity)

    def name_of(self, launch: Sighting) -> str:
        """The name that it has, or would get next."""
        if launch.identity in self._names:
            return self._names[launch.identity]
        earlier = self._namesakes.get(launch.plain_name, [])
        name = " ".join([launch.plain_name, *telling_words(launch.traits, earlier)])
        if name in self._taken:  # the values differ, and print alike
            return f"{name} launch={ordinal(len(earlier) + 1)}"
        return name


def _magnitude(name: str, value: Any) -> int:
    """In powers of 8, for an integer's `summary`: it may bound a loop, and so decide what takes the time."""
    if not isinstance(value, str) or not value.isdecimal() or is_unsteady(name, value):
        return _LARGEST_MAGNITUDE
    return min(int(value).bit_length() // 3, _LARGEST_MAGNITUDE)


def specialised(value: Any) -> Any:
    """What any Triton may compile a number's `summary` by: its type, and whether it is 1 or divisible."""
    if isinstance(value, list):
        return [specialised(member) for member in value]
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"-?\d+", value):
        number = int(value)
        return -(2**31) <= number < 2**31, number < 2**63, number == 1, number % 16 == 0
    return "float" if re.fullmatch(r"-?(inf|nan|[\d.]+(e[-+]?\d+)?)", value) else value


def summary(value: Any) -> Any:
    """What tells one launch from another."""
    if isinstance(value, dict):
        return {name: summary(member) for name, member in value.items()}
    if isinstance(value, (tuple, list)):
        return [summary(member) for member in value]
    if isinstance(value, torch.Tensor):
        return [str(value.dtype), value.shape, value.stride(), value.data_ptr() % 16]
    if descriptors.is_descriptor(value) or isinstance(value, descriptors.MapArgument):
        return [summary(value.base), *descriptors.traits(value)]
    if hasattr(value, "base"):  # a reinterpreted tensor
        return [summary(value.base), str(getattr(value, "dtype", ""))]
    value = getattr(value, "value", value)
    return getattr(value, "__name__", None) or re.sub(" at 0x[0-9a-f]+", "", str(value))


def tensors_of(values: Json) -> dict[str, Any]:
    """The tensors among a launch's arguments, with those inside tuples and descriptors."""
    found: dict[str, Any] = {}
    for name, value in values.items():
        tensor = getattr(value, "base", value)
        tensor = getattr(tensor, "base", tensor)  # a descriptor of a reinterpreted tensor
        if isinstance(value, tuple):
            found |= tensors_of({f"{name}.{index}": member for index, member in enumerate(value)})
        elif isinstance(tensor, torch.Tensor):
            found[name] = tensor
    return found


def describe_tensor(tensor: Any) -> str:
    return f"{'x'.join(map(str, tensor.shape)) or '1'} {short_dtype(str(tensor.dtype))}"
