"""Tunes through Triton's own launcher: on AMD and Intel GPUs, and where binaries cannot be replayed."""

from dataclasses import dataclass, field

from triage.builds.build import Build
from triage.errors import TriageError
from triage.probes import live_peer, perf
from triage.probes.codegen import autotune_cap
from triage.probes.lab import MAX_CRASHES, Lab
from triage.probes.live_peer import Ended, Hello, Json, Peer
from triage.probes.records import Launch, Recording, Result
from triage.probes.remote import where_the_gpu_is
from triage.runs import Run
from triage.tune.request import KIND, TuneRequest


@dataclass
class _Found:
    launches: list[Launch] = field(default_factory=list)
    timings: list[perf.Timing] = field(default_factory=list)
    working_on: list[str] | None = None  # a case and a config

    def listen(self, peer: Peer) -> Result:
        """Until the worker ends."""
        while True:
            try:
                reply = peer.receive()
            except Ended as ended:
                return ended.result
            self.working_on = reply.get("working_on")
            if "timing" in reply:
                self._add(reply)

    def _add(self, reply: Json) -> None:
        timing, kernel = reply["timing"], reply["kernel"]
        launch = Launch(
            case=timing["case"], kernel=kernel, step=0, inputs="", binaries=reply["binaries"], live=KIND
        )
        self.launches.append(launch)
        self.timings.append(
            perf.Timing(**timing, results={b.config: b.result for b in launch.binaries}, configs={})
        )


@where_the_gpu_is
def try_configs(
    lab: Lab, run: Run, request: TuneRequest, build: Build, compiled: list[Launch], device: str, rounds: int
) -> None:
    assert request.question.subject
    found, plan = _Found(), _plan(lab, request, compiled, rounds)
    with live_peer.arena(lab, device) as arena:
        for _ in range(MAX_CRASHES):
            lab.progress.status(f"Trying the configs of {request.question.name} on the GPU")
            plan["done"] = [launch.case for launch in found.launches]
            try:
                peer = arena.start(
                    build, "tune_live", {"subject": request.question.subject.model_dump(), "plan": plan}
                )
                hello = Hello(**peer.receive())
            except Ended as ended:
                raise TriageError(
                    f"Tuning could not start: {ended.result.signature}. Run `triage doctor`."
                ) from ended
            peer.send({})
            result = found.listen(peer)
            case, config = found.working_on or ("", "")
            if result.passed or not config:
                break
            plan["failed"].setdefault(case, {})[config] = result.model_dump()  # it took the worker with it
    results = hello.results(
        run, found.timings, {request.revision: Recording(result=result, launches=found.launches)}
    )
    perf.save_results(run, results)


def _plan(lab: Lab, request: TuneRequest, compiled: list[Launch], rounds: int) -> Json:
    """What was dropped for the target stays dropped, unless the target only stands in for this GPU."""
    is_this_gpu = lab.gpu is not None or request.question.target.startswith("hip")
    return {
        "cases": request.cases,
        "cap": autotune_cap(lab),
        "rounds": rounds,
        "seconds": lab.settings.budget,
        "proposals": {
            launch.case: [b.tuning.model_dump() for b in launch.binaries if b.tuning and b.tuning.reason]
            for launch in compiled
        },
        "failed": {
            launch.case: {b.config: b.result.model_dump() for b in launch.binaries if not b.result.passed}
            for launch in (compiled if is_this_gpu else ())
        },
    }
