"""Measures a comparison: a kernel file's cases on the GPU, or else its launches as a bisect would."""

import functools
import os
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from triage.builds.build import Build
from triage.builds.resolve import Revisions
from triage.compare.records import KIND, TRITON, CaseRows, Cell, CompareRequest, Comparison, Row, Setup
from triage.compare.team import Team, get_builds
from triage.errors import BadInput, TriageError
from triage.files import read_text
from triage.probes import live, live_peer, perf
from triage.probes.lab import Lab
from triage.probes.live_peer import Effort, Hello, Json
from triage.probes.measuring import Handling, measuring
from triage.probes.records import Result, untestable
from triage.probes.remote import where_the_gpu_is
from triage.process import cores, in_parallel
from triage.runs import Run
from triage.scan import scan
from triage.scan.observe import Observed, observe
from triage.selection import check_selection, select

SETUP = "setup"
ROWS = "rows"
_MIN_ROUNDS = 32
_MAX_TEAMS = 8
_SWEEP_SHARES = (0, 0.5, 1, 2, 4, 8)  # of the last-level cache
_ASSUMED_CACHE_BYTES = 64 << 20
_COPY = "\0copy"  # no provider's name


def run_compare(lab: Lab, revisions: Revisions, request: CompareRequest, handling: Handling) -> Run:
    with measuring(lab, KIND, request, handling, again=True) as run:
        _compare(lab, run, request, revisions.get, handling.bundle)
    return run


def _compare(
    lab: Lab, run: Run, request: CompareRequest, get: Callable[[str], Build], bundle: Path | None
) -> None:
    device = None if lab.settings.target and not _is_here(lab, request) else live_peer.find_device(lab)
    if device and request.subjects[0].has_cases:
        _time_providers(lab, run, request, get_builds(request, get), device)
        return
    by_name = {provider.name: provider for provider in request.tritons}

    def probe(name: str) -> Observed:
        question = request.question.model_copy(update={"subject": request.subjects[by_name[name].file]})
        return observe(lab, run, question, name, lambda _: get(by_name[name].revision))

    seen = in_parallel(probe, by_name, lab.settings.jobs)
    launched = [launch.case for each in seen if each.recording for launch in each.recording.launches]
    check_selection(list(dict.fromkeys(launched)), request.cases)
    if not device:
        scan.time_scan(lab, run, request.question, seen, lambda name: get(by_name[name].revision), bundle)
    elif not perf.load_results(run):
        usable = [by_name[each.revision] for each in seen if not each.unavailable]
        entrants = {
            each.name: live.Entrant(request.subjects[each.file], get(each.revision)) for each in usable
        }
        live.time_live(lab, run, entrants, device=device, overhead=True)


@where_the_gpu_is
def _time_providers(
    lab: Lab, run: Run, request: CompareRequest, builds: Mapping[str, Build | Result], device: str
) -> None:
    # More teams compile more cases at once, and take more of the GPU's memory, so only --jobs asks for them.
    asked = lab.settings.jobs if "jobs" in lab.settings.model_fields_set else 0
    count = min(max(asked // len(request.providers), 1), _MAX_TEAMS)
    threads = {"TORCHINDUCTOR_COMPILE_THREADS": str(max(cores() // (count * len(request.providers)), 1))}
    env = {name: value for name, value in threads.items() if name not in os.environ | lab.env}
    with live_peer.arena(lab, device) as arena:
        lab.progress.status(f"Starting {len(request.providers)} providers")
        teams = [Team(arena, request, builds, env) for _ in range(count)]
        for team in teams:
            team.greet()
        comparers = [_Comparer(request, team) for team in teams]
        setup = comparers[0].setup()
        run.save(SETUP, SETUP, setup)
        left = [case for case in setup.cases if not run.load(ROWS, case, CaseRows)]
        while batch := list(zip(comparers, left, strict=False)):
            left = left[len(batch) :]
            lab.progress.status(f"Comparing {', '.join(case for _, case in batch)}; {len(left)} cases follow")
            for comparer, case in batch:
                comparer.begin(case)
            ready = [comparer.team.replies() for comparer, _ in batch]  # timing waits until all are idle
            for (comparer, case), replies in zip(batch, ready, strict=True):
                run.save(ROWS, case, comparer.time(case, replies, setup))


def _is_here(lab: Lab, request: CompareRequest) -> bool:
    other = live_peer.find_other_gpu(lab)
    gpu = other[1] if other else lab.gpu
    return gpu is not None and gpu.target == request.question.target


def load_comparison(run: Run) -> Comparison | None:
    """None if the providers were not timed."""
    request, setup = run.request(CompareRequest), run.load(SETUP, SETUP, Setup)
    if not setup:
        return None
    saved = (run.load(ROWS, case, CaseRows) for case in setup.cases)
    return Comparison(
        kernel=", ".join(subject.name for subject in request.subjects),
        command=request.command.replace(f" --target={request.question.target}", ""),  # any GPU will do
        started=run.header.started,
        threshold=request.question.threshold,
        providers=request.providers,
        setup=setup,
        rows=[row for each in saved if each for row in each.rows],
    )


@dataclass
class _Comparer:
    request: CompareRequest
    team: Team

    def setup(self) -> Setup:
        request, hellos = self.request, self.team.hellos
        if not hellos:
            reason = next(iter(self.team.failures.values())).signature
            raise TriageError(f"No provider could start: {str(reason).rstrip('.')}. Check the kernel's file.")
        first = Hello(**next(iter(hellos.values())))
        versions = {"Python": first.python, "torch": first.torch, "driver": first.device.driver}
        for provider in (each for each in request.providers if each.name in hellos):
            versions[f"Triton {provider.revision}"] = hellos[provider.name]["triton"]
        return Setup(
            device=first.device,
            versions=versions,
            flush_bytes=first.flush_bytes,
            timer=_timer_settings(request, first),
            sources=[read_text(Path(subject.path)) for subject in request.subjects],
            cases=self._cases(),
        )

    def _cases(self) -> list[str]:
        known = {name: about for hello in self.team.hellos.values() for name, about in hello["cases"].items()}
        check_selection(list(known), self.request.cases)
        chosen = select(list(known), self.request.cases)
        chosen = [name for name in chosen if known[name]["backward"] or "forward" in self.request.passes]
        if not chosen:
            raise BadInput("No case has a backward pass. Leave out --pass, or give a case backward=True.")
        return chosen

    def begin(self, case: str) -> None:
        """Have each provider compile and check the case."""
        self.team.revive()
        having = [name for name, hello in self.team.hellos.items() if case in hello["cases"]]
        self.team.send(having, {"case": case, "passes": self._passes(case)})

    def time(self, case: str, ready: Mapping[str, Json], setup: Setup) -> CaseRows:
        return CaseRows(rows=[self._row(case, phase, ready, setup) for phase in self._passes(case)])

    def _passes(self, case: str) -> list[str]:
        about = (hello["cases"].get(case, {}) for hello in self.team.hellos.values())
        return self.request.passes if any(each.get("backward") for each in about) else ["forward"]

    def _row(self, case: str, phase: str, ready: Mapping[str, Json], setup: Setup) -> Row:
        found = {name: reply["rows"][phase] for name, reply in ready.items() if phase in reply["rows"]}
        fit = [name for name, row in found.items() if "moved_bytes" in row and name not in self.team.failures]
        moved = found[fit[0]]["moved_bytes"] if fit else None
        takes = {name: self._take(name, phase, ["device", "end_to_end"]) for name in fit}
        if fit and self.team.ask(fit[-1], {"copy_bytes": moved}) is not None:
            takes[_COPY] = self._take(fit[-1], "copy", ["device"])
        tritons = [each.name for each in self.request.providers if each.kind == TRITON and each.name in fit]
        effort = Effort(self.request.question.threshold, self.request.question.budget, _MIN_ROUNDS)
        samples = live_peer.interleave(takes, list(pairwise(tritons)), effort, "device")
        sweep = self._sweep([name for name in fit if name in samples], phase, setup)
        cells = {}
        for name in (provider.name for provider in self.request.providers):
            if name in samples:
                measured = samples[name] | {"waits": any(samples[name]["waits"])}
                about = {"flush_sweep": sweep.get(name, {}), "configs": ready[name]["configs"]}
                cells[name] = Cell.model_validate(found[name] | measured | about)
            else:
                cells[name] = Cell(result=self._why_untimed(name, found.get(name)))
        return Row(
            case=case,
            phase=phase,
            inputs=next((reply["inputs"] for reply in ready.values() if reply["inputs"]), ""),
            moved_bytes=moved,
            copy_microseconds=statistics.median(samples[_COPY]["device"]) if _COPY in samples else None,
            cells=cells,
        )

    def _why_untimed(self, name: str, row: Json | None) -> Result:
        if row and row["result"]["outcome"] != "pass":
            return Result(**row["result"])
        return self.team.failures.get(name) or untestable("its file has no such case")

    def _take(
        self, name: str, work: str, clocks: list[str], flush: int | None = None
    ) -> Callable[[], Json | None]:
        return functools.partial(self.team.ask, name, {"work": work, "clocks": clocks, "flush_bytes": flush})

    def _sweep(self, names: list[str], phase: str, setup: Setup) -> dict[str, dict[int, float]]:
        medians: dict[str, dict[int, float]] = {name: {} for name in names}
        for share in _SWEEP_SHARES if self.request.flush_sweep else ():
            size = int(share * (setup.device.l2_bytes or _ASSUMED_CACHE_BYTES))
            takes = {name: self._take(name, phase, ["device"], size) for name in names}
            effort = Effort(self.request.question.threshold, self.request.question.budget)
            for name, samples in live_peer.interleave(takes, [], effort, "device").items():
                medians[name][size] = statistics.median(samples["device"])
        return medians


def _timer_settings(request: CompareRequest, hello: Hello) -> dict[str, str]:
    flush = f"{hello.flush_bytes / 2**20:g} MiB"
    if request.question.flush is None:
        known = hello.device.l2_bytes
        flush = (
            "4 times the last-level cache" if known else f"{flush}, as torch does not tell the cache's size"
        )
    return {
        "flush": flush,
        "inputs of CUDA graphs": "copied on each call" if request.moving_inputs else "at fixed addresses",
        "Inductor's autotuning": "by this timer",
        "autotune configs": str(request.question.autotune or "all"),
    }
