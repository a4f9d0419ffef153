"""The sentences that name a search's culprits, and qualify them."""

from collections.abc import Iterator, Mapping, Sequence

from triage.analysis.changes import Change, Unclear, find_changes
from triage.analysis.commits.ends import given_tools, moves_a_pin
from triage.analysis.commits.log import SearchLog, span_key
from triage.analysis.commits.signals import Outcomes
from triage.analysis.commits.state import Stretch
from triage.model.commits import CommitInfo
from triage.wording import counted

_MOST_NAMED = 3


def blame(changes: Sequence[Change], commit_info: Mapping[str, CommitInfo]) -> str:
    """The headline of a search that found changes."""
    distinct = list({(change.kind, change.suspects): change for change in changes}.values())
    sentences = []
    for change in distinct[:_MOST_NAMED]:
        kind = f"{change.label} commit" if change.evidence == "codegen" else change.kind
        if change.kind == "difference":
            kind = "difference in outputs"
        subject = f"The {kind}" if len(distinct) == 1 else f"A {kind}"
        first = change.suspects[0]
        if len(change.suspects) > 1:
            place = f"one of {len(change.suspects)} commits from {first[:10]} to {change.suspects[-1][:10]}"
            sentences.append(f"{subject} is {place}; untestable commits hide which.")
        elif first in commit_info:
            sentences.append(f"{subject} is {first[:10]}: {commit_info[first].title}.")
        else:
            sentences.append(f"{subject} is {first[:10]}.")
    if len(distinct) > _MOST_NAMED:
        sentences.append(f"And {len(distinct) - _MOST_NAMED} more.")
    return " ".join(sentences)


def why_unproven(stretch: Stretch) -> str:
    """Why a stretch that gets no narrower has no culprit."""
    place = f"{counted(len(stretch.suspects), 'commit')} up to {stretch.ends[1][:10]}"
    if stretch.signal.evidence == "outcome":
        return f"the script is too flaky to confirm a change in the {place}. Raise --repeat"
    return f"the change over the {place} is too gradual or too noisy to lay on one"


def why_unclear(unclear: Unclear, located: Sequence[Stretch]) -> str:
    """For two ends whose ratio is not clear of the threshold, with the steps that lie between them."""
    ratio = unclear.ratio
    figures = f"{ratio.value:.3f}x ({ratio.low:.3f} to {ratio.high:.3f})"
    places = []
    for stretch in located:
        if len(stretch.suspects) == 1:
            places.append(stretch.suspects[0][:10])
        else:
            places.append("..".join(sha[:10] for sha in stretch.ends))
    return (
        f"{unclear.case} changes by {figures}, which is not clear of the threshold. "
        f"The difference comes with {' and '.join(places)}. Raise --budget, or lower --threshold"
    )


def on_finding(log: SearchLog, stretch: Stretch, change: Change) -> Iterator[str]:
    """What qualifies one change."""
    yield from _on_trials(stretch)
    if stretch.proof:
        return
    step, (start, end) = stretch.steps[0], stretch.span.names
    turn = stretch.route.turn
    if turn and stretch.bracket.low < turn < stretch.bracket.high:
        yield f"The merge base is untestable, so the suspects are of both {start} and {end}."
    elif stretch.twin and step.forward:
        revert = stretch.route.shas[stretch.twin][:10]
        yield f"{revert} reverts {step.commit[:10]} before {end}, so another commit may have the same effect."
    elif stretch.twin:
        copy = stretch.route.shas[stretch.twin][:10]
        yield f"It is on the branch of {start}. {end} has a copy, {copy}, which does not act alike there."
    elif not step.forward:
        yield f"This {change.kind} on the branch of {start} never reached {end}."
    if stretch.is_merge_itself:
        yield "It is the merge itself: none of the commits that it merged shows the change alone."
    if untried := [sha for sha in change.suspects if sha not in log.tested]:
        yield f"Not tried: {counted(len(untried), 'suspect')}, merged or within a long untestable run."
    if isinstance(signal := stretch.signal, Outcomes) and (unlike := signal.other_failures(change.suspects)):
        flag = "A wider --match" if log.spec.match else "--any-failure"
        yield f"Other failures hide it, such as `{unlike[0].signature}`. {flag} would count them."
    for side in (log.tested[sha] for sha in stretch.ends):
        if side.error:
            yield f"{side.commit[:10]} {side.error}. It was judged by a {side.origin} build."
    if log.tested[stretch.ends[0]].patches != log.tested[stretch.ends[1]].patches:
        yield "Other patches fit on its two sides, so a patch of the [build] settings may be the cause."


def on_proof(stretch: Stretch) -> str | None:
    """The evidence from both sides for a single culprit."""
    if stretch.proof:
        revert, application = stretch.proof[0], stretch.proof[-1]
        return (
            f"Reverting it on {revert.base[:10]} takes the change away, "
            f"and applying it to {application.base[:10]} brings it."
        )
    if len(stretch.suspects) == 1:
        return (
            f"It was tested beside its neighbour: {stretch.ends[0][:10]} and {stretch.ends[1][:10]} differ."
        )
    return None


def _on_trials(stretch: Stretch) -> Iterator[str]:
    for trial in stretch.cures:
        if trial.commit not in stretch.suspects:
            yield (
                f"Reverting {trial.commit[:10]} on {trial.base[:10]} takes the change away too, "
                "so the two may act only together."
            )
        elif not stretch.proof:
            yield f"Reverting {trial.commit[:10]} on {trial.base[:10]} takes the change away."


def on_builds(log: SearchLog) -> Iterator[str]:
    """What qualifies the builds of the whole search."""
    tools = given_tools(log)
    if tools and not any(moves_a_pin(log, span) for span in log.request.spans):  # else it is `unchecked`
        yield f"Every commit was built with the same {tools}, whatever it pins."
    for tested in log.tested.values():
        if tested.origin == "release":
            yield f"{tested.commit[:10]} was not built: it was tested as the published {tested.release}."
    if log.doubt:
        place = log.doubt.commit[:10]
        yield f"A reused or prebuilt wheel misled the search at {place}, so only source builds count."


def on_hidden_steps(log: SearchLog, changes: Sequence[Change]) -> Iterator[str]:
    """Timed steps between the ends, in cases where no change was found: they may cancel out."""
    found = {change.case for change in changes}
    for span in log.request.spans:
        for route in log.routes.get(span_key(span.start, span.end), [])[:1]:
            built = [sha for sha in route.shas if sha in log.tested and log.tested[sha].origin != "stand-in"]
            steps = find_changes(log.rows, built, log.spec.threshold).changes if len(built) > 2 else []
            for step in [each for each in steps if each.ratio and each.case not in found][:_MOST_NAMED]:
                yield (
                    f"Between the ends, {step.case} has a {step.kind} from {step.before[:10]} to "
                    f"{step.after[:10]}: {step.summary}."
                )
