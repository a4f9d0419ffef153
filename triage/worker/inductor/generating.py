"""Has the real AOTAutograd and Inductor compile one of Dynamo's graphs, and keeps the code unloaded."""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch._dynamo.device_interface import CudaInterface
from torch._functorch._aot_autograd import autograd_cache, graph_compile
from torch._inductor import compile_fx
from torch._inductor.codegen.triton import TritonScheduling
from torch._inductor.graph import GraphLowering
from torch._inductor.utils import aggregate_origins

from triage.model.kernels import Origin
from triage.model.results import Place
from triage.model.variants import Generate
from triage.worker.inductor import fake_gpu, guesses, wrapper_text
from triage.worker.inductor.compiled import Session
from triage.worker.inductor.eager import EagerGraph
from triage.worker.inductor.generated import GeneratedGraph
from triage.worker.inductor.launching import write_kernels_as_strings
from triage.worker.inductor.places import script_place, users_place

# None of these changes a kernel. They keep the code in Python, and away from every cache.
_INDUCTOR = {
    "triton.cudagraphs": False,
    "cpp_wrapper": False,
    "fx_wrapper": False,
    "compile_threads": 1,
    "fx_graph_cache": False,
    "fx_graph_remote_cache": False,
    "force_disable_caches": False,
    "freezing": False,
    "trace.enabled": False,
}
# Its cache's entry is all that a later worker needs to run the graphs, so it must hold the backward one too.
_AUTOGRAD = {
    "enable_autograd_cache": True,
    "enable_remote_autograd_cache": False,
    "bundled_autograd_cache": True,
    "force_non_lazy_backward_lowering": True,
}


def generate(
    session: Session, graph: Any, inputs: Sequence[Any], options: Mapping[str, Any], name: str
) -> Any:
    """The entry that AOTAutograd would cache, with a `GeneratedGraph` for each direction."""
    entries: list[Any] = []
    write_kernels_as_strings()
    with (
        torch._inductor.config.patch({**options, **_INDUCTOR}),
        mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=str(session.channel.folder / "inductor")),
        _gpu(session),
        torch._functorch.config.patch(_AUTOGRAD),
        mock.patch.object(autograd_cache, "autograd_cache_key", lambda *_: ("none", [])),
        mock.patch.object(autograd_cache.AOTAutogradCache, "save", lambda _, new, **__: entries.append(new)),
        mock.patch.object(graph_compile, "serialize_graph_module", lambda _: None),
    ):
        compile_fx.compile_fx(graph, inputs, inner_compile=functools.partial(_lower, name, script_place()))
    (entry,) = entries
    return entry


@contextlib.contextmanager
def _gpu(session: Session) -> Iterator[None]:
    compiling = session.job.compiling
    assert isinstance(compiling, Generate)
    if compiling.on_gpu:
        with session.stand_in.undone(CudaInterface), fake_gpu.on_real_gpu():
            yield
    else:
        guesses.install(session.job.target)
        with torch._inductor.config.patch(guesses.UNTIMED):
            yield


def _lower(name: str, caller: Place | None, graph: Any, inputs: Sequence[Any], **options: Any) -> Any:
    """In place of Inductor's `compile_fx_inner`."""
    eager = EagerGraph(graph)  # before Inductor's passes rewrite it
    places: dict[str, Place | None] = {}
    sources: list[str] = []
    guesses.notes.clear()
    with _noting_places(places), _keeping_code(graph, sources):
        lowered = _compile_even_if_empty(graph, inputs, options)
    origins = wrapper_text.origins(sources[0])
    for kernel, place in places.items():
        file, line = place or caller or (None, None)
        origins[kernel] = replace(origins.get(kernel, Origin()), file=file, line=line)
    direction = "backward" if options.get("is_backward") else "forward"
    return GeneratedGraph(
        name=f"the {direction} graph of {name}",
        source=sources[0],
        origins=origins,
        constants=_constants(lowered),
        aligned=list(lowered.inputs_to_check),
        mutated=list(lowered.mutated_input_idxs),
        eager=eager,
        notes=sorted(guesses.notes),
    )


def _compile_even_if_empty(graph: Any, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    with mock.patch.object(compile_fx, "dynamo_utils", _CountingOneCall()):
        return compile_fx.compile_fx_inner(graph, inputs, **options)


class _CountingOneCall:
    """Inductor hands a graph without calls back as it is, which cannot be pickled."""

    def count_calls(self, graph: Any) -> int:
        return max(int(torch._dynamo.utils.count_calls(graph)), 1)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch._dynamo.utils, name)


def _constants(lowered: Any) -> dict[str, tuple[Any, bool]]:
    constants = {}
    with torch.utils._python_dispatch._disable_current_modes():
        for name, tensor in lowered.constants.items():
            constants[name] = tensor.cpu(), not tensor.is_cpu or name.endswith(guesses.FOR_GPU)
    return constants


def _keeping_code(graph: Any, sources: list[str]) -> contextlib.AbstractContextManager[object]:
    inductors = GraphLowering.compile_to_module

    def compile_to_module(lowering: Any) -> Any:
        if lowering.module is not graph:  # a choice that is to be timed
            return inductors(lowering)
        sources.append(lowering.codegen()[0].value)
        return SimpleNamespace(call=lambda inputs: None)

    return mock.patch.object(GraphLowering, "compile_to_module", compile_to_module)


def _noting_places(places: dict[str, Place | None]) -> contextlib.AbstractContextManager[object]:
    inductors = TritonScheduling.define_kernel

    def define_kernel(scheduling: Any, source: str, nodes: Any, kernel: Any) -> Any:
        name = inductors(scheduling, source, nodes, kernel)
        traces = [node.stack_trace or "" for node in aggregate_origins(nodes)]
        found = Counter(filter(None, map(users_place, traces)))
        places.setdefault(name, max(sorted(found), key=found.__getitem__, default=None))
        return name

    return mock.patch.object(TritonScheduling, "define_kernel", define_kernel)
