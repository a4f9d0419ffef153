"""The JSON of a plan."""

from collections.abc import Iterable
from dataclasses import asdict

from triage.picks.records import (
    Adaptation,
    Carried,
    Group,
    Member,
    News,
    Offer,
    Pick,
    Plan,
    PlanWarning,
    Suggestion,
    Verification,
)
from triage.reports.text import plain


def as_json(plan: Plan) -> dict[str, object]:
    return {
        **plan.verdict.as_json(),
        "branch": plain(plan.branch),
        "base": plan.base,
        "source": plain(plan.source),
        "source_sha": plan.source_sha,
        "tree": plan.tree,
        "builds": plan.builds,
        "bundle": plan.bundle,
        "work_trees": plan.work_trees,
        "already_picked": [_carried(found) for found in plan.already_picked],
        "not_carried": [_carried(found) for found in plan.not_carried],
        "groups": [_group(group) for group in plan.groups],
        "warnings": [_warning(warning) for warning in plan.warnings],
        "suggestions": [_suggestion(found) for found in plan.suggestions],
        "decisions": [
            pick_json(each.pick) | {"ruling": each.ruling, "reason": plain(each.reason)}
            for each in plan.decisions
        ],
        "new": plan.news and _news(plan.news),
        "notes": [plain(note) for note in plan.notes],
    }


def pick_json(pick: Pick) -> dict[str, object]:
    """The keys that name a commit."""
    return {"sha": pick.sha, "pr": pick.pr, "upstream": pick.is_upstream, "title": plain(pick.title)}


def _suggestion(found: Suggestion) -> dict[str, object]:
    return pick_json(found.pick) | {
        "score": found.score,
        "reasons": found.reasons,
        "planned": found.is_planned,
        "category": found.category,
        "obstacle": found.obstacle and plain(found.obstacle),
    }


def _news(news: News) -> dict[str, object]:
    return {
        "since": news.since.sha,
        "commits": news.commits,
        "suggestions": [found.pick.sha for found in news.suggestions],
        "undecided": [found.pick.sha for found in news.undecided],
    }


def _carried(found: Carried) -> dict[str, object]:
    return pick_json(found.pick) | {
        "named_by" if found.state == "named-only" else "carried_by": found.by.sha,
        "state": found.state,
        "evidence": found.evidence,
        "share": round(found.share, 2),
        "reverted_by": found.reverted_by.sha if found.reverted_by else None,
    }


def _member(member: Member) -> dict[str, object]:
    return pick_json(member.pick) | {
        "role": member.role,
        "needed_by": member.need.by.sha if member.need else None,
        "paths": [plain(path) for path in member.need.paths] if member.need else [],
        "reasons": member.reasons,
        "category": member.category,
        "error_without": member.lack,
        "adaptation": member.adaptation and _adaptation(member.adaptation),
    }


def _adaptation(adaptation: Adaptation) -> dict[str, object]:
    differences = [
        {"path": plain(each.path), "original": _plain(each.original), "resolved": _plain(each.resolved)}
        for each in adaptation.differences
    ]
    return {
        "left_out": _plain(adaptation.left_out),
        "resolved_on": adaptation.resolved_on,
        "differences": differences,
    }


def _offer(offer: Offer) -> dict[str, object]:
    prerequisites = [pick.sha for pick in offer.prerequisites]
    return {"sha": offer.pick.sha, "left_out": _plain(offer.left_out), "prerequisites": prerequisites}


def _plain(texts: Iterable[str]) -> list[str]:
    return [plain(text) for text in texts]


def _group(group: Group) -> dict[str, object]:
    blocked = group.blocked and {
        "sha": group.blocked.at.sha,
        "paths": [plain(path) for path in group.blocked.paths],
        "cause": group.blocked.cause,
        "advice": group.blocked.advice,
        "lacking": [pick.sha for pick in group.blocked.lacking],
        "own": [pick.sha for pick in group.blocked.own],
    }
    texts = ("status", "tree", "title", "body", "tracker_comment", "branch")
    delivery = ("applied", "pushed", "pull_request", "pull_request_action", "problem")
    return {
        "commits": [_member(member) for member in group.members],
        **{name: getattr(group, name) for name in (*texts, *delivery)},
        "empty": group.is_empty,
        "revert": group.is_revert,
        "conflict": blocked,
        "not_affected": group.unaffected and plain(group.unaffected),
        "partial": [_offer(offer) for offer in group.offers],
        "verification": group.verification and _verification(group.verification),
    }


def _warning(warning: PlanWarning) -> dict[str, object]:
    return {
        "kind": warning.kind,
        "sha": warning.pick.sha,
        "related": [pick.sha for pick in warning.related],
        "severity": warning.severity,
        "relation": warning.relation,
        "symbols": warning.symbols,
        "message": plain(warning.message),
    }


def _verification(verification: Verification) -> dict[str, object]:
    return asdict(verification) | {"unchecked": [each.as_json() for each in verification.unchecked]}
