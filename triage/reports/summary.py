"""The short form of a report, for a terminal."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from triage.analysis.changes import Change
from triage.analysis.shares import Effect, effects
from triage.analysis.verdict import Unchecked, Verdict
from triage.reports.text import one_line

MAX_LISTED = 12
MAX_BIT_CHANGES = 3
MAX_WARNINGS = 5
INDENT = " " * 17  # under the text that follows a change's kind

Tone = Literal["plain", "bad", "good", "warning"]


@dataclass(frozen=True)
class Line:
    text: str = ""
    tone: Tone = "plain"


def more(total: int, shown: int = MAX_LISTED) -> list[Line]:
    """Ends a list that was cut short."""
    return [Line(f"  and {total - shown} more in the report")] if total > shown else []


def kind_line(change: Change, text: str) -> Line:
    """Opens the lines of a change."""
    return Line(f"  {change.label:<13}  {text}", "good" if change.kind == "fix" else "bad")


def figures(change: Change) -> str:
    """What was seen of a change, with its ratio."""
    return f"{change.ratio.value:.2f}x, {change.summary}" if change.ratio else change.summary


def change_lines(changes: Sequence[Change]) -> list[Line]:
    """Two lines for each of the first changes, and for a compiled model a third."""
    lines = []
    for change in changes[:MAX_LISTED]:
        span = f"{change.before} -> {change.after}"
        if len(change.suspects) > 1:
            span += f" (any of {', '.join(change.suspects)})"
        lines += [kind_line(change, f"{span}  {change.case}"), Line(INDENT + figures(change))]
        if place_and_weight(change):
            lines.append(Line(INDENT + place_and_weight(change)))
    lines += more(len(changes))
    for effect in effects(changes)[:MAX_LISTED]:
        lines.append(Line(f"  {'whole step':<13}  {effect.before} -> {effect.after}  {step_words(effect)}"))
    return lines


def place_and_weight(change: Change) -> str:
    """Where a compiled model's kernel comes from, and how much of the step it is."""
    parts = [change.origin.shown if change.origin else "", share_words(change)]
    return "; ".join(part for part in parts if part)


def share_words(change: Change) -> str:
    """Such as "about 12% of the step in 24 launches, so about 3.0% more GPU time"."""
    share = change.share
    if not share:
        return ""
    words = f"{_percent(share.fraction, share.is_measured)} of the step"
    if share.launches > 1:
        words += f" in {share.launches} launches"
    if change.step_growth is not None:
        is_measured = share.is_measured and change.evidence == "timing"
        words += f", so {_more_or_less(change.step_growth, is_measured)}"
    return words


def step_words(effect: Effect) -> str:
    how = "measured" if effect.is_measured else "partly or wholly estimated"
    return f"{_more_or_less(effect.growth, effect.is_measured)} ({how})"


def _more_or_less(growth: float, is_measured: bool) -> str:
    return f"{_percent(abs(growth), is_measured)} {'more' if growth > 0 else 'less'} GPU time"


def _percent(fraction: float, is_measured: bool) -> str:
    if fraction < 0.001:
        return "under 0.1%"
    number = f"{fraction:.1%}" if fraction < 0.1 else f"{fraction:.0%}"
    return number if is_measured else f"about {number}"


def verdict_lines(verdict: Verdict) -> list[Line]:
    """The changes, and how many timings stayed unclear."""
    lines = change_lines(verdict.changes)
    for change in verdict.bit_changes[:MAX_BIT_CHANGES]:
        lines.append(Line(f"  {'bits':<13}  {change.before} -> {change.after}  {change.case}"))
        lines.append(Line(INDENT + change.summary))
    lines += more(len(verdict.bit_changes), MAX_BIT_CHANGES)
    if verdict.hints:
        lines.append(Line(f"  hints in the generated code, too weak to call: {len(verdict.hints)}"))
    if verdict.unclear:
        lines.append(Line(f"  too near the threshold to call: {len(verdict.unclear)}"))
    return lines


def by_reason(gaps: Sequence[Unchecked]) -> list[list[Unchecked]]:
    """A model's hundred kernels that await a timing must not hide another gap."""
    groups: dict[str, list[Unchecked]] = {}
    for gap in gaps:
        groups.setdefault(gap.reason, []).append(gap)
    return list(groups.values())


def warning_lines(verdict: Verdict) -> list[Line]:
    """Two lines for each of the first warnings that Triton gave."""
    lines = []
    for warned in verdict.warnings[:MAX_WARNINGS]:
        lines.append(
            Line(f"  {'warning':<13}  {warned.short_revisions}  {warned.short_places}".rstrip(), "warning")
        )
        lines.append(Line(INDENT + one_line(warned.message)))
    return lines + more(len(verdict.warnings), MAX_WARNINGS)


def unchecked_lines(verdict: Verdict) -> list[Line]:
    """What went unchecked, with a line for each reason. The headline speaks of what awaits a timing."""
    groups = by_reason(
        [gap for gap in verdict.gaps if not gap.awaits_gpu and gap.clause not in verdict.headline]
    )
    lines = []
    for first, *others in groups[:MAX_LISTED]:
        reason = first.reason
        what = f"{first.what} and {len(others)} more" if others else first.what
        text = reason if reason.startswith(what) else f"{what}: {reason}"
        lines.append(
            Line(f"  unchecked   {one_line(text)}", "plain" if first.weight == "minor" else "warning")
        )
    return lines + more(len(groups))


def how_to_time(bundle: Path | None, target: str, then: Callable[[str], str] | None = None) -> dict[str, str]:
    """The next steps of a run that waits for a GPU. `then` gives the command that takes the results file."""
    if not bundle:
        return {}
    results = f"{bundle.stem}.results.json"
    return {
        f"To time it, on a {target} GPU": shlex.join(["triage", "replay", str(bundle)]),
        "Then here": then(results) if then else shlex.join(["triage", "report", results]),
    }
