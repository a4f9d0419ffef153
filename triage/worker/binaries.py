"""Describes a compiled kernel: its resources, its fingerprint, and how to launch it without Triton."""

import math
import struct
import zlib
from pathlib import Path
from typing import Any

from triage.files import digest
from triage.targets import Target
from triage.worker import dataflow, machine_code, versions
from triage.worker.channel import Json, save_blob


def read_code(kernel: Any) -> machine_code.MachineCode:
    if "cubin" in kernel.asm:
        return machine_code.read_cubin(kernel.asm["cubin"])
    return machine_code.read_hsaco(kernel.asm["hsaco"], kernel.asm["amdgcn"])


def describe(function: Any, kernel: Any, bound: Json, grid: list[int], target: Target, blobs: Path) -> Json:
    code, threads, shared = read_code(kernel), versions.threads(kernel, target), kernel.metadata.shared
    arguments = list(versions.passed_arguments(function, kernel, bound))
    parameters, obstacle = _parameters(kernel, arguments)
    fit = target.resident_blocks(threads, code.registers, shared)
    running = min(fit, -(-math.prod(grid) // target.multiprocessors))
    scalars = [repr(value) for _, _, value in arguments if isinstance(value, (int, float))]
    binary = {
        "fingerprint": digest(code.digest, grid, threads, shared, scalars),
        "registers": code.registers,
        "stack_bytes": code.stack_bytes,
        "shared_bytes": shared,
        "blocks_per_sm": fit,
        "occupancy": running * threads / target.threads_per_sm,
        "grid": grid,
        "threads": threads,
        "entry": kernel.metadata.name,
        "code": save_blob(blobs, kernel.kernel),
        "parameters": parameters,
        "scratch_bytes": versions.scratch_bytes(kernel) * math.prod(grid),
        "unplayable": obstacle or versions.special_launch(kernel),
    }
    if not fit:
        needs = "shared memory" if shared > target.shared_per_block else "threads or registers"
        detail = f"{shared} bytes of shared memory, {threads} threads, {code.registers} registers"
        reason = f"OutOfResources: needs more {needs} than {target.name} has"
        binary["result"] = {"outcome": "fail", "signature": reason, "detail": detail}
    return binary


def stages(kernel: Any, blobs: Path) -> dict[str, str]:
    texts = {name: text for name, text in kernel.asm.items() if isinstance(text, str) and name != "source"}
    return {name: save_blob(blobs, zlib.compress(text.encode(), 1)) for name, text in texts.items()}


def _parameters(kernel: Any, arguments: list[tuple[str, str, Any]]) -> tuple[list[Json], str | None]:
    """What to pass for each parameter, and why a launch without Triton cannot work, if it cannot."""
    if any("desc" in kind.lower() for _, kind, _ in arguments):
        return [], "it takes a tensor descriptor"
    read, written = dataflow.accessed(kernel.asm.get("ttir", ""), len(arguments))
    sizes = machine_code.parameter_sizes(kernel.asm.get("ptx", ""))
    parameters: list[Json] = []
    for index, (name, kind, value) in enumerate(arguments):
        if kind.startswith("*") and not isinstance(value, int):
            parameters.append({"tensor": name, "reads": index in read, "writes": index in written})
        else:
            parameters.append({"value": _packed(kind, value).hex()})
    if "cubin" not in kernel.asm:
        return parameters, "only NVIDIA binaries are replayed"
    if len(sizes) < len(arguments) or any(size != 8 for size in sizes[len(arguments) :]):
        return parameters, "its parameters are not laid out as expected"
    if any(isinstance(value, int) and value >> 52 == 0x5A5 for _, _, value in arguments):
        return parameters, "it takes an address as an integer"
    return parameters + [{"scratch": True}] * (len(sizes) - len(arguments)), None


def _packed(kind: str, value: Any) -> bytes:
    """Eight bytes, little-endian: the driver takes as many as the parameter has."""
    if kind in ("fp16", "fp32", "f32", "fp64", "bf16"):
        form = {"fp16": "<e", "fp64": "<d"}.get(kind, "<f")
        try:
            packed = struct.pack(form, value)
        except OverflowError:
            packed = struct.pack(form, math.copysign(math.inf, value))
        return packed[2 if kind == "bf16" else 0 :].ljust(8, b"\0")
    return (int(value) % 2**64).to_bytes(8, "little")
