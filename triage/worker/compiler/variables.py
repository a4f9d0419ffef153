"""The environment variables that Triton's compiler reads. It needs no Triton."""

import re
from collections.abc import Iterable

_KNOB = re.compile("TRITON_|MLIR_|LLVM_|DISABLE_|PTXAS_|AMDGCN_|NVPTX_|USE_.*_LOC|ROCM_PATH$")
_HAS_EFFECTS = re.compile("DUMP|KERNEL_OVERRIDE|SWAP|PLUGIN|REPRODUCER|REMARK|TIMING|ALWAYS_COMPILE|_LOC$")


def is_knob(name: str) -> bool:
    return bool(_KNOB.match(name))


def have_effects(names: Iterable[str]) -> bool:
    """Whether with these set, a compile prints, or reads and writes files that are not known here."""
    return any(is_knob(name) and _HAS_EFFECTS.search(name) for name in names)
