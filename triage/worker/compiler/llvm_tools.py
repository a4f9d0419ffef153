"""The `opt` and `llc` lines that match Triton's own calls into LLVM, and running them in their place."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from triage.model.components import LlvmCall
from triage.worker.errors import Unsupported

_INPUT = "input.ll"
_NOTE = "llvm-call.json"
_UNREADABLE = re.compile(
    rf"{re.escape(_INPUT)}:\d+:\d+: (error: .*)|(input module (?:is broken|cannot be).*)"
)
# The tools go on without a processor or feature that they do not know, and then make other code.
_UNKNOWN = re.compile(
    r"'\S+' is not a recognized (?:processor|feature)|Unknown command line argument '\S+'"
    r"|unable to get target for '\S+'|invalid target '\S+'|No available targets are compatible"
)
_LACKING_SWITCH = re.compile(r"Unknown command line argument '(-(?:nvptx|amdgpu)-[\w-]+)'")
_TOO_NEW_PTX = re.compile(r"'\+ptx(\d+)' is not a recognized feature")
_CALLED_INTRINSIC = re.compile(r"^\.extern \.func .*?\b(llvm\.[\w.]+)", re.MULTILINE)
# Later LLVMs turn each old name back into the new one as they read it.
_OLDER_INTRINSICS = {
    "@llvm.nvvm.barrier.cta.sync.aligned.all(": "@llvm.nvvm.barrier.n(",
    "@llvm.nvvm.barrier.cta.sync.all(": "@llvm.nvvm.barrier.sync(",
    "@llvm.nvvm.barrier.cta.sync.count(": "@llvm.nvvm.barrier.sync.cnt(",
}
_CAPTURES = re.compile(r" captures\(([^)]*)\)")
_LIFETIME = re.compile(r"^.*@llvm\.lifetime\.(?:start|end)\b.*\n", re.MULTILINE)
_KERNEL = re.compile(r"^define [^@\n]*\bptx_kernel [^@\n]*(@[\w$.]+)\(", re.MULTILINE)
_BOUND = re.compile(r'"nvvm\.(reqntid|maxntid|maxnreg)"="(\d+)')


def llc_arguments(
    text: str,
    triple: str,
    cpu: str,
    features: str,
    flags: Sequence[str],
    fuses: bool,
    *_: object,
    **more: object,
) -> list[str]:
    """Takes what `translate_to_asm` takes."""
    arguments = ["-O3", f"-mtriple={triple}", f"-mcpu={cpu}", "-relocation-model=pic", "-trap-unreachable"]
    if features:
        arguments.append(f"-mattr={features}")
    if fuses:
        arguments.append("-fp-contract=fast")
    switches = list(flags)
    if triple.startswith("nvptx") and "p3:32:32" in text:  # some releases set it once for the process
        switches.append("nvptx-short-ptr")
    if more.get("sched4reg"):
        switches.append("nvptx-sched4reg")
    return arguments + [f"-{switch}" for switch in dict.fromkeys(switches)]


def opt_arguments(level: object, cpu: str = "", features: str = "", *_: object, **more: object) -> list[str]:
    """Takes what `optimize_module` takes after the module."""
    # Triton has a pass of its own that splits phis of structs. Without that, no loop's sums are vectorised.
    passes = "function(reg2mem,sroa),default<O3>"
    arguments = ["-S", f"-passes={passes}", "-passes-ep-vectorizer-start=instcombine"]
    if cpu.startswith("gfx"):
        arguments.append(f"-mcpu={cpu}")
    if features:
        arguments.append(f"-mattr={features}")
    if more.get("disable_slp_vectorizer"):
        arguments.append("-vectorize-slp=false")
    return arguments


def note_call(folder: Path, call: LlvmCall | None) -> None:
    """In a file, since LLVM may then end the process."""
    (folder / _NOTE).write_text(json.dumps(call and vars(call)))


def noted_call(folder: Path) -> LlvmCall | None:
    noted = json.loads((folder / _NOTE).read_text())
    return LlvmCall(**noted) if noted else None


def run_tool(program: str, arguments: list[str], text: str, folder: Path) -> str:
    """The tool's output. Where it dies, so does this process, as if Triton's own LLVM had."""
    is_respelled = False
    while True:
        done = _call(program, arguments, text, folder)
        fitting = _fitting(program, arguments, done.stderr, folder)
        if fitting != arguments:
            arguments = fitting
        elif _misreading(text, done) and not is_respelled:
            text, is_respelled = for_older_llvm(text), True
        else:
            break
        note_call(folder, LlvmCall(flags=arguments, is_adapted=True))
    reason = _misreading(text, done)
    if reason:
        raise Unsupported(f"{Path(program).name} cannot read that LLVM IR: {reason}")
    unknown = _UNKNOWN.search(done.stderr)
    if unknown:
        raise Unsupported(f"{Path(program).name} says: {unknown[0]}")
    if done.returncode:
        _end_like(done.returncode, done.stderr)
    return done.stdout


def for_older_llvm(text: str) -> str:
    """The same IR in spellings that LLVM had before 21, and that later ones still read."""
    text = _CAPTURES.sub(lambda found: " nocapture" if found[1] == "none" else "", text)
    text = _LIFETIME.sub("", text).replace(" nocreateundeforpoison", "").replace("icmp samesign ", "icmp ")
    for newer, older in _OLDER_INTRINSICS.items():
        text = text.replace(newer, older)
    kernel, bounds = _KERNEL.search(text), _BOUND.findall(text)
    if not kernel or not bounds:
        return text
    last = max(map(int, re.findall(r"^!(\d+) = ", text, re.MULTILINE)), default=0)
    for number, (name, value) in enumerate(bounds, last + 1):
        key = name if name == "maxnreg" else f"{name}x"
        text += (
            f'\n!nvvm.annotations = !{{!{number}}}\n!{number} = !{{ptr {kernel[1]}, !"{key}", i32 {value}}}\n'
        )
    return text


def _fitting(program: str, arguments: list[str], complaints: str, folder: Path) -> list[str]:
    """Triton too sets only the switches that its LLVM has, and asks for no newer PTX than that knows."""
    lacking = _LACKING_SWITCH.findall(complaints)
    arguments = [each for each in arguments if each not in lacking]
    too_new = _TOO_NEW_PTX.search(complaints)
    if not too_new:
        return arguments
    listed = _call(program, ["-mtriple=nvptx64", "-mattr=help"], "", folder).stderr
    known = [int(each) for each in re.findall(r"^ +ptx(\d+) ", listed, re.MULTILINE)]
    newest = max((each for each in known if each < int(too_new[1])), default=too_new[1])
    return [each.replace(f"+ptx{too_new[1]}", f"+ptx{newest}") for each in arguments]


def _misreading(text: str, done: subprocess.CompletedProcess[str]) -> str | None:
    """Without a word, an older `llc` drops the launch bounds, or calls an unknown intrinsic."""
    if done.returncode:
        unreadable = _UNREADABLE.search(done.stderr)
        return (unreadable[1] or unreadable[2]) if unreadable else None
    called = _CALLED_INTRINSIC.search(done.stdout)
    if called:
        return f"it does not know {called[1]}"
    if any(name not in done.stdout for name, _ in _BOUND.findall(text)):
        return "it drops the launch bounds"
    return None


def _call(
    program: str, arguments: Sequence[str], text: str, folder: Path
) -> subprocess.CompletedProcess[str]:
    (folder / _INPUT).write_text(text)
    seconds_left = signal.getitimer(signal.ITIMER_REAL)[0]
    try:
        return subprocess.run(
            [program, *arguments, _INPUT, "-o", "-"],
            cwd=folder,
            env=os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=0.95 * seconds_left or None,  # so that it ends before this process does
        )
    except OSError as error:
        raise Unsupported(f"{Path(program).name} does not start: {error.strerror}") from error
    except subprocess.TimeoutExpired:
        _end_like(-signal.SIGALRM, "")


def _end_like(returncode: int, stderr: str) -> NoReturn:
    sys.stderr.write(stderr)
    sys.stderr.flush()
    if returncode < 0:
        if returncode != -signal.SIGKILL:
            signal.signal(-returncode, signal.SIG_DFL)
        signal.raise_signal(-returncode)
    os._exit(returncode)
