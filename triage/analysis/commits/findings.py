"""The verdict of a search over commits, with the culprits and candidates beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from triage.analysis.changes import Change, Kind, Unclear, find_changes
from triage.analysis.commits import remarks
from triage.analysis.commits.cases import signals_of
from triage.analysis.commits.ends import NoChange, gaps_at_ends, read_ends
from triage.analysis.commits.labels import label_of
from triage.analysis.commits.log import SearchLog
from triage.analysis.commits.signals import Outcomes, Times
from triage.analysis.commits.state import SearchState, Stretch, search_state
from triage.analysis.scan import Scan
from triage.analysis.shares import weighed
from triage.analysis.table import result_of
from triage.analysis.verdict import Unchecked, Verdict
from triage.analysis.warnings import gather_warnings
from triage.model.commits import CommitInfo, Trial
from triage.model.results import Result, TritonWarning, untestable
from triage.wording import counted

_NOTED_BIT_CHANGES = 5


@dataclass(frozen=True)
class Finding:
    """A change, with what the repository tells of its suspects."""

    change: Change
    commit_info: list[CommitInfo]
    missing_from: str | None  # for a change on one of two diverged branches: the end that lacks it
    remarks: list[str]
    proof: Literal["neighbours", "revert-and-apply"] | None = None  # of a single culprit
    proof_text: str | None = None
    is_cured_by_revert: bool = False

    @property
    def culprit(self) -> CommitInfo | None:
        return self.commit_info[0] if len(self.change.suspects) == 1 and self.commit_info else None

    def as_json(self) -> dict[str, Any]:
        commit = self.culprit.model_dump(exclude={"merged"}) if self.culprit else None
        own: dict[str, Any] = {"commit": commit, "missing_from": self.missing_from, "remarks": self.remarks}
        own |= {"proof": self.proof, "cured_by_revert": self.is_cured_by_revert}
        return self.change.as_json() | own


@dataclass(frozen=True)
class Search:
    log: SearchLog
    scan: Scan | None  # of the releases, where the search began with them
    findings: list[Finding]
    release_changes: list[Change]  # those of the scan that were not followed to a commit
    unsettled: list[Stretch]  # where a change may lie that is not settled
    likely: list[Finding]  # slowdowns that the generated code has located, and that await their timing
    slow: dict[str, str]  # for each commit that passes but may be slower than the good end, a word for that
    awaits_bundle: bool
    is_unfinished: bool
    verdict: Verdict

    @property
    def groups(self) -> list[list[Finding]]:
        """The findings that have the same suspects."""
        return by_suspects(self.findings)

    @property
    def candidates(self) -> list[Stretch]:
        """What is unsettled, and not named as likely."""
        named = {finding.change.suspects for finding in self.likely}
        return [each for each in self.unsettled if tuple(each.suspects) not in named]

    def as_json(self) -> dict[str, Any]:
        own = self.verdict.changes_json()
        for revision in own["revisions"]:
            tested = self.log.tested[revision["revision"]]
            revision |= {
                "build": tested.origin,
                "cpu_seconds": round(tested.cpu_seconds, 1),
                "log": tested.log,
                "release": tested.release,
                "speed": self.slow.get(tested.commit),
            }
        releases = self.scan.verdict.changes_json()["revisions"] if self.scan else []
        return own | {
            "timed": any(results.timings for results in self.log.results),
            "revisions": releases + own["revisions"],
            "changes": [each.as_json() for each in self.findings]
            + [each.as_json() for each in self.release_changes],
            "candidates": [{"ends": list(each.ends), "suspects": each.suspects} for each in self.unsettled],
            "likely": [each.as_json() for each in self.likely],
            "trials": [_trial_json(self.log, trial) for trial in self.log.trials],
            "overridden_pins": self.log.request.overridden_pins,
        }


def by_suspects(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Groups of the findings that have the same kind and suspects."""
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.change.kind, *finding.change.suspects), []).append(finding)
    return list(groups.values())


def _trial_json(log: SearchLog, trial: Trial) -> dict[str, Any]:
    tested = log.tested.get(trial.made or "")
    return {
        "commit": trial.commit,
        "move": trial.move,
        "base": trial.base,
        "conflicts": not trial.made,
        "build": tested and tested.origin,
        "cpu_seconds": round(tested.cpu_seconds, 1) if tested else 0,
    }


def read_search(log: SearchLog, scan: Scan | None = None, *, has_bundle: bool = False) -> Search:
    """What a search has shown so far. With `has_bundle`, its last bundle has not come back."""
    state = search_state(log)
    awaits_bundle = has_bundle and bool(state.untimed)
    is_unfinished = state.has_work or (bool(state.untimed) and not awaits_bundle)
    proven = [stretch for stretch in state.found if _is_proven(stretch)]
    located = [stretch for stretch in state.found if not _is_proven(stretch)]
    findings = _findings(log, proven)
    release_changes = _not_followed(scan, proven)
    candidates = _narrowest([*located, *state.unproven, *state.open, *state.untimed])
    likely = _findings(log, state.guide.found)
    unclear = _unclear_ends(state, proven)

    unsettled: list[Unchecked | NoChange] = []
    if is_unfinished:
        unsettled.append(Unchecked(log.spec.name, "the search is not finished", "unfinished", "essential"))
    else:
        unsettled += _unsettled(log, state, located, unclear)
    unchecked = [each for each in unsettled if isinstance(each, Unchecked)]
    if awaits_bundle:
        reason = "the generated code differs, and was not timed"
        for case in dict.fromkeys(stretch.signal.case for stretch in state.untimed):
            unchecked.append(Unchecked(case, reason, "untimed", "essential", awaits_gpu=True))
    for span in log.request.spans:
        unchecked += gaps_at_ends(log, span)
    if scan:
        unchecked += [each for each in scan.verdict.unchecked if each.cause != "untimed"]

    bit_changes = _bit_changes(log, scan)
    notes = [*log.request.notes, *remarks.on_builds(log)]
    notes += [f"{change.case}: {change.summary}." for change in bit_changes[:_NOTED_BIT_CHANGES]]
    if not is_unfinished and not awaits_bundle:
        notes += remarks.on_hidden_steps(log, [finding.change for finding in findings])
    sentences = [_sentence(each) for each in unsettled]
    if is_unfinished:
        headline = "The search is not finished. Run its command again to go on."
    elif awaits_bundle:
        places = counted(len(candidates), "place")
        headline = f"Not timed yet: the generated code changes in {places}, and a GPU must tell the effect."
        if likely:
            blame = remarks.blame([finding.change for finding in likely], log.commit_info)
            headline = f"Not timed yet. {blame} A GPU must confirm it."
    elif findings:
        headline = remarks.blame([finding.change for finding in findings], log.commit_info)
    else:
        headline = " ".join([scan.verdict.headline, *sentences] if scan else sentences)
    if findings and not is_unfinished:
        notes += sentences
    verdict = Verdict(
        outcomes=_outcomes(log, state),
        changes=[finding.change for finding in findings] + release_changes,
        hints=scan.verdict.hints if scan else (),
        unclear=unclear,
        bit_changes=bit_changes,
        unchecked=unchecked,
        warnings=[*(scan.verdict.warnings if scan else ()), *gather_warnings(_ends_warnings(log))],
        headline=headline,
        notes=list(dict.fromkeys(notes)),
    )
    return Search(
        log=log,
        scan=scan,
        findings=findings,
        release_changes=release_changes,
        unsettled=candidates,
        likely=likely,
        slow=_slow_commits(log, proven, verdict.outcomes),
        awaits_bundle=awaits_bundle,
        is_unfinished=is_unfinished,
        verdict=verdict,
    )


def _ends_warnings(log: SearchLog) -> dict[str, list[TritonWarning]]:
    """Those of the commits between the ends would say the same many times."""
    ends = [sha for span in log.request.spans for sha in (span.start, span.end)]
    own = [sha for sha in ends if sha not in log.tested or log.tested[sha].origin != "stand-in"]
    return {sha: log.observed[sha].warnings for sha in own if sha in log.observed}


def _bit_changes(log: SearchLog, scan: Scan | None) -> list[Change]:
    """Between the releases, or else between the ends."""
    if scan:
        return list(scan.verdict.bit_changes)
    changes = []
    for span in log.request.spans:
        if span.start in log.tested and log.tested[span.start].origin == "stand-in":
            continue
        changes += find_changes(log.rows, [span.start, span.end], log.spec.threshold).bit_changes
    return changes


def _is_proven(stretch: Stretch) -> bool:
    """A looser test locates a step. It counts only if it, or the whole span, is clear of the threshold."""
    signal, span = stretch.signal, stretch.span
    if not isinstance(signal, Times):
        return True
    return bool(signal.differences(*stretch.ends).changes or signal.differences(span.start, span.end).changes)


def _unclear_ends(state: SearchState, proven: Sequence[Stretch]) -> list[Unclear]:
    unclear: list[Unclear] = []
    for span, signal, ends in state.ends:
        is_explained = any(each.span is span and each.signal.case == signal.case for each in proven)
        if isinstance(signal, Times) and ends in ("differ", "unclear") and not is_explained:
            unclear += signal.differences(span.start, span.end).unclear
    return list(dict.fromkeys(unclear))


def _unsettled(
    log: SearchLog, state: SearchState, located: Sequence[Stretch], unclear: Sequence[Unclear]
) -> list[Unchecked | NoChange]:
    """What is to be said of each stretch and span that gave no culprit."""
    unsettled: list[Unchecked | NoChange] = []
    for stretch in state.unproven:
        unsettled.append(Unchecked(stretch.signal.case, remarks.why_unproven(stretch)))
    for ends in unclear:
        steps = [
            stretch
            for stretch in located
            if (stretch.signal.case, stretch.span.start, stretch.span.end)
            == (ends.case, ends.before, ends.after)
        ]
        if steps:
            unsettled.append(Unchecked(ends.case, remarks.why_unclear(ends, steps)))
    for span in log.request.spans:
        if not any(each.span is span for each in (*state.found, *state.unproven, *state.untimed)):
            unsettled.append(read_ends(log, state, span))
    return unsettled


def _sentence(said: Unchecked | NoChange) -> str:
    if isinstance(said, NoChange):
        return said.sentence
    return f"Inconclusive: {said.clause}."


def _not_followed(scan: Scan | None, proven: Sequence[Stretch]) -> list[Change]:
    if not scan:
        return []
    followed = {(*stretch.span.names, stretch.signal.case) for stretch in proven}
    return [each for each in scan.verdict.changes if (each.before, each.after, each.case) not in followed]


def _narrowest(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Each stretch once, whatever its cases, and none that holds another."""
    distinct = list({tuple(stretch.suspects): stretch for stretch in stretches}.values())
    narrowest = []
    for outer in distinct:
        others = [each for each in distinct if each is not outer and each.route is outer.route]
        if not any(outer.bracket.holds(each.bracket) for each in others):
            narrowest.append(outer)
    return narrowest


def _outcomes(log: SearchLog, state: SearchState) -> dict[str, Result]:
    """Of the tested commits, in the order of their routes, as the signal that is followed sees them."""
    signals = [signal for _, signal, ends in state.ends if ends == "differ"]
    for span in log.request.spans:
        signals += signals_of(log, span)
    followed = next((signal for signal in signals if isinstance(signal, Outcomes)), None)
    shas = [sha for routes in log.routes.values() for route in routes for sha in route.shas]
    return {sha: _outcome(log, sha, followed) for sha in shas if sha in log.tested}


def _outcome(log: SearchLog, sha: str, followed: Outcomes | None) -> Result:
    tested = log.tested[sha]
    if not tested.origin:
        return untestable(tested.error)
    judged = followed.judged(sha) if followed else log.runs(sha)[-1:]
    if not log.spec.subject:
        return min(judged, key=lambda result: (not result.failed, not result.passed))
    if followed and judged and judged[0] != followed.results[sha][0]:
        return judged[0]  # another failure than the one that is followed
    return result_of(log.rows, sha, checks_only=log.spec.probes == ["correctness"])


def _slow_commits(
    log: SearchLog, proven: Sequence[Stretch], outcomes: Mapping[str, Result]
) -> dict[str, str]:
    slow = {sha: label.word for sha in outcomes if (label := label_of(log, sha))}
    for stretch in proven:
        if not isinstance(stretch.signal, Times):
            continue
        shas, (low, high) = stretch.route.shas, stretch.bracket
        bad_side = shas[high:] if stretch.signal.rising else shas[: low + 1]
        slow |= dict.fromkeys(bad_side, "worse" if log.request.metric else "slower")
    return {sha: slow[sha] for sha, result in outcomes.items() if result.passed and sha in slow}


def _findings(log: SearchLog, proven: Sequence[Stretch]) -> list[Finding]:
    distinct = {}
    for stretch in proven:
        finding = _finding(log, stretch)
        distinct[finding.change.case, finding.change.evidence, finding.change.suspects] = finding
    findings = list(distinct.values())
    changes = weighed([finding.change for finding in findings], log.rows)
    return [replace(finding, change=change) for finding, change in zip(findings, changes, strict=True)]


def _finding(log: SearchLog, stretch: Stretch) -> Finding:
    signal = stretch.signal
    forward = any(step.forward for step in stretch.steps)
    before, after = stretch.ends if forward else stretch.ends[::-1]
    figures = signal.figures(before, after)
    if stretch.proof:  # the revert shows what this commit alone does
        revert = stretch.proof[0]
        figures = signal.figures(str(revert.made), revert.base)
    kind: Kind = "regression" if signal.rising == forward else "fix"
    change = Change(
        case=signal.case,
        kind="difference" if figures.is_difference else kind,
        before=before,
        after=after,
        suspects=_suspects(log, stretch, forward),
        evidence=signal.evidence,
        summary=figures.summary,
        ratio=figures.ratio,
        signature=figures.signature,
        api=figures.api,
        is_lacking=signal.rising and not forward,
    )
    commit_info = [log.commit_info[sha] for sha in stretch.suspects if sha in log.commit_info]
    missing_from = None if forward or stretch.twin else stretch.span.end
    finding = Finding(change, commit_info, missing_from, list(remarks.on_finding(log, stretch, change)))
    if len(change.suspects) > 1:
        return finding
    return replace(
        finding,
        proof="revert-and-apply" if stretch.proof else "neighbours",
        proof_text=remarks.on_proof(stretch),
        is_cured_by_revert=kind == "regression"
        and any(each.commit in change.suspects for each in stretch.cures),
    )


def _suspects(log: SearchLog, stretch: Stretch, forward: bool) -> tuple[str, ...]:
    """Oldest first, each merge after the commits that it brought."""
    on_route = set(stretch.route.shas)
    suspects: list[str] = []
    for sha in stretch.suspects if forward else reversed(stretch.suspects):
        if sha in log.commit_info:
            suspects += [each for each in log.commit_info[sha].merged if each not in on_route]
        suspects.append(sha)
    return tuple(dict.fromkeys(suspects))
