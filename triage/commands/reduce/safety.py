"""Keeps a reduction from bringing in a fault of the kernel's own, such as an access out of bounds."""

from triage.analysis.reduction.script import Script
from triage.commands.reduce.tester import Tester
from triage.errors import TriageError, Untestable
from triage.measure.recompile import SIDES
from triage.measure.variants import for_running
from triage.measure.worker import run_job
from triage.model.jobs import HazardsJob
from triage.model.kernels import Gap
from triage.model.messages import FoundHazards
from triage.model.reductions import Hazard
from triage.model.results import Result, untestable

_MODULES = ["triage.worker.reduction.hazards", "numpy.random"]
_OWN_FAULTS = ("bounds", "unset")


class Safety:
    """Runs scripts in the interpreter. For wrong outputs it is thorough; otherwise it checks the bounds."""

    def __init__(self, tester: Tester) -> None:
        self.is_on = True  # otherwise a script need not run to its end
        self.gaps: list[Gap] = []
        self._tester = tester
        self._is_thorough = tester.target.symptom == "outputs"
        self._allowed: set[str] = set()
        variants = [for_running(tester.env, tester.variant(side), None) for side in SIDES]
        # One that needs no other NumPy, if there is one.
        self._variant = min(variants, key=lambda variant: len(variant.requirements))
        tester.env.servers.start(self._variant, _MODULES)

    def begin(self, start: Script) -> None:
        """Raises `TriageError` if the wrong outputs may be the kernel's own fault."""
        found = self._hazards(start)
        if isinstance(found, Result):
            self._do_without(f"the interpreter cannot run the kernel ({found.signature})")
            return
        for hazard in found:
            if hazard.kind in _OWN_FAULTS and self._is_thorough:
                raise TriageError(
                    f"The kernel {hazard.text}, so no compiler owes it any outputs. Correct that, "
                    "and see whether the revisions still differ."
                )
            if hazard.kind in _OWN_FAULTS:
                self._allowed.add(hazard.kind)
                self._do_without(f"the kernel already {hazard.text}")
            else:
                self._allowed.add(hazard.kind)
                reason = f"the kernel already {hazard.text}, so the reduced one may do the like"
                self.gaps.append(Gap(what="The kernel's own faults", reason=reason, is_minor=True))

    def _do_without(self, reason: str) -> None:
        if self._is_thorough:
            reason += ", and only edits after which it can were kept"
        else:
            self.is_on = False
            reason += ", so the reduced one may go out of bounds when it runs"
        self.gaps.append(Gap(what="Bounds", reason=reason, is_minor=True))

    def allows(self, script: Script) -> bool:
        """One that the interpreter cannot finish is still checked as far as it gets."""
        if "bounds" in self._allowed:
            return True
        found = self._hazards(script)
        if isinstance(found, Result):
            return not self.is_on
        return all(hazard.kind in self._allowed for hazard in found)

    def _hazards(self, script: Script) -> list[Hazard] | Result:
        """Or why they are not known."""
        with self._tester.file_of(script.on_the_cpu()) as path:
            job = HazardsJob(path=str(path), is_thorough=self._is_thorough)
            try:
                worker = run_job(self._tester.env, job, self._variant)
            except Untestable as reason:
                return untestable(reason)
        found = worker.last(FoundHazards)
        return found.hazards if found else worker.result
