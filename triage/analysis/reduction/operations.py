"""Edits of IR: of its operations, its regions and the options in its first line."""

import re
from collections.abc import Iterator
from functools import partial

from triage.analysis.reduction.ir import FUNCTION, IrEdit, Module, Operation
from triage.analysis.reduction.search import Pass
from triage.analysis.reduction.statements import chunks

_PARTS = (2, 4, 8, 16)
_TYPE = r"(?:[\w!.]+(?:<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>)?)"
_TENSOR = re.compile(r"tensor<((?:\d+x)+)(.*?)(, #.*)?>$")
_MEMORY_OPERANDS = {"tt.load": 1, "tt.store": 2}


def ir_passes() -> list[Pass[Module]]:
    passes: list[Pass[Module]] = [lambda _: [{}], options, masks]  # the empty edit removes dead code
    for parts in _PARTS:
        passes += [partial(deletions, parts=parts), partial(bypasses, parts=parts)]
    return [*passes, regions, partial(deletions, parts=None), earlier_values, constants]


def options(module: Module) -> list[IrEdit]:
    """TTIR that needs no passes of the front end's stage can be given to `triton.compile`."""
    words = module.rows[0].split(" ")
    edits: list[IrEdit] = [{0: module.rows[0].replace("stage=source", "stage=ttir")}]
    for option in words[4:]:
        edits.append({0: " ".join(word for word in words if word != option)})
    return edits


def deletions(module: Module, parts: int | None) -> list[IrEdit]:
    """The operations that use a deleted result go with it."""
    edits: list[IrEdit] = []
    for chunk in chunks([each for each in module.operations if not each.ends_region], parts):
        edits.append({line: None for operation in chunk for line in operation.removal})
    return edits


def masks(module: Module) -> list[IrEdit]:
    """Loads and stores without their masks: all, and then each."""
    shorter: dict[int | str, str | None] = {}
    for operation in module.operations:
        optional = operation.operands[_MEMORY_OPERANDS.get(operation.name, len(operation.operands)) :]
        if optional:
            shorter[operation.first] = operation.head.replace(f", {', '.join(optional)} ", " ")
    return [shorter, *({line: text} for line, text in shorter.items())]


def bypasses(module: Module, parts: int) -> list[IrEdit]:
    """A run of operations passes on operands of their results' types."""
    shortcuts = []
    for operation, alike in _alike(module):
        operands = [name for name in alike if name in operation.operands]
        if operands:
            shortcuts.append((operation.results[0], operands[-1]))
    return [dict(chunk) for chunk in chunks(shortcuts, parts)]


def earlier_values(module: Module) -> list[IrEdit]:
    edits: list[IrEdit] = []
    for operation, alike in reversed(list(_alike(module))):
        chosen = [*alike[:1], *(name for name in alike if name in operation.operands), *alike[-1:]]
        edits += [{operation.results[0]: name} for name in dict.fromkeys(chosen)]
    return edits


def constants(module: Module) -> list[IrEdit]:
    edits: list[IrEdit] = []
    for operation in reversed(module.operations):
        kind = _result_type(operation)
        if not kind or "!" in kind:
            continue
        tensor = _TENSOR.match(kind)
        element = tensor[2] if tensor else kind
        one = "1.0" if "f" in element else "1"
        if element == "i1":
            one = "true"
        value = f"dense<{one}>" if tensor else one
        if value != "true":
            value += f" : {kind}"
        start = operation.head.removesuffix(operation.body)
        edits.append({operation.first: f"{start}arith.constant {value}"})
    return edits


def regions(module: Module) -> list[IrEdit]:
    """No iteration of a loop, its first, or one branch of an `if`."""
    edits: list[IrEdit] = []
    for operation in module.operations:
        if operation.name not in ("scf.for", "scf.if"):
            continue
        starts = dict(re.findall(r"(%[\w.$-]+) = (%[\w.$#-]+)", operation.body))  # the first is the index
        if operation.name == "scf.for":
            edits.append(operation.removal | _results_as(operation, list(starts.values())[1:]))
        depth = len(operation.enclosing)
        inner = [each for each in module.operations if operation.first < each.first < operation.last]
        for opening in dict.fromkeys(each.enclosing[depth] for each in inner):
            own = [each for each in inner if each.enclosing[depth:] == (opening,)]
            edit = operation.removal | starts
            for each in own:
                if each.ends_region:
                    edit |= _results_as(operation, each.operands)
                else:
                    edit |= {line: module.rows[line][2:] for line in range(each.first, each.last + 1)}
            edits.append(edit)
    return edits


def _results_as(operation: Operation, values: list[str]) -> dict[int | str, str | None]:
    names = operation.results
    if len(names) == 1 and len(values) > 1:
        names = [f"{names[0]}#{index}" for index in range(len(values))]
    return dict(zip(names, values, strict=False))


def _alike(module: Module) -> Iterator[tuple[Operation, list[str]]]:
    """Each operation with one result, and the values of that type which it can use, the earliest first."""
    known: list[tuple[str, str, int]] = []  # a name, its type, and the line that opens its region
    for number, row in enumerate(module.rows):
        if FUNCTION.match(row):
            known += [(name, kind, number) for name, kind in re.findall(rf"(%[\w.$-]+): ({_TYPE})", row)]
    for operation in module.operations:
        wanted = _result_type(operation)
        if wanted:
            yield (
                operation,
                [name for name, kind, at in known if kind == wanted and at in operation.enclosing],
            )
            known.append((operation.results[0], wanted, operation.enclosing[-1]))


def _result_type(operation: Operation) -> str | None:
    """A wrong guess costs a trial that does not parse."""
    listed = re.findall(_TYPE, operation.body.rpartition(" : ")[2])
    if len(operation.results) != 1 or operation.first != operation.last or not listed:
        return None
    kind = str(listed[0] if operation.name == "tt.addptr" else listed[-1])
    if operation.name == "tt.load":
        return re.sub(r"!tt\.ptr<(.*?)(?:, \d)?>", r"\1", kind, count=1)
    if operation.name.startswith("arith.cmp"):
        return _TENSOR.sub(r"tensor<\1i1\3>", kind) if _TENSOR.match(kind) else "i1"
    return kind
