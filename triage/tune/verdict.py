"""What a tuning's saved observations say."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triage.bisect.verdict import Status
from triage.probes.bundles import BUNDLE_NAME
from triage.probes.perf import Results, Timing, load_results
from triage.probes.records import Binary, Launch, Recording, Result, Tuning, untestable
from triage.runs import Run
from triage.search.ratios import Ratio, paired_ratio
from triage.tune.request import RECORDING, TuneRequest, check_id


@dataclass(frozen=True)
class Config:
    binary: Binary
    tuning: Tuning
    result: Result
    checked_against: str | None  # "reference" or "first config"; None if it never ran
    samples: Sequence[float]  # empty unless it ran and was right

    @property
    def label(self) -> str:
        return self.binary.config

    @property
    def microseconds(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None

    @property
    def dropped(self) -> bool:
        return "OutOfResources" in (self.result.signature or "")


@dataclass(frozen=True)
class Win:
    proposal: Config
    listed: Config
    ratio: Ratio  # the proposal's time over the best listed config's


@dataclass(frozen=True)
class Cap:
    configs: int
    ratio: float | None  # the best of the first `configs` over the best of all; None if none of them works
    compile_seconds: float


def _fastest(configs: Sequence[Config]) -> Config | None:
    return min((each for each in configs if each.samples), key=lambda c: c.microseconds or 0, default=None)


@dataclass(frozen=True)
class Case:
    name: str
    kernel: str
    configs: list[Config]  # in the list's order, then the proposals
    threshold: float

    @property
    def listed(self) -> list[Config]:
        return [each for each in self.configs if not each.tuning.reason]

    @property
    def proposals(self) -> list[Config]:
        return [each for each in self.configs if each.tuning.reason]

    @property
    def best(self) -> Config | None:
        return _fastest(self.configs)

    @property
    def ranked(self) -> list[Config]:
        return sorted(
            self.configs, key=lambda each: (not each.result.passed, each.microseconds or float("inf"))
        )

    @property
    def win(self) -> Win | None:
        """Half of the rounds choose a proposal and the others judge it, so that luck cannot do both."""
        listed, timed = _fastest(self.listed), [each for each in self.proposals if each.samples]
        if not listed or not timed:
            return None
        proposal = min(timed, key=lambda each: statistics.median(each.samples[::2]))
        ratio = paired_ratio(listed.samples[1::2], proposal.samples[1::2])
        return Win(proposal, listed, ratio) if ratio.direction(self.threshold) == "faster" else None

    @property
    def caps(self) -> list[Cap]:
        """What each `--autotune N` costs."""
        best, caps, seconds, fastest = _fastest(self.listed), list[Cap](), 0.0, float("inf")
        for count, config in enumerate(self.listed, 1):
            seconds += config.tuning.compile_seconds
            fastest = min(fastest, config.microseconds or fastest)
            if best and best.microseconds:
                caps.append(
                    Cap(count, fastest / best.microseconds if fastest < float("inf") else None, seconds)
                )
        return caps


@dataclass(frozen=True)
class Verdict:
    request: TuneRequest
    result: Result  # of the script itself
    cases: list[Case]
    results: list[Results]
    notes: list[str]
    bundle: Path | None

    @property
    def wins(self) -> list[tuple[Case, Win]]:
        return [(case, win) for case in self.cases if (win := case.win)]

    @property
    def timed(self) -> bool:
        return any(case.best for case in self.cases)

    @property
    def wrong(self) -> list[tuple[Case, Config]]:
        """The listed configs that ran and failed: an autotuner may choose one, as it checks nothing."""
        ran = ((case, each) for case in self.cases for each in case.listed if each.checked_against)
        return [(case, each) for case, each in ran if each.result.failed and not each.dropped]

    @property
    def status(self) -> Status:
        if self.wins or self.wrong:
            return "found"
        if self.timed:
            return "none"
        usable = any(each.result.passed for case in self.cases for each in case.configs)
        return "needs-gpu" if usable and not self.results else "inconclusive"

    @property
    def headline(self) -> str:
        configs = [each for case in self.cases for each in case.configs]
        if not configs:
            return f"Nothing to tune: {str(self.result.signature or 'no launch has a config').rstrip('.')}."
        dropped = sum(each.dropped for each in configs)
        target = self.request.question.target
        counts = (
            f"{len(configs)} configs over {len(self.cases)} cases; {dropped} exceed the limits of {target}"
        )
        if not self.timed:
            failure = next((each.result.signature for each in configs if not each.result.passed), None)
            why = "there is no such GPU here" if self.status == "needs-gpu" else failure
            return f"{counts}. Nothing was timed: {why}."
        wrong = f" {len(self.wrong)} listed configs fail on the GPU." if self.wrong else ""
        if self.wins:
            gain = max(1 / win.ratio.value for _, win in self.wins)
            return f"{counts}.{wrong} A proposal wins {len(self.wins)} of the cases, by up to {gain:.2f}x."
        tried = any(case.proposals for case in self.cases)
        return f"{counts}.{wrong}{' No proposed config beats the list.' if tried else ''}"

    def as_json(self) -> dict[str, Any]:
        revision = {"revision": self.request.revision} | self.result.model_dump(
            include={"outcome", "signature"}
        )
        return {
            "status": self.status,
            "summary": self.headline,
            "timed": self.timed,
            "target": self.request.question.target,
            "device": self.results[0].device.name if self.results else None,
            "revisions": [revision],
            "cases": [_case_json(case) for case in self.cases],
            "notes": self.notes,
        }


def _case_json(case: Case) -> dict[str, Any]:
    win = case.win
    return {
        "case": case.name,
        "kernel": case.kernel,
        "listed": case.configs[0].tuning.listed,
        "best": case.best and case.best.label,
        "configs": [_config_json(each) for each in case.configs],
        "win": win
        and {
            "config": win.proposal.label,
            "source": win.proposal.tuning.source,
            "against": win.listed.label,
            "ratio": round(win.ratio.value, 4),
        },
        "caps": [
            {
                "configs": cap.configs,
                "ratio": cap.ratio and round(cap.ratio, 4),
                "compile_seconds": round(cap.compile_seconds, 2),
            }
            for cap in case.caps
        ],
    }


def _config_json(config: Config) -> dict[str, Any]:
    return {
        "config": config.label,
        **config.result.model_dump(include={"outcome", "signature"}),
        "dropped": config.dropped,
        "checked_against": config.checked_against,
        "microseconds": config.microseconds,
        **config.binary.model_dump(include={"registers", "stack_bytes", "shared_bytes", "blocks_per_sm"}),
        **config.tuning.model_dump(include={"source", "compile_seconds"}),
        "proposed": config.tuning.reason,
    }


def load_verdict(run: Run) -> Verdict:
    request, results = run.request(TuneRequest), load_results(run)
    recording = run.load(RECORDING, RECORDING, Recording) or Recording(
        result=untestable("the run was interrupted")
    )
    launches = {launch.case: launch for launch in recording.launches if launch.binaries[0].tuning}
    ran = results[0].live.get(request.revision) if results else None
    if ran and results[0].device.target != request.question.target:
        launches = {}  # they were compiled for another GPU
    for launch in ran.launches if ran else ():
        launches.setdefault(launch.case, launch)
    cases = [_case(launch, results[0] if results else None, request) for launch in launches.values()]
    result, bundle = (ran or recording).result, run.folder / BUNDLE_NAME
    notes = list(dict.fromkeys(_notes(request, result, cases, bool(results))))
    return Verdict(
        request, result, cases, results, notes, bundle if bundle.exists() and not results else None
    )


def _case(launch: Launch, results: Results | None, request: TuneRequest) -> Case:
    timing = next((each for each in results.timings if each.case == launch.case), None) if results else None
    checks = results.checks if results else {}
    configs = [_config(b, timing, checks.get(check_id(launch.case, b.config))) for b in launch.binaries]
    return Case(launch.case, launch.kernel, configs, request.question.threshold)


def _config(binary: Binary, timing: Timing | None, check: Result | None) -> Config:
    assert binary.tuning
    ran = timing.results.get(binary.config) if timing else None
    if not timing or not ran or (not binary.result.passed and binary.fingerprint):
        return Config(binary, binary.tuning, binary.result, None, ())
    if check and check.outcome != "untestable" and binary.config in timing.samples:
        result, against = check, "reference"
    else:
        signature = ran.signature and ran.signature.replace("first revision's", "first config's")
        result, against = ran.model_copy(update={"signature": signature}), "first config"
    samples = timing.samples.get(binary.config, []) if result.passed else []
    return Config(binary, binary.tuning, result, against, samples)


def _notes(request: TuneRequest, result: Result, cases: list[Case], was_run: bool) -> Iterator[str]:
    if cases and not result.passed:
        yield f"The script did not run to its end: {str(result.signature).rstrip('.')}."
    for case in cases:
        listed, cap = case.configs[0].tuning.listed, request.question.autotune
        if cap and cap < listed:
            yield (
                f"--autotune kept the first {cap} of {case.kernel}'s {listed} configs. "
                "With --autotune full the report says what each cap costs."
            )
        for config in case.configs:
            if config.binary.unplayable and not was_run:
                yield f"{case.kernel} is in no bundle, as {config.binary.unplayable}. Run tune on the GPU."
            if config.result.passed and config.result.detail:
                yield f"{case.name}: {config.result.detail}."
