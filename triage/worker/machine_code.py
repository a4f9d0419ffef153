"""Reads a compiled kernel's binary: its resources, and the bytes that decide how it runs."""

import hashlib
import re
import struct
from dataclasses import dataclass

_NV_REGISTER_COUNT = 0x2F
_NV_MIN_STACK_SIZE = 0x12
_NV_SIZED_VALUE = 4
# Instructions and constants. Bank 0 only holds the parameters, and the rest is names and line numbers.
_RUNS = re.compile(r"\.text|\.rodata|\.nv\.constant[1-9]|\.nv\.global\.init")


@dataclass(frozen=True)
class MachineCode:
    digest: str
    registers: int
    stack_bytes: int


def read_cubin(cubin: bytes) -> MachineCode:
    sections = _sections(cubin)
    info, largest, at = sections.get(".nv.info", b""), {_NV_REGISTER_COUNT: 0, _NV_MIN_STACK_SIZE: 0}, 0
    while at + 4 <= len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, at)
        if form == _NV_SIZED_VALUE and attribute in largest:  # a symbol's index, then its value
            largest[attribute] = max(largest[attribute], struct.unpack_from("<I", info, at + 8)[0])
        at += 4 + (size if form == _NV_SIZED_VALUE else 0)
    return MachineCode(_digest(sections), largest[_NV_REGISTER_COUNT], largest[_NV_MIN_STACK_SIZE])


def read_hsaco(hsaco: bytes, amdgcn: str) -> MachineCode:
    def field(name: str) -> int:
        return max(map(int, re.findall(rf"\.{name}:\s+(\d+)", amdgcn)), default=0)

    return MachineCode(_digest(_sections(hsaco)), field("vgpr_count"), field("private_segment_fixed_size"))


def parameter_sizes(ptx: str) -> list[int]:
    """The bytes of each parameter of the kernel's entry point."""
    entry = re.search(r"\.entry\s+\S+?\s*\((.*?)\)", ptx, re.DOTALL)
    declared = re.findall(r"\.param\b[^,]*?\.[bsuf](\d+)\b[^,\[]*(?:\[(\d+)\])?", entry[1] if entry else "")
    return [max(int(bits) // 8, 1) * int(count or 1) for bits, count in declared]


def _digest(sections: dict[str, bytes]) -> str:
    state = hashlib.sha256()
    for name in sorted(filter(_RUNS.match, sections)):
        state.update(sections[name])
    return state.hexdigest()


def _sections(elf: bytes) -> dict[str, bytes]:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", elf, table + size * index) for index in range(count)]
    names = elf[headers[names_index][1] :]
    return {
        names[name : names.index(0, name)].decode(): elf[at : at + length] for name, at, length in headers
    }
