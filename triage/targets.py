"""The GPUs that kernels are compiled for, and how many blocks fit on one of their multiprocessors."""

import re
from dataclasses import dataclass, replace

from triage.errors import BadInput, did_you_mean

DEFAULT_TARGET = "cuda:90"
MAX_THREADS_PER_BLOCK = 1024


@dataclass(frozen=True)
class Target:
    """An architecture. A recorded script is told that it runs on `gpu`, a common one of that kind."""

    name: str
    gpu: str
    multiprocessors: int
    threads_per_sm: int
    blocks_per_sm: int
    shared_per_sm: int
    l2_bytes: int

    @property
    def backend(self) -> str:
        return self.name.partition(":")[0]

    @property
    def arch(self) -> int | str:
        arch = self.name.partition(":")[2]
        return int(arch) if self.backend == "cuda" else arch

    @property
    def capability(self) -> tuple[int, int]:
        return divmod(self.arch, 10) if isinstance(self.arch, int) else (9, int(self.arch[4]))

    @property
    def warp_size(self) -> int:
        return 32 if self.backend == "cuda" else 64

    @property
    def shared_per_block(self) -> int:
        reserved = 1024 if self.backend == "cuda" and self.capability >= (8, 0) else 0
        return self.shared_per_sm - reserved

    def resident_blocks(self, threads: int, registers: int, shared: int) -> int:
        """Blocks that run at once on one multiprocessor; 0 if the kernel cannot be launched."""
        if threads > MAX_THREADS_PER_BLOCK:
            return 0
        warps = -(-threads // self.warp_size)
        # Each quarter of a multiprocessor has 512 registers a lane, handed out to warps in eights.
        by_registers = 4 * (512 // _round_up(max(registers, 1), 8)) // warps
        taken = _round_up(shared + self.shared_per_sm - self.shared_per_block, 128)
        by_shared = self.shared_per_sm // taken if taken else self.blocks_per_sm
        return min(self.blocks_per_sm, self.threads_per_sm // threads, by_registers, by_shared)


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


TARGETS = {
    target.name: target
    for target in (
        Target("cuda:70", "Tesla V100-SXM2-32GB", 80, 2048, 32, 96 << 10, 6 << 20),
        Target("cuda:75", "Tesla T4", 40, 1024, 16, 64 << 10, 4 << 20),
        Target("cuda:80", "NVIDIA A100-SXM4-80GB", 108, 2048, 32, 164 << 10, 40 << 20),
        Target("cuda:86", "NVIDIA A40", 84, 1536, 16, 100 << 10, 6 << 20),
        Target("cuda:87", "Orin", 16, 1536, 16, 164 << 10, 4 << 20),
        Target("cuda:89", "NVIDIA L40S", 142, 1536, 24, 100 << 10, 96 << 20),
        Target("cuda:90", "NVIDIA H100 80GB HBM3", 132, 2048, 32, 228 << 10, 50 << 20),
        Target("cuda:100", "NVIDIA B200", 148, 2048, 32, 228 << 10, 126 << 20),
        Target("cuda:103", "NVIDIA B300", 148, 2048, 32, 228 << 10, 126 << 20),
        Target("cuda:120", "NVIDIA GeForce RTX 5090", 170, 1536, 24, 100 << 10, 96 << 20),
        Target("cuda:121", "NVIDIA GB10", 48, 1536, 24, 100 << 10, 24 << 20),
        Target("hip:gfx90a", "AMD Instinct MI210", 104, 2048, 32, 64 << 10, 8 << 20),
        Target("hip:gfx942", "AMD Instinct MI300X", 304, 2048, 32, 64 << 10, 4 << 20),
        Target("hip:gfx950", "AMD Instinct MI350X", 256, 2048, 32, 160 << 10, 4 << 20),
    )
}


def nearest_target(name: str) -> Target:
    """For an NVIDIA GPU that is here. One that the table lacks gets the limits of the nearest in it."""
    known = (target for target in TARGETS.values() if target.backend == "cuda")
    arch = int(name.partition(":")[2])
    return replace(min(known, key=lambda target: abs(int(target.arch) - arch)), name=name)


def find_target(name: str) -> Target:
    if name not in TARGETS:
        word = re.sub(r"^(sm|cuda|hip)[_:]?|\.|(?<=\d\d)a$", "", name.lower())
        meant = (t.name for t in TARGETS.values() if word in (str(t.arch), *re.split("[ -]", t.gpu.lower())))
        hint = did_you_mean(next(meant, name.lower()), TARGETS)
        raise BadInput(f"Unknown target {name!r}.{hint} The targets are {', '.join(TARGETS)}.")
    return TARGETS[name]
