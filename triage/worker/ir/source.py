"""Hands IR to Triton's compiler in the place of its front end's.

`triton.compile(path)` would not do: it cannot run the TTIR stage, up to 3.2 it reads the signature by a
pattern that fails on much valid IR, and an error in parsing cannot be told from one in compiling.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import triton
import triton.backends.compiler
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import ASTSource, make_backend

from triage.files import digest
from triage.model.subjects import IrKernel, IrStage
from triage.model.targets import Target

_FIRST_TO_RUN: dict[IrStage, str] = {"source": "ttir", "ttir": "ttgir", "ttgir": "llir"}


class IrSource(ASTSource):
    """`types` are those of the arguments that a launch is known to pass."""

    def __init__(self, kernel: IrKernel, target: Target, folder: Path, types: Sequence[str]) -> None:
        self._kernel = kernel
        self._target = GPUTarget(target.backend, target.arch, target.warp_size)
        self._folder = folder
        self._parsed = ""
        # What Triton reads of a source:
        self.name = "kernel"  # of the files in its cache
        self.ext = _FIRST_TO_RUN[kernel.stage]
        self.language = getattr(getattr(triton.backends.compiler, "Language", None), "TRITON", None)
        self.signature = {str(index): kind for index, kind in enumerate(types)}
        self.constants: dict[str, Any] = {}

    def check_syntax(self) -> None:
        """Raises if this Triton cannot parse it."""
        context = ir.context()
        ir.load_dialects(context)
        make_backend(self._target).load_dialects(context)
        if hasattr(context, "disable_multithreading"):  # its threads would outlive it
            context.disable_multithreading()
        self.make_ir(context)

    def compile(self) -> Any:
        compiled = triton.compile(self, target=self._target, options=dict(self._kernel.options))
        if self._kernel.stage != "source":
            compiled.asm[self._kernel.stage] = self._parsed or self._kernel.text
        return compiled

    def hash(self) -> str:
        return digest(self._kernel.stage, self._kernel.text)

    def make_ir(self, *arguments: Any) -> Any:
        """In every release the context comes last.

        IR without locations gets its file's name as theirs. A relative one lets the compile be kept.
        """
        context = arguments[-1]
        name = f"kernel{self._kernel.suffix}"
        folder = self._folder / str(os.getpid())  # forks parse side by side
        folder.mkdir(exist_ok=True)
        (folder / name).write_text(self._kernel.text, encoding="utf-8")
        here = Path.cwd()
        os.chdir(folder)
        try:
            module = ir.parse_mlir_module(name, context)
        finally:
            os.chdir(here)
            (folder / name).unlink()
        module.context = context
        self._parsed = str(module)
        return module
