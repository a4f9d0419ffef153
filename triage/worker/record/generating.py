"""The recorder of the worker that generates. It only has to get the script to its end."""

from triage.model.kernels import Binary, Parameter
from triage.worker.compiler import pinned
from triage.worker.record.compiling import Compiled, Order
from triage.worker.record.recorder import Call, Recorder
from triage.worker.subjects.case_names import tensors_of


class GeneratingRecorder(Recorder):
    keeps_stages = False

    def _begin(self, calls: list[Call]) -> bool:
        return False

    def _try_compile(self, call: Call, order: Order) -> Compiled:
        """A script may look at what its own kernels compile to, but never at Inductor's."""
        if not isinstance(call.function, pinned.PinnedFunction):
            return super()._try_compile(call, order)
        names = tensors_of(order.bound)
        parameters = [Parameter(tensor=name, writes=not name.startswith("in_ptr")) for name in names]
        return Compiled(None, Binary(grid=order.grid, parameters=parameters))
