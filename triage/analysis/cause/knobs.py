"""The settings of a whole process that may undo a regression, and the lines that make them."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from triage.analysis.cause.judging import Symptom
from triage.model.components import Component, Knob

PTXAS_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
# LLVM asks its gate for passes only while Triton has it dump the IR. No function is named, so none is dumped.
_GATE_VARIABLES = {"LLVM_IR_ENABLE_DUMP": "1"}
_GATE_OPTIONS = ["-filter-print-funcs=none"]
# Passes that have an option of their own, which needs no gate.
_OWN_OPTIONS = {"slp-vectorizer": "-vectorize-slp=false", "vector-combine": "-disable-vector-combine"}
_BACKEND_SWITCHES = {"cuda": ("nvptx-sched4reg",)}
_ANY_BACKENDS_SWITCHES = ("disable-lsr", "disable-machine-licm", "disable-machine-sink")


def _of_variable(component: Component, name: str, value: str, *, is_unoptimised: bool = False) -> Knob:
    return Knob(
        name=f"{name}={value}", component=component, variables={name: value}, is_unoptimised=is_unoptimised
    )


PTXAS_OFF = _of_variable("ptxas", "DISABLE_PTXAS_OPT", "1", is_unoptimised=True)
LLVM_OFF = _of_variable("llvm-opt", "DISABLE_LLVM_OPT", "1", is_unoptimised=True)


def candidates(symptom: Symptom | None, backend: str, other_ptxas: Mapping[str, str]) -> Iterator[Knob]:
    """`other_ptxas` has the files of more assemblers, by version. Without a symptom, any may show later."""
    for switch in (*_BACKEND_SWITCHES.get(backend, ()), *_ANY_BACKENDS_SWITCHES):
        yield _of_variable("llvm-backend", "DISABLE_LLVM_OPT", switch)
    if symptom in ("slower", "suspected"):
        return
    yield PTXAS_OFF
    yield LLVM_OFF
    for version, file in other_ptxas.items():
        # Triton asks ptxas which version of PTX to write, and refuses one that is newer than it knows.
        variables = dict.fromkeys(PTXAS_VARIABLES, file)
        yield Knob(
            name=f"ptxas {version}", component="llvm-backend", variables=variables, is_other_ptxas=True
        )


def pass_limit(limit: int) -> Knob:
    """Only the first passes of LLVM's optimiser run. -1 lists them all."""
    options = [f"-opt-bisect-limit={limit}", *_GATE_OPTIONS]
    return Knob(name=options[0], component="llvm-opt", variables=_GATE_VARIABLES, llvm_options=options)


def without_pass(name: str) -> Knob:
    knob = Knob(name=f"LLVM without {name}", component="llvm-opt", turns_off=name)
    if name in _OWN_OPTIONS:
        return replace(knob, llvm_options=[_OWN_OPTIONS[name]])
    return replace(knob, variables=_GATE_VARIABLES, llvm_options=[f"-opt-disable={name}", *_GATE_OPTIONS])


def line_of(knob: Knob) -> str:
    """Shell for variables alone, and otherwise Python."""
    if not knob.llvm_options:
        return "export " + " ".join(f"{name}={shlex.quote(value)}" for name, value in knob.variables.items())
    words = ", ".join(repr(word.encode()) for word in ("triton", *knob.llvm_options))
    count = len(knob.llvm_options) + 1
    variables = {**knob.variables, "TRITON_ALWAYS_COMPILE": "1"}
    return (
        "# Before the first launch. Triton's cache does not know of LLVM's options, so it is bypassed.\n"
        "import ctypes, os, triton._C.libtriton as library\n"
        f"os.environ.update({variables!r})\n"
        f"words = (ctypes.c_char_p * {count})({words})\n"
        f'ctypes.CDLL(library.__file__).LLVMParseCommandLineOptions({count}, words, b"")'
    )
