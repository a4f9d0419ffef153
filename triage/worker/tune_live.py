"""Tries each config through Triton's own launcher, where its binary cannot be replayed."""

import functools
import time
from collections.abc import Callable
from typing import Any

from triton.runtime.autotuner import Autotuner

from triage.selection import holds
from triage.worker import live, versions
from triage.worker.channel import Channel, Json, failed
from triage.worker.closeness import compare
from triage.worker.live_device import is_fault
from triage.worker.live_session import Session
from triage.worker.live_timer import Snapshot, Work
from triage.worker.tune_configs import launch_label, source_of, varied

Launch = Callable[[], Any]


class _Tuner(live.Catcher):
    def __init__(self, session: Session, plan: Json) -> None:
        super().__init__(session, None)
        self._plan = plan

    def _hold(self, case: str, kernel: str, tensors: Json, launch: Launch) -> Any:
        plan = self._plan
        if not isinstance(launch, functools.partial):  # of a compiled kernel, which has no other config
            return launch()
        launches = self._launches(launch, plan["proposals"].get(case, []))
        if case in plan["done"] or (plan["cases"] and not any(holds(case, text) for text in plan["cases"])):
            return _first_that_runs([each for each, _ in launches.values()])
        self._unhook()
        try:
            before, started = Snapshot(tensors.values()), time.monotonic()
            binaries, works = self._try_all(case, launches, tensors, before)
            self._session.link.tell({"working_on": [case, None]})
            timing = {"case": case, "samples": self._time(works), "seconds": time.monotonic() - started}
            self._session.link.tell({"kernel": kernel, "binaries": binaries, "timing": timing})
            before.restore()
            return next(iter(works.values())).call() if works else launch()
        finally:
            self._hook()

    def _launches(self, launch: Any, proposals: list[Json]) -> dict[str, tuple[Launch, Json]]:
        """By config: how to launch it, and its `probes.records.Tuning`."""
        tuner, *args = launch.args
        if not isinstance(tuner, Autotuner):
            options = [(Json(), Json()), *((each["changes"], each) for each in proposals)]
            labelled = {
                launch_label(launch.keywords | changes): (changes, extra) for changes, extra in options
            }
            return {
                label: (functools.partial(launch, **changes), extra | {"source": label, "listed": 1})
                for label, (changes, extra) in labelled.items()
            }
        listed = versions.autotune_configs(tuner, tuple(args), launch.keywords)
        configs = {versions.config_label(config): (config, Json()) for config in listed[: self._plan["cap"]]}
        for each in (each for each in proposals if each["base"] in configs):
            config = varied(configs[each["base"]][0], each["changes"])
            configs[versions.config_label(config)] = config, each
        return {
            label: (
                functools.partial(_launch_with, tuner, config, launch),
                extra | {"source": source_of(config), "listed": len(listed)},
            )
            for label, (config, extra) in configs.items()
        }

    def _try_all(
        self, case: str, launches: dict[str, tuple[Launch, Json]], tensors: Json, before: Snapshot
    ) -> tuple[list[Json], dict[str, Work]]:
        binaries, works, want = list[Json](), dict[str, Work](), list[Any]()
        for label, (launch, tuning) in launches.items():
            binary: Json = {"config": label, "tuning": tuning}
            binaries.append(binary)
            if known := self._plan["failed"].get(case, {}).get(label):
                binary["result"] = known
                continue
            self._session.link.tell({"working_on": [case, label]})
            before.restore()
            try:
                started = time.monotonic()
                binary |= live.resources(launch())
                tuning["compile_seconds"] = round(time.monotonic() - started, 3)
                want = want or [tensor.detach().clone() for tensor in tensors.values()]
                binary["result"] = _agreement(tensors, want)
            except Exception as error:
                if is_fault(error):
                    raise
                binary["result"] = failed(error, self._session.link.log())
            if binary["result"]["outcome"] == "pass":
                works[label] = Work(launch, before.restore)
        return binaries, works

    def _time(self, works: dict[str, Work]) -> dict[str, list[float]]:
        calls = {label: functools.partial(self._session.timer.device, work) for label, work in works.items()}
        return self._session.timer.shuffled(calls, self._plan["rounds"], self._plan["seconds"])


def _launch_with(tuner: Any, config: Any, launch: Launch) -> Any:
    configs, tuner.configs = tuner.configs, [config]
    try:
        return launch()
    finally:
        tuner.configs = configs


def _first_that_runs(launches: list[Launch]) -> Any:
    for launch in launches[:-1]:
        try:
            return launch()
        except Exception as error:
            if is_fault(error):
                raise
    return launches[-1]()


def _agreement(tensors: Json, want: list[Any]) -> Json:
    for (name, tensor), wanted in zip(tensors.items(), want, strict=True):
        if compare([tensor.detach()], [wanted], None)["outcome"] == "fail":
            return {"outcome": "fail", "signature": f"{name} differs from the first config's output"}
    return {"outcome": "pass"}


def main(channel: Channel, session: Json, subject: Json, plan: Json) -> None:
    started = Session(channel, **session)
    live.run_subject(started, _Tuner(started, plan), subject, autotune=1)  # later launches need no tuning
