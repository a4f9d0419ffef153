"""Turns rows of commits into routes: with each step's weight and cost, and without need of the repository."""

from triage.bisect.commits.records import Route, Step
from triage.history import areas
from triage.history.commits import Commit
from triage.history.pins import touches_pins
from triage.history.ranges import Link, Row, row_between, rows_into_merge
from triage.history.repository import Repository
from triage.picks import messages


def route_between(repository: Repository, start: str, end: str, target: str) -> Route:
    return _route(row_between(repository, start, end), target)


def routes_into_merge(
    repository: Repository, parent: str, merge: str, forward: bool, target: str
) -> list[Route]:
    rows = rows_into_merge(repository, parent, repository.commit(merge))
    return [_route(row if forward else row.reversed(), target, merge) for row in rows]


def _route(row: Row, target: str, merge: str = "") -> Route:
    turn = None if merge else row.turn
    arrivals = {
        mark: position
        for position, link in enumerate(row.links, 1)
        if turn and link.forward and link.commit
        for mark in _marks(link.commit)
    }
    steps = [_step(link, target, merge, {} if link.forward else arrivals) for link in row.links]
    return Route(shas=list(row.shas), steps=steps, turn=turn)


def _step(link: Link, target: str, merge: str, arrivals: dict[str, int]) -> Step:
    commit = link.commit
    if commit is None:
        return Step(commit=merge, forward=link.forward, rebuild=1)
    return Step(
        commit=commit.sha,
        forward=link.forward,
        is_merge=len(commit.parents) > 1,
        moves_pin=touches_pins(commit.files),
        twin=next((arrivals[mark] for mark in _marks(commit) if mark in arrivals), None)
        if arrivals
        else None,
        weight=areas.suspicion(commit.files, target, commit.title),
        rebuild=areas.rebuild_share(commit.files),
    )


def _marks(commit: Commit) -> list[str]:
    """What a commit shares with its cherry-picks, the firmest first."""
    shas = [sha[:7] for sha in (*messages.picked_from(commit.message), commit.sha)]
    return [*shas, *filter(None, [messages.bare_title(commit.title)])]
