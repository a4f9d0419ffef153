"""The JSON of `contains`, `release-only` and `release-notes`."""

from triage.picks.as_json import pick_json
from triage.picks.releases.contains import BugRow, Containment, Row
from triage.picks.releases.notes import Entry, ReleaseNotes
from triage.picks.releases.own_changes import OwnChange, ReleaseOnly
from triage.reports.text import plain

Json = dict[str, object]


def containment_json(found: Containment) -> Json:
    """What `triage contains --json` prints."""
    return {
        **_verdict(bool(found.wanting), found.headline, found.notes),
        "commits": [_row(row) for row in found.rows],
        "bugs": [_bug(row) for row in found.bugs],
    }


def release_only_json(found: ReleaseOnly) -> Json:
    """What `triage release-only --json` prints."""
    return {
        **_verdict(bool(found.needed), found.headline, found.notes),
        "branch": plain(found.branch),
        "source": plain(found.source),
        "next": found.next and plain(found.next),
        "changes": [_change(change) for change in found.changes],
        "upstreamed": [pick_json(pick) | {"as": twin.sha} for pick, twin in found.upstreamed],
        "commands": found.commands,
    }


def notes_json(found: ReleaseNotes) -> Json:
    """What `triage release-notes --json` prints."""
    return {
        **_verdict(bool(found.lost), found.headline, found.notes),
        "branch": plain(found.branch),
        "since": plain(found.since),
        "entries": [_entry(entry) for entry in found.entries],
        "lost": [_change(change) for change in found.lost],
        "already_released": [pick_json(pick) for pick in found.already_released],
        "cancelled": [pick_json(pick) for pick in found.cancelled],
    }


def _verdict(is_found: bool, summary: str, notes: list[str]) -> Json:
    status = "found" if is_found else "none"
    return {"status": status, "summary": plain(summary), "unchecked": [], "notes": list(map(plain, notes))}


def _row(row: Row) -> Json:
    states, evidence = {}, {}
    for name, found in row.branches.items():
        states[plain(name)] = found.state
        evidence[plain(name)] = {"by": found.by and found.by.sha, "reason": plain(found.reason)}
    return pick_json(row.pick) | {"branches": states, "evidence": evidence}


def _bug(row: BugRow) -> Json:
    bug = row.bug
    return {
        "summary": plain(bug.summary),
        "culprit": bug.culprit and bug.culprit.sha,
        "fix": bug.fix and bug.fix.sha,
        "fix_is_guess": bug.is_guess,
        "branches": {plain(name): exposure for name, exposure in row.branches.items()},
    }


def _change(change: OwnChange) -> Json:
    return pick_json(change.pick) | {
        "kind": change.kind,
        "remark": plain(change.remark),
        "next": change.on_next and change.on_next.state,
        "needed": change.is_needed,
    }


def _entry(entry: Entry) -> Json:
    return pick_json(entry.pick) | {
        "author": plain(entry.pick.commit.author),
        "area": plain(entry.area),
        "breaking": entry.is_breaking,
        "removes": list(map(plain, entry.removes)),
        "picked_in": entry.picked_in and entry.picked_in.sha,
    }
