"""Live timing: the subject runs on the GPU under each revision at once, through Triton's own launcher.

Each worker stops at every new launch. Those that stand at the same one take turns, and then go on.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from triage.builds.build import Build
from triage.errors import TriageError
from triage.probes import live_peer, perf
from triage.probes.codegen import autotune_cap
from triage.probes.lab import Lab
from triage.probes.live_peer import Effort, Ended, Hello, Json, Peer
from triage.probes.records import Binary, Launch, Recording, Result, Subject
from triage.runs import Run

MAX_AT_ONCE = 8  # each holds the script's tensors on the GPU
OVERHEAD_SUFFIX = " launch overhead"
# Two processes of one build differ in host time by a few percent, which interleaving cannot cancel.
OVERHEAD_THRESHOLD = 15


@dataclass
class _Runner:
    """The subject under one revision."""

    revision: str
    peer: Peer
    offer: Json | None = None  # the launch that it stands at; None once it has ended
    launches: list[Launch] = field(default_factory=list)
    ended: Ended | None = None

    def arrive(self) -> None:
        """Wait until it stands at a launch. One that it dies in is blamed, and not the whole script."""
        working: Json = {}
        try:
            while "working_on" in (reply := self.peer.receive()):
                working = reply
            self.offer = reply
            self._add(reply["case"], reply["kernel"], Binary(**reply["binary"]))
        except Ended as ended:
            self.offer, self.ended = None, ended
            if working and not ended.result.passed:
                self._add(working["working_on"], working["kernel"], Binary(result=ended.result))

    def sample(self, clock: str) -> dict[str, float] | None:
        try:
            return {clock: self.peer.ask({"clocks": [clock]})[clock]}
        except Ended:
            return None

    def _add(self, case: str, kernel: str, binary: Binary) -> None:
        self.launches.append(
            Launch(case=case, kernel=kernel, step=0, inputs="", binaries=[binary], live=True)
        )

    def recording(self) -> Recording:
        assert self.ended
        return Recording(result=self.ended.result, launches=self.launches, notes=list(self.ended.notes))


def require_device(lab: Lab) -> str:
    if device := live_peer.find_device(lab):
        return device
    raise TriageError(
        f"Live timing needs a GPU, and the torch of {lab.python.path} finds none. "
        "Run this on a machine with one, or leave out --live to get a bundle."
    )


def time_live(
    lab: Lab,
    run: Run,
    subject: Subject | Mapping[str, Subject],
    builds: Mapping[str, Build],
    *,
    device: str,
    pairs: Sequence[tuple[str, str]] | None = None,
    cases: Sequence[str] | None = None,
    overhead: bool = False,
    effort: Effort | None = None,
) -> list[perf.Results]:
    """Time the subject's launches under `builds`, which are keyed by revision, and save the results in `run`.

    A revision's contender is `perf.live_id(revision)`. `pairs` default to neighbours, and `cases` to all.
    `subject` may give each revision a file of its own.
    With `overhead`, each kernel has one more case: the host's time to launch it.
    """
    effort = effort or Effort(lab.settings.threshold, lab.settings.budget)
    at_once = max(2, lab.settings.jobs) if "jobs" in lab.settings.model_fields_set else MAX_AT_ONCE
    subjects, made = dict.fromkeys(builds, subject) if isinstance(subject, Subject) else subject, []
    for group in _groups(list(builds), list(pairwise(builds)) if pairs is None else pairs, at_once):
        with live_peer.arena(lab, device) as arena:
            race = _Race(lab, effort, pairs, cases, overhead)
            results = race.run(arena, run, subjects, {name: builds[name] for name in group})
        perf.save_results(run, results)
        made.append(results)
    return made


def _groups(names: list[str], pairs: Sequence[tuple[str, str]], size: int) -> Iterator[list[str]]:
    """Revisions to run together, in their order. Each pair shares a group."""
    group: set[str] = set()
    for pair in [*pairs, *((name,) for name in names if not any(name in pair for pair in pairs))]:
        if len(group.union(pair)) > size:
            yield [name for name in names if name in group]
            group = set()
        group.update(pair)
    if group:
        yield [name for name in names if name in group]


@dataclass
class _Race:
    lab: Lab
    effort: Effort
    pairs: Sequence[tuple[str, str]] | None
    cases: Sequence[str] | None
    overhead: bool

    def run(
        self, arena: live_peer.Arena, run: Run, subjects: Mapping[str, Subject], builds: Mapping[str, Build]
    ) -> perf.Results:
        self.lab.progress.status(f"Starting under {', '.join(builds)}")
        # The first launch of a kernel stands for its overhead, whichever case that is.
        every = self.cases is None or any(case.endswith(OVERHEAD_SUFFIX) for case in self.cases)
        job = {"autotune": autotune_cap(self.lab), "cases": None if every else self.cases}
        runners, lost, hello = _start(arena, subjects, builds, job)
        timings = list(self._timings(runners))
        return hello.results(run, timings, lost | {runner.revision: runner.recording() for runner in runners})

    def _timings(self, runners: list[_Runner]) -> Iterator[perf.Timing]:
        moving, passed, kernels = runners, set[str](), set[str]()
        while True:
            for runner in moving:
                runner.peer.send({})
            for runner in moving:
                runner.arrive()
            moving = _next_group(runners, passed)
            if not moving:
                return
            assert moving[0].offer
            case, kernel = moving[0].offer["case"], moving[0].offer["kernel"]
            passed.add(case)
            if self.cases is None or case in self.cases:
                yield self._time(case, moving, "device")
            launching = kernel + OVERHEAD_SUFFIX
            if kernel not in kernels and (self.overhead if self.cases is None else launching in self.cases):
                kernels.add(kernel)
                for runner in moving:
                    runner.launches.append(runner.launches[-1].model_copy(update={"case": launching}))
                yield self._time(launching, moving, "host")

    def _time(self, case: str, runners: list[_Runner], clock: str) -> perf.Timing:
        self.lab.progress.status(f"Timing {case} under {len(runners)} revisions in turn")
        started, by_id = time.monotonic(), {perf.live_id(runner.revision): runner for runner in runners}
        named = pairwise(runner.revision for runner in runners) if self.pairs is None else self.pairs
        least = OVERHEAD_THRESHOLD if clock == "host" else 0
        samples = live_peer.interleave(
            {name: lambda r=runner: r.sample(clock) for name, runner in by_id.items()},  # type: ignore[misc]
            [(perf.live_id(before), perf.live_id(after)) for before, after in named],
            Effort(max(self.effort.threshold, least), self.effort.seconds, self.effort.min_rounds),
            clock,
        )
        return perf.Timing(
            case=case,
            results={name: Result() if name in samples else _fate(each) for name, each in by_id.items()},
            samples={name: clocks[clock] for name, clocks in samples.items()},
            configs={name: each.offer["configs"] for name, each in by_id.items() if each.offer and not least},
            seconds=time.monotonic() - started,
            least_change=least,
        )


def _start(
    arena: live_peer.Arena, subjects: Mapping[str, Subject], builds: Mapping[str, Build], job: Json
) -> tuple[list[_Runner], dict[str, Recording], Hello]:
    runners, lost, hello = list[_Runner](), dict[str, Recording](), None
    for revision, build in builds.items():
        try:
            peer = arena.start(build, "live", job | {"subject": subjects[revision].model_dump()})
            runners.append(_Runner(revision, peer))
        except Ended as ended:
            lost[revision] = Recording(result=ended.result)
    for runner in runners:
        try:
            hello = Hello(**runner.peer.receive())
        except Ended as ended:
            runner.ended = ended
            lost[runner.revision] = Recording(result=ended.result)
    if not hello:
        reason = next(iter(lost.values())).result.signature
        raise TriageError(f"Live timing could not start: {reason}. Run `triage doctor` on this machine.")
    return runners, lost, hello


def _next_group(runners: list[_Runner], passed: set[str]) -> list[_Runner]:
    """Those that stand at one launch. Where scripts have diverged, whoever seems to lag goes first."""
    groups: dict[str, list[_Runner]] = {}
    for runner in runners:
        if runner.offer:
            groups.setdefault(runner.offer["case"], []).append(runner)

    def lead(case: str) -> tuple[bool, int, int]:
        return case not in passed, len(groups[case]), len(groups[case][0].launches)

    return groups[min(groups, key=lead)] if groups else []


def _fate(runner: _Runner) -> Result:
    try:
        runner.peer.receive()
    except Ended as ended:
        return ended.result
    raise AssertionError("only a worker that has ended drops out")
