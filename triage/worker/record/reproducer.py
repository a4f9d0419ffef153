"""Writes one launch as a file that needs only torch and Triton."""

import contextlib
import os
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

from triage.model.kernels import TENSOR_MAP_BYTES, Binary, Json
from triage.model.variants import Prints
from triage.worker.compiler.configs import is_mere_default
from triage.worker.compiler.descriptors import MapArgument, is_descriptor
from triage.worker.compiler.pinned import PinnedFunction
from triage.worker.compiler.precompiled import Precompiled
from triage.worker.errors import CannotProbe
from triage.worker.record.recorder import Call
from triage.worker.record.reproducer_source import Source, Unwritable
from triage.worker.record.tape import Tape, unrecorded
from triage.worker.subjects.case_names import tensors_of

_LITERAL_VALUES = 64
_READ_VALUES = 1 << 24

_FILE = '''"""Launches {kernel} once, and prints {printed}."""

{imports}
{constants}

{functions}

def main():
    torch.manual_seed(0)
{inputs}

    def launch():
        return {launched}[{grid}](
{arguments}
        ){result}

    print(f"Triton {{triton.__version__}} on {{torch.cuda.get_device_name()}}")
{ending}


if __name__ == "__main__":
    main()
'''
_PRINTED = {"time": "its registers, spills and time", "outputs": "sums of its outputs"}
_ENDINGS = {
    "time": """compiled = launch()
microseconds = 1000 * triton.testing.do_bench(launch)
print(f"{{compiled.n_regs}} registers, {{4 * compiled.n_spills}} spilled bytes, {{microseconds:.1f}} us")""",
    "outputs": """launch()
for name, output in {{{outputs}}}.items():
    values = output.flatten().double().nan_to_num(1e6, 2e6, -2e6)
    print(name, "sum", values.sum().item(), "weighted by place", values.cumsum(0).mean().item())""",
}
_ALLOCATOR = 'triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))'


def write_reproducer(call: Call, tape: Tape, binary: Binary, prints: Prints) -> str:
    """The file's text. Raises `Unwritable`."""
    source, bound = Source(), call.bound()
    function = call.function.jit if isinstance(call.function, Precompiled) else call.function
    if not function:
        raise Unwritable("it is compiled from a file of IR, which --kernel takes by itself")
    kernel = source.name(function, call.kernel)
    inputs = _Inputs(source, tape, bound)
    arguments = [f"{name}={inputs.spell(name, value)}," for name, value in bound.items()]
    for name, value in call.kwargs.items():
        if name not in bound and value is not None and not is_mere_default(name, value):
            arguments.append(f"{name}={source.spell(value)},")
    launched, result = kernel, ""
    if isinstance(function, PinnedFunction):
        launched = source.reserve("binary")
        result = f" or {launched}"
        arguments = [f"{inputs.spell(name, value)}," for name, value in bound.items()]
        inputs.lines += _compile_as_inductor(source, call, kernel, launched)
    written = {parameter.tensor for parameter in binary.parameters if parameter.writes}
    tensors = {name: tensor for name, tensor in tensors_of(bound).items() if name in written}
    outputs = ", ".join(f'"{name}": {inputs.spell(name, tensor)}' for name, tensor in tensors.items())
    if binary.scratch_bytes:
        inputs.lines.append(_ALLOCATOR)
    return _FILE.format(
        kernel=kernel,
        launched=launched,
        result=result,
        printed=_PRINTED[prints],
        ending=textwrap.indent(_ENDINGS[prints].format(outputs=outputs), " " * 4),
        imports="\n".join(sorted(source.imports | {"import torch"}, key=lambda s: (s[0] == "f", s))),
        constants="".join(f"\n{line}" for line in source.constants) + "\n" * bool(source.constants),
        functions="\n\n".join(source.functions),
        inputs=textwrap.indent("\n".join(inputs.lines), " " * 4),
        grid=tuple(call.blocks()),
        arguments=textwrap.indent("\n".join(arguments), " " * 12),
    )


def _compile_as_inductor(source: Source, call: Call, kernel: str, variable: str) -> list[str]:
    """A plain launch would be specialised by its arguments, and Inductor's is not."""
    pin, bound = call.function.specialisation, call.bound()
    constants = {each.name: bound[each.name] for each in call.function.params if each.is_constexpr}
    options = {name: value for name, value in call.kwargs.items() if name not in bound and value is not None}
    options |= {name: call.kwargs[name] for name in ("num_warps", "num_stages")}
    spelt = ", ".join(
        f"{name!r}: {source.spell(value)}" for name, value in (constants | pin.constants).items()
    )
    lines = [
        f"signature = {pin.signature}",
        f"constants = {{{spelt}}}",
        f"attributes = {pin.attributes}",
        f"options = {options}",
        f"{variable} = triton.compile(",
        f"    triton.compiler.ASTSource({kernel}, signature, constants, attributes), options=options",
        ")",
    ]
    torchs_ptxas = Path(torch.__file__).absolute().parent / "bin/ptxas"
    if os.environ.get("TRITON_PTXAS_PATH") == str(torchs_ptxas):
        source.imports.add("import os")
        path = 'os.path.join(torch.__path__[0], "bin", "ptxas")'
        lines.insert(0, f'os.environ.setdefault("TRITON_PTXAS_PATH", {path})  # as Inductor does')
    return lines


class _Inputs:
    """Makes tensors with the launch's layouts. Those that share memory in the script share it here."""

    def __init__(self, source: Source, tape: Tape, bound: Json) -> None:
        self.lines: list[str] = []
        self._source, self._tape = source, tape
        self._variables: dict[str, str] = {}
        self._views: dict[int, set[str]] = defaultdict(set)
        for view in map(tape.view, tensors_of(bound).values()):
            self._views[view["storage"]].add(str(view))

    def spell(self, name: str, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self._tensor(name, value)
        if isinstance(value, tuple):
            members = [self.spell(f"{name}_{index}", member) for index, member in enumerate(value)]
            return self._source.sequence(value, members)
        if is_descriptor(value):
            return self._descriptor(name, value)
        if isinstance(value, MapArgument):
            return self._older_descriptor(name, value)
        if hasattr(value, "base"):
            return f"triton.reinterpret({self._tensor(name, value.base)}, {self._source.spell(value.dtype)})"
        return self._source.spell(value)

    def _descriptor(self, name: str, descriptor: Any) -> str:
        fields = dict(vars(descriptor))
        given = [self.spell(name, fields.pop(key)) for key in ("base", "shape", "strides", "block_shape")]
        for key, other in fields.items():
            if other not in (None, False, "zero"):  # older releases lack these fields
                given.append(f"{key}={self.spell(name, other)}")
        return f"{self._source.spell(type(descriptor))}({', '.join(given)})"

    def _older_descriptor(self, name: str, argument: MapArgument) -> str:
        tensor_map = argument.filled.tensor_map
        address = f"{self._tensor(name, argument.base)}.data_ptr()"
        if tensor_map.offset:
            address += f" + {tensor_map.offset}"
        given = ", ".join([address, *map(str, argument.filled.sizes)])
        kind = f"{len(tensor_map.shape)}d_tma_descriptor"
        variable = self._source.reserve(f"{name}_descriptor")
        if not argument.in_memory:
            self._source.imports.add(f"from triton.tools.experimental_descriptor import create_{kind}")
            self.lines.append(f"{variable} = create_{kind}({given})")
            return variable
        where = self._source.reserve(f"{name}_bytes")
        self.lines += [
            f"{variable} = torch.empty({TENSOR_MAP_BYTES}, dtype=torch.int8)",
            f"{where} = {variable}.numpy() if triton.__version__ < '3.2' else {variable}.data_ptr()",
            f"triton.runtime.driver.active.utils.fill_{kind}({given}, {where})",
            f"{variable} = {variable}.cuda()",
        ]
        return variable

    def _tensor(self, name: str, tensor: Any) -> str:
        view = self._tape.view(tensor)
        if str(view) in self._variables:
            return self._variables[str(view)]
        shape, stride, offset = tuple(view["shape"]), tuple(view["stride"]), view["offset"]
        if tensor.is_contiguous() and not offset and len(self._views[view["storage"]]) == 1:
            return self._assign(str(view), name, self._filled(tensor, shape))
        key = f"{view['storage']} {view['dtype']}"
        if key not in self._variables:
            size = view["bytes"] // tensor.element_size()
            self._assign(key, f"{name}_memory", self._filled(tensor, (size,)))
        return self._assign(
            str(view), name, f"{self._variables[key]}.as_strided({shape}, {stride}, {offset})"
        )

    def _assign(self, key: str, name: str, expression: str) -> str:
        self._variables[key] = self._source.reserve(name)
        self.lines.append(f"{self._variables[key]} = {expression}")
        return self._variables[key]

    def _filled(self, tensor: Any, shape: tuple[int, ...]) -> str:
        """Floats are random. Integers may be indices or lengths, so they keep their values or their range."""
        where = f'dtype={tensor.dtype}, device="cuda"'
        if tensor.is_floating_point() and tensor.element_size() == 1:
            return f'torch.randn({shape}, device="cuda").to({tensor.dtype})'
        if tensor.is_floating_point() or tensor.is_complex():
            return f"torch.randn({shape}, {where})"
        values = self._values(tensor)
        with unrecorded():
            if values is None or not values.any():
                return f"torch.zeros({shape}, {where})"
            if values.numel() <= _LITERAL_VALUES and tuple(values.shape) == shape:
                return f"torch.tensor({values.tolist()}, {where})"
            low, high = int(values.min()), min(int(values.max()) + 1, 2**63 - 1)
            made = f'torch.randint({low}, {high}, {shape}, device="cuda")'
            is_sorted = values.dim() > 0 and bool((values.diff() >= 0).all())
        return f"{made}{'.sort().values' * is_sorted}.to({tensor.dtype})"

    def _values(self, tensor: Any) -> Any:
        """None where a kernel computes them, or they are too many to make."""
        with contextlib.suppress(CannotProbe):
            if tensor.numel() <= _READ_VALUES:
                values = self._tape.on_host(tensor)
                with unrecorded():
                    return values.to(torch.int64)
        return None
