"""Dynamo on the stand-in GPU. It traces as it would on a real one, and never sees the stand-in.

It is installed as soon as Dynamo is imported, which may be in the midst of importing another part of torch.
So what needs more than Dynamo is imported only for the first function that is compiled.
"""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch._dynamo import convert_frame, eval_frame, guards, trace_rules, utils
from torch._dynamo.backends import inductor, registry
from torch._dynamo.types import ConvertFrameReturn, FrameAction, FrameExecStrategy
from torch._subclasses.meta_utils import MetaTensorDescriber

import triage.worker
from triage.model.messages import NeedsGraphs
from triage.model.variants import Generate
from triage.worker.inductor.compiled import Session
from triage.worker.inductor.leaving_out import NotGenerated, leave_out_function
from triage.worker.record.tape import unrecorded
from triage.worker.record.without_dynamo import let_compiler_in

_OWN_CODE = f"{Path(triage.worker.__file__).parent}/"
_EAGERLY = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)  # the function, and all that it calls


def install(session: Session) -> None:
    let_compiler_in()
    trace_rules.SKIP_DIRS.append(_OWN_CODE)
    trace_rules._recompile_re()
    utils.common_constant_types.add(type(torch.cuda.get_device_properties(0)))

    def backend(graph: Any, inputs: Any, options: Any = None, **_: object) -> Any:
        from triage.worker.inductor.graphs import compile_graph

        return compile_graph(session, graph, inputs, options or {})

    torch._TorchCompileInductorWrapper.__call__ = lambda wrapper, graph, inputs, **_: backend(
        graph, inputs, options=wrapper.config
    )
    registry._COMPILER_FNS[inductor.inductor.__name__] = backend
    _catch_frames(session)
    _describe_as_on_gpu()
    _keep_script_mode(session.tape.script_mode)
    if hasattr(eval_frame, "set_fullgraph_compiled_frame_count"):  # a function may have to run eagerly
        eval_frame.set_fullgraph_compiled_frame_count = lambda _: 1


def _catch_frames(session: Session) -> None:
    prepare = functools.cache(functools.partial(_prepare, session))
    dynamos = convert_frame.CatchErrorsWrapper.__call__

    def convert(wrapper: Any, frame: Any, *args: Any) -> Any:
        if frame.f_code.co_filename.startswith(_OWN_CODE):
            return ConvertFrameReturn(frame_exec_strategy=_EAGERLY)
        if not session.job.graphs:
            session.channel.send(NeedsGraphs())
            os._exit(0)
        try:
            with _out_of_sight(session):
                prepare()
                return dynamos(wrapper, frame, *args)
        except Exception as error:
            if not isinstance(getattr(error, "inner_exception", None), NotGenerated):
                leave_out_function(frame.f_code, NotGenerated.because_of(error))
            return ConvertFrameReturn(frame_exec_strategy=_EAGERLY)

    convert_frame.CatchErrorsWrapper.__call__ = convert


def _prepare(session: Session) -> None:
    from triage.worker.inductor import fake_gpu

    compiling = session.job.compiling
    has_gpu = isinstance(compiling, Generate) and compiling.on_gpu
    if has_gpu:
        with session.stand_in.undone(), unrecorded():
            torch.empty(1, device="cuda")  # autograd needs a context, also for fake tensors
    fake_gpu.install(session.job.target, has_gpu)


@contextlib.contextmanager
def _out_of_sight(session: Session) -> Iterator[None]:
    """Dynamo would trace the script's mode along with the script. It suspends the tape by itself."""
    tape = session.tape
    mode = tape.script_mode
    modes = utils.get_torch_function_mode_stack()
    _set_modes([each for each in modes if each is not mode])
    tape.script_mode = contextlib.nullcontext()
    try:
        yield
    finally:
        tape.script_mode = mode
        _set_modes(modes)


_set_modes = utils.set_torch_function_mode_stack


def _keep_script_mode(mode: Any) -> None:
    """Compiled code expects and restores the modes that Dynamo saw."""

    def set_modes(modes: list[Any]) -> None:
        kept = [each for each in utils.get_torch_function_mode_stack() if each is mode and each not in modes]
        _set_modes([*modes, *kept])

    utils.set_torch_function_mode_stack = set_modes
    guards.GuardBuilder.TORCH_FUNCTION_STATE = lambda *_: None


def _describe_as_on_gpu() -> None:
    describe = MetaTensorDescriber.describe_tensor

    def describe_tensor(describer: Any, tensor: Any, **options: Any) -> Any:
        description = describe(describer, tensor, **options)
        if description.device.type != "meta":
            return description
        return replace(description, device=torch.device("cuda", 0))

    MetaTensorDescriber.describe_tensor = describe_tensor
